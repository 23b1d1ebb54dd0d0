package admission

import (
	"fmt"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

const (
	// maxRechecks bounds how often a request is retried because the forecast refused it but the applied ledger has room.
	maxRechecks = 3
	// maxNarrowQuotes bounds how often a reserve goes into the log with only its best targets, which may be full by then.
	// Later tries list all its targets, so that the state machine can grant or refuse it without another try.
	maxNarrowQuotes = 2
)

// requestState says where a submission is. The usual paths are:
//
//	arrived → admitted → proposed → answered            there is room
//	arrived → queued → admitted → proposed → answered   there is room after a wait
//	arrived → confirming → answered                     there is no room
//
// A submission that is queued, proposed or confirming goes back to arrived if it must be decided afresh.
type requestState uint8

const (
	arrived    requestState = iota // in the inbox, or on its way there
	queued                         // waiting for room
	admitted                       // forecast to fit, and about to go into an entry
	proposed                       // in an entry, so it may take effect
	confirming                     // refused by the forecast, and waiting for an entry to confirm leadership
	answered
)

type event uint8

const (
	entryOpened    event = iota // an entry is being built, and has room for the submission
	entryCommitted              // the submission's entry has been applied
	deadlinePassed
	callerLeft
)

// step moves a submission on after an event, and returns its new state.
func (l *Leader) step(sub *submission, e event, v view) requestState {
	switch e {
	case entryOpened:
		switch {
		case sub.state == arrived && !sub.cancelled:
			l.admit(sub, v)
		case sub.state == admitted && !sub.cancelled:
			l.proposer.addAdmitted(sub)
		case sub.state == admitted:
			l.scheduler.undoAdmission(sub, v)
		}
	case entryCommitted:
		if sub.state == proposed {
			l.replyOrRetry(sub, v)
		} else {
			l.recheck(sub, v)
		}
	case deadlinePassed:
		sub.deadline = time.Time{}
		if sub.state == queued {
			l.scheduler.leave(sub, v)
			l.inbox.putBack(sub) // One last try either succeeds or yields the ledger's refusal.
		}
	case callerLeft:
		sub.cancelled = true
		if sub.state == queued {
			l.scheduler.leave(sub, v)
			l.alarm.Reset(0) // The waiters behind it may fit now.
		}
	}
	return sub.state
}

func (l *Leader) admit(sub *submission, v view) {
	if l.proposer.open.format == quota.FirstVersion {
		sub.Command = sub.Command.AsFormat1() // The forecast must see exactly what the log will hold.
	}
	refusal := l.scheduler.checkCaller(sub, v)
	switch {
	case refusal != nil:
		sub.answer(fsm.Outcome{Now: v.Ledger.Now(), Refusal: refusal}, nil)
	case sub.Command.Objects != nil && l.proposer.open.format == quota.FirstVersion:
		sub.answer(fsm.Outcome{Now: v.Ledger.Now(), Refusal: quota.NeedsVersion2()}, nil)
	case sub.Command.Batch == nil:
		l.proposer.add(sub, sub.Command)
	case !v.HasPolicy():
		sub.answer(fsm.Outcome{}, fmt.Errorf("%w: %w", cluster.ErrNotSent, ErrNoPolicy))
	default:
		l.admitBatch(sub, v)
	}
}

func (l *Leader) admitBatch(sub *submission, v view) {
	next, results := l.scheduler.triage(sub, v)
	switch {
	case next == admitted:
		l.proposer.addAdmitted(sub)
	case next == confirming && sub.rechecks < maxRechecks:
		l.proposer.addConfirming(sub)
	case next == confirming: // The earlier rechecks have confirmed leadership, so the refusal can be sent now.
		markBehindPending(results, v.pending.Len())
		l.reply(sub, fsm.Outcome{Now: v.Ledger.Now(), Results: results}, v)
	}
}

// markBehindPending gives rate-limit refusals a queue position behind the pending batches, which took the room.
func markBehindPending(results []quota.Result, pending int) {
	for _, result := range results {
		refusal := result.Refusal
		if pending > 0 && refusal != nil && refusal.Code == quota.RateLimited && refusal.QueuePosition == 0 {
			refusal.QueuePosition = pending + 1
			refusal.Detail = "other calls are ahead: " + refusal.Detail
		}
	}
}

// replyOrRetry passes on the state machine's outcome, unless the forecast was wrong and the request can try again.
func (l *Leader) replyOrRetry(sub *submission, v view) {
	results := sub.outcome.Results
	switch {
	case len(results) > 0 && results[0].Refusal != nil && results[0].Refusal.Code == quota.Requote:
		sub.requotes++
		sub.state = arrived
	case sub.canWaitOut(results, v):
		sub.state = arrived
	default:
		l.reply(sub, sub.outcome, v)
	}
}

// recheck decides a refused request again on the applied ledger alone, now that leadership is confirmed.
func (l *Leader) recheck(sub *submission, v view) {
	results, ticket := v.Ledger.ForecastAndHold(*sub.Command.Batch, v.Ledger.Now(), new(quota.Pending))
	if ticket != nil || sub.canWaitOut(results, v) && sub.rechecks < maxRechecks {
		sub.rechecks++
		sub.state = arrived
		return
	}
	l.reply(sub, fsm.Outcome{Now: v.Ledger.Now(), Results: results}, v)
}

func (l *Leader) reply(sub *submission, outcome fsm.Outcome, v view) {
	l.scheduler.noteRefusals(sub, outcome.Results, v)
	if l.refusals.note(outcome.Results, v) {
		l.term.Wake()
	}
	sub.answer(outcome, nil)
}
