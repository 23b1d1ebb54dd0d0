package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/quorate/quorate/api/wire"
)

// lease is a started reservation, which is renewed until it is settled.
type lease struct {
	transport    *Transport
	id           string
	detached     context.Context
	stopRenewing func()
	// corrections has room for the one extend that states the input.
	corrections chan<- wire.ExtendRequest

	once    sync.Once
	settled chan struct{}
	outcome *wire.Outcome // set before settled is closed
}

func (t *Transport) hold(ctx context.Context, granted wire.Reservation) *lease {
	detached, corrections := context.WithoutCancel(ctx), make(chan wire.ExtendRequest, 1)
	return &lease{
		transport: t, id: granted.ID, detached: detached, corrections: corrections,
		stopRenewing: t.client.keepAlive(detached, granted, corrections), settled: make(chan struct{}),
	}
}

// settle returns at once. Only the first report counts.
func (l *lease) settle(report wire.SettleRequest) {
	l.once.Do(func() {
		l.transport.settles.begin(l)
		go func() {
			l.stopRenewing()
			settled, err := l.transport.client.finish(l.detached, l.id, report)
			l.outcome = settled.Outcome
			l.transport.settles.end(l, err)
			close(l.settled)
		}()
	})
}

// awaitOutcome returns nil if the settle fails, or ctx ends first.
func (l *lease) awaitOutcome(ctx context.Context) *wire.Outcome {
	if awaitAll(ctx, []*lease{l}) != nil {
		return nil
	}
	return l.outcome
}

func awaitAll(ctx context.Context, leases []*lease) error {
	for _, l := range leases {
		select {
		case <-l.settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// settles tracks those that run in the background, each for at most settleTimeout.
type settles struct {
	mu          sync.Mutex
	running     map[*lease]struct{}
	failures    int
	lastFailure error
}

func (s *settles) begin(l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		s.running = make(map[*lease]struct{})
	}
	s.running[l] = struct{}{}
}

func (s *settles) end(l *lease, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, l)
	if err != nil {
		s.failures++
		s.lastFailure = fmt.Errorf("settling %s: %w", l.id, err)
	}
}

func (s *settles) underWay() []*lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.running))
}

func (s *settles) takeFailures() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures, last := s.failures, s.lastFailure
	s.failures, s.lastFailure = 0, nil
	if failures > 1 {
		return fmt.Errorf("%d settles failed, the last one %w", failures, last)
	}
	return last
}
