package policy

import (
	"slices"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/quota"
)

var defaultWeights = quota.Weights{Tokens: 600, Requests: 400}

func resolveRoutes(doc document) (resolved []quota.Route) {
	matches := routeMatches()
	for _, d := range doc.routes.all {
		route := quota.Route{Name: d.name, Weights: readWeights(d), Tiers: readTiers(d, doc.targets)}
		route.Match = matches.read(doc, d)
		if len(route.Match) > quota.MaxRouteMatches {
			d.errorf(d.node("match"), "route %q matches more than %d names; use patterns", d.name, quota.MaxRouteMatches)
		}
		resolved = append(resolved, route)
	}
	return resolved
}

func readWeights(route *definition) quota.Weights {
	o := route.nested("weights", weightsSchema)
	w := quota.Weights{
		Tokens:   value(o, "tokens", defaultWeights.Tokens, scalar.Weight),
		Requests: value(o, "requests", defaultWeights.Requests, scalar.Weight),
		Cost:     value(o, "cost", defaultWeights.Cost, scalar.Weight),
		Latency:  value(o, "latency", defaultWeights.Latency, scalar.Weight),
	}
	if w == (quota.Weights{}) {
		o.errorf(route.node("weights"), "the weights of route %q are all 0, so nothing could choose between its targets; "+
			"raise one", route.name)
	}
	return w
}

func readTiers(route *definition, targets *section) (tiers [][]string) {
	listed := map[*definition]bool{}
	for _, tier := range tierNodes(route) {
		if isEmptyList(tier) {
			route.errorf(tier, "this tier is empty; name a target in it, or remove it")
		}
		var names []string
		for _, item := range readList(route.diagnostics, tier, "a tier") {
			target := targets.lookUp(item)
			if target == nil {
				continue
			}
			if listed[target] {
				route.errorf(item, "route %q lists %q twice; keep it in its best tier", route.name, target.name)
			}
			listed[target] = true
			names = append(names, target.name)
		}
		tiers = append(tiers, names)
	}
	return tiers
}

// tierNodes returns a node for each tier. A single name is one tier, but a flat list of several is ambiguous.
func tierNodes(route *definition) []*tree.Node {
	n := route.node("tiers")
	isList := func(n *tree.Node) bool { return n.Shape == tree.List }
	switch {
	case n != nil && n.Shape == tree.Text:
		return []*tree.Node{n}
	case n == nil || len(n.Items) == 0:
		route.errorf(route.body, "route %q has no tiers; write it like %s", route.name, routeSchema.example)
	case len(n.Items) > 1 && !slices.ContainsFunc(n.Items, isList):
		route.errorf(n, "these targets could be one tier or several; write [[a, b]] for equals, or [[a], [b]] to prefer a")
	default:
		return n.Items
	}
	return nil
}

func isEmptyList(n *tree.Node) bool { return n != nil && n.Shape == tree.List && len(n.Items) == 0 }
