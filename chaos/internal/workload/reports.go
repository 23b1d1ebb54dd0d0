package workload

import (
	"context"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// A false report comes seldom enough that some calls of the bystander begin and end between two of them.
const (
	falseWaitPace = 700 * time.Millisecond
	bystanderPace = 150 * time.Millisecond
)

// reportFalseWaits ends each of its calls with a wait that no other key ever sees.
func (c *client) reportFalseWaits(ctx context.Context) {
	c.callAndReport(ctx, owner, wire.ClassRateLimited)
}

// standBy calls the same target under another key, and always succeeds.
func (c *client) standBy(ctx context.Context) { c.callAndReport(ctx, lender, wire.ClassOK) }

func (c *client) callAndReport(ctx context.Context, agent string, class wire.Class) {
	c.agent = agent
	for c.pause(ctx, c.pace) {
		reserve := c.lastingReserve()
		reserve.Agent, reserve.Start = agent, true
		op, inDoubt := c.insist(ctx, c.anyDoor(), opOf(reserve))
		switch {
		case op.Outcome == history.OK:
			c.sendUntilTaken(ctx, opOf(c.passOn(reserve, class)))
		case inDoubt:
			c.sendUntilTaken(ctx, opOf(notSent(reserve.ID)))
		}
	}
}
