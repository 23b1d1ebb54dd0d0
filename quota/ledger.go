package quota

import (
	"github.com/google/btree"

	"github.com/quorate/quorate/quota/internal/ids"
)

// caps bound the ledger's tables. They decide what Apply returns, so a change needs a new Version.
type caps struct {
	open int // reserved, started and unknown calls
	ids  int // those, and ended ones that are remembered
	// crowd is the number of ended ids past which they are kept for endedFloor only.
	crowd int
}

var defaultCaps = caps{open: 500_000, ids: 4_000_000, crowd: 1_000_000}

const (
	endedKeep   = 10 * Minute
	endedFloor  = Minute
	unknownKeep = Day
	treeDegree  = 16
)

// Ledger is the state of every limit and every remembered call.
type Ledger struct {
	index uint64
	now   Instant
	caps  caps
	plan  *plan

	// A call in these trees is never changed, only replaced, so a snapshot can share them.
	byID  *btree.BTreeG[*call]
	byDue *btree.BTreeG[*call]
	ended *ids.Table
}

// New returns a ledger whose policy names nothing.
func New() *Ledger {
	return &Ledger{
		caps: defaultCaps,
		plan: newPlan(Policy{}),
		byID: btree.NewG(treeDegree, func(a, b *call) bool { return a.ID < b.ID }),
		byDue: btree.NewG(treeDegree, func(a, b *call) bool {
			return a.Due < b.Due || a.Due == b.Due && a.ID < b.ID
		}),
		ended: ids.New(),
	}
}

// Index returns the index of the last entry.
func (l *Ledger) Index() uint64 { return l.index }

// Now returns ledger time.
func (l *Ledger) Now() Instant { return l.now }

// Policy returns the policy in force.
func (l *Ledger) Policy() Policy { return l.plan.policy }

// Open counts the reservations that are reserved, started or unknown.
func (l *Ledger) Open() int { return l.byID.Len() }

// NextDue returns the first instant at which Advance would move a call on, if there is one.
func (l *Ledger) NextDue() (Instant, bool) {
	first, ok := l.byDue.Min()
	if !ok {
		return 0, false
	}
	return first.Due, true
}

// Advance begins the entry at index: time moves to now, never backwards, and all that was due by
// then happens.
func (l *Ledger) Advance(index uint64, now Instant, calendars []Calendar) {
	l.index, l.now = index, max(l.now, min(now, endOfTime))
	l.turn(calendars)
	for first, ok := l.byDue.Min(); ok && first.Due <= l.now; first, ok = l.byDue.Min() {
		l.lapse(first)
	}
	l.ended.Forget(int64(l.now), l.caps.crowd, int64(endedFloor))
}

// Apply carries out a batch and answers each of its operations. A refused one changes nothing.
func (l *Ledger) Apply(batch Batch) []Result {
	results := make([]Result, len(batch.Ops))
	view := view{Ledger: l, at: l.now}
	if batch.Atomic {
		for i, step := range view.decideTogether(batch.Ops) {
			results[i] = l.carryOut(step)
		}
		return results
	}
	for i, op := range batch.Ops {
		results[i] = l.carryOut(view.decide(op))
	}
	return results
}

// find returns the call with this id, open or ended, or nil.
func (l *Ledger) find(id string) *call {
	if open, ok := l.byID.Get(&call{ID: id}); ok {
		return open
	}
	if record, ok := l.ended.Get(id); ok {
		return mustUnpack(record)
	}
	return nil
}

// store puts next in the place of old, which is nil for a new id.
func (l *Ledger) store(old, next *call) *call {
	next.Index = l.index
	wasOpen := old != nil && old.open()
	if wasOpen {
		l.byDue.Delete(old)
	}
	if next.open() {
		l.byID.ReplaceOrInsert(next)
		l.byDue.ReplaceOrInsert(next)
		return next
	}
	if wasOpen {
		l.byID.Delete(old)
	}
	l.ended.Put(next.pack(l.now))
	return next
}
