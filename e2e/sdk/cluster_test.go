package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/cmd/quorate/server"
	"github.com/quorate/quorate/gateway"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/mock"
)

const (
	// timeout bounds each wait for something that should happen at once.
	timeout = 20 * time.Second
	// keyVariable is the environment variable that holds providerKey.
	keyVariable = "PROVIDER_KEY"
)

var awsKey = mock.AWSKey{ID: "ASIAMADEUP", Secret: "made-up-secret", SessionToken: "made-up-session"}

// environment is all that the gateways see of one.
var environment = map[string]string{
	keyVariable:         providerKey,
	"AWS_ACCESS_KEY_ID": awsKey.ID, "AWS_SECRET_ACCESS_KEY": awsKey.Secret, "AWS_SESSION_TOKEN": awsKey.SessionToken,
}

// testCluster is a set of real nodes, each of which serves the API and the gateway on loopback.
type testCluster struct {
	t      *testing.T
	urls   []string
	client *client.Client
}

// startCluster returns once every node is ready. The nodes stop when the test ends.
func startCluster(t *testing.T, size int, policyText string) *testCluster {
	t.Helper()
	return startClusterWithKeys(t, size, policyText, "")
}

// startClusterWithKeys is startCluster with keys on, unless adminKey is empty.
func startClusterWithKeys(t *testing.T, size int, policyText, adminKey string) *testCluster {
	t.Helper()
	seed, err := policy.Parse("test.yaml", []byte(policyText))
	check(t, err)
	config := node.Config{Seed: seed, AdminKey: adminKey, Logger: slog.New(slog.DiscardHandler)}
	config.Cluster = cluster.Config{BootstrapExpect: size}
	if size == 1 {
		config.Cluster.ElectionTimeout = 50 * time.Millisecond
	}

	c := &testCluster{t: t}
	var readiness []func(context.Context) error
	for i := range size {
		config.Cluster.Name = fmt.Sprint("n", i)
		config.Cluster.DataDir = t.TempDir()
		n, err := node.Open(config)
		check(t, err)
		t.Cleanup(func() { _ = n.Close() })
		config.Cluster.Join = append(config.Cluster.Join, n.Cluster().Members[0].GossipAddr)
		readiness = append(readiness, n.Ready)

		getenv := func(name string) string { return environment[name] }
		httpServer := server.New(n, server.Config{Gateway: gateway.Config{Dial: dialLoopback, Getenv: getenv}})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		go func() { _ = httpServer.Serve(listener) }() // If this ends early, the test's calls fail.
		t.Cleanup(func() { httpServer.Close(0) })
		c.urls = append(c.urls, "http://"+listener.Addr().String())
	}
	for _, ready := range readiness {
		eventually(t, "the node is ready", func() bool { return ready(t.Context()) == nil })
	}
	c.client = must(client.New(client.Config{Addrs: c.urls, Key: adminKey}))
	t.Cleanup(c.client.Close)
	return c
}

// ended waits until no reservation is open, and returns them all.
func (c *testCluster) ended() (all []wire.Reservation) {
	c.t.Helper()
	isOpen := func(r wire.Reservation) bool { return r.State != wire.Settled && r.State != wire.Released }
	eventually(c.t, "every call has ended", func() bool {
		all = must(c.client.Reservations(c.t.Context(), client.ReservationQuery{Limit: 1000})).Reservations
		return !slices.ContainsFunc(all, isOpen)
	})
	return all
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("a test may not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
