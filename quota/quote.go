package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/promptcache"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/routing"
)

// maxPassedOver bounds the targets that a quote lists ahead of the leader's choice.
const maxPassedOver = 7

// Quote is what the leader has worked out for one reserve or settle. The log carries it, and Apply only checks and
// records it. So prices, cache predictions and routing can change without a new ledger version.
type Quote struct {
	// The first group of fields is for a reserve. A takeover uses only Targets, with one quote that has no claims.

	// Targets holds those that a reserve may have, best first. Apply grants the first that has room.
	Targets []TargetQuote `codec:"1"`
	// Partial says that Targets leaves some out. If none in Targets has room, the leader must quote again.
	Partial bool `codec:"2"`
	// Refusal is the answer to a reserve that the policy or a pause rules out, whatever room there is.
	Refusal *Refusal `codec:"3"`
	// Conversation is the hash under which Apply remembers the granted target, or 0.
	Conversation uint64 `codec:"4,fixed"`
	// Augmented says that the provider may add to the call's input, so calibration must not learn from that count.
	Augmented bool `codec:"5"`
	// Home is the session's last target, as the leader saw it. A grant earlier in the log may change that.
	Home string `codec:"8"`

	// Adjustable says that a new quote could fit the call to a budget that has less left by the time of Apply.
	Adjustable bool `codec:"9"`

	// A settle has only Bill, which is nil if the call's plain price gives the same, and InputKnown, which says whether
	// an extend had stated the input by then.
	Bill       *billing.Bill `codec:"6"`
	InputKnown bool          `codec:"7"`
	// BilledModel is set in a settle whose reply came from another model than the call's, and was priced as that.
	BilledModel string `codec:"12"`
}

// TargetQuote is what a call would take on one target.
type TargetQuote struct {
	Target string `codec:"1"`
	Tier   int    `codec:"2"`
	// Model is empty if the call uses the model that the target names.
	Model    string   `codec:"3"`
	Estimate Estimate `codec:"4"`
	// Ceiling is the money that is held.
	Ceiling Money `codec:"5"`
	// Claims are in the order of the limits of the target's pools, and then of the agent's.
	Claims []QuotedClaim      `codec:"6"`
	Cache  *routing.CachePlan `codec:"7"`
	// Diverted says that the call's first choice of target had no room.
	Diverted bool `codec:"8"`
	// Price is nil if the call cannot be priced. Service is what it will ask its provider for.
	Price   *Price          `codec:"9"`
	Service billing.Service `codec:"10"`
	Held    Held            `codec:"11"`
	// Advice is set if the leader has found that a budget cannot admit the call.
	Advice *Advice `codec:"12"`
	// TranslatedInput is the estimate, before calibration, of a call's input as it is translated for the target, or 0.
	TranslatedInput int64 `codec:"13"`
}

func (q *TargetQuote) valid() bool {
	return q.Estimate.Valid() && q.Cache.Valid() && q.Price.Valid() && q.Service.Valid() && q.Held.valid() &&
		base.Within(billing.MaxCost, q.Ceiling) && base.Within(MaxTokens, q.TranslatedInput)
}

// isUnpriced reports whether the call could incur a cost that its hold leaves out, so that no budget may admit it.
func (q *TargetQuote) isUnpriced() bool {
	return q.Price == nil || q.Advice != nil && q.Advice.Missing != ""
}

// QuotedClaim is what a call would take of one limit.
type QuotedClaim struct {
	// Limit is the limit's position in the policy that the batch's Basis names.
	Limit    int32    `codec:"1"`
	Resource Resource `codec:"2"`
	Amount   int64    `codec:"3"`
	// Predicted says that Amount is input without an expected cache hit. It is held until the provider states the input.
	Predicted bool `codec:"4"`
	// Margin is room that must be left after the call, as far as the limit is large enough for both.
	Margin int64 `codec:"5"`
}

// basis counts the changes of policy and pauses, each of which makes earlier quotes stale. It is 0 in version 1.
type basis uint64

func (b *basis) invalidate() {
	if *b > 0 {
		*b++
	}
}

