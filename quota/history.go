package quota

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/quota/internal/meter"
	"github.com/quorate/quorate/quota/internal/renames"
	"github.com/quorate/quorate/quota/internal/spending"
)

// policyHistory is what the ledger remembers of the targets, profiles and budgets that have left the
// policy, for as long as their spend can matter. It is replaced at a change of policy, and never changed.
type policyHistory struct {
	Targets  renames.History `codec:"1"`
	Profiles renames.History `codec:"2"`
	Budgets  []retiredBudget `codec:"3"`

	targetByName  map[string]*renames.Former
	profileByName patterns[*renames.Former]
}

// renamed returns the history's names as they are once next has replaced old. It has no budgets yet.
func (h *policyHistory) renamed(old, next *plan, now Instant) (*policyHistory, error) {
	at := int64(now)
	targets, profiles := h.Targets.Since(at-spending.Keep), h.Profiles.Since(at-spending.Keep)
	targets, err := targets.Update(old.targetDefinitions(), next.targetDefinitions(), at, true)
	if err != nil {
		return nil, err
	}
	profiles, err = profiles.Update(old.profileDefinitions(), next.profileDefinitions(), at, false)
	if err != nil {
		return nil, err
	}
	updated := &policyHistory{Targets: targets, Profiles: profiles}
	updated.index()
	return updated, nil
}

func (h *policyHistory) index() {
	targets, profiles := h.Targets.Formers, h.Profiles.Formers
	h.targetByName = make(map[string]*renames.Former, len(targets))
	for i := range targets {
		h.targetByName[targets[i].Name] = &targets[i]
	}
	for i := range profiles {
		h.profileByName.add(profiles[i].Name, &profiles[i])
	}
}

// size counts the names that the history holds.
func (h *policyHistory) size() int {
	names := h.Targets.Size() + h.Profiles.Size()
	for _, b := range h.Budgets {
		names += len(b.Pools) + len(b.Targets) + len(b.Profiles) + len(b.Overruns)
	}
	return names
}

func (l *Ledger) loadHistory(h *policyHistory) error {
	for _, b := range h.Budgets {
		if b.Kind.Resource() != Spend || len(b.Pools) == 0 || !b.Period.contains(b.Retired) ||
			b.Correction < -meter.Ceiling || b.Correction > meter.Ceiling ||
			slices.ContainsFunc(b.Overruns, func(o overrun) bool { return !o.Debt.valid() }) {
			return errors.New("the page of retired budgets is damaged")
		}
	}
	h.index()
	l.history = h
	return nil
}

// targetDefinitions takes two targets for the same if they send one model to one place with one key.
func (p *plan) targetDefinitions() []renames.Definition {
	all := make([]renames.Definition, len(p.targets))
	for i, t := range p.targets {
		u := t.Upstream
		account := hashText(t.Provider, t.Region, u.BaseURL, u.KeyEnv, u.KeyFile)
		var rates Rates
		if t.Price != nil {
			rates = t.Price.Base
		}
		shared := slices.DeleteFunc(slices.Clone(t.Pools), func(pool string) bool { return pool == t.Name })
		all[i] = renames.Definition{
			Name: t.Name, Identity: account ^ hashText(t.Model, u.Deployment),
			Traits: []uint64{
				hashText(t.Model), account, hashText(fmt.Sprintf("%d %d", rates.Input, rates.Output)),
				hashText(shared...), hashLimits(t.pools),
			},
		}
	}
	return all
}

// profileDefinitions takes two profiles for the same if they name the same pools.
func (p *plan) profileDefinitions() []renames.Definition {
	all := make([]renames.Definition, len(p.policy.Profiles))
	for i, config := range p.policy.Profiles {
		var runLimits []byte
		for _, m := range p.profileNamed(config.Name).runLimits {
			runLimits = appendInts(appendText(runLimits, string(m.Kind)), m.Amount)
		}
		all[i] = renames.Definition{Name: config.Name, Traits: []uint64{
			hashLimits(p.profileNamed(config.Name).pools), xxhash.Sum64(runLimits),
			hashText(config.Routes...), hashText(string(config.Priority)),
		}}
		if len(config.Pools) > 0 {
			all[i].Identity = hashText(config.Pools...)
		}
	}
	return all
}

// profileNamed returns the profile of exactly this name or pattern, or nil.
func (p *plan) profileNamed(name string) *profile {
	if found, ok := p.profiles.find(name); ok && found.Name == name {
		return found
	}
	return nil
}

func hashText(texts ...string) uint64 {
	var buf []byte
	for _, text := range texts {
		buf = appendText(buf, text)
	}
	return xxhash.Sum64(buf)
}

// hashLimits ignores the names and the order of the pools.
func hashLimits(pools []*pool) (hash uint64) {
	for _, pool := range pools {
		for _, m := range pool.limits {
			hash += xxhash.Sum64(appendInts(appendText(nil, string(m.Kind)), m.Stated))
		}
	}
	return hash
}
