package quota

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/routing"
)

// checker is the admission check: it says whether a call passes the pauses, circuit breakers, limits and budgets on
// one target. Safety rests on it alone, whatever the leader has quoted.
type checker struct {
	policy      *compiled.Policy
	health      *health.Tracker
	names       *named.Table
	pauses      *pauses
	format1Runs *budgets.Runs
	// abandoned is set while quoting.
	abandoned *abandonedMoney

	view limits.View
	// ahead is what calls that are proposed but not yet applied will take, and batch is what the earlier calls of this
	// atomic batch will. Either may be nil. view.Ahead and view.Batch point to their limits fields.
	ahead, batch *amounts
	// trace, if set, collects every verdict.
	trace *trace
}

// principal is the agent behind a call, with its profile, key and budgets.
type principal struct {
	limits.Caller
	agent  *compiled.Profile
	sender health.Sender
	// reporter is the agent key that will report the call's usage. It is empty if the gateway or an admin will.
	reporter string
	// calibrates says that the call's estimate is corrected by its agent's measured error.
	calibrates bool
	// isBatch says that the call takes only money, since its provider limits batches apart from live calls.
	isBatch bool
	// mayWait is how much longer the call can queue.
	mayWait Millis

	// addBudgets sets the remaining fields. budgets says how each name stands whose budget limits the call.
	budgets        []named.Standing
	call           named.Call
	isGatewayRetry bool
}

// principalOf returns who is behind a reserve. It refuses an agent that the policy does not admit.
func (c *checker) principalOf(op *Op) (who principal, refusal *Refusal) {
	r := op.Request
	agent := c.policy.FindProfile(r.Agent)
	if agent == nil {
		return who, refuse(Forbidden, "", "the agent %q matches no profile; add it under agents in the policy", r.Agent)
	}
	who = principal{
		Caller: limits.Caller{Profile: agent.ShareName(r.Agent), Priority: agent.Priority, Key: op.Key, Waited: op.Waited},
		agent:  agent, reporter: op.reporter(), calibrates: agent.Calibrate || r.Gateway != nil,
		sender: health.Sender{Request: r.Hash, Shape: r.gateway().Shape, Agent: r.Agent, Key: op.Key}, mayWait: op.MayWait,
	}
	if r.isBatch() {
		who.isBatch, who.calibrates = true, false
	}
	if op.Key != "" && strings.HasSuffix(op.Owner, "*") {
		// A key for a pattern can make up any number of agents. Without profiles, each would get an allowance.
		who.Profile = agent.ShareName(op.Owner)
	}
	if r.Priority != "" && r.Priority.Weight() < who.Priority.Weight() {
		who.Priority = r.Priority
	}
	if op.Behind != nil {
		who.Behind = op.Behind.Limits
	}
	return who, nil
}

// takes reports whether the limits on a resource apply to the call.
func (p *principal) takes(what Resource) bool { return what == Spend || !p.isBatch }

func (c *checker) principalOfCall(granted *call) principal {
	caller := limits.Caller{Profile: granted.Profile, Priority: granted.Priority, Key: granted.Key}
	return principal{
		Caller: caller, agent: c.policy.ProfileOrDefault(granted.Agent),
		budgets: c.standingsOf(granted.forNames(), granted.accounts),
	}
}

// option is a call on one of the targets that it could have.
type option struct {
	routing.Choice
	pools []*limits.Pool // the target's, and then the agent's
	quote TargetQuote
	// waitsForCache says that the call would rather wait for another target, which has its prompt cached.
	waitsForCache bool
	// isCutShort says that a budget has lowered the call's output limit or its tools so far that the answer may suffer.
	// keepsOutput forbids that, because another target can take the whole call.
	isCutShort, keepsOutput bool
	// mostImposed is the highest output limit that may be imposed on an open-ended call. listedOutput is the
	// model's own limit, or 0 if that is unknown.
	mostImposed, listedOutput int64

	// The checker fills in the rest.
	claims   []limits.Claim
	worst    shortfall
	breakers []*health.Breaker // those that count the call if it is granted
	// slotsLater says that the call is of an atomic batch, and takes its slots only when it starts.
	slotsLater bool
}