// calibrate returns what a call is expected to use on a target. A ceiling that the caller has stated stays as it is.
func (rt *router) calibrate(r *Request, who *principal, target *compiled.Target) Estimate {
	e := r.estimate()
	if !who.calibrates {
		return e
	}
	name := routing.CalibrationName(r.Agent, target.Provider, who.reporter)
	e.InputTokens, e.OutputTokens = rt.hints.Calibrations.Correct(name, e)
	switch {
	case r.MaxOutputTokens == nil:
		e.MaxOutputTokens = e.OutputTokens
	case r.gateway().OpenEnded:
		e.MaxOutputTokens = max(e.MaxOutputTokens, e.OutputTokens)
	}
	if r.gateway().Continues {
		e.InputTokens = min(e.InputTokens+rt.origin(r).Tokens, MaxTokens)
	}
	e.OutputTokens = min(e.OutputTokens, e.MaxOutputTokens)
	return e
}

// quoteTarget works out what a call would take on an option's target. It does not ask whether there is room.
func (rt *router) quoteTarget(r *Request, who *principal, sel *selection, o *option, e Estimate) {
	size := 0
	for _, pool := range o.pools {
		size += len(pool.Limits)
	}
	o.quote = TargetQuote{Target: o.Name, Tier: o.Tier, Model: sel.modelAt(o.Target), Estimate: e}
	o.quote.Claims = make([]QuotedClaim, 0, size)
	o.isCutShort = false
	if o.IsTranslated {
		o.quote.TranslatedInput = valueOr(r.InputTokens, 0)
	}
	switch {
	case rt.quoting && who.isBatch:
		rt.quoteBatchMoney(r, who, o)
	case rt.quoting:
		o.quote.Estimate = rt.predict(r, who, sel, o, e)
		o.quote.Cache = o.Cache.Plan
		rt.quoteMoney(r, who, o, !o.keepsOutput)
	default:
		rt.quoteMoneyAsFormat1(r, who, o)
	}
	o.Rates, e = o.quote.Price, o.quote.Estimate
	for m := range compiled.EachLimit(o.pools) {
		first := len(o.quote.Claims)
		o.quoteLimit(m, who, sel.clampClaims)
		if len(o.quote.Claims) > first && o.Cache.LowersClaims {
			o.quote.Claims[first].Margin = o.Cache.Margin(m, e.InputTokens) + rt.pending.keptFrom(m.ID(), who, o.Cache.Warm)
		}
	}
}

// quoteLimit appends the call's claims on m to o.quote. With clamp, predicted input is cut to what m can ever admit.
func (o *option) quoteLimit(m *limits.Limit, who *principal, clamp bool) {
	q, rules, e := &o.quote, &m.Pool.Rules, o.quote.Estimate
	if e.OpenEnded && rules.CountsCeilingOn(m.Resource) { // The provider takes the model's own limit for the ceiling.
		e.MaxOutputTokens = max(e.MaxOutputTokens, o.listedOutput)
	}
	switch {
	case !who.takes(m.Resource):
	case m.Resource == Spend && q.Price.Free(): // A free call takes no money, and so passes even a spent budget.
	case o.Cache.LowersClaims && m.FreesCacheReads() && !rules.HoldCacheReads:
		countsOutput := m.Resource == Tokens && !rules.InputOnly || rules.CountsCeilingOn(m.Resource)
		output := rules.EstimatedOn(m.Resource, OutputTokens, e, 0) * base.Bit(countsOutput)
		input := o.Cache.InputClaim(q.Estimate.InputTokens, m.LargestClaim(&who.Caller)-output, clamp)
		q.Claims = append(q.Claims, QuotedClaim{Limit: m.Number, Resource: InputTokens, Amount: input, Predicted: true})
		if countsOutput {
			q.Claims = append(q.Claims, QuotedClaim{Limit: m.Number, Resource: OutputTokens, Amount: output})
		}
	default:
		for _, what := range rules.Claimed(m.Resource) {
			amount := rules.EstimatedOn(m.Resource, what, e, q.Ceiling)
			q.Claims = append(q.Claims, QuotedClaim{Limit: m.Number, Resource: what, Amount: amount})
		}
	}
}

