package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

const (
	dialTimeout = 10 * time.Second
	maxKeyBytes = 16 << 10
)

// forwarder makes the requests that go to providers, and owns the connections to them.
type forwarder struct {
	// transport is used without a client, so that no redirect is followed.
	transport   *http.Transport
	log         *slog.Logger
	getenv      func(name string) string
	isOwnSecret func(key string) bool
}

func newForwarder(cfg Config, isOwnSecret func(string) bool) *forwarder {
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	return &forwarder{log: cfg.Logger, getenv: cfg.Getenv, isOwnSecret: isOwnSecret, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: cfg.Dial, TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 512, IdleConnTimeout: 90 * time.Second,
		MaxResponseHeaderBytes: maxHeldBytes, DisableCompression: true,
		// Pings detect a dead HTTP/2 connection, on which many calls would otherwise hang.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}
}

// newAttempt rewrites the caller's request for a target. The host that it goes to comes from the policy alone.
func (f *forwarder) newAttempt(
	caller *downstream, agent string, target *quota.Target, changes provider.Changes,
) (*attempt, error) {
	destination := policy.DestinationOf(target)
	key, err := f.readKey(destination)
	if err != nil {
		f.log.Error("a target's key is missing on this node", "target", target.Name, "error", err)
		return nil, misconfigured("this node has no key for target %q: %v", target.Name, err)
	}
	if changes.Model != "" {
		changes.Model = cmp.Or(target.Upstream.Deployment, changes.Model)
	}
	to, parsed := registry.Lookup(target.Provider), caller.outbound()
	query, apiVersion := caller.outboundQuery()
	a := &attempt{
		transport: f.transport, log: f.log, caller: caller, agent: agent, op: parsed.Operation, stream: parsed.Stream,
		target: target, endpoint: to.Endpoint, key: key, body: &jsonedit.Body{Text: parsed.Body},
		header: caller.outboundHeader(),
		destination: provider.Destination{
			BaseURL: destination.BaseURL, Model: changes.Model, Query: query,
			APIVersion: cmp.Or(target.Upstream.APIVersion, apiVersion),
		},
	}
	a.hideUsage = to.Format.Rewrite(parsed, changes, a.body)
	a.adaptToTranslation(changes.Model)
	a.request, err = a.newRequest(caller.r.Context(), caller.r.Method, parsed.Operation)
	if err != nil {
		return nil, misconfigured("the base_url of target %q does not make an address", target.Name)
	}
	a.body.AttachTo(a.request)
	if a.request.Header["Idempotency-Key"] != nil || a.request.Header["X-Idempotency-Key"] != nil {
		a.request.GetBody = nil // With such a header, Go would send the call again unasked if its connection broke.
	}
	a.sign(a.request)
	return a, nil
}

// newRequest returns a request to the attempt's target that has the caller's headers, and neither a body nor a key.
func (a *attempt) newRequest(ctx context.Context, method string, op provider.Operation) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.endpoint.URL(op, a.destination), nil)
	if err != nil {
		return nil, err
	}
	request.Header["User-Agent"] = nil // Otherwise Go would add its own.
	passHeaders(request.Header, a.header, callerHeaders...)
	if acceptsGzip(a.caller.r.Header) {
		request.Header.Set("Accept-Encoding", "gzip") // It is the only coding that the gateway can read.
	}
	return request, nil
}

func (a *attempt) sign(request *http.Request) {
	if a.key != "" {
		a.endpoint.Sign(request, a.key)
	}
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

// readKey returns the provider's key, or "" for a server that needs none. It reads a file each time, so that the key
// can be rotated.
func (f *forwarder) readKey(to policy.Destination) (key string, err error) {
	source := "the variable " + to.KeyEnv
	switch {
	case to.KeyEnv != "":
		key = f.getenv(to.KeyEnv)
	case to.KeyFile != "":
		source = "the file " + to.KeyFile
		key, err = readKeyFile(to.KeyFile)
	default:
		return "", nil
	}
	key = strings.TrimSpace(strings.TrimPrefix(key, "\ufeff"))
	switch {
	case err != nil:
		return "", err
	case key == "":
		return "", errors.New(source + " is empty or not set")
	case len(key) >= maxKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New(source + " holds more than a key")
	case f.isOwnSecret(key):
		return "", errors.New("the policy names a secret of Quorate's own, which never goes to a provider")
	default:
		return key, nil
	}
}

func readKeyFile(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")} // A pipe would block.
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	key, err := io.ReadAll(io.LimitReader(file, maxKeyBytes))
	return string(key), err
}
