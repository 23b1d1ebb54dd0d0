package policy

import (
	"slices"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/quota"
)

// This file implements "extends". The definition that has that key is the heir, and the one that it names is the base.
// A key that the heir sets replaces the base's whole value. Money limits are the exception, so that a budget is never
// dropped by accident: each is inherited unless the heir overrides it by name. inheritMoneyKeys does that for "limits"
// and "run_limits", and inheritBudgetPools for pools with a money limit.

// alternatives lists the keys that exclude each key. An heir that sets one of them does not inherit that key.
var alternatives = map[string][]string{
	"api_key_env":      {"api_key_file", "credentials_file", "profile", "role_arn"},
	"api_key_file":     {"api_key_env", "credentials_file", "profile", "role_arn"},
	"credentials_file": {"api_key_env", "api_key_file"},
	"profile":          {"api_key_env", "api_key_file"},
	"role_arn":         {"api_key_env", "api_key_file"},
}

// inheritKeys copies into each heir the keys of its bases that it lacks. It never copies "match", since two targets
// cannot match the same name.
func inheritKeys(s *section) {
	for _, heir := range s.all {
		for _, base := range s.ancestors(heir, "extends") {
			for key, entry := range base.entries {
				if key != "match" && !heir.has(key) && !slices.ContainsFunc(alternatives[key], heir.has) {
					heir.entries[key] = entry
				}
			}
		}
	}
}

// inheritMoneyKeys completes each heir's map under key, such as "limits", with the moneyKeys that only its bases set.
// An heir drops an inherited money key by setting it to "unlimited". This must run before inheritKeys.
func inheritMoneyKeys(s *section, key string, moneyKeys []string) {
	completed := map[*definition]*tree.Node{}
	for _, heir := range s.all {
		own := heir.node(key)
		if own == nil || own.Shape != tree.Map {
			continue
		}
		entries := slices.Clone(own.Entries)
		inherited := map[string]bool{}
		for _, base := range s.ancestors(heir, "extends") {
			for _, moneyKey := range moneyKeys {
				entry, offered := findEntry(base.node(key), moneyKey)
				_, named := findEntry(own, moneyKey)
				if offered && !named && !inherited[moneyKey] {
					entries = append(entries, entry)
				}
				inherited[moneyKey] = inherited[moneyKey] || offered
			}
		}
		entries = slices.DeleteFunc(entries, func(e tree.Entry) bool {
			return inherited[scalar.Match(e.Key.Text, moneyKeys)] && scalar.IsUnlimited(e.Value.Text)
		})
		completed[heir] = &tree.Node{Shape: tree.Map, Line: own.Line, Entries: entries}
	}
	// The maps change only now, so that each heir has seen its bases as they were written.
	for heir, n := range completed {
		heir.entries[key] = tree.Entry{Key: heir.entries[key].Key, Value: n}
	}
}

// findEntry looks for key, in any spelling, in a map that may be nil and has not been checked yet.
func findEntry(n *tree.Node, key string) (tree.Entry, bool) {
	if n != nil {
		for _, entry := range slices.Backward(n.Entries) {
			if scalar.Match(entry.Key.Text, []string{key}) != "" {
				return entry, true
			}
		}
	}
	return tree.Entry{}, false
}

// inheritBudgetPools gives each heir the pools with money limits that it lost by overriding "pools" or "parent".
func inheritBudgetPools(doc document, p *quota.Policy, index poolIndex) {
	b := budgetInheritance{definitions: doc.pools, index: index, poolsOf: map[*definition]*[]string{}}
	for i, target := range p.Targets {
		b.poolsOf[doc.targets.byName[target.Name]] = &p.Targets[i].Pools
	}
	for i, profile := range p.Profiles {
		b.poolsOf[doc.agents.byName[profile.Name]] = &p.Profiles[i].Pools
	}
	b.apply(doc.targets)
	b.apply(doc.agents)
}

type budgetInheritance struct {
	definitions *section // of the pools
	index       poolIndex
	// poolsOf points to the resolved pools of each target and agent.
	poolsOf map[*definition]*[]string
}

func (b budgetInheritance) apply(s *section) {
	done := map[*definition]bool{}
	copied := 0
	for _, d := range s.all {
		chain := append([]*definition{d}, s.ancestors(d, "extends")...)
		for i := len(chain) - 2; i >= 0; i-- { // A base must be complete before its heir.
			heir, base := chain[i], chain[i+1]
			if done[heir] {
				continue
			}
			done[heir] = true
			copied += len(*b.poolsOf[base])
			if copied > maxListedNames {
				heir.waivablef(heir.at, "extends copies more than %d pools in all; use parents", maxListedNames)
				return
			}
			*b.poolsOf[heir] = b.inherit(heir, base)
		}
	}
}

// inherit returns the heir's pools, plus each pool with a money limit that the base is charged to and the heir is not.
// It skips a pool that the heir replaces, by listing another with the same kinds of money limit.
func (b budgetInheritance) inherit(heir, base *definition) []string {
	own, ofBase := *b.poolsOf[heir], *b.poolsOf[base]
	// A pool that a target defines inline is private to it. The heir inherits the keys, and so gets a separate pool.
	isShared := func(pool quota.Pool) bool {
		d := b.definitions.byName[pool.Name]
		return d != base && d != heir
	}
	heirReaches, baseReaches := b.index.reached(own), b.index.reached(ofBase)
	replaced := map[quota.Kind]bool{}
	for pool := range b.index.withAncestors(own) {
		if isShared(pool) && !baseReaches[pool.Name] {
			for _, limit := range pool.Limits {
				replaced[limit.Kind] = true
			}
		}
	}
	isDropped := func(l quota.Limit) bool { return isMoney(l.Kind) && !replaced[l.Kind] }
	// A pool that also limits requests or tokens is reported instead of added, since it would slow the heir's calls.
	addsRateLimit := func(pool quota.Pool) bool {
		return !heirReaches[pool.Name] && hasLimit(pool, func(kind quota.Kind) bool { return !isMoney(kind) })
	}
	for pool := range b.index.withAncestors(ofBase) {
		dropped := slices.IndexFunc(pool.Limits, isDropped)
		switch {
		case dropped < 0 || heirReaches[pool.Name] || !isShared(pool):
		case b.index.findPool([]string{pool.Name}, addsRateLimit) != "":
			heir.waivablef(heir.node("extends"), "%q extends %q, but its own pools or parent leave out pool %q and so "+
				"its %s; add %[3]q to its pools, name another pool with a %[4]s, or write it without extends",
				heir.name, base.name, pool.Name, pool.Limits[dropped].Kind)
		default:
			own = append(slices.Clone(own), pool.Name)
			slices.Sort(own)
			heirReaches = b.index.reached(own)
		}
	}
	return own
}
