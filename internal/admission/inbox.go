package admission

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

const (
	maxEntryOps = 4096
	maxInboxOps = 16 * maxEntryOps
)

var errTermOver = fmt.Errorf("%w: the node stopped leading", cluster.ErrNotSent)

// request is a command and the caller that waits for it.
type request struct {
	command fsm.Command
	fate    atomic.Int32
	ticket  *quota.Ticket // set while the local buckets count it
	// secondChances counts the times that the local buckets refused it and the ledger then had room.
	secondChances int

	answered chan struct{}
	outcome  fsm.Outcome
	err      error
}

// The caller and the leader race to decide a request's fate.
const (
	undecided = iota
	logged
	withdrawn
)

func newRequest(command fsm.Command) *request {
	return &request{command: command, answered: make(chan struct{})}
}

func (r *request) log() bool      { return r.fate.CompareAndSwap(undecided, logged) }
func (r *request) withdraw() bool { return r.fate.CompareAndSwap(undecided, withdrawn) }

func (r *request) answer(outcome fsm.Outcome, err error) {
	r.outcome, r.err = outcome, err
	close(r.answered)
}

// size is in operations. A policy may be megabytes, so it counts as a whole entry.
func (r *request) size() int {
	if r.command.Batch == nil {
		return maxEntryOps
	}
	return max(1, len(r.command.Batch.Ops))
}

// inbox holds the requests that wait for the next entry.
type inbox struct {
	mu       sync.Mutex
	requests []*request
	size     int
	closed   bool
}

// add queues r, or answers it if that cannot be done.
func (in *inbox) add(r *request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		r.answer(fsm.Outcome{}, errTermOver)
	case in.size+r.size() > maxInboxOps:
		r.answer(fsm.Outcome{Refusal: &quota.Refusal{
			Code: quota.QueueFull, RetryAfter: quota.Second,
			Detail: fmt.Sprintf("the leader is overloaded: up to %d operations already wait for its log; slow down", maxInboxOps),
		}}, nil)
	default:
		in.requests = append(in.requests, r)
		in.size += r.size()
	}
}

// putBack returns requests to the front, where they were.
func (in *inbox) putBack(requests []*request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests = slices.Concat(requests, in.requests)
	for _, r := range requests {
		in.size += r.size()
	}
}

// take removes one entry's worth, and reports whether more wait.
func (in *inbox) take() (taken []*request, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, size := 0, 0
	for ; n < len(in.requests) && size < maxEntryOps; n++ {
		size += in.requests[n].size()
	}
	taken, in.requests, in.size = in.requests[:n], slices.Clone(in.requests[n:]), in.size-size
	return taken, len(in.requests) > 0
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range in.requests {
		r.answer(fsm.Outcome{}, errTermOver)
	}
	in.requests, in.size, in.closed = nil, 0, true
}
