package quota

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
)

// This file answers what the leader's queue and the explain API ask about a call. Nothing in it changes the ledger.

// Assessment says how the limits stand for a reserve, a start or an atomic batch. A queue orders its waiters by it.
type Assessment struct {
	Agent, Profile string
	Priority       Priority
	// Standing is the call's weakest right to any contended limit, on the target where that is strongest.
	Standing Standing
	// PromotedIn is how soon time alone improves the call's standing on some limit, or 0.
	PromotedIn Millis
	// Tokens is the call's input and output, less a warm cache hit. The queue shares turns among agents by it.
	Tokens int64
	// Targets are those that the batch's first reserve may go to, and Choice is the one it would get now, or is empty.
	Targets []string
	Choice  string
	// Needs holds every limit of every target that the call may have, target by target. It is empty if no limit was
	// checked, as for a call that is invalid, paused or a repeat.
	Needs []Need
	CacheStatus

	// blockedModel and blockedKey name the one model, and the one agent key, to which the call's shortfall is confined.
	blockedModel, blockedKey string
}

// Need says how one limit stands for a call. The Need of a provider block has no amounts.
type Need struct {
	LimitID `codec:"1"`
	Target  string `codec:"2"`
	// Amount is what the call takes, and Room is what there is for it, out of Limit.
	Amount int64 `codec:"3"`
	Room   int64 `codec:"4"`
	Limit  int64 `codec:"5"`
	// Room leaves out what is Guaranteed to other profiles, and what is Withheld for critical calls.
	Guaranteed int64    `codec:"6"`
	Withheld   int64    `codec:"7"`
	Standing   Standing `codec:"8"`
	// Short says that the call does not fit now, and Hopeless that waiting cannot help.
	Short    bool `codec:"9"`
	Hopeless bool `codec:"10"`
	// Divisible says that the limit can be divided among profiles into allowances.
	Divisible bool `codec:"11"`
	// Wait is how long it is until the call fits, if nothing happens. It is 0 if that depends on other calls.
	Wait Millis `codec:"12"`
	// Margin is room that the call must leave free, in case of a cache miss. It is not part of Room.
	Margin int64 `codec:"13" msgpack:"-"`
	// Label and Name are set for the limit of a name's budget. Pool is then "LABEL:NAME".
	Label string `codec:"14" msgpack:"-"`
	Name  string `codec:"15" msgpack:"-"`
	// Returned is about how much of a warm call's Amount comes back at its settle.
	Returned int64 `codec:"16" msgpack:"-"`
}

// CacheClass ranks a call in the queue by what a prompt cache saves it.
type CacheClass uint8

// The classes.
const (
	// Uncached is a call that no cache hit could make smaller, for any of its limits.
	Uncached CacheClass = iota
	// Cold is a call that a hit would make smaller, and that has less than half of its input cached.
	Cold
	// Warm is a call that a hit makes smaller by half or more.
	Warm
)

// CacheStatus is what the targets' prompt caches mean for a reserve.
type CacheStatus struct {
	Class CacheClass
	// WarmOn holds the targets that have most of the prompt cached, whether or not their limits count cache reads.
	WarmOn []string
	// Missing holds the hashes of the prompt's long prefixes that are not cached, and Stores those that the call stores.
	Missing, Stores []uint64

	cached int64 // the largest hit that makes the call Warm
}

// describe fills c in from a reserve's options. best is the chosen option, or nil if none has room.
func (c *CacheStatus) describe(options []option, best *option) {
	for _, o := range options {
		if o.Cache.Warm {
			c.WarmOn = append(c.WarmOn, o.Name)
		}
		switch {
		case o.Cache.LowersClaims && o.Cache.Warm:
			c.Class = Warm
			c.cached = max(c.cached, o.Cache.Cached)
		case o.Cache.LowersClaims:
			c.Class = max(c.Class, Cold)
		}
	}
	c.Missing, c.Stores = cmp.Or(warmestOf(options), best, &options[0]).Cache.Missing()
}

