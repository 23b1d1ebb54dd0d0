package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/admission"
	"github.com/quorate/quorate/quota"
)

const defaultPageSize = 100

type ledgerHandler struct{ queries *node.Queries }

func (h ledgerHandler) reservation(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	answer, err := h.queries.Reservation(r.Context(), id)
	if err != nil {
		return err
	}
	return writeResult(w, wireResult(answer.Results[0], id, answer.Now))
}

func (h ledgerHandler) reservations(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	filter := quota.Filter{Agent: query.Get("agent"), Pool: query.Get("pool"), Run: query.Get("run")}
	limit, jobs := defaultPageSize, "false"
	err := cmp.Or(
		queryParameter(query, "jobs", func(text string) error { return parseChoice(&jobs, text, "true", "false") }),
		queryParameter(query, "state", func(list string) error { return parseStates(&filter.States, list) }),
		queryLabels(query, &filter.Labels),
		queryCount(query, "limit", &limit, node.MaxPage),
	)
	if err != nil {
		return err
	}
	filter.Jobs = jobs == "true"
	page, err := h.queries.Reservations(r.Context(), filter, query.Get("cursor"), limit)
	if err != nil {
		return err
	}
	toWire := func(r quota.Reservation) wire.Reservation { return wireReservation(&r, page.Now) }
	return writeJSON(w, wire.ReservationPage{
		Index: page.Index, Reservations: convert.Map(page.Reservations, toWire), NextCursor: page.Next,
	})
}

// parseStates reads a comma-separated list, in which "open" stands for all three open states.
func parseStates(into *[]quota.State, list string) error {
	const open = quota.State(wire.Open)
	err := parseChoices(into, list,
		open, quota.Reserved, quota.Started, quota.Unknown, quota.Settled, quota.Released, quota.Expired)
	if i := slices.Index(*into, open); i >= 0 {
		*into = slices.Replace(*into, i, i+1, quota.Reserved, quota.Started, quota.Unknown)
	}
	slices.Sort(*into)
	*into = slices.Compact(*into)
	return err
}

func (h ledgerHandler) headroom(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	consistency := cmp.Or(query.Get("consistency"), "linearizable")
	if err := parseChoice(&consistency, consistency, "linearizable", "stale"); err != nil {
		return invalidField("consistency", err)
	}
	stale := consistency == "stale"
	if stale {
		if err := acquireCPU(r.Context()); err != nil {
			return err
		}
	}
	left, err := h.queries.Headroom(r.Context(), query.Get("pool"), stale)
	if err != nil {
		return err
	}
	reply := wire.Headroom{Index: left.Index, At: left.Now.Time(), Pools: convert.Map(left.Pools, convert.Pool)}
	if stale {
		reply.AgeMillis = new(left.Age.Milliseconds())
	}
	return writeJSON(w, reply)
}

func (h ledgerHandler) targets(w http.ResponseWriter, r *http.Request) error {
	health, err := h.queries.Health(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, wire.Targets{
		Index: health.Index, At: health.Now.Time(), Targets: convert.Map(health.Targets, convert.Target),
		Limits: convert.Map(health.Limits, convert.MovedLimit), Pauses: convert.Map(health.Pauses, convert.Pause),
	})
}

func (h ledgerHandler) allocations(w http.ResponseWriter, r *http.Request) error {
	all, err := h.queries.Allocations(r.Context())
	if err != nil {
		return err
	}
	decisions := convert.Map(all.Decisions, convert.Decision)
	slices.Reverse(decisions)
	return writeJSON(w, wire.Allocations{
		Index: all.Index, At: all.Now.Time(), Limits: convert.Map(all.Limits, wireAllocation), Decisions: decisions,
	})
}

func wireAllocation(a node.Allocation) wire.Allocation {
	return wire.Allocation{
		Pool: a.Pool, Limit: string(a.Kind), Unit: convert.Unit(a.Kind), Meter: string(a.Meter), Of: a.Amount,
		Allowances: convert.Map(a.Allowances, func(own quota.Allowance) wire.Allowance {
			share := a.Shares[own.Profile]
			return wire.Allowance{Profile: own.Profile, Amount: own.Amount, Guaranteed: share.Guaranteed, Burst: share.Burst}
		}),
	}
}

func (h ledgerHandler) backpressure(w http.ResponseWriter, r *http.Request) error {
	queues, err := h.queries.Backpressure(r.Context(), r.URL.Query().Get("pool"))
	if err != nil {
		return err
	}
	anyPressure := slices.ContainsFunc(queues, func(q admission.PoolQueue) bool { return q.Backpressure })
	return writeJSON(w, wire.Backpressure{Pressure: anyPressure, Pools: convert.Map(queues, convert.Queue)})
}