// predict sets o.Cache to the expected cache hit, and returns e with its input and cached input updated.
func (rt *router) predict(r *Request, who *principal, sel *selection, o *option, e Estimate) Estimate {
	q := routing.Query{Target: o.Target.Target, Model: cmp.Or(o.quote.Model, o.Model), Pools: o.pools, Estimate: e}
	q.At = rt.checker.view.At
	switch {
	case r.CachedInputTokens != nil:
		// The caller predicts a hit on its session's last applied target. A pending call has cached nothing yet.
		isAboutTarget := len(sel.route.Candidates) == 1 || o.Name == rt.home(sel.route, r, nil)
		o.Cache = rt.hints.Caches.PredictAsStated(&q, r.Agent, *r.CachedInputTokens*base.Bit(isAboutTarget))
	case r.Prompt != nil && len(r.Prompt.Prefixes) > 0:
		q.Estimate.ExtendCache = rt.extendsCache(r, who, o, e)
		o.Cache = rt.hints.Caches.Predict(&q, r.Prompt.Prefixes, valueOr(r.InputTokens, 0))
	}
	return q.Estimate
}

// extendsCache reports whether a call should ask its provider to keep its cache for an hour.
func (rt *router) extendsCache(r *Request, who *principal, o *option, e Estimate) bool {
	asksForLess := func(p promptcache.Prefix) bool { return p.Kind == promptcache.Breakpoint }
	switch {
	case o.CacheTTL == CacheAsSent || !slices.ContainsFunc(r.Prompt.Prefixes, asksForLess):
		return false
	case o.CacheTTL == CacheHour:
		return true
	case !r.Prompt.Ongoing || !routing.IsInputShort(o.AllPools, who.Waited > 0, rt.checker.view.At):
		return false
	}
	e.ExtendCache = true
	x := rt.exposureOf(r, o.Target, o.quote.Model, e)
	_, unspent, _ := rt.checker.budgetsLeft(who, o.pools)
	return x.hold(x.output).Total() <= Money(unspent)
}

// quoteReserve returns the quote of a reserve whose options have been checked. best is nil if none has room.
func (rt *router) quoteReserve(r *Request, who *principal, sel *selection, options []option, best *option) *Quote {
	q := &Quote{Conversation: r.conversation(), Augmented: r.Prompt != nil && r.Prompt.Augmented, Home: rt.sessionHome(r)}
	q.Adjustable = r.Bounds != nil && r.Bounds.Adjustable
	if rt.maxQuoted == quoteBestOnly {
		if best != nil {
			q.Targets = append(rt.passedOver(options, best), best.quote)
			q.Partial = len(sel.allowed) > 1 || r.Pin // A grant ahead in the log may move the pin.
		}
		return q
	}

	options = rt.inPreferredOrder(options)
	if len(options) > rt.maxQuoted { // Keep the targets that are nearest to having room.
		slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(a.worst.Grade, b.worst.Grade) })
		options = rt.inPreferredOrder(options[:rt.maxQuoted])
	}
	for i := range options {
		q.Targets = append(q.Targets, options[i].quote)
	}
	if sel.pinned && sel.origin == nil {
		// A grant ahead in the log may move the session's pin, so quote the targets that only the pin rules out too.
		others := *sel
		others.pinned = false
		others.allowed = base.Filter(sel.route.Candidates, func(c compiled.Candidate) bool {
			return c.Name != sel.home && rt.rulesOut(&others, c) == ""
		})
		for _, o := range rt.appendOptions(nil, r, who, &others) {
			q.Targets = append(q.Targets, o.quote)
		}
	}
	q.Targets = q.Targets[:min(len(q.Targets), rt.maxQuoted)]
	return q
}

// passedOver returns the quotes of the targets that rank above best but lack room. A settle earlier in the log may free
// one of them, or end its outage, and Apply then takes that one.
func (rt *router) passedOver(options []option, best *option) (quotes []TargetQuote) {
	if !slices.ContainsFunc(options, func(o option) bool { return !o.fits() }) {
		return nil
	}
	for _, o := range rt.inPreferredOrder(options) {
		if o.Target == best.Target || len(quotes) == maxPassedOver {
			break
		}
		quotes = append(quotes, o.quote)
	}
	return quotes
}

