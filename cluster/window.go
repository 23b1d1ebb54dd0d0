package cluster

import (
	"sync/atomic"
	"time"
)

const (
	maxEntriesInFlight = 4
	// commitTimePerEntry earns the window one more entry. Where commits are quick, a second entry
	// only halves the size of both, and each costs every node a sync. Across regions it saves a
	// call from waiting out another's round trip.
	commitTimePerEntry = 10 * time.Millisecond
)

// A window decides how many entries may be in flight.
type window struct {
	inFlight   atomic.Int64
	commitTime atomic.Int64 // smoothed, in nanoseconds; only leave writes it
	freed      signal
}

// enter waits for room, and reports false if stop is closed first. One goroutine calls it.
func (w *window) enter(stop <-chan struct{}) bool {
	for w.inFlight.Load() >= w.size() {
		select {
		case <-w.freed:
		case <-stop:
			return false
		}
	}
	w.inFlight.Add(1)
	return true
}

func (w *window) leave(took time.Duration) {
	smoothed := w.commitTime.Load()
	w.commitTime.Store(smoothed + (int64(took)-smoothed)/4)
	w.inFlight.Add(-1)
	w.freed.raise()
}

func (w *window) size() int64 {
	return min(maxEntriesInFlight, 1+w.commitTime.Load()/int64(commitTimePerEntry))
}
