package workload

import (
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// move is something that a caller can do with an id.
type move int

const (
	repeat move = iota
	conflict
	get
	start
	extend
	release
	settle
	fail
	giveUp
	moveCount
)

// odds are each move's chance in percent. Moves that the ledger must refuse get a little.
type odds [moveCount]int

var (
	movesOfReserved = odds{repeat: 7, conflict: 3, get: 5, start: 52, extend: 2, release: 20, settle: 7, fail: 1, giveUp: 3}
	movesOfStarted  = odds{repeat: 7, conflict: 3, get: 5, start: 2, extend: 12, release: 2, settle: 52, fail: 10, giveUp: 7}
	movesOfCaching  = odds{repeat: 10, conflict: 2, get: 3, start: 1, extend: 45, release: 1, settle: 26, fail: 7, giveUp: 5}
	movesOfPast     = odds{repeat: 35, conflict: 15, get: 15, start: 5, extend: 5, release: 5, settle: 15, giveUp: 5}
)

func (c *caller) pick(o odds) move {
	roll, m := c.rand.IntN(100), move(0)
	for ; roll >= o[m]; m++ {
		roll -= o[m]
	}
	return m
}

func (c *caller) nextStep(k call, inBatch bool) history.Request {
	m := repeat
	switch k.state {
	case wire.Reserved:
		m = c.pick(movesOfReserved)
	case wire.Started, wire.Unknown:
		m = c.pick(movesOfStarted)
		if c.habit.caches {
			m = c.pick(movesOfCaching)
		}
	}
	if m == get && inBatch {
		m = repeat // a batch takes no reads
	}
	step := c.request(k.reserve, m)
	if c.habit.caches && m == extend && k.state != wire.Reserved && c.chance(80) {
		step = c.withStatedInput(step, k.reserve)
	}
	return step
}

func (c *caller) request(reserve history.Request, m move) history.Request {
	r := history.Request{ID: reserve.ID}
	switch m {
	case repeat:
		return c.predictAgain(reserve)
	case conflict:
		return differing(reserve)
	case giveUp:
		return notSent(reserve.ID)
	case get:
		r.Verb = history.Get
	case start:
		r.Verb = wire.Start
	case extend:
		r.Verb = wire.Extend
	case release:
		r.Verb = wire.Release
	case settle, fail:
		r.Verb = wire.Settle
		if c.chance(70) {
			r.Input = reserve.Input + c.between(-20, 20)
		}
		if c.chance(90) {
			r.Output = c.within(c.habit.actual)
		}
		if m == fail {
			r.Failure = []wire.Failure{wire.Timeout, wire.Connection, wire.Cancelled}[c.rand.IntN(3)]
		} else if c.chance(c.habit.replies) {
			return c.passOn(reserve, oneOf(c.client, wire.ClassOK, wire.ClassOK, wire.ClassInvalid, wire.ClassServerError))
		}
	}
	if c.habit.caches && r.Verb == wire.Settle {
		r = c.withStatedInput(r, reserve)
	}
	return r
}

func differing(reserve history.Request) history.Request {
	reserve.Input++
	return reserve
}

func notSent(id string) history.Request {
	return history.Request{Verb: wire.Settle, ID: id, Failure: wire.NotSent}
}
