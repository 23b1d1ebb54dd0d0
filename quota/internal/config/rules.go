package config

import "github.com/quorate/quorate/quota/internal/base"

// This file turns a call's token counts into units of a limit, by a pool's Rules. Callers must pass counts that are at
// most base.MaxTokens.

// UnitWeight is the OutputWeight at which an output token counts once.
const UnitWeight = 1000

// Rules say how a pool's token limits count a call.
type Rules struct {
	// Name is the preset that the other fields came from. It is only for display.
	Name string `codec:"1" msgpack:"name"`
	// CountCeiling reserves max_output_tokens instead of the expected output.
	CountCeiling bool `codec:"2" msgpack:"count_ceiling,omitempty"`
	// FreeCacheReads leaves cached input out of the settled count, even without Refund.
	FreeCacheReads bool `codec:"3" msgpack:"free_cache_reads,omitempty"`
	// InputOnly leaves output out of tpm, tph and tpd.
	InputOnly bool `codec:"4" msgpack:"input_only,omitempty"`
	// HoldOutput keeps output on hold until the settle, for a provider that counts output as it is produced.
	HoldOutput bool `codec:"5" msgpack:"hold_output,omitempty"`
	// Refund returns the unused part of an estimate.
	Refund bool `codec:"6" msgpack:"refund,omitempty"`
	// OutputWeight is what an output token counts as, in thousandths.
	OutputWeight int64 `codec:"7" msgpack:"output_weight"`
	// CeilingOnInput counts output against a limit on input too: as max_output_tokens until the call is settled.
	CeilingOnInput bool `codec:"8" msgpack:"-"`
	// HoldCacheReads counts all of a call's input until it is settled, even with FreeCacheReads.
	HoldCacheReads bool `codec:"9" msgpack:"-"`
}

// Claimed returns the resources that a call claims of a limit on limited. A limit on all tokens gets separate claims
// for input and output if those are charged at different times.
func (r Rules) Claimed(limited base.Resource) []base.Resource {
	switch {
	case limited == base.Tokens && r.InputOnly:
		return []base.Resource{base.InputTokens}
	case limited == base.Tokens && r.HoldOutput, r.CountsCeilingOn(limited):
		return []base.Resource{base.InputTokens, base.OutputTokens}
	default:
		return []base.Resource{limited}
	}
}

// CountsCeilingOn reports whether a limit on limited is one on input that also counts a call's output ceiling.
func (r Rules) CountsCeilingOn(limited base.Resource) bool {
	return r.CeilingOnInput && limited == base.InputTokens
}

// EstimatedOn is Estimated for a claim on a limit on limited.
func (r Rules) EstimatedOn(limited, what base.Resource, e base.Estimate, ceiling base.Money) int64 {
	if what == base.OutputTokens && r.CountsCeilingOn(limited) {
		return e.MaxOutputTokens
	}
	return r.Estimated(what, e, ceiling)
}

// HeldWhileRunning reports whether a claim on a resource stays on hold until its call ends.
func (r Rules) HeldWhileRunning(what base.Resource) bool {
	return what == base.Slots || what == base.OutputTokens && r.HoldOutput
}

// Estimated returns what a call takes of a resource before its usage is known. For money that is its ceiling.
func (r Rules) Estimated(what base.Resource, e base.Estimate, ceiling base.Money) int64 {
	output := r.weighted(e.OutputTokens)
	if r.CountCeiling && !e.OpenEnded {
		output = e.MaxOutputTokens
	}
	switch what {
	case base.Requests, base.Slots:
		return 1
	case base.Spend:
		return int64(ceiling)
	case base.InputTokens:
		return e.InputTokens
	case base.OutputTokens:
		return output
	default:
		return e.InputTokens + output
	}
}

// Owed returns how much of the resource what a settled call counts as. Without Refund, tokens count as at least
// claimed, less any free cache reads.
func (r Rules) Owed(what base.Resource, claimed int64, e base.Estimate, u *base.Usage) int64 {
	switch what {
	case base.Requests:
		return 1
	case base.Slots:
		return 0
	case base.Spend:
		return int64(u.Cost)
	}

	var counted, free int64
	if what != base.OutputTokens {
		counted = u.InputTokens
		if r.FreeCacheReads {
			free = u.CachedInputTokens
		}
	}
	if what != base.InputTokens {
		output := r.weighted(u.OutputTokens)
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

// Returned returns about how much of a call's claims on a limit on limited is only held until its settle. cached is its
// predicted cache hit.
func (r Rules) Returned(limited base.Resource, e base.Estimate, cached int64) (amount int64) {
	countsCeiling := r.CountsCeilingOn(limited) || r.CountCeiling && limited == base.Tokens
	if countsCeiling && r.Refund && !e.OpenEnded {
		amount = max(0, e.MaxOutputTokens-r.weighted(e.OutputTokens))
	}
	if r.HoldCacheReads && limited.HasInput() {
		amount += cached
	}
	return amount
}

// CountedInput returns what an input counts as, given how much of it is read from a cache.
func (r Rules) CountedInput(input, cached int64) int64 {
	if r.FreeCacheReads {
		return max(0, input-cached)
	}
	return input
}

func (r Rules) weighted(output int64) int64 {
	return (output*r.OutputWeight + UnitWeight - 1) / UnitWeight
}

// Charge returns what a call counts as on a kind of limit: by its usage, or by its estimate if usage is nil.
// It goes by the rules alone and not by the ledger's state, so it is only for display.
func (r Rules) Charge(kind base.Kind, e base.Estimate, ceiling base.Money, usage *base.Usage) (total int64) {
	for _, what := range r.Claimed(kind.Resource()) {
		amount := r.EstimatedOn(kind.Resource(), what, e, ceiling)
		if usage != nil {
			amount = r.Owed(what, amount, e, usage)
		}
		if r.FreeCacheReads && what.HasInput() && (usage != nil || !r.HoldCacheReads) {
			amount -= unconfirmedHit(e, usage)
		}
		total += amount
	}
	return total
}

// unconfirmedHit returns a call's predicted cache hit, or 0 once the provider's count has replaced the prediction.
func unconfirmedHit(e base.Estimate, usage *base.Usage) int64 {
	switch {
	case usage == nil:
		return e.CachedInputTokens
	case usage.Prediction == base.Unpredicted && usage.CachedInputTokens == 0:
		return min(e.CachedInputTokens, usage.InputTokens)
	default:
		return 0
	}
}
