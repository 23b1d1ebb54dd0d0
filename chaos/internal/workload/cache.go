package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

const (
	// cacheLimit is the least hourly tokens of a target of the lane cache. Any one call fits in it.
	cacheLimit = 2000
	// holdLimit refills any call's charge within a few milliseconds.
	holdLimit = 60_000_000
	// unlucky is the one agent whose predicted hits sometimes miss. The leader must go on believing the others.
	unlucky = borrower

	// A long call is extended so often, at this mean pace, which outlasts the 5 s for which input is held.
	longCallExtends = 16
	longCallPace    = 400 * time.Millisecond
)

var promptTokens = span{400, 1200}

func cachingHabits() []habit {
	estimate, actual := span{10, 50}, span{1, 70}
	first := model.TrioOf(model.CacheLane)[0]
	return []habit{
		{
			lane: model.CacheLane, routes: []string{model.CacheLane, model.CacheLane, first}, agents: []string{anybody, anybody, unlucky},
			pace: 160 * time.Millisecond, ttlMillis: outlastsRun, estimate: estimate, actual: actual,
			starts: 70, reads: 30, caches: true,
		},
		{
			lane: model.HoldLane, routes: []string{model.HoldLane}, agents: []string{anybody, anybody, unlucky},
			pace: 400 * time.Millisecond, ttlMillis: span{500, 2000}, estimate: estimate, actual: actual,
			starts: 100, reads: 10, abandons: 15, caches: true,
		},
	}
}

// addCachingLanes adds pools that leave cache reads out, and targets that bill them at a third.
func addCachingLanes(p *model.Policy, timezone string) {
	p.Pools[model.CacheLane] = model.Pool{Limits: model.Limits{USDPerMonth: 1000 * wire.Dollar}, Timezone: timezone}
	hourly := model.Pool{Parent: model.CacheLane, Limits: model.Limits{TPH: cacheLimit}, Rules: model.Anthropic, Window: model.Sliding}
	price := model.Price{Input: 3, CachedInput: 1, Output: 5}
	for _, name := range addTrio(p, model.CacheLane, hourly, model.Breaker{}) {
		p.Targets[name] = model.Target{Pools: [1]string{name}, Price: price}
	}
	p.Pools[model.HoldLane] = model.Pool{Limits: model.Limits{TPM: holdLimit}, Rules: model.Anthropic, Window: model.Bucket}
	p.Targets[model.HoldLane] = model.Target{Pools: [1]string{model.HoldLane}, Price: price}
}

// withPrompt gives a reserve a long prompt, and mostly a prediction: that much of it is cached, or none.
// A call on the route is a turn of one of the caller's own conversations, so no two of those overlap.
func (c *client) withPrompt(reserve history.Request, place int64) history.Request {
	reserve.Input, reserve.Predicts = c.within(promptTokens), c.chance(90)
	if reserve.Predicts && c.chance(85) {
		reserve.Cached = reserve.Input * c.between(75, 95) / 100
	}
	if reserve.Route == model.CacheLane && c.chance(90) {
		reserve.Session = fmt.Sprintf("%s-%d-%d", reserve.Agent, c.number, place)
	}
	return reserve
}

// predictAgain returns a step to send once more. A reserve that predicts a hit may expect less this time.
func (c *client) predictAgain(r history.Request) history.Request {
	if r.Predicts && c.chance(50) {
		r.Cached -= c.between(0, r.Cached/4)
	}
	return r
}

// withStatedInput has an extend or a settle state the input of a call. The counts differ a little each
// time, so that it shows which statement counted. Debt on a charge is never refunded, and whether a hold
// has become a charge depends on time, so a settle never states less uncached input than an extend.
func (c *client) withStatedInput(step, reserve history.Request) history.Request {
	// What a distrusted call claims is not shown, so the model could not follow a settle that left it standing.
	if step.Verb == wire.Settle && reserve.Agent != unlucky && c.chance(25) {
		step.Input = 0
		return step
	}
	step.Input, step.Cached = reserve.Input+c.between(10, 20), cacheHitOf(reserve)
	if step.Verb == wire.Extend {
		step.Input, step.Cached = reserve.Input+c.between(-20, 10), step.Cached+c.between(0, 20)
	}
	step.Cached = min(step.Cached, step.Input)
	step.Written = c.between(0, step.Input-step.Cached)
	return step
}

// cacheHitOf returns what the provider has cached of a call. It goes by the call's random size, so
// that it is the same at every step. Only the unlucky agent ever gets less than it predicted.
func cacheHitOf(reserve history.Request) int64 {
	switch luck := reserve.Input % 10; {
	case reserve.Agent == unlucky && luck < 4:
		return reserve.Cached * luck / 10
	case reserve.Cached == 0 && luck >= 5:
		return reserve.Input * 9 / 10
	default:
		return reserve.Cached
	}
}

// makeLongCalls keeps one call after another alive without ever stating its input.
func (c *client) makeLongCalls(ctx context.Context) {
	for c.pause(ctx, c.pace) {
		reserve := c.lastingReserve()
		reserve.Input, reserve.Predicts, reserve.Start = c.within(promptTokens), true, true
		c.insist(ctx, c.anyDoor(), opOf(reserve))
		for i := 0; i < longCallExtends && c.pause(ctx, c.pace); i++ {
			c.insist(ctx, c.anyDoor(), opOf(history.Request{Verb: wire.Extend, ID: reserve.ID}))
		}
	}
}