// trace collects the verdicts that the admission check gives during one decision.
type trace struct {
	// shortfalls holds the last verdict of each limit on each target. In an atomic batch that includes the earlier calls.
	shortfalls []shortfall
	positions  map[traceKey]int
	// cache, if set, is filled in for a reserve.
	cache *CacheStatus
}

type traceKey struct {
	counter     *limits.Counter
	name        named.Account
	kind        Kind
	breaker     *health.Breaker
	target, key string
}

func newTrace() *trace { return &trace{positions: map[traceKey]int{}} }

func (t *trace) add(s shortfall) {
	key := traceKey{counter: s.Counter, breaker: s.breaker, target: s.target, key: s.Key}
	if s.isOfName() {
		key.name, key.kind = s.name.Account, s.name.Kind
	}
	if i, seen := t.positions[key]; seen {
		t.shortfalls[i] = s
		return
	}
	t.positions[key] = len(t.shortfalls)
	t.shortfalls = append(t.shortfalls, s)
}

// Assess checks a batch against the limits, after all that is pending. The batch must be atomic or have one operation.
func (l *Ledger) Assess(batch Batch, at Instant, pending *Pending) (a Assessment) {
	d, first := l.decider(at, pending), &batch.Ops[0]
	agent, who := d.principalOf(first)
	a.Agent = agent
	if who.agent == nil {
		return a
	}
	a.Profile, a.Priority = who.Profile, who.Priority
	if first.Request != nil {
		sel, _ := d.router.selectTargets(first.Request, &who)
		for _, c := range sel.allowed {
			a.Targets = append(a.Targets, c.Name)
		}
	}

	seen := newTrace()
	d.router.checker.trace = seen
	if !batch.Atomic {
		seen.cache = &a.CacheStatus
		a.Choice = new(d.decide(first)).target()
	} else if decisions, refusal := d.decideTogether(batch.Ops, false); refusal == nil {
		a.Choice = decisions[0].target()
	}
	for i := range seen.shortfalls {
		s := &seen.shortfalls[i]
		a.addNeed(s)
		if a.Class == Warm && s.Limit != nil {
			need := &a.Needs[len(a.Needs)-1]
			returned := s.Limit.Pool.Rules.Returned(s.Limit.Resource, first.Request.estimate(), a.cached)
			need.Returned = min(need.Amount, returned)
		}
		if wait := d.router.checker.view.PromotedIn(&s.Shortfall, who.Profile); wait > 0 {
			a.PromotedIn = min(cmp.Or(a.PromotedIn, wait), wait)
		}
	}
	a.Standing = bestStanding(seen.shortfalls)
	for _, op := range batch.Ops {
		if op.Request != nil {
			a.Tokens += valueOr(op.Request.InputTokens, 0) + op.Request.OutputTokens
		}
	}
	a.Tokens = max(0, a.Tokens-a.cached)
	return a
}

// principalOf returns the agent behind a reserve or a start. who is zero for another verb, or an agent not admitted.
func (d *decider) principalOf(op *Op) (agent string, who principal) {
	if c := d.calls.open[op.ID]; op.Verb == Start && c != nil {
		return c.Agent, d.router.checker.principalOfCall(c)
	}
	if op.Request == nil {
		return "", who
	}
	who, _ = d.router.checker.principalOf(op)
	return op.Request.Agent, who
}

