package budgets

import (
	"cmp"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets/journal"
	"github.com/quorate/quorate/quota/internal/budgets/renames"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/varint"
)

// History remembers the targets, profiles and budgets that have left the policy, for as long as their spend can matter.
// It is replaced at a change of policy, and never changed in place.
type History struct {
	Targets  renames.History `codec:"1"`
	Profiles renames.History `codec:"2"`
	Budgets  []retiredBudget `codec:"3"`

	targetByName        map[string]*renames.Former
	profileByName       base.Patterns[*renames.Former]
	profilesBySuccessor map[string][]*renames.Former
}

// after returns the history of names as it is once next has replaced old. It keeps the lasting names, however old.
// The result has no budgets yet.
func (h *History) after(old, next *compiled.Policy, now base.Instant, lasting spenderNames) (*History, error) {
	since := now.Add(-journal.Keep)
	targets, targetsErr := h.Targets.Since(since, lasting.targets).
		Update(targetDefinitions(old), targetDefinitions(next), now, true)
	since = min(since, now.Add(-next.LongestRunTTL)) // A run finds its spend through the renames of its profile.
	profiles, profilesErr := h.Profiles.Since(since, lasting.profiles).
		Update(profileDefinitions(old), profileDefinitions(next), now, false)
	return (&History{Targets: targets, Profiles: profiles}).indexed(), cmp.Or(targetsErr, profilesErr)
}

func (h *History) indexed() *History {
	h.targetByName = make(map[string]*renames.Former, len(h.Targets.Formers))
	for i, former := range h.Targets.Formers {
		h.targetByName[former.Name] = &h.Targets.Formers[i]
	}
	h.profilesBySuccessor = map[string][]*renames.Former{}
	for i, former := range h.Profiles.Formers {
		h.profileByName.Add(former.Name, &h.Profiles.Formers[i])
		for _, successor := range former.Successors {
			h.profilesBySuccessor[successor] = append(h.profilesBySuccessor[successor], &h.Profiles.Formers[i])
		}
	}
	return h
}

func (h *History) size() int {
	names := h.Targets.Size() + h.Profiles.Size()
	for _, b := range h.Budgets {
		names += len(b.Pools) + len(b.Targets) + len(b.Profiles) + len(b.Overruns)
	}
	return names
}

// targetDefinitions describes the targets for package renames. Two are identical if they send one model to one account.
// Otherwise their likeness goes by model, account, price, pools and limits, in that order of weight.
func targetDefinitions(p *compiled.Policy) []renames.Definition {
	all := make([]renames.Definition, len(p.Targets))
	for i, t := range p.Targets {
		u := t.Upstream
		account := hashText(t.Provider+t.CloudAccount(), t.Region, u.BaseURL, u.KeyEnv, u.KeyFile)
		price := hashText(fmt.Sprint(cmp.Or(t.PriceTerms, new(billing.Terms)).Rates))
		sharedPools := base.Filter(t.Pools, func(pool string) bool { return pool != t.Name })
		all[i] = renames.Definition{
			Name: t.Name, Identity: account ^ hashText(t.Model, u.Deployment),
			Traits: []uint64{hashText(t.Model), account, price, hashText(sharedPools...), hashLimits(t.AllPools)},
		}
	}
	return all
}

// profileDefinitions describes the profiles for package renames. Two are identical if they name the same pools.
// Otherwise their likeness goes by limits, run limits, routes and priority, in that order of weight.
func profileDefinitions(p *compiled.Policy) []renames.Definition {
	all := make([]renames.Definition, len(p.Profiles))
	for i, profile := range p.Profiles {
		var runLimits []byte
		if profile.PerRun != nil {
			for _, limit := range profile.PerRun.Limits {
				runLimits = varint.Append(varint.AppendText(runLimits, string(limit.Kind)), limit.Amount)
			}
		}
		all[i] = renames.Definition{Name: profile.Name, Traits: []uint64{
			hashLimits(profile.AllPools), xxhash.Sum64(runLimits),
			hashText(profile.Routes...), hashText(string(profile.Priority)),
		}}
		if len(profile.Pools) > 0 {
			all[i].Identity = hashText(profile.Pools...)
		}
	}
	return all
}

func hashText(texts ...string) uint64 { return xxhash.Sum64(varint.AppendText(nil, texts...)) }

// hashLimits ignores the names and the order of the pools.
func hashLimits(pools []*limits.Pool) (hash uint64) {
	for m := range compiled.EachLimit(pools) {
		hash += xxhash.Sum64(varint.Append(varint.AppendText(nil, string(m.Kind)), m.Stated))
	}
	return hash
}

// spender is a target or a profile of a policy, to which some earlier spend is now attributed.
type spender struct {
	// source names the target or the agent under which the money was spent.
	source  SpendSource
	name    string
	pools   []*limits.Pool
	profile *compiled.Profile // nil for a target
}

func poolNames(all []spender) (names []string) {
	seen := map[*limits.Pool]bool{}
	for _, s := range all {
		for _, pool := range s.pools {
			if !seen[pool] {
				seen[pool] = true
				names = append(names, pool.Name)
			}
		}
	}
	return names
}

// resolver finds the targets and profiles of a policy that stand for the names under which money was spent.
type resolver struct {
	policy  *compiled.Policy
	history *History
	// reused maps a target's name to the targets that now have its old definition, as when two names are swapped.
	reused map[string][]string
}

// spendersOf returns the spenders of a call that was granted at an instant.
func (r resolver) spendersOf(agent, target string, granted base.Instant) []spender {
	return append(r.ofTarget(target), r.ofAgent(agent, granted)...)
}

func (r resolver) ofTarget(name string) (found []spender) {
	add := func(guessed bool, successors ...string) {
		for _, successor := range successors {
			if t := r.policy.FindTarget(successor); t != nil {
				found = append(found, spender{SpendSource{base.TargetScope, name, guessed}, t.Name, t.AllPools, nil})
			}
		}
	}
	add(false, name)
	add(true, r.reused[name]...)
	if former := r.history.targetByName[name]; former != nil {
		add(former.Guessed, former.Successors...)
	}
	return found
}

// ofAgent returns the profile that now admits an agent's or a profile's name. If the profile that admitted the name at
// granted has since left the policy, it also returns the successors of that profile.
func (r resolver) ofAgent(name string, granted base.Instant) (found []spender) {
	if name == "" || len(r.policy.Profiles) == 0 {
		return nil
	}
	add := func(to *compiled.Profile, from string, guessed bool) {
		found = append(found, spender{SpendSource{base.AgentScope, from, guessed}, to.Name, to.AllPools, to})
	}
	admitting, former := r.policy.FindProfile(name), r.history.profileByName.Find(name)
	if admitting != nil {
		add(admitting, admitting.Name, false)
	}
	if former == nil || former.Left < granted || admitting != nil && base.Matches(former.Name, admitting.Name) {
		return found
	}
	for _, successor := range former.Successors {
		if to := r.policy.ProfileNamed(successor); to != nil && to != admitting {
			add(to, former.Name, former.Guessed)
		}
	}
	return found
}
