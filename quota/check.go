package quota

import (
	"cmp"
	"slices"
)

// revise makes every quote that is on its way through the log stale. The policy and the pauses are all
// that a quote rests on besides room, so each change to them calls it.
func (l *Ledger) revise() {
	if l.basis > 0 {
		l.basis++
	}
}

// requoted answers a batch that has had no effect because the leader must quote it again.
func requoted(batch Batch) []Result {
	return slices.Repeat([]Result{{Refusal: quoteAgain()}}, len(batch.Ops))
}

func quoteAgain() *Refusal {
	return refuse(Requote, "", "the ledger changed while the call was on its way; send it again")
}

// check grants a quoted reserve the first of its targets that has room, or says why the nearest has none.
func (v view) check(op Op) (g grant, refusal *Refusal) {
	r, q := op.Request, op.Quote
	if q.Refusal != nil {
		return g, new(*q.Refusal)
	}
	who, refusal := v.asker(op)
	if refusal != nil {
		return g, refusal
	}

	targets := q.Targets
	if home := v.sessionHome(r); home != q.Home {
		if q.Partial {
			return g, quoteAgain()
		}
		targets = withHomeFirst(targets, home)
	}
	pinnedTo := v.pinnedTarget(r)
	var full []option
	for i, quoted := range targets {
		if pinnedTo != "" && quoted.Target != pinnedTo {
			continue
		}
		o, sound := v.optionOf(quoted, who)
		if !sound {
			return g, refuse(Invalid, "", "the leader's quote for target %q does not match the policy", quoted.Target)
		}
		v.fit(r, who, &o)
		if o.fits() {
			o.quote.Diverted = o.quote.Diverted || i > 0
			return v.grantOf(who, &o), nil
		}
		full = append(full, o)
	}

	switch {
	case q.Partial:
		return g, quoteAgain()
	case len(full) == 0: // Its id was forgotten, or its pin moved, since the leader looked.
		refusal = quoteAgain()
		refusal.Code, refusal.RetryAfter = RateLimited, 1
		return g, refusal
	default:
		return g, nearestRefusal(op, full)
	}
}

// withHomeFirst returns the quoted targets with home at the head of its tier.
func withHomeFirst(targets []TargetQuote, home string) []TargetQuote {
	return slices.SortedStableFunc(slices.Values(targets), func(a, b TargetQuote) int {
		return cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(bit(a.Target != home), bit(b.Target != home)))
	})
}

// pinnedTarget returns the only target that a pinned call may have, or is empty. An earlier call of its
// session may have been granted since it was quoted.
func (v view) pinnedTarget(r *Request) string {
	if !r.Pin {
		return ""
	}
	route, _ := v.plan.routeFor(r.Route)
	if route == nil {
		return ""
	}
	return v.past(r).home(route.candidates)
}

// optionOf reports false for a quote that is out of range, or that leaves out one of the call's limits.
func (v view) optionOf(q TargetQuote, who asker) (o option, sound bool) {
	t := v.plan.targetByName[q.Target]
	if t == nil || !q.Estimate.valid() || q.Ceiling < 0 || q.Ceiling > MaxMoney+1 || !q.Cache.valid() {
		return o, false
	}
	o = option{candidate: candidate{target: t}, all: union(t.pools, who.agent.pools), quote: q}
	rest := q.Claims
	for _, pool := range o.all {
		for _, m := range pool.limits {
			var own []QuotedClaim
			own, rest = cutClaims(rest, m)
			isFree := m.resource == Spend && t.Price.free()
			if len(own) == 0 && !isFree || slices.ContainsFunc(own, m.rejects) {
				return o, false
			}
		}
	}
	return o, len(rest) == 0
}

// cutClaims splits off the leading claims that are on m.
func cutClaims(claims []QuotedClaim, m *limit) (own, rest []QuotedClaim) {
	n := 0
	for n < len(claims) && claims[n].Limit == m.number {
		n++
	}
	return claims[:n], claims[n:]
}

func (m *limit) rejects(c QuotedClaim) bool {
	counts := c.Resource == m.resource || m.resource == Tokens && c.Resource.isTokens()
	inRange := min(c.Amount, c.Margin) >= 0 && max(c.Amount, c.Margin) <= int64(MaxMoney)+1
	return !counts || !inRange || c.Predicted && c.Resource != InputTokens
}

// grantOf returns the grant of an option that has room.
func (v view) grantOf(who asker, o *option) grant {
	terms := o.termsOf(o.quote.Tier, cmp.Or(o.quote.Model, o.Model), o.all)
	return grant{who: who, terms: terms, quote: o.quote, claims: o.claims, gates: o.gates}
}
