package quota

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/routing"
)

// selection is the targets of a route that one request may have.
type selection struct {
	route   *compiled.Route
	allowed []compiled.Candidate
	// found is where the request's Route has led, and model is the request's Model, which a target must serve.
	found compiled.Lookup
	model string
	// home is the target that the call's conversation last had, or that gave the reply which the call follows up on.
	home string
	// clampClaims says that the call is too large for all its targets unless its prompt turns out to be cached.
	clampClaims bool

	// rulesOut applies the remaining fields.
	maxTier int
	region  string
	format  Format
	gateway *GatewayRequest
	pinned  bool
	// origin is the target whose reply the call follows up on, if that restricts where it may go.
	origin *compiled.Target
	// hasOrigin says that the route includes origin, and hasPin that the caller has pinned its session.
	hasOrigin, hasPin bool
}

// modelAt returns the model that the call would use on a target. It is empty if that is the target's own.
func (sel *selection) modelAt(t *compiled.Target) string {
	return cmp.Or(sel.model, sel.found.ModelAt(t))
}

// findRoute looks up the name that a request asks for, and refuses one that its agent may not use.
func findRoute(policy *compiled.Policy, r *Request, agent *compiled.Profile) (compiled.Lookup, *Refusal) {
	found := policy.Resolve(r.Route, agent)
	switch {
	case len(found.Rivals) > 0:
		var names []string
		for _, t := range found.Rivals {
			names = append(names, t.Name)
		}
		return found, refuse(NotFound, "", "%.128q is ambiguous, because it is the model of the targets %s; "+
			"ask for one of them, or list it under the match of a route", r.Route, listOf(names))
	case found.Route == nil && len(agent.Routes) > 0:
		return found, refuse(NotFound, "", "there is no route or target %.128q; the agent %q may use %s",
			r.Route, r.Agent, listOf(agent.Routes))
	case found.Route == nil:
		return found, refuse(NotFound, "", "there is no route or target %.128q; the policy has %s",
			r.Route, listOf(policy.RouteNames))
	case !agent.MayUse(found.Route):
		return found, refuse(Forbidden, "", "the agent %q may not use %q; it may use %s",
			r.Agent, r.Route, listOf(agent.Routes))
	}
	return found, nil
}

// selectTargets finds the targets that a request may have, whatever room they have. It refuses if there are none.
func (rt *router) selectTargets(r *Request, who *principal) (sel selection, refusal *Refusal) {
	policy, agent := rt.checker.policy, who.agent
	found, refusal := findRoute(policy, r, agent)
	if refusal != nil {
		return sel, refusal
	}
	route, name := found.Route, found.Route.Name
	if pause := rt.checker.pauses.onCaller(r.Agent, r.Run, agent); pause != nil {
		return sel, pause.refusal(rt.checker.view.At)
	}

	session := rt.session(r)
	sel = selection{
		route: route, allowed: route.Candidates, found: found, model: r.Model, home: session.Latest(route),
		maxTier: cmp.Or(r.MaxTier, agent.Defaults.MaxTier), region: cmp.Or(r.Region, agent.Defaults.Region),
		format: r.Format, gateway: r.gateway(), pinned: r.Pin && len(session) > 0, hasPin: r.Pin,
	}
	if rt.quoting {
		sel.home = rt.home(route, r, rt.pending)
	}
	origin := policy.FindTarget(rt.origin(r).Target)
	if origin != nil && sel.gateway.allows(origin) {
		sel.follow(origin)
	}
	isRuledOut := func(c compiled.Candidate) bool { return rt.rulesOut(&sel, c) != "" }
	if slices.ContainsFunc(sel.allowed, isRuledOut) {
		sel.allowed = slices.DeleteFunc(slices.Clone(sel.allowed), isRuledOut)
	}
	if len(sel.allowed) == 0 {
		return sel, rt.explainEmptySelection(&sel, name, session)
	}
	return sel, nil
}

// follow keeps a call where the state in an earlier reply of origin is valid. Signatures of thinking restrict nothing
// on a route without their model, because the gateway then leaves them out.
func (sel *selection) follow(origin *compiled.Target) {
	acceptsSignatures := func(c compiled.Candidate) bool { return sharesModel(c.Target, origin) }
	switch {
	case !sel.gateway.FollowsModel:
		onRoute := routing.Session{origin.Name}.Latest(sel.route)
		sel.origin, sel.pinned, sel.hasOrigin = origin, true, onRoute != ""
		isTranslatedHome := func(c compiled.Candidate) bool {
			return c.Name == sel.home && sel.gateway.translationFor(c.Target) != nil
		}
		if !slices.ContainsFunc(sel.route.Candidates, isTranslatedHome) { // The conversation may have moved on.
			sel.home = onRoute
		}
	case !sel.pinned && slices.ContainsFunc(sel.route.Candidates, acceptsSignatures):
		sel.origin, sel.pinned = origin, true
	}
}

func sharesModel(a, b *compiled.Target) bool {
	return a == b || a.Model == b.Model && a.Upstream.Format == b.Upstream.Format
}

