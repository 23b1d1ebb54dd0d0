package api

import (
	"net/http"
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/admission"
	"github.com/quorate/quorate/internal/service"
	"github.com/quorate/quorate/quota"
)

func (d *door) allocations(w http.ResponseWriter, r *http.Request) error {
	all, err := d.backend.Allocations(r.Context())
	if err != nil {
		return err
	}
	decisions := showEach(all.Decisions, showDecision)
	slices.Reverse(decisions)
	return writeJSON(w, wire.Allocations{Index: all.Index, At: all.Now.Time(), Limits: showEach(all.Limits, showAllocation), Decisions: decisions})
}

func showAllocation(a service.Allocation) wire.Allocation {
	return wire.Allocation{
		Pool: a.Pool, Limit: string(a.Kind), Unit: unitOf(a.Kind), Meter: string(a.Meter), Of: a.Amount,
		Allowances: showEach(a.Allowances, func(allowance quota.Allowance) wire.Allowance {
			share := a.Shares[allowance.Profile]
			return wire.Allowance{Profile: allowance.Profile, Amount: allowance.Amount, Guaranteed: share.Guaranteed, Burst: share.Burst}
		}),
	}
}

func showDecision(d fsm.Decision) wire.Decision {
	shown := wire.Decision{
		Index: d.Index, Term: d.Term, At: d.At.Time(), Pool: d.Limit.Pool, Limit: string(d.Limit.Kind), Reason: d.Reason,
		Gave: []wire.Change{}, Gained: []wire.Change{}, Kept: []wire.Change{}, // never null
	}
	for _, c := range d.Changes {
		switch change := (wire.Change{Profile: c.Profile, From: c.From, To: c.To, Demand: c.Demand}); {
		case c.To < c.From:
			shown.Gave = append(shown.Gave, change)
		case c.To > c.From:
			shown.Gained = append(shown.Gained, change)
		default:
			shown.Kept = append(shown.Kept, change)
		}
	}
	return shown
}

func (d *door) backpressure(w http.ResponseWriter, r *http.Request) error {
	queues, err := d.backend.Backpressure(r.Context(), r.URL.Query().Get("pool"))
	if err != nil {
		return err
	}
	pressure := slices.ContainsFunc(queues, func(q admission.PoolQueue) bool { return q.Pressure })
	return writeJSON(w, wire.Backpressure{Pressure: pressure, Pools: showEach(queues, showQueue)})
}

func showQueue(q admission.PoolQueue) wire.PoolQueue {
	return wire.PoolQueue{
		Name: q.Pool, Pressure: q.Pressure, Waiting: q.Waiting, OldestMillis: int64(q.Oldest),
		Max: q.Bounds.Max, High: q.Bounds.High, Low: q.Bounds.Low,
	}
}
