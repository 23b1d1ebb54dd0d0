package gateway

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/service"
	"github.com/quorate/quorate/quota"
)

const (
	// maxUnsettled bounds the settles that wait. Beyond it a call's handler waits with its own.
	maxUnsettled = 2 * maxCalls
	// Settles gather for linger. Sent at once, each would hold its own caller's next reserve up for a commit.
	linger      = 20 * time.Millisecond
	settleRetry = 100 * time.Millisecond
)

// settler commits settles, and reports of first events, off the path of replies, in batches, however long that takes.
type settler struct {
	node    *service.Service
	log     *slog.Logger
	waiting chan *quota.Op // by pointer, or the collector would scan megabytes of empty room

	life    context.Context
	end     context.CancelFunc
	closing chan struct{}
	done    chan struct{}
}

func newSettler(node *service.Service, log *slog.Logger) *settler {
	s := &settler{node: node, log: log, waiting: make(chan *quota.Op, maxUnsettled), closing: make(chan struct{}), done: make(chan struct{})}
	s.life, s.end = context.WithCancel(context.Background())
	go s.run()
	return s
}

func (s *settler) later(op quota.Op) {
	select {
	case s.waiting <- &op:
	case <-s.done:
	}
}

// now tries once while its caller waits, and leaves any further tries to later.
func (s *settler) now(ctx context.Context, op quota.Op) {
	if len(s.commit(ctx, []quota.Op{op})) > 0 {
		s.later(op)
	}
}

func (s *settler) run() {
	defer close(s.done)
	for {
		var ops []quota.Op
		select {
		case op := <-s.waiting:
			if ops = append(ops, *op); len(s.waiting) < quota.MaxBatch {
				sleep(s.life, linger)
			}
		case <-s.closing:
			if len(s.waiting) == 0 {
				return
			}
		}
		for len(s.waiting) > 0 && len(ops) < quota.MaxBatch {
			ops = append(ops, *<-s.waiting)
		}
		for ops = s.commit(s.life, ops); len(ops) > 0; ops = s.commit(s.life, ops) {
			if !sleep(s.life, settleRetry) {
				s.log.Warn("stopping with calls unsettled; they will become unknown, and count at their estimates", "calls", len(ops)+len(s.waiting))
				return
			}
		}
	}
}

// commit returns the operations that must be sent again.
func (s *settler) commit(ctx context.Context, ops []quota.Op) (again []quota.Op) {
	answer, err := s.node.SubmitAsGateway(ctx, quota.Batch{Ops: slices.Clone(ops)})
	if err != nil {
		return ops
	}
	for i, result := range answer.Results {
		switch refusal := result.Refusal; {
		case refusal == nil:
		case ops[i].Verb == quota.Extend && refusal.Code == quota.WrongState: // The settle of a failed attempt has overtaken it.
		case refusal.Code == quota.QueueFull:
			again = append(again, ops[i])
		default:
			s.log.Error("the ledger refused a settle", "id", ops[i].ID, "code", refusal.Code, "detail", refusal.Detail)
		}
	}
	return again
}

// close waits until all has been settled, or ctx ends.
func (s *settler) close(ctx context.Context) {
	close(s.closing)
	defer context.AfterFunc(ctx, s.end)()
	<-s.done
	s.end()
}
