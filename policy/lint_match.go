package policy

import (
	"slices"

	"github.com/quorate/quorate/quota"
)

// checkRouteMatches warns of a target that a route's match would leave without a model to send. That is a target whose
// name only stands for what it matches, if the route matches names that the target does not.
func (l linter) checkRouteMatches(list PriceList) {
	targets := make(map[string]*quota.Target, len(l.policy.Targets))
	for i, target := range l.policy.Targets {
		targets[target.Name] = &l.policy.Targets[i]
	}
	steps := 0
	for _, route := range l.policy.Routes {
		if len(route.Match) == 0 {
			continue
		}
		known := route.KnownModels(func(name string) *quota.Target { return targets[name] })
		for _, name := range slices.Concat(route.Tiers...) {
			target := targets[name]
			steps += (len(route.Match) + len(known)) * len(target.Match)
			if steps > maxSearchSteps {
				return
			}
			hasOwnModel := len(target.Match) == 0 || l.targets.byName[name].has("model")
			if hasOwnModel || route.StandIn(target, known) != "" {
				continue
			}
			unserved := slices.IndexFunc(route.Match, func(pattern string) bool { return !covers(target.Match, pattern) })
			if unserved >= 0 && !list.sheet(*target, name, nil).ListsModel {
				l.warnf(l.routes.byName[route.Name].node("match"), "route %q matches %q, which its target %q does not, so "+
					"that target would be sent its own name as the model; give it a model",
					route.Name, route.Match[unserved], name)
			}
		}
	}
}

// covers reports whether every name that pattern matches is matched by one of patterns.
func covers(patterns []string, pattern string) bool {
	return slices.ContainsFunc(patterns, func(wider string) bool { return quota.Covers(wider, pattern) })
}
