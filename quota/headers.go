package quota

import (
	"cmp"
	"math/bits"

	"github.com/quorate/quorate/quota/internal/meter"
)

const (
	// A lower limit is followed for loweredKeep after it was last reported. After loweredFresh it no
	// longer rules a call out or slows a bucket's refill, so that a wrong one, or the debt of a burst
	// under the old one, cannot keep away the reply that would correct it.
	loweredKeep  = Hour
	loweredFresh = Minute
	// When headers add more than a hundredth of a limit within guardTime, somebody else uses the
	// account. Up to a quarter of the limit then stays unspent for guardTime.
	guardTime    = Minute
	suspectPart  = 100
	greatestPart = 4
	// A paced window needs only a sixth, since few of its calls are on their way at once.
	greatestPacedPart = 6
)

// heard is what the provider's headers have said of a limit.
type heard struct {
	// Sent is when the call that brought the newest header was.
	Sent Instant `codec:"1" msgpack:"sent,omitempty"`
	// Limit is the provider's own, or 0, and came At. Stale marks a lower one that is no longer fresh.
	At    Instant `codec:"2" msgpack:"at,omitempty"`
	Limit int64   `codec:"3" msgpack:"limit,omitempty"`
	Stale bool    `codec:"4" msgpack:"stale,omitempty"`
	Drift int64   `codec:"5" msgpack:"drift,omitempty"`
	// Outside is what headers have added in all, and Lately what they have since LatelyFrom.
	Outside    int64   `codec:"6" msgpack:"outside,omitempty"`
	Lately     int64   `codec:"7" msgpack:"lately,omitempty"`
	LatelyFrom Instant `codec:"8" msgpack:"lately_from,omitempty"`
	// Guard stays unspent until GuardUntil. It got its size at GuardFrom.
	Guard      int64   `codec:"9" msgpack:"guard,omitempty"`
	GuardFrom  Instant `codec:"10" msgpack:"guard_from,omitempty"`
	GuardUntil Instant `codec:"11" msgpack:"guard_until,omitempty"`
	// Agreed says that Limit is what two keys have reported, and no fact.
	Agreed bool `codec:"12" msgpack:"-"`
}

func (h heard) valid() bool {
	return min(h.Limit, h.Outside, h.Lately, h.Guard) >= 0 && max(h.Limit, h.Guard, h.Lately) <= MaxCount && h.Outside <= meter.Ceiling
}

// sighting is the call that brought a header.
type sighting struct {
	call  *call
	class Class
	// size is the least that the provider counted for it, or would have.
	size int64
	// lag is how old a header is by the time that it reaches the ledger.
	lag Millis
}

func (m *limit) sizeOf(c *call, usage *Usage) int64 {
	switch {
	case m.resource == Requests:
		return 1
	case m.resource == OutputTokens:
		return 0 // A provider may let a reply run past it.
	case usage.Failure == ErrorReply:
		return c.Estimate.InputTokens - c.Estimate.CachedInputTokens
	default:
		return usage.InputTokens - usage.CachedInputTokens
	}
}

// reconcile tightens a limit by a header. It only ever adds to what is used, so no header can mint.
func (l *Ledger) reconcile(m *limit, g Gauge, s sighting) {
	if s.call.SentAt < m.heard.Sent || m.ignores(l.now, g, s) {
		return
	}
	m.heard.Sent = s.call.SentAt
	if g.Limit > 0 {
		m.heard.Limit, m.heard.At, m.heard.Stale, m.heard.Agreed = g.Limit, l.now, false, false
	}
	l.resize(m)
	m.absorb(l.now, m.unexplained(l.now, g, s.call, cmp.Or(m.heard.Limit, m.Stated)), g, s)
}

// ignores reports whether a header is too old, or reports a limit below a call that succeeded.
func (m *limit) ignores(now Instant, g Gauge, s sighting) bool {
	sent := s.call.SentAt
	stale := now.Sub(sent) > meter.TrailTime || m.calendar != nil && !m.calendar.Counts(int64(sent))
	return stale || g.Limit > 0 && g.Limit < s.size && s.class == ClassOK
}

// absorb counts use that a header has shown and the ledger cannot explain.
func (m *limit) absorb(now Instant, excess int64, g Gauge, s sighting) {
	if m.Meter != MeterBucket && m.Kind.Period() > guardTime {
		// A charge would stay for hours, and one wrong header would shut the pool for as long.
		m.heard.Guard, m.heard.GuardUntil = min(excess, m.Amount), now.Add(guardTime)
		return
	}
	m.addOutside(now, excess)
	// A limit that is all but empty cannot show a drop. There, the refusal is the sign.
	if refused := s.class == ClassRateLimited && g.Remaining < s.size; refused || m.heard.Lately > m.enforced()/suspectPart {
		m.raiseGuard(now, excess, s.lag)
	}
}

