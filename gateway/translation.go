package gateway

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// This file translates a call for the targets that do not speak its API. From then on the translated request is
// bounded, rewritten and metered like any other, and only reply_translator.go knows the difference.

// translationCopies is about how many times its size a body takes in memory while it is being translated.
const translationCopies = 3

// errStalePlan is the cause of an attempt that was not sent, because its target has changed since it was quoted.
var errStalePlan = misconfigured("the policy has just changed the call's target; try again")

// translatedRequest is what the current attempt sends in place of the caller's request.
type translatedRequest struct {
	*translate.Translation
	parsed *provider.Request
	// bytes is the memory that is counted for it.
	bytes int
}

// findForeign returns the targets of the call's route that do not speak its API, or only a part of it.
func (c *call) findForeign(ledger *quota.Ledger) []reach.Foreign {
	return reach.FindForeign(ledger, ledger.Candidates(new(c.requestFor(c.caller.request.Model))), reach.FamilyOf(c.op))
}

// planFor translates and estimates the request for some targets. Call held.ReleaseCPU afterwards.
func (c *call) planFor(targets []reach.Foreign) (*reach.Plan, error) {
	if !slices.ContainsFunc(targets, reach.Foreign.IsTranslated) || translate.APIOf(c.op) == "" {
		return reach.Untranslated(c.caller.request, targets, "a call to "+handler.Clip(c.listedPath())), nil
	}
	size := len(c.caller.request.Body)
	if err := c.caller.takeTurn(size * min(1+len(targets), reach.MaxWays)); err != nil {
		return nil, err
	}
	// A call that is short of memory may yet go untranslated, and the turns bound how many are here at once.
	c.caller.held.ForceAcquire(translationCopies * size)
	defer c.caller.held.Release(translationCopies * size)
	return reach.NewPlan(c.caller.request, targets), nil
}

// planAgain plans by the leader's policy, since this node's copy may have been behind. It reports whether that has
// changed the route's foreign targets.
func (m *meteredCall) planAgain() (changed bool) {
	var foreign []reach.Foreign
	err := m.gateway.node.Reads.Linearizable(m.ctx(), func(state *fsm.State) { foreign = m.findForeign(state.Ledger) })
	if err != nil || reflect.DeepEqual(foreign, m.foreign) {
		return false
	}
	defer m.caller.held.ReleaseCPU()
	plan, err := m.planFor(foreign)
	if err == nil {
		m.foreign, m.plan = foreign, plan
		plan.AddTo(m.request.Gateway)
	}
	return err == nil
}

