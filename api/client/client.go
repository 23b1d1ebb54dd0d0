package client

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	defaultRetryFor = 10 * time.Second
	maxIdlePerNode  = 256
	// idleTimeout is below the server's, so that a request never meets a closing connection.
	idleTimeout = 90 * time.Second
)

// Config says how to reach a cluster. Only Addrs is required.
type Config struct {
	// Addrs are the nodes' URLs, such as "http://127.0.0.1:7400". The scheme defaults to http.
	Addrs []string
	// RetryFor is how long after a call begins another pass over the nodes may start. It defaults
	// to 10 s. If it is negative, each node is tried once. For a call that has queued for some time,
	// it counts again from when its node fails.
	RetryFor time.Duration
	// Transport carries the requests. By default the client keeps its own connections.
	Transport http.RoundTripper
}

// Client calls whichever node answers. It is safe for concurrent use.
type Client struct {
	nodes     []string
	pulses    []*pulse     // by node
	preferred atomic.Int64 // the node to ask first
	retryFor  time.Duration
	http      *http.Client
	clock     clock
}

// New checks the addresses and returns a client. It does not connect.
func New(config Config) (*Client, error) {
	if len(config.Addrs) == 0 {
		return nil, errors.New("no address given: name at least one node, such as http://127.0.0.1:7400")
	}
	c := &Client{
		retryFor: cmp.Or(config.RetryFor, defaultRetryFor),
		clock:    systemClock{},
		http: &http.Client{
			Transport: config.Transport,
			// Nodes never redirect, and following one would turn a POST into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if config.Transport == nil {
		c.http.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: maxIdlePerNode,
			IdleConnTimeout:     idleTimeout,
			TLSHandshakeTimeout: attemptTimeout,
		}
	}
	for _, addr := range config.Addrs {
		node, err := baseURL(addr)
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, node)
		c.pulses = append(c.pulses, &pulse{client: c, node: node})
	}
	return c, nil
}

// Close drops the client's idle connections. Calls under way carry on.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func baseURL(addr string) (string, error) {
	full := strings.TrimSpace(addr)
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(full, "?#,") {
		return "", fmt.Errorf("%q is not a node's address: write it like http://127.0.0.1:7400", addr)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// clock lets tests decide when a wait ends.
type clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

type systemClock struct{}

func (systemClock) Now() time.Time                         { return time.Now() }
func (systemClock) After(d time.Duration) <-chan time.Time { return time.After(d) }
