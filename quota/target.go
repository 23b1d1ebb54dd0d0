package quota

import (
	"cmp"
	"slices"
)

// target is the state of one Target.
type target struct {
	*Target
	pools []*pool // with their ancestors, each once
	// direct are the pools that its provider's headers and waits speak of.
	direct []*pool
	// gates can stop it, and told are those that its own replies move.
	gates, told []*gate
	// usualTerms holds, by tier, those of a call that asks for its own model and has no other pool.
	usualTerms map[int]*terms
	latency    latency
	lastGrant  uint64 // the Serial of its newest call
}

// addTargets arranges the targets, and the scopes that their replies speak for.
func (p *plan) addTargets() {
	for i := range p.policy.Targets {
		config := &p.policy.Targets[i]
		t := &target{Target: config, pools: p.lineage(config.Pools), usualTerms: map[int]*terms{}}
		for _, name := range config.Pools {
			if pool := p.pools[name]; !pool.onlyMoney() && !slices.Contains(t.direct, pool) {
				t.direct = append(t.direct, pool)
			}
		}
		p.targets, p.targetByName[t.Name] = append(p.targets, t), t
	}
	accounts := accountsOf(p.targets)
	for _, t := range p.targets {
		alone := "target:" + t.Name
		t.told = []*gate{p.gate(BreakerOpen, alone), p.gate(BadKey, cmp.Or(t.key(), alone)), p.gate(NoCredit, accounts.find(alone))}
		if len(t.direct) == 0 {
			t.told = append(t.told, p.gate(ProviderWait, alone), p.gate(DailyQuota, alone))
		}
		for _, pool := range t.direct {
			if pool.gates == nil {
				pool.gates = []*gate{p.gate(ProviderWait, "pool:"+pool.Name), p.gate(DailyQuota, "pool:"+pool.Name)}
			}
			for _, g := range pool.gates {
				g.pool, g.home, t.told = pool.Name, pool.Name, append(t.told, g)
			}
		}
	}
	for _, t := range p.targets {
		t.standBehindGates()
	}
}

// standBehindGates adds the gates of its pools' ancestors, which other targets may name directly.
func (t *target) standBehindGates() {
	t.gates = slices.Clone(t.told)
	for _, pool := range t.pools {
		if !slices.Contains(t.direct, pool) {
			t.gates = append(t.gates, pool.gates...)
		}
	}
	cooldown := cmp.Or(t.Breaker.Cooldown, defaultCooldown)
	for _, g := range t.gates {
		g.targets, g.cooldown = append(g.targets, t.Name), min(cmp.Or(g.cooldown, cooldown), cooldown)
		if g.home == "" && len(t.pools) > 0 {
			g.home = t.pools[0].Name
		}
	}
}

func (p *plan) gate(cause Cause, scope string) *gate {
	id := gateID{cause, scope}
	if p.gateByID[id] == nil {
		p.gateByID[id] = &gate{id: id}
		p.gates = append(p.gates, p.gateByID[id])
	}
	return p.gateByID[id]
}

// onlyMoney reports whether the pool is a budget, which is ours and no provider's.
func (p *pool) onlyMoney() bool {
	return len(p.limits) > 0 && !slices.ContainsFunc(p.limits, func(m *limit) bool { return m.resource != Spend })
}

// key names the target's credential, or is empty.
func (t *Target) key() string {
	switch u := t.Upstream; {
	case u.KeyEnv != "":
		return "env:" + u.KeyEnv
	case u.KeyFile != "":
		return "file:" + u.KeyFile
	default:
		return ""
	}
}

// accounts is a forest in which each name leads to the one that stands for its account.
type accounts map[string]string

// accountsOf joins the targets that have a key or a root pool in common. A root above several
// providers is the company's and not an account, so each provider has its own.
func accountsOf(targets []*target) accounts {
	a := accounts{}
	for _, t := range targets {
		if t.key() != "" {
			a.join("target:"+t.Name, t.Provider+":"+t.key())
		}
		for _, pool := range t.pools {
			if pool.Parent == "" {
				a.join("target:"+t.Name, t.Provider+":pool:"+pool.Name)
			}
		}
	}
	return a
}

func (a accounts) find(name string) string {
	if next, joined := a[name]; joined {
		a[name] = a.find(next)
		return a[name]
	}
	return name
}

// join keeps the name of the key or pool, which outlasts any one target.
func (a accounts) join(target, shared string) {
	if from, to := a.find(target), a.find(shared); from != to {
		a[from] = to
	}
}

// inheritHealth takes over what the last policy's targets and scopes had learned.
func (p *plan) inheritHealth(old *plan) {
	for _, t := range p.targets {
		before := old.targetByName[t.Name]
		if before == nil {
			continue
		}
		t.latency, t.lastGrant = before.latency, before.lastGrant
		if account := t.gateOf(NoCredit); account.Episode == 0 {
			account.Circuit = before.gateOf(NoCredit).Circuit // Its name moves with its members.
		}
	}
	for _, g := range p.gates {
		if before := old.gateByID[g.id]; before != nil {
			g.Circuit = before.Circuit
		}
	}
	p.loadModelGates(old.storedModelGates())
	p.loadKeyGates(old.storedKeyGates())
	for _, t := range p.targets {
		if t.Breaker.Failures == 0 {
			breaker := t.gateOf(BreakerOpen)
			breaker.Close(0, 0)
			breaker.ofKeys = nil
			for _, g := range breaker.byModel {
				g.Close(0, 0)
				g.ofKeys = nil
			}
		}
	}
}

func (t *target) gateOf(cause Cause) *gate {
	return t.told[slices.IndexFunc(t.told, func(g *gate) bool { return g.id.cause == cause })]
}

// tightest returns the limit that a header is about. Of several pools, the looser are likely shared.
func (t *target) tightest(kind Kind) (found *limit) {
	for _, pool := range t.direct {
		for _, m := range pool.limits {
			if m.Kind == kind && (found == nil || m.Stated < found.Stated) {
				found = m
			}
		}
	}
	return found
}
