package keyshare

import "sync"

// Limiter shares out something that is taken and given back. It is safe for concurrent use.
type Limiter struct {
	size int
	mu   sync.Mutex
	held Tally
}

// NewLimiter returns one of the given size.
func NewLimiter(size int) *Limiter { return &Limiter{size: size} }

// TryAcquire takes one for a key, if that is within its share.
func (l *Limiter) TryAcquire(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := l.held.Fits(key, 1, l.size)
	if fits {
		l.held.Add(key, 1)
	}
	return fits
}

// Release gives back one that the key has taken.
func (l *Limiter) Release(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held.Add(key, -1)
}
