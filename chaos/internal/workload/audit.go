package workload

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// auditAttempts bounds each read of the audit, should ctx have no deadline.
const auditAttempts = 50

// Audit brings every halted target back. It then records each node's headroom and allocations, the usage,
// every reservation, and the policy. Those two come last because they show what an unanswered request
// cannot have done before it.
func (w *Workload) Audit(ctx context.Context, rec *history.Recorder) error {
	c := w.newClient(0, model.AuditLane, rec)
	defer c.close()
	for _, ward := range model.Wards() {
		c.ownKey = w.keyOfWard(ward)
		for _, target := range model.TrioOf(ward.Lane) {
			c.revive(ctx, target)
		}
	}
	c.ownKey = ""
	for _, d := range c.openDoors() {
		for _, kind := range []string{history.KindHeadroom, history.KindAllocations} {
			if _, err := c.read(ctx, d, history.Op{Kind: kind}); err != nil {
				return err
			}
		}
	}
	d := oneOf(c, c.openDoors()...)
	if _, err := c.read(ctx, d, history.Op{Kind: history.KindUsage}); err != nil {
		return err
	}
	for cursor, more := "", true; more; more = cursor != "" {
		op, err := c.read(ctx, d, history.Op{Kind: history.KindList, Cursor: cursor})
		if err != nil {
			return err
		}
		cursor = op.Page.NextCursor
	}
	_, err := c.read(ctx, d, history.Op{Kind: history.KindGetPolicy})
	return err
}

// revive makes two good calls on a target, of which the first may be a probe. Whether it got them
// is for the checkers.
func (c *client) revive(ctx context.Context, target string) {
	for range 2 {
		reserve := c.lastingReserve()
		reserve.Route, reserve.Start = target, true
		if _, err := c.read(ctx, c.anyDoor(), opOf(reserve)); err != nil {
			return
		}
		if _, err := c.read(ctx, c.anyDoor(), opOf(c.passOn(reserve, wire.ClassOK))); err != nil {
			return
		}
	}
}

// read repeats a request on one door until it succeeds.
func (c *client) read(ctx context.Context, d *door, request history.Op) (history.Op, error) {
	for attempt := 1; ; attempt++ {
		op := c.send(ctx, d, request, requestTimeout)
		if op.Outcome == history.OK {
			return op, nil
		}
		if attempt == auditAttempts || !c.pause(ctx, retryPace) {
			why := op.Error + op.Garbled
			if op.Problem != nil {
				why = op.Problem.Error()
			}
			return op, fmt.Errorf("the audit got no %s from %s: %s", op.Kind, d.Name, why)
		}
	}
}
