package inflight

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// trustedTurns is how many turns the empty key has at once. They only bound memory.
	trustedTurns = 64
	// While other keys are active, a turn longer than longTurn is followed by a rest of restPerWork times its length.
	longTurn    = 2 * time.Millisecond
	restPerWork = 3
	longestRest = time.Second

	// While other keys are active, a key's refused requests are answered refusalGap apart, after a burst.
	// Each refused operation of a batch adds refusedOpGap.
	refusalGap   = time.Millisecond
	refusedOpGap = 50 * time.Microsecond
	refusalBurst = 200 * time.Millisecond
	// longestRefusalDelay is well within the time after which clients try another node.
	longestRefusalDelay = 700 * time.Millisecond
)

// pacer keeps one key from taking the processor. Nothing else would slow a key's costly reads, large bodies
// or refusals, since none of them waits for its part of the leader's log.
type pacer struct {
	turns chan struct{}

	mu sync.Mutex
	// refusalsDue is when the key's refusals so far will have been paid for.
	refusalsDue time.Time
	warned      time.Time
}

func (l *Limits) pacerOf(key string) *pacer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pacers[key] == nil {
		turns := max(1, runtime.GOMAXPROCS(0)/2)
		if key == "" {
			turns = trustedTurns
		}
		l.pacers[key] = &pacer{turns: make(chan struct{}, turns)}
	}
	return l.pacers[key]
}

// turn is a request's use of the processor. Its pacer is nil between turns.
type turn struct {
	pacer *pacer
	began time.Time
	// isCostly says that the request's reads need a turn.
	isCostly bool
}

// TakeTurn waits until the key may do more costly work, which lasts until EndTurn. It returns a *Busy if ctx ends first.
func (r *Request) TakeTurn(ctx context.Context) error {
	if r.turn.pacer != nil {
		return nil
	}
	p := r.limits.pacerOf(r.key)
	select {
	case p.turns <- struct{}{}:
		r.turn.pacer, r.turn.began = p, time.Now()
		return nil
	case <-ctx.Done():
		return busyf("this key has more costly requests under way than its share of the node's processor can answer; " +
			"send fewer at once, or use another node")
	}
}

// MarkCostly has BeforeRead take a turn.
func (r *Request) MarkCostly() { r.turn.isCostly = true }

// BeforeRead takes a turn for a costly request. Call it after waiting for other nodes, which needs none.
func (r *Request) BeforeRead(ctx context.Context) error {
	if !r.turn.isCostly {
		return nil
	}
	return r.TakeTurn(ctx)
}

// EndTurn ends the request's turn, if it has one.
func (r *Request) EndTurn() {
	p := r.turn.pacer
	if p == nil {
		return
	}
	r.turn.pacer = nil
	took := time.Since(r.turn.began)
	if took < longTurn || !r.limits.isContended(r.key) {
		<-p.turns
		return
	}
	time.AfterFunc(min(restPerWork*took, longestRest), func() { <-p.turns })
}

// DelayRefusal holds back the answer to a request of which so many operations were refused, if its key is
// refused very often while others are active. A caller that tries again at once then cannot keep the node busy.
func (r *Request) DelayRefusal(ctx context.Context, ops int) {
	r.EndTurn()
	if !r.limits.isContended(r.key) {
		return
	}
	delay := r.limits.pacerOf(r.key).chargeRefusal(time.Now(), refusalGap+time.Duration(ops)*refusedOpGap)
	if delay <= 0 {
		return
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

func (p *pacer) chargeRefusal(now time.Time, gap time.Duration) (delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	owed := min(max(0, p.refusalsDue.Sub(now))+gap, refusalBurst+longestRefusalDelay)
	p.refusalsDue = now.Add(owed)
	return owed - refusalBurst
}
