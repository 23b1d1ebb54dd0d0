package gateway

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

const (
	firstBackoff = 250 * time.Millisecond
	// A caller's reservation is used if the request needs at most 25% plus coverSlack more tokens than it holds.
	coverSlack = 64
)

// reserver gets the reservations for the attempts of one call.
type reserver struct {
	node    *node.Service
	settler *settler
	request quota.Request
	// asSentUnder returns request as it would be sent to the target of a reservation, which may need a translation.
	asSentUnder func(request *quota.Request, made *quota.Reservation) (*quota.Request, error)
	// waitLeft is the time that the call may still spend in queues and in backoff.
	waitLeft time.Duration
	// tried has the target of each failed attempt, and excluded those of them that would fail again.
	tried, excluded []string
}

// first returns the reservation for the first attempt. If id is set, it takes over that reservation, which the caller
// made, and the ledger replaces its money with what the request holds. It replaces one that has too few tokens, which
// would let a large call past a rate limit. A request without an output limit is compared at the default limit, and is
// sent with the reservation's. Every later reservation of the call has the labels and the run of the caller's.
func (r *reserver) first(ctx context.Context, id string) (*quota.Reservation, error) {
	if id == "" {
		return r.reserve(ctx, nil, r.waitLeft)
	}
	var made *quota.Reservation
	err := r.node.Reads.Cached(ctx, func(state *fsm.State) bool {
		made = state.Ledger.Reservation(id).Reservation
		return made != nil
	})
	if err == nil && made != nil {
		err = inheritLabels(&r.request, made, node.CallerOf(ctx).Key.Labels)
	}
	sent := &r.request
	if err == nil && made != nil {
		sent, err = r.asSentUnder(sent, made)
	}
	if err != nil {
		return nil, err
	}
	// The token keeps a second request, such as an SDK's retry, from using the same reservation.
	takeover := &quota.Takeover{Agent: sent.Agent, Format: sent.Format, Token: rand.Uint64() | 1, Lease: sent.TTL}
	if made != nil && isCoveredBy(sent, made.Estimate) {
		takeover.Request = sent
	}
	// Even a reservation that is to be replaced is taken over first, which checks that it is the caller's and unspent.
	grant, err := r.submit(ctx, quota.Op{Verb: quota.Start, ID: id, Takeover: takeover}, r.waitLeft)
	if err != nil || takeover.Request != nil {
		return grant, err
	}
	r.settler.now(ctx, notSent(grant.ID))
	return r.reserve(ctx, nil, r.waitLeft)
}

func isCoveredBy(request *quota.Request, held quota.Estimate) bool {
	covers := func(reserved, needed int64) bool { return needed <= reserved+reserved/4+coverSlack }
	return covers(held.InputTokens, *request.InputTokens) && covers(held.MaxOutputTokens, *request.MaxOutputTokens)
}

// next returns the reservation for the attempt after a failed one. It takes another target that has room now, or else
// goes back to the queue, where it waits until the deadline at most.
func (r *reserver) next(
	ctx context.Context, last *quota.Reservation, failed *failure, deadline time.Time,
) (*quota.Reservation, error) {
	r.waitLeft = max(0, min(r.waitLeft, time.Until(deadline)))
	r.tried = append(r.tried, last.Target)
	if failed.retry == retryElsewhere {
		r.excluded = append(r.excluded, last.Target)
	}
	if failed.reading.Class == provider.RateLimited && last.Estimate.CachedInputTokens > 0 {
		return r.reserve(ctx, r.excluded, r.waitLeft) // Waiting for this target may beat losing its prompt cache.
	}
	grant, err := r.reserve(ctx, r.tried, 0)
	if !errors.As(err, new(*quota.Refusal)) {
		return grant, err
	}
	if failed.retry == retryLater && !pausesFleet(failed.reading) {
		backoff := firstBackoff << (len(r.tried) - 1)
		backoff = max(backoff+rand.N(backoff), failed.reading.RetryAfter)
		if backoff > r.waitLeft || !sleep(ctx, backoff) {
			return nil, err
		}
		r.waitLeft -= backoff
	}
	return r.reserve(ctx, r.excluded, r.waitLeft)
}

// nextUntried is like next, but takes only a target that the call has not tried and that has room now.
func (r *reserver) nextUntried(ctx context.Context, last *quota.Reservation) (*quota.Reservation, error) {
	r.tried = append(r.tried, last.Target)
	return r.reserve(ctx, r.tried, 0)
}

// pausesFleet reports whether the ledger holds every call back after this reply, so that a retry needs no backoff.
func pausesFleet(r provider.Reading) bool {
	return r.Class == provider.RateLimited || r.Class == provider.Overloaded && r.RetryAfter > 0
}

func (r *reserver) reserve(ctx context.Context, exclude []string, wait time.Duration) (*quota.Reservation, error) {
	request := r.request
	request.Attempt = len(r.tried) + 1
	request.Gateway = new(*r.request.Gateway)
	request.Gateway.Exclude = slices.Concat(r.request.Gateway.Exclude, exclude)
	return r.submit(ctx, quota.Op{Verb: quota.Reserve, Request: &request}, wait)
}

func (r *reserver) submit(ctx context.Context, op quota.Op, wait time.Duration) (*quota.Reservation, error) {
	batch := quota.Batch{Ops: []quota.Op{op}, Wait: new(quota.Millis(wait.Milliseconds()))}
	began := time.Now()
	answer, err := r.node.Calls.SubmitAsGateway(ctx, batch)
	r.waitLeft = max(0, r.waitLeft-time.Since(began))
	outcomeUnknown := errors.Is(err, node.ErrOutcomeUnknown)
	mayHaveReserved := outcomeUnknown && op.Verb == quota.Reserve
	if mayHaveReserved {
		r.settler.later(notSent(batch.Ops[0].ID)) // SubmitAsGateway has set the ID.
	}
	switch {
	case r.node.Draining() && (outcomeUnknown || errors.Is(err, node.ErrNoQuorum)):
		return nil, stopping("cannot keep the call waiting")
	case mayHaveReserved:
		return nil, handler.Problemf(wire.NoQuorum,
			"this node cannot get a commit, so the call was not sent; try again or try another node")
	case err != nil:
		return nil, err
	case answer.Results[0].Refusal != nil:
		return nil, answer.Results[0].Refusal
	default:
		return answer.Results[0].Reservation, nil
	}
}

// notSent returns the settle that gives a reservation back unused.
func notSent(id string) quota.Op {
	return quota.Op{Verb: quota.Settle, ID: id, Report: &quota.Report{Failure: quota.NotSent}}
}
