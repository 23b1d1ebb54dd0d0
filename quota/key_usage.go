package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota/internal/meter"
)

// Usage that a key reports counts in full against the limits that are its agent's own. A limit that others share
// counts it up to what the call could have used, and holds the rest against that key alone, as an overrun.

const (
	// Estimates are often low, so a call could have used several times its own, or so much more if that is larger.
	// A call that states no ceiling could have written as much as any model does.
	underestimate  = 4
	unseenInput    = 128_000
	unseenOutput   = 4096
	greatestOutput = 128_000
	// A count that is beyond both its bound and this says nothing of what the call used.
	absurdTokens = 2_000_000
	// A key that has spent so many times one of its budgets has lost all benefit of the doubt.
	overdraftFactor = 4
	// maxOverruns bounds those of one limit. Once it has so many, it counts another key's usage in full.
	maxOverruns = 1024
)

// overrun is usage that a limit holds against one key alone.
type overrun struct {
	Key  string `codec:"1"`
	Debt debt   `codec:"2"`
}

// usageBound is the most that shared limits count of one call. The zero value bounds nothing.
type usageBound struct {
	key string
	// most is as much of the usage as the call could have had, with none of it read from a cache.
	most Usage
	// own is the agent's profile, if the key speaks for all the agents that have it.
	own *profile
	// doubted says that the key has lately reported an excess.
	doubted bool
}

// boundOn returns the bound on a usage that a key has reported. The draft has the call's claims.
func (l *Ledger) boundOn(draft *call, usage *Usage, key, owner string) usageBound {
	if key == "" {
		return usageBound{}
	}
	b, e := usageBound{key: key}, draft.Estimate
	agent := l.plan.profileOf(draft.Agent)
	if agent != nil && Matches(cmp.Or(owner, draft.Agent), agent.nameFor(draft.Agent)) {
		b.own = agent
	}
	excess := l.reporters[key].Excess
	b.doubted = excess.Calls > 0 && l.now.Sub(excess.At) < doubtTime
	most, overdrawn := e.greatestUsage(), l.isOverdrawn(draft, key)
	absurd := usage.InputTokens > max(most.InputTokens, absurdTokens) ||
		usage.OutputTokens > max(most.OutputTokens, absurdTokens)
	switch {
	case overdrawn && !draft.open(): // Nothing is held for it, and there may be any number like it.
		most = Usage{}
	case overdrawn, absurd:
		most = Usage{InputTokens: e.InputTokens, OutputTokens: e.MaxOutputTokens}
	}
	b.most.InputTokens = min(most.InputTokens, usage.InputTokens)
	b.most.OutputTokens = min(most.OutputTokens, usage.OutputTokens)
	b.most.Cost = usage.Cost
	if b.most.InputTokens < usage.InputTokens || b.most.OutputTokens < usage.OutputTokens {
		b.most.CacheWriteTokens = min(b.most.InputTokens, usage.CacheWriteTokens)
		b.most.CacheWrite1hTokens = min(b.most.InputTokens, usage.CacheWrite1hTokens)
		b.most.Cost = draft.terms.Price.cost(&b.most)
	}
	return b
}

// greatestUsage returns the most that a call with this estimate could have used.
func (e Estimate) greatestUsage() Usage {
	most := Usage{
		InputTokens:  max(underestimate*e.InputTokens, e.InputTokens+unseenInput),
		OutputTokens: max(underestimate*e.MaxOutputTokens, e.MaxOutputTokens+unseenOutput),
	}
	if statesNoCeiling := e.MaxOutputTokens == e.OutputTokens; statesNoCeiling {
		most.OutputTokens = max(most.OutputTokens, greatestOutput)
	}
	return most
}

// isOverdrawn reports whether a key has spent several times one of a call's budgets.
func (l *Ledger) isOverdrawn(c *call, key string) bool {
	for m := range l.plan.claims(c) {
		if m.resource == Spend && (m.metered(l.now)+m.owing(m.overrunOf(key).Debt, l.now))/overdraftFactor > m.Amount {
			return true
		}
	}
	return false
}

// isOwn reports whether a limit binds no agent that the key does not speak for.
func (b usageBound) isOwn(p *plan, m *limit) bool {
	pool := p.pools[m.pool.Name]
	return b.own != nil && pool.users == 1 && slices.Contains(b.own.pools, pool)
}

