package quota

import (
	"strings"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
)

// Viewer is an agent's key or identity token, as far as it decides whose calls and budgets its holder may see. The zero
// value may see everything.
type Viewer struct {
	// Key is its id, and Agent is the name or the pattern of its agents.
	Key, Agent string
	Bound      Labels
}

// Visibility is the part of a policy that an agent key may see, because it affects the calls of that key's agents.
// A nil Visibility includes everything.
type Visibility struct {
	owner                    string
	profiles, pools, targets map[string]bool
}

// VisibleTo returns what the agents that match a name or a pattern may see. For an empty one it returns nil.
func (l *Ledger) VisibleTo(owner string) *Visibility {
	if owner == "" {
		return nil
	}
	v := &Visibility{owner: owner, profiles: map[string]bool{}, pools: map[string]bool{}, targets: map[string]bool{}}
	// The key's agents have either a profile within the owner pattern, or the profile that encloses that pattern.
	profiles := base.Filter(l.policy.Profiles, func(p *compiled.Profile) bool { return Matches(owner, p.Name) })
	if enclosing := l.policy.FindProfile(owner); enclosing != nil {
		profiles = append(profiles, enclosing)
	}
	seesAllTargets := false
	for _, profile := range profiles {
		v.profiles[profile.Name] = true
		v.addPools(profile.AllPools)
		seesAllTargets = seesAllTargets || len(profile.Routes) == 0
		for _, name := range profile.Routes {
			if route := l.policy.RouteNamed(name); route != nil {
				for _, c := range route.Candidates {
					v.targets[c.Name] = true
				}
			}
		}
	}
	for _, t := range l.policy.Targets {
		if seesAllTargets || v.targets[t.Name] {
			v.targets[t.Name] = true
			v.addPools(t.AllPools)
		}
	}
	return v
}

func (v *Visibility) addPools(pools []*limits.Pool) {
	for _, pool := range pools {
		v.pools[pool.Name] = true
	}
}

// HasAgent reports whether the key may act for an agent.
func (v *Visibility) HasAgent(name string) bool { return v == nil || Matches(v.owner, name) }

// HasProfile reports whether the key's agents use a profile. Under a policy without profiles, pass an agent's name.
func (v *Visibility) HasProfile(name string) bool { return v.HasAgent(name) || v.profiles[name] }

// HasPool reports whether a pool can limit the key's calls.
func (v *Visibility) HasPool(name string) bool { return v == nil || v.pools[name] }

// HasTarget reports whether the key's calls can go to a target.
func (v *Visibility) HasTarget(name string) bool { return v == nil || v.targets[name] }

// HasPause reports whether a pause can stop the key's calls. A run belongs to no one agent, so its pause is left out.
func (v *Visibility) HasPause(p Pause) bool {
	kind, name := p.Scope.Kind, p.Scope.Name
	switch {
	case v == nil, kind == Everything:
		return true
	case kind == AgentScope:
		return v.HasAgent(name) || Matches(name, strings.TrimSuffix(v.owner, "*"))
	case kind == TargetScope:
		return v.HasTarget(name)
	default:
		return kind == PoolScope && v.HasPool(name)
	}
}

// CheckPool refuses a pool that does not exist or is not visible, without saying which. An empty name passes.
func (l *Ledger) CheckPool(visible *Visibility, name string) *Refusal {
	if name == "" || l.policy.Limits.Pool(name) != nil && visible.HasPool(name) {
		return nil
	}
	var names []string
	for _, pool := range l.policy.Config.Pools {
		if visible.HasPool(pool.Name) {
			names = append(names, pool.Name)
		}
	}
	if visible != nil {
		return refuse(NotFound, "", "no pool %.128q bears on this key's calls; those that do are %s", name, listOf(names))
	}
	return refuse(NotFound, "", "there is no pool %.128q; the policy has %s", name, listOf(names))
}
