// Package quiet keeps a node's log readable. It limits how often a recurring
// complaint is printed, and turns down the libraries, which report every failed
// heartbeat as an error.
package quiet

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	repeatAfter = 30 * time.Second
	maxTopics   = 256
)

// A Logger prints at most one line a topic every 30 seconds. The rest go to
// debug level.
type Logger struct {
	out *slog.Logger

	mu      sync.Mutex
	printed map[string]time.Time
}

// New returns a Logger that prints to out.
func New(out *slog.Logger) *Logger {
	return &Logger{out: out, printed: make(map[string]time.Time)}
}

// Warn prints a warning, unless this message was printed lately about this subject.
func (l *Logger) Warn(subject, msg string, args ...any) {
	l.log(slog.LevelWarn, subject, msg, args...)
}

func (l *Logger) log(level slog.Level, subject, msg string, args ...any) {
	if level > slog.LevelDebug && !l.due(msg+"\x00"+subject, time.Now()) {
		level = slog.LevelDebug
	}
	l.out.Log(context.Background(), level, msg, args...)
}

func (l *Logger) due(topic string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for old, at := range l.printed {
		if now.Sub(at) >= repeatAfter {
			delete(l.printed, old)
		}
	}
	if _, recent := l.printed[topic]; recent || len(l.printed) >= maxTopics {
		return false
	}
	l.printed[topic] = now
	return true
}