func newOption(candidate compiled.Candidate, who *principal) option {
	return option{Choice: routing.Choice{Candidate: candidate}, pools: base.Union(candidate.AllPools, who.agent.AllPools)}
}

func (o *option) fits() bool { return o.worst.Grade == base.Fits && !o.waitsForCache }

// grant is the part of an option with room that is needed to admit the call.
type grant struct {
	who        principal
	candidate  compiled.Candidate
	pools      []*limits.Pool
	quote      TargetQuote
	claims     []limits.Claim
	breakers   []*health.Breaker
	slotsLater bool
}

func (g *grant) priceSource() *priceSource {
	target := g.candidate.Target
	return &priceSource{BaseURL: target.PricedURL(), Terms: target.PriceTerms, Service: g.quote.Service}
}

func (o *option) grant(who *principal) grant {
	return grant{*who, o.Candidate, o.pools, o.quote, o.claims, o.breakers, o.slotsLater}
}

// checkOption fills in o.claims from o.quote, and sets o.worst to the worst verdict of any breaker, limit or budget.
func (c *checker) checkOption(r *Request, who *principal, o *option) {
	o.worst = shortfall{}
	var breakers []*health.Breaker
	if !who.isBatch {
		breakers = c.health.BreakersFor(o.Target, cmp.Or(o.quote.Model, o.Model), who.sender, c.view.At)
	}
	o.IsProbe = slices.ContainsFunc(breakers, (*health.Breaker).NeedsProbe)
	o.breakers = nil
	for _, b := range breakers {
		if !c.view.Idle && b.Affects(c.view.At) {
			c.checkBreaker(b, who, o)
		}
		if b.Counts(who.Waited > 0, c.view.At) {
			o.breakers = append(o.breakers, b)
		}
	}
	o.slotsLater = c.batch != nil && !r.Start
	c.checkLimits(who, o)
	c.checkNames(who, o)
}

// note adds s to the trace, and copies it to worst if it is worse.
func (c *checker) note(s *shortfall, target string, worst *shortfall) {
	s.target = target
	if c.trace != nil {
		c.trace.add(*s)
	}
	if s.WorseThan(worst.Verdict) {
		*worst = *s
	}
}

func (c *checker) checkBreaker(b *health.Breaker, who *principal, o *option) {
	verdict, isOwn := c.health.Check(b, who.sender, &who.Caller, c.ahead.ofBreaker(b), c.view.At)
	s := shortfall{Shortfall: limits.Shortfall{Verdict: verdict, Standing: Allowed}, breaker: b}
	if isOwn {
		s.Key = who.Key
	}
	c.note(&s, o.Name, &o.worst)
}

// checkLimits makes an option's claims, and checks each limit of its pools. Slots that the call takes later only have
// to fit at all.
func (c *checker) checkLimits(who *principal, o *option) {
	caller := who.Caller
	caller.CacheHit = o.quote.Estimate.CachedInputTokens
	rest := o.quote.Claims
	o.claims = make([]limits.Claim, 0, len(rest))
	for m := range compiled.EachLimit(o.pools) {
		if !who.takes(m.Resource) {
			continue
		}
		var quoted []QuotedClaim
		quoted, rest = splitClaims(rest, m)
		first := len(o.claims)
		var amount, margin int64
		for _, q := range quoted {
			o.claims = append(o.claims, m.NewClaim(q.Resource, q.Amount, q.Predicted))
			amount += q.Amount
			margin = max(margin, q.Margin)
		}
		o.claims = c.view.AppendShares(o.claims, first, m, &caller, amount)
		switch {
		case m.Resource == Spend && o.quote.isUnpriced():
			c.noteUnpriced(m, o)
		case m.Resource == Slots && o.slotsLater && c.couldEverFit(m, &caller, amount):
			for i := first; i < len(o.claims); i++ {
				o.claims[i].Phase = limits.Inactive
			}
		case len(quoted) > 0:
			c.checkLimit(m, &caller, amount, margin, o.Name, &o.worst)
		}
	}
}

