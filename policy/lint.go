package policy

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota"
)

// A linter checks a resolved policy as a whole. A money limit that could never stop a call is an error, because its
// author relies on it. Other settings that have no effect get a warning.
type linter struct {
	document
	policy quota.Policy
	index  poolIndex
}

func (l linter) run(parser Parser) {
	bases := l.extendedTargets()
	use := findPoolUse(l.policy, l.index, bases)
	l.checkRunBudgets(use)
	for _, pool := range l.policy.Pools {
		l.checkBudget(pool, use)
	}
	for _, budget := range l.policy.Budgets {
		l.checkNamedBudget(budget, use, parser.KeysAreOff)
	}
	l.checkAlerts()
	l.checkIdentity(parser.KeysAreOff)
	agentBudgets := findAgentBudgets(l.policy, l.index, l.agents.names)
	prices := priceLinter{document: l.document, list: parser.PriceList(), bases: bases}
	for _, target := range l.policy.Targets {
		budget := cmp.Or(l.index.describeBudget(target.Pools), agentBudgets[target.Name], agentBudgets[anyTarget])
		if parser.LedgerVersion == quota.FirstVersion {
			checkForFormat1(l.targets.byName[target.Name], target, budget)
		}
		prices.check(target, budget)
		l.checkTarget(target)
	}
	isCritical := func(p quota.Profile) bool { return p.Priority == quota.Critical }
	anyCritical := slices.ContainsFunc(l.policy.Profiles, isCritical)
	for _, pool := range l.policy.Pools {
		l.checkPool(pool, use.named[pool.Name], anyCritical)
	}
	l.checkRouteMatches(prices.list)
	l.checkRegions()
	l.checkShares()
	l.checkReach(parser.LedgerVersion != quota.FirstVersion)
}

func (l linter) extendedTargets() map[string]bool {
	bases := map[string]bool{}
	for _, d := range l.targets.all {
		if d.has("extends") {
			bases[d.node("extends").Text] = true
		}
	}
	return bases
}

func (l linter) checkRunBudgets(use poolUse) {
	for _, profile := range l.policy.Profiles {
		if hasRunBudget(profile) && !use.payingAgents[profile.Name] {
			l.warnf(l.agents.byName[profile.Name].at, "the run_limits of agent %q count only the usd that calls state, "+
				"because all that it may ask for has price: 0; remove that price, or limit its tokens instead", profile.Name)
		}
	}
}

func (l linter) checkBudget(pool quota.Pool, use poolUse) {
	at := l.pools.byName[pool.Name].at
	switch {
	case !hasBudget(pool):
	case !use.named[pool.Name]:
		l.waivablef(at, "the money limit of pool %q stops nothing, because no target or agent reaches the pool; "+
			"write pools: [%[1]q] on those that it is for, or remove it", pool.Name)
	case !use.routed[pool.Name]:
		l.waivablef(at, "the money limit of pool %q stops nothing, because a route has the name of "+
			"each target that reaches it, and sends the calls elsewhere; "+
			"list the target in the route's tiers, or rename one of them", pool.Name)
	case !use.paid[pool.Name]:
		l.warnf(at, "the money limit of pool %q counts only the usd that calls state, because every call that "+
			"meets it has price: 0; remove that price, so that no call is free, or remove the limit", pool.Name)
	case !use.allowed[pool.Name]:
		l.warnf(at, "the money limit of pool %q stops nothing, because no agent's routes lead to it; "+
			"add its targets to their routes, or name it in their pools", pool.Name)
	}
}

func (l linter) checkTarget(target quota.Target) {
	d := l.targets.byName[target.Name]
	limitsEveryone := func(budget quota.Budget) bool { return len(budget.Agents) == 0 && len(budget.Limits) > 0 }
	limitedBy := l.index.findPool(target.Pools, func(pool quota.Pool) bool { return len(pool.Limits) > 0 })
	if limitedBy == "" && !slices.ContainsFunc(l.policy.Budgets, limitsEveryone) {
		l.warnf(d.at, "target %q has no limits, so only an agent's own pools hold its calls back; give it limits or pools",
			target.Name)
	}
	if d.has("extends") && !d.has("model") {
		l.warnf(d.node("extends"), "target %q extends one without a model key, so its model is its own name; "+
			"write model to say which is meant", target.Name)
	}
}

