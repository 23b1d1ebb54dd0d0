package check

import (
	"fmt"
	"math"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// bounds are the least and the most tokens that something can count.
type bounds struct{ least, most int64 }

// noBounds is the bounds of no possibility at all.
var noBounds = bounds{math.MaxInt64, math.MinInt64}

func (b bounds) or(c bounds) bounds { return bounds{min(b.least, c.least), max(b.most, c.most)} }

func (b bounds) plus(c bounds) bounds { return bounds{b.least + c.least, b.most + c.most} }

func exactly(tokens int64) bounds { return bounds{tokens, tokens} }

// settlements returns what the call counts if it is settled.
func (t *trail) settlements() bounds {
	if s, ok := t.sighting(settled); ok {
		usage := model.UsageIn(s.Reservation)
		return exactly(usage.Input + usage.Output)
	}
	possible := noBounds
	for _, a := range t.attempts {
		if settles(a.Request) && a.mayHaveLanded() {
			for _, usage := range t.possibleUsages(a.Request) {
				possible = possible.or(exactly(usage.Input + usage.Output))
			}
		}
	}
	return possible
}

// change is an event in a call's life, which cannot precede may and had happened by sure.
type change struct{ may, sure history.Time }

// account is what one call counts on a window that outlasts the run.
type account struct {
	grant, release, settle change
	// expiry is in ledger time.
	expiry   change
	estimate int64
	usage    bounds
}

func accountOf(e *evidence, t *trail) account {
	a := account{
		grant:    change{t.firstAsked(reserves), t.firstSeen(granted)},
		release:  change{t.firstAsked(releases), t.firstSeen(ended)},
		settle:   change{t.firstAsked(settles), t.firstSeen(settled)},
		expiry:   change{never, never},
		estimate: t.reserve.Input + t.reserve.Output,
		usage:    t.settlements(),
	}
	s, ok := t.sighting(granted)
	switch {
	case !ok && len(t.sightings) > 0:
		a.grant.may = never // its id was blocked first
	case !ok && e.listedAt != never:
		a.grant.may = max(a.grant.may, e.listedAt)
	case ok && !t.reserve.Start && t.firstSeen(running) == never:
		a.expiry.may = e.onRunClock(s.GrantedAt) + ttlOf(t) - rounding
		if t.firstAsked(starts) == never || t.firstSeen(expired) != never {
			a.expiry.sure = a.expiry.may + expiryGrace
		}
	}
	return a
}

// during returns what the call can count for a read whose ledger time is at.
func (a *account) during(read *history.Op, at history.Time) bounds {
	switch {
	case a.grant.may > read.Return:
		return exactly(0)
	case a.settle.sure < read.Call:
		return a.usage
	}
	possible := noBounds
	if a.grant.sure >= read.Call || a.release.may <= read.Return || a.expiry.may <= at {
		possible = exactly(0)
	}
	if a.release.sure >= read.Call && a.expiry.sure >= at {
		possible = possible.or(exactly(a.estimate))
	}
	if a.settle.may <= read.Return {
		possible = possible.or(a.usage)
	}
	return possible
}

// headroomAddsUp holds what each read counts to the sum of its pool's calls: an open call counts
// its estimate, also once its lease has passed; a settled one its usage; any other nothing.
func headroomAddsUp(e *evidence) (string, error) {
	calls := 0
	for _, pool := range []string{history.SteadyLane, model.RepeatLane, model.ProbeLane, model.LeaseLane, model.GoClientLane} {
		var accounts []account
		for _, t := range e.trails {
			if t.reserve.Route == pool {
				accounts = append(accounts, accountOf(e, t))
			}
		}
		calls += len(accounts)
		for _, read := range e.reads {
			var sum bounds
			at := e.onRunClock(read.Headroom.At)
			for i := range accounts {
				sum = sum.plus(accounts[i].during(read, at))
			}
			level := levelOf(read, pool, "tph")
			if counted := level.Used + level.Held; counted < sum.least || counted > sum.most {
				return "", fmt.Errorf("%v saw pool %s count %d tokens (%d used, %d held), where its calls add up to between %d and %d",
					read, pool, counted, level.Used, level.Held, sum.least, sum.most)
			}
		}
	}
	return fmt.Sprintf("%d reads, against %d calls", len(e.reads), calls), nil
}

func levelOf(read *history.Op, pool, limit string) wire.LimitHeadroom {
	for _, p := range read.Headroom.Pools {
		if p.Name == pool {
			return p.Limits[limit]
		}
	}
	return wire.LimitHeadroom{}
}
