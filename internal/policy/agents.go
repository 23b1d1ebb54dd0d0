package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/internal/policy/internal/tree"
	"github.com/quorate/quorate/quota"
)

var priorities = []string{string(quota.Critical), string(quota.High), string(quota.Normal), string(quota.Low)}

func (r *reader) resolveProfiles() []quota.Profile {
	askable := section{of: "route or target", byName: maps.Clone(r.targets.byName)}
	maps.Copy(askable.byName, r.routes.byName)
	askable.names = slices.Sorted(maps.Keys(askable.byName))

	return resolveEach(r.agents, func(d *definition) quota.Profile {
		// The ledger reads no routes as all of them, the opposite of what [] says.
		if routes := d.fields["routes"].Value; routes != nil && routes.Shape == tree.List && len(routes.Items) == 0 {
			r.fault(routes, "routes is empty; list what the agent may ask for, remove the key to allow all, or remove the agent to allow nothing")
		}
		return quota.Profile{
			Name:     r.pattern(d.at, "the agent's name"),
			Priority: cmp.Or(quota.Priority(r.choice(d.fields, "priority", priorities...)), quota.Normal),
			Pools:    r.references(d.fields, "pools", r.pools),
			Routes:   r.references(d.fields, "routes", askable),
		}
	})
}
