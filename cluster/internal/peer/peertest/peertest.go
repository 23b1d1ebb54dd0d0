// Package peertest connects two peer endpoints on loopback, for tests.
package peertest

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/quiet"
)

// The node ids of the two ends.
const (
	Caller   = "caller"
	Answerer = "answerer"
)

// Timeout is one that only a failing test reaches.
func Timeout() time.Duration { return 30 * time.Second }

// Pair starts both endpoints for the length of the test. The result opens a
// connection from Caller, whose other end goes to handle.
func Pair(t testing.TB, stream peer.Stream, handle func(*peer.Conn) error) func(context.Context) (*peer.Conn, error) {
	t.Helper()
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	listen := func(id string) *peer.Endpoint {
		self := func() peer.Identity { return peer.Identity{ClusterID: "cluster", NodeID: id} }
		e, err := peer.Listen(peer.Config{
			Address: "127.0.0.1:0", Self: self, Dial: dial, Timeout: Timeout, Log: quiet.New(slog.New(slog.DiscardHandler)),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(e.Close)
		return e
	}
	caller, answerer := listen(Caller), listen(Answerer)
	answerer.Serve(handle)
	return func(ctx context.Context) (*peer.Conn, error) {
		return caller.Dial(ctx, stream, Answerer, answerer.Addr())
	}
}
