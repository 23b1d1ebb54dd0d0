package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
)

// These bound what a policy may state.
const (
	MaxWeight  = 100 * UnitWeight
	MaxSlack   = base.Minute
	MaxWait    = base.Hour
	MaxRunTTL  = 366 * base.Day
	MaxWaiters = 100_000 // in all queues together, and so also in one pool's
)

// Validate returns the first thing that a ledger could not work with. It is a backstop: the reader of the policy
// file knows the lines, and gives better errors.
func (p Policy) Validate() error {
	pools, poolsErr := uniqueNames("pool", p.Pools, func(p Pool) string { return p.Name })
	targets, targetsErr := uniqueNames("target", p.Targets, func(t Target) string { return t.Name })
	_, routesErr := uniqueNames("route", p.Routes, func(r Route) string { return r.Name })
	_, profilesErr := uniqueNames("agent", p.Profiles, func(p Profile) string { return p.Name })
	if err := cmp.Or(poolsErr, targetsErr, routesErr, profilesErr, validateBudgets(p.Budgets)); err != nil {
		return err
	}
	for _, pool := range p.Pools {
		if err := cmp.Or(pool.validate(), validateAncestors(pool, pools)); err != nil {
			return fmt.Errorf("pool %q: %w", pool.Name, err)
		}
	}
	for _, t := range p.Targets {
		breakerErr := inRange("breaker", t.Breaker.Failures >= 0 && base.Within(base.MaxPause, t.Breaker.Cooldown))
		termsErr := inRange("a price", t.Terms.Valid() && base.Within(base.MaxTokens, t.MaxInputTokens, t.MaxOutputTokens))
		err := cmp.Or(allKnown("pool", t.Pools, pools), ValidateBilling(t.Price, t.MaxCall), termsErr, breakerErr)
		if err != nil {
			return fmt.Errorf("target %q: %w", t.Name, err)
		}
	}
	for _, route := range p.Routes {
		names, w := slices.Concat(route.Tiers...), route.Weights
		if len(names) == 0 {
			return fmt.Errorf("route %q has no target", route.Name)
		}
		weightsErr := inRange("a weight", base.Within(MaxWeight, w.Tokens, w.Requests, w.Cost, w.Latency))
		matchErr := inRange("match", len(route.Match) <= MaxRouteMatches)
		if err := cmp.Or(allKnown("target", names, targets), weightsErr, matchErr); err != nil {
			return fmt.Errorf("route %q: %w", route.Name, err)
		}
	}
	guaranteed := map[base.LimitID]int64{}
	for _, agent := range p.Profiles {
		err := cmp.Or(allKnown("pool", agent.Pools, pools), agent.validate(), agent.validateShares(pools, guaranteed))
		if err != nil {
			return fmt.Errorf("agent %q: %w", agent.Name, err)
		}
	}
	return nil
}

// ValidateBilling checks the two settings of a target that an open call keeps, whatever becomes of the policy.
func ValidateBilling(price *billing.Price, maxCall base.Millis) error {
	return cmp.Or(inRange("max_call", maxCall > 0 && maxCall <= base.MaxLease), inRange("a price", price.Valid()))
}

func inRange(setting string, ok bool) error {
	if !ok {
		return fmt.Errorf("%s is out of range", setting)
	}
	return nil
}

func (p Profile) validate() error {
	if p.Priority.Weight() == 0 {
		return fmt.Errorf("%q is not a priority", p.Priority)
	}
	return cmp.Or(
		inRange("a default", base.Within(MaxWait, p.Defaults.Wait) && p.Defaults.MaxTier >= 0),
		inRange("a run limit", p.RunLimits == nil || p.RunLimits.valid()),
	)
}

func (r *RunLimits) valid() bool {
	return r.TTL > 0 && r.TTL <= MaxRunTTL &&
		(r.Tokens == nil || base.Within(base.MaxCount, *r.Tokens)) &&
		(r.Spend == nil || base.Within(base.MaxMoney, *r.Spend))
}

