package mock

import (
	"math"
	"time"
)

const (
	rpm         = "rpm"
	rpd         = "rpd"
	tpm         = "tpm"
	inputTPM    = "input_tpm"
	outputTPM   = "output_tpm"
	concurrency = "concurrency"
)

const minutesPerDay = 24 * 60

type limit struct {
	name     string
	size     int64
	counter  counter
	amountOf func(Load) int64 // picks the requests or tokens that this limit counts
}

// limits are the rate limits that a Config sets, in the order in which they are checked.
type limits []limit

func newLimits(c Config) limits {
	requests := func(l Load) int64 { return l.Requests }
	var set limits
	for _, l := range []limit{
		{tpm, c.TPM, c.Meter.newCounter(c.TPM), Load.tokens},
		{inputTPM, c.InputTPM, c.Meter.newCounter(c.InputTPM), func(l Load) int64 { return l.Input }},
		{outputTPM, c.OutputTPM, c.Meter.newCounter(c.OutputTPM), func(l Load) int64 { return l.Output }},
		{rpm, c.RPM, c.Meter.newCounter(c.RPM), requests},
		{rpd, c.RPD, &bucket{perMinute: float64(c.RPD) / minutesPerDay}, requests},
	} {
		if l.size > 0 {
			set = append(set, l)
		}
	}
	return set
}

// refusal returns nil if load fits now. Otherwise it names the first limit that has no room. As at real providers,
// the wait that it suggests ignores the other limits.
func (ls limits) refusal(now time.Time, load Load) *refusal {
	for _, l := range ls {
		amount := l.amountOf(load)
		if amount > l.size {
			return &refusal{kind: TooLarge, limit: l.name, size: l.size, requested: amount}
		}
		wait := l.counter.until(now, l.size-amount)
		if wait > 0 {
			return &refusal{
				kind: Limited, limit: l.name, size: l.size, used: l.counter.used(now), requested: amount, wait: wait,
			}
		}
	}
	return nil
}

func (ls limits) charge(now time.Time, load Load) {
	ls.correct(now, now, Load{}, load)
}

// correct adjusts a charge that was made at the time charged, from the amount was to the amount is.
func (ls limits) correct(now, charged time.Time, was, is Load) {
	for _, l := range ls {
		more := l.amountOf(is) - l.amountOf(was)
		if more > 0 {
			l.counter.charge(now, more)
		} else if more < 0 {
			l.counter.refund(now, charged, -more)
		}
	}
}

// room returns how many times unit, which is one request or one token, fits in the limits now.
func (ls limits) room(now time.Time, unit Load) int64 {
	room := int64(math.MaxInt64)
	for _, l := range ls {
		if l.amountOf(unit) > 0 {
			room = min(room, l.remaining(now))
		}
	}
	return room
}

// outputLeft returns what remains of the limit on output tokens.
func (ls limits) outputLeft(now time.Time) int64 {
	for _, l := range ls {
		if l.name == outputTPM {
			return l.remaining(now)
		}
	}
	return math.MaxInt64
}

func (l limit) remaining(now time.Time) int64 { return max(0, l.size-l.counter.used(now)) }

// A limitReading is what a provider's headers say about a limit.
type limitReading struct {
	size, remaining int64
	reset           time.Duration // the time until the whole limit is available again
}

// A limitSnapshot is the state of the limits at one instant.
type limitSnapshot struct {
	at       time.Time
	readings map[string]limitReading // by name
}

func (ls limits) read(now time.Time) limitSnapshot {
	readings := make(map[string]limitReading, len(ls))
	for _, l := range ls {
		readings[l.name] = limitReading{l.size, l.remaining(now), l.counter.until(now, 0)}
	}
	return limitSnapshot{now, readings}
}