// unexplained returns how much more the provider had counted than the ledger, when the header was
// written. Our later calls are in the ledger already, so adding this replays them over the header.
// theirs is the provider's own limit.
func (m *limit) unexplained(now Instant, g Gauge, c *call, theirs int64) int64 {
	counted := min(theirs, m.Stated) - g.Remaining - g.Rounding

	// A provider that counts a call once, on arrival, reports as of then. Another may as of its end.
	writtenBy := now
	if !m.pool.Rules.Refund && c.State != Reserved {
		writtenBy = c.SentAt.Add(m.pool.Slack)
	}
	explained, known := m.trail.Explained(int64(c.SentAt), int64(writtenBy))
	if !known {
		return 0
	}
	if c.State == Reserved {
		explained += m.held // Where calls are sent without a start, those on hold may have been too.
	}
	m.heard.Drift = counted - explained
	if m.Meter != MeterBucket {
		return max(0, m.heard.Drift)
	}
	// What the provider's bucket has refilled since is no longer missing.
	refilled := scale(theirs, int64(min(now.Sub(c.SentAt), m.Kind.Period())), int64(m.Kind.Period()))
	return max(0, min(m.heard.Drift, counted+m.trail.Own(int64(c.SentAt))-refilled-m.level(now)))
}

func (m *limit) addOutside(now Instant, amount int64) {
	h := &m.heard
	if now.Sub(h.LatelyFrom) > guardTime {
		h.Lately, h.LatelyFrom = 0, now
	}
	if amount = min(amount, meter.Ceiling-m.metered(now)); amount > 0 {
		m.gauge.Charge(int64(now), 0, amount)
		m.mark(now, 0, amount)
		h.Outside, h.Lately = min(h.Outside+amount, meter.Ceiling), min(h.Lately+amount, MaxCount)
	}
}

// raiseGuard keeps what the other user could take before a header tells of it: the whole refill
// while one is on its way, and twice the surprise that this one brought.
func (m *limit) raiseGuard(now Instant, surprise int64, lag Millis) {
	period, h := m.Kind.Period(), &m.heard
	size := scale(m.enforced(), int64(min(lag+Second, period)), int64(period)) + 2*surprise + 1
	size = min(size, m.enforced()/greatestPart)
	if m.paced() {
		size = min(size, m.enforced()/greatestPacedPart)
	}
	if size >= m.guard(now) || now.Sub(h.GuardFrom) > guardTime {
		h.Guard, h.GuardFrom = size, now
	}
	h.GuardUntil, h.Lately, h.LatelyFrom = now.Add(guardTime), 0, now
}

func (m *limit) guard(now Instant) int64 {
	if now >= m.heard.GuardUntil {
		return 0
	}
	return m.heard.Guard
}

// enforced returns the limit as the provider's replies have left it.
func (m *limit) enforced() int64 { return m.Amount - m.cut }

func (m *limit) adapts() bool { return m.whole == nil && m.resource == Slots && m.pool.Adaptive != nil }

// follow works out the cut. A lower limit keeps the pool's headroom, in proportion.
func (m *limit) follow() {
	if !m.adapts() {
		m.cut = m.cutBy(m.heard.Limit)
		return
	}
	m.slots.Limit = min(max(cmp.Or(m.slots.Limit, m.pool.Adaptive.Initial), m.pool.Adaptive.Min), m.Amount)
	m.cut = m.Amount - m.slots.Limit
}

// cutBy returns what a limit that the provider reports takes off the policy's.
func (m *limit) cutBy(reported int64) int64 {
	if reported <= 0 || reported >= m.Stated {
		return 0
	}
	return max(0, m.Amount-max(1, scale(m.Amount, reported, m.Stated)))
}

// refill returns what a bucket gains in a period.
func (m *limit) refill() int64 {
	if m.heard.Stale {
		return m.Amount
	}
	return m.enforced()
}

// resize puts in force what has been heard of a limit, and gives notice.
func (l *Ledger) resize(m *limit) {
	before := m.enforced()
	m.follow()
	if bucket, ok := m.gauge.(*meter.Bucket); ok {
		bucket.Resize(int64(l.now), m.refill())
	}
	if m.enforced() != before {
		l.notices = append(l.notices, Notice{Resize: &Resize{Pool: m.pool.Name, Kind: m.Kind, From: before, To: m.enforced(), Configured: m.Amount}})
	}
	l.reviewAt = min(l.reviewAt, m.ages())
}

// ages returns when a lowered limit goes stale or, if it has, is forgotten.
func (m *limit) ages() Instant {
	switch {
	case m.cut == 0 || m.gauge == nil:
		return endOfTime
	case m.heard.Stale:
		return m.heard.At.Add(loweredKeep)
	default:
		return m.heard.At.Add(loweredFresh)
	}
}

// shrunk returns what is kept for guarantees. If the provider has less than they add up to, each
// gets its part, or they would keep each other out.
func (m *limit) shrunk(guaranteed int64) int64 {
	if m.cut == 0 || m.gauge == nil || m.promised < m.enforced() {
		return guaranteed
	}
	return scale(guaranteed, m.enforced(), m.Amount)
}

// ceded returns the cut and the guard as they meet a call that would leave so much of an idle limit
// spare. Only a fresh report may keep a call out for good.
func (m *limit) ceded(now Instant, standing Standing, spare int64) (cut, guard int64) {
	if cut = m.cut; m.gauge == nil || m.heard.Stale {
		cut = min(cut, max(0, spare))
	}
	if standing != Guaranteed {
		guard = min(m.guard(now), max(0, spare-cut))
	}
	return cut, guard
}

// scale returns n × part ÷ whole, rounded down. None may be negative, and the result must fit.
func scale(n, part, whole int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(part))
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return int64(quotient)
}
