package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/tokenizer"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// call is one request of an SDK, from its arrival to its reply.
type call struct {
	gateway *Gateway
	caller  *downstream
	op      provider.Operation
	options options
	arrived time.Time
	// attempts counts the attempts that have been begun, at any target.
	attempts int
	// passedOver names the targets of the call's route that it must not go to.
	passedOver []string
	// account is empty unless the call names stored objects, and must go where they are.
	account quota.Account
	// job is nil unless the call is a background response that is not streamed.
	job *quota.JobRequest
	// mixesSignatures says that the thinking in the request may come from a model that its target would not accept.
	mixesSignatures bool
}

func (c *call) ctx() context.Context { return c.caller.r.Context() }

func (c *call) format() quota.Format { return quota.Format(c.op.Format.Name()) }

// serve returns an error only if the caller has had no reply yet.
func (c *call) serve() (err error) {
	g := c.gateway
	if g.settler.backlog() >= maxUnsettled {
		return busy("this node has %d calls that it could not settle yet", maxUnsettled)
	}
	if !g.calls.TryAcquire(1) {
		return busy("this node has its limit of %d calls under way", maxCalls)
	}
	defer g.calls.Release(1)
	g.warm.Do(func() { go tokenizer.Warm() })

	isRead := c.caller.r.Method == http.MethodGet || c.caller.r.Method == http.MethodHead
	if isRead && (c.op.Path == "" || c.op.Path == "api/hello") {
		return nil // Coding agents probe their base URL in this way, without a key.
	}
	if err := c.authenticate(); err != nil {
		return err
	}

	// From here on, the call's memory and sockets count against the part of the node that one API key may use.
	key := node.CallerOf(c.ctx()).ShareKey()
	defer func() { inflight.RecordError(c.ctx(), key, err) }()
	if err := c.caller.begin(key); err != nil {
		return err
	}
	defer c.caller.held.End()
	if !g.callsByKey.TryAcquire(key) {
		const detail = "this key has its share of the %d calls that a node has under way; try again or try another node"
		return &inflight.Busy{Detail: fmt.Sprintf(detail, maxCalls)}
	}
	defer g.callsByKey.Release(key)
	if err := c.caller.held.AcquireSocket(upstreamBytes); err != nil {
		return err
	}
	return c.dispatch()
}

func (c *call) authenticate() error {
	ctx, err := handler.Authenticate(c.caller.r, c.gateway.node.Auth, handler.SDKKey)
	if err != nil {
		return err
	}
	principal := node.CallerOf(ctx)
	listsModels := c.op.Kind == provider.ModelList && checkProtocol(c.caller.r) == nil
	mayCall := principal.Key.Role == fsm.RoleAgent || principal.Key.Role == fsm.RoleAdmin
	if !mayCall && !listsModels {
		return handler.Problemf(wire.Forbidden,
			"this key may only read here; make one for the agent with: quorate keys create --agent NAME")
	}
	c.caller.r = c.caller.r.WithContext(ctx)
	c.options, err = optionsOf(c.caller.r.Header)
	if err != nil {
		return err
	}
	agent, refusal := principal.AgentFor(c.options.request.Agent)
	if refusal != nil {
		return refusal
	}
	c.options.request.Agent = cmp.Or(agent, defaultAgent)
	if c.options.request.Labels != "" {
		return c.gateway.node.Reads.CheckUpgraded(ctx, "the header "+wire.LabelsHeader)
	}
	return nil
}

// checkProtocol refuses a malformed path and a WebSocket, whatever the operation.
func checkProtocol(r *http.Request) error {
	if path.Clean(r.URL.Path) != r.URL.Path {
		return handler.Problemf(wire.NotFound,
			"the path %q has an empty, . or .. part; check the base URL", handler.Clip(r.URL.Path))
	}
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return newProblem(http.StatusUpgradeRequired, unmeteredCode, "the gateway does not meter WebSockets; use HTTP")
	}
	return nil
}

func (c *call) dispatch() error {
	if err := checkProtocol(c.caller.r); err != nil {
		return err
	}
	if c.op.Kind == provider.ModelList {
		return c.listModels()
	}

	defer c.caller.dropBody()
	storage, err := c.asStorageCall()
	if err != nil {
		return err
	}
	if storage != nil {
		return storage.serve()
	}
	err = c.caller.readRequest(c.op, c.gateway.bodies, c.gateway.cfg.MaxBodyBytes)
	if c.op.Media != nil && c.caller.request != nil {
		err = c.applyUnmetered(err)
	}
	if err != nil {
		return err
	}
	if err := c.planJob(); err != nil {
		return err
	}
	if err := c.checkReferences(); err != nil {
		return err
	}
	if err := checkOtherModels(c.gateway.node, c.caller, c.requestFor(c.caller.request.Model)); err != nil {
		return err
	}
	c.askForLongContext(c.caller.request.Model)
	if c.op.Kind == provider.Metered {
		return c.serveMetered()
	}
	return c.serveUnmetered()
}

