// Package health tracks what providers' replies say about them: whether they may be called, and how fast they are.
//
// Each cause that can block some targets has a circuit Breaker. What the gateway or an admin reports is trusted. What
// an agent's key reports stops that key in full, and other callers only briefly or once a second source agrees.
//
// The ledger calls Advance for each log entry, and Review whenever ReviewAt has come. It asks BreakersFor and Check
// before a call, calls Grant when it admits one, and calls Learn or DropProbes when the call ends.
package health

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/limits"
)

// Tracker holds the health of a policy's targets.
type Tracker struct {
	Reporters Reporters

	breakers *registry
	now      base.Instant
	// grants counts all calls ever granted. It is the serial number of the newest.
	grants uint64
	// No wait ends, and nothing expires, before reviewAt.
	reviewAt base.Instant
	onBlock  func(*Block)
	onResize func(*limits.Resize)
}

// New returns a tracker without targets. It calls onBlock and onResize with each change, as that happens.
func New(onBlock func(*Block), onResize func(*limits.Resize)) *Tracker {
	return &Tracker{
		Reporters: Reporters{byKey: map[string]Reporter{}, reviewAt: base.EndOfTime},
		breakers:  newRegistry(compiled.Compile(config.Policy{})),
		reviewAt:  base.EndOfTime, onBlock: onBlock, onResize: onResize,
	}
}

// SetPolicy rebuilds the breakers for a policy, and makes a Review due. What stays in the policy keeps its state.
func (t *Tracker) SetPolicy(policy *compiled.Policy) {
	next := newRegistry(policy)
	next.inherit(t.breakers)
	t.breakers = next
	t.reviewAt = t.now
}

// Advance sets the time.
func (t *Tracker) Advance(now base.Instant) { t.now = now }

// ReviewAt returns the first instant at which Review may have something to do.
func (t *Tracker) ReviewAt() base.Instant { return min(t.reviewAt, t.Reporters.reviewAt) }

func (t *Tracker) reviewBy(at base.Instant) { t.reviewAt = min(t.reviewAt, at) }

// isDue reports whether an instant has come. If not, it schedules a review for then.
func (t *Tracker) isDue(at base.Instant) bool {
	if t.now < at {
		t.reviewBy(at)
	}
	return t.now >= at
}

// Review ends the waits and lowered limits that have expired, and drops idle breakers and reporters.
func (t *Tracker) Review() {
	t.reviewAt = base.EndOfTime
	for _, b := range slices.Clone(t.breakers.ofModels) {
		if t.isDue(b.expiresAt()) {
			t.dropModelBreaker(b)
		}
	}
	t.Reporters.forget(t.now)
	for _, b := range slices.Concat(t.breakers.main, t.breakers.ofModels) {
		t.reviewWait(b)
		if e := b.circuit.Evidence; e.RecoveredBy != "" && t.isDue(e.RecoveredAt.Add(loneRecoveryTime)) {
			t.close(b)
		}
		for _, child := range slices.Clone(b.byKey) {
			t.reviewWait(child)
			if t.isDue(child.expiresAt()) {
				t.dropKeyBreaker(b, child)
			}
		}
	}
	for _, m := range t.breakers.policy.Limits.All() {
		for m.NextExpiry() < base.EndOfTime && t.isDue(m.NextExpiry()) {
			t.changeLimit(m, func() { m.Expire(t.now) })
		}
	}
}

// reviewWait ends a provider's wait if its time is up.
func (t *Tracker) reviewWait(b *Breaker) {
	if b.circuit.State == open && b.Cause == ProviderWait && t.isDue(b.circuit.Until) {
		t.change(b, func() { b.circuit.State = closed })
	}
}

// change runs a change to b's circuit, and calls onBlock if its state or the second of its Until has changed. Smaller
// changes are not announced, since each 429 of a burst moves Until by a few milliseconds.
func (t *Tracker) change(b *Breaker, change func()) {
	const second = base.Instant(base.Second)
	c := &b.circuit
	oldState, oldUntil := c.State, c.Until
	change()
	if c.State != oldState || c.Until/second != oldUntil/second {
		t.onBlock(t.Describe(b))
	}
	if c.State == open && b.Cause == ProviderWait {
		t.reviewBy(c.Until)
	}
	if c.Until < oldUntil && (b.Model() != "" || b.key.ID != "") {
		// The breaker may now expire sooner. A late review would keep it here for longer than on a restored replica.
		t.reviewBy(c.Until.Add(idleBreakerKeep))
	}
}

// close lets calls through an open breaker again, and reports whether it was open.
func (t *Tracker) close(b *Breaker) (wasOpen bool) {
	if !b.isOpen() {
		return false
	}
	t.change(b, func() { b.circuit = Circuit{Until: t.now, LastGrant: t.grants} })
	return true
}