func (c *checker) noteUnpriced(m *limits.Limit, o *option) {
	unpriced := limits.Shortfall{Verdict: base.Verdict{Grade: base.NoPrice}, Counter: &m.Counter, Limit: m}
	c.note(&shortfall{Shortfall: unpriced}, o.Name, &o.worst)
}

// checkLimit checks amount against m, against m as the caller's key has reported it, and against the burst limit.
func (c *checker) checkLimit(
	m *limits.Limit, who *limits.Caller, amount, margin int64, target string, worst *shortfall,
) {
	s := shortfall{Shortfall: c.view.Check(m, who, amount, margin)}
	c.note(&s, target, worst)
	isGuaranteed := s.Standing == Guaranteed
	if c.view.CheckKey(m, who, amount, &s.Shortfall) {
		c.note(&s, target, worst)
	}
	if !isGuaranteed && c.view.CheckBurst(m, who, amount, &s.Shortfall) {
		c.note(&s, target, worst)
	}
}

// couldEverFit reports whether an amount would fit a limit if nothing else used it.
func (c *checker) couldEverFit(m *limits.Limit, who *limits.Caller, amount int64) bool {
	idle := checker{view: limits.View{At: c.view.At, Ahead: c.view.Ahead, Idle: true}}
	var worst shortfall
	idle.checkLimit(m, who, amount, 0, "", &worst)
	return worst.Grade == base.Fits
}

// checkStart refuses to start a reserved call that is paused, or that lacks room for slots which its atomic batch left
// until the start. A provider block does not stop a call that is already reserved.
func (c *checker) checkStart(reserved *call, behind *Behind) *Refusal {
	who, target := c.principalOfCall(reserved), reserved.details.Target
	onCaller := c.pauses.onCaller(reserved.Agent, reserved.Run, who.agent)
	if pause := cmp.Or(onCaller, c.pauses.onTarget(c.policy.FindTarget(target))); pause != nil {
		return pause.refusal(c.view.At)
	}
	if behind != nil {
		who.Behind = behind.Limits
	}
	var worst shortfall
	for _, claim := range reserved.Claims {
		if m := c.policy.Limits.LimitAt(claim.Counter); m != nil && claim.Phase == limits.Inactive {
			c.checkLimit(m, &who.Caller, claim.Amount, 0, target, &worst)
		}
	}
	for limit := range who.nameLimits {
		if limit.Kind == Concurrency && reserved.SlotsAtStart {
			c.note(new(c.checkName(limit, 1, nil)), target, &worst)
		}
	}
	if worst.Grade == base.Fits {
		return nil
	}
	return worst.refusal(behind)
}

// budgetsLeft returns what a call's tightest budgets have free now, and what they would have if every open call cost
// nothing, except for unknown calls while quoting. limited is false if the call has no budget.
func (c *checker) budgetsLeft(who *principal, pools []*limits.Pool) (free, unspent int64, limited bool) {
	free, unspent = int64(MaxMoney), int64(MaxMoney)
	tighten := func(ownFree, ownUnspent int64) {
		free, unspent = min(free, ownFree), min(unspent, ownUnspent)
		limited = true
	}
	for m := range compiled.EachLimit(pools) {
		if m.Resource == Spend {
			poolFree, poolUnspent := c.view.BudgetLeft(m, &who.Caller)
			tighten(poolFree, poolUnspent-c.abandoned.of(m))
		}
	}
	for limit := range who.nameLimits {
		if limit.Kind.Resource() == Spend {
			nameFree, nameUnspent := limit.Left()
			tighten(nameFree-c.ahead.ofName(limit)-c.batch.ofName(limit), nameUnspent-limit.Abandoned())
		}
	}
	return free, unspent, limited
}
