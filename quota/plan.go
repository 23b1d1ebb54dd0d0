package quota

import (
	"cmp"
	"errors"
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
	routes   map[string]*route // by the name of a route or a target
	matches  patterns[*route]
	profiles patterns[*profile]

	targets      []*target
	targetByName map[string]*target
	gates        []*gate
	gateByID     map[gateID]*gate
	modelGates   []*gate // oldest first

	names    []string       // of the routes and targets, sorted
	speakers map[Format]int // counts the targets
}

type pool struct {
	*Pool
	limits []*limit
	gates  []*gate // if a target names it directly
	users  int     // counts the targets and profiles that reach it
}

type route struct {
	candidates []candidate // best tier first
	weights    Weights
}

// candidate is one target of a route.
type candidate struct {
	*target
	terms *terms // for an agent without pools, that asked for it by a name of the policy
}

type profile struct {
	*Profile
	pools     []*pool
	runLimits []*limit
}

// newPlan arranges a policy that Validate has passed. Its limits have no meters yet.
func newPlan(policy Policy) *plan {
	p := &plan{
		policy: policy, pools: map[string]*pool{}, routes: map[string]*route{},
		byID: map[LimitID]*limit{}, inZone: map[string][]*limit{},
		targetByName: map[string]*target{}, gateByID: map[gateID]*gate{}, speakers: map[Format]int{},
	}
	for i := range policy.Pools {
		p.addPool(&policy.Pools[i])
	}
	p.addTargets()
	for _, t := range p.targets {
		alone := &route{candidates: []candidate{t.inTier(1)}}
		p.routes[t.Name] = alone
		p.speakers[t.Upstream.Format]++
		for _, pattern := range t.Match {
			p.matches.add(pattern, alone)
		}
	}
	for _, config := range policy.Routes {
		added := &route{weights: config.Weights}
		for tier, names := range config.Tiers {
			for _, name := range names {
				added.candidates = append(added.candidates, p.targetByName[name].inTier(tier+1))
			}
		}
		p.routes[config.Name] = added
	}
	for i := range policy.Profiles {
		p.addProfile(&policy.Profiles[i])
	}
	p.countPoolUsers()
	p.names = slices.Sorted(maps.Keys(p.routes))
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

func (t *target) inTier(tier int) candidate {
	if t.usualTerms[tier] == nil {
		t.usualTerms[tier] = newTerms(t.Target, t.Model, tier, t.pools)
	}
	return candidate{target: t, terms: t.usualTerms[tier]}
}

// termsOf returns the terms of a call that takes these pools, which include the target's own.
func (t *target) termsOf(tier int, model string, pools []*pool) *terms {
	if usual := t.usualTerms[tier]; usual != nil && model == t.Model && len(pools) == len(t.pools) {
		return usual
	}
	return newTerms(t.Target, model, tier, pools)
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

// Matches reports whether a name is the pattern, or begins as one with a trailing star does.
func Matches(pattern, name string) bool {
	prefix, starred := strings.CutSuffix(pattern, "*")
	return name == pattern || starred && strings.HasPrefix(name, prefix)
}

// checkPattern refuses a star that Matches would take for a letter.
func checkPattern(pattern string) error {
	if strings.Contains(strings.TrimSuffix(pattern, "*"), "*") {
		return errors.New("an agent's pattern may have one star, at its end")
	}
	return nil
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
