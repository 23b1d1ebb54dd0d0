package quota

import "math/bits"

// estimated returns what a call takes of a resource before its usage is known.
func (r Rules) estimated(what Resource, e Estimate, price *Price) int64 {
	switch what {
	case Requests, Slots:
		return 1
	case Spend:
		return int64(price.ceiling(e))
	case InputTokens:
		return e.InputTokens
	case OutputTokens:
		if r.CountCeiling && !e.OpenEnded {
			return e.MaxOutputTokens
		}
		return r.weigh(e.OutputTokens)
	default:
		return r.estimated(InputTokens, e, price) + r.estimated(OutputTokens, e, price)
	}
}

// owed returns what a settled call costs of a resource, of which it had claimed so much.
func (r Rules) owed(what Resource, claimed int64, e Estimate, u *Usage) int64 {
	switch what {
	case Requests:
		return 1
	case Slots:
		return 0
	case Spend:
		return int64(u.Cost)
	}

	var counted, free int64
	if what != OutputTokens {
		counted = u.InputTokens
		if r.FreeCacheReads {
			free = u.CachedInputTokens
		}
	}
	if what != InputTokens {
		output := r.weigh(u.OutputTokens)
		if r.CountCeiling && !r.Refund && !e.OpenEnded {
			output = max(output, e.MaxOutputTokens)
		}
		counted += output
	}
	if !r.Refund {
		counted = max(counted, claimed)
	}
	return counted - free
}

// parts returns what a call claims of a limit on a resource. Input and output are claimed apart
// where they are charged at different times.
func (r Rules) parts(of Resource) []Resource {
	switch {
	case of == Tokens && r.InputOnly:
		return []Resource{InputTokens}
	case of == Tokens && r.HoldOutput:
		return []Resource{InputTokens, OutputTokens}
	default:
		return []Resource{of}
	}
}

// lasts reports whether a claim stays on hold for as long as its call runs.
func (r Rules) lasts(what Resource) bool {
	return what == Slots || what == OutputTokens && r.HoldOutput
}

func (r Rules) weigh(output int64) int64 {
	return (output*r.OutputWeight + UnitWeight - 1) / UnitWeight
}

// free reports whether the target costs nothing, whatever the call.
func (p *Price) free() bool { return p != nil && p.Base == Rates{} && p.Above == Rates{} }

// ceiling returns the cost of a call that misses the cache and writes all that it may.
func (p *Price) ceiling(e Estimate) Money {
	return p.cost(&Usage{InputTokens: e.InputTokens, OutputTokens: e.MaxOutputTokens})
}

// cost returns the bill, rounded up to a nano-dollar. Without a price it is 0.
func (p *Price) cost(u *Usage) Money {
	if p == nil {
		return 0
	}
	rates := p.Base
	if p.AboveInputTokens > 0 && u.InputTokens > p.AboveInputTokens {
		rates = p.Above
	}
	const million = 1_000_000
	hi, lo := uint64(0), uint64(million-1)
	add := func(tokens int64, rate Money) {
		h, l := bits.Mul64(uint64(tokens), uint64(rate))
		var carry uint64
		lo, carry = bits.Add64(lo, l, 0)
		hi += h + carry
	}
	add(u.InputTokens-u.CachedInputTokens-u.CacheWriteTokens, rates.Input)
	add(u.CachedInputTokens, rates.CachedInput)
	add(u.CacheWriteTokens-u.CacheWrite1hTokens, rates.CacheWrite)
	add(u.CacheWrite1hTokens, rates.CacheWrite1h)
	add(u.OutputTokens, rates.Output)

	// No limit can pay this much, so the exact figure beyond it decides nothing.
	const unpayable = MaxMoney + 1
	if hi >= million {
		return unpayable
	}
	nanos, _ := bits.Div64(hi, lo, million)
	return Money(min(nanos, uint64(unpayable)))
}

func (r *Request) estimate() Estimate {
	e := Estimate{OutputTokens: r.OutputTokens, MaxOutputTokens: r.OutputTokens}
	if r.InputTokens != nil {
		e.InputTokens = *r.InputTokens
	}
	if r.MaxOutputTokens != nil {
		e.MaxOutputTokens = *r.MaxOutputTokens
	}
	return e
}

// usage fills the gaps of a report from the call's estimate.
func (r Report) usage(e Estimate) *Usage {
	if r.Failure == ErrorReply && r.InputTokens == nil && r.OutputTokens == nil {
		return &Usage{Failure: ErrorReply}
	}
	count := func(seen *int64, estimate int64) int64 {
		switch {
		case seen == nil:
			return estimate
		case r.Failure == "" || r.Failure == ErrorReply:
			return *seen
		default:
			return max(*seen, estimate)
		}
	}
	return &Usage{
		InputTokens:        max(count(r.InputTokens, e.InputTokens), r.CachedInputTokens+r.CacheWriteTokens),
		OutputTokens:       count(r.OutputTokens, e.OutputTokens),
		CachedInputTokens:  r.CachedInputTokens,
		CacheWriteTokens:   r.CacheWriteTokens,
		CacheWrite1hTokens: r.CacheWrite1hTokens,
		Failure:            r.Failure,
	}
}
