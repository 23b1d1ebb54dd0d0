package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/routing"
	"github.com/quorate/quorate/quota/internal/routing/hints"
)

// longestCacheWait is the longest that a call waits for a target because that target has its prompt cached.
const longestCacheWait = 2 * Minute

// router chooses a target for a reserve. The leader does that and logs the result as a quote, which Apply follows.
// An entry of format 1 has no quote, so Apply routes it too.
type router struct {
	checker checker
	hints   *routing.Hints
	// placed maps the sessions of an atomic batch's earlier calls to the targets that those calls were given.
	placed map[hints.Name]string

	// pending is nil in Apply.
	pending *Pending
	// quoting says that the choice reaches the log as a quote. Otherwise the router must choose just as format 1 does.
	quoting bool
	// prices is set while quoting.
	prices *catalog.Catalog
	// maxQuoted is the most targets that the quote of one reserve may have, or quoteBestOnly. With 0 no quote is made.
	maxQuoted int
}

// route sets g to the best target with room, or returns the refusal of the target that is nearest to fitting.
func (rt *router) route(op *Op, g *grant) (quote *Quote, refusal *Refusal) {
	r := op.Request
	who, refusal := rt.checker.principalOf(op)
	var sel selection
	if refusal == nil {
		sel, refusal = rt.selectTargets(r, &who)
	}
	if refusal == nil {
		refusal = rt.checker.addBudgets(op, &who)
	}
	if refusal == nil && r.InputTokens == nil {
		refusal = rt.checkNeedsNoInput(r, &sel, &who)
	}
	if refusal != nil {
		return &Quote{Refusal: new(*refusal)}, refusal
	}

	options := rt.appendOptions(make([]option, 0, 2), r, &who, &sel) // Two options fit on the stack.
	best := rt.choose(options, sel.route, &who)
	if best != nil {
		firstChoice := max(0, slices.IndexFunc(options, func(o option) bool { return o.IsHome }))
		best.quote.Diverted = !options[firstChoice].fits()
	}
	if rt.maxQuoted > 0 {
		quote = rt.quoteReserve(r, &who, &sel, options, best)
	}
	if trace := rt.checker.trace; trace != nil && trace.cache != nil {
		trace.cache.describe(options, best)
	}
	if best != nil {
		*g = best.grant(&who)
		return quote, nil
	}
	if rt.quoting {
		options = rt.inPreferredOrder(options) // Apply will see them in this order, and must give the same refusal.
	}
	return quote, nearestRefusal(op, options)
}

// session returns the targets of a request's session, latest first. It is nil for an idle session without a pin.
func (rt *router) session(r *Request) routing.Session {
	if r.Session == "" {
		return nil
	}
	if target := rt.placed[hints.Name{Owner: r.Agent, Name: r.Session}]; target != "" {
		return routing.Session{target}
	}
	return rt.hints.Sessions.Session(r.Agent, r.Session, r.Pin, rt.checker.view.At)
}

// origin returns the call whose reply a request follows up on, or the zero Origin.
func (rt *router) origin(r *Request) routing.Origin {
	return rt.hints.Sessions.OriginOf(r.gateway().Follows)
}

// home returns the target that a request's conversation last had on a route, or is empty.
// It includes the grants that are pending, unless pending is nil.
func (rt *router) home(route *compiled.Route, r *Request, pending *Pending) string {
	session := rt.session(r)
	isFixed := r.Pin && len(session) > 0 || rt.placed[hints.Name{Owner: r.Agent, Name: r.Session}] != ""
	// Unrelated calls may have prompts that begin alike, and should spread over the targets.
	isConversation := r.Session != "" || r.Prompt != nil && (r.Prompt.Named || r.Prompt.Ongoing)
	if isFixed || !isConversation {
		return session.Latest(route)
	}
	conversation := r.conversation()
	if pending != nil && pending.homes[conversation] != "" {
		return pending.homes[conversation]
	}
	return cmp.Or(rt.hints.Sessions.Homes.Get(conversation).Value, session.Latest(route))
}

// sessionHome is home for a request that names a session and has a choice of targets. For any other it is empty.
func (rt *router) sessionHome(r *Request) string {
	if r.Session == "" {
		return ""
	}
	route := rt.checker.policy.RouteFor(r.Route, r.Agent)
	if route == nil || len(route.Candidates) == 1 {
		return ""
	}
	return rt.home(route, r, rt.pending)
}