func (a *Assessment) addNeed(s *shortfall) {
	need := Need{
		LimitID: s.id(), Target: s.target, Amount: s.Need, Room: max(0, s.Room), Limit: s.configured() - s.Reduction,
		Guaranteed: s.Guaranteed, Withheld: s.Withheld, Margin: s.Margin, Standing: s.Standing,
		Short: s.Grade != base.Fits, Hopeless: s.Grade > base.Busy && s.Wait == 0,
		Divisible: s.Limit != nil && s.Limit.Divisible(),
	}
	if s.isOfName() {
		need.Label, need.Name = s.name.Label, s.name.Name
	}
	if !s.OpenEnded {
		need.Wait = s.Wait
	}
	a.Needs = append(a.Needs, need)
	if need.Short {
		a.blockedKey = cmp.Or(a.blockedKey, s.Key)
	}
	if need.Short && s.breaker != nil {
		a.blockedModel = cmp.Or(a.blockedModel, s.breaker.Model())
	}
}

// bestStanding returns a call's standing on its best target. The shortfalls must be grouped by target.
func bestStanding(all []shortfall) Standing {
	best := Borrowing
	for len(all) > 0 {
		hasGuarantee, weakest := false, Guaranteed
		for target := all[0].target; len(all) > 0 && all[0].target == target; all = all[1:] {
			s := &all[0]
			if s.Counter == nil {
				continue
			}
			hasGuarantee = hasGuarantee || s.Standing == Guaranteed
			if s.Grade != base.Fits || s.Limit != nil && s.Limit.Contended() {
				weakest = max(weakest, s.Standing)
			}
		}
		if !hasGuarantee {
			weakest = max(weakest, Allowed)
		}
		best = min(best, weakest)
	}
	return best
}

// IsWarmOn reports whether a limit belongs to a target that has most of the call's prompt cached.
func (a Assessment) IsWarmOn(id LimitID) bool {
	isWarm := func(n Need) bool { return n.LimitID == id && slices.Contains(a.WarmOn, n.Target) }
	return slices.ContainsFunc(a.Needs, isWarm)
}

// QueueKey returns a key that is equal for calls which compete for the same limits.
//
// A name's limit is in the key only while it lacks room, or a new name would buy a new place in the queue. A provider
// block is left out, so that waiters keep their places through it, unless it is on just one model or one agent key.
func (a Assessment) QueueKey() string {
	var key strings.Builder
	write := func(end byte, texts ...string) {
		for _, text := range texts {
			key.WriteString(text)
			key.WriteByte(end)
		}
	}
	key.WriteByte(byte(a.Class))
	key.WriteString(a.blockedModel + a.blockedKey)
	write(1, a.WarmOn...)
	write(0, a.Targets...)
	for _, n := range a.Needs {
		if n.Block == "" && (n.Label == "" || n.Short) {
			write(0, n.Target, n.Pool, string(n.Kind))
		}
	}
	return key.String()
}

// SurelyFits is a shortcut for Assess: it reports whether a limit has room for amount, and no shares or allowances.
func (l *Ledger) SurelyFits(id LimitID, amount int64, at Instant, pending *Pending) bool {
	m, view := l.policy.Limits.Limit(id), limits.View{At: max(at, l.now), Ahead: &pending.amounts.limits}
	return m != nil && view.SurelyFits(m, amount)
}

// ChooseTarget returns the target that a reserve under a new id would get, or its refusal.
func (l *Ledger) ChooseTarget(op Op, at Instant, pending *Pending) (target string, refusal *Refusal) {
	d := l.decider(at, pending)
	s := d.decide(&op)
	return s.target(), s.refusal
}

// Ratings rates each target of a reserve's route, in order. It is nil if the policy or a pause refuses the reserve.
func (l *Ledger) Ratings(op Op, at Instant, pending *Pending) (ratings []Rating) {
	rt := l.decider(at, pending).router
	rt.checker.trace = newTrace()
	who, refusal := rt.checker.principalOf(&op)
	if refusal != nil || rt.checker.addBudgets(&op, &who) != nil {
		return nil
	}
	sel, refusal := rt.selectTargets(op.Request, &who)
	if refusal != nil {
		return nil
	}
	options := rt.appendOptions(nil, op.Request, &who, &sel)
	best := rt.choose(options, sel.route, &who)
	for _, c := range sel.route.Candidates {
		rating := Rating{PassedOver: rt.rulesOut(&sel, c)}
		if i := slices.IndexFunc(options, func(o option) bool { return o.Target == c.Target }); i >= 0 {
			rating = rt.ratingOf(&options[i], best)
		}
		rating.Target, rating.Tier = c.Name, c.Tier
		ratings = append(ratings, rating)
	}
	return ratings
}

