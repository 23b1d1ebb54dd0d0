package gateway

import (
	"sync"
	"time"
)

// pinger keeps a caller from giving up on a stream that has nothing to say, as while a model reasons. A nil pinger
// does nothing.
type pinger struct {
	out      *replyWriter
	interval time.Duration
	// ping returns an event that the caller ignores. It runs under mu, so it may share state with the stream's events.
	ping func() []byte

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

// pingOf returns what makes the pings of a reply, or nil if it needs none.
func (a *attempt) pingOf(c *replyCopier) func() []byte {
	if c.translator != nil && c.translator.stream != nil {
		return c.translator.stream.Ping
	}
	if ping := a.sender.provider.Ping; ping != "" && c.translator == nil && c.events != nil {
		return func() []byte { return []byte(ping) }
	}
	return nil
}

// startPinger returns nil if ping is nil.
func startPinger(out *replyWriter, interval time.Duration, ping func() []byte) *pinger {
	if ping == nil {
		return nil
	}
	p := &pinger{out: out, interval: interval, ping: ping}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(interval, p.fire)
	return p
}

func (p *pinger) fire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if p.out.isBetweenEvents() {
		_ = p.out.write(p.ping())
	}
	p.timer.Reset(p.interval)
}

// pause keeps pings away until resume. wrote says that the caller has been sent something in between.
func (p *pinger) pause() {
	if p != nil {
		p.mu.Lock()
	}
}

func (p *pinger) resume(wrote bool) {
	if p == nil {
		return
	}
	if wrote {
		p.timer.Reset(p.interval)
	}
	p.mu.Unlock()
}

// stop returns once no ping is being written, and none will be.
func (p *pinger) stop() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.timer.Stop()
}