// askForLongContext turns a "[1m]" on the model's name, which no provider gets, into the headers that it stands for.
func (c *call) askForLongContext(model string) {
	_, hasSuffix := provider.CutLongContext(model)
	if format, canAsk := c.op.Format.(provider.LongContextFormat); hasSuffix && canAsk {
		format.AskForLongContext(c.caller.r.Header)
	}
}

// requestFor returns a ledger request for route, with the call's API format and the options from its headers.
func (c *call) requestFor(route string) quota.Request {
	request := c.options.request
	request.Route, request.Format = route, c.format()
	return request
}

// offers returns the targets that a request may use, best first. They include those for which a call in the API from
// would be translated. Its error may be a *quota.Refusal.
func (c *call) offers(request quota.Request, from translate.API) (offers []quota.Offer, err error) {
	var refusal *quota.Refusal
	request.Session = node.CallerOf(c.ctx()).SessionFor(request.Session)
	err = c.gateway.node.Reads.Linearizable(c.ctx(), func(state *fsm.State) {
		request.Gateway = cmp.Or(request.Gateway, new(quota.GatewayRequest))
		request.Gateway.Account = c.account
		if from != "" {
			reach.Outline(reach.FindForeign(state.Ledger, state.Ledger.Candidates(&request), from)).AddTo(request.Gateway)
		}
		c.noteMixedSignatures(state.Ledger)
		offers, refusal = state.Ledger.Offers(&request)
	})
	switch {
	case err != nil: // A key is found to be revoked only after the read, whose offers must then not be used.
		return nil, err
	case refusal != nil:
		return nil, refusal
	default:
		return offers, nil
	}
}

// listModels answers from the policy, where a model is a route or a target that the agent may ask for.
func (c *call) listModels() error {
	c.caller.held.MarkCostly()
	offers, err := c.offers(c.requestFor(c.op.Model), reach.MainAPI(c.format()))
	if err != nil {
		return err
	}
	var names []string
	for _, offer := range offers {
		names = append(names, offer.Route)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	c.caller.held.ReleaseCPU()

	c.caller.w.Header().Set("Content-Type", "application/json")
	if c.op.Model != "" {
		return json.NewEncoder(c.caller.w).Encode(c.op.Format.Model(c.op.Model))
	}
	models := make([]any, len(names))
	for i, name := range names {
		models[i] = c.op.Format.Model(name)
	}
	return json.NewEncoder(c.caller.w).Encode(c.op.Format.ModelList(names, models))
}

const (
	headerPrefix      = "Quorate-"
	targetHeader      = "Quorate-Target"
	modelHeader       = "Quorate-Model"
	omittedHeader     = "Quorate-Omitted"
	reservationHeader = "Quorate-Reservation"
	maxToolUsesHeader = "Quorate-Max-Tool-Uses"
	maxOutputHeader   = "Quorate-Max-Output"
	costHeader        = "Quorate-Cost"
	storeHeader       = "Quorate-Store"
	errorHeader       = "Quorate-Error"
	defaultAgent      = "default"
)

// options hold the values of a request's Quorate-* headers.
type options struct {
	// request has the fields that do not come from the body.
	request quota.Request
	// wait is nil for the agent's default.
	wait *quota.Millis
	// reservation is the id of a reservation that the caller has made for the first attempt, or is empty.
	reservation string
	// store names the target or the route on whose account a new object is to be stored, or is empty.
	store string
}

func optionsOf(header http.Header) (o options, err error) {
	for name, values := range header {
		option, ours := strings.CutPrefix(name, headerPrefix)
		if !ours {
			continue
		}
		if name == wire.LabelsHeader { // It is a list, which HTTP allows to be spread over several lines.
			values = []string{strings.Join(values, ",")}
		}
		if len(values) > 1 {
			return o, handler.Problemf(wire.Invalid, "the header %s is given twice; give it once", handler.Clip(name))
		}
		if err := o.set(option, values[0]); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (o *options) set(option, value string) (err error) {
	number := func(least, most int64) int64 {
		n, parseErr := strconv.ParseInt(value, 10, 64)
		if parseErr != nil || n < least || n > most {
			err = handler.Problemf(wire.Invalid, "the header %s%s must be a whole number from %d to %d, not %q",
				headerPrefix, option, least, most, handler.Clip(value))
		}
		return n
	}
	r := &o.request
	switch option {
	case "Agent":
		r.Agent = value
	case "Run":
		r.Run = value
	case "Labels":
		r.Labels, err = parseLabels(value)
	case "Session":
		r.Session = value
	case "Region":
		r.Region = value
	case "Priority":
		r.Priority = quota.Priority(strings.ToLower(value))
	case "Max-Tier":
		r.MaxTier = int(number(1, 1_000_000))
	case "Wait-Ms":
		o.wait = new(quota.Millis(number(0, int64(quota.MaxWait))))
	case "Reservation":
		o.reservation = value
	case "Store":
		o.store = value
	default:
		const known = "Quorate-Agent, -Run, -Labels, -Session, -Wait-Ms, -Max-Tier, -Priority, -Region, " +
			"-Store and -Reservation"
		return handler.Problemf(wire.Invalid, "the header %s%s is not known; there are "+known,
			headerPrefix, handler.Clip(option))
	}
	return err
}