func (rt *router) ratingOf(o, best *option) Rating {
	rating := o.Rating
	rating.CachedInputTokens = o.Cache.Cached
	switch {
	case o == best:
	case o.fits():
		_, rating.PassedOver = o.Compare(&best.Choice, rt.quoting)
	case o.worst.breaker != nil && o.worst.Grade != base.Queued:
		rating.PassedOver, rating.Block = Blocked, rt.checker.health.Describe(o.worst.breaker)
	default:
		rating.PassedOver = NoRoom
	}
	return rating
}

// Offer is one target, under a name that an agent may ask for.
type Offer struct {
	Route, Model string
	Target       *Target
	// Translated says that the request would be translated for the target, and Blocked that its provider is down.
	Translated, Blocked bool
}

// Offers lists the targets that a request may have, whatever room they have. Those that are not blocked come first, and
// each route's are in the order of their tiers. A request without a route gets the targets of every route.
func (l *Ledger) Offers(r *Request) (offers []Offer, refusal *Refusal) {
	rt, request := l.decider(l.now, nil).router, *r
	who, refusal := rt.checker.principalOf(&Op{Request: r})
	if refusal != nil {
		return nil, refusal
	}
	names := l.policy.ListedNames
	if r.Route != "" {
		names = []string{r.Route}
	}
	var blocked []Offer
	for _, name := range names {
		request.Route = name
		sel, refused := rt.selectTargets(&request, &who)
		if refused != nil && (r.Route != "" || refused.Code == Paused) {
			refusal = refused
		}
		for _, c := range sel.allowed {
			offer := Offer{Route: name, Model: cmp.Or(sel.modelAt(c.Target), c.Model), Target: c.Target.Target}
			offer.Translated = sel.gateway.translationFor(c.Target) != nil
			offer.Blocked = l.health.IsDown(c.Target, offer.Model, who.sender)
			if offer.Blocked {
				blocked = append(blocked, offer)
			} else {
				offers = append(offers, offer)
			}
		}
	}
	if len(offers)+len(blocked) == 0 {
		return nil, refusal
	}
	return append(offers, blocked...), nil
}

// Candidates lists every target of a request's route, even those that the request may not have now. A request without a
// route gets every target of the policy.
func (l *Ledger) Candidates(r *Request) (all []Offer) {
	if r.Route == "" {
		for _, t := range l.policy.Targets {
			all = append(all, Offer{Route: t.Name, Model: t.Model, Target: t.Target})
		}
		return all
	}
	rt := l.decider(l.now, nil).router
	sel, _ := rt.selectTargets(r, &principal{agent: l.policy.ProfileOrDefault(r.Agent)})
	if sel.route == nil {
		return nil
	}
	for _, c := range sel.route.Candidates {
		all = append(all, Offer{Route: r.Route, Model: cmp.Or(sel.modelAt(c.Target), c.Model), Target: c.Target.Target})
	}
	return all
}

// Repeat returns the answer to a reserve whose id the ledger knows. It reports false for a new id.
func (l *Ledger) Repeat(op Op) (Result, bool) {
	if l.calls.find(op.ID) == nil {
		return Result{}, false
	}
	d := l.decider(l.now, nil)
	return new(d.decide(&op)).result(), true
}

// DefaultWait returns how long the calls of an operation's agent wait if they do not say.
func (l *Ledger) DefaultWait(op Op) Millis {
	d := l.decider(l.now, nil)
	if _, who := d.principalOf(&op); who.agent != nil {
		return who.agent.Defaults.Wait
	}
	return 0
}
