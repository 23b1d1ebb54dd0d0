package admission

import (
	"fmt"
	"slices"
	"sync"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

const (
	maxEntryOps = 4096
	maxInboxOps = 16 * maxEntryOps
)

var errTermOver = fmt.Errorf("%w: the node stopped leading", cluster.ErrNotSent)

// inbox holds the requests that wait for the next entry.
type inbox struct {
	mu       sync.Mutex
	returned []*request // go before those that have just come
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

// putBack returns requests that have been here before.
func (in *inbox) putBack(requests []*request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.returned = append(in.returned, requests...)
	for _, r := range requests {
		in.size += r.size()
	}
}

// take removes one entry's worth, and reports whether more wait.
func (in *inbox) take() (taken []*request, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.returned) > 0 {
		in.requests, in.returned = append(in.returned, in.requests...), nil
	}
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
	for _, r := range slices.Concat(in.returned, in.requests) {
		r.answer(fsm.Outcome{}, errTermOver)
	}
	in.returned, in.requests, in.size, in.closed = nil, nil, 0, true
}