// planTakeover returns a request as it would be sent under a reservation that its caller has made, whose target need
// not be on the request's route.
func (m *meteredCall) planTakeover(request *quota.Request, made *quota.Reservation) (*quota.Request, error) {
	var foreign []reach.Foreign
	err := m.gateway.node.Reads.Cached(m.ctx(), func(state *fsm.State) bool {
		target := state.Ledger.Compiled().Target(made.Target)
		if target != nil && made.Agent == request.Agent { // The ledger refuses another agent's reservation.
			offers := []quota.Offer{{Target: target, Model: made.Model}}
			foreign = reach.FindForeign(state.Ledger, offers, reach.FamilyOf(m.op))
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	defer m.caller.held.ReleaseCPU()
	m.takeoverPlan, err = m.planFor(foreign)
	if err != nil {
		return nil, err
	}
	if feature := m.takeoverPlan.FeatureLackedBy(made.Target); feature != "" {
		return nil, handler.Problemf(wire.Invalid, "the reservation %q is for target %q, which cannot take %s; "+
			"reserve with format", made.ID, made.Target, feature)
	}
	_, estimate := m.takeoverPlan.For(made.Target)
	if estimate != nil && request.Gateway.OpenEnded {
		// Some APIs need an output limit. The reservation's must still replace the one that the translation has chosen.
		estimate.MaxOutputTokens, estimate.Bounds.OpenEnded = request.MaxOutputTokens, true
		estimate.OutputTokens = request.OutputTokens
	}
	return request.AsTranslated(estimate), nil
}

// planOf returns the plan by which a grant was quoted.
func (m *meteredCall) planOf(grant *quota.Reservation) *reach.Plan {
	if grant.ID == m.options.reservation && m.takeoverPlan != nil {
		return m.takeoverPlan
	}
	return m.plan
}

// translateFor makes the request of an attempt under a grant, and sets m.sent to its reserve.
func (m *meteredCall) translateFor(grant *quota.Reservation, target *quota.Target, translates bool) error {
	own := reach.FamilyOf(m.op)
	way, estimate := m.planOf(grant).For(grant.Target)
	m.sent = m.request.AsTranslated(estimate)
	switch {
	case target.Upstream.Format != m.sent.Format:
		return errStalePlan
	case estimate == nil && translates && own != "" && !reach.Speaks(target, own):
		return errStalePlan
	case estimate == nil:
		return nil
	case way.Model != grant.Model || way.Provider != target.Provider || !reach.Speaks(target, way.API):
		return errStalePlan
	default:
		return m.caller.translate(way)
	}
}

// adaptToTranslation tells a new attempt that it is translated. An attempt that is not loses the reasoning which
// earlier translations have given its caller.
func (a *attempt) adaptToTranslation(model string) {
	d := a.caller
	switch api := reach.FamilyOf(a.op); {
	case d.translated != nil:
		// The translator needs the stream's usage, and knows whether to show it.
		a.translation, a.hideUsage = d.translated.Translation, false
	case d.refusedSignatures != nil:
		translate.DropThinking(d.request, a.body, d.refusedSignatures)
	case api != "" && a.op.NeedsModel():
		translate.DropForeignState(d.request, reach.Describe(a.target, model, api), a.body)
	}
}

// translate makes the next attempt send the request in another API.
func (d *downstream) translate(way translate.Target) error {
	defer d.held.ReleaseCPU()
	if err := d.takeTurn(len(d.request.Body)); err != nil {
		return err
	}
	working := translationCopies * len(d.request.Body)
	d.held.ForceAcquire(working)
	neutral, err := translate.Parse(d.request)
	t := new(translatedRequest)
	if err == nil {
		t.Translation, err = neutral.To(way)
	}
	if err == nil {
		t.parsed, err = provider.ParseRequest(t.Operation, t.Body)
	}
	d.held.Release(working)
	if err != nil { // The plan has made the same translation without an error.
		return errors.Join(errors.New("a translation could not be repeated"), err)
	}
	t.Created = time.Now().Unix()
	t.bytes, t.Body = cap(t.Body), nil // The reply's translator must not keep the prompt alive.
	if err := d.held.Acquire(t.bytes); err != nil {
		return err
	}
	d.translated = t
	return nil
}

// dropTranslated frees the translated request, if there is one.
func (d *downstream) dropTranslated() {
	if d.translated != nil {
		d.held.Release(d.translated.bytes)
		d.translated = nil
	}
}

// outbound returns the request that the next attempt sends.
func (d *downstream) outbound() *provider.Request {
	if d.translated != nil {
		return d.translated.parsed
	}
	return d.request
}

// outboundHeader returns the headers from which those of the next attempt are taken.
func (d *downstream) outboundHeader() http.Header {
	if d.translated != nil {
		return reach.RequestHeader(d.r.Header, d.translated.Header)
	}
	return d.r.Header
}

// outboundQuery returns the pairs of the next attempt's query, and the version of the API that the caller asks for.
func (d *downstream) outboundQuery() (pairs []string, apiVersion string) {
	if d.translated != nil {
		return d.translated.Query, ""
	}
	return passQuery(d.r.URL.RawQuery), d.r.URL.Query().Get("api-version")
}
