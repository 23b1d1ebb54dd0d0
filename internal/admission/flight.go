package admission

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

// maxSecondChances bounds how long a request chases room that others keep taking first.
const maxSecondChances = 3

// ErrNoPolicy is why a cluster that nobody has given a policy cannot answer.
var ErrNoPolicy = errors.New("the cluster has no policy yet; run: quorate policy apply FILE")

// flight is one entry on its way through the log.
type flight struct {
	entry   fsm.Entry
	ordinal uint64     // State.Entries once it is applied
	logged  []*request // one for each command
	doubted []*request // refused by the local buckets, and waiting for this entry as their proof
}

// Next implements cluster.Leader: it makes an entry of whatever has arrived.
func (l *Leader) Next() cluster.Entry {
	requests, more := l.inbox.take()
	if more {
		l.term.Wake()
	}
	f := l.board(requests)
	return cluster.Entry{
		Data:  f.entry.Encode(),
		Empty: len(f.logged) == 0,
		Done: func(_ uint64, response any, err error) {
			if applied, ok := response.(*fsm.Applied); ok && err == nil {
				l.land(f, applied)
			} else {
				f.fail(err)
			}
		},
	}
}

func (l *Leader) board(requests []*request) *flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries++
	f := &flight{ordinal: l.entries, entry: fsm.Entry{Now: l.clock.stamp(l.term.MajorityTime())}}
	l.machine.Read(func(s *fsm.State) {
		l.forgetApplied(s)
		for _, r := range requests {
			l.admit(r, f, s)
		}
	})
	f.entry.Calendars = l.calendars.due(f.entry.Now)
	l.flights = append(l.flights, f)
	return f
}

// forgetApplied keeps the local buckets from counting what the ledger already does.
func (l *Leader) forgetApplied(s *fsm.State) {
	for ; len(l.flights) > 0 && l.flights[0].ordinal <= s.Entries; l.flights = l.flights[1:] {
		for _, r := range l.flights[0].logged {
			l.dropTicket(r)
		}
		l.flights[0] = nil
	}
}

func (l *Leader) dropTicket(r *request) {
	if r.ticket != nil {
		l.pending.Remove(r.ticket)
		r.ticket = nil
	}
}

// admit puts a request in the entry, unless the local buckets say that it would change nothing.
func (l *Leader) admit(r *request, f *flight, s *fsm.State) {
	if batch := r.command.Batch; batch != nil {
		if !s.HasPolicy() {
			r.answer(fsm.Outcome{}, fmt.Errorf("%w: %w", cluster.ErrNotSent, ErrNoPolicy))
			return
		}
		var refused []quota.Result
		refused, r.ticket = s.Ledger.Forecast(*batch, f.entry.Now, &l.pending)
		switch {
		case r.ticket != nil:
		case r.secondChances < maxSecondChances:
			f.doubted = append(f.doubted, r)
			return
		default:
			// It has had its proof of leadership, so it can be answered now.
			r.answer(fsm.Outcome{Now: s.Ledger.Now(), Results: l.behindOthers(refused)}, nil)
			return
		}
	}
	if !r.log() {
		l.dropTicket(r)
		return
	}
	if change := r.command.Policy; change != nil {
		l.calendars.cover(change.Policy)
	}
	f.logged = append(f.logged, r)
	f.entry.Commands = append(f.entry.Commands, r.command)
}

// behindOthers marks refusals that rest on calls in flight rather than on the ledger alone.
func (l *Leader) behindOthers(results []quota.Result) []quota.Result {
	for _, result := range results {
		if refusal := result.Refusal; refusal != nil && refusal.Code == quota.RateLimited && refusal.QueuePosition == 0 {
			refusal.QueuePosition = l.pending.Len() + 1
			refusal.Detail = "other calls are ahead: " + refusal.Detail
		}
	}
	return results
}

// land answers the requests of an entry that has been applied.
func (l *Leader) land(f *flight, applied *fsm.Applied) {
	for i, r := range f.logged {
		r.answer(applied.Outcomes[i], nil)
	}

	var hopeful []*request
	l.mu.Lock()
	defer l.mu.Unlock()
	l.machine.Read(func(s *fsm.State) {
		var nothing quota.Pending
		for _, r := range f.doubted {
			results, ticket := s.Ledger.Forecast(*r.command.Batch, s.Ledger.Now(), &nothing)
			if ticket == nil {
				r.answer(fsm.Outcome{Now: s.Ledger.Now(), Results: results}, nil)
				continue
			}
			nothing.Remove(ticket)
			r.secondChances++
			hopeful = append(hopeful, r)
		}
		l.scheduleTick(s.Ledger)
	})
	if len(hopeful) > 0 {
		l.inbox.putBack(hopeful)
		l.term.Wake()
	}
}

// fail answers the requests of an entry that was lost, which ends the term.
func (f *flight) fail(err error) {
	if err == nil {
		err = fmt.Errorf("%w: the entry could not be applied", cluster.ErrOutcomeUnknown)
	}
	for _, r := range f.logged {
		r.answer(fsm.Outcome{}, err)
	}
	for _, r := range f.doubted {
		r.answer(fsm.Outcome{}, errTermOver)
	}
}
