package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// This file holds what explain says about calls that go through the gateway.

// gatewayCall is what a request to explain has beside a reserve. api is empty for a reserve through this API.
type gatewayCall struct {
	api translate.API
	// parsed is the request to the provider, or nil if only its API is known.
	parsed *provider.Request
}

// readExplain reads a reserve, and the call to the gateway that it may stand for.
func readExplain(w http.ResponseWriter, r *http.Request) (batch opBatch, call gatewayCall, err error) {
	object, err := readObject(w, r, maxLargeBodyBytes)
	if err != nil {
		return batch, call, err
	}
	var body opBody
	var sent gjson.Result
	fields := append(body.fields(quota.Reserve),
		field{"api", choice(&call.api, reach.APIs...)}, field{"request", rawValue(&sent)})
	if problem := body.read(&batch, quota.Reserve, object, fields); problem != nil {
		return batch, call, problem
	}
	request := batch.Ops[0].Request
	switch format := reach.FormatOf(call.api); {
	case call.api == "" && sent.Type != gjson.Null:
		return batch, call, missingField("api", "it says in which API request is written")
	case call.api == "":
		return batch, call, nil
	case cmp.Or(request.Format, format) != format:
		return batch, call, invalidField("format", fmt.Errorf("must be %s for the api %s, or left out", format, call.api))
	default:
		request.Format, request.Gateway = format, new(quota.GatewayRequest)
	}
	if sent.Type == gjson.Null {
		return batch, call, nil
	}
	call.parsed, err = provider.ParseRequest(reach.OperationOf(call.api, request.Route), []byte(sent.Raw))
	isNamedByRoute := errors.Is(err, provider.ErrNoModel) && request.Route != ""
	if err != nil && !isNamedByRoute {
		return batch, call, invalidField("request", fmt.Errorf("cannot be read: %w", err))
	}
	request.Route = cmp.Or(request.Route, call.parsed.Model)
	return batch, call, nil
}

// plan works out how the gateway would reach the targets of a reserve's route, and returns that with those targets and
// the route's gaps. For a call to the gateway it also completes the reserve as the gateway would.
func (h explainHandler) plan(
	ctx context.Context, request *quota.Request, call gatewayCall,
) (plan *reach.Plan, offers []quota.Offer, gaps []string, err error) {
	var foreign []reach.Foreign
	err = h.reads.Linearizable(ctx, func(state *fsm.State) {
		if request.Route == "" {
			return
		}
		ledger := state.Ledger
		offers = ledger.Candidates(request)
		foreign = reach.FindForeign(ledger, offers, cmp.Or(call.api, reach.MainAPI(request.Format)))
		targets := make([]*quota.Target, len(offers))
		for i, offer := range offers {
			targets[i] = offer.Target
		}
		gaps = reach.Gaps(handler.Clip(request.Route), targets, ledger.Version() > quota.FirstVersion)
		if call.parsed != nil {
			call.parsed.Serving = ledger.Compiled().ModelsOf(request.Route)
		}
	})
	if err != nil {
		return nil, nil, nil, err
	}
	if call.parsed == nil {
		plan = reach.Outline(foreign)
	} else {
		plan = reach.NewPlan(call.parsed, foreign)
		*request = *request.AsTranslated(new(reach.Estimate(call.parsed, request.Format)))
	}
	if call.api != "" {
		plan.AddTo(request.Gateway)
	}
	return plan, offers, gaps, nil
}

// addTranslation says of a candidate how the gateway would translate a call for it, or why it could not.
func addTranslation(c *wire.Candidate, plan *reach.Plan) {
	way, _ := plan.For(c.Target)
	c.TranslatedTo, c.Unsupported = string(way.API), plan.FeatureLackedBy(c.Target)
	switch {
	case c.PassedOver == wire.Unsupported:
		c.Why = fmt.Sprintf("It cannot take %s.", c.Unsupported)
	case c.PassedOver == wire.OtherFormat && c.TranslatedTo != "":
		c.Why = "A reserve with format cannot have it, but the gateway would translate a call for it."
	}
}
