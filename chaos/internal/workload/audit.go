package workload

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// auditAttempts bounds each read of the audit, should ctx have no deadline.
const auditAttempts = 50

// Audit records each node's headroom and allocations, then every reservation, then the policy. Those
// two come last because they show what an unanswered request cannot have done before it.
func (w *Workload) Audit(ctx context.Context, doors []Door, rec *history.Recorder) error {
	c := w.newClient(0, model.AuditLane, watch(doors), rec)
	defer c.close()
	for _, d := range c.doors {
		for _, kind := range []string{history.KindHeadroom, history.KindAllocations} {
			if _, err := c.read(ctx, d, history.Op{Kind: kind}); err != nil {
				return err
			}
		}
	}
	d := c.doors[c.rand.IntN(len(c.doors))]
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
