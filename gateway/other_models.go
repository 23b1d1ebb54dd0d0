package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider/modelrefs"
	"github.com/quorate/quorate/quota"
)

// checkOtherModels refuses a request that could make the provider run a model that the policy does not give its agent,
// for example through a list of fallbacks. It checks only agents whose routes are restricted.
func checkOtherModels(service *node.Service, caller *downstream, request quota.Request) error {
	ctx := caller.r.Context()
	restricted, err := restrictsRoutes(ctx, service, request.Agent)
	if err != nil || !restricted {
		return err
	}
	refs := modelrefs.Find(caller.request, caller.r.Header, caller.r.URL.RawQuery)
	if len(refs) == 0 {
		return nil
	}
	return checkRefsNow(ctx, service, request, refs)
}

func restrictsRoutes(ctx context.Context, service *node.Service, agent string) (restricted bool, err error) {
	err = service.Reads.Cached(ctx, func(state *fsm.State) bool {
		restricted = state.Ledger.Compiled().RestrictsRoutes(agent)
		return true
	})
	return restricted, err
}

// checkRefsNow is checkRefs under the policy in force.
func checkRefsNow(ctx context.Context, service *node.Service, request quota.Request, refs []modelrefs.Ref) error {
	var forbidden error
	err := service.Reads.Linearizable(ctx, func(state *fsm.State) { forbidden = checkRefs(state.Ledger, request, refs) })
	return cmp.Or(err, forbidden)
}

// checkRefs returns an error for the first reference to a model that the request may not run.
func checkRefs(ledger *quota.Ledger, request quota.Request, refs []modelrefs.Ref) error {
	offers, refusal := ledger.Offers(&request)
	if refusal != nil && refusal.Code == quota.NotFound && request.Route != "" {
		// The call can only be translated. Otherwise such targets do not count, since they get no field that names a model.
		request.Format = ""
		offers, refusal = ledger.Offers(&request)
	}
	if refusal != nil {
		return refusal
	}
	mayRun := func(model string) bool {
		runsModel := func(o quota.Offer) bool { return o.Model == model }
		if request.Route != "" {
			// The call is counted and priced as its target's model, so every target that it could get must run this one.
			return !slices.ContainsFunc(offers, func(o quota.Offer) bool { return !runsModel(o) })
		}
		byName := request
		byName.Route = model
		matched, _ := ledger.Offers(&byName)
		return slices.ContainsFunc(offers, runsModel) || slices.ContainsFunc(matched, runsModel)
	}
	for _, ref := range refs {
		problem := "could run another model"
		if ref.Model != "" {
			if mayRun(ref.BareModel()) {
				continue
			}
			problem = fmt.Sprintf("names another model, %q", handler.Clip(ref.Model))
		}
		const detail = "the agent %q may use only the routes that the policy lists for it, and %s %s; leave it out"
		return handler.Problemf(wire.Forbidden, detail, request.Agent, handler.Clip(ref.Where), problem)
	}
	return nil
}
