package slowdown

import (
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

func expect(t *testing.T, m *Meter, after, want time.Duration) {
	t.Helper()
	if got := m.Timeout(start.Add(after)); got != want {
		t.Errorf("the timeout is %v, want %v", got, want)
	}
}

func TestOnlyLastingLatenessCounts(t *testing.T) {
	var m Meter
	for range 3 {
		m.TimerFired(time.Minute)
	}
	expect(t, &m, 0, 0)
	m.TimerFired(100 * time.Millisecond)
	expect(t, &m, 0, 2*time.Second)
	for range latenessSamples - 3 {
		m.TimerFired(time.Millisecond)
	}
	expect(t, &m, 0, 20*time.Millisecond)
}

func TestTwoSlowWritesCountUntilAQuickOneOrASilence(t *testing.T) {
	var m Meter
	m.Wrote(time.Minute, start)
	expect(t, &m, 0, 0)
	m.Wrote(500*time.Millisecond, start)
	expect(t, &m, 2*time.Second, 3*time.Second)
	expect(t, &m, 2*time.Second+1, 0)
	m.Wrote(time.Millisecond, start)
	expect(t, &m, 0, 6*time.Millisecond)
}
