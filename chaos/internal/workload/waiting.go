package workload

import (
	"context"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// waitMillis is short enough that many waits run out, and long enough that some span a failover.
var waitMillis = span{100, 900}

// ask is insist for a request that may wait. Some waiters get a twin with a deadline of its own,
// whose answer the caller ignores: one of the two joins the other in the queue.
func (c *caller) ask(ctx context.Context, d *door, request history.Op) (op history.Op, inDoubt bool) {
	canWait := request.Kind == string(wire.Reserve) || request.Kind == string(wire.Start) || request.Kind == history.KindAtomic
	if !canWait || !c.chance(c.habit.waits) {
		return c.insist(ctx, d, request)
	}
	request.WaitMillis = c.within(waitMillis)
	if !c.chance(20) {
		return c.insist(ctx, d, request)
	}
	twin := request
	twin.WaitMillis = c.within(waitMillis)
	send, outcome := c.aside(c.anyDoor(), twin), make(chan history.Outcome)
	go func() { outcome <- send(ctx).Outcome }()
	op, inDoubt = c.insist(ctx, d, request)
	ofTwin := <-outcome
	return op, inDoubt || ofTwin == history.OK || ofTwin == history.Unknown
}
