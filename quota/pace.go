package quota

import "github.com/quorate/quorate/quota/internal/meter"

// paceFactor is how many times its average rate a paced window hands out at most.
const paceFactor = 2

// paced reports whether the calls that waited for a limit are let go gradually.
//
// No header arrives while a full window sends nothing. Another user of the account may have queued
// up meanwhile, and takes the room as soon as the provider frees it. If all our waiters left at that
// instant, all would get a 429. At a pace, the first replies correct the limit before the rest go.
// A provider that has sent no header would correct nothing, so its window is not paced.
func (m *limit) paced() bool {
	return m.pool.PaceWindows && m.Meter == MeterSliding && m.Kind.Period() <= guardTime && m.heard.Sent != 0
}

// paceDelay returns how long a call that has waited must still wait for a limit's pace, or 0.
// A call of any size may go as long as the current step of the trail is within the pace.
func (v view) paceDelay(m *limit) Millis {
	if !m.paced() {
		return 0
	}
	const step = Millis(meter.MarkTime)
	elapsed := Millis(v.at) % step
	taken := m.trail.Own(int64(v.at.Add(-elapsed))) + v.ahead[account{limit: m}]
	if taken <= scale(m.enforced(), int64(paceFactor*step), int64(m.Kind.Period())) {
		return 0
	}
	return step - elapsed
}
