package cluster

import (
	"context"
	"time"
)

const (
	// termRetry spaces out Terms that fail while Raft still calls this node the leader.
	termRetry = 10 * time.Millisecond
	pollPause = 2 * time.Millisecond
)

// leadWhenElected runs one Term after another, never two at once.
func (n *Node) leadWhenElected() {
	for {
		v := n.views.current.Load()
		if v.epoch == 0 || v.pauses > 0 {
			select {
			case <-v.changed:
				continue
			case <-n.ctx.Done():
				return
			}
		}
		n.office <- struct{}{}
		if n.prepareTerm(v) {
			n.runTerm(v)
		}
		<-n.office
		if !pause(n.ctx, termRetry, nil) {
			return
		}
	}
}

// prepareTerm waits until the Machine holds all that earlier leaders committed and
// a majority's clocks are known. It reports whether v is still the view.
func (n *Node) prepareTerm(v *view) bool {
	if isClosed(v.changed) || n.raft.Barrier(0).Error() != nil {
		return false
	}
	for !n.sampleClocks() {
		if !pause(n.ctx, pollPause, nil) || isClosed(v.changed) {
			return false
		}
	}
	// Err covers a Machine that broke on the way to the barrier.
	return !isClosed(v.changed) && n.Err() == nil
}

func (n *Node) runTerm(elected *view) {
	t := newTerm(elected.epoch, n.cfg.Name, &n.clock, n.supportedByAll)
	defer t.cancel()
	t.leader = n.lead(t)
	serving := n.views.update(func(v *view) {
		if v.changed == elected.changed {
			v.term = t
		}
	})
	withdraw := func() { n.views.update(func(v *view) { v.term = nil }) }

	p := newPipeline(n, t, withdraw)
	if serving.term == t {
		p.fill(serving.changed)
	}
	withdraw()
	t.refuseReads()
	// Calls get a moment to finish by themselves, and so to learn their outcome.
	// But a Raft that waits for its disk never fails the entries in flight.
	impatience := time.AfterFunc(n.electionTimeout(), t.cancel)
	defer impatience.Stop()
	p.drain()
	t.leader.Stop()
	awaitIdle(t.ctx, t)
}

// awaitIdle lets replies leave before a handover makes their callers give up.
func awaitIdle(ctx context.Context, t *Term) {
	for t.serving.Load() > 0 && ctx.Err() == nil {
		pause(ctx, pollPause, nil)
	}
}
