package gateway

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// serveUnmetered forwards a call that is free, or that the policy lists as unmetered. It never reserves or retries.
func (c *call) serveUnmetered() error {
	c.caller.held.ReleaseCPU()
	offer, err := c.pickTarget()
	if err == nil && c.op.Kind == provider.Unmetered {
		err = c.checkUncounted()
	}
	if err != nil {
		return err
	}
	if offer.Translated {
		return c.answerCount()
	}
	if err := c.findRefusedSignatures(offer.Target, offer.Model, ""); err != nil {
		return err
	}
	c.caller.w.Header().Set(targetHeader, offer.Target.Name)
	var changes provider.Changes
	if c.caller.request.Model != "" {
		changes.Model = offer.Model
	}
	a, err := c.gateway.forwarder.newAttempt(c.caller, c.options.request.Agent, offer.Target, changes)
	if err != nil {
		return err
	}
	c.attempts++
	result := a.run(c.gateway.drainer)
	if result.failure != nil {
		return result.failure
	}
	result.finish("")
	return nil
}

// pickTarget returns the best target that the agent may use for the path.
func (c *call) pickTarget() (offer quota.Offer, err error) {
	follows := c.caller.request.Follows
	if c.op.Kind == provider.StoredResponse {
		follows = []string{c.op.ResponseID}
	}
	request := c.requestFor(c.caller.request.Model)
	request.Gateway = &quota.GatewayRequest{Follows: affinityKeys(follows)}
	offers, err := c.offers(request, reach.FamilyOf(c.op))
	offers, lacking := c.withoutLacking(offers)
	offers = c.untranslated(offers)
	refusal, refused := errors.AsType[*quota.Refusal](err)

	if c.op.Kind == provider.Unmetered {
		offers = slices.DeleteFunc(offers, func(o quota.Offer) bool { return !c.isListedBy(o) })
	}
	switch {
	case err != nil && !refused:
		return offer, err
	case len(offers) > 0:
		return offers[0], nil
	case c.op.Kind == provider.Unmetered && (!refused || refusal.Code == quota.NotFound):
		const detail = "%s %s is not metered, and may cost money; " +
			"to let it pass uncounted, list %q under a target's unmetered in the policy"
		r := c.caller.r
		return offer, unmetered(detail, handler.Clip(r.Method), handler.Clip(r.URL.Path), handler.Clip(c.listedPath()))
	case refused:
		return offer, refusal
	case lacking != nil:
		return offer, lacking
	default:
		return offer, handler.Problemf(wire.NotFound,
			"the agent %q may use no target that speaks the %s format", request.Agent, request.Format)
	}
}

// withoutLacking returns the offers but those of a cloud that lacks something which the call uses, and the error of the
// first such. A count of tokens keeps them as if they were translated, so that Quorate's estimate can answer it.
func (c *call) withoutLacking(offers []quota.Offer) (able []quota.Offer, first error) {
	for _, offer := range offers {
		var err error
		if !offer.Translated {
			err = checkLacks(offer.Target, offer.Model, c.caller.request)
		}
		if err != nil && c.op.Kind == provider.TokenCount && reach.FamilyOf(c.op) != translate.Gemini {
			offer.Translated, err = true, nil
		}
		if err == nil {
			able = append(able, offer)
		}
		first = cmp.Or(first, err)
	}
	return able, first
}

// listedPath returns the call's path as a target's unmetered would have it.
func (c *call) listedPath() string { return "/" + c.op.PathFor(c.op.Model) }

func (c *call) isListedBy(offer quota.Offer) bool { return c.isListedAt(offer.Target) }

func (c *call) isListedAt(target *quota.Target) bool {
	matches := func(pattern string) bool { return quota.Matches(pattern, c.listedPath()) }
	return slices.ContainsFunc(target.Upstream.Unmetered, matches)
}

// applyUnmetered turns a call for media into an unmetered one if the policy lists its path, and its model has no route
// or no price. Nothing else in the request has a say, or a caller could choose to go uncounted. A ledger of version 1
// can price no such call. parseErr is what is wrong with the body, and the result replaces it.
func (c *call) applyUnmetered(parseErr error) error {
	parsed := c.caller.request
	var isOldLedger, isExempt bool
	var offers []quota.Offer
	err := c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) bool {
		ledger := state.Ledger
		// An unmetered call is routed by its path's or its JSON's model, and otherwise to any target that lists it.
		named, _ := ledger.Offers(new(c.requestFor(cmp.Or(c.op.Model, parsed.Root.Members["model"].Str))))
		isOldLedger, isExempt, offers = ledger.Version() < 2, false, nil
		if slices.ContainsFunc(named, c.isListedBy) && parsed.BodyModel != nil {
			offers, _ = ledger.Offers(new(c.requestFor(parsed.Model)))
			isExempt = c.isUnpriced(ledger, parsed.Model) && c.isUnpriced(ledger, *parsed.BodyModel)
		}
		return !isOldLedger
	})
	switch {
	case err != nil:
		return err
	case !isOldLedger && !isExempt:
		c.passOverUnlisted(offers)
		return parseErr
	}
	c.op = c.op.AsUnmetered()
	c.caller.request, err = parsed.AsUnmetered()
	if err != nil {
		return handler.Problemf(wire.Invalid, "%v", err)
	}
	return nil
}

// isUnpriced reports whether a model has no route, or no price at any of the targets that the call would keep to.
func (c *call) isUnpriced(ledger *quota.Ledger, model string) bool {
	if model == "" {
		return true
	}
	offers, refusal := ledger.Offers(new(c.requestFor(model)))
	if refusal != nil {
		return refusal.Code == quota.NotFound
	}
	someList := slices.ContainsFunc(offers, c.isListedBy)
	return !slices.ContainsFunc(offers, func(o quota.Offer) bool {
		return (!someList || c.isListedBy(o)) && ledger.Sheet(o.Target, o.Model).Price(billing.Service{}) != nil
	})
}

// passOverUnlisted keeps a call to the targets of its route that list its path, if any do. Others may not serve it.
func (c *call) passOverUnlisted(offers []quota.Offer) {
	if !slices.ContainsFunc(offers, c.isListedBy) {
		return
	}
	for _, offer := range offers {
		if !c.isListedBy(offer) && len(c.passedOver) < quota.MaxAffinityKeys-maxAttempts {
			c.passedOver = append(c.passedOver, offer.Target.Name)
		}
	}
}
