package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/node/scratch"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/quota"
)

const (
	// maxDescriptionBytes bounds a provider's JSON about one stored object, or about a page of them.
	maxDescriptionBytes = 2 << 20
	// defaultMaxSilence stands for the max_call of a target that the policy no longer has.
	defaultMaxSilence = 10 * time.Minute
	// maxOwnSilence keeps a provider that hangs from holding up the polls of other providers for long.
	maxOwnSilence = time.Minute
)

// storageFormat is a format whose API stores objects.
type storageFormat interface {
	provider.Format
	provider.Storage
}

// accountClient sends requests about stored objects to one account at a provider. It needs no caller, never retries,
// and is safe for concurrent use.
type accountClient struct {
	gateway *Gateway
	format  storageFormat
	target  *quota.Target
	agent   string
	scope   requestScope
}

// requestScope is what a caller's request says about where an object is, beyond its account.
type requestScope struct {
	Header     http.Header `json:"header,omitempty"`
	APIVersion string      `json:"api_version,omitempty"`
}

// accountRequest is a request of an accountClient.
type accountRequest struct {
	method, path, query string
	header              http.Header
	// maxSilence, unless it is 0, replaces the target's max_call if it is shorter.
	maxSilence time.Duration
	// length is that of body. It is 0 if there is none, and -1 if it is not known.
	body   io.Reader
	length int64
	// reopen returns the body anew, for a connection that turns out to be stale. It is nil if the body is not at hand.
	reopen func() io.Reader
}

func (r *accountRequest) setBody(spool *scratch.Spool) {
	r.body, r.length, r.reopen = spool.Reader(), spool.Len(), spool.Reader
}

// accountReply is a 2xx reply, whose body must be closed. Reading it fails if the provider is silent for its max_call.
type accountReply struct {
	*http.Response
	attempt  *attempt
	watchdog *time.Timer
	silence  time.Duration
	end      func()
}

func (r *accountReply) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.silence)
	defer r.watchdog.Stop()
	n, err := r.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.attempt.interrupted(err).cause
	}
	return n, err
}

func (r *accountReply) Close() {
	_ = r.Body.Close()
	r.end()
}

// readJSON reads and closes a reply that describes stored objects.
func (r *accountReply) readJSON() (string, error) {
	defer r.Close()
	body, err := io.ReadAll(io.LimitReader(r, maxDescriptionBytes))
	if err == nil && !json.Valid(body) {
		err = upstreamFailed("the reply of target %q %s", r.attempt.target.Name, provider.Foreign)
	}
	return string(body), err
}

// sendFailure is the error of a request that has had no 2xx.
type sendFailure struct {
	*failure
	// wasSent says that the provider may have had the whole request.
	wasSent bool
}

func (f *sendFailure) Unwrap() error { return f.failure }

func (f *sendFailure) Error() string {
	if f.reply != nil {
		return "the provider has answered: " + http.StatusText(f.reply.status)
	}
	return f.cause.Error()
}

// statusOf returns the status of a provider's error, or 0 for any other.
func statusOf(err error) int {
	if failed, ok := errors.AsType[*failure](err); ok && failed.reply != nil {
		return failed.reply.status
	}
	return 0
}

func (c *accountClient) maxSilence() time.Duration {
	return cmp.Or(c.target.MaxCall.Duration(), defaultMaxSilence)
}

