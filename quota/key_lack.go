package quota

import (
	"fmt"
	"sort"

	"github.com/quorate/quorate/quota/internal/meter"
)

// debt is use of a limit that only one key's calls have to allow for.
type debt struct {
	Amount int64 `codec:"1"`
	// Level is what the meter counted At its beginning. A bucket refills that first.
	Level int64   `codec:"2"`
	At    Instant `codec:"3"`
	Until Instant `codec:"4"`
}

func (d debt) valid() bool {
	return min(d.Amount, d.Level, int64(d.At), int64(d.Until)) >= 0 && max(d.Amount, d.Level) <= meter.Ceiling &&
		d.At <= endOfTime && d.Until.Sub(d.At) <= 2*longestPeriod
}

// longestPeriod is a month with an hour to spare.
const longestPeriod = 31*Day + Hour

// owing returns what is left of a debt.
func (m *limit) owing(d debt, at Instant) int64 {
	switch {
	case at >= d.Until:
		return 0
	case m.Meter == MeterBucket:
		refilled := scale(m.refill(), int64(min(max(0, at.Sub(d.At)), Day)), int64(m.Kind.Period()))
		return max(0, min(d.Amount, d.Level+d.Amount-refilled))
	default:
		return d.Amount
	}
}

// keyLack says how a limit falls short of an amount by what the caller's own key has reported, if it does.
// The shortage has an id of its own, so that a call which waits on it keeps no other key waiting.
func (v view) keyLack(m *limit, who asker, amount int64) (s shortage, isShort bool) {
	key := who.sender.key
	if key == "" || v.idle || len(m.readings)+len(m.overruns) == 0 {
		return s, false
	}
	reading, overrun := m.readingOf(key), m.overrunOf(key).Debt
	need := amount + v.batch[account{limit: m}]
	reported := func(at Instant) int64 {
		cut := m.cutFor(reading, at)
		if m.gauge == nil {
			cut = min(cut, max(0, m.mostFor(who)-m.cut-need)) // No reply would ever give the slots back.
		}
		return cut + m.owing(reading.Outside, at) + m.owing(overrun, at)
	}
	room := func(at Instant) int64 {
		return m.room(at) - v.ahead[account{limit: m}] - m.withheld(who) - m.cut - reported(at)
	}
	if reported(v.at) == 0 || need <= room(v.at) {
		return s, false
	}

	s = shortage{grade: busy, limit: m, key: key, standing: Allowed, need: need, room: room(v.at)}
	longest := max(overrun.Until, reading.At.Add(loweredFresh)).Sub(v.at)
	switch {
	case m.resource == Spend && need > m.Amount-m.withheld(who)-m.settled(v.at)-reported(v.at):
		s.grade, s.wait, s.soonest = spent, longest, longest
	case m.resource == Spend || m.gauge == nil:
		s.openEnded = true
	case m.calendar != nil:
		s.wait = longest
	default:
		s.wait = Millis(sort.Search(int(longest), func(wait int) bool { return need <= room(v.at.Add(Millis(wait))) }))
	}
	return s, true
}

// keyRefusal is the refusal of a shortage that only the caller's key has.
func (s shortage) keyRefusal() *Refusal {
	m := s.limit
	r := &Refusal{Code: RateLimited, Pool: m.pool.Name, Limit: m.Kind, RetryAfter: s.retryAfter(), Soonest: s.soonest}
	state := fmt.Sprintf("by what this key has reported, %s has %s of its %s left, and the call needs %s",
		s.owner(), m.show(max(0, s.room)), m.Kind, m.show(s.need))
	if s.grade == spent {
		r.Code = BudgetExhausted
		r.Detail = fmt.Sprintf("%s; if it reported wrongly, ask an operator for a new key, or else wait %s",
			state, s.wait.Duration())
		return r
	}
	r.Detail = fmt.Sprintf("%s; wait with wait_ms, or try again in %s", state, r.RetryAfter.Duration())
	return r
}