// appendOptions quotes a call on its targets, and checks each for room. Once a tier has room it skips worse tiers,
// except for the call's home, or when it is tracing or quoting every target.
func (rt *router) appendOptions(options []option, r *Request, who *principal, sel *selection) []option {
	tierWithRoom, wantsAll := 0, rt.checker.trace != nil || rt.maxQuoted > quoteBestOnly
	for _, c := range sel.allowed {
		isHome := c.Name == sel.home
		if tierWithRoom > 0 && c.Tier > tierWithRoom && !isHome && !wantsAll {
			continue
		}
		o := newOption(c, who)
		o.IsHome = isHome
		rt.evaluate(r, who, sel, &o)
		if o.fits() && !o.isCutShort {
			tierWithRoom = cmp.Or(tierWithRoom, c.Tier)
		}
		options = append(options, o)
	}
	if !sel.clampClaims && fitsOnlyIfCached(options) {
		clamped := *sel
		clamped.clampClaims = true
		return rt.appendOptions(options[:0], r, who, &clamped)
	}
	takesWholeCall := func(o option) bool { return !o.isCutShort && o.worst.Grade <= base.Busy }
	if slices.ContainsFunc(options, takesWholeCall) {
		for i := range options {
			if o := &options[i]; o.isCutShort {
				o.keepsOutput = true
				rt.evaluate(r, who, sel, o)
			}
		}
	}
	preferWarmTarget(options, who)
	return options
}

// evaluate quotes a call on an option's target, and checks it for room.
func (rt *router) evaluate(r *Request, who *principal, sel *selection, o *option) {
	translation := sel.gateway.translationFor(o.Target)
	r, o.IsTranslated = r.AsTranslated(translation), translation != nil
	calibrated := rt.calibrate(r, who, o.Target)
	rt.quoteTarget(r, who, sel, o, calibrated)
	rt.checker.checkOption(r, who, o)
	if o.worst.Grade == base.TooLarge && calibrated != r.estimate() {
		// A wrong calibration must not keep out the calls that would correct it.
		rt.quoteTarget(r, who, sel, o, r.estimate())
		rt.checker.checkOption(r, who, o)
	}
}

// fitsOnlyIfCached reports whether a call is too large for all its targets, but might fit one that has it cached.
// Such a call claims the whole limit, and so goes alone. A target that can take all of it is always the better choice.
func fitsOnlyIfCached(options []option) (mightFit bool) {
	for i := range options {
		if options[i].worst.Grade != base.TooLarge {
			return false
		}
		mightFit = mightFit || options[i].Cache.LowersClaims
	}
	return mightFit
}

// preferWarmTarget makes a call wait for the target that has its prompt cached, while that wait is cheaper than losing
// the cache hit. It sets waitsForCache on the other options, except those of a better tier, and those whose API makes
// them the first choice within the same tier.
func preferWarmTarget(options []option, who *principal) {
	for i := range options {
		o := &options[i]
		if len(options) > 1 && (o.worst.Grade > base.Busy || o.worst.Wait > longestCacheWait) {
			o.Cache.Warm = false // The call must queue for the other targets as a cold one.
		}
	}
	warmest := warmestOf(options)
	if warmest == nil || warmest.fits() {
		return
	}
	for i := range options {
		o := &options[i]
		isBetter := o.Tier < warmest.Tier || o.Tier == warmest.Tier && warmest.IsSecondChoice() && !o.IsTranslated
		if o != warmest && !isBetter {
			worthWaiting := routing.MoveCost(warmest.Target, warmest.Cache.Cached-o.Cache.Cached) - who.Waited
			o.waitsForCache = min(worthWaiting, who.mayWait) > warmest.worst.Wait
		}
	}
}

func warmestOf(options []option) (warmest *option) {
	for i := range options {
		if o := &options[i]; o.Cache.Warm && (warmest == nil || o.Cache.Cached > warmest.Cache.Cached) {
			warmest = o
		}
	}
	return warmest
}

// choose returns the best option that has room, or nil. Among equals it takes the first in the route.
func (rt *router) choose(options []option, route *compiled.Route, who *principal) (best *option) {
	if len(options) > 1 || rt.checker.trace != nil {
		rt.rate(options, route, who)
	}
	for i := range options {
		if o := &options[i]; o.fits() && (best == nil || rt.compare(o, best) < 0) {
			best = o
		}
	}
	return best
}

// rate scores the options that have room, which are sorted by tier.
func (rt *router) rate(options []option, route *compiled.Route, who *principal) {
	for len(options) > 0 {
		tier, size := routing.NewTier(route), 0
		for ; size < len(options) && options[size].Tier == options[0].Tier; size++ {
			if o := &options[size]; o.fits() {
				o.Latency = rt.checker.health.Latency(o.Target).UsualFor(who.Key, rt.checker.view.At)
				tier.Add(&o.Choice, o.quote.Estimate)
			}
		}
		for i := range size {
			if o := &options[i]; o.fits() {
				tier.Rate(&o.Choice, o.quote.Estimate, o.claims, &rt.checker.view)
			}
		}
		options = options[size:]
	}
}

func (rt *router) compare(a, b *option) int {
	order, _ := a.Compare(&b.Choice, rt.quoting)
	return order
}

// inPreferredOrder returns the options that a call would take if they had room, best first.
func (rt *router) inPreferredOrder(options []option) []option {
	if len(options) == 1 {
		return options
	}
	options = base.Filter(options, func(o option) bool { return !o.waitsForCache })
	slices.SortStableFunc(options, func(a, b option) int { return rt.compare(&a, &b) })
	return options
}
