package cluster

import (
	"context"
	"time"
)

// A signal wakes one goroutine. Raising it twice is the same as once.
type signal chan struct{}

func newSignal() signal {
	return make(signal, 1)
}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}

// pause waits for d, or less if sooner is ready, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, sooner <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-sooner:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
