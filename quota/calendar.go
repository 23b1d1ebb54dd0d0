package quota

import "slices"

// endOfTime, in the year 10000, keeps sums of instants in range whatever an entry says.
const endOfTime Instant = 253_402_300_800_000

// Calendar gives the hour, day and month that an instant lies in, in one time zone. The log
// carries it, because a replica's own time zone tables may differ or change.
type Calendar struct {
	Zone  string `codec:"1" msgpack:"zone"`
	Hour  Period `codec:"2" msgpack:"hour"`
	Day   Period `codec:"3" msgpack:"day"`
	Month Period `codec:"4" msgpack:"month"`
}

// Period is the time from From up to, but not including, Until.
type Period struct {
	From  Instant `codec:"1" msgpack:"from"`
	Until Instant `codec:"2" msgpack:"until"`
}

// Zones returns the time zones in which the policy has calendar limits, sorted.
func (p Policy) Zones() []string {
	var zones []string
	for _, pool := range p.Pools {
		if slices.ContainsFunc(pool.Limits, func(l Limit) bool { return l.Meter == MeterCalendar }) {
			zones = append(zones, pool.Zone)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

func (c Calendar) period(kind Kind) Period {
	switch kind.Period() {
	case Hour:
		return c.Hour
	case Day:
		return c.Day
	default:
		return c.Month
	}
}

// turn tells each calendar limit of the period that it is in.
func (l *Ledger) turn(calendars []Calendar) {
	var joinedLate []*limit
	for _, calendar := range calendars {
		for _, m := range l.plan.inZone[calendar.Zone] {
			period, ended := calendar.period(m.Kind), Instant(m.calendar.Until())
			isBudget := m.resource == Spend && l.plan.policy.TrackSpend
			if !period.contains(l.now) || isBudget && l.now < ended { // No time zone ends a budget's period early.
				continue
			}
			if m.calendar.Turn(int64(l.now), int64(period.From), int64(period.Until)) {
				m.unsettled = 0
			}
			if isBudget && period.From < ended {
				joinedLate = append(joinedLate, m)
			}
		}
	}
	l.catchUp(joinedLate, calendars)
}

// catchUp charges budgets that have changed their time zone, and so begin in the middle of a period,
// with what has been spent in that period so far.
func (l *Ledger) catchUp(budgets []*limit, calendars []Calendar) {
	from := make([]Instant, len(budgets))
	for i, m := range budgets {
		from[i] = calendarOf(calendars, m.pool.Zone).period(m.Kind).From
	}
	for i, amount := range spentSince(l.spent, budgets, from) {
		budgets[i].debit(l.now, amount)
	}
}

// calendarOf needs the zone to be among the calendars.
func calendarOf(calendars []Calendar, zone string) Calendar {
	return calendars[slices.IndexFunc(calendars, func(c Calendar) bool { return c.Zone == zone })]
}

func (p Period) contains(at Instant) bool {
	return 0 <= p.From && p.From <= at && at < p.Until && p.Until <= endOfTime
}
