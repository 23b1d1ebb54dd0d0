package quota

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
)

// SetPolicy puts a policy in force. It needs a Calendar for each of the policy's Zones.
//
// A limit that stays, by pool and kind, keeps its usage, even if its meter changes. Open calls keep their target, price
// and pools, and count against any limit that those pools gain. Spent money also follows renames and moves, as package
// budgets describes.
func (l *Ledger) SetPolicy(policy Policy, calendars []Calendar) error {
	next, carried, err := l.prepare(policy, calendars)
	if err != nil {
		return err
	}
	migration := next.Limits.Inherit(l.policy.Limits, l.now)
	old := l.policy
	l.policy = next
	l.health.SetPolicy(next)
	l.basis.invalidate()
	clear(l.calls.usualDetails)
	if carried != nil {
		l.budgets.Commit(carried)
		for _, member := range carried.Calls {
			c := *l.calls.open[member.ID]
			c.CarriedTo = member.CarriedTo
			l.calls.put(&c)
		}
		l.names.SetPolicy(next, l.budgets.Profiles(next), l.now, calendars)
		if !old.Config.TrackSpend {
			l.importFormat1Runs(&old.Config, l.usage.Between(l.now.Add(-2*Day), base.EndOfTime))
		}
		if old.HasBudgets() || next.HasBudgets() {
			l.findAccounts()
		}
	}
	l.budgets.AdvancePeriods(next, calendars, l.now)
	l.advanceHistory(calendars)
	l.review()

	if migration.IsTrivial() && (carried == nil || len(carried.Calls) == 0) {
		return nil
	}
	for _, open := range slices.Collect(l.calls.newestFirst) {
		c := *open
		c.Claims = migration.Move(c.Claims, c.Profile, l.now)
		c.claimNewLimits(next, l.now)
		next.Limits.CountSlots(c.Claims, c.Profile, 1)
		l.calls.put(&c)
	}
	migration.Finish(l.now)
	return nil
}

// Preview says what SetPolicy would do to each budget, or returns the error that it would. It changes nothing.
// The list is empty while the policy does not track spend.
func (l *Ledger) Preview(policy Policy, calendars []Calendar) ([]BudgetChange, error) {
	if l.version == FirstVersion && policy.KeyBeyondFormat1() == "" { // Otherwise prepare refuses it.
		policy = policy.AsFormat1()
	}
	next, carried, err := l.prepare(policy, calendars)
	if carried == nil {
		return nil, err
	}
	return append(carried.Describe(), l.previewNames(next, carried.Profiles())...), nil
}

// prepare compiles a valid policy, and works out the spend that it carries over, which is nil unless it tracks spend.
func (l *Ledger) prepare(policy Policy, calendars []Calendar) (*compiled.Policy, *budgets.CarryOver, error) {
	if err := policy.Validate(); err != nil {
		return nil, nil, err
	}
	if key := policy.KeyBeyondFormat1(); key != "" && l.version == FirstVersion {
		return nil, nil, fmt.Errorf("%s needs ledger version 2, which a cluster takes once every member is upgraded", key)
	}
	for _, zone := range policy.Zones() {
		if !slices.ContainsFunc(calendars, func(c Calendar) bool { return c.Zone == zone }) {
			return nil, nil, fmt.Errorf("no calendar came for the time zone %q", zone)
		}
	}
	// An entry of format 1 can still arrive just after the version has risen, and must not switch tracking off again.
	policy.TrackSpend = policy.TrackSpend || l.policy.Config.TrackSpend
	next := compiled.Compile(policy)
	if !policy.TrackSpend {
		return next, nil, nil
	}
	openCalls := func(yield func(budgets.Call) bool) {
		l.calls.byAge.Ascend(func(c *call) bool { return yield(c.forBudgets()) })
	}
	carried, err := l.budgets.Prepare(budgets.Change{
		Old: l.policy, Next: next, Now: l.now, Calendars: calendars, Usage: l.usage, OpenCalls: openCalls,
	})
	return next, carried, err
}

// claimNewLimits makes c, a copy of an open call, claim the limits that its pools have gained, even without room.
func (c *call) claimNewLimits(policy *compiled.Policy, now Instant) {
	added := c.missingClaims(policy, c.details.Price.Free())
	takesSlotsAtStart := c.State == Reserved && hasPhase(c.Claims, limits.Inactive)
	for i := range added {
		if takesSlotsAtStart && added[i].Resource == Slots {
			added[i].Phase = limits.Inactive
		}
	}
	policy.Limits.Hold(added, c.Profile, now)
	if c.State != Reserved {
		c.startClaims(policy.Limits, added, now)
	}
	if now >= c.presumedOver() {
		policy.Limits.Finish(added, now)
	} else if hasPhase(added, limits.Running) {
		c.Due = min(c.Due, c.presumedOver())
	}
	c.Claims = append(c.Claims, added...)
}

