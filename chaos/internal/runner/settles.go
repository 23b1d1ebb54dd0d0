package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/check"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

// settlePatience is how long a settle may still be missing from a ledger that answers.
const settlePatience = 10 * time.Second

// finishGatewayCalls closes the provider's account, and gives the gateways time to commit their last settles,
// which follow the replies. What is still open after that is for the checkers.
func (r *run) finishGatewayCalls(ctx context.Context) {
	for _, exit := range r.rig.PastExits() {
		r.record.Exits = append(r.record.Exits, history.Exit{Node: exit.Node, At: r.recorder.At(exit.At), Clean: exit.Clean})
	}
	defer r.gateway.Close()
	if len(r.rig.Exits()) > 0 || patiently(ctx, r.rig.AwaitReady) != nil {
		return
	}
	owed := check.SettlesOwed(&history.History{Run: r.record, Ops: r.recorder.Ops(), Calls: r.recorder.Calls()})
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	err := nodes.Await(ctx, func(ctx context.Context) error { return r.findOpenCall(ctx, owed) })
	if err != nil {
		r.tell("  %v", err)
	}
}

// findOpenCall returns an error unless the ledger has ended every reservation of some runs.
func (r *run) findOpenCall(ctx context.Context, runs map[string]bool) error {
	query := client.ReservationQuery{
		States: []wire.State{wire.Started, wire.Unknown}, Agent: model.GatewayAgentPrefix + "*", Limit: 1000,
	}
	for {
		page, err := r.rig.Nodes[0].Client.Reservations(ctx, query)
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
