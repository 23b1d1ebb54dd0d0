package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/quorate/quorate/api/wire"
)

const (
	// patience is how long a node may be silent before the next is asked as well. Ids make the
	// duplicate harmless.
	patience     = 500 * time.Millisecond
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = time.Second
)

// exchange is one call, across all of its attempts.
type exchange[Reply any] struct {
	client  *Client
	request request

	reply   Reply
	err     error
	decided bool
	// inDoubt means that some attempt was lost or left unanswered, whatever became of the others.
	inDoubt bool
}

// call sends req until the cluster decides it, ctx ends or the time for retries is up.
func call[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	x := send[Reply](ctx, c, req)
	return x.reply, x.err
}

// send is call for those who must know about lost attempts.
func send[Reply any](ctx context.Context, c *Client, req request) *exchange[Reply] {
	x := &exchange[Reply]{client: c, request: req}
	lastStart := c.clock.Now().Add(c.retryFor)
	for backoff := firstBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		if x.pass(ctx); x.decided {
			return x
		}
		pause := backoff/2 + rand.N(backoff/2)
		if req.once || c.clock.Now().Add(pause).After(lastStart) {
			break
		}
		select {
		case <-c.clock.After(pause):
		case <-ctx.Done():
		}
	}
	x.err = x.undecided(ctx)
	return x
}

// pass asks each node at most once, moving on whenever one fails or stays silent.
func (x *exchange[Reply]) pass(ctx context.Context) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	c := x.client
	first := int(c.preferred.Load())
	attempts := make(chan attempt[Reply], len(c.nodes))
	asked, pending := 0, 0
	for !x.decided && ctx.Err() == nil && (asked < len(c.nodes) || pending > 0) {
		var silence <-chan time.Time
		if asked < len(c.nodes) {
			node := (first + asked) % len(c.nodes)
			go func() { attempts <- ask[Reply](ctx, c, node, x.request) }()
			asked++
			pending++
		}
		if asked < len(c.nodes) {
			silence = c.clock.After(patience)
		}
		select {
		case a := <-attempts:
			pending--
			x.record(a)
		case <-silence:
		case <-ctx.Done():
		}
	}
	x.inDoubt = x.inDoubt || pending > 0
	if !x.decided {
		// Otherwise callers with deadlines shorter than patience would never leave a hung node.
		c.preferred.CompareAndSwap(int64(first), int64((first+1)%len(c.nodes)))
	}
}

func (x *exchange[Reply]) record(a attempt[Reply]) {
	x.inDoubt = x.inDoubt || a.lost
	if a.decided {
		x.reply, x.err, x.decided = a.reply, a.err, true
		x.client.preferred.Store(int64(a.node))
	} else if isProblem(a.err) || !isProblem(x.err) {
		x.err = a.err // a node's own account says more than another's broken connection
	}
}

// undecided sums up a call that no node decided. One node's no_quorum is not the call's if another
// attempt was lost.
func (x *exchange[Reply]) undecided(ctx context.Context) error {
	problem := &wire.Problem{Status: http.StatusServiceUnavailable, Code: wire.NoQuorum, Retryable: true, ID: x.request.id}
	if x.inDoubt && x.request.method != http.MethodGet {
		problem.Status, problem.Code = http.StatusGatewayTimeout, wire.OutcomeUnknown
	}
	problem.Title = http.StatusText(problem.Status)

	last, answered := errors.AsType[*wire.Problem](x.err)
	switch {
	case answered && last.Code == problem.Code:
		problem.Detail = last.Detail
	case answered:
		problem.Detail = "no node decided the request; the last to answer said " + last.Error()
	case x.err != nil:
		problem.Detail = "no node answered: " + x.err.Error()
	default:
		problem.Detail = "no node answered: " + context.Cause(ctx).Error()
	}
	if ctx.Err() != nil {
		return &interrupted{problem, ctx.Err()}
	}
	return problem
}

func isProblem(err error) bool { return errors.As(err, new(*wire.Problem)) }

// interrupted is a problem that also matches the error of the context that cut the call short.
type interrupted struct {
	problem *wire.Problem
	cause   error
}

func (e *interrupted) Error() string   { return e.problem.Error() }
func (e *interrupted) Unwrap() []error { return []error{e.problem, e.cause} }