// send makes one request, which ends with ctx. It has no deadline but for progress.
func (c *accountClient) send(ctx context.Context, request accountRequest) (*accountReply, error) {
	a, err := c.newAttempt(ctx, request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	reply := &accountReply{attempt: a, silence: min(c.maxSilence(), cmp.Or(request.maxSilence, c.maxSilence()))}
	reply.watchdog = time.AfterFunc(reply.silence, func() { cancel(errSilent) })
	stopWatching := c.gateway.drainer.watch(ctx, cancel, reply.silence)
	reply.end = func() {
		reply.watchdog.Stop()
		stopWatching()
		cancel(nil)
	}
	bytesSent := reply.attachBody(request)

	a.ctx = ctx
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { a.connected.Store(true) }}
	//nolint:bodyclose // The reply's Close does that.
	reply.Response, err = a.sender.send(a.op, a.request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	a.result.connected = a.connected.Load()
	var failed *failure
	switch {
	case err != nil:
		failed = a.interrupted(err)
		reply.end()
	case reply.StatusCode/100 != 2:
		sent := reader.Request{Provider: c.target.Provider}
		failed = a.readError(reply.Response, reader.New(sent, reply.StatusCode, reply.Header))
		reply.Close()
	default:
		return reply, nil
	}
	failed.reading.Isolated = true // The gateway does not try again, so the SDK may.
	return nil, &sendFailure{failed, a.result.connected && bytesSent.Load() >= request.length}
}

// newAttempt returns an attempt that has no caller, and whose request has no body yet.
func (c *accountClient) newAttempt(ctx context.Context, request accountRequest) (*attempt, error) {
	to, err := c.gateway.forwarder.senderFor(ctx, c.target, "")
	if err != nil {
		return nil, err
	}
	to.destination.Query = passQuery(request.query)
	to.destination.APIVersion = cmp.Or(to.destination.APIVersion, c.scope.APIVersion)
	a := &attempt{
		log: c.gateway.cfg.Logger, agent: c.agent, target: c.target, sender: to, key: to.signer.Secret,
		op: provider.Operation{Format: c.format, Path: request.path}, header: request.header,
		caller: &downstream{r: &http.Request{Header: request.header}, held: inflight.FromContext(context.Background())},
	}
	a.request, err = a.newRequest(ctx, request.method, a.op)
	if err != nil {
		return nil, misconfigured("the base_url of target %q does not make an address", c.target.Name)
	}
	return a, nil
}

// open makes a request of the gateway's own.
func (c *accountClient) open(ctx context.Context, access provider.Access, query url.Values) (*accountReply, error) {
	method, path := c.format.Paths().Of(access)
	return c.send(ctx, accountRequest{
		method: method, path: path, query: query.Encode(), header: c.scope.Header, maxSilence: maxOwnSilence,
	})
}

// retrieve returns the provider's JSON about an object.
func (c *accountClient) retrieve(ctx context.Context, kind provider.ObjectKind, id string) (string, error) {
	reply, err := c.open(ctx, provider.Access{Kind: kind, Action: provider.Retrieve, ID: id}, nil)
	if err != nil {
		return "", err
	}
	return reply.readJSON()
}

// list returns the JSON of the account's newest objects after an id, whoever owns them, and whether more follow.
func (c *accountClient) list(ctx context.Context, kind provider.ObjectKind, after string) ([]string, bool, error) {
	reply, err := c.open(ctx, provider.Access{Kind: kind, Action: provider.Enumerate}, c.format.PageQuery(after, maxPage))
	if err != nil {
		return nil, false, err
	}
	page, err := reply.readJSON()
	if err != nil {
		return nil, false, err
	}
	objects, hasMore, isPage := provider.PageObjects(page)
	if !isPage {
		return nil, false, upstreamFailed("the reply of target %q %s", c.target.Name, provider.Foreign)
	}
	return objects, hasMore, nil
}

// attachBody gives the attempt's request its body, and returns the count of the bytes that have been taken from that.
func (r *accountReply) attachBody(request accountRequest) *atomic.Int64 {
	taken, outgoing := new(atomic.Int64), r.attempt.request
	watched := func(source io.Reader) io.ReadCloser {
		return io.NopCloser(&progressReader{source: source, watchdog: r.watchdog, silence: r.silence, bytes: taken})
	}
	if request.length == 0 {
		return taken
	}
	outgoing.Body, outgoing.ContentLength = watched(request.body), request.length
	if request.reopen != nil {
		outgoing.GetBody = func() (io.ReadCloser, error) { return watched(request.reopen()), nil }
	}
	return taken
}

// progressReader is the body of a request. The provider is taken to be alive for as long as it accepts more of it.
type progressReader struct {
	source   io.Reader
	watchdog *time.Timer
	silence  time.Duration
	bytes    *atomic.Int64
}

func (r *progressReader) Read(p []byte) (int, error) {
	r.watchdog.Stop() // The source has a deadline of its own.
	defer r.watchdog.Reset(r.silence)
	n, err := r.source.Read(p)
	r.bytes.Add(int64(n))
	return n, err
}