// validateShares checks the profile's shares, and adds its guarantees to those of the profiles before it.
func (p Profile) validateShares(pools map[string]Pool, guaranteed map[base.LimitID]int64) error {
	for i, s := range p.Shares {
		all := pools[s.Pool].Limits
		at := slices.IndexFunc(all, func(l Limit) bool { return l.Kind == s.Kind })
		isRepeat := slices.ContainsFunc(p.Shares[:i], func(o Share) bool { return o.Pool == s.Pool && o.Kind == s.Kind })
		if at < 0 || s.Kind.Resource() == base.Spend || isRepeat {
			return fmt.Errorf("the %s of pool %q cannot be shared, or is shared twice", s.Kind, s.Pool)
		}
		ascending := []int64{0, s.Lendable, s.Guaranteed, *cmp.Or(s.Burst, &s.Guaranteed), base.MaxCount}
		if !slices.IsSorted(ascending) || s.Lendable > 0 && all[at].Meter == base.MeterBucket {
			return fmt.Errorf("its share of the %s of pool %q is out of range", s.Kind, s.Pool)
		}
		id := base.LimitID{Pool: s.Pool, Kind: s.Kind}
		guaranteed[id] += s.Guaranteed
		if guaranteed[id] > all[at].Amount {
			return fmt.Errorf("the guarantees add up to more than the %s of pool %q", s.Kind, s.Pool)
		}
	}
	return nil
}

func (p Pool) validate() error {
	boundsAdaptive := func(l Limit) bool {
		return l.Kind == base.Concurrency && slices.IsSorted([]int64{1, p.Adaptive.Min, p.Adaptive.Initial, l.Amount})
	}
	_, repeatErr := uniqueNames("limit", p.Limits, func(l Limit) string { return string(l.Kind) })
	if err := cmp.Or(
		inRange("slack or output_weight", base.Within(MaxSlack, p.Slack) && base.Within(MaxWeight, p.Rules.OutputWeight)),
		inRange("queue", base.Within(MaxWaiters, p.Queue.Max, p.Queue.High, p.Queue.Low) && p.Queue.Low <= p.Queue.High),
		inRange("adaptive_concurrency", p.Adaptive == nil || slices.ContainsFunc(p.Limits, boundsAdaptive)),
		repeatErr,
	); err != nil {
		return err
	}
	for _, limit := range p.Limits {
		most := int64(base.MaxCount)
		if limit.Kind.Resource() == base.Spend {
			most = int64(base.MaxMoney)
		}
		if !base.Within(limit.Amount, limit.Critical) || max(limit.Amount, limit.Stated) > most {
			return fmt.Errorf("%s is out of range", limit.Kind)
		}
		if !limit.hasSuitableMeter() {
			return fmt.Errorf("%q cannot be metered as %q", limit.Kind, limit.Meter)
		}
	}
	return nil
}

func (l Limit) hasSuitableMeter() bool {
	if !slices.Contains(base.Kinds(), l.Kind) {
		return false
	}
	switch l.Kind.Resource() {
	case base.Slots:
		return l.Meter == base.MeterSlots
	case base.Spend:
		return l.Meter == base.MeterCalendar
	default:
		isRolling := l.Meter == base.MeterBucket || l.Meter == base.MeterSliding
		return isRolling || l.Meter == base.MeterCalendar && l.Kind.Period() >= base.Hour
	}
}

func validateAncestors(pool Pool, pools map[string]Pool) error {
	for steps := 0; pool.Parent != ""; steps++ {
		parent, ok := pools[pool.Parent]
		if !ok {
			return fmt.Errorf("there is no pool %q", pool.Parent)
		}
		if steps > len(pools) {
			return errors.New("its parents form a cycle")
		}
		pool = parent
	}
	return nil
}

func uniqueNames[T any](noun string, items []T, nameOf func(T) string) (map[string]T, error) {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		name := nameOf(item)
		if _, taken := byName[name]; taken || name == "" || len(name) > base.MaxNameBytes {
			return nil, fmt.Errorf("the %s name %q is empty, too long or used twice", noun, name)
		}
		byName[name] = item
	}
	return byName, nil
}

func allKnown[T any](noun string, names []string, known map[string]T) error {
	for _, name := range names {
		if _, ok := known[name]; !ok {
			return fmt.Errorf("there is no %s %q", noun, name)
		}
	}
	return nil
}
