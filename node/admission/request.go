package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

// Request is a command, and how its caller waits for the outcome.
type Request struct {
	Command fsm.Command `codec:"1"`
	// Wait is how much longer the request may queue. Only an atomic batch, or a single reserve or start, queues.
	Wait quota.Millis `codec:"2"`
	// QueuedAt is when the request began to wait, in microseconds of ledger time, or 0 for now. The queue is ordered
	// by it, so a request that is sent again with the same value keeps its place.
	QueuedAt int64 `codec:"3"`
	// Resumed says that the request has been sent before.
	Resumed bool `codec:"4"`
	// CallerKey is the id of the caller's key, of any role. The leader checks it again, in case the sender has missed
	// a revocation.
	CallerKey string `codec:"5"`
	// Work is the number of targets that routing the request must consider, or 0 if the sender has not counted them.
	Work int `codec:"6"`
	// CallerToken is set if the caller presented an identity token in place of a key.
	CallerToken *fsm.Token `codec:"7"`
}

func (r *Request) ops() []quota.Op {
	if r.Command.Batch == nil {
		return nil
	}
	return r.Command.Batch.Ops
}

// agentKey returns the id of the agent key to charge for the request's place in the inbox and the queue, or "".
func (r *Request) agentKey() string {
	hasCaller := r.CallerKey != "" // A node's own settles name the agent's key too, but are not charged to it.
	if !hasCaller || len(r.ops()) == 0 {
		return ""
	}
	return r.ops()[0].Key // Unlike CallerKey, this is empty for an admin's key.
}

// continuesCalls reports whether the request starts, extends or ends a call that has already been granted.
func (r *Request) continuesCalls() bool {
	return slices.ContainsFunc(r.ops(), func(op quota.Op) bool {
		return op.Verb == quota.Start || op.Verb == quota.Extend || op.Verb == quota.Settle || op.Verb == quota.Release
	})
}

// isOneCall reports whether the request needs room and is granted or refused as a whole, so that it can queue.
func (r *Request) isOneCall() bool {
	ops := r.ops()
	return len(ops) > 0 && (r.Command.Batch.Atomic || len(ops) == 1 && needsRoom(ops[0]))
}

func needsRoom(op quota.Op) bool { return op.Verb == quota.Reserve || op.Verb == quota.Start }

// mayBeCached reports whether the request is a lone reserve for which a cache hit can be predicted.
func (r *Request) mayBeCached() bool {
	if len(r.ops()) != 1 || r.Command.Batch.Atomic || r.ops()[0].Request == nil {
		return false
	}
	call := r.ops()[0].Request
	return call.CachedInputTokens != nil || call.HasPrefixes()
}

// size counts operations. A policy may be megabytes, so any other command but a small one counts as a whole entry.
func (r *Request) size() int {
	switch admin := r.Command.Admin; {
	case r.Command.Batch != nil:
		return max(1, len(r.ops()))
	case admin != nil && admin.IsSmall(), r.Command.Alerts != nil, r.Command.Objects != nil:
		return smallAdminWork
	default:
		return maxEntryWork
	}
}

func (r *Request) work() int { return max(r.Work, r.size()) }

// submission is a Request and its progress on the leader.
type submission struct {
	Request
	state     requestState
	deadline  time.Time // for queueing; zero if the request may not queue, or may no longer
	cancelled bool      // the caller has left
	// callerExpiresAt is when the caller's key or token expires, as of the last check.
	callerExpiresAt quota.Instant

	waiter *waiter       // set in the state queued
	ticket *quota.Ticket // set while scheduler.pending counts the request

	queuedAs       quota.Priority // empty if the request has never queued
	rechecks       int            // times that the leader refused the request and the ledger then had room
	requotes       int            // times that the request's quote was stale or lacked room when it was applied
	followedWriter bool           // the request has waited for a cacheWriter
	keepsAge       bool           // the request has queued with a cacheable prompt, so a retry inherits its QueuedAt

	done    chan struct{} // closed once outcome and err are final
	outcome fsm.Outcome
	err     error
}

func newSubmission(request Request) *submission {
	sub := &submission{Request: request, done: make(chan struct{})}
	if request.Wait > 0 && request.isOneCall() {
		sub.deadline = time.Now().Add(request.Wait.Duration())
	}
	return sub
}

func (sub *submission) mayQueue() bool { return !sub.deadline.IsZero() }

func (sub *submission) timeLeft(v view) quota.Millis {
	if !sub.mayQueue() {
		return 0
	}
	return max(0, quota.Millis(sub.deadline.Sub(v.clock.local).Milliseconds()))
}

// batchToQuote returns the request's batch, with the waits and the QuoteAll flag that the forecast needs.
func (sub *submission) batchToQuote(v view) quota.Batch {
	batch := *sub.Command.Batch
	batch.QuoteAll = sub.requotes >= maxNarrowQuotes
	if sub.mayBeCached() {
		batch.Ops = slices.Clone(batch.Ops)
		batch.Ops[0].MayWait = sub.timeLeft(v)
		if sub.queuedAs != "" { // Without Waited it could be routed differently than in the queue, and requeue for ever.
			batch.Ops[0].Waited = max(1, v.age(sub.QueuedAt))
		}
	}
	return batch
}

// canWaitOut reports whether the results are a refusal that could end before the request's deadline.
func (sub *submission) canWaitOut(results []quota.Result, v view) bool {
	if !sub.mayQueue() || results[0].Refusal == nil {
		return false
	}
	refusal := results[0].Refusal
	budgetRenews := refusal.Code == quota.BudgetExhausted && refusal.RetryAfter > 0
	isTemporary := refusal.Code == quota.RateLimited || refusal.Code == quota.ProviderUnavailable || budgetRenews
	isTemporary = isTemporary && !refusal.IsFinal()
	return isTemporary && refusal.Soonest <= quota.MaxWait && refusal.Soonest.Duration() < sub.deadline.Sub(v.clock.local)
}

func (sub *submission) answer(outcome fsm.Outcome, err error) {
	sub.state = answered
	sub.outcome, sub.err = outcome, err
	close(sub.done)
}

// refuse answers at once. The queue's own refusals say nothing about the ledger, so no entry need confirm them.
func (sub *submission) refuse(refusal quota.Refusal, v view) {
	refusal.ID = cmp.Or(refusal.ID, sub.ops()[0].ID)
	refusal.RetryAfter = withJitter(refusal.RetryAfter)
	results := slices.Repeat([]quota.Result{{Refusal: &refusal}}, len(sub.ops()))
	sub.answer(fsm.Outcome{Now: v.Ledger.Now(), Results: results}, nil)
}
