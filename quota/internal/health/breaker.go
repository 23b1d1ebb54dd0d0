package health

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
)

const (
	defaultCooldown = 30 * base.Second
	// For a Lasting cause, the time between probes doubles up to slowestProbes cooldowns.
	slowestProbes = 10
	// firstShapeProbe is the first probe interval of a breaker that stops only a few shapes of request.
	firstShapeProbe = 2 * base.Second
	// A breaker for one model or one key is dropped once it has had no failure and no wait for idleBreakerKeep.
	idleBreakerKeep = base.Hour
)

// Breaker is the circuit breaker for one cause on one scope: a target, a pool, a provider's key or an account.
//
// The policy fixes the main breakers. A main breaker gains a child for each model that fails, where its targets serve
// many. Either of those gains a child for each agent key that reports a failure which nobody else has confirmed.
type Breaker struct {
	placement
	circuit Circuit

	byModel map[string]*Breaker
	byKey   []*Breaker
	// model is set in a breaker for one model and in its children, and key in a breaker for one agent key.
	model modelScope
	key   keyScope
}

// placement is the part of a breaker that comes from the policy. Its children have the same placement.
type placement struct {
	breakerID
	// QueuePool is the pool in whose queue the calls that the breaker stops are counted.
	QueuePool string
	pool      *limits.Pool // nil unless the scope is a pool
	targets   []string
	cooldown  base.Millis // the shortest among the targets
}

type breakerID struct {
	Cause Cause
	scope string
}

// modelScope identifies a breaker for one model.
type modelScope struct {
	Name string `codec:"1"`
	// Key is the agent key of the call that first failed, and FailedAt is the time of the latest failure.
	Key      string       `codec:"2"`
	FailedAt base.Instant `codec:"3"`
}

// keyScope identifies a breaker for one agent key.
type keyScope struct {
	ID         string       `codec:"1"`
	ReportedAt base.Instant `codec:"2"`
	// Refuted says that another caller's call has succeeded since the key's last report.
	Refuted bool `codec:"3"`
}

// ID returns the name by which a queue knows that calls wait for the breaker.
func (b *Breaker) ID() base.LimitID {
	id := base.LimitID{Pool: b.QueuePool, Kind: base.Kind(b.Cause), Block: b.scope}
	if b.Model() != "" {
		id.Block += " model:" + b.Model()
	}
	if b.key.ID != "" {
		id.Block += " key:" + b.key.ID
	}
	return id
}

// Model returns the only model that the breaker stops. It is empty if the breaker stops all.
func (b *Breaker) Model() string { return b.model.Name }

// NeedsProbe reports whether the breaker is open, and only a successful call can close it.
func (b *Breaker) NeedsProbe() bool { return b.isOpen() && b.Cause != ProviderWait }

func (b *Breaker) isOpen() bool { return b.circuit.State != closed }

func (b *Breaker) probeInterval() base.Millis {
	switch {
	case b.circuit.scope() == sameShapes:
		// A few bad requests look like an outage until a good one is tried, so that is done soon.
		return backoff(firstShapeProbe, int64(len(b.circuit.Origins.Probes)), b.cooldown)
	case b.Cause.Lasting():
		return backoff(b.cooldown, b.circuit.Failures-1, slowestProbes*b.cooldown)
	default:
		return b.cooldown
	}
}

// expiresAt returns when a breaker for one model or one key is dropped.
func (b *Breaker) expiresAt() base.Instant {
	last := b.model.FailedAt
	if b.key.ID != "" {
		last = b.key.ReportedAt
	}
	for _, child := range b.byKey {
		last = max(last, child.circuit.Until)
	}
	return max(last, b.circuit.Until).Add(idleBreakerKeep)
}

func (b *Breaker) ofKey(key string) *Breaker {
	if i := slices.IndexFunc(b.byKey, func(child *Breaker) bool { return child.key.ID == key }); i >= 0 {
		return b.byKey[i]
	}
	return nil
}

func (b *Breaker) addKeyBreaker(key keyScope) *Breaker {
	child := &Breaker{placement: b.placement, circuit: Circuit{LastGrant: b.circuit.LastGrant}, model: b.model, key: key}
	b.byKey = append(b.byKey, child)
	return child
}

// withModel returns main, followed by the children that those breakers have for model. It does not change main.
func withModel(main []*Breaker, model string) []*Breaker {
	all := slices.Clip(main)
	for _, b := range main {
		if child := b.byModel[model]; child != nil {
			all = append(all, child)
		}
	}
	return all
}

// registry holds the breakers of one policy.
type registry struct {
	policy  *compiled.Policy
	targets []*target // by number
	// main holds the breakers that the policy fixes, in the order in which they are stored.
	main []*Breaker
	byID map[breakerID]*Breaker
	// ofModels holds their children for single models, oldest first.
	ofModels []*Breaker
}

// target is the health of one target.
type target struct {
	*compiled.Target
	// breakers are the main breakers that can stop the target, and own are those that the target's replies can open.
	breakers, own []*Breaker
	latency       Latency
	lastGrant     uint64 // the serial number of its newest call
}

func (t *target) breakerFor(cause Cause) *Breaker {
	return t.own[slices.IndexFunc(t.own, func(b *Breaker) bool { return b.Cause == cause })]
}

