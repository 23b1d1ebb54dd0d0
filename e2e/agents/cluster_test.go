package agents

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
)

const (
	clusterSize = 3
	waitTimeout = time.Minute
)

// clustersStarted gives each cluster a loopback address of its own, on which every port is free.
var clustersStarted atomic.Int32

// A cluster is three processes of the real binary, behind a load balancer that takes them in turn.
type cluster struct {
	url   string // the load balancer's URL
	nodes []*url.URL
	api   *client.Client

	mu    sync.Mutex
	calls []call
	// onArrival runs before a POST goes to its node, and onRefusal before a client is given a 429. Both may be nil.
	onArrival, onRefusal func()
}

// A call is a POST as the client sent it, and how a node answered.
type call struct {
	path    string
	header  http.Header
	body    []byte
	node    string
	status  int
	model   string // the one that the answer names
	arrived time.Time
	// retryAfter is the wait that the answer asked for, or 0.
	retryAfter time.Duration
}

func startCluster(t *testing.T, policy string, env []string) *cluster {
	t.Helper()
	dir, host := t.TempDir(), fmt.Sprintf("127.0.1.%d", clustersStarted.Add(1))
	policyFile := filepath.Join(dir, "quorate.yaml")
	must(t, os.WriteFile(policyFile, []byte(policy), 0o600))
	address := func(node, port int) string { return fmt.Sprintf("%s:74%d%d", host, node, port) }

	c := &cluster{}
	for i := range clusterSize {
		name := fmt.Sprint("n", i+1)
		startNode(t, env, "--name", name, "--data-dir", filepath.Join(dir, name), "--policy", policyFile,
			"--bootstrap-expect", fmt.Sprint(clusterSize), "--join", address(0, 2)+","+address(1, 2),
			"--listen", address(i, 0), "--peer-listen", address(i, 1), "--gossip-listen", address(i, 2))
		c.nodes = append(c.nodes, &url.URL{Scheme: "http", Host: address(i, 0)})
	}
	for _, node := range c.nodes {
		api, err := client.New(client.Config{Addrs: []string{node.String()}})
		must(t, err)
		t.Cleanup(api.Close)
		eventually(t, func() error { return api.Ready(t.Context()) })
		c.api = api
	}
	balancer := httptest.NewServer(http.HandlerFunc(c.forward))
	t.Cleanup(balancer.Close)
	c.url = balancer.URL
	return c
}

func startNode(t *testing.T, env []string, flags ...string) {
	t.Helper()
	var log bytes.Buffer
	node := exec.CommandContext(t.Context(), *binary, append([]string{"serve"}, flags...)...)
	node.Env = env
	node.Stdout, node.Stderr = &log, &log
	must(t, node.Start())
	t.Cleanup(func() {
		_ = node.Wait() // The end of the test's context has killed the node.
		if t.Failed() {
			t.Logf("%s:\n%s", strings.Join(flags[:2], " "), &log)
		}
	})
}

func (c *cluster) forward(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	c.mu.Lock()
	index := len(c.calls)
	node := c.nodes[index%clusterSize]
	if r.Method == http.MethodPost {
		if c.onArrival != nil {
			c.onArrival()
		}
		c.calls = append(c.calls, call{
			path: r.RequestURI, header: r.Header.Clone(), body: body, node: node.Host, arrived: time.Now(),
		})
	}
	c.mu.Unlock()

	proxy := httputil.NewSingleHostReverseProxy(node)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if r.Method == http.MethodPost {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.calls[index].status = reply.StatusCode
			c.calls[index].model = reply.Header.Get("Quorate-Model")
			c.calls[index].retryAfter, _ = time.ParseDuration(reply.Header.Get("Retry-After-Ms") + "ms")
			if reply.StatusCode == http.StatusTooManyRequests && c.onRefusal != nil {
				c.onRefusal()
			}
		}
		return nil
	}
	proxy.ServeHTTP(w, r)
}

// holdUntilFirstRefusal reserves all of both accounts' input quota, and releases it at the first 429.
func (c *cluster) holdUntilFirstRefusal(t *testing.T, s scenario) {
	t.Helper()
	for _, name := range accountNames {
		_, err := c.api.Reserve(t.Context(), wire.ReserveRequest{
			ID: name, Agent: s.client.agent, Route: name + "-" + s.client.models[0], InputTokens: new(s.inputTPM()),
			TTLMillis: clientTimeout.Milliseconds(),
		})
		must(t, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRefusal = sync.OnceFunc(func() {
		for _, name := range accountNames {
			if _, err := c.api.Release(t.Context(), name); err != nil {
				t.Error(err)
			}
		}
	})
}

func (c *cluster) received() []call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// eventually fails the test with the last error, unless try succeeds in time.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatal(err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
