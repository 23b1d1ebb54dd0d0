package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// never is later than every instant of a run, with room left to add to it.
const never history.Time = math.MaxInt64 / 2

// evidence is a history, sorted by what it says about each id.
type evidence struct {
	*history.History
	policy *model.Policy
	trails []*trail // by first mention
	byID   map[string]*trail
	// reads and allocations are the reads of headroom, and of the allocations, that were answered.
	reads, allocations []*history.Op
	decisions          []decision // by Index
	// listedAt is when the last whole list of reservations was asked for, or never.
	listedAt history.Time
	stamps   stamps
}

// trail is all that was asked and seen of one id.
type trail struct {
	id        string
	attempts  []attempt  // by Call
	sightings []sighting // by Return
	// reserve is the first that may have bound the id.
	reserve history.Request
}

type attempt struct {
	op *history.Op
	history.Step
}

// sighting is a reply that showed a reservation.
type sighting struct {
	op *history.Op
	*wire.Reservation
}

func gather(h *history.History) (*evidence, error) {
	policy, err := model.ParsePolicy(h.Run.Policy)
	if err != nil {
		return nil, err
	}
	e := &evidence{History: h, policy: policy, byID: make(map[string]*trail), listedAt: never}
	firstPageAt := never
	for i := range h.Ops {
		op := &h.Ops[i]
		for _, step := range op.Steps {
			e.trail(step.ID).add(attempt{op, step})
		}
		if op.Headroom != nil {
			e.reads = append(e.reads, op)
		}
		if op.Allocations != nil {
			e.allocations = append(e.allocations, op)
		}
		if op.Page == nil {
			continue
		}
		for j := range op.Page.Reservations {
			if e.isOfGateway(&op.Page.Reservations[j]) {
				continue
			}
			t := e.trail(op.Page.Reservations[j].ID)
			t.sightings = append(t.sightings, sighting{op, &op.Page.Reservations[j]})
		}
		if op.Cursor == "" {
			firstPageAt = op.Call
		}
		if op.Page.NextCursor == "" {
			e.listedAt = firstPageAt
		}
	}
	for _, t := range e.trails {
		slices.SortStableFunc(t.sightings, func(a, b sighting) int { return cmp.Compare(a.op.Return, b.op.Return) })
	}
	e.stamps, e.decisions = stampsOf(e), decisionsOf(e.allocations)
	return e, nil
}

// isOfGateway reports whether a listed reservation is one that no step made: a call of the gateway workload, which
// has checks of its own, or an id that a gateway gave up before it was granted, which shows no agent.
func (e *evidence) isOfGateway(r *wire.Reservation) bool {
	return model.IsGatewayAgent(r.Agent) || blocked(r) && e.byID[r.ID] == nil
}

func (e *evidence) trail(id string) *trail {
	if e.byID[id] == nil {
		e.byID[id] = &trail{id: id}
		e.trails = append(e.trails, e.byID[id])
	}
	return e.byID[id]
}

// onRunClock places an instant of ledger time in the run.
func (e *evidence) onRunClock(t time.Time) history.Time { return t.Sub(e.Run.Began) }

func (t *trail) add(a attempt) {
	t.attempts = append(t.attempts, a)
	if a.Reservation != nil {
		t.sightings = append(t.sightings, sighting{a.op, a.Reservation})
	}
	if t.reserve.ID == "" && reserves(a.Request) && a.mayHaveLanded() {
		t.reserve = a.Request
	}
}

func (a attempt) mayHaveLanded() bool { return a.Reservation != nil || a.op.Outcome == history.Unknown }

// firstAsked returns the earliest instant at which a request of some kind can have had an effect.
func (t *trail) firstAsked(is func(history.Request) bool) history.Time {
	for _, a := range t.attempts {
		if is(a.Request) && a.mayHaveLanded() {
			return a.op.Call
		}
	}
	return never
}

// firstSeen returns when a client first knew the reservation to be a certain way.
func (t *trail) firstSeen(is func(*wire.Reservation) bool) history.Time {
	if s, ok := t.sighting(is); ok {
		return s.op.Return
	}
	return never
}

// firstCorrected returns when a client first knew that an extend had stated the call's input.
func (t *trail) firstCorrected() history.Time {
	first := never
	for _, a := range t.attempts {
		if a.CorrectsInput() && a.Reservation != nil {
			first = min(first, a.op.Return)
		}
	}
	return first
}

func (t *trail) sighting(is func(*wire.Reservation) bool) (sighting, bool) {
	for _, s := range t.sightings {
		if is(s.Reservation) {
			return s, true
		}
	}
	return sighting{}, false
}

// possibleUsages returns what a settle can have charged: after any extend that stated the input, after
// none, or after the call had ended and lost its prediction.
func (t *trail) possibleUsages(settle history.Request) []model.Usage {
	var none history.Request
	usages := []model.Usage{model.UsageOf(t.reserve, none, settle), model.UsageOf(t.reserve.WithoutPrediction(), none, settle)}
	for _, a := range t.attempts {
		if a.CorrectsInput() && a.mayHaveLanded() {
			usages = append(usages, model.UsageOf(t.reserve, a.Request, settle))
		}
	}
	return usages
}

func reserves(r history.Request) bool { return r.Verb == wire.Reserve }
func starts(r history.Request) bool   { return r.Verb == wire.Start || r.Start }
func extends(r history.Request) bool  { return r.Verb == wire.Extend }
func notSent(r history.Request) bool  { return r.Failure == wire.NotSent }
func releases(r history.Request) bool { return r.Verb == wire.Release || notSent(r) }
func settles(r history.Request) bool  { return r.Verb == wire.Settle && !notSent(r) }

func exists(*wire.Reservation) bool    { return true }
func granted(r *wire.Reservation) bool { return r.Target != "" }
func blocked(r *wire.Reservation) bool { return r.Target == "" }
func running(r *wire.Reservation) bool { return r.State == wire.Started || r.State == wire.Unknown }
func expired(r *wire.Reservation) bool { return r.State == wire.Expired }
func settled(r *wire.Reservation) bool { return r.State == wire.Settled }
func ended(r *wire.Reservation) bool   { return r.State == wire.Released || expired(r) || settled(r) }
