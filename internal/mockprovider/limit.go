package mockprovider

import "time"

// A limit is one rate limit. With a size of 0 it admits everything and keeps nothing.
type limit struct {
	name  string
	size  int64
	tally tally
}

func newLimit(name string, size int64, meter Meter) limit {
	return limit{name, size, meter.tally(size)}
}

// refusal is nil if amount fits now.
func (l limit) refusal(now time.Time, amount int64) *RateLimited {
	if l.size == 0 {
		return nil
	}
	if amount > l.size {
		return &RateLimited{Limit: l.name}
	}
	if wait := l.tally.until(now, l.size-amount); wait > 0 {
		return &RateLimited{Limit: l.name, RetryAfter: wait}
	}
	return nil
}

func (l limit) charge(now time.Time, amount int64) {
	if l.size > 0 {
		l.tally.charge(now, amount)
	}
}

// A reading is what a provider's headers say about a limit.
type reading struct {
	size, remaining int64
	reset           time.Duration // until nothing is counted, not until the next call fits
}

func (l limit) read(now time.Time) reading {
	return reading{l.size, max(0, l.size-l.tally.used(now)), l.tally.until(now, 0)}
}
