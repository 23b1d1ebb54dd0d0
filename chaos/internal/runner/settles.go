package runner

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/check"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

// settleTimeout is how long the gateways get to commit their last settles.
const settleTimeout = 10 * time.Second

// finishGatewayCalls gives the gateways time to commit their last settles, which follow the replies, and then stops
// the provider. The checkers judge any call that is still open after that.
func (r *run) finishGatewayCalls(ctx context.Context) {
	for _, exit := range r.bed.PastExits() {
		r.record.Exits = append(r.record.Exits, history.Exit{
			Node: exit.Node, At: r.recorder.At(exit.At), Clean: exit.Clean,
		})
	}
	r.record.Batches = r.gateway.Batches()
	defer r.gateway.Close()
	if len(r.bed.UnexpectedExits()) > 0 || withTimeout(ctx, r.bed.AwaitReady) != nil {
		return
	}
	h := &history.History{Run: r.record, Ops: r.recorder.Ops(), Calls: r.recorder.Calls()}
	owed := check.SettlesOwed(h)
	maps.Copy(owed, check.BatchesOwed(h))
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	err := nodes.Await(ctx, func(ctx context.Context) error { return r.findOpenCall(ctx, owed) })
	if err != nil {
		r.logf("  %v", err)
	}
}

// findOpenCall returns an error if a reservation of one of the given runs is still open.
func (r *run) findOpenCall(ctx context.Context, runs map[string]bool) error {
	query := client.ReservationQuery{
		States: []wire.State{wire.Started, wire.Unknown}, Agent: model.GatewayAgentPrefix + "*", Limit: 1000,
	}
	for {
		page, err := r.bed.Nodes[0].Client.Reservations(ctx, query)
		if err != nil {
			return fmt.Errorf("cannot list the gateway's open calls: %w", err)
		}
		for _, open := range page.Reservations {
			if runs[open.Run] {
				return fmt.Errorf("the gateway has not settled call %s", open.Run)
			}
		}
		if page.NextCursor == "" {
			return nil
		}
		query.Cursor = page.NextCursor
	}
}
