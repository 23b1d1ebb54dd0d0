// Package throttle slows background work, so that it leaves most of even a single core to admission. Each job works for
// a millisecond and then rests. It rests longer if it woke late from its last rest, which shows that the processors are
// busy.
package throttle

import (
	"io"
	"time"
)

const (
	workTime = time.Millisecond
	restTime = 2 * time.Millisecond
	// longestRest keeps a job going on a machine that is always busy.
	longestRest = 8 * time.Millisecond
	// restPerDelay is how much longer a job rests for the time by which it woke late.
	restPerDelay = 3
)

// Throttle paces one goroutine.
type Throttle struct {
	wokeAt   time.Time
	wokeLate time.Duration
}

// New returns a Throttle for work that begins now.
func New() *Throttle { return &Throttle{wokeAt: time.Now()} }

// Pause sleeps if its caller has worked long enough since it last did. Call it between small steps of the work.
func (t *Throttle) Pause() {
	now := time.Now()
	if now.Sub(t.wokeAt) <= workTime {
		return
	}
	rest := min(restTime+restPerDelay*t.wokeLate, longestRest)
	time.Sleep(rest)
	t.wokeAt = time.Now()
	t.wokeLate = t.wokeAt.Sub(now) - rest
}

type writer struct {
	to       io.Writer
	throttle *Throttle
}

// Writer returns a writer that paces its caller, and passes the bytes on.
func Writer(to io.Writer) io.Writer { return writer{to, New()} }

func (w writer) Write(data []byte) (int, error) {
	w.throttle.Pause()
	return w.to.Write(data)
}
