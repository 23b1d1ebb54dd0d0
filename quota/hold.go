package quota

import (
	"cmp"
	"slices"
	"sort"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
)

// This file works out the money that a call holds, which is the most that it can cost. Only the leader does that, as a
// part of quoting, so nothing here affects how the log replays.

const (
	// minOutputLimit is the lowest output limit that is imposed on a call, since less would buy nothing of use.
	minOutputLimit = 64
	// A call whose budget buys less output than ampleOutput prefers a target on which it needs no such limit.
	ampleOutput = 8192
	// imposedOutput is the limit that is sent to a model whose own is unknown. Most models accept it.
	imposedOutput = 16_384
	// An imposed output limit takes at most one part in tokenLimitParts of a limit on tokens that counts it in full.
	tokenLimitParts = 8
)

// Held says how a call's ceiling divides. The rest of it is for fees, and for further runs of a model.
type Held struct {
	Input  Money `codec:"1"`
	Output Money `codec:"2"`
	// Tokens is the input and output that those two pay for.
	Tokens int64 `codec:"3"`
}

func (h Held) valid() bool {
	return base.Within(billing.MaxCost, h.Input, h.Output) && base.Within(2*MaxTokens, h.Tokens)
}

// Advice says why a budget cannot admit a call as it is.
type Advice struct {
	// Missing names the rate that the call needs and its target lacks.
	Missing string `codec:"1"`
	// OutputThatFits is the highest output limit that the budget could pay for, or 0.
	OutputThatFits int64 `codec:"2"`
	// AssumedInput is the input that is held for a request that does not show all of its own, or 0.
	AssumedInput int64 `codec:"3"`
	// AssumedOutput is the output that is held for a request that states no limit, or 0.
	AssumedOutput int64 `codec:"4"`
	// Tools is the part of the hold that is for tools and further steps.
	Tools Money `codec:"5"`
}

// Sheet returns the prices and limits of a model on a target of the policy. An empty model is the target's own.
func (l *Ledger) Sheet(target *Target, model string) *catalog.Sheet {
	return sheetOf(l.Catalog(), cmp.Or(l.policy.FindTarget(target.Name), &compiled.Target{Target: target}), model, l.now)
}

func sheetOf(prices *catalog.Catalog, t *compiled.Target, model string, at Instant) *catalog.Sheet {
	target := catalog.Target{
		Provider: t.Provider, BaseURL: t.PricedURL(), Model: cmp.Or(model, t.Model), Terms: t.PriceTerms,
	}
	return prices.Sheet(target, at.Time())
}

// exposure is the most that one call can use on one target, with the prices that apply to it.
type exposure struct {
	sheet  *catalog.Sheet
	bounds billing.Bounds
	// input is an upper estimate, and output is the limit for all choices together.
	input, output int64
	// statedCost is what the caller says that the call costs, or 0.
	statedCost Money
}

func (x *exposure) hold(output int64) catalog.Hold {
	hold := x.sheet.Hold(&x.bounds, x.input, output)
	hold.Other += max(0, x.statedCost-hold.Total())
	return hold
}

// outputFor returns the highest output, up to x.output, whose hold is within money. It is -1 if there is none.
func (x *exposure) outputFor(money Money) int64 {
	return int64(sort.Search(int(x.output)+1, func(n int) bool { return x.hold(int64(n)).Total() > money })) - 1
}

// exposureOf returns the exposure of a request, whose estimate on a target is e.
func (rt *router) exposureOf(r *Request, target *compiled.Target, model string, e Estimate) exposure {
	x := exposure{
		sheet: sheetOf(rt.prices, target, model, rt.checker.view.At),
		input: e.InputTokens, output: e.MaxOutputTokens, statedCost: *cmp.Or(r.USD, new(Money)),
	}
	if r.Bounds != nil {
		x.bounds = *r.Bounds
	} else {
		x.bounds = assumedBounds(r, target, model, x.sheet)
	}
	b := &x.bounds
	b.Service.Tier = cmp.Or(b.Service.Tier, r.ServiceTier)
	b.OpenEnded = b.OpenEnded || r.gateway().OpenEnded
	b.Choices = max(1, b.Choices)
	if e.ExtendCache {
		b.Units = append(slices.Clip(b.Units), billing.CacheWrite1h)
	}

	x.input = rt.mostInput(r, b, e.InputTokens, cmp.Or(target.MaxInputTokens, x.sheet.MaxInput))
	if b.OpenEnded {
		x.output = forChoices(cmp.Or(target.MaxOutputTokens, x.sheet.MaxOutput, billing.AssumedMaxOutput), b.Choices)
	}
	return x
}