// keepsPin reports whether a target is one that the call's session, or the reply that it follows up on, allows.
func (rt *router) keepsPin(sel *selection, target *compiled.Target) bool {
	switch {
	case !sel.pinned:
		return true
	case sel.origin == nil:
		return target.Name == sel.home
	case sel.gateway.translationFor(target) != nil: // A translation leaves the reasoning of another API out.
		return !sel.hasPin
	case sel.gateway.FollowsModel:
		return sharesModel(target, sel.origin)
	case sel.hasOrigin:
		return target == sel.origin
	default:
		return rt.checker.health.ShareAccount(target, sel.origin)
	}
}

// rulesOut returns why a request may not have a target of its route, or is empty if it may.
func (rt *router) rulesOut(sel *selection, c compiled.Candidate) Reason {
	switch {
	case sel.gateway.featureLackedBy(c.Name) != "":
		return Unsupported
	case sel.format != "" && c.Upstream.Format != sel.format && sel.gateway.translationFor(c.Target) == nil:
		return OtherFormat
	case sel.model != "" && !sel.route.Serves(c.Target, sel.model):
		return OtherModel
	case sel.region != "" && c.Region != sel.region:
		return OtherRegion
	case sel.maxTier > 0 && c.Tier > sel.maxTier:
		return AboveMaxTier
	case !rt.keepsPin(sel, c.Target) || !sel.gateway.allows(c.Target) || slices.Contains(sel.gateway.Exclude, c.Name):
		return NotPinned
	case rt.checker.pauses.onTarget(c.Target) != nil:
		return OnPause
	default:
		return ""
	}
}

func (rt *router) explainEmptySelection(sel *selection, name string, session routing.Session) *Refusal {
	var anyHasFormat, anyHasModel bool
	for _, c := range sel.route.Candidates {
		reason := rt.rulesOut(sel, c)
		if reason == OnPause {
			return rt.checker.pauses.onTarget(c.Target).refusal(rt.checker.view.At)
		}
		hasFormat := reason != OtherFormat && reason != Unsupported
		anyHasFormat = anyHasFormat || hasFormat
		anyHasModel = anyHasModel || hasFormat && reason != OtherModel
	}
	skips := sel.describeSkips()
	switch {
	case !anyHasFormat && skips != "":
		return refuse(Invalid, "", "no target of %q can take this request: %s; "+
			"leave that out, or give the route a target of the request's own API", name, skips)
	case !anyHasFormat:
		return refuse(NotFound, "", "%q has no target that the gateway can reach in the %s format, "+
			"and it does not translate this call; use the SDK of the target's provider, "+
			"or give the target its provider and base_url", name, sel.format)
	case !anyHasModel:
		return refuse(NotFound, "", "%q has no target that serves the model %q; leave model out, "+
			"or list it under a target's match", name, sel.model)
	case sel.origin == nil && sel.gateway.Account != "":
		return refuse(NotFound, "", "%q has no target, within the call's region and max_tier, on the account that must "+
			"take the call; a file, batch, conversation or stored response stays on one account", name)
	case sel.origin != nil:
		return mustStayOn(sel.origin.Name, name)
	case sel.pinned:
		return mustStayOn(cmp.Or(sel.home, session[0]), name)
	default:
		return refuse(NotFound, "", "%q has no target within the region and max_tier of the call, "+
			"or of its agent's defaults; loosen them", name)
	}
}

func mustStayOn(target, route string) *Refusal {
	return refuse(NotFound, "", "the call must stay on target %q, which is not in %q, "+
		"or not within the call's region and max_tier; ask for that target", target, route)
}

// checkNeedsNoInput refuses a request without input_tokens if a limit needs them. It looks at every candidate, so that
// whether a request is valid does not depend on load.
func (rt *router) checkNeedsNoInput(r *Request, sel *selection, who *principal) *Refusal {
	missing := func(s shortfall) *Refusal {
		id := s.id()
		detail := fmt.Sprintf("input_tokens is missing; %s limits %s, so the call needs an estimate", s.owner(), id.Kind)
		return s.identify(&Refusal{Code: Invalid, Detail: detail})
	}
	for _, c := range sel.allowed {
		paysForTokens := !c.Price.Free()
		if rt.quoting { // A target that cannot be priced is refused for that.
			price := sheetOf(rt.prices, c.Target, sel.modelAt(c.Target), rt.checker.view.At).Price(billing.Service{})
			paysForTokens = price.BillsTokens() && r.USD == nil
		}
		needsInput := func(what Resource) bool { return what.IsTokens() || what == Spend && paysForTokens }
		for m := range compiled.EachLimit(base.Union(c.AllPools, who.agent.AllPools)) {
			if needsInput(m.Resource) {
				return missing(shortfall{Shortfall: limits.Shortfall{Counter: &m.Counter}})
			}
		}
		for limit := range who.nameLimits {
			if needsInput(limit.Kind.Resource()) {
				return missing(shortfall{name: limit})
			}
		}
	}
	return nil
}
