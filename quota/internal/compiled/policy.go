// Package compiled indexes a policy for the lookups that each call needs: from an agent to its profile, from a route
// to its targets, and from either to pools and their limits.
//
// Compile needs a policy that has passed Validate. Nothing in the result changes afterwards, except for the state of
// its limits.
package compiled

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/objects"
)

// Policy is a policy with its indexes, and the state of its limits.
type Policy struct {
	Config config.Policy
	Limits *limits.Set
	// Targets, Profiles and Budgets are in the policy's order.
	Targets  []*Target
	Profiles []*Profile
	Budgets  []*Budget
	// LongestRunTTL is the longest of the profiles' run_limits, or 0 if none has any.
	LongestRunTTL base.Millis
	// RouteNames lists the names of the routes and the targets, sorted. ListedNames also has the models that routes are
	// known to match.
	RouteNames, ListedNames []string

	targets  map[string]*Target
	routes   map[string]*Route // by the name of a route or a target
	profiles base.Patterns[*Profile]
	formats  map[config.Format]int // counts the targets

	routeMatches, targetMatches base.Patterns[*Route]
	byModel                     map[string][]*Target // by a target's model, and by its deployment
}

// Target is a target, with its pools resolved.
type Target struct {
	*config.Target
	// Number is the target's position in the policy.
	Number int
	// Account is what AccountOf returns for the target.
	Account objects.Account
	// PriceTerms are the target's Terms or, in a policy of format 1, those that its Price stands for. They may be nil.
	PriceTerms *billing.Terms
	// AllPools lists the target's pools and their ancestors, each once.
	AllPools []*limits.Pool
	// ProviderPools are the pools that the provider's headers and waits are about: those that the target names itself,
	// except for pools with only budgets.
	ProviderPools []*limits.Pool
}

// Route lists the targets that a call may go to.
type Route struct {
	// Name is that of the route or the target, as a profile lists it.
	Name string
	// Candidates are sorted by tier, best first.
	Candidates []Candidate
	Weights    config.Weights

	// stated is nil for a target.
	stated      *config.Route
	knownModels []string
}

// Candidate is one target of a route. Tiers count from 1.
type Candidate struct {
	*Target
	Tier int
}

// Profile is a profile, with its pools resolved.
type Profile struct {
	*config.Profile
	// AllPools lists the profile's pools and their ancestors, each once.
	AllPools []*limits.Pool
	// OwnPools are those among AllPools that no target and no other profile uses.
	OwnPools []*config.Pool
	// PerRun is the budget of each of the profile's runs, or nil.
	PerRun *Budget
}

// anyone is the profile of every agent under a policy without profiles.
var anyone = &Profile{Profile: &config.Profile{Priority: base.Normal}}

// Compile indexes a valid policy.
func Compile(policy config.Policy) *Policy {
	p := &Policy{
		Config: policy, Limits: limits.New(policy),
		targets: map[string]*Target{}, routes: map[string]*Route{}, formats: map[config.Format]int{},
	}
	for i := range policy.Targets {
		p.addTarget(&policy.Targets[i])
	}
	for i := range policy.Routes {
		p.addRoute(&policy.Routes[i])
	}
	p.indexNames()
	for i := range policy.Profiles {
		p.addProfile(&policy.Profiles[i])
	}
	for i := range policy.Budgets {
		p.Budgets = append(p.Budgets, newBudget(&policy.Budgets[i]))
	}
	users := p.PoolUsers()
	for _, profile := range p.Profiles {
		for _, pool := range profile.AllPools {
			if users[pool.Name].Len() == 1 {
				profile.OwnPools = append(profile.OwnPools, pool.Pool)
			}
		}
	}
	return p
}

func (p *Policy) addTarget(stated *config.Target) {
	t := &Target{Target: stated, Number: len(p.Targets), AllPools: p.withAncestors(stated.Pools)}
	t.PriceTerms, t.Account = cmp.Or(stated.Terms, stated.Price.Terms()), AccountOf(stated)
	isQuota := func(m *limits.Limit) bool { return m.Resource != base.Spend }
	for _, name := range stated.Pools {
		pool := p.Limits.Pool(name)
		hasOnlyBudgets := len(pool.Limits) > 0 && !slices.ContainsFunc(pool.Limits, isQuota)
		if !hasOnlyBudgets && !slices.Contains(t.ProviderPools, pool) {
			t.ProviderPools = append(t.ProviderPools, pool)
		}
	}
	p.Targets = append(p.Targets, t)
	p.targets[t.Name] = t
	p.formats[t.Upstream.Format]++

	direct := &Route{Name: t.Name, Candidates: []Candidate{{Target: t, Tier: 1}}}
	p.routes[t.Name] = direct
	for _, pattern := range t.Match {
		p.targetMatches.Add(pattern, direct)
	}
}