// changeLimit runs a change to m, and calls onResize if the enforced amount has changed.
func (t *Tracker) changeLimit(m *limits.Limit, change func()) {
	before := m.Enforced()
	change()
	if m.Enforced() != before {
		t.onResize(new(m.Resized(before)))
	}
	t.reviewBy(m.NextExpiry())
}

// Sender says where a call comes from.
type Sender struct {
	// Request and Shape are hashes of the request, and of its features without its text. Each is 0 if it is unknown.
	Request, Shape uint64
	// Key is the id of the agent's key, or is empty.
	Agent, Key string
}

func (s Sender) origin() origin {
	from := origin{sameRequests: s.Request, sameAgents: xxhash.Sum64String(s.Agent)}
	if s.Shape != 0 {
		from[sameShapes] = s.Shape ^ from[sameAgents] // Each agent's shapes count apart.
	}
	if s.Key != "" {
		from[sameKeys] = xxhash.Sum64String(s.Key)
	}
	return from
}

// sparesSender reports whether a breaker that all keys share is open only for other senders.
func (b *Breaker) sparesSender(from Sender) bool {
	if !b.NeedsProbe() {
		return false
	}
	hasRecovered := from.Key != "" && from.Key == b.circuit.Evidence.RecoveredBy
	return hasRecovered || b.circuit.exempts(from.origin())
}

// BreakersFor returns the breakers that a sender's call of a model on a target has to pass. Do not change the slice.
func (t *Tracker) BreakersFor(target *compiled.Target, model string, from Sender, at base.Instant) []*Breaker {
	shared := withModel(t.breakers.targets[target.Number].breakers, model)
	all := shared
	if slices.ContainsFunc(shared, (*Breaker).NeedsProbe) {
		all = base.Filter(shared, func(b *Breaker) bool { return !b.sparesSender(from) })
	}
	all = slices.Clip(all)
	for _, b := range shared {
		for _, child := range b.byKey {
			applies := child.key.ID == from.Key || t.holdsEveryone(child) || at < t.holdsOthersUntil(child)
			if applies && (!child.NeedsProbe() || !child.circuit.exempts(from.origin())) {
				all = append(all, child)
			}
		}
	}
	return all
}

// IsDown reports whether a breaker that all keys share lets a sender's call through only as a probe.
func (t *Tracker) IsDown(target *compiled.Target, model string, from Sender) bool {
	return slices.ContainsFunc(withModel(t.breakers.targets[target.Number].breakers, model), func(b *Breaker) bool {
		return b.NeedsProbe() && !b.sparesSender(from)
	})
}

// IsWaiting reports whether a target's provider has asked for a wait that applies to an agent key's calls of a model.
func (t *Tracker) IsWaiting(target *compiled.Target, model, key string) bool {
	return slices.ContainsFunc(withModel(t.breakers.targets[target.Number].own, model), func(b *Breaker) bool {
		own := cmp.Or(b.ofKey(key), b)
		return b.Cause == ProviderWait && max(b.circuit.Until, own.circuit.Until) > t.now
	})
}

// Affects reports whether the breaker is open or has only just closed. If not, the caller can skip Check.
func (b *Breaker) Affects(at base.Instant) bool { return b.isOpen() || b.circuit.isRamping(at) }

// Counts reports whether the breaker counts a call that passes it: as its probe, or as a waiter that it has released.
func (b *Breaker) Counts(hasWaited bool, at base.Instant) bool {
	return b.NeedsProbe() || hasWaited && b.circuit.isRamping(at)
}

// Check returns b's verdict on a call. ahead is the number of calls that b Counts and that are granted but not yet
// applied. isOwn says that the verdict comes from reports by the sender's agent key, and so keeps no other key out.
func (t *Tracker) Check(
	b *Breaker, from Sender, who *limits.Caller, ahead int64, at base.Instant,
) (verdict base.Verdict, isOwn bool) {
	const never = base.Millis(base.EndOfTime)
	c := &b.circuit
	if b.key.ID != "" && !t.holdsEveryone(b) {
		isOwn = b.key.ID == from.Key
		if !isOwn { // The call is held by another key's report, and so is never the probe.
			wait := t.holdsOthersUntil(b).Sub(at)
			if b.NeedsProbe() {
				return base.Verdict{Grade: base.Down, Wait: wait, Soonest: never}, false
			}
			return base.Verdict{Grade: base.Busy, Wait: wait, Soonest: wait}, false
		}
	}
	switch {
	case b.NeedsProbe():
		// Nobody knows whether a probe will succeed, so no call waits in the queue for one.
		if wait := b.nextProbe(from, at).Sub(at); wait > 0 {
			verdict = base.Verdict{Grade: base.Down, Wait: wait, Soonest: never}
		} else if ahead > 0 {
			verdict = base.Verdict{Grade: base.Down, Wait: b.probeInterval(), Soonest: never}
		}
	case at < c.Until:
		verdict = base.Verdict{Grade: base.Busy, Wait: c.Until.Sub(at), Soonest: c.Until.Sub(at)}
	case who.Waited > 0 && c.rampDelay(at, ahead) > 0:
		verdict = base.Verdict{Grade: base.Queued, Wait: c.rampDelay(at, ahead)}
	case slices.Contains(who.Behind, b.ID()):
		verdict = base.Verdict{Grade: base.Queued, OpenEnded: true}
	}
	return verdict, isOwn
}

