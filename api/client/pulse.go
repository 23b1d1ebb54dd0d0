package client

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// pulseGap is the time between two checks on a node that has waiters.
const pulseGap = 2 * time.Second

var errHung = errors.New("the node stopped answering while the call waited")

// pulse tells a node that keeps calls in its queue from one that hangs, as both are silent. One
// check serves all of the calls, so each needs only its own connection.
type pulse struct {
	client *Client
	node   string

	mu    sync.Mutex
	watch *watch // nil while no call waits
}

// watch is one unbroken spell of checks. The pulse's mutex guards calls and faltering.
type watch struct {
	calls     int
	faltering chan struct{} // closed while the node misses its checks
	ctx       context.Context
	end       context.CancelCauseFunc
}

// follow checks on the node until ctx ends. It returns a channel that is closed when the node
// misses a check, and calls giveUp if it answers none for attemptTimeout.
func (p *pulse) follow(ctx context.Context, giveUp context.CancelCauseFunc) (faltering <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watch == nil || p.watch.ctx.Err() != nil {
		p.watch = &watch{faltering: make(chan struct{})}
		p.watch.ctx, p.watch.end = context.WithCancelCause(context.Background())
		go p.run(p.watch)
	}
	w := p.watch
	w.calls++
	detach := context.AfterFunc(w.ctx, func() { giveUp(context.Cause(w.ctx)) })
	context.AfterFunc(ctx, func() {
		detach()
		p.mu.Lock()
		defer p.mu.Unlock()
		if w.calls--; w.calls == 0 {
			w.end(nil)
		}
	})
	return w.faltering
}

func (p *pulse) run(w *watch) {
	clock := p.client.clock
	for heard := clock.Now(); w.ctx.Err() == nil; {
		if p.check(w) {
			heard = clock.Now()
		} else if clock.Now().Sub(heard) >= attemptTimeout {
			w.end(errHung)
		}
		select {
		case <-clock.After(pulseGap):
		case <-w.ctx.Done():
		}
	}
}

// check asks only whether the node runs. One that has lost its quorum tells its waiters itself,
// and an election must not send them all to a second node.
func (p *pulse) check(w *watch) (alive bool) {
	answered := make(chan bool, 1)
	go func() {
		status, _, err := p.client.roundTrip(w.ctx, p.node, get("/healthz"))
		answered <- err == nil && status == http.StatusOK
	}()
	select {
	case alive = <-answered:
	case <-p.client.clock.After(patience):
		p.mark(w, false)
		alive = <-answered
	}
	p.mark(w, alive)
	return alive
}

func (p *pulse) mark(w *watch, alive bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-w.faltering:
		if alive {
			w.faltering = make(chan struct{})
		}
	default:
		if !alive {
			close(w.faltering)
		}
	}
}
