package quota

import (
	"cmp"
	"slices"
)

// maxSources is how many sources a BudgetChange names. They are the largest.
const maxSources = 8

// SpendSource is where a budget's spend comes from.
type SpendSource struct {
	// Kind is PoolScope, TargetScope or AgentScope. Name is empty for spend whose target or agent is no longer known.
	Kind ScopeKind
	Name string
	// Guessed says that the money may not belong to the budget, and counts because it might.
	Guessed bool
}

// CarriedSpend is money that a budget begins to count. It is negative for an adjustment that forgave some.
type CarriedSpend struct {
	SpendSource
	Amount Money
}

// BudgetChange is what a new policy does to one money limit of a pool, or to a profile's limit for each run.
type BudgetChange struct {
	// Exactly one of Pool and Profile is set.
	Pool, Profile string
	Kind          Kind
	// Before is nil for a limit that is new, and After for one that is removed.
	Before, After *Money
	// Spent is the settled spend that it counts afterwards, and Open what open calls may add. Of a
	// removed limit they are what it counted last, and of a profile's what its fullest run has.
	Spent, Open Money
	// Carried is the part of Spent that it did not count before, and From says where that comes from.
	Carried  Money
	From     []CarriedSpend
	ResetsAt Instant
	// Runs counts those that a profile has afterwards.
	Runs int
}

// Left returns what new calls may have.
func (b BudgetChange) Left() Money {
	if b.After == nil {
		return 0
	}
	return max(0, *b.After-b.Spent-b.Open)
}

// Preview says what SetPolicy would do to each budget, or returns the error that it would. It changes nothing.
// The list is empty while the policy does not track spend.
func (l *Ledger) Preview(policy Policy, calendars []Calendar) ([]BudgetChange, error) {
	if l.version == FirstVersion {
		policy = policy.AsFormat1()
	}
	next, carried, err := l.prepare(policy, calendars)
	if carried == nil {
		return nil, err
	}
	var changes []BudgetChange
	for _, b := range carried.budgets {
		changes = append(changes, b.describe(l.now))
	}
	for _, m := range l.plan.budgets() {
		if next.byID[m.id()] == nil {
			changes = append(changes, BudgetChange{
				Pool: m.pool.Name, Kind: m.Kind, Before: new(Money(m.Amount)),
				Spent: Money(m.settled(l.now)), Open: Money(m.held + m.unsettled), ResetsAt: m.period().Until,
			})
		}
	}
	return append(changes, carried.describeRuns(l)...), nil
}

func (b *carriedBudget) describe(now Instant) BudgetChange {
	change := BudgetChange{
		Pool: b.limit.pool.Name, Kind: b.limit.Kind, After: new(Money(b.limit.Amount)),
		Spent: Money(b.total()), Open: Money(b.open), Carried: Money(b.total()), ResetsAt: b.period.Until,
	}
	if m := b.before; m != nil {
		change.Before = new(Money(m.Amount))
		change.Spent, change.Open = change.Spent+Money(m.settled(now)), change.Open+Money(m.held+m.unsettled)
	}
	for source, amount := range b.gained {
		if amount != 0 {
			change.From = append(change.From, CarriedSpend{source, Money(amount)})
		}
	}
	slices.SortFunc(change.From, func(a, b CarriedSpend) int {
		return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name),
			cmp.Compare(bit(a.Guessed), bit(b.Guessed)))
	})
	change.From = change.From[:min(len(change.From), maxSources)]
	return change
}

// describeRuns covers the profiles that limit the money of a run in either plan.
func (c *carryOver) describeRuns(l *Ledger) (changes []BudgetChange) {
	places := map[string]int{}
	for _, policy := range []Policy{c.next.policy, c.old.policy} {
		for _, p := range policy.Profiles {
			if _, listed := places[p.Name]; listed || p.RunLimits == nil || p.RunLimits.Spend == nil {
				continue
			}
			change := BudgetChange{Profile: p.Name, Kind: runUSD}
			change.Before, change.After = c.old.runBudget(p.Name), c.next.runBudget(p.Name)
			sources := c.runs.from[p.Name]
			for _, source := range sources[:min(len(sources), maxSources)] {
				change.From = append(change.From, CarriedSpend{SpendSource: source})
			}
			places[p.Name], changes = len(changes), append(changes, change)
		}
	}
	count := func(r run) {
		i, listed := places[r.ID.Profile]
		if !listed {
			return
		}
		change := &changes[i]
		change.Runs++
		spent, open := Money(r.Settled.Spend), Money(r.Open.Spend)
		if cmp.Or(cmp.Compare(spent+open, change.Spent+change.Open), cmp.Compare(spent, change.Spent)) > 0 {
			change.Spent, change.Open = spent, open
		}
		change.Carried = Money(addMoney(int64(change.Carried), r.Settled.Spend-l.runs.get(r.ID).Settled.Spend))
	}
	for id, r := range l.runs.byID {
		if _, rewritten := c.runs.written[id]; !rewritten {
			count(*r)
		}
	}
	for _, r := range c.runs.written {
		count(r)
	}
	return changes
}

// runBudget returns nil if there is no such profile, or its runs have no money limit.
func (p *plan) runBudget(profile string) *Money {
	if found := p.profileNamed(profile); found != nil && found.RunLimits != nil {
		return found.RunLimits.Spend
	}
	return nil
}
