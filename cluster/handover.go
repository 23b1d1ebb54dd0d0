package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

var errNoSuccessor = errors.New("no other voter is fit to lead")

// transferLeadership ends this node's [Term] and has another voter elected. It must
// be called on the leader, and gives up after a few seconds. If it fails and the
// node still leads, a new Term begins.
func (n *Node) transferLeadership(ctx context.Context) error {
	if n.views.current.Load().epoch == 0 {
		return fmt.Errorf("%w: %w", ErrNotSent, errNotLeader)
	}
	if len(n.survey().successors()) == 0 {
		return fmt.Errorf("%w: %w", ErrNotSent, errNoSuccessor)
	}
	return n.transfer(ctx, "")
}

// transfer hands over to one voter, or if to is empty to any.
func (n *Node) transfer(ctx context.Context, to string) error {
	ctx, cancel := context.WithTimeout(ctx, n.peerTimeout())
	defer cancel()
	n.views.update(func(v *view) { v.pauses++ })
	defer n.views.update(func(v *view) { v.pauses-- })
	if err := n.handOver(ctx, to); err != nil {
		return fmt.Errorf("transfer leadership: %w", err)
	}
	if leader := n.views.current.Load().leader; to != "" && leader != to {
		return fmt.Errorf("transfer leadership: %s did not win the election", n.nameOf(to))
	}
	return nil
}

// handOver waits for the paused Term to end, and asks a follower that has the whole
// log to stand for election. Raft's own transfer is never used: interrupted, it can
// leave a flag set that makes this node refuse all work whenever it leads again
// (hashicorp/raft#696).
func (n *Node) handOver(ctx context.Context, to string) error {
	select {
	case n.office <- struct{}{}:
		defer func() { <-n.office }()
	case <-ctx.Done():
		return fmt.Errorf("entries are still in flight: %w", ctx.Err())
	}
	epoch := n.views.current.Load().epoch
	var asked []string
	for n.leadsIn(epoch) {
		candidates := keep(n.survey().successors(), func(id string) bool { return (to == "" || id == to) && !slices.Contains(asked, id) })
		if len(candidates) == 0 {
			return errNoSuccessor
		}
		i := slices.IndexFunc(candidates, func(id string) bool {
			return n.transport.Matched(raft.ServerID(id), epoch) >= n.raft.LastIndex()
		})
		if i >= 0 {
			asked = append(asked, candidates[i])
			if n.askToStand(ctx, candidates[i]) == nil {
				return n.awaitSuccessor(ctx)
			}
		}
		if !pause(ctx, pollPause, nil) {
			return fmt.Errorf("no follower was ready in time: %w", ctx.Err())
		}
	}
	return errNotLeader
}

func (n *Node) askToStand(ctx context.Context, id string) error {
	answer := make(chan error, 1)
	// The call has a timeout of its own, and ends at once when the node stops.
	go func() { answer <- n.transport.TimeoutNow(raft.ServerID(id), raft.ServerAddress(id), nil, nil) }()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitSuccessor keeps a stopping node's vote available until it has been used.
func (n *Node) awaitSuccessor(ctx context.Context) error {
	for {
		v := n.views.current.Load()
		if v.leader != "" && v.leader != n.self.ID {
			return nil
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
			return fmt.Errorf("no other node was elected in time: %w", ctx.Err())
		}
	}
}
