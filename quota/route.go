package quota

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// grant is a target with room, and what the call will take there.
type grant struct {
	who    asker
	terms  *terms
	claims []claim
}

// route finds the first target with room, best tier first.
func (v view) route(op Op) (g grant, refusal *Refusal) {
	r := op.Request
	who, refusal := v.plan.asker(op)
	if refusal != nil {
		return g, refusal
	}
	candidates, matched, refusal := v.plan.candidates(r, who.agent)
	if refusal == nil && r.InputTokens == nil {
		refusal = needsInput(candidates, who)
	}
	if refusal != nil {
		return g, refusal
	}

	var least shortage
	soonest := Millis(endOfTime)
	for i, c := range candidates {
		pools := union(c.pools, who.agent.pools)
		claims, lack := v.fit(r, who, c.Target, pools)
		if lack.grade == fits && g.terms == nil {
			g = grant{who: who, terms: c.termsFor(r, matched, pools), claims: claims}
		}
		if g.terms != nil && v.watch == nil {
			break
		}
		if i == 0 || least.worseThan(lack) {
			least = lack
		}
		if lack.retryAfter() > 0 {
			soonest = min(soonest, lack.soonest)
		}
	}
	if g.terms != nil {
		return g, nil
	}
	refusal = least.refusal(op.Behind)
	refusal.Soonest = min(refusal.Soonest, soonest)
	if len(candidates) > 1 {
		refusal.Detail = fmt.Sprintf("no target of route %q can take the call; the nearest is %q: %s", r.Route, least.target, refusal.Detail)
	}
	return g, refusal
}

// anyone is the profile of every agent under a policy that names none.
var anyone = &profile{Profile: &Profile{Priority: Normal}}

// profileOf returns nil for an agent that the policy does not admit.
func (p *plan) profileOf(agent string) *profile {
	if len(p.policy.Profiles) == 0 {
		return anyone
	}
	found, _ := p.profiles.find(agent)
	return found
}

// nameFor returns the name that an agent's shares go by. Where there are no profiles, it is its own.
func (p *profile) nameFor(agent string) string { return cmp.Or(p.Name, agent) }

func (p *plan) asker(op Op) (asker, *Refusal) {
	r := op.Request
	agent := p.profileOf(r.Agent)
	if agent == nil {
		return asker{}, refuse(Forbidden, "", "the agent %q matches no profile; add it under agents in the policy", r.Agent)
	}
	who := asker{agent: agent, profile: agent.nameFor(r.Agent), priority: agent.Priority, run: r.Run, behind: op.Behind}
	if r.Priority != "" && r.Priority.Weight() < who.priority.Weight() {
		who.priority = r.Priority
	}
	return who, nil
}

// askerFor returns who is behind a call that was granted.
func (p *plan) askerFor(c *call, behind *Behind) asker {
	return asker{agent: cmp.Or(p.profileOf(c.Agent), anyone), profile: c.Profile, priority: c.Priority, behind: behind}
}

// candidates looks up the targets that a request may have.
func (p *plan) candidates(r *Request, agent *profile) (candidates []candidate, matched bool, refusal *Refusal) {
	name := r.Route
	candidates, known := p.routes[name]
	if !known {
		if candidates, matched = p.matches.find(name); !matched {
			return nil, false, refuse(NotFound, "", "there is no route or target %q; the policy has %s", name, p.routeNames)
		}
		name = candidates[0].Name
	}
	if len(agent.Routes) > 0 && !slices.Contains(agent.Routes, name) {
		return nil, false, refuse(Forbidden, "", "the agent %q may not use %q; it may use %s", r.Agent, name, listOf(agent.Routes))
	}

	maxTier, region := cmp.Or(r.MaxTier, agent.Defaults.MaxTier), cmp.Or(r.Region, agent.Defaults.Region)
	if maxTier > 0 || region != "" {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
			return maxTier > 0 && c.terms.Tier > maxTier || region != "" && c.Region != region
		})
	}
	if len(candidates) == 0 {
		return nil, false, refuse(NotFound, "", "%q has no target within the region and max_tier of the call, or of its agent's defaults; loosen them", name)
	}
	return candidates, matched, nil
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

// needsInput refuses a request without input_tokens if a limit needs them. It asks every candidate,
// so that whether a request is valid does not depend on load.
func needsInput(candidates []candidate, who asker) *Refusal {
	for _, c := range candidates {
		var limits []*limit
		for _, pool := range union(c.pools, who.agent.pools) {
			limits = append(limits, pool.limits...)
		}
		if who.run != "" {
			limits = append(limits, who.agent.runLimits...)
		}
		for _, m := range limits {
			if m.resource.isTokens() || m.resource == Spend && !c.Price.free() {
				s := shortage{limit: m}
				if m.pool == nil {
					s.run = who.run
				}
				refusal := refuse(Invalid, "", "input_tokens is missing; %s limits %s, so the call needs an estimate", s.owner(), m.Kind)
				refusal.Pool, refusal.Limit = s.id().Pool, m.Kind
				return refusal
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
