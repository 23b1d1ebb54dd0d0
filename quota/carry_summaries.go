package quota

import (
	"slices"

	"github.com/quorate/quorate/quota/internal/renames"
	"github.com/quorate/quorate/quota/internal/spending"
)

// rerouted holds the targets and profiles that reach pools which they did not reach before, each with
// just those pools. A row that sums up several agents or targets may hold their spend, so it counts there.
type rerouted struct {
	targets, profiles []payer
	// added are the profiles whose names are new.
	added     []payer
	byProfile map[*profile]payer // of profiles and added
}

func (c *carryOver) rerouted() (r rerouted) {
	history := c.payers.history
	earlierNames := predecessors(history.Targets.Formers)
	for _, t := range c.next.targets {
		for _, name := range append(earlierNames[t.Name], t.Name) {
			old, former := c.old.targetByName[name], c.oldHistory.targetByName[name]
			switch {
			case old != nil:
				r.targets = appendRerouted(r.targets, TargetScope, t.Name, old.pools, t.pools)
			case former != nil && (name == t.Name || !slices.Contains(former.Successors, t.Name)):
				// It is back after an absence.
				r.targets = appendRerouted(r.targets, TargetScope, t.Name, nil, t.pools)
			}
		}
	}
	for _, config := range c.next.policy.Profiles {
		after := c.next.profileNamed(config.Name).pools
		if old := c.old.profileNamed(config.Name); old != nil {
			r.profiles = appendRerouted(r.profiles, AgentScope, config.Name, old.pools, after)
		} else {
			r.added = appendRerouted(r.added, AgentScope, config.Name, nil, after)
		}
	}
	r.byProfile = map[*profile]payer{}
	for _, p := range slices.Concat(r.profiles, r.added) {
		r.byProfile[c.next.profileNamed(p.name)] = p
	}
	return r
}

// predecessors returns, for each name, the former names that it stands for.
func predecessors(formers []renames.Former) map[string][]string {
	names := map[string][]string{}
	for _, f := range formers {
		for _, successor := range f.Successors {
			names[successor] = append(names[successor], f.Name)
		}
	}
	return names
}

func appendRerouted(all []payer, kind ScopeKind, name string, before, after []*pool) []payer {
	gained := slices.DeleteFunc(slices.Clone(after), func(p *pool) bool {
		return slices.ContainsFunc(before, func(old *pool) bool { return old.Name == p.Name })
	})
	if len(gained) == 0 {
		return all
	}
	return append(all, payer{source: SpendSource{Kind: kind, Guessed: true}, name: name, pools: gained})
}

// mayHavePaid returns nothing for a row of one agent on one target. known are the payers that the row names.
func (r rerouted) mayHavePaid(row *spending.Row, known []payer) (found []payer) {
	if row.Key.Target == "" {
		found = append(found, r.targets...)
	}
	if row.Key.Agent == "" {
		return slices.Concat(found, r.profiles, r.added)
	}
	if row.Agents == "" && !row.MixesPools() {
		return found
	}
	for _, k := range known {
		if p, ok := r.byProfile[k.profile]; ok {
			found = append(found, p)
		}
	}
	for _, p := range r.added {
		if row.Agents != "" && (Matches(row.Agents, p.name) || Matches(p.name, row.Agents)) {
			found = append(found, p)
		}
	}
	return found
}

// recount handles a row that took calls whatever their pools. Its pools count only a part of it, so one
// that stays, and that more of its payers now reach, counts all of it again.
func (c *carryOver) recount(row *spending.Row, rerouted []payer) {
	counted := map[string]bool{}
	for _, payer := range rerouted {
		for _, pool := range payer.pools {
			if counted[pool.Name] || !slices.Contains(row.Pools, pool.Name) {
				continue
			}
			counted[pool.Name] = true
			for _, b := range c.byPool[pool.Name] {
				if b.before != nil {
					b.gain(payer.source, row.Since(int64(b.period.From)))
				}
			}
		}
	}
}
