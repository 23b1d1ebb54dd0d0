package quota

import "cmp"

// holdTime is how long after its start a plain extend leaves a call's predicted input on hold. A call that
// is not streamed states its input only at its end, and a hold does not refill as the provider's limit does.
const holdTime = 5 * Second

// stateInput corrects a draft's limits on tokens by the input that its provider has stated. Its money
// stays held until the settle. Each claim is left as if it had been quoted with that input, so that the
// settle corrects only what differs from then on.
func (l *Ledger) stateInput(draft *call, op Op) {
	in := *op.Input
	usage := draft.forLimits(Usage{InputTokens: in.InputTokens, CachedInputTokens: in.CachedInputTokens})
	whole := Usage{InputTokens: in.InputTokens, OutputTokens: draft.Estimate.MaxOutputTokens}
	bound := l.boundOn(draft, &whole, op.reportingKey(), op.Owner)
	for m, claim := range l.plan.claims(draft) {
		if claim.Resource != InputTokens && claim.Resource != Tokens {
			continue
		}
		owed := m.pool.Rules.uncached(usage.InputTokens, usage.CachedInputTokens)
		if !claim.Predicted { // It was quoted for the whole estimate, and may hold output too.
			expected := draft.Estimate.InputTokens
			stated := m.pool.Rules.owed(InputTokens, expected, draft.Estimate, &usage)
			owed = max(0, claim.Amount+claim.Beyond-expected+stated)
		}
		owed = l.capOwed(bound, m, claim, draft.Estimate, owed) // The settle holds the rest against its key.
		m.correct(draft.Profile, claim, l.now, owed)
		m.restate(claim, l.now, owed)
	}
	draft.ProvenInput, draft.InputKey = &in, bound.key
	l.learnInput(draft, in)
}

// forLimits returns a usage as limits on tokens see it.
func (c *call) forLimits(usage Usage) Usage {
	if c.Cache != nil && c.Cache.ReadsCount {
		usage.CachedInputTokens = 0
	}
	return usage
}

// chargePredictions turns the input that a draft holds into a charge, as predicted.
func (l *Ledger) chargePredictions(draft *call) {
	for m, claim := range l.plan.claims(draft) {
		if claim.Predicted && claim.Phase == running {
			m.finish(claim, l.now)
		}
	}
}

// restate replaces a started claim with a charge of what the call now turns out to owe.
func (m *limit) restate(c *claim, now Instant, owed int64) {
	part := c.owedPart(owed)
	if c.Phase == charged {
		m.settle(c, now, part)
		c.Charged = max(0, c.Charged-max(0, c.Amount-part)) // What has been refunded cannot be again.
		m.expect(c, 1)
	} else {
		m.unhold(c)
		m.charge(c, now, part)
	}
	c.Drawn = max(0, c.Drawn+min(0, owed-c.Amount))
	c.Amount, c.Beyond = part, owed-part
}

// uncached returns what so much input counts as, given its cache hit.
func (r Rules) uncached(input, cached int64) int64 {
	if r.FreeCacheReads {
		return max(0, input-cached)
	}
	return input
}

// statesInput reports whether a report says anything of its call's input.
func (r *Report) statesInput() bool {
	return r.InputTokens != nil || r.CachedInputTokens+r.CacheWriteTokens > 0
}

// usageOf fills the gaps of a report from what the call has stated earlier, and then from its estimate.
// It also reports whether the input is the provider's count. The usage is not priced.
func (c *call) usageOf(report *Report) (usage *Usage, inputKnown bool) {
	r, e := *cmp.Or(report, &Report{}), c.Estimate
	if c.ProvenInput != nil {
		if r.Failure.unsent() {
			r.Failure = Cancelled
		}
		r.InputTokens = cmp.Or(r.InputTokens, &c.ProvenInput.InputTokens)
		lacksCacheCounts := r.CachedInputTokens+r.CacheWriteTokens == 0
		if lacksCacheCounts && c.ProvenInput.CachedInputTokens+c.ProvenInput.CacheWriteTokens <= *r.InputTokens {
			r.CachedInputTokens, r.CacheWriteTokens = c.ProvenInput.CachedInputTokens, c.ProvenInput.CacheWriteTokens
			r.CacheWrite1hTokens = c.ProvenInput.CacheWrite1hTokens
		}
	}
	// A provider counts the input before it answers, so a reply that breaks off leaves no doubt about it.
	if r.InputTokens != nil && *r.InputTokens > 0 && (c.ProvenInput != nil || c.Cache != nil) {
		e.InputTokens = *r.InputTokens
	}
	usage = r.usage(e)
	return usage, r.statesInput() && usage.InputTokens > 0 && (r.InputTokens == nil || *r.InputTokens > 0)
}

// costOf prices a call's usage. Input that the provider never stated costs what was held for it.
func (c *call) costOf(usage *Usage, inputKnown bool) Money {
	cost := c.terms.Price.cost(usage)
	if !inputKnown && usage.InputTokens > 0 {
		cost += c.Surcharge
	}
	return cost
}

// input returns the part of a usage that is about the input.
func (u *Usage) input() Input {
	return Input{
		InputTokens: u.InputTokens, CachedInputTokens: u.CachedInputTokens,
		CacheWriteTokens: u.CacheWriteTokens, CacheWrite1hTokens: u.CacheWrite1hTokens,
	}
}
