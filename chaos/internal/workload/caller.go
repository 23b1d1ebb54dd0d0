package workload

import (
	"context"
	"net/http"
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// maxRounds is how many requests a caller spends on its calls before it gives them up.
const maxRounds = 8

// caller takes calls through their lives. No other client touches its ids.
type caller struct {
	*client
	habit habit
	// past holds the reserves of calls that it has done with, and whose ids are certainly bound.
	past []history.Request
}

// call is a reservation as its caller last saw it. It has no state until it is granted.
type call struct {
	reserve history.Request
	state   wire.State
}

func (c *caller) run(ctx context.Context) {
	for c.pause(ctx, c.pace) {
		if c.habit.agents != nil {
			c.agent = oneOf(c.client, c.habit.agents...)
		}
		switch {
		case len(c.past) > 0 && c.chance(12):
			c.revisit(ctx)
		case c.chance(c.habit.fanOuts):
			c.fanOut(ctx)
		case c.chance(16):
			c.live(ctx, c.newCalls(c.between(2, 3)), c.chance(50))
		default:
			c.live(ctx, c.newCalls(1), false)
		}
	}
}

// newCalls returns calls of the agent whose key it holds.
func (c *caller) newCalls(count int64) (calls []call) {
	for place := range count {
		output := c.within(c.habit.estimate)
		if c.chance(c.habit.giants) {
			output = c.within(giant)
		}
		reserve := history.Request{
			Verb: wire.Reserve, ID: c.newID(), Agent: c.agent, Route: c.habit.routes[c.rand.IntN(len(c.habit.routes))],
			Input: c.between(50, 150), Output: output, MaxOutput: output + c.between(0, 50),
			TTLMillis: c.within(c.habit.ttlMillis), Start: c.chance(c.habit.starts),
		}
		if c.chance(c.habit.sessions) {
			reserve.Session, reserve.Pin = c.anySession(), c.chance(30) || c.released
		}
		if c.habit.caches {
			reserve = c.withPrompt(reserve, place)
		}
		calls = append(calls, call{reserve: reserve})
	}
	return calls
}

// live reserves calls and moves them on together. Only the first request goes to the caller's
// home whatever its health: a sick node keeps being tried, and holds up no call that has a slot.
func (c *caller) live(ctx context.Context, calls []call, atomic bool) {
	c.finish(ctx, c.advance(ctx, c.home(), calls, atomic))
}

// fanOut reserves calls at once, and then moves each alone, so that its start can wait for a slot.
func (c *caller) fanOut(ctx context.Context) {
	calls := c.newCalls(c.between(2, 3))
	for i := range calls {
		calls[i].reserve.Start = false
	}
	var open []call
	for _, k := range c.advance(ctx, c.home(), calls, true) {
		open = append(open, c.advance(ctx, c.anyDoor(), []call{k}, false)...)
	}
	c.finish(ctx, open)
}

func (c *caller) finish(ctx context.Context, calls []call) {
	for range maxRounds {
		calls = slices.DeleteFunc(calls, c.abandons)
		if len(calls) == 0 || !c.pause(ctx, c.pace) {
			return
		}
		if len(calls) == 1 && c.chance(5) {
			calls = append(calls, c.newCalls(1)...)
		}
		calls = c.advance(ctx, c.anyDoor(), calls, false)
	}
	for _, k := range calls {
		c.giveUp(ctx, k)
	}
}

func (c *caller) abandons(k call) bool {
	abandoned := c.chance(c.habit.abandons)
	if abandoned {
		c.past = append(c.past, k.reserve)
	}
	return abandoned
}

// advance sends one step for each call in one request, and returns the calls that are still open.
func (c *caller) advance(ctx context.Context, d *door, calls []call, atomic bool) (open []call) {
	requests := make([]history.Request, len(calls))
	for i, k := range calls {
		requests[i] = c.nextStep(k, len(calls) > 1)
	}
	request := opOf(requests...)
	if atomic {
		request.Kind = history.KindAtomic
	}
	op, inDoubt := c.ask(ctx, d, request)
	if op.Answered() && c.chance(c.habit.reads) {
		c.send(ctx, c.anyDoor(), history.Op{Kind: history.KindHeadroom}, requestTimeout)
	}
	for i, k := range calls {
		got, problem := op.Steps[i].Reservation, op.Steps[i].Problem
		switch {
		case got != nil && (got.State == wire.Reserved || got.State == wire.Started || got.State == wire.Unknown):
			open = append(open, call{k.reserve, got.State})
		case got != nil:
			c.past = append(c.past, k.reserve)
		case k.state == "" && !inDoubt:
			// Its id stays unused, so that a trace of the request would show.
		case !inDoubt && problem != nil && problem.Status == http.StatusConflict:
			open = append(open, k)
		default:
			c.giveUp(ctx, k)
		}
	}
	return open
}

// giveUp ends a call or blocks its id, after which an attempt that is still on its way is harmless.
func (c *caller) giveUp(ctx context.Context, k call) {
	for ctx.Err() == nil {
		if op, _ := c.insist(ctx, c.anyDoor(), opOf(notSent(k.reserve.ID))); op.Outcome == history.OK {
			c.past = append(c.past, k.reserve)
			return
		}
		c.pause(ctx, retryPace)
	}
}

// revisit sends any step to an id of the past, which may be from before a failover.
func (c *caller) revisit(ctx context.Context) {
	reserve := c.past[c.rand.IntN(len(c.past))]
	c.agent = reserve.Agent
	c.insist(ctx, c.anyDoor(), opOf(c.request(reserve, c.pick(movesOfPast))))
}
