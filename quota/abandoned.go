package quota

import (
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/limits"
)

// quarterHour divides ledger time so that no budget's period begins within a part, whatever its time zone.
const quarterHour = 15 * Minute

// abandonedMoney adds up what unknown calls have charged to each budget. Their callers are probably gone, so the leader
// does not make other calls wait for that money, nor for what jobs hold for hours. It follows from the open calls, and
// Apply never reads it.
type abandonedMoney struct {
	// byLimit has the amounts of each limit, by its number and then by the quarter of an hour of their charge.
	byLimit map[int32]map[int64]int64
	// held has what jobs hold of each limit, which counts in every period.
	held map[int32]int64
}

func newAbandonedMoney() abandonedMoney {
	return abandonedMoney{map[int32]map[int64]int64{}, map[int32]int64{}}
}

// count adds a call that is not awaited, or with a sign of -1 takes it out.
func (a *abandonedMoney) count(c *call, sign int64) {
	for _, claim := range c.Claims {
		if claim.Resource != Spend {
			continue
		}
		if c.keepsHeld(claim) {
			base.AddCount(a.held, claim.Counter, sign*claim.Amount)
			continue
		}
		if a.byLimit[claim.Counter] == nil {
			a.byLimit[claim.Counter] = map[int64]int64{}
		}
		base.AddCount(a.byLimit[claim.Counter], claim.Date/int64(quarterHour), sign*claim.Charged)
	}
}

// of returns the amount that a budget counts in its current period. It is 0 if a is nil.
func (a *abandonedMoney) of(m *limits.Limit) (total int64) {
	if a == nil {
		return 0
	}
	for quarter, amount := range a.byLimit[m.Number] {
		if quarter >= int64(m.CurrentPeriod().From)/int64(quarterHour) {
			total += amount
		}
	}
	return max(0, min(total+a.held[m.Number], m.Open()))
}