func newRegistry(policy *compiled.Policy) *registry {
	r := &registry{policy: policy, byID: map[breakerID]*Breaker{}}
	accounts := accountsOf(policy.Targets)
	ofPool := map[*limits.Pool][]*Breaker{}
	for _, stated := range policy.Targets {
		self := "target:" + stated.Name
		t := &target{Target: stated, own: []*Breaker{
			r.add(BreakerOpen, self), r.add(BadKey, cmp.Or(credentialOf(stated), self)), r.add(NoCredit, accounts.find(self)),
		}}
		if len(t.ProviderPools) == 0 {
			t.own = append(t.own, r.add(ProviderWait, self), r.add(DailyQuota, self))
		}
		for _, pool := range t.ProviderPools {
			ofPool[pool] = []*Breaker{r.add(ProviderWait, "pool:"+pool.Name), r.add(DailyQuota, "pool:"+pool.Name)}
			for _, b := range ofPool[pool] {
				b.pool, b.QueuePool = pool, pool.Name
				t.own = append(t.own, b)
			}
		}
		r.targets = append(r.targets, t)
	}
	for _, t := range r.targets {
		// A target is also stopped by the breakers of its ancestor pools, which other targets may name directly.
		t.breakers = slices.Clone(t.own)
		for _, pool := range t.AllPools {
			if !slices.Contains(t.ProviderPools, pool) {
				t.breakers = append(t.breakers, ofPool[pool]...)
			}
		}
		cooldown := cmp.Or(t.Breaker.Cooldown, defaultCooldown)
		for _, b := range t.breakers {
			b.targets = append(b.targets, t.Name)
			b.cooldown = min(cmp.Or(b.cooldown, cooldown), cooldown)
			if b.QueuePool == "" && len(t.AllPools) > 0 {
				b.QueuePool = t.AllPools[0].Name
			}
		}
	}
	return r
}

func (r *registry) add(cause Cause, scope string) *Breaker {
	id := breakerID{cause, scope}
	if r.byID[id] == nil {
		r.byID[id] = &Breaker{placement: placement{breakerID: id}}
		r.main = append(r.main, r.byID[id])
	}
	return r.byID[id]
}

func (r *registry) addModelBreaker(main *Breaker, model modelScope) *Breaker {
	child := &Breaker{placement: main.placement, model: model}
	if main.byModel == nil {
		main.byModel = map[string]*Breaker{}
	}
	main.byModel[model.Name] = child
	r.ofModels = append(r.ofModels, child)
	return child
}

// named returns the target of a name, or nil if it has left the policy.
func (r *registry) named(name string) *target {
	if t := r.policy.FindTarget(name); t != nil {
		return r.targets[t.Number]
	}
	return nil
}

// withAllModels returns the breakers that can stop a target, or any model that it serves.
func (r *registry) withAllModels(t *target) []*Breaker {
	all := slices.Clip(t.breakers)
	for _, b := range r.ofModels {
		servesModel := t.BlocksByModel || t.Model == b.Model()
		if servesModel && slices.Contains(t.breakers, r.byID[b.breakerID]) {
			all = append(all, b)
		}
	}
	return all
}

// inherit copies the circuits and latencies of the breakers and targets that stay in the policy.
func (r *registry) inherit(old *registry) {
	for _, t := range r.targets {
		before := old.named(t.Name)
		if before == nil {
			continue
		}
		t.latency, t.lastGrant = before.latency, before.lastGrant
		if account := t.breakerFor(NoCredit); account.circuit.LastGrant == 0 {
			account.circuit = before.breakerFor(NoCredit).circuit // An account's name can change with its members.
		}
	}
	for _, b := range r.main {
		if before := old.byID[b.breakerID]; before != nil {
			b.circuit = before.circuit
		}
	}
	r.loadChildren(old.saveChildren())
	for _, t := range r.targets {
		if t.Breaker.Failures == 0 { // The policy has switched the target's breaker off.
			b := t.breakerFor(BreakerOpen)
			for _, each := range append(slices.Collect(maps.Values(b.byModel)), b) {
				each.circuit = Circuit{}
				each.byKey = nil
			}
		}
	}
}

// credentialOf names the variable or file that holds a target's provider key, or is empty. At a cloud, it names the
// credentials together with the place where they are used, since each region and endpoint accepts them by itself.
func credentialOf(t *compiled.Target) string {
	switch {
	case t.Upstream.IsCloud():
		return "cloud:" + t.CloudAccount()
	case t.Upstream.KeyEnv != "":
		return "env:" + t.Upstream.KeyEnv
	case t.Upstream.KeyFile != "":
		return "file:" + t.Upstream.KeyFile
	default:
		return ""
	}
}

// accounts is a union-find structure over the names of targets, keys and pools. Each set is one account at a provider.
type accounts map[string]string

// accountsOf joins the targets that have a provider key or a root pool in common. Targets of different providers are
// never joined, even under one root pool.
func accountsOf(targets []*compiled.Target) accounts {
	a := accounts{}
	for _, t := range targets {
		if key := credentialOf(t); key != "" {
			a.join("target:"+t.Name, t.Provider+":"+key)
		}
		for _, pool := range t.AllPools {
			if pool.Parent == "" {
				a.join("target:"+t.Name, t.Provider+t.CloudAccount()+":pool:"+pool.Name)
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

// join names the account after the key or pool, which outlasts any one target.
func (a accounts) join(target, shared string) {
	if from, to := a.find(target), a.find(shared); from != to {
		a[from] = to
	}
}
