package cluster

import (
	"context"
	"errors"
	"time"
)

// drainPause is the time between two tries of a draining leader to hand over.
const drainPause = time.Second

var errStopping = errors.New("the node is stopping")

// Drain tells the other nodes that this one is about to stop, and hands over leadership whenever it has it and
// another voter is fit, until ctx ends. The node still stands for election, because its log may be the only one
// that a majority would vote for.
func (n *Node) Drain(ctx context.Context) {
	n.draining.Store(true)
	for ctx.Err() == nil {
		err := n.transferLeadership(n.ctx)
		if err != nil && !errors.Is(err, ErrNotSent) {
			n.quiet.Warn("", "cannot hand over leadership yet", "error", err)
		}
		pause(ctx, drainPause, nil)
	}
}