// followQuote sets g to the first quoted target that has room, or returns the refusal of the one nearest to fitting.
func (rt *router) followQuote(op *Op, g *grant) *Refusal {
	r, q := op.Request, op.Quote
	if q.Refusal != nil {
		return new(*q.Refusal)
	}
	who, refusal := rt.checker.principalOf(op)
	if refusal == nil {
		refusal = rt.checker.addBudgets(op, &who)
	}
	if refusal != nil {
		return refusal
	}
	targets := q.Targets
	if home := rt.sessionHome(r); home != q.Home {
		if q.Partial {
			return quoteAgain()
		}
		targets = withHomeFirst(targets, home)
	}

	pinnedTo := rt.pinnedTarget(r)
	var full []option
	for i := range targets {
		quoted := &targets[i]
		if pinnedTo != "" && quoted.Target != pinnedTo {
			continue
		}
		o, valid := quotedOption(rt.checker.policy, quoted, &who)
		if !valid {
			return refuse(Invalid, "", "the leader's quote for target %q does not match the policy", quoted.Target)
		}
		rt.checker.checkOption(r, &who, &o)
		if o.fits() {
			o.quote.Diverted = o.quote.Diverted || i > 0
			*g = o.grant(&who)
			return nil
		}
		full = append(full, o)
	}
	hasLessMoney := func(o option) bool {
		return o.worst.Grade == base.Spent && o.worst.isMoney() && o.worst.Key == "" && o.quote.Advice == nil
	}
	switch {
	case q.Partial:
		return quoteAgain()
	// With no target, the leader took the reserve for a repeat and its id has been forgotten, or its pin has moved.
	case len(full) == 0, q.Adjustable && slices.ContainsFunc(full, hasLessMoney):
		return &Refusal{Code: RateLimited, Detail: quoteAgain().Detail, RetryAfter: 1}
	default:
		return nearestRefusal(op, full)
	}
}

// withHomeFirst returns the quoted targets with home at the head of its tier.
func withHomeFirst(targets []TargetQuote, home string) []TargetQuote {
	return slices.SortedStableFunc(slices.Values(targets), func(a, b TargetQuote) int {
		return cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(base.Bit(a.Target != home), base.Bit(b.Target != home)))
	})
}

// pinnedTarget returns the only target that a pinned call may have, or is empty. Another call of its session may have
// been granted since the call was quoted.
func (rt *router) pinnedTarget(r *Request) string {
	if !r.Pin {
		return ""
	}
	route := rt.checker.policy.RouteFor(r.Route, r.Agent)
	if route == nil {
		return ""
	}
	return rt.session(r).Latest(route)
}

// quotedOption returns the option of a quote. It reports false if the quote is out of range, or leaves out a limit.
func quotedOption(policy *compiled.Policy, q *TargetQuote, who *principal) (o option, valid bool) {
	target := policy.FindTarget(q.Target)
	if target == nil || !q.valid() {
		return o, false
	}
	o = newOption(compiled.Candidate{Target: target, Tier: q.Tier}, who)
	o.quote = *q
	rest := q.Claims
	for m := range compiled.EachLimit(o.pools) {
		if !who.takes(m.Resource) {
			continue
		}
		var own []QuotedClaim
		own, rest = splitClaims(rest, m)
		isFree := m.Resource == Spend && q.Price.Free()
		if len(own) == 0 && !isFree {
			return o, false
		}
		for _, c := range own {
			inRange := base.Within(int64(billing.MaxCost), c.Amount, c.Margin)
			if !inRange || !m.Counts(c.Resource) || c.Predicted && c.Resource != InputTokens {
				return o, false
			}
		}
	}
	return o, len(rest) == 0
}

func splitClaims(claims []QuotedClaim, m *limits.Limit) (own, rest []QuotedClaim) {
	n := 0
	for n < len(claims) && claims[n].Limit == m.Number {
		n++
	}
	return claims[:n], claims[n:]
}
