package workload

import (
	"context"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

const (
	messengersPerWard = 3
	wardPace          = 150 * time.Millisecond
	// slowCall is the mean length of a call that is to outlast a halt or a cooldown.
	slowCall = time.Second
	// wastedWaitMillis would show if an open breaker let its caller wait.
	wastedWaitMillis = 3000
	// In an outage every call to the best tier fails. Chance alone too seldom opens both of its
	// breakers at once, which a fallback needs.
	outageEvery, outageLength = 3500 * time.Millisecond, 2 * time.Second
)

// pauseMillis is short enough that a run has many pauses, and long enough that some span a failover.
var pauseMillis = span{100, 1500}

// messenger makes calls in a Ward, and brings bad news of some. It sends one ending for each call
// until that is acknowledged, so the checkers know which one took effect.
type messenger struct {
	*client
	ward model.Ward
}

func (m messenger) run(ctx context.Context) {
	m.ownKey = m.keyOfWard(m.ward)
	for m.pause(ctx, m.pace) {
		request := m.newCall()
		reserve := request.Steps[0].Request
		switch op, inDoubt := m.insist(ctx, m.anyDoor(), request); {
		case op.Outcome == history.OK:
			m.carryOut(ctx, reserve, op.Steps[0].Reservation.Target)
		case inDoubt:
			m.end(ctx, notSent(reserve.ID))
		}
	}
}

func (m messenger) newCall() history.Op {
	reserve, trio := m.lastingReserve(), model.TrioOf(m.lane)
	reserve.Start = m.chance(85)
	switch {
	case m.chance(40):
		reserve.Route = oneOf(m.client, trio[:]...)
	case m.chance(15):
		reserve.Session, reserve.Pin = m.anySession(), true
	}
	request := opOf(reserve)
	switch {
	case m.ward.Cause == wire.ProviderWait && m.chance(20):
		request.WaitMillis = m.within(waitMillis)
	case m.ward.Cause == wire.BreakerOpen && m.chance(20):
		request.WaitMillis = wastedWaitMillis
	}
	return request
}

func (m messenger) carryOut(ctx context.Context, reserve history.Request, target string) {
	length := m.pace
	if m.chance(5) {
		length = slowCall
	}
	m.pause(ctx, length)
	if !reserve.Start {
		// Only a pause is the same to a call whenever it starts.
		if m.ward.Cause != wire.ProviderWait {
			m.end(ctx, history.Request{Verb: wire.Release, ID: reserve.ID})
			return
		}
		m.insist(ctx, m.anyDoor(), opOf(history.Request{Verb: wire.Start, ID: reserve.ID}))
	}
	settle := m.news(reserve, target)
	m.end(ctx, settle)
	if settle.Failure != wire.NotSent && m.chance(10) {
		m.insist(ctx, m.anyDoor(), opOf(m.badNews(reserve))) // too late to count
	}
}

// news returns a settle. The fallback's is seldom bad, so that it is mostly there to fall back on.
func (m messenger) news(reserve history.Request, target string) history.Request {
	ill := 30
	switch isFallback := target == model.TrioOf(m.lane)[2]; {
	case isFallback && m.ward.Cause == wire.BreakerOpen:
		ill = 18
	case isFallback:
		ill = 10
	case m.ward.Cause == wire.BreakerOpen && m.rec.Now()%outageEvery < outageLength:
		ill = 100
	}
	switch {
	case m.chance(ill):
		return m.badNews(reserve)
	case m.chance(15):
		return oneOf(m.client, notSent(reserve.ID), failed(reserve, wire.Cancelled), m.passOn(reserve, wire.ClassInvalid))
	default:
		return oneOf(m.client, m.passOn(reserve, wire.ClassOK), history.Request{Verb: wire.Settle, ID: reserve.ID})
	}
}

func (m messenger) badNews(reserve history.Request) history.Request {
	switch m.ward.Cause {
	case wire.ProviderWait:
		return m.passOn(reserve, wire.ClassRateLimited)
	case wire.BadKey:
		return m.passOn(reserve, wire.ClassAuth)
	case wire.NoCredit:
		return m.passOn(reserve, wire.ClassQuotaExhausted)
	default:
		return oneOf(m.client, m.passOn(reserve, wire.ClassServerError), m.passOn(reserve, wire.ClassOverloaded),
			failed(reserve, wire.Connection), failed(reserve, wire.Timeout))
	}
}

func failed(reserve history.Request, failure wire.Failure) history.Request {
	return history.Request{Verb: wire.Settle, ID: reserve.ID, Failure: failure}
}

// end sends a step until it is answered. Its reply has no time, so it mostly goes in a batch with
// a reserve, whose grant dates their entry of the log.
func (m messenger) end(ctx context.Context, step history.Request) {
	request := opOf(step)
	if m.chance(75) {
		witness := m.lastingReserve()
		witness.Route = history.SteadyLane
		request = opOf(step, witness)
	}
	m.sendUntilTaken(ctx, request)
}

// sendUntilTaken repeats a request until its first step has been answered with a reservation.
func (c *client) sendUntilTaken(ctx context.Context, request history.Op) {
	for ctx.Err() == nil {
		op, _ := c.insist(ctx, c.anyDoor(), request)
		if op.Outcome == history.OK && op.Steps[0].Reservation != nil {
			return
		}
		c.pause(ctx, retryPace)
	}
}
