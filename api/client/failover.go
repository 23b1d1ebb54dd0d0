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
	began   time.Time
	// lastStart is the latest that another pass may begin.
	lastStart time.Time

	untrusted int // attempts of this pass that met no acceptable certificate
	pending   int // attempts of this pass that have not ended
	reply     Reply
	err       error
	decided   bool
	// inDoubt means that some attempt was lost or left unanswered, whatever became of the others.
	inDoubt bool
	// underway is the first attempt, if it was sent before the exchange began. The first pass takes it.
	underway *underway[Reply]
}

// underway is an attempt that left as part of a merged batch.
type underway[Reply any] struct {
	node  int
	began time.Time
	// silent says that it has used up its patience.
	silent bool
	await  func(context.Context, request) attempt[Reply]
}

func (x *exchange[Reply]) resume(first *underway[Reply]) {
	x.underway, x.began, x.lastStart = first, first.began, first.began.Add(x.client.retryFor)
}

// call sends req until the cluster decides it, ctx ends or the time for retries is up.
func call[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	x := send[Reply](ctx, c, req)
	return x.reply, x.err
}

// send is call for those who must know about lost attempts.
func send[Reply any](ctx context.Context, c *Client, req request) *exchange[Reply] {
	x := newExchange[Reply](c, req)
	x.repeat(ctx, x.pass)
	return x
}

func newExchange[Reply any](c *Client, req request) *exchange[Reply] {
	now := c.clock.Now()
	return &exchange[Reply]{client: c, request: req, began: now, lastStart: now.Add(c.retryFor)}
}

func (x *exchange[Reply]) elapsed() time.Duration { return x.client.clock.Now().Sub(x.began) }

// repeat makes passes over the nodes, with pauses between them, until one decides.
func (x *exchange[Reply]) repeat(ctx context.Context, pass func(context.Context)) {
	clock := x.client.clock
	for backoff := firstBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		x.untrusted = 0
		if pass(ctx); x.decided {
			return
		}
		pause := jittered(backoff)
		if x.request.once || x.untrusted == len(x.client.nodes) || clock.Now().Add(pause).After(x.lastStart) {
			break
		}
		select {
		case <-clock.After(pause):
		case <-ctx.Done():
		}
	}
	if x.underway != nil { // ctx ended first
		x.inDoubt = true
		x.client.passOver(x.underway.node)
	}
	x.err = x.undecided(ctx)
}

func jittered(backoff time.Duration) time.Duration { return backoff/2 + rand.N(backoff/2) }

// pass asks each node at most once, moving on whenever one fails or seems to hang.
func (x *exchange[Reply]) pass(ctx context.Context) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	c := x.client
	first := int(c.preferred.Load())
	if x.underway != nil {
		first = x.underway.node
	}
	attempts := make(chan attempt[Reply], len(c.nodes))
	for asked := 0; asked < len(c.nodes) && !x.decided && ctx.Err() == nil; asked++ {
		x.try(ctx, (first+asked)%len(c.nodes), attempts)
	}
	for x.pending > 0 && !x.decided && ctx.Err() == nil {
		select {
		case a := <-attempts:
			x.pending--
			x.record(a)
		case <-ctx.Done():
		}
	}
	x.inDoubt, x.pending = x.inDoubt || x.pending > 0, 0
	if !x.decided {
		// Otherwise callers with deadlines shorter than patience would never leave a hung node.
		c.passOver(first)
	}
}

// try asks a node, and returns when there is no more reason to wait for it alone.
func (x *exchange[Reply]) try(ctx context.Context, node int, attempts chan attempt[Reply]) {
	c, req := x.client, x.request.after(x.elapsed())
	asking, giveUp := context.WithCancelCause(ctx)
	sent := x.underway
	x.pending, x.underway = x.pending+1, nil
	go func() {
		defer giveUp(nil)
		if sent != nil {
			attempts <- sent.await(asking, req)
		} else {
			attempts <- ask[Reply](asking, c, node, req)
		}
	}()

	var silence <-chan time.Time
	if sent != nil && sent.silent {
		silence = time.After(0)
	} else {
		silence = c.clock.After(patience)
	}
	var faltering <-chan struct{}
	for {
		select {
		case a := <-attempts:
			x.pending--
			if x.record(a); x.decided || a.node == node {
				return
			}
		case <-silence:
			if req.wait == nil && !req.inTurn {
				return
			}
			if missed := c.pulses[node].follow(asking, giveUp); !req.inTurn {
				faltering = missed
			}
		case <-faltering:
			return
		case <-ctx.Done():
			return
		}
	}
}

// passOver has calls ask the next node first, if they would have asked this one.
func (c *Client) passOver(node int) {
	c.preferred.CompareAndSwap(int64(node), int64((node+1)%len(c.nodes)))
}

func (x *exchange[Reply]) record(a attempt[Reply]) {
	x.inDoubt = x.inDoubt || a.lost
	if a.untrusted {
		x.untrusted++
	}
	if a.queued && x.request.wait.left(x.elapsed()) > 0 {
		x.lastStart = x.client.clock.Now().Add(x.client.retryFor) // Time in a queue was not spent failing.
	}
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
	if x.inDoubt && !x.request.readOnly {
		problem.Status, problem.Code = http.StatusGatewayTimeout, wire.OutcomeUnknown
	} else if busy, ok := errors.AsType[*wire.Problem](x.err); ok && busy.Code == wire.NodeBusy {
		problem.Code, problem.RetryAfterMillis = busy.Code, busy.RetryAfterMillis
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
