package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/gateway/internal/credentials"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/quota"
)

const dialTimeout = 10 * time.Second

// forwarder makes the requests that go to providers, and owns the connections to them.
type forwarder struct {
	// transport is used without a client, so that no redirect is followed.
	transport   *http.Transport
	log         *slog.Logger
	credentials *credentials.Store
}

func newForwarder(cfg Config, isOwnSecret func(string) bool) *forwarder {
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: cfg.Dial, TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 512, IdleConnTimeout: 90 * time.Second,
		MaxResponseHeaderBytes: maxHeldBytes, DisableCompression: true,
		// Pings detect a dead HTTP/2 connection, on which many calls would otherwise hang.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	store := credentials.NewStore(credentials.Config{Getenv: cfg.Getenv, IsOwnSecret: isOwnSecret, Transport: transport})
	return &forwarder{log: cfg.Logger, transport: transport, credentials: store}
}

// sender is a target with its credentials. It serves any request to that target, with or without a caller. Get a new
// one for each attempt, since credentials expire.
type sender struct {
	provider provider.Provider
	// destination has the target's address and model. The host of a request comes from the policy alone.
	destination provider.Destination
	signer      credentials.Signer
	transport   http.RoundTripper
}

// senderFor returns the way to a model of a target. model is empty for a request that names none.
func (f *forwarder) senderFor(ctx context.Context, target *quota.Target, model string) (*sender, error) {
	to, destination := target.ProviderFor(model), policy.DestinationOf(target)
	if to.Endpoint == nil {
		return nil, misconfigured("the gateway cannot reach target %q", target.Name)
	}
	source := credentials.Source{
		KeyEnv: destination.KeyEnv, KeyFile: destination.KeyFile, Bearer: target.Upstream.Bearer,
		File: destination.CredentialsFile, Profile: destination.Profile, Role: destination.Role,
	}
	signer, err := f.credentials.Signer(ctx, source, to)
	if err != nil {
		if ctx.Err() == nil {
			f.log.Error("a target's key is missing on this node", "target", target.Name, "error", err)
		}
		return nil, misconfigured("this node has no key for target %q: %v", target.Name, err)
	}
	if model != "" {
		model = cmp.Or(target.Upstream.Deployment, model)
	}
	return &sender{
		provider: to, signer: signer, transport: f.transport,
		destination: provider.Destination{
			BaseURL: destination.BaseURL, Model: model, APIVersion: target.Upstream.APIVersion,
		},
	}, nil
}

// newRequest returns a request for an operation, with no headers and no body.
func (s *sender) newRequest(ctx context.Context, method string, op provider.Operation) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.provider.Endpoint.URL(op, s.destination), nil)
	if err != nil {
		return nil, err
	}
	request.Header["User-Agent"] = nil // Otherwise Go would add its own.
	return request, nil
}

// send signs a request that is otherwise complete, and sends it once. The reply reads as the format's own.
func (s *sender) send(op provider.Operation, request *http.Request) (*http.Response, error) {
	if err := s.signer.Sign(request); err != nil {
		return nil, err
	}
	if request.Header["Idempotency-Key"] != nil || request.Header["X-Idempotency-Key"] != nil {
		request.GetBody = nil // With such a header, Go would send the call again unasked if its connection broke.
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		s.signer.Refused()
	}
	if s.provider.Adapter != nil {
		s.provider.Adapter.AdaptReply(op, response)
	}
	return response, nil
}

// checkLacks refuses a request that uses something which a target's cloud lacks.
func checkLacks(target *quota.Target, model string, request *provider.Request) error {
	if feature := target.ProviderFor(model).Lacks(request); feature != "" {
		return handler.Problemf(wire.Invalid, "target %q cannot take %s", target.Name, feature)
	}
	return nil
}

// newAttempt rewrites the caller's request for a target.
func (f *forwarder) newAttempt(
	caller *downstream, agent string, target *quota.Target, changes provider.Changes,
) (*attempt, error) {
	parsed := caller.outbound()
	if err := checkLacks(target, changes.Model, parsed); err != nil { // The call may have been routed by an older policy.
		return nil, err
	}
	to, err := f.senderFor(caller.r.Context(), target, changes.Model)
	if err != nil {
		return nil, err
	}
	query, apiVersion := caller.outboundQuery()
	to.destination.Query, to.destination.Stream = query, parsed.Stream
	to.destination.APIVersion = cmp.Or(to.destination.APIVersion, apiVersion)
	changes.Model = to.destination.Model
	a := &attempt{
		log: f.log, caller: caller, agent: agent, op: parsed.Operation, stream: parsed.Stream,
		target: target, sender: to, key: to.signer.Secret, body: &jsonedit.Body{Text: parsed.Body},
		header: caller.outboundHeader(),
	}
	a.hideUsage = to.provider.Format.Rewrite(parsed, changes, a.body)
	a.adaptToTranslation(changes.Model)
	a.request, err = a.newRequest(caller.r.Context(), caller.r.Method, parsed.Operation)
	if err != nil {
		return nil, misconfigured("the base_url of target %q does not make an address", target.Name)
	}
	if to.provider.Adapter != nil {
		a.omitted = to.provider.Adapter.AdaptRequest(parsed, changes, a.request.Header, a.body)
	}
	a.body.AttachTo(a.request)
	return a, nil
}

// newRequest returns a request to the attempt's target that has the caller's headers, and neither a body nor a key.
func (a *attempt) newRequest(ctx context.Context, method string, op provider.Operation) (*http.Request, error) {
	request, err := a.sender.newRequest(ctx, method, op)
	if err != nil {
		return nil, err
	}
	passHeaders(request.Header, a.header, callerHeaders...)
	// It is the only coding that the gateway can read. An adapter reads plain replies only.
	if acceptsGzip(a.caller.r.Header) && a.sender.provider.Adapter == nil {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	return request, nil
}

// hopHeaders are about one connection, and pass in neither direction.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// callerHeaders say who the caller is, or how it sent its body. No provider gets them.
var callerHeaders = append([]string{"Content-Length", "Expect", "Accept-Encoding"}, provider.AccountHeaders...)

// passHeaders copies all headers but the hop-by-hop ones, the Quorate-* ones, and those in except.
func passHeaders(to, from http.Header, except ...string) {
	dropped := slices.Concat(hopHeaders, except)
	for name := range strings.SplitSeq(strings.Join(from["Connection"], ","), ",") {
		dropped = append(dropped, http.CanonicalHeaderKey(strings.TrimSpace(name)))
	}
	for name, values := range from {
		if !slices.Contains(dropped, name) && !strings.HasPrefix(name, headerPrefix) {
			to[name] = values
		}
	}
}

// passQuery returns the pairs of a query as they came, without the caller's key and the version of the API.
func passQuery(query string) []string {
	return slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return pair == "" || name == "key" || name == "api-key" || name == "access_token" || name == "api-version"
	})
}

func acceptsGzip(header http.Header) bool {
	for coding := range strings.SplitSeq(strings.Join(header["Accept-Encoding"], ","), ",") {
		name, weight, hasWeight := strings.Cut(strings.ReplaceAll(strings.ToLower(coding), " ", ""), ";q=")
		if name == "gzip" {
			return !hasWeight || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
