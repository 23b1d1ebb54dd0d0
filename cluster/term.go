package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/cluster/internal/calls"
)

// A Term is one unbroken spell of this node's leadership.
type Term struct {
	epoch     uint64 // the Raft term; a failed handover starts a second Term in the same one
	name      string // this node's
	began     time.Time
	clock     *majorityClock
	leader    Leader
	wake      signal
	supported func() int

	ctx     context.Context // ends the calls still in Serve
	cancel  context.CancelFunc
	serving atomic.Int64

	mu     sync.Mutex
	wanted *proof // for the reads that have arrived since the last Next
	over   bool
}

// A proof is an entry that was pulled after some reads began. Once it is applied,
// this node was the leader after they began, and holds all that they must see.
// Raft's VerifyLeader does not show that: it counts non-voters, and replies that
// were sent before it was called.
type proof struct {
	done  chan struct{}
	index uint64
	err   error
}

func newTerm(epoch uint64, name string, clock *majorityClock, supported func() int) *Term {
	ctx, cancel := context.WithCancel(context.Background())
	return &Term{
		epoch: epoch, name: name, began: time.Now(), clock: clock, supported: supported, wake: newSignal(), ctx: ctx, cancel: cancel,
	}
}

// LeaderName returns this node's name.
func (t *Term) LeaderName() string { return t.name }

// Wake asks for a call of Next. It never blocks, several may share one call, and it
// is safe anywhere, also inside Next and Done.
func (t *Term) Wake() {
	t.wake.raise()
}

// MajorityTime is the latest instant that the wall clocks of a majority of voters
// are known to have passed. It is cheap, has no monotonic reading, and can step
// back when clocks do. A lone voter trusts its own clock.
func (t *Term) MajorityTime() time.Time {
	return t.clock.now()
}

// Supported returns the newest version of the Machine that every member supported when it last
// answered. It is 0 while one has never answered. It does not block, and is safe inside Next.
func (t *Term) Supported() int { return t.supported() }

func (n *Node) supportedByAll() int {
	common := n.cfg.Supports
	for _, server := range n.servers() {
		if id := string(server.ID); id != n.self.ID {
			common = min(common, n.roster.contact(id).profile.Supports)
		}
	}
	return common
}

func (t *Term) serve(ctx context.Context, request []byte) ([]byte, error) {
	t.serving.Add(1)
	defer t.serving.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	reply, err := t.leader.Serve(ctx, request)
	return reply, calls.Classify(err)
}

// readIndex returns the index of an entry that was pulled after the call began,
// once the local Machine has applied it.
func (t *Term) readIndex(ctx context.Context) (uint64, error) {
	t.mu.Lock()
	if t.over {
		t.mu.Unlock()
		return 0, errLeaderChanged
	}
	if t.wanted == nil {
		t.wanted = &proof{done: make(chan struct{})}
		t.Wake()
	}
	p := t.wanted
	t.mu.Unlock()

	select {
	case <-p.done:
		return p.index, p.err
	case <-t.ctx.Done():
		return 0, errLeaderChanged
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// takeProof returns the proof that the next entry owes, if any.
func (t *Term) takeProof() *proof {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.wanted
	t.wanted = nil
	return p
}

// refuseReads fails the reads that no entry will now prove, and all later ones.
func (t *Term) refuseReads() {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	t.takeProof().settle(0, fmt.Errorf("%w: %w", ErrNotSent, errLeaderChanged))
}

func (p *proof) settle(index uint64, err error) {
	if p != nil {
		p.index, p.err = index, err
		close(p.done)
	}
}
