package node

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node/admission"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/quota"
)

// The leader handles one command at a time, so the work of a command is bounded. A reserve counts one unit of work for
// each target of its route, and any other operation counts one.
const (
	// A batch that is not atomic is split into commands of at most maxCommandWork.
	maxCommandWork = 4000
	// maxAtomicWork bounds an atomic batch, which cannot be split.
	maxAtomicWork = 8000
)

// Submitter takes operations (reserve, start, extend, settle and release) to the leader and returns their results.
type Submitter struct {
	leader      *leaderClient
	reads       *Reader
	admin       *Admin
	submitted   *Hook[Submission]
	shedder     *loadShedder
	orphans     *orphanQueue
	lastArrival atomic.Int64
}

// Answer holds one result for each operation of a batch.
type Answer struct {
	Results []quota.Result
	// Now is the ledger's time at the answer.
	Now quota.Instant
}

// SubmitAsGateway is Submit for the gateway. The ledger trusts the gateway's usage reports, and lets nobody else end
// the calls that the gateway reserved.
func (s *Submitter) SubmitAsGateway(ctx context.Context, batch quota.Batch) (Answer, error) {
	for i := range batch.Ops {
		batch.Ops[i].FromGateway = true
	}
	return s.Submit(ctx, batch)
}

// Submit commits a batch. It writes an id into each reserve that has none, even if it then fails.
func (s *Submitter) Submit(ctx context.Context, batch quota.Batch) (answer Answer, err error) {
	if len(batch.Ops) == 0 || len(batch.Ops) > quota.MaxBatch {
		return Answer{}, invalidf("ops has %d operations; a batch takes 1 to %d", len(batch.Ops), quota.MaxBatch)
	}
	if slices.ContainsFunc(batch.Ops, quota.Op.NeedsVersion2) {
		if err := s.reads.requireVersion2(ctx); err != nil {
			return Answer{}, err
		}
	}
	generated := generateIDs(batch.Ops)
	var wait queueWait
	defer func(began time.Time) {
		s.submitted.notify(Submission{
			Batch: batch, Results: answer.Results, Err: err, Took: time.Since(began), Left: timeLeft(wait.until),
		})
	}(time.Now())

	caller := CallerOf(ctx)
	shedding, err := s.shedder.check(batch.Ops, caller)
	if err != nil {
		return Answer{}, err
	}
	refused, accepted := refuseEarly(batch, caller, shedding)
	var outcome fsm.Outcome
	if len(accepted.Ops) > 0 {
		wait = s.waitOf(accepted)
		if !wait.mayQueue() {
			s.shedder.add(caller.ShareKey(), len(accepted.Ops))
			defer s.shedder.add(caller.ShareKey(), -len(accepted.Ops))
		}
		outcome, err = s.commitBatch(ctx, accepted, wait)
	}
	answer = Answer{Now: outcome.Now}
	if err == nil {
		answer.Results = mergeResults(refused, outcome.Results)
		err = s.answerRepeats(ctx, batch, generated, &answer)
		if err != nil && slices.ContainsFunc(outcome.Results, func(r quota.Result) bool { return r.Refusal == nil }) {
			err = partlyApplied(err)
		}
	}
	warnIfFull(ctx, caller.ShareKey(), answer.Results)
	leaderOverloaded := outcome.Refusal != nil // commitBatch returns any other refusal of a whole batch as an error.
	switch {
	case ctx.Err() != nil:
		s.orphans.add(generated, outcome.Results, err)
		return Answer{}, ctx.Err()
	case err != nil:
		return Answer{}, err
	case (shedding || leaderOverloaded) && all(answer.Results, isQueueFull):
		return Answer{}, answer.Results[0].Refusal // An overload refuses a batch as a whole.
	}
	if caller.Operator != "" && caller.Key.Role == fsm.RoleAdmin {
		s.admin.auditEndings(ctx, batch.Ops, answer.Results)
	}
	return answer, nil
}

// generateIDs gives an id to each reserve that has none, and returns those reserves in order.
func generateIDs(ops []quota.Op) (generated []*quota.Op) {
	for i := range ops {
		op := &ops[i]
		if op.Verb == quota.Reserve && op.ID == "" {
			op.ID = rand.Text()
			generated = append(generated, op)
		}
	}
	return generated
}

// refuseEarly refuses, without asking the ledger, the operations that are forbidden or malformed, and all reserves if
// shedding is set. It returns the rest as accepted. refused is nil, or has an element for each of batch.Ops.
func refuseEarly(batch quota.Batch, caller Caller, shedding bool) (refused []quota.Result, accepted quota.Batch) {
	accepted = batch
	for i := range batch.Ops {
		refusal := caller.bindAndCheck(&batch.Ops[i])
		if refusal == nil && shedding && isReserve(batch.Ops[i]) {
			refusal = overloaded()
		}
		switch {
		case refusal != nil && batch.Atomic:
			return slices.Repeat([]quota.Result{{Refusal: refusal}}, len(batch.Ops)), quota.Batch{}
		case refusal != nil:
			if refused == nil { // Until the first refusal, accepted.Ops aliases batch.Ops.
				refused = make([]quota.Result, len(batch.Ops))
				accepted.Ops = slices.Clone(batch.Ops[:i])
			}
			refused[i].Refusal = refusal
		case refused != nil:
			accepted.Ops = append(accepted.Ops, batch.Ops[i])
		}
	}
	return refused, accepted
}