func (l linter) checkPool(pool quota.Pool, isUsed, anyCriticalAgent bool) {
	d := l.pools.byName[pool.Name]
	if !isUsed && !hasBudget(pool) {
		l.warnf(d.at, "pool %q limits nothing, because no target or agent reaches it; add it to their pools, or remove it",
			pool.Name)
	}
	if d.has("headroom") && !hasLimit(pool, takesHeadroom) {
		l.warnf(d.node("headroom"), "headroom does nothing in pool %q, which has no request or token limit of its own; "+
			"move it to a pool that has", pool.Name)
	}
	reserve := d.node("critical_reserve")
	switch {
	case reserve == nil:
	case !hasLimit(pool, takesReserve):
		l.warnf(reserve, "critical_reserve does nothing in pool %q, which has no limit of its own for a day or more; "+
			"move it to a pool that has", pool.Name)
	case !anyCriticalAgent && slices.ContainsFunc(pool.Limits, func(l quota.Limit) bool { return l.Critical > 0 }):
		l.warnf(reserve, "nobody can use the critical_reserve of pool %q; give an agent priority: critical, or remove it",
			pool.Name)
	}
}

func (l linter) checkRegions() {
	regions := map[string]bool{"": true}
	for _, target := range l.policy.Targets {
		regions[target.Region] = true
	}
	for _, profile := range l.policy.Profiles {
		if !regions[profile.Defaults.Region] {
			l.warnf(l.agents.byName[profile.Name].node("defaults"), "no target is in region %q, so calls that name no "+
				"other are refused; give a target that region, or remove the default", profile.Defaults.Region)
		}
	}
}

// checkShares warns of a share of a pool that the agent never calls, and of an agent that needs a limit which is wholly
// guaranteed to other agents.
func (l linter) checkShares() {
	exhausted := l.fullyGuaranteedLimits()
	search := newPoolSearch(l.policy, l.index)
	for _, profile := range l.policy.Profiles {
		if len(profile.Shares) == 0 && len(exhausted) == 0 {
			continue
		}
		reached, complete := search.poolsReachedBy(profile)
		if !complete {
			return
		}
		at := l.agents.byName[profile.Name].at
		guaranteed := map[quota.LimitID]bool{}
		for _, s := range profile.Shares {
			guaranteed[quota.LimitID{Pool: s.Pool, Kind: s.Kind}] = s.Guaranteed > 0
			if !reached[s.Pool] {
				l.warnf(at, "agent %q has a share of pool %q, which none of its calls can reach; "+
					"add a route that does, or remove the share", profile.Name, s.Pool)
			}
		}
		for _, id := range exhausted {
			if reached[id.Pool] && !guaranteed[id] {
				l.warnf(at, "agent %q can never use pool %q, whose %s is all guaranteed to others; "+
					"give it a guarantee, or lower theirs", profile.Name, id.Pool, id.Kind)
			}
		}
	}
}

// fullyGuaranteedLimits returns the limits that are wholly guaranteed to agents, with no part lendable to others.
func (l linter) fullyGuaranteedLimits() (ids []quota.LimitID) {
	kept := map[quota.LimitID]int64{}
	for _, profile := range l.policy.Profiles {
		for _, s := range profile.Shares {
			kept[quota.LimitID{Pool: s.Pool, Kind: s.Kind}] += s.Guaranteed - s.Lendable
		}
	}
	for _, pool := range l.policy.Pools {
		for _, limit := range pool.Limits {
			id := quota.LimitID{Pool: pool.Name, Kind: limit.Kind}
			if limit.Amount > 0 && kept[id] == limit.Amount {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