func (p *Policy) addProfile(stated *config.Profile) {
	profile := &Profile{Profile: stated, AllPools: p.withAncestors(stated.Pools)}
	profile.PerRun = runBudgetOf(stated)
	if profile.PerRun != nil {
		p.LongestRunTTL = max(p.LongestRunTTL, profile.PerRun.RunTTL)
	}
	p.Profiles = append(p.Profiles, profile)
	p.profiles.Add(stated.Name, profile)
}

func (p *Policy) withAncestors(names []string) (pools []*limits.Pool) {
	for _, name := range names {
		for pool := p.Limits.Pool(name); pool != nil && !slices.Contains(pools, pool); pool = p.Limits.Pool(pool.Parent) {
			pools = append(pools, pool)
		}
	}
	return pools
}

// Users names the targets and the profiles whose calls take a pool.
type Users struct{ Targets, Profiles []string }

// Len counts the targets and the profiles.
func (u Users) Len() int { return len(u.Targets) + len(u.Profiles) }

// PoolUsers returns the users of each pool, by the pool's name.
func (p *Policy) PoolUsers() map[string]Users {
	all := make(map[string]Users, len(p.Config.Pools))
	for _, t := range p.Targets {
		for _, pool := range t.AllPools {
			all[pool.Name] = Users{Targets: append(all[pool.Name].Targets, t.Name)}
		}
	}
	for _, profile := range p.Profiles {
		for _, pool := range profile.AllPools {
			users := all[pool.Name]
			users.Profiles = append(users.Profiles, profile.Name)
			all[pool.Name] = users
		}
	}
	return all
}

// FindTarget returns the target of a name, or nil.
func (p *Policy) FindTarget(name string) *Target { return p.targets[name] }

// Target returns the settings of the target of a name, or nil. Do not change them.
func (p *Policy) Target(name string) *config.Target {
	if t := p.targets[name]; t != nil {
		return t.Target
	}
	return nil
}

// CountTargets counts the targets that the gateway can reach in a format.
func (p *Policy) CountTargets(format config.Format) int { return p.formats[format] }

// FindProfile returns the profile that admits an agent, or nil. Under a policy without profiles, every agent has one
// with an empty name and normal priority.
func (p *Policy) FindProfile(agent string) *Profile {
	if len(p.Profiles) == 0 {
		return anyone
	}
	return p.profiles.Find(agent)
}

// ProfileOrDefault is like FindProfile, but returns the nameless profile for an agent that is no longer admitted.
func (p *Policy) ProfileOrDefault(agent string) *Profile { return cmp.Or(p.FindProfile(agent), anyone) }

// ProfileNamed returns the profile of exactly this name or pattern, or nil.
func (p *Policy) ProfileNamed(name string) *Profile {
	if found := p.profiles.Find(name); found != nil && found.Name == name {
		return found
	}
	return nil
}

// ProfileOf returns the name of the profile that admits an agent. It is empty if none does.
func (p *Policy) ProfileOf(agent string) string { return p.ProfileOrDefault(agent).Name }

// PriorityOf returns the priority of an agent or a profile.
func (p *Policy) PriorityOf(name string) base.Priority { return p.ProfileOrDefault(name).Priority }

// RoutingCost returns how many targets the leader must check for a reserve on a route. It is at least 1.
func (p *Policy) RoutingCost(name string) int {
	const unknownRouteCost = 8 // The refusal lists the routes, and the log may have to carry it.
	if route := p.Resolve(name, anyone).Route; route != nil {
		return len(route.Candidates)
	}
	return unknownRouteCost
}

// RestrictsRoutes reports whether the policy lists the routes that an agent may use.
func (p *Policy) RestrictsRoutes(agent string) bool { return len(p.ProfileOrDefault(agent).Routes) > 0 }

// QueueOf returns the bounds of a pool's queue, or false if there is no such pool.
func (p *Policy) QueueOf(name string) (config.Queue, bool) {
	if pool := p.Limits.Pool(name); pool != nil {
		return pool.Queue, true
	}
	return config.Queue{}, false
}

// ShareName returns the name under which an agent has shares and allowances: the profile's, if it has one, or agent.
func (p *Profile) ShareName(agent string) string { return cmp.Or(p.Name, agent) }

// EachLimit yields the limits of some pools, in order.
func EachLimit(pools []*limits.Pool) iter.Seq[*limits.Limit] {
	return func(yield func(*limits.Limit) bool) {
		for _, pool := range pools {
			for _, m := range pool.Limits {
				if !yield(m) {
					return
				}
			}
		}
	}
}