// missingClaims returns the claims that c lacks under policy. Of the pools in CarriedTo, it needs only the budgets.
// With isFree it needs no budgets.
func (c *call) missingClaims(policy *compiled.Policy, isFree bool) (claims []limits.Claim) {
	ceiling := c.details.Price.Cost(c.Estimate.Most())
	if policy.Config.TrackSpend {
		ceiling = c.ceiling()
	}
	for i, name := range slices.Concat(c.details.Pools, c.CarriedTo) {
		pool, isCarried := policy.Limits.Pool(name), i >= len(c.details.Pools)
		if pool == nil {
			continue
		}
		for _, counter := range pool.CountersFor(c.Profile) {
			has := func(what Resource) bool {
				isIt := func(claim limits.Claim) bool { return claim.Counter == counter.Number && claim.Resource == what }
				return slices.ContainsFunc(c.Claims, isIt)
			}
			var missing []Resource
			isBudget := counter.Resource == Spend
			switch {
			case has(counter.Resource), (isCarried || c.isBatch()) && !isBudget, isBudget && isFree:
			case !has(InputTokens):
				missing = pool.Rules.Claimed(counter.Resource)
			case !has(OutputTokens) && !pool.Rules.InputOnly: // The pool's rules have begun to count output.
				missing = []Resource{OutputTokens}
			}
			for _, what := range missing {
				amount := pool.Rules.EstimatedOn(counter.Resource, what, c.Estimate, ceiling)
				claims = append(claims, counter.NewClaim(what, amount, false))
			}
		}
	}
	return claims
}

// SetAllowances replaces a limit's allowances, which must be sorted by profile. With none, the limit is no longer
// contended. It reports false, and changes nothing, if the allowances do not suit the policy.
func (l *Ledger) SetAllowances(id LimitID, allowances []Allowance) bool {
	if m := l.policy.Limits.Limit(id); m != nil {
		return m.SetAllowances(allowances, l.now)
	}
	return len(allowances) == 0 && l.policy.Limits.Counter(id) != nil // A burst limit never has any.
}

// Adjustment is an operator's correction of what one limit of one pool counts now. It leaves parent pools alone.
type Adjustment struct {
	Pool string `codec:"1" msgpack:"pool"`
	Kind Kind   `codec:"2" msgpack:"kind"`
	// By is added to what is used. Money is in nano-dollars.
	By int64 `codec:"3" msgpack:"by"`
}

// Adjusted is what an Adjustment did to the amount that a limit counts as used.
type Adjusted struct {
	Pool string `codec:"1"`
	Kind Kind   `codec:"2"`
	// From and To are in nano-dollars if Money is set.
	From  int64 `codec:"3"`
	To    int64 `codec:"4"`
	Money bool  `codec:"5"`
}

// Adjust applies an adjustment. It takes off nothing that an open call has charged, since its settle will correct that.
func (l *Ledger) Adjust(a Adjustment) (*Adjusted, *Refusal) {
	m := l.policy.Limits.Limit(LimitID{Pool: a.Pool, Kind: a.Kind})
	switch {
	case m == nil:
		return nil, refuse(NotFound, "", "pool %.128q has no limit %.32q; quorate headroom lists them", a.Pool, a.Kind)
	case m.Resource == Slots:
		return nil, refuse(Invalid, "", "slots cannot be adjusted; settle or release the calls that hold them")
	case a.By == 0 || a.By > int64(MaxMoney) || a.By < -int64(MaxMoney):
		return nil, refuse(Invalid, "", "by is 0, or larger than any limit")
	case -a.By > m.Settled(l.now):
		return nil, refuse(Invalid, "", "pool %q counts only %s of settled calls towards its %s; "+
			"take off no more than that", a.Pool, formatAmount(a.Kind, m.Settled(l.now)), a.Kind)
	}
	before := m.Used(l.now)
	m.Adjust(l.now, a.By)
	return &Adjusted{Pool: a.Pool, Kind: a.Kind, From: before, To: m.Used(l.now), Money: m.Resource == Spend}, nil
}
