// Package health keeps what a provider's replies say of its state: whether it may be called, and
// with how many calls at once.
//
// Times are milliseconds. Calls are known by a serial number that rises with each grant, so that the
// replies of those that were already under way at a change do not cause it again.
package health

import (
	"cmp"
	"math/bits"
	"slices"
)

const (
	// A 429 without a hint stops its scope for firstBackoff, and twice as long each further time.
	firstBackoff = 1000
	lastBackoff  = 60_000
	// Once a circuit closes, the waiters that may have left double every rampStep, for rampTime.
	rampStep = 250
	rampTime = 16 * rampStep
	// maxStrikes is past any threshold, and any doubling.
	maxStrikes = 1 << 30
	// maxFailed is how many failed calls a circuit remembers.
	maxFailed = 128
)

// State is whether a circuit lets calls through. The numbers are stored.
type State uint8

// The states.
const (
	Closed  State = iota
	Open          // until Until; then it closes, or takes a probe
	Probing       // Probe is under way, and the next may go at Until
)

// Circuit stops the calls of one scope for one cause. The zero value is closed.
type Circuit struct {
	State State `codec:"1" msgpack:"state,omitempty"`
	// Until is, of a closed circuit, when it closed.
	Until int64 `codec:"2" msgpack:"until,omitempty"`
	// Episode is the last call that was granted before it opened or closed.
	Episode uint64 `codec:"3" msgpack:"episode,omitempty"`
	// Strikes counts the failures since the last success.
	Strikes int64  `codec:"4" msgpack:"strikes,omitempty"`
	Probe   string `codec:"5" msgpack:"probe,omitempty"`
	// Left counts the waiters that have been let go since it closed.
	Left int64 `codec:"6" msgpack:"left,omitempty"`
	// Failed holds the newest calls that have failed since it closed, in the order of their grants.
	// Copies of the circuit share it, so it is replaced and never changed.
	Failed []Link `codec:"7" msgpack:"failed,omitempty"`
	// Suspects is where the failures since the last success have come from.
	Suspects Suspects `codec:"12" msgpack:"-"`
	Evidence Evidence `codec:"13" msgpack:"-"`
}

// Link is a call, and the one that its target was granted just before.
type Link struct {
	Call     uint64 `codec:"1" msgpack:"call"`
	Previous uint64 `codec:"2" msgpack:"previous"`
	// Retry says that the call repeats one that has failed. It continues a row, but adds nothing to it.
	Retry bool `codec:"3" msgpack:"-"`
}

// Valid reports whether a stored circuit could be true.
func (c *Circuit) Valid() bool {
	return c.State <= Probing && min(c.Until, c.Strikes, c.Left) >= 0 && max(c.Until, c.Left) < 1<<60 &&
		c.Strikes <= maxStrikes && len(c.Failed) <= maxFailed && c.Suspects.valid() && c.Evidence.valid()
}

// Heeds reports whether a call was granted since the circuit last opened or closed.
func (c *Circuit) Heeds(call uint64) bool { return call > c.Episode }

// Pause opens the circuit for the wait that a call was told of, unless it is open for longer.
// With no wait it backs off, once in an episode.
func (c *Circuit) Pause(now, wait int64, call, latest uint64) {
	if c.Heeds(call) {
		if wait == 0 {
			wait = Doubled(firstBackoff, c.Strikes, lastBackoff)
		}
		c.Strike()
		c.Episode = latest
	}
	if wait > 0 {
		c.State, c.Until, c.Left = Open, max(c.Until, now+wait), 0
	}
}

// Strike counts a failure.
func (c *Circuit) Strike() { c.Strikes = min(c.Strikes+1, maxStrikes) }

// Fail counts a failure, and returns the length of the row of failed calls that it stands in, by the
// order of their grants.
func (c *Circuit) Fail(call Link) (row int64) {
	if !call.Retry {
		c.Strike()
	}
	at, _ := slices.BinarySearchFunc(c.Failed, call, func(a, b Link) int { return cmp.Compare(a.Call, b.Call) })
	failed := slices.Concat(c.Failed[:at], []Link{call}, c.Failed[at:])
	c.Failed = failed[max(0, len(failed)-maxFailed):]

	first, last := at, at
	for first > 0 && failed[first].Previous == failed[first-1].Call {
		first--
	}
	for last+1 < len(failed) && failed[last+1].Previous == failed[last].Call {
		last++
	}
	for _, link := range failed[first : last+1] {
		if !link.Retry {
			row++
		}
	}
	return row
}

// Trip opens the circuit, or keeps it open, until a probe succeeds. The next may go after interval.
func (c *Circuit) Trip(now, interval int64, latest uint64) {
	c.State, c.Until, c.Episode, c.Probe, c.Left = Open, max(c.Until, now+interval), latest, "", 0
	c.Evidence.Voucher, c.Evidence.VouchedAt = "", 0
}

// Try makes a call the probe. If it says nothing for interval, another may go.
func (c *Circuit) Try(id string, now, interval int64) {
	c.State, c.Until, c.Probe = Probing, now+interval, id
}

// Abandon ends a probe that has shown nothing. One that was never sent has not used up its interval.
func (c *Circuit) Abandon(now int64, sent bool) {
	if c.State, c.Probe = Open, ""; !sent {
		c.Until = min(c.Until, now)
	}
}

// Close lets calls through again.
func (c *Circuit) Close(now int64, latest uint64) { *c = Circuit{Until: now, Episode: latest} }

// Ramping reports whether the circuit has only just let calls through again.
func (c *Circuit) Ramping(now int64) bool { return c.Until > 0 && now < c.Until+rampTime }

// Turn returns how long it is until the next waiter may leave, after so many that are on their way.
func (c *Circuit) Turn(now, ahead int64) int64 {
	nth := uint64(c.Left + ahead + 1)
	doublings := bits.Len64(nth) - 1
	whole := uint64(1) << doublings
	due := int64(doublings)*rampStep + int64((nth-whole)*rampStep/whole)
	return max(0, c.Until+min(due, rampTime)-now)
}

// Doubled returns first, doubled so many times, but no more than most.
func Doubled(first, times, most int64) int64 {
	for ; times > 0 && first < most; times-- {
		first *= 2
	}
	return min(first, most)
}
