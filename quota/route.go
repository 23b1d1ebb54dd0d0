package quota

import (
	"fmt"
	"slices"
	"strings"
)

// grant is a target with room, and what the call will take there.
type grant struct {
	terms  *terms
	claims []claim
}

// route finds the first target with room, best tier first.
func (v view) route(r *Request) (grant, *Refusal) {
	agent, candidates, matched, refusal := v.plan.resolve(r)
	if refusal != nil {
		return grant{}, refusal
	}
	if r.InputTokens == nil {
		// Asked of every candidate, so that whether a request is valid does not depend on load.
		for _, c := range candidates {
			if m := needsInput(c, agent); m != nil {
				refusal := refuse(Invalid, "", "input_tokens is missing; pool %q limits %s, so the call needs an estimate", m.pool.Name, m.Kind)
				refusal.Pool, refusal.Limit = m.pool.Name, m.Kind
				return grant{}, refusal
			}
		}
	}

	var least shortage
	for i, c := range candidates {
		pools := union(c.pools, agent.pools)
		claims, lack := v.fit(r, c.Target, pools)
		if lack.grade == fits {
			return grant{terms: c.termsFor(r, matched, pools), claims: claims}, nil
		}
		if i == 0 || least.worseThan(lack) {
			least = lack
		}
	}
	refusal = least.refusal()
	if len(candidates) > 1 {
		refusal.Detail = fmt.Sprintf("no target of route %q can take the call; the nearest is %q: %s", r.Route, least.target, refusal.Detail)
	}
	return grant{}, refusal
}

// anyone is the profile of every agent under a policy that names none.
var anyone = &profile{Profile: &Profile{Priority: Normal}}

// resolve looks up a request's agent and the targets that it may have.
func (p *plan) resolve(r *Request) (agent *profile, candidates []candidate, matched bool, refusal *Refusal) {
	agent, known := p.profiles.find(r.Agent)
	if len(p.policy.Profiles) == 0 {
		agent = anyone
	} else if !known {
		return nil, nil, false, refuse(Forbidden, "", "the agent %q matches no profile; add it under agents in the policy", r.Agent)
	}

	name := r.Route
	if candidates, known = p.routes[name]; !known {
		if candidates, matched = p.matches.find(name); !matched {
			return nil, nil, false, refuse(NotFound, "", "there is no route or target %q; the policy has %s", name, p.routeNames)
		}
		name = candidates[0].Name
	}
	if len(agent.Routes) > 0 && !slices.Contains(agent.Routes, name) {
		return nil, nil, false, refuse(Forbidden, "", "the agent %q may not use %q; it may use %s", r.Agent, name, listOf(agent.Routes))
	}

	if r.MaxTier > 0 || r.Region != "" {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
			return r.MaxTier > 0 && c.terms.Tier > r.MaxTier || r.Region != "" && c.Region != r.Region
		})
	}
	if len(candidates) == 0 {
		return nil, nil, false, refuse(NotFound, "", "%q has no target within the region and max_tier asked for; loosen them", name)
	}
	return agent, candidates, matched, nil
}

func (c candidate) termsFor(r *Request, matched bool, pools []*pool) *terms {
	switch {
	case matched:
		return newTerms(c.Target, r.Route, c.terms.Tier, pools)
	case len(pools) > len(c.pools):
		return newTerms(c.Target, c.Model, c.terms.Tier, pools)
	default:
		return c.terms
	}
}

// needsInput returns a limit that cannot be applied without input_tokens, or nil.
func needsInput(c candidate, agent *profile) *limit {
	for _, pool := range union(c.pools, agent.pools) {
		for _, m := range pool.limits {
			if m.resource.isTokens() || m.resource == Spend && !c.Price.free() {
				return m
			}
		}
	}
	return nil
}

func listOf(names []string) string {
	const most = 50
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	default:
		return strings.Join(names, ", ")
	}
}