// nextProbe returns when a sender's call may be the breaker's probe.
func (b *Breaker) nextProbe(from Sender, now base.Instant) base.Instant {
	at := b.circuit.Until
	if key := b.circuit.Evidence.ProbedBy; key != "" && key != from.Key {
		at = min(at, now) // No key can keep the other callers from probing.
	}
	if b.circuit.hasFailedAsProbe(from.origin()) {
		return at.Add(b.cooldown)
	}
	return at
}

// Grant counts a new call on a target, and in the breakers that count it. It returns the call's serial number among
// all grants, and that of the target's previous call.
func (t *Tracker) Grant(target *compiled.Target, counting []*Breaker, id, key string) (serial, previous uint64) {
	t.grants++
	own := t.breakers.targets[target.Number]
	previous = own.lastGrant
	own.lastGrant = t.grants
	for _, b := range counting {
		c := &b.circuit
		if !b.NeedsProbe() {
			c.Released++
			continue
		}
		c.Evidence.ProbedBy = ""
		if t.now >= c.Until && b.key.ID == "" { // This is the first probe of its interval.
			c.Evidence.ProbedBy = key
		}
		t.change(b, func() {
			c.State, c.Probe = probing, id
			c.Until = t.now.Add(b.probeInterval()) // If the probe has not ended by then, another may go.
		})
	}
	return t.grants, previous
}

// NextSerial numbers a grant that says nothing about its target's health, and so must not break a streak of failures.
func (t *Tracker) NextSerial() uint64 {
	t.grants++
	return t.grants
}

// Lift closes the breakers of a target as a successful probe would, and returns the causes of those that were open.
func (t *Tracker) Lift(target *compiled.Target) (causes []Cause) {
	for _, b := range t.breakers.withAllModels(t.breakers.targets[target.Number]) {
		if t.closeWithChildren(b) {
			causes = append(causes, b.Cause)
		}
	}
	return causes
}

func (t *Tracker) closeWithChildren(b *Breaker) (anyOpen bool) {
	for _, child := range b.byKey {
		anyOpen = t.close(child) || anyOpen
	}
	if anyOpen && !b.isOpen() {
		b.circuit = Circuit{Until: b.circuit.Until, LastGrant: t.grants} // Forget the failures that it had counted.
	}
	return t.close(b) || anyOpen
}

// Describe returns a breaker's state as a Block.
func (t *Tracker) Describe(b *Breaker) *Block {
	block := &Block{
		Cause: b.Cause, State: blockStates[b.circuit.State], Targets: b.targets, Model: b.Model(),
		Only: blockScopes[b.circuit.scope()], Key: b.key.ID, Refuted: b.key.Refuted,
	}
	if b.pool != nil {
		block.Pool = b.pool.Name
	}
	if b.isOpen() {
		block.Until = b.circuit.Until
	}
	if b.key.ID != "" && t.now < t.holdsOthersUntil(b) {
		block.HoldsOthersUntil = t.holdsOthersUntil(b)
	}
	return block
}

// BlocksOn describes the open breakers of a target. It leaves out a key's breaker that says no more than its parent.
func (t *Tracker) BlocksOn(target *compiled.Target) (blocks []Block) {
	for _, b := range t.breakers.withAllModels(t.breakers.targets[target.Number]) {
		if b.isOpen() {
			blocks = append(blocks, *t.Describe(b))
		}
		for _, child := range b.byKey {
			if child.isOpen() && (!b.isOpen() || child.circuit.Until > b.circuit.Until.Add(base.Second)) {
				blocks = append(blocks, *t.Describe(child))
			}
		}
	}
	return blocks
}

// Latency returns what is known about the length of a target's calls.
func (t *Tracker) Latency(target *compiled.Target) *Latency {
	return &t.breakers.targets[target.Number].latency
}

// ShareAccount reports whether two targets are on the same account at their provider.
func (t *Tracker) ShareAccount(a, b *compiled.Target) bool {
	all := t.breakers.targets
	return all[a.Number].breakerFor(NoCredit) == all[b.Number].breakerFor(NoCredit)
}