// capOwed returns how much of what a claim owes is counted for everyone.
func (l *Ledger) capOwed(b usageBound, m *limit, c *claim, e Estimate, owed int64) int64 {
	if b.key == "" || owed <= c.Amount+c.Beyond || b.isOwn(l.plan, m) || !m.hasRoomForOverrun(b.key, l.now) {
		return owed
	}
	claimed := c.Amount + c.Beyond
	if b.doubted && m.resource != Spend {
		return claimed
	}
	most := m.pool.Rules.owed(c.Resource, claimed, e, &b.most)
	if m.Meter == MeterBucket {
		// A bucket's debt stops everyone until it has refilled, so it is kept to half a period.
		most = min(most, claimed+m.enforced()+m.enforced()/2-m.level(l.now))
	}
	return min(owed, max(claimed, most))
}

// within returns the part of a usage that the bound admits. Input that was read from a cache is left to the cost.
func (b usageBound) within(u Usage) Usage {
	if b.key != "" {
		u.InputTokens = min(u.InputTokens, b.most.InputTokens+min(u.CachedInputTokens, absurdTokens))
		u.OutputTokens, u.Cost = min(u.OutputTokens, b.most.OutputTokens), min(u.Cost, b.most.Cost)
	}
	return u
}

// noteExcess raises the alarm if a settled call's usage is beyond its bound.
func (l *Ledger) noteExcess(b usageBound, c *call, usage *Usage) {
	within := b.within(*usage)
	tokens := usage.InputTokens - within.InputTokens + usage.OutputTokens - within.OutputTokens
	if tokens == 0 && usage.Cost == within.Cost {
		return
	}
	l.changeReporter(b.key, func(r *reporter) {
		e := r.Excess
		if l.now.Sub(e.At) >= excessKeep {
			e = Excess{}
		}
		r.Excess = Excess{
			Key: b.key, Agent: c.Agent, At: l.now, Calls: min(e.Calls+1, meter.Ceiling),
			Tokens: min(e.Tokens+tokens, meter.Ceiling), Cost: min(e.Cost+usage.Cost-within.Cost, meter.Ceiling),
		}
	})
}

func (m *limit) findOverrun(key string) (int, bool) {
	return slices.BinarySearchFunc(m.overruns, key, func(o overrun, key string) int { return cmp.Compare(o.Key, key) })
}

// overrunOf returns the zero overrun for a key that has none.
func (m *limit) overrunOf(key string) overrun {
	if i, found := m.findOverrun(key); found {
		return m.overruns[i]
	}
	return overrun{}
}

func (m *limit) hasRoomForOverrun(key string, now Instant) bool {
	_, found := m.findOverrun(key)
	return found || len(m.overruns) < maxOverruns ||
		slices.ContainsFunc(m.overruns, func(o overrun) bool { return m.owing(o.Debt, now) == 0 })
}

// addOverrun holds usage against one key for as long as the limit would have counted it.
// A bucket holds it for a day at most.
func (m *limit) addOverrun(key string, now Instant, amount int64) {
	if amount <= 0 || m.whole != nil {
		return
	}
	d := debt{Amount: min(m.owing(m.overrunOf(key).Debt, now)+amount, meter.Ceiling), Level: m.metered(now), At: now}
	switch m.Meter {
	case MeterCalendar:
		d.Until = Instant(m.calendar.Until())
	case MeterBucket:
		d.Until = now.Add(Day)
	default:
		d.Until = now.Add(m.Kind.Period())
	}
	obsolete := func(o overrun) bool { return o.Key == key || m.owing(o.Debt, now) == 0 }
	m.overruns = slices.DeleteFunc(m.overruns, obsolete)
	i, _ := m.findOverrun(key)
	m.overruns = slices.Insert(m.overruns, i, overrun{Key: key, Debt: d})
}

// countPoolUsers counts for each pool the targets and profiles that reach it.
func (p *plan) countPoolUsers() {
	for _, t := range p.targets {
		for _, pool := range t.pools {
			pool.users++
		}
	}
	for _, config := range p.policy.Profiles {
		for _, pool := range p.lineage(config.Pools) {
			pool.users++
		}
	}
}
