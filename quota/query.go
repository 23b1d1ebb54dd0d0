package quota

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/quota/internal/ids"
)

// Reservation looks one up.
func (l *Ledger) Reservation(id string) Result {
	if err := checkID(id); err != nil {
		return Result{Refusal: &Refusal{Code: Invalid, Detail: err.Error()}}
	}
	if c := l.find(id); c != nil {
		return Result{Reservation: c.reservation()}
	}
	return Result{Refusal: notFound(id)}
}

// Headroom returns what is left of the named pool, or of every pool if name is empty.
func (l *Ledger) Headroom(name string) ([]PoolHeadroom, *Refusal) {
	if found := l.plan.pools[name]; found != nil {
		return []PoolHeadroom{found.headroom(l.now)}, nil
	}
	all := make([]PoolHeadroom, 0, len(l.plan.pools))
	names := make([]string, 0, len(l.plan.pools))
	for _, config := range l.plan.policy.Pools {
		if names = append(names, config.Name); name == "" {
			all = append(all, l.plan.pools[config.Name].headroom(l.now))
		}
	}
	if name != "" {
		return nil, refuse(NotFound, "", "there is no pool %.128q; the policy has %s", name, listOf(names))
	}
	return all, nil
}

func (p *pool) headroom(now Instant) PoolHeadroom {
	h := PoolHeadroom{Name: p.Name, Parent: p.Parent, Limits: make([]LimitHeadroom, len(p.limits))}
	for i, m := range p.limits {
		used := m.metered(now) + m.running
		h.Limits[i] = LimitHeadroom{
			Kind: m.Kind, Meter: m.Meter, Limit: m.Amount,
			Used: used, Held: m.held, Available: max(0, m.Amount-used-m.held),
		}
		if m.calendar != nil {
			h.Limits[i].ResetsAt = Instant(m.calendar.Until())
		}
	}
	return h
}

// maxScan bounds the calls that one List looks at, and with it how long Apply is kept waiting.
const maxScan = 2000

// A cursor names the first call that has not been looked at.
const (
	openCursor  = "open."
	endedCursor = "ended."
)

// List returns up to most reservations that pass the filter: open ones by id, then ended ones.
// It may return fewer, or none, with a cursor from which to go on. At the end the cursor is empty.
func (l *Ledger) List(f Filter, cursor string, most int) (found []Reservation, next string, refusal *Refusal) {
	fromID, inOpen := strings.CutPrefix(cursor, openCursor)
	inOpen = inOpen || cursor == ""
	var from uint64
	if !inOpen {
		position, ok := strings.CutPrefix(cursor, endedCursor)
		var err error
		if from, err = strconv.ParseUint(position, 10, 64); err != nil || !ok {
			return nil, "", refuse(Invalid, "", "cursor is not one that a page gave; leave it out to start again")
		}
	}

	scanned := 0
	done := func() bool { return len(found) >= most || scanned >= maxScan }
	look := func(c *call) {
		if scanned++; f.passes(c) {
			found = append(found, *c.reservation())
		}
	}
	if inOpen {
		l.byID.AscendGreaterOrEqual(&call{ID: fromID}, func(c *call) bool {
			if done() {
				next = openCursor + c.ID
				return false
			}
			look(c)
			return true
		})
	}
	if next != "" || !f.wantsEnded() {
		return found, next, nil
	}
	for at, record := range l.ended.From(ids.Position(from)) {
		if done() {
			return found, endedCursor + strconv.FormatUint(uint64(at), 10), nil
		}
		look(mustUnpack(record))
	}
	return found, "", nil
}

func (f Filter) passes(c *call) bool {
	return (len(f.States) == 0 || slices.Contains(f.States, c.State)) &&
		(f.Agent == "" || f.Agent == c.Agent) &&
		(f.Run == "" || f.Run == c.Run) &&
		(f.Pool == "" || c.terms != nil && slices.Contains(c.terms.Pools, f.Pool))
}

func (f Filter) wantsEnded() bool {
	return len(f.States) == 0 || slices.ContainsFunc(f.States, func(s State) bool { return slices.Contains(endedStates, s) })
}
