package gateway

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

const (
	callerKey   = "sk-of-the-caller"
	providerKey = "sk-of-the-provider"
	prompt      = "Tell nobody about the marmalade"

	chatURL      = "/openai/v1/chat/completions"
	responsesURL = "/openai/v1/responses"
	messagesURL  = "/anthropic/v1/messages"

	// testTimeout bounds the wait for something that should happen at once.
	testTimeout = 20 * time.Second
)

// chat is a body for OpenAI's chat or Anthropic's messages, with some more members.
func chat(model, more string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}]%s}`, model, prompt, more)
}

const streamed = `,"stream":true`

// fixture runs real nodes, each with a gateway on a socket. Requests go to the first node unless they name another.
type fixture struct {
	testing.TB
	nodes    []*node.Service
	configs  []node.Config
	gateways []*Gateway
	urls     []string
	dataDir  string
	log      logBuffer
	client   *http.Client
	// left counts the requests that have ended, or whose caller a server has seen hang up.
	left atomic.Int64
	// clockAhead is added to the nodes' wall clocks, in nanoseconds.
	clockAhead atomic.Int64
}

func open(t testing.TB, policyText string) *fixture {
	t.Helper()
	return openWith(t, 1, Config{}, policyText)
}

func openWith(t testing.TB, size int, cfg Config, policyText string) *fixture {
	t.Helper()
	return openWithKeys(t, size, cfg, policyText, "")
}

// openWithKeys turns keys on, unless adminKey is empty.
func openWithKeys(t testing.TB, size int, cfg Config, policyText, adminKey string) *fixture {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a cluster")
	}
	seed, err := policy.Parse("test.yaml", []byte(policyText))
	check(t, err)
	r := &fixture{TB: t, dataDir: t.TempDir(), client: &http.Client{
		Timeout:       testTimeout,
		Transport:     &http.Transport{DialContext: dialLoopback, DisableCompression: true, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	cfg.Logger = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cfg.Dial = dialLoopback
	if cfg.Getenv == nil {
		cfg.Getenv = variables(nil)
	}
	member := cluster.Config{BootstrapExpect: size}
	member.WallClock = func() time.Time { return time.Now().Add(time.Duration(r.clockAhead.Load())) }
	if size == 1 {
		member.ElectionTimeout = 50 * time.Millisecond
	}
	for i := range size {
		member.Name, member.DataDir = fmt.Sprint("n", i), fmt.Sprint(r.dataDir, "/n", i)
		r.configs = append(r.configs, node.Config{Seed: seed, AdminKey: adminKey, Logger: cfg.Logger, Cluster: member})
		service := r.start(r.configs[i])
		r.nodes = append(r.nodes, service)
		member.Join = append(member.Join, service.Cluster().Members[0].GossipAddr)
	}
	for _, service := range r.nodes {
		eventually(t, "the node is ready", func() bool { return service.Ready(t.Context()) == nil })
		r.serve(New(service, cfg))
	}
	return r
}

// variables returns an environment of some variables, in which each that begins with KEY_ holds providerKey too.
func variables(more map[string]string) func(name string) string {
	return func(name string) string {
		if strings.HasPrefix(name, "KEY_") {
			return providerKey
		}
		return more[name]
	}
}

func (r *fixture) start(cfg node.Config) *node.Service {
	service, err := node.Open(cfg)
	check(r.TB, err)
	r.Cleanup(func() { _ = service.Close() })
	return service
}

// serve puts a gateway on a socket. When the test ends, it checks that the gateway holds nothing.
func (r *fixture) serve(g *Gateway) {
	handler := g.Before(http.NotFoundHandler())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		context.AfterFunc(request.Context(), func() { r.left.Add(1) })
		handler.ServeHTTP(w, request)
	}))
	r.gateways = append(r.gateways, g)
	r.urls = append(r.urls, server.URL)
	r.Cleanup(func() {
		if r.Failed() {
			g.Drain(r.Context()) // It has ended, so this cancels the calls that would outlive their callers.
		}
		server.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), testTimeout)
		defer cancel()
		g.Close(ctx)
		if ctx.Err() != nil || !holdsNoBody(g) {
			r.Error("the gateway has kept a call, a settle or a body")
		}
		log := r.log.String()
		if strings.Contains(log, "refused a settle") || strings.Contains(log, "a gateway call failed") {
			r.Error(log)
		}
	})
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("a test may not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// answer is as much of a reply as came, with the error that ended it.
type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// begin sends a request, and returns when the reply's headers have come. headers has names and values in turn.
func (r *fixture) begin(method, url, body string, headers ...string) *http.Response {
	r.Helper()
	if strings.HasPrefix(url, "/") {
		url = r.urls[0] + url
	}
	request, err := http.NewRequestWithContext(r.Context(), method, url, strings.NewReader(body))
	check(r.TB, err)
	if !slices.Contains(headers, "Authorization") {
		request.Header.Set("Authorization", "Bearer "+callerKey)
	}
	request.Header.Set("Anthropic-Version", "2023-06-01")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	response, err := r.client.Do(request)
	check(r.TB, err)
	return response
}

func (r *fixture) do(method, url, body string, headers ...string) answer {
	r.Helper()
	response := r.begin(method, url, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text), err}
}

func (r *fixture) post(url, body string, headers ...string) answer {
	r.Helper()
	return r.do(http.MethodPost, url, body, headers...)
}

// ok is post for a call that must succeed.
func (r *fixture) ok(url, body string, headers ...string) answer {
	r.Helper()
	a := r.post(url, body, headers...)
	if a.status != http.StatusOK || a.err != nil {
		r.Fatalf("%s: got %+v", url, a)
	}
	return a
}

func (r *fixture) expectRefusal(a answer, status int, code, words string) {
	r.Helper()
	if a.status != status || a.header.Get(errorHeader) != code || !strings.Contains(a.body, words) {
		r.Errorf("got %+v, want %d %s with %q", a, status, code, words)
	}
}

func (r *fixture) submit(op quota.Op) *quota.Reservation {
	r.Helper()
	got, err := r.nodes[0].Calls.Submit(r.Context(), quota.Batch{Ops: []quota.Op{op}})
	check(r.TB, err)
	if refusal := got.Results[0].Refusal; refusal != nil {
		r.Fatal(refusal)
	}
	return got.Results[0].Reservation
}

// queued counts the calls that wait for target a, which has no room, from the queue position in one more refusal.
func (r *fixture) queued() int {
	r.Helper()
	request := &quota.Request{Agent: "other", Route: "a", Start: true}
	batch := quota.Batch{Ops: []quota.Op{{Verb: quota.Reserve, Request: request}}}
	got, err := r.nodes[0].Calls.Submit(r.Context(), batch)
	check(r.TB, err)
	return got.Results[0].Refusal.QueuePosition - 1
}

func (r *fixture) reservations() []quota.Reservation {
	r.Helper()
	page, err := r.nodes[0].Queries.Reservations(r.Context(), quota.Filter{}, "", node.MaxPage)
	check(r.TB, err)
	return page.Reservations
}

// ended waits until no reservation is open, and returns them all in the order in which they ended.
func (r *fixture) ended() (all []quota.Reservation) {
	r.Helper()
	eventually(r.TB, "every call has ended", func() bool {
		all = r.reservations()
		isOpen := func(c quota.Reservation) bool { return c.State != quota.Settled && c.State != quota.Released }
		return !slices.ContainsFunc(all, isOpen)
	})
	slices.SortStableFunc(all, func(a, b quota.Reservation) int { return cmp.Compare(a.Index, b.Index) })
	return all
}

func (r *fixture) last() quota.Reservation {
	r.Helper()
	all := r.ended()
	return all[len(all)-1]
}

// history says how each attempt ended, as "a:error_reply b:ok".
func (r *fixture) history() string {
	r.Helper()
	var words []string
	for _, c := range r.ended() {
		end := string(c.State)
		if c.Usage != nil {
			end = cmp.Or(string(c.Usage.Failure), "ok")
		}
		words = append(words, c.Target+":"+end)
	}
	return strings.Join(words, " ")
}

// logBuffer is a log that is safe for concurrent use.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func script(s mock.Script) []string { return []string{mock.ScriptHeader, s.String()} }

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in %q", part, text)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
