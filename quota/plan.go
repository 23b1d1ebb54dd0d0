package quota

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
)

// plan is a valid policy, arranged for looking things up, with the state of its limits.
type plan struct {
	policy   Policy
	limits   []*limit
	byID     map[LimitID]*limit  // but for guarantees
	inZone   map[string][]*limit // calendar limits
	pools    map[string]*pool
	routes   map[string][]candidate // by the name of a route or a target
	matches  patterns[[]candidate]
	profiles patterns[*profile]

	routeNames string // for the refusal of an unknown one
}

type pool struct {
	*Pool
	limits []*limit
}

// candidate is one target of a route.
type candidate struct {
	*Target
	pools []*pool // with their ancestors, each once
	terms *terms  // for an agent without pools, that asked for it by a name of the policy
}

type profile struct {
	*Profile
	pools     []*pool
	runLimits []*limit
}

// newPlan arranges a policy that Validate has passed. Its limits have no meters yet.
func newPlan(policy Policy) *plan {
	p := &plan{
		policy: policy, pools: map[string]*pool{}, routes: map[string][]candidate{},
		byID: map[LimitID]*limit{}, inZone: map[string][]*limit{},
	}
	for i := range policy.Pools {
		p.addPool(&policy.Pools[i])
	}
	targets := map[string]*Target{}
	for i := range policy.Targets {
		target := &policy.Targets[i]
		targets[target.Name] = target
		alone := []candidate{p.candidate(target, 1)}
		p.routes[target.Name] = alone
		for _, pattern := range target.Match {
			p.matches.add(pattern, alone)
		}
	}
	for _, route := range policy.Routes {
		var candidates []candidate
		for tier, names := range route.Tiers {
			for _, name := range names {
				candidates = append(candidates, p.candidate(targets[name], tier+1))
			}
		}
		p.routes[route.Name] = candidates
	}
	for i := range policy.Profiles {
		p.addProfile(&policy.Profiles[i])
	}
	p.routeNames = listOf(slices.Sorted(maps.Keys(p.routes)))
	return p
}

func (p *plan) addPool(config *Pool) {
	added := &pool{Pool: config}
	for _, stated := range config.Limits {
		m := p.addLimit(&limit{Limit: stated, pool: config})
		if m.resource == Slots {
			m.inUse = map[string]int64{}
		}
		added.limits, p.byID[m.id()] = append(added.limits, m), m
	}
	p.pools[config.Name] = added
}

func (p *plan) addLimit(m *limit) *limit {
	m.number, m.resource = int32(len(p.limits)), m.Kind.Resource()
	p.limits = append(p.limits, m)
	if m.Meter == MeterCalendar {
		p.inZone[m.pool.Zone] = append(p.inZone[m.pool.Zone], m)
	}
	return m
}

func (p *plan) addProfile(config *Profile) {
	added := &profile{Profile: config, pools: p.lineage(config.Pools)}
	p.profiles.add(config.Name, added)
	for _, stated := range config.Shares {
		p.addShare(config.Name, stated)
	}
	if run := config.RunLimits; run != nil {
		if run.Tokens != nil {
			added.runLimits = append(added.runLimits, &limit{Limit: Limit{Kind: runTokens, Amount: *run.Tokens}, resource: Tokens})
		}
		if run.Spend != nil {
			added.runLimits = append(added.runLimits, &limit{Limit: Limit{Kind: runUSD, Amount: int64(*run.Spend)}, resource: Spend})
		}
	}
}

func (p *plan) addShare(profile string, stated Share) {
	m, s := p.byID[LimitID{Pool: stated.Pool, Kind: stated.Kind}], &share{Share: stated}
	part := func(amount int64) *limit {
		return p.addLimit(&limit{Limit: Limit{Kind: m.Kind, Meter: m.Meter, Amount: amount}, pool: m.pool, whole: m, profile: profile})
	}
	if stated.Guaranteed > 0 {
		s.guarantee = part(stated.Guaranteed)
		m.guaranteed, m.promised = append(m.guaranteed, s), m.promised+stated.Guaranteed-stated.Lendable
	}
	if stated.Burst != nil {
		s.ceiling = part(*stated.Burst)
		p.byID[s.ceiling.id()] = s.ceiling
	}
	if m.shares == nil {
		m.stated, m.shares = map[string]Share{}, map[string]*share{}
	}
	m.stated[profile], m.shares[profile] = stated, s
}

func (p *plan) candidate(target *Target, tier int) candidate {
	pools := p.lineage(target.Pools)
	return candidate{Target: target, pools: pools, terms: newTerms(target, target.Model, tier, pools)}
}

func newTerms(target *Target, model string, tier int, pools []*pool) *terms {
	t := &terms{
		Target: target.Name, Provider: target.Provider, Model: model, Tier: tier,
		Price: target.Price, MaxCall: target.MaxCall,
	}
	for _, pool := range pools {
		t.Pools = append(t.Pools, pool.Name)
	}
	return t.sealed()
}

// claims yields each claim of a call, with its limit.
func (p *plan) claims(c *call) iter.Seq2[*limit, *claim] {
	return func(yield func(*limit, *claim) bool) {
		for i := range c.Claims {
			if !yield(p.limits[c.Claims[i].Limit], &c.Claims[i]) {
				return
			}
		}
	}
}

// lineage returns the named pools and their ancestors, each once.
func (p *plan) lineage(names []string) (pools []*pool) {
	for _, name := range names {
		for next := p.pools[name]; next != nil && !slices.Contains(pools, next); next = p.pools[next.Parent] {
			pools = append(pools, next)
		}
	}
	return pools
}

// union returns a followed by what only b has. It does not change a.
func union(a, b []*pool) []*pool {
	all := slices.Clip(a)
	for _, pool := range b {
		if !slices.Contains(a, pool) {
			all = append(all, pool)
		}
	}
	return all
}

// patterns finds a name among exact ones first, then under the longest prefix with a star.
type patterns[T any] struct {
	exact, prefixes map[string]T
	lengths         []int // of the prefixes, longest first
}

func (p *patterns[T]) add(pattern string, value T) {
	if p.exact == nil {
		p.exact, p.prefixes = map[string]T{}, map[string]T{}
	}
	prefix, starred := strings.CutSuffix(pattern, "*")
	if !starred {
		p.exact[pattern] = value
		return
	}
	p.prefixes[prefix] = value
	if i, found := slices.BinarySearchFunc(p.lengths, len(prefix), func(a, b int) int { return cmp.Compare(b, a) }); !found {
		p.lengths = slices.Insert(p.lengths, i, len(prefix))
	}
}

func (p *patterns[T]) find(name string) (value T, ok bool) {
	value, ok = p.exact[name]
	for _, length := range p.lengths {
		if !ok && length <= len(name) {
			value, ok = p.prefixes[name[:length]]
		}
	}
	return value, ok
}