// mostInput returns an upper estimate of a request's input. window is its model's context window, or 0 if that is
// unknown. It sets b.UnseenInput if the request continues a call that the ledger does not know.
func (rt *router) mostInput(r *Request, b *billing.Bounds, estimated, window int64) int64 {
	most := b.MostInput
	if r.gateway().Continues { // The provider adds an earlier call's input and output.
		earlier := rt.origin(r).MostTokens
		most = min(most+earlier, MaxTokens)
		b.UnseenInput = b.UnseenInput || earlier == 0
	}
	if b.UnseenInput {
		most = max(most, cmp.Or(window, billing.AssumedMaxInput))
	}
	// A provider refuses a prompt beyond the window. A request without prefixes may have many prompts, as for embeddings.
	isOnePrompt := r.Prompt != nil && len(r.Prompt.Prefixes) > 0
	if isOnePrompt && estimated <= window {
		most = min(most, window)
	}
	return max(most, estimated)
}

func forChoices(tokens, choices int64) int64 { return min(tokens, MaxTokens/choices) * choices }

// assumedBounds returns the bounds of a reserve that has only counts. Its prompt may be written to the dearest cache.
func assumedBounds(r *Request, target *compiled.Target, model string, sheet *catalog.Sheet) billing.Bounds {
	bounds := billing.Bounds{
		Service:   billing.Service{Tier: cmp.Or(r.ServiceTier, billing.StandardTier)},
		OpenEnded: r.MaxOutputTokens == nil && r.OutputTokens == 0 && r.USD == nil,
	}
	cache := registry.Lookup(target.Provider).Rules.Cache(cmp.Or(model, target.Model))
	isWrite := func(rate billing.Rate) bool { return slices.Contains(cacheWrites, rate.Unit) }
	pricesWrites := target.PriceTerms != nil && slices.ContainsFunc(target.PriceTerms.Rates, isWrite)
	billsWrites := cache.StatesWrites || sheet.ListsModel || pricesWrites || r.CachedInputTokens != nil
	if billsWrites && valueOr(r.InputTokens, 0) >= cache.LeastTokens {
		bounds.Units = cacheWrites
	}
	return bounds
}

var cacheWrites = []billing.Unit{billing.CacheWrite, billing.CacheWrite1h}

// price returns the plain rates at which the call is granted, or nil if it cannot be priced.
func (x *exposure) price(r *Request) *Price {
	price := x.sheet.Price(x.bounds.Service)
	if !price.Free() && (price != nil || r.USD == nil) {
		return price
	}
	// No token costs anything, but the call may still have fees, or a stated cost.
	if fees := x.hold(0).Total(); fees > 0 || price == nil {
		return &Price{PerRequest: fees}
	}
	return price
}

// quoteMoney completes o.quote, which has the call's estimate, with its price and its hold. If the call's budgets have
// less than that left, and mayShorten, it adjusts the call to what they can pay for. Money that open calls hold counts
// as left, because it may yet return: it makes this call wait, and never shortens its answer.
func (rt *router) quoteMoney(r *Request, who *principal, o *option, mayShorten bool) {
	q := &o.quote
	e := &q.Estimate
	x := rt.exposureOf(r, o.Target, q.Model, *e)
	q.Price, o.listedOutput = x.price(r), x.sheet.MaxOutput
	_, unspent, limited := rt.checker.budgetsLeft(who, o.pools)
	// A model whose tokens are free may still bill by something that the call does not state, such as seconds.
	e.Budgeted = limited && (!q.Price.Free() || x.hold(0).Missing != "")
	e.OpenEnded = x.bounds.OpenEnded && r.MaxOutputTokens != nil
	if x.bounds.Adjustable {
		rt.limitToTarget(&x, who, o)
	}

	hold := x.hold(x.output)
	if e.Budgeted && q.Price != nil && hold.Total() > Money(unspent) {
		o.fitToBudget(&x, Money(unspent), mayShorten)
		hold = x.hold(x.output)
		q.Price = x.price(r)
	}
	if e.Budgeted && hold.Missing != "" && r.USD == nil {
		q.Advice = &Advice{Missing: hold.Missing}
	}
	q.Service, q.Ceiling = x.bounds.Service, hold.Total()
	q.Held = Held{Input: hold.Input, Output: hold.Output, Tokens: x.input + x.output}
}

