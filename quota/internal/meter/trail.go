package meter

import "slices"

const (
	// TrailTime is how far back a Trail goes.
	TrailTime = 60_000
	// MarkTime is how long one Mark covers.
	MarkTime = 250
	// markCeiling keeps the sums over a whole trail in range.
	markCeiling = Ceiling / (TrailTime/MarkTime + 2)
)

// Trail is a limit's last minute. It tells how fast the limit is being used, and what the ledger
// believed when a provider's header was written.
type Trail []Mark

// Mark sums up a quarter of a second.
type Mark struct {
	From int64
	// Peak is the highest level, less what had been added to Outside by then.
	Peak int64
	// Own is what calls were charged, less refunds, and Outside what headers added.
	Own, Outside int64
}

// Valid reports whether a stored trail could be true.
func (t Trail) Valid() bool {
	return len(t) <= TrailTime/MarkTime+1 && !slices.ContainsFunc(t, func(m Mark) bool {
		return !inRange(m.From) || max(m.Peak, m.Own, m.Outside) > markCeiling || min(m.Peak, m.Own, m.Outside) < -markCeiling
	})
}

// Record notes a change, and the level that it led to.
func (t *Trail) Record(now, level, own, outside int64) {
	from, marks := now-now%MarkTime, *t
	if len(marks) == 0 || marks[len(marks)-1].From != from {
		for len(marks) > 0 && marks[0].From < from-TrailTime {
			marks = marks[1:]
		}
		marks = append(marks, Mark{From: from})
	}
	last := &marks[len(marks)-1]
	last.Own, last.Outside = clip(last.Own+own), clip(last.Outside+outside)
	last.Peak = max(last.Peak, clip(level-last.Outside))
	*t = marks
}

// Detached returns a trail on which a Record at now, or later, leaves t as it is. Only the last mark
// ever changes, so once that is over nothing needs copying.
func (t Trail) Detached(now int64) Trail {
	if len(t) > 0 && t[len(t)-1].From == now-now%MarkTime {
		return slices.Clone(t)
	}
	return t
}

// Own returns what calls have been charged since an instant.
func (t Trail) Own(since int64) (sum int64) {
	for i := len(t) - 1; i >= 0 && t[i].From+MarkTime > since; i-- {
		sum += t[i].Own
	}
	return sum
}

// Explained returns the most that the ledger can account for at any instant from one to another:
// its level then, and what headers have added since. It is false if nothing was recorded then.
func (t Trail) Explained(from, until int64) (most int64, ok bool) {
	var added int64
	for i := len(t) - 1; i >= 0 && t[i].From+MarkTime > from; i-- {
		if added += t[i].Outside; t[i].From <= until {
			most, ok = max(most, t[i].Peak+added), true
		}
	}
	return most, ok
}

func clip(n int64) int64 { return max(-markCeiling, min(n, markCeiling)) }
