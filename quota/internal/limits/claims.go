package limits

import (
	"iter"

	"github.com/quorate/quorate/quota/internal/base"
)

// Each yields every claim with its counter.
func (s *Set) Each(claims []Claim) iter.Seq2[*Counter, *Claim] {
	return func(yield func(*Counter, *Claim) bool) {
		for i := range claims {
			if !yield(s.counters[claims[i].Counter], &claims[i]) {
				return
			}
		}
	}
}

// Hold counts the claims of a call that has been granted, except for the slots that it takes only when it starts.
func (s *Set) Hold(claims []Claim, profile string, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if claim.Phase == Held {
			c.hold(claim)
			s.LimitAt(c.Number).draw(profile, now, claim.Drawn)
		}
	}
}

// Start turns holds into charges, dated now, since this is when the provider sees the call.
// Slots and predicted input stay held, and so does output under rules that say so.
func (s *Set) Start(claims []Claim, now base.Instant) {
	for c, claim := range s.Each(claims) {
		c.start(claim, now)
	}
}

// RetakeSlots takes the slots of a call that was presumed over and is still running, whether or not there is room.
func (s *Set) RetakeSlots(claims []Claim, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if claim.Phase == Inactive {
			c.start(claim, now)
		}
	}
}

// ChargePredictions turns the input that a started call still holds into a charge, as it was predicted.
func (s *Set) ChargePredictions(claims []Claim, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if claim.Predicted && claim.Phase == Running {
			c.finish(claim, now)
		}
	}
}

// Finish returns the slots of a call that timed out and is presumed over, and charges the tokens that it still holds.
func (s *Set) Finish(claims []Claim, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if claim.Phase == Running {
			c.finish(claim, now)
		}
	}
}

// Release returns all that a call has claimed.
func (s *Set) Release(claims []Claim, profile string, now base.Instant) {
	for c, claim := range s.Each(claims) {
		s.LimitAt(c.Number).correctDraw(profile, claim, now, 0)
		c.settle(claim, now, 0)
	}
}

// Correction is what a call turns out to have used.
type Correction struct {
	Profile  string
	Estimate base.Estimate
	// Usage has no cached input if the model's cache reads count against its limits, whatever their rules say.
	Usage base.Usage
	// CacheHit is the cached input for Predicted claims. If the provider never stated it, it is the prediction.
	CacheHit int64
	// Late says that the call had already ended, so that its claims were made anew and hold nothing.
	Late  bool
	Bound Bound
}

// CorrectInput corrects a running call's claims on tokens by the input that its provider has stated. Each claim ends
// up as if it had been quoted with that input, so that the settle corrects only what differs from then on.
func (s *Set) CorrectInput(claims []Claim, fix *Correction, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if !claim.Resource.HasInput() {
			continue
		}
		owed := c.Pool.Rules.CountedInput(fix.Usage.InputTokens, fix.CacheHit)
		if !claim.Predicted { // The claim is for the whole estimated input, and may include output too.
			expected := fix.Estimate.InputTokens
			stated := c.Pool.Rules.Owed(base.InputTokens, expected, fix.Estimate, &fix.Usage)
			if c.Pool.Rules.HoldCacheReads {
				stated = fix.Usage.InputTokens
			}
			owed = max(0, claim.Total()-expected+stated)
		}
		owed = s.sharedPart(claim, fix, now, owed) // The settle will hold the rest against the key.
		s.LimitAt(c.Number).correctDraw(fix.Profile, claim, now, owed)
		c.restate(claim, now, owed)
	}
}

// Settle replaces a call's claims with its usage. It returns how many tokens the limits counted for the call.
func (s *Set) Settle(claims []Claim, fix *Correction, now base.Instant) (tokens int64) {
	var counted [base.Spend + 1]int64 // by resource
	for c, claim := range s.Each(claims) {
		owed := c.Pool.Rules.Owed(claim.Resource, claim.Total(), fix.Estimate, &fix.Usage)
		if claim.Predicted {
			owed = c.Pool.Rules.CountedInput(fix.Usage.InputTokens, fix.CacheHit)
		}
		counted[claim.Resource] = max(counted[claim.Resource], owed)
		if fix.Late {
			claim.Amount = 0
		}
		m, shared := s.LimitAt(c.Number), s.sharedPart(claim, fix, now, owed)
		m.correctDraw(fix.Profile, claim, now, shared)
		c.settle(claim, now, claim.ownPart(shared))
		if m != nil {
			m.AddOverrun(fix.Bound.Key, now, owed-shared)
		}
	}
	return max(counted[base.Tokens], counted[base.InputTokens]+counted[base.OutputTokens])
}

// Amend charges more, the tokens and money by which a settled call turns out to have been undercharged.
func (s *Set) Amend(claims []Claim, more *base.Usage, now base.Instant) {
	for c, claim := range s.Each(claims) {
		if claim.Resource != base.Requests && claim.Resource != base.Slots {
			c.Debit(now, c.Pool.Rules.Owed(claim.Resource, 0, base.Estimate{OpenEnded: true}, more))
		}
	}
}

// CountSlots adds a call's slots to those that its profile is using, or with a sign of -1 takes them out.
func (s *Set) CountSlots(claims []Claim, profile string, sign int64) {
	for i := range claims {
		m := s.LimitAt(claims[i].Counter)
		if m != nil && m.slotsInUse != nil && claims[i].Phase != Inactive {
			base.AddCount(m.slotsInUse, profile, sign)
		}
	}
}