// limitToTarget imposes the target's max_output_tokens on a call that could write more. Under a budget, it also imposes
// a limit on an open-ended call to a model whose own limit is unknown.
func (rt *router) limitToTarget(x *exposure, who *principal, o *option) {
	b, listed := &x.bounds, x.sheet.MaxOutput
	stated := forChoices(o.MaxOutputTokens, b.Choices)
	if !b.OpenEnded {
		if stated > 0 && x.output > stated {
			o.shorten(x, stated)
		}
		return
	}

	o.mostImposed = rt.checker.largestOutput(who, o)
	window := cmp.Or(o.MaxInputTokens, x.sheet.MaxInput)
	if listed == 0 && window > x.input { // Many servers refuse a limit that the context window has no room for.
		o.mostImposed = min(o.mostImposed, forChoices(window-x.input, b.Choices))
	}
	switch {
	case listed > 0 && listed <= o.MaxOutputTokens: // The model stops sooner by itself, and may refuse a higher limit.
		x.output = forChoices(listed, b.Choices)
	case stated > 0:
		o.shorten(x, stated)
	case listed == 0 && o.quote.Estimate.Budgeted && x.hold(x.output) != x.hold(0):
		o.shorten(x, forChoices(imposedOutput, b.Choices))
	}
}

// fitToBudget adjusts a call whose hold is more than its budgets have unspent, or else says what would fit.
func (o *option) fitToBudget(x *exposure, unspent Money, mayShorten bool) {
	b := &x.bounds
	if b.Adjustable && b.Service.Tier == "" {
		unasked := x.hold(x.output)
		b.Service.Tier = billing.StandardTier
		o.quote.Estimate.StandardTier = x.hold(x.output) != unasked
	}
	fits := x.outputFor(unspent)
	if b.Adjustable && mayShorten && b.ToolsOnce != nil && fits < min(x.output, ampleOutput) {
		b.Items, b.Steps = b.ToolsOnce.Items, b.ToolsOnce.Steps
		o.quote.Estimate.ToolsOnce, o.isCutShort = true, true
		fits = x.outputFor(unspent)
	}
	if fits == x.output {
		return
	}
	least := min(x.output, forChoices(max(minOutputLimit, b.LeastOutput), b.Choices))
	if b.Adjustable && mayShorten && least < x.output {
		// A call that cannot have even the least is quoted at that, so that its refusal names the least that it needs.
		o.shorten(x, max(fits/b.Choices*b.Choices, least))
		o.isCutShort = o.isCutShort || x.output < ampleOutput
		if fits >= least {
			return
		}
		fits = 0
	}
	o.quote.Advice = &Advice{OutputThatFits: max(0, fits)}
	if len(b.Steps) > 0 {
		o.quote.Advice.Tools = x.hold(x.output).Other
	}
	if b.UnseenInput {
		o.quote.Advice.AssumedInput = x.input
	}
	if b.OpenEnded && !b.Adjustable && x.hold(x.output) != x.hold(0) {
		o.quote.Advice.AssumedOutput = x.output
	}
}

// shorten makes a call send an output limit that is not its own.
func (o *option) shorten(x *exposure, output int64) {
	e := &o.quote.Estimate
	if x.bounds.OpenEnded { // A limit that is sent may count against tokens, where no limit would not.
		output = min(output, o.mostImposed)
	}
	x.output = output
	e.Shortened, e.OpenEnded = true, false
	e.MaxOutputTokens, e.OutputTokens = output, min(e.OutputTokens, output)
}

// largestOutput returns the highest output limit that leaves room for other calls in the token limits that count it in
// full. It is never below the default that an open-ended call is checked with.
func (c *checker) largestOutput(who *principal, o *option) int64 {
	e, most := o.quote.Estimate, int64(MaxTokens)
	for m := range compiled.EachLimit(o.pools) {
		rules := &m.Pool.Rules
		switch {
		case !rules.CountCeiling && !rules.CountsCeilingOn(m.Resource):
		case m.Resource == OutputTokens:
			most = min(most, m.LargestClaim(&who.Caller)/tokenLimitParts)
		case m.Resource == Tokens && !rules.InputOnly, rules.CountsCeilingOn(m.Resource):
			largest := m.LargestClaim(&who.Caller)
			most = min(most, largest/tokenLimitParts, largest-e.InputTokens)
		}
	}
	for limit := range who.nameLimits {
		if limit.Kind.Resource() == Tokens && limit.Kind.Period() >= Hour {
			_, unspent := limit.Left()
			most = min(most, unspent-e.InputTokens)
		}
	}
	return max(most, e.MaxOutputTokens)
}
