package quota

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/quota/internal/meter"
)

// SetPolicy puts a policy in force. It needs a Calendar for each of the policy's Zones.
//
// A limit that stays, by pool and kind, keeps its usage, also if its meter changes. Open calls
// keep their target, price and pools, and count against any limit that those pools gain.
// Money follows renames and moves as well, as carry.go describes.
func (l *Ledger) SetPolicy(policy Policy, calendars []Calendar) error {
	next, carried, err := l.prepare(policy, calendars)
	if err != nil {
		return err
	}

	old := l.plan
	heirs := make([]*limit, len(old.limits)) // by the old limit's number; nil if it is gone
	for _, m := range next.limits {
		before := old.counterpart(m)
		if before != nil {
			heirs[before.number] = m
		}
		m.inherit(before, l.now)
	}
	next.inheritHealth(old)
	l.plan, l.reviewAt = next, l.now
	if carried != nil {
		carried.commit(l)
		l.shortenRuns()
	}
	l.revise()
	l.turn(calendars)
	l.review()

	unmoved := func(before, after *limit) bool {
		return heirs[before.number] == after && before.Meter == after.Meter && before.pool.Rules == after.pool.Rules
	}
	if slices.EqualFunc(old.limits, next.limits, unmoved) && (carried == nil || len(carried.calls) == 0) {
		return nil
	}
	l.moveCalls(old, heirs)
	for i, m := range heirs {
		if before := old.limits[i]; m != nil && m.Meter != before.Meter {
			m.debit(l.now, before.metered(l.now)) // Only settled usage is left there by now.
			m.trail = nil                         // None of that was new use.
		}
	}
	return nil
}

// prepare checks a policy, and works out what it takes over of the money spent so far. It changes
// nothing. The carryOver is nil for a policy that does not track spend.
func (l *Ledger) prepare(policy Policy, calendars []Calendar) (*plan, *carryOver, error) {
	if err := policy.Validate(); err != nil {
		return nil, nil, err
	}
	for _, zone := range policy.Zones() {
		if !slices.ContainsFunc(calendars, func(c Calendar) bool { return c.Zone == zone }) {
			return nil, nil, fmt.Errorf("no calendar came for the time zone %q", zone)
		}
	}
	// An entry of format 1 can still arrive just after the version has risen.
	policy.TrackSpend = policy.TrackSpend || l.plan.policy.TrackSpend
	next := newPlan(policy)
	if !policy.TrackSpend {
		return next, nil, nil
	}
	carried, err := l.carryOver(next, calendars)
	return next, carried, err
}

// counterpart returns the limit that has the same place in p as m has in its own plan, or nil.
func (p *plan) counterpart(m *limit) *limit {
	if m.whole == nil || m.whole.shares[m.profile].ceiling == m {
		return p.byID[m.id()]
	}
	if whole := p.byID[m.whole.id()]; whole != nil && whole.shares[m.profile] != nil {
		return whole.shares[m.profile].guarantee
	}
	return nil
}

// inherit takes over the state of the same limit under the last policy, if there was one.
func (m *limit) inherit(before *limit, now Instant) {
	if before != nil {
		m.held, m.running, m.inUse = before.held, before.running, before.inUse
		m.heard, m.readings, m.overruns = before.heard, slices.Clone(before.readings), slices.Clone(before.overruns)
		if m.adapts() {
			m.slots = before.slots
		}
	}
	m.follow()
	if before == nil || before.Meter != m.Meter {
		_ = m.load(meter.State{}) // Every meter accepts the zero state.
		return
	}
	m.gauge, m.calendar, m.unsettled, m.allowances = before.gauge, before.calendar, before.unsettled, before.allowances
	m.trail, m.trailShared = before.trail, before.trailShared
	if bucket, ok := m.gauge.(*meter.Bucket); ok {
		bucket.Resize(int64(now), m.refill())
	}
}

// moveCalls points every open call's claims at the new plan.
func (l *Ledger) moveCalls(old *plan, heirs []*limit) {
	// A bucket gives up the most if its latest charges are taken out first.
	calls := make([]*call, 0, l.Open())
	l.open.byAge.Descend(func(c *call) bool {
		calls = append(calls, c)
		return true
	})
	for _, m := range l.plan.limits {
		clear(m.inUse)
	}
	for _, c := range calls {
		next := *c
		next.Claims = make([]claim, 0, len(c.Claims))
		for _, claim := range c.Claims {
			before, m := old.limits[claim.Limit], heirs[claim.Limit]
			if m == nil {
				continue
			}
			if claim.Limit = m.number; claim.Phase == charged && m.Meter != before.Meter {
				m.charge(&claim, l.now, before.refund(&claim, l.now, claim.Charged))
			}
			next.Claims = append(next.Claims, claim)
		}
		l.claimNewLimits(&next)
		l.plan.countSlots(&next, 1)
		l.open.put(&next)
	}
}

// claimNewLimits counts an open call against the limits that its pools have gained, room or not.
func (l *Ledger) claimNewLimits(draft *call) {
	for _, claim := range l.plan.missingClaims(draft) {
		m := l.plan.limits[claim.Limit]
		if m.resource == Slots && draft.awaitsSlot() {
			claim.Phase = nowhere
			draft.Claims = append(draft.Claims, claim)
			continue
		}
		m.hold(&claim)
		if draft.State != Reserved {
			m.start(&claim, l.now)
		}
		if claim.Phase == running && l.now >= draft.presumedOver() {
			m.finish(&claim, l.now)
		} else if claim.Phase == running {
			draft.Due = min(draft.Due, draft.presumedOver())
		}
		draft.Claims = append(draft.Claims, claim)
	}
}

// awaitsSlot reports whether the call takes its slots only when it starts.
func (c *call) awaitsSlot() bool {
	return c.State == Reserved && slices.ContainsFunc(c.Claims, func(c claim) bool { return c.Phase == nowhere })
}

// missingClaims returns what a call would take of its pools now, and has no claim for.
func (p *plan) missingClaims(c *call) (claims []claim) {
	for i, name := range c.budgetPools() {
		pool := p.pools[name]
		if pool == nil {
			continue
		}
		for _, m := range pool.limitsFor(c.Profile) {
			has := func(what Resource) bool {
				return slices.ContainsFunc(c.Claims, func(c claim) bool { return c.Limit == m.number && c.Resource == what })
			}
			switch {
			case has(m.resource), i >= len(c.terms.Pools) && m.resource != Spend:
			case m.resource == Spend && p.policy.TrackSpend && !c.terms.Price.free():
				held := claim{Limit: m.number, Resource: Spend, Phase: onHold, Amount: int64(c.ceiling())}
				claims = append(claims, held)
			case !has(InputTokens):
				claims = m.appendClaims(claims, c.Estimate, c.terms.Price)
			case !has(OutputTokens) && !pool.Rules.InputOnly:
				claims = append(claims, m.claim(OutputTokens, c.Estimate, c.terms.Price))
			}
		}
	}
	return claims
}
