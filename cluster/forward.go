package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/quorate/quorate/cluster/internal/calls"
	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/wire"
)

// What one node can ask of another.
const (
	methodReport = calls.Probe + iota
	methodForward
	methodReadIndex
	methodChangeMembers
)

var (
	errNoLeader  = errors.New("no leader is known")
	errNotLeader = errors.New("this node is not the leader")
	errNotReady  = errors.New("the node that was asked is not ready to lead")
)

// Forward makes one attempt to have the leader's Serve answer request, also when
// this node is the leader. Request and reply are each at most 8 MiB. It returns
// promptly when ctx ends or the known leader changes. The error wraps [ErrNotSent]
// or [ErrOutcomeUnknown].
func (n *Node) Forward(ctx context.Context, request []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	if len(request) > calls.MaxPayloadBytes {
		return nil, fmt.Errorf("%w: a request of %d bytes passes the limit of %d", ErrNotSent, len(request), calls.MaxPayloadBytes)
	}
	v := n.views.current.Load()
	if v.term != nil {
		return v.term.serve(ctx, request)
	}
	return n.callLeader(ctx, v, methodForward, request)
}

// CatchUp makes one attempt to bring the local Machine up to date. On success it
// has applied an entry that the leader pulled after the call began, so a read that
// follows is linearizable. Concurrent calls share entries. A read changes nothing,
// so the error always wraps [ErrNotSent].
func (n *Node) CatchUp(ctx context.Context) error {
	err := n.catchUp(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ErrNotSent, ctx.Err())
	case errors.Is(err, ErrNotSent):
		return err
	default:
		return fmt.Errorf("%w: no proof of leadership (%s)", ErrNotSent, err.Error())
	}
}

func (n *Node) catchUp(ctx context.Context) error {
	v := n.views.current.Load()
	if v.term != nil {
		_, err := v.term.readIndex(ctx)
		return err
	}
	reply, err := n.callLeader(ctx, v, methodReadIndex, nil)
	if err != nil {
		return err
	}
	d := wire.NewDecoder(reply)
	epoch, index := d.Uint(), d.Uint()
	if err := d.Finish(); err != nil {
		return err
	}
	n.transport.LearnCommit(ctx, epoch, index)
	return n.applier.await(ctx, v, index)
}

func (n *Node) callLeader(ctx context.Context, v *view, method calls.Method, request []byte) ([]byte, error) {
	client, err := n.leaderClient(v)
	if err != nil {
		return nil, err
	}
	return client.Call(ctx, v.changed, method, request)
}

func (n *Node) leaderClient(v *view) (*calls.Client, error) {
	if err := n.excluded(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	switch v.leader {
	case "":
		return nil, fmt.Errorf("%w: %w", ErrNotSent, errNoLeader)
	case n.self.ID:
		return nil, fmt.Errorf("%w: %w", ErrNotSent, errNotReady)
	}
	client := n.roster.client(v.leader)
	if client == nil {
		return nil, fmt.Errorf("%w: not connected to the leader, %s", ErrNotSent, n.nameOf(v.leader))
	}
	return client, nil
}

// serveConn is the other end of every peer connection.
func (n *Node) serveConn(conn *peer.Conn) error {
	if conn.Stream == peer.Raft {
		return n.transport.Serve(conn)
	}
	return calls.Serve(conn, func(ctx context.Context, method calls.Method, request []byte) ([]byte, error) {
		if method == methodReport {
			return json.Marshal(n.report())
		}
		// The handshake lets fresh nodes in, but only to exchange reports.
		if conn.Remote.ClusterID == "" || conn.Remote.ClusterID != n.identity().ClusterID {
			return nil, fmt.Errorf("%w: the caller has not joined this cluster", ErrNotSent)
		}
		return n.serveAsLeader(ctx, method, request)
	})
}

// serveAsLeader never passes a request on, so none can go round in a circle.
func (n *Node) serveAsLeader(ctx context.Context, method calls.Method, request []byte) ([]byte, error) {
	v := n.views.current.Load()
	if v.term == nil && v.epoch != 0 && v.pauses == 0 {
		// It has just been elected. Its followers would only back off, and come late.
		pause(ctx, n.electionTimeout(), v.changed)
		v = n.views.current.Load()
	}
	t := v.term
	if t == nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, errNotReady)
	}
	switch method {
	case methodForward:
		return t.serve(ctx, request)
	case methodChangeMembers:
		return n.serveChange(ctx, request)
	case methodReadIndex:
		index, err := t.readIndex(ctx)
		return wire.AppendUints(nil, t.epoch, index), err
	default:
		return nil, fmt.Errorf("%w: %s does not know method %d", ErrNotSent, n.self.Name, method)
	}
}
