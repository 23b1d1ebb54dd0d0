package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota/internal/health"
)

// Headers and refusals that one key reports tighten a limit for that key alone. The limit itself moves only as
// far as a second key reports the same.

const (
	// maxReadings bounds those of one limit. The oldest makes way.
	maxReadings = 16
	// A reading can bear out another key's for agreementTime.
	agreementTime = 5 * Minute
)

// reading is what one key last reported of one limit.
type reading struct {
	Key string  `codec:"1"`
	At  Instant `codec:"2"`
	// Sent is when the call that brought its header was, and Limit is the header's, or 0.
	Sent  Instant `codec:"3"`
	Limit int64   `codec:"4"`
	// Outside is the use that the header showed and the ledger could not explain.
	Outside debt `codec:"5"`
	// Slots is an adaptive limit as the key's own refusals have left it. Unseconded says that the
	// last of them has not yet halved the shared one.
	Slots      health.Slots `codec:"6"`
	Unseconded bool         `codec:"7"`
}

func (r reading) valid() bool {
	return min(r.At, r.Sent) >= 0 && r.At <= endOfTime && r.Outside.valid() &&
		min(r.Limit, r.Slots.Limit) >= 0 && max(r.Limit, r.Slots.Limit) <= MaxCount
}

// readingOf returns the zero reading for a key that has none.
func (m *limit) readingOf(key string) reading {
	if i := slices.IndexFunc(m.readings, func(r reading) bool { return r.Key == key }); i >= 0 {
		return m.readings[i]
	}
	return reading{Key: key}
}

// putReading keeps the readings oldest first.
func (m *limit) putReading(r reading) {
	m.dropReading(r.Key)
	m.readings = append(m.readings[max(0, len(m.readings)+1-maxReadings):], r)
}

func (m *limit) dropReading(key string) {
	m.readings = slices.DeleteFunc(m.readings, func(r reading) bool { return r.Key == key })
}

// cutFor returns what a reading takes off the limit for its key, beyond what is cut for everyone.
func (m *limit) cutFor(r reading, at Instant) int64 {
	switch {
	case m.adapts() && r.Slots.Limit > 0 && at.Sub(r.At) < loweredKeep:
		return max(0, m.enforced()-r.Slots.Limit)
	case at.Sub(r.At) < loweredFresh:
		return max(0, m.cutBy(r.Limit)-m.cut)
	default:
		return 0
	}
}

// reconcileAsReported is reconcile for a header that rests on one key's word.
func (l *Ledger) reconcileAsReported(m *limit, g Gauge, s sighting, key string) {
	own := m.readingOf(key)
	if s.call.SentAt < own.Sent || m.ignores(l.now, g, s) {
		return
	}
	m.heard.Sent = cmp.Or(m.heard.Sent, s.call.SentAt) // That is enough to pace a window.
	own.At, own.Sent, own.Limit = l.now, s.call.SentAt, cmp.Or(g.Limit, own.Limit)
	outside := m.unexplained(l.now, g, s.call, cmp.Or(own.Limit, m.heard.Limit, m.Stated))
	until := l.now.Add(min(guardTime, m.Kind.Period()))
	own.Outside = debt{Amount: outside, Level: m.metered(l.now), At: l.now, Until: until}
	m.putReading(own)

	if g.Limit > 0 {
		l.followAgreedLimit(m, own)
	}
	var agreed int64
	for _, other := range m.readings {
		if other.Key != key {
			agreed = max(agreed, min(outside, m.owing(other.Outside, l.now)))
		}
	}
	if agreed == 0 {
		return
	}
	for i := range m.readings {
		m.readings[i].Outside.Amount = max(0, m.readings[i].Outside.Amount-agreed)
	}
	m.absorb(l.now, agreed, g, s)
}

// followAgreedLimit moves a limit towards what a key has just reported, as far as some other key agrees.
// What the gateway or an admin has lately reported stands.
func (l *Ledger) followAgreedLimit(m *limit, own reading) {
	if m.heard.Limit > 0 && !m.heard.Agreed && l.now.Sub(m.heard.At) < loweredFresh {
		return
	}
	var lowest, highest int64
	for _, other := range m.readings {
		if other.Key != own.Key && other.Limit > 0 && l.now.Sub(other.At) < agreementTime {
			lowest, highest = min(cmp.Or(lowest, other.Limit), other.Limit), max(highest, other.Limit)
		}
	}
	switch current := cmp.Or(m.heard.Limit, MaxCount); {
	case lowest == 0:
		return
	case max(own.Limit, lowest) <= current:
		m.heard.Limit = max(own.Limit, lowest)
	case min(own.Limit, highest) > current:
		m.heard.Limit = min(own.Limit, highest)
	default:
		return
	}
	m.heard.At, m.heard.Stale, m.heard.Agreed = l.now, false, true
	l.resize(m)
}

// halveAsReported halves a key's own slots, and everyone's if another key has just been refused too.
func (l *Ledger) halveAsReported(m *limit, c *call, key string) {
	if c.Serial <= m.slots.Episode {
		return
	}
	least, own := m.pool.Adaptive.Min, m.readingOf(key)
	seconds := func(other reading) bool {
		return other.Key != key && other.Unseconded && l.now.Sub(other.At) < loweredFresh
	}
	if i := slices.IndexFunc(m.readings, seconds); i >= 0 {
		m.readings[i].Unseconded = false
		m.slots.Halve(c.Serial, l.grants, least)
		return
	}
	if m.cutFor(own, l.now) == 0 && c.Serial > own.Slots.Episode {
		own.Slots = m.slots
	}
	own.Slots.Halve(c.Serial, l.grants, least)
	own.At, own.Unseconded = l.now, true
	m.putReading(own)
}

// growSlots counts a success towards the slots that its key's own refusals have taken from it,
// or else towards everyone's.
func (m *limit) growSlots(c *call, key string) {
	inUse := m.held + m.running + 1
	i := slices.IndexFunc(m.readings, func(r reading) bool { return r.Key == key && r.Slots.Limit > 0 })
	if i < 0 {
		m.slots.Succeed(c.Serial, inUse, m.Amount)
		return
	}
	own := &m.readings[i].Slots
	own.Succeed(c.Serial, inUse, m.slots.Limit)
	if own.Limit >= m.slots.Limit {
		m.dropReading(key)
	}
}

// keyResizes describes what single keys have cut off a limit for themselves.
func (m *limit) keyResizes(now Instant) (all []Resize) {
	for _, r := range m.readings {
		if cut := m.cutFor(r, now); cut > 0 {
			to := m.enforced() - cut
			all = append(all, Resize{Pool: m.pool.Name, Kind: m.Kind, To: to, Configured: m.Amount, Key: r.Key})
		}
	}
	return all
}
