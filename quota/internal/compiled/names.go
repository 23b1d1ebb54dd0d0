package compiled

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/config"
)

// This file finds the route of the name that a caller asks for.

// Lookup is where a name leads.
type Lookup struct {
	// Route is nil if the name is unknown or ambiguous.
	Route *Route
	// Matched is the name as a pattern has matched it, without any alias. It is empty if no pattern was needed.
	Matched string
	// Rivals are the targets that an ambiguous name could mean.
	Rivals []*Target
}

// ModelAt returns the model that a target of the route is sent. It is empty if that is the target's own.
func (l Lookup) ModelAt(t *Target) string {
	switch {
	case l.Matched != "" && t.Serves(l.Matched):
		return l.Matched
	case len(l.Route.knownModels) > 0:
		return l.Route.stated.StandIn(t.Target, l.Route.knownModels)
	default:
		return ""
	}
}

// Serves reports whether a call may choose a model on a target of the route. A route with a match is only for what it
// matches and for its targets' own models, so that an agent cannot use it to get others.
func (r *Route) Serves(t *Target, model string) bool {
	if r.stated == nil || len(r.stated.Match) == 0 || t.Model == model {
		return t.Serves(model)
	}
	return t.Serves(model) && slices.ContainsFunc(r.stated.Match, func(p string) bool { return base.Matches(p, model) })
}

// MayUse reports whether the profile's agents may ask for a route.
func (p *Profile) MayUse(route *Route) bool {
	return len(p.Routes) == 0 || slices.Contains(p.Routes, route.Name)
}

// Resolve looks a name up as a route, as a target, under the routes' matches, under the targets' matches, and last as
// an alias. The agent only settles which of several targets with one model is meant, so the caller must check MayUse.
func (p *Policy) Resolve(name string, agent *Profile) Lookup {
	if !p.Config.Aliases {
		return p.findStated(name)
	}
	// A star would match the suffix too, and pass it on to a provider that does not know it.
	if bare, hasSuffix := provider.CutLongContext(name); hasSuffix && !p.isSpeltOut(name) {
		name = bare
	}
	found := p.findStatedOrModel(name, agent)
	providerName, model, hasPrefix := registry.CutProvider(name)
	if found.Route != nil || found.Rivals != nil || !hasPrefix {
		return found
	}

	found = p.findStatedOrModel(model, agent)
	isOfProvider := func(t *Target) bool { return t.Provider == providerName }
	hasProvider := found.Route != nil &&
		slices.ContainsFunc(found.Route.Candidates, func(c Candidate) bool { return isOfProvider(c.Target) })
	if ofProvider := base.Filter(p.byModel[model], isOfProvider); len(ofProvider) > 0 && !hasProvider {
		return p.oneOf(ofProvider, agent)
	}
	return found
}

func (p *Policy) isSpeltOut(name string) bool {
	return p.routes[name] != nil || p.byModel[name] != nil || p.routeMatches.Has(name) || p.targetMatches.Has(name)
}

func (p *Policy) findStated(name string) Lookup {
	if named := p.routes[name]; named != nil {
		return Lookup{Route: named}
	}
	if route := cmp.Or(p.routeMatches.Find(name), p.targetMatches.Find(name)); route != nil {
		return Lookup{Route: route, Matched: name}
	}
	return Lookup{}
}

func (p *Policy) findStatedOrModel(name string, agent *Profile) Lookup {
	if found := p.findStated(name); found.Route != nil {
		return found
	}
	return p.oneOf(p.byModel[name], agent)
}

// oneOf returns where the name of the only target that an agent may use leads. If it may use none, any will do for the
// refusal.
func (p *Policy) oneOf(targets []*Target, agent *Profile) Lookup {
	if len(targets) == 0 {
		return Lookup{}
	}
	allowed := base.Filter(targets, func(t *Target) bool { return agent.MayUse(p.routes[t.Name]) })
	if len(allowed) > 1 {
		return Lookup{Rivals: allowed}
	}
	return Lookup{Route: p.routes[append(allowed, targets[0])[0].Name]}
}

// indexNames sets the lists of names, and indexes the targets by their models. It needs all routes.
func (p *Policy) indexNames() {
	p.RouteNames = slices.Sorted(maps.Keys(p.routes))
	p.ListedNames = slices.Clone(p.RouteNames)
	for _, route := range p.routes {
		p.ListedNames = append(p.ListedNames, route.knownModels...)
	}
	slices.Sort(p.ListedNames)
	p.ListedNames = slices.Compact(p.ListedNames)

	p.byModel = map[string][]*Target{}
	for _, t := range p.Targets {
		// A model is another spelling of its target's name, and a route of that name may send the calls elsewhere.
		if !slices.ContainsFunc(p.routes[t.Name].Candidates, func(c Candidate) bool { return c.Target == t }) {
			continue
		}
		p.byModel[t.Model] = append(p.byModel[t.Model], t)
		if deployment := t.Upstream.Deployment; deployment != "" && deployment != t.Model {
			p.byModel[deployment] = append(p.byModel[deployment], t)
		}
	}
}

func (p *Policy) addRoute(stated *config.Route) {
	route := &Route{Name: stated.Name, Weights: stated.Weights, stated: stated, knownModels: stated.KnownModels(p.Target)}
	for i, names := range stated.Tiers {
		for _, name := range names {
			route.Candidates = append(route.Candidates, Candidate{Target: p.targets[name], Tier: i + 1})
		}
	}
	p.routes[stated.Name] = route
	for _, pattern := range stated.Match {
		p.routeMatches.Add(pattern, route)
	}
}

// RouteNamed returns the route or the target of exactly this name, or nil.
func (p *Policy) RouteNamed(name string) *Route { return p.routes[name] }

// RouteFor returns the route that an agent's call for a name leads to, or nil. The agent may not be allowed to use it.
func (p *Policy) RouteFor(name, agent string) *Route {
	return p.Resolve(name, p.ProfileOrDefault(agent)).Route
}

// ModelsOf returns the model that each target would be sent, for a call that asks for a name.
func (p *Policy) ModelsOf(name string) (models []string) {
	found := p.Resolve(name, anyone)
	for _, t := range found.Rivals {
		for _, c := range p.routes[t.Name].Candidates {
			models = append(models, c.Model)
		}
	}
	if found.Route != nil {
		for _, c := range found.Route.Candidates {
			models = append(models, cmp.Or(found.ModelAt(c.Target), c.Model))
		}
	}
	return models
}
