package api

import (
	"testing"

	"github.com/quorate/quorate/api/wire"
)

const oneProfilePolicy = `
targets:
  m: {limits: {concurrency: 2, tpm: 1M}, queue: {max: 10, high: 2, low: 1}}
agents: {"*": {}}
`

// Both keys have one profile, so their waiters would share a lane of the queue.
func TestAWaiterThatItsOwnKeysReportHoldsKeepsNoOtherKeyWaiting(t *testing.T) {
	for name, settle := range map[string]string{
		"a wait":  `{"response": {"status": 429, "headers": {"retry-after": "1800"}}}`,
		"a count": `{"input_tokens": 1000000000000}`,
	} {
		t.Run(name, func(t *testing.T) {
			admin := openLockedDoor(t, oneProfilePolicy)
			liar, _ := admin.newKey(`{"agent": "liar"}`)
			honest, _ := admin.newKey(`{"agent": "honest"}`)
			const call = `"route": "m", "input_tokens": 1, "start": true, "ttl_ms": 3600000, "wait_ms": 3600000}`

			// A short wait and then a success leave the liar no hold on others.
			liar.post(reservations, `{"id": "first", `+call).want(200, `{}`)
			const shortWait = `{"response": {"status": 429, "headers": {"retry-after-ms": "1"}}}`
			liar.post(reservations+"/first/settle", shortWait).want(200, `{}`)
			honest.post(reservations, `{"id": "good", `+call).want(200, `{}`)
			honest.post(reservations+"/good/settle", `{"input_tokens": 1}`).want(200, `{}`)

			liar.post(reservations, `{"id": "lie", `+call).want(200, `{}`)
			honest.post(reservations, `{"id": "holder", `+call).want(200, `{}`)
			events := admin.subscribe()
			liar.begin(reservations, `{`+call)
			liar.begin(reservations, `{`+call)
			events.next(wire.BackpressureEvent)
			waiter := honest.begin(reservations, `{"id": "next", `+call)
			liar.post(reservations+"/lie/settle", settle).want(200, `{}`)
			waiter().want(200, `{"id": "next"}`)
		})
	}
}