// mergeResults fills the elements of refused that hold no refusal with the committed results, in order.
func mergeResults(refused, committed []quota.Result) []quota.Result {
	if refused == nil {
		return committed
	}
	for i := range refused {
		if refused[i].Refusal == nil {
			refused[i], committed = committed[0], committed[1:]
		}
	}
	return refused
}

// queueWait says how a batch may wait in the leader's queue. The zero value does not wait.
type queueWait struct {
	until time.Time
	// arrival orders the queue, in microseconds of ledger time. With 0, the leader chooses it.
	arrival int64
}

func (w queueWait) mayQueue() bool { return !w.until.IsZero() }

// waitOf returns a batch's queue deadline and arrival time. Retries reuse the arrival time, so the batch keeps its
// place under a new leader. It is ledger time, so a wrong wall clock cannot move a batch ahead.
func (s *Submitter) waitOf(batch quota.Batch) (w queueWait) {
	first := &batch.Ops[0]
	canWait := first.Verb == quota.Reserve || first.Verb == quota.Start
	if !canWait || batch.Wait != nil && *batch.Wait == 0 {
		return w
	}
	s.reads.Stale(func(state *fsm.State) {
		wait := state.Ledger.DefaultWait(*first)
		if batch.Wait != nil {
			wait = *batch.Wait
		}
		if wait <= 0 {
			return
		}
		w.until = time.Now().Add(min(wait, quota.MaxWait).Duration())
		if state.HasPolicy() {
			w.arrival = s.nextArrival(state.Ledger.Now().Time().Add(time.Since(state.AppliedAt)))
		}
	})
	return w
}

// nextArrival returns now in microseconds, raised if need be so that arrival times strictly increase.
func (s *Submitter) nextArrival(now time.Time) int64 {
	for {
		last := s.lastArrival.Load()
		next := max(now.UnixMicro(), last+1)
		if s.lastArrival.CompareAndSwap(last, next) {
			return next
		}
	}
}

// batchPart is the operations of a batch that go to the leader as one command.
type batchPart struct {
	ops  []quota.Op
	work int
}

// split divides a batch into parts of at most maxCommandWork, counting targets by this node's copy of the policy.
func (s *Submitter) split(batch quota.Batch) (parts []batchPart, err error) {
	first, work := 0, 0
	policy := s.reads.machine.Policy()
	for i, op := range batch.Ops {
		more := 1
		if op.Request != nil {
			more = policy.RoutingCost(op.Request.Route)
		}
		if !batch.Atomic && work > 0 && work+more > maxCommandWork {
			parts = append(parts, batchPart{batch.Ops[first:i:i], work})
			first, work = i, 0
		}
		work += more
	}
	if batch.Atomic && work > maxAtomicWork {
		return nil, invalidf("the routes of an atomic batch's reserves may have %d targets together, and these have %d; "+
			"send fewer at once, name targets instead of routes, or leave atomic out", maxAtomicWork, work)
	}
	return append(parts, batchPart{batch.Ops[first:], work}), nil
}

// commitBatch commits the parts of a batch one after another, so that other callers' commands can come between them. On
// an error, it still returns the results of the parts that were committed.
func (s *Submitter) commitBatch(ctx context.Context, batch quota.Batch, wait queueWait) (total fsm.Outcome, err error) {
	parts, err := s.split(batch)
	if err != nil {
		return total, err
	}
	for _, part := range parts {
		outcome, err := s.commitPart(ctx, batch, part, wait)
		if outcome.Refusal != nil && outcome.Refusal.Code == quota.QueueFull {
			outcome.Results = slices.Repeat([]quota.Result{{Refusal: outcome.Refusal}}, len(part.ops))
			err = nil
		}
		switch {
		case len(parts) == 1:
			return outcome, err
		case err != nil && len(total.Results) > 0:
			return total, partlyApplied(err)
		case err != nil:
			return total, err
		}
		total.Now = max(total.Now, outcome.Now)
		total.Results = append(total.Results, outcome.Results...)
	}
	return total, nil
}

func (s *Submitter) commitPart(
	ctx context.Context, batch quota.Batch, part batchPart, wait queueWait,
) (fsm.Outcome, error) {
	// The caller's key has paid for one unit of work per operation: a batch's handler charges that, and a single
	// operation's is part of the fixed charge for a request. Charge the key for the routes' further targets.
	if unpaid := part.work - len(part.ops); unpaid > 0 {
		if err := inflight.FromContext(ctx).Pace(ctx, time.Duration(unpaid)*inflight.OpWork); err != nil {
			return fsm.Outcome{}, err
		}
	}
	if s.reads.policyFileIsPending() { // No call may be granted under a policy that the file is about to replace.
		if err := s.reads.barrier(ctx); err != nil {
			return fsm.Outcome{}, err
		}
	}
	batch.Ops = part.ops
	request := admission.Request{Command: fsm.Command{Batch: &batch}, QueuedAt: wait.arrival, Work: part.work}
	return s.leader.commitRequest(ctx, request, wait.until)
}

// partlyApplied turns err into ErrOutcomeUnknown, because other errors promise that the batch had no effect.
func partlyApplied(err error) error {
	if errors.Is(err, ErrOutcomeUnknown) {
		return err
	}
	return withCause(ErrOutcomeUnknown, errors.New("only a part of the batch has been answered"))
}
