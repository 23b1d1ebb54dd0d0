package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/admission"
	"github.com/quorate/quorate/quota"
)

const (
	// patience outlasts several elections, and still fails closed within 3 s.
	patience     = 2500 * time.Millisecond
	firstBackoff = 5 * time.Millisecond
	lastBackoff  = 100 * time.Millisecond
)

var (
	// ErrNoQuorum means that the request certainly had no effect.
	ErrNoQuorum = errors.New("this node cannot get a commit, so the request had no effect; try again or try another node")
	// ErrOutcomeUnknown means that the request may have taken effect, or may yet.
	ErrOutcomeUnknown = errors.New("the request may or may not have taken effect; send it again with the same id")
)

// rideOut repeats attempt until it succeeds or time is up, and returns the last error.
// It tries again at once when the leader changes.
func rideOut(ctx context.Context, changed func() <-chan struct{}, attempt func(context.Context) error) error {
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		change := changed()
		err := attempt(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case <-change:
		case <-time.After(backoff):
		case <-ctx.Done():
			return err
		}
	}
}

// commit takes a command to the leader, whoever that turns out to be. Every command is safe to repeat.
func (s *Service) commit(ctx context.Context, command fsm.Command) (fsm.Outcome, error) {
	outcome, err := deliver(ctx, s.node.Changed, func(ctx context.Context) (fsm.Outcome, uint64, error) {
		if leader := s.leader.Load(); leader != nil {
			outcome, err := leader.Submit(ctx, command)
			return outcome, leader.Term(), err
		}
		term := s.node.Term()
		outcome, err := admission.Forward(ctx, s.node, term, command)
		return outcome, term, err
	})
	if err == nil && outcome.Refusal != nil {
		return outcome, outcome.Refusal
	}
	return outcome, err
}

// sender makes one attempt, and says in which term alone it could take effect.
type sender func(context.Context) (outcome fsm.Outcome, term uint64, err error)

// deliver repeats send, and keeps "it had no effect" apart from "nobody knows".
func deliver(ctx context.Context, changed func() <-chan struct{}, send sender) (fsm.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	var (
		outcome        fsm.Outcome
		term, lostTerm uint64
		lost           error // of the last attempt that may have arrived
	)
	err := rideOut(ctx, changed, func(ctx context.Context) (err error) {
		if outcome, term, err = send(ctx); err != nil && !errors.Is(err, cluster.ErrNotSent) {
			lost, lostTerm = err, term
		}
		return err
	})
	switch {
	case lost != nil && (err != nil || !settlesDoubt(outcome, term > lostTerm)):
		return fsm.Outcome{}, because(ErrOutcomeUnknown, lost)
	case err != nil:
		return fsm.Outcome{}, because(ErrNoQuorum, err)
	default:
		return outcome, nil
	}
}

// settlesDoubt reports whether an outcome is the whole truth, although an earlier attempt was lost.
// A refusal promises that nothing happened. But the lost attempt may still arrive while its term
// lasts, and a wrong state may be one that it led to itself.
func settlesDoubt(outcome fsm.Outcome, lostTermIsOver bool) bool {
	return outcome.Refusal == nil && !slices.ContainsFunc(outcome.Results, func(r quota.Result) bool {
		return r.Refusal != nil && (!lostTermIsOver || r.Refusal.Code == quota.WrongState)
	})
}

// because adds a cause for people. It does not wrap it: callers must not sort errors by it.
func because(kind, cause error) error { return fmt.Errorf("%w (%s)", kind, cause.Error()) }
