package admission

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

// idleTick is the longest that the log stays still, which bounds how far behind a copy's time is.
const idleTick = time.Second

// Term is the part of a *cluster.Term that a Leader uses.
type Term interface {
	Number() uint64
	Wake()
	MajorityTime() time.Time
}

// Leader admits requests for one term. It implements cluster.Leader.
type Leader struct {
	term    Term
	machine *fsm.Machine
	inbox   inbox
	tick    *time.Timer

	mu        sync.Mutex
	clock     clock
	calendars calendars
	pending   quota.Pending
	flights   []*flight // those that pending still counts, oldest first
	entries   uint64    // what State.Entries will be once every flight is applied
}

// Lead begins a term. The local buckets need no rebuilding: nothing is in flight, so they are
// the applied ledger.
func Lead(term Term, machine *fsm.Machine) *Leader {
	l := &Leader{term: term, machine: machine}
	machine.Read(func(s *fsm.State) {
		l.clock = clock{at: s.Ledger.Now().Time(), readAt: s.AppliedAt}
		l.calendars.cover(s.Ledger.Policy())
		l.entries = s.Entries
	})
	l.tick = time.AfterFunc(0, term.Wake)
	return l
}

// Term returns the number of the term that l leads.
func (l *Leader) Term() uint64 { return l.term.Number() }

// Submit returns the outcome of a command, once a majority has it or has confirmed its refusal.
// An error wraps cluster.ErrNotSent if the command certainly had no effect, and otherwise
// cluster.ErrOutcomeUnknown.
func (l *Leader) Submit(ctx context.Context, command fsm.Command) (fsm.Outcome, error) {
	r := newRequest(command)
	l.inbox.add(r)
	l.term.Wake()
	select {
	case <-r.answered:
		return r.outcome, r.err
	case <-ctx.Done():
		if r.withdraw() {
			return fsm.Outcome{}, fmt.Errorf("%w: %w", cluster.ErrNotSent, context.Cause(ctx))
		}
		return fsm.Outcome{}, fmt.Errorf("%w: %w", cluster.ErrOutcomeUnknown, context.Cause(ctx))
	}
}

// Stop implements cluster.Leader.
func (l *Leader) Stop() {
	l.tick.Stop()
	l.inbox.close()
}

// scheduleTick asks for an entry when the next reservation is due, even if nobody calls.
func (l *Leader) scheduleTick(ledger *quota.Ledger) {
	wait := idleTick
	if due, ok := ledger.NextDue(); ok {
		wait = min(wait, l.clock.until(due))
	}
	l.tick.Reset(wait)
}
