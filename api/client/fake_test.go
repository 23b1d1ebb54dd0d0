package client

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/api/wire"
)

// fakeClock passes back-offs at once, and holds other waits until the test ends them.
type fakeClock struct {
	mu       sync.Mutex
	now      time.Time
	backoffs []time.Duration
	silences chan chan time.Time
	renewals chan renewal
}

type renewal struct {
	gap time.Duration
	due chan time.Time
}

func (c *fakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *fakeClock) After(d time.Duration) <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := make(chan time.Time, 1)
	switch {
	case d == patience:
		select {
		case c.silences <- due:
		default:
		}
	case d > maxBackoff:
		c.renewals <- renewal{d, due}
	default:
		c.now = c.now.Add(d)
		c.backoffs = append(c.backoffs, d)
		due <- c.now
	}
	return due
}

// connect returns a client of the nodes, in their order, on a fake clock.
func connect(t *testing.T, nodes ...*fakeNode) (*Client, *fakeClock) {
	t.Helper()
	var config Config
	for _, node := range nodes {
		config.Addrs = append(config.Addrs, node.addr)
	}
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	clock := &fakeClock{silences: make(chan chan time.Time, 1), renewals: make(chan renewal, 16)}
	c.clock = clock
	return c, clock
}

// fakeNode answers its requests from a script, whose last line repeats.
type fakeNode struct {
	addr string
	mu   sync.Mutex
	seen []string // "path body"
}

func newNode(t *testing.T, script ...http.HandlerFunc) *fakeNode {
	node := new(fakeNode)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		node.mu.Lock()
		answer := script[min(len(node.seen), len(script)-1)]
		node.seen = append(node.seen, r.URL.RequestURI()+" "+string(body))
		node.mu.Unlock()
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	node.addr = server.URL
	return node
}

// deadNode has a port that nothing can listen on.
var deadNode = &fakeNode{addr: "127.0.0.1:0"}

func (n *fakeNode) requests() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.seen)
}

func (n *fakeNode) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	if got := n.requests(); !slices.Equal(got, want) {
		t.Errorf("the node got\n%q\nwant\n%q", got, want)
	}
}

func reply[Body any](status int, body Body) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
}

func refuse(status int, code wire.Code) http.HandlerFunc {
	return reply(status, wire.Problem{Status: status, Code: code, Detail: "so says the node"})
}

func results(all ...wire.Result) http.HandlerFunc {
	return reply(http.StatusOK, wire.BatchReply{Results: all})
}

// hang tells arrived of the request, and never answers it.
func hang(arrived func()) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		arrived()
		<-r.Context().Done()
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

var (
	grant     = reply(http.StatusOK, wire.Reservation{ID: "a", State: wire.Started, ExpiresInMillis: 30_000})
	settled   = reply(http.StatusOK, wire.Reservation{ID: "a", State: wire.Settled})
	withdrawn = results(wire.Result{Reservation: &wire.Reservation{ID: "a", State: wire.Released}})
	noQuorum  = refuse(http.StatusServiceUnavailable, wire.NoQuorum)
	unknown   = refuse(http.StatusGatewayTimeout, wire.OutcomeUnknown)
	limited   = refuse(http.StatusTooManyRequests, wire.RateLimited)
)

func wantCode(t *testing.T, err error, code wire.Code) wire.Problem {
	t.Helper()
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok || problem.Code != code {
		t.Fatalf("got error %v; want a problem with code %s", err, code)
	}
	return *problem
}
