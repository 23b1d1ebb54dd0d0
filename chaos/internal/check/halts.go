package check

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sort"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// wardEvent is an event of a ward that happened at some instant of a span of real time.
type wardEvent struct {
	model.HaltEvent
	from, until history.Time
}

// haltsHold looks for an order of each ward's grants, refusals and endings that real time, ledger
// time and the rules of halts allow.
func haltsHold(e *evidence, timeout time.Duration) Finding {
	f := Finding{Check: "pauses, breakers and probes hold", Result: Undecided}
	if e.listedAt == never {
		f.Detail = "without the final list, the history does not say which calls were granted and settled"
		return f
	}
	log, deadline, count := datesOf(e), time.Now().Add(timeout), 0
	for _, ward := range model.Wards() {
		events, err := wardEventsOf(e, ward, log)
		if err != nil {
			f.Result, f.Detail = Invalid, err.Error()
			return f
		}
		count += len(events)
		if f.Result, f.Detail = searchWard(model.NewHalts(e.policy, ward), events, time.Until(deadline)); f.Result != Valid {
			f.Detail = "in lane " + ward.Lane + ", " + f.Detail
			return f
		}
	}
	f.Detail = fmt.Sprintf("%d grants, refusals and endings have an order that their halts allow", count)
	return f
}

// wardOf returns the ward that a route or a target belongs to, or the zero Ward.
func wardOf(route string) model.Ward {
	for _, ward := range model.Wards() {
		if trio := model.TrioOf(ward.Lane); route == ward.Lane || slices.Contains(trio[:], route) {
			return ward
		}
	}
	return model.Ward{}
}

// wardEventsOf needs no unknown outcomes, because the final list tells what became of each request.
func wardEventsOf(e *evidence, ward model.Ward, log dates) (events []wardEvent, err error) {
	// pinsHold keeps a pinned session to one target, so here its calls ask for just that.
	homes := pinnedHomes(e)
	routeOf := func(r history.Request) string { return cmp.Or(homes[r.Session], r.Route) }
	waiters := slices.DeleteFunc(slices.Clone(e.Ops), func(op history.Op) bool { return op.Lane != ward.Lane || op.WaitMillis == 0 })
	for _, t := range e.trails {
		for _, a := range t.attempts {
			if p := a.Problem; p != nil && wardOf(a.Route) == ward && p.Status == http.StatusTooManyRequests && p.QueuePosition == 0 && p.Code != wire.QueueFull {
				after, _ := e.stamps.before(a.op.Call)
				events = append(events, wardEvent{model.Denied{ID: t.id, Route: routeOf(a.Request), Problem: p, After: after}, a.op.Call, a.op.Return})
			}
		}
		s, ok := t.sighting(granted)
		if !ok || wardOf(t.reserve.Route) != ward {
			continue
		}
		if wardOf(s.Target) != ward || s.Target == ward.Lane {
			return nil, fmt.Errorf("%v saw %s on %s, which is no target of %s", s.op, t.id, s.Target, t.reserve.Route)
		}
		at := e.onRunClock(s.GrantedAt)
		grant := e.happened(t.firstAsked(reserves), s.op.Return, at)
		crowded := slices.ContainsFunc(waiters, func(op history.Op) bool { return crowds(op, t.id, grant) })
		applied, _ := e.stamps.before(t.firstAsked(reserves))
		grant.HaltEvent = model.Granted{ID: t.id, Route: routeOf(t.reserve), Target: s.Target, At: at, Applied: applied, Crowded: crowded}
		events = append(events, grant)
		// A cluster that forgot the call shows its end with no target, or another, so the grant's counts.
		if request, last := t.ending(); request.ID != "" {
			when := log.of(last.Index)
			when.Earliest, when.Latest = max(when.Earliest, at), min(when.Latest, last.op.Return+maxLead)
			end := e.happened(t.firstAsked(func(r history.Request) bool { return r == request }), last.op.Return, when.Latest)
			end.HaltEvent = model.Ended{Request: request, Target: s.Target, GrantedAt: at, At: when}
			events = append(events, end)
		}
	}
	return events, nil
}

// happened returns the span of an event, which was over once any reply showed a later ledger time.
// Without that bound, one that only the final list shows would burden the search all through the run.
func (e *evidence) happened(asked, seen, latest history.Time) wardEvent {
	if i := sort.Search(len(e.stamps), func(i int) bool { return e.stamps[i].highest > latest }); i < len(e.stamps) {
		seen = min(seen, e.stamps[i].op.Return)
	}
	return wardEvent{from: min(asked, seen), until: seen}
}

// crowds reports whether a waiter may have been in the queue when another call was granted.
func crowds(waiter history.Op, id string, grant wardEvent) bool {
	left := waiter.Return
	if !waiter.Answered() {
		left += waiter.Wait()
	}
	return waiter.Steps[0].ID != id && waiter.Call <= grant.until && grant.from <= left
}

// ending returns the request that ended a call of a ward, if one did, and the first reply to show it.
func (t *trail) ending() (history.Request, sighting) {
	if s, ok := t.sighting(ended); ok {
		for _, a := range t.attempts {
			if (settles(a.Request) || releases(a.Request)) && a.mayHaveLanded() {
				return a.Request, s
			}
		}
	}
	return history.Request{}, sighting{}
}

// date is the ledger time of an entry of the log.
type date struct {
	index uint64
	at    history.Time
}

// dates are sorted by index.
type dates []date

// datesOf takes them from calls that have not changed since their grant.
func datesOf(e *evidence) (all dates) {
	for _, t := range e.trails {
		if s, ok := t.sighting(func(r *wire.Reservation) bool { return r.State == wire.Reserved }); ok {
			all = append(all, date{s.Index, e.onRunClock(s.GrantedAt)})
		}
	}
	slices.SortFunc(all, func(a, b date) int { return cmp.Compare(a.index, b.index) })
	return all
}

// of bounds the time of an entry by those of its neighbours.
func (all dates) of(index uint64) model.Instant {
	i, exact := slices.BinarySearchFunc(all, index, func(d date, index uint64) int { return cmp.Compare(d.index, index) })
	if exact {
		return model.Instant{Earliest: all[i].at, Latest: all[i].at}
	}
	when := model.Instant{Earliest: -never, Latest: never}
	if i > 0 {
		when.Earliest = all[i-1].at
	}
	if i < len(all) {
		when.Latest = all[i].at
	}
	return when
}
