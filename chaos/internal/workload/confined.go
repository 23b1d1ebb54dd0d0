package workload

import (
	"context"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

const confinedCallers = 3

func addConfinedLane(p *model.Policy) {
	p.Pools[model.ConfinedLane] = model.Pool{Limits: model.Limits{TPH: roomy}}
	p.Targets[model.ConfinedLane] = model.Target{
		Pools: [1]string{model.ConfinedLane}, Price: model.Price{Input: 1, Output: 2}, Provider: provider,
		Match:   [1]string{model.ConfinedLane + "-*"},
		Breaker: model.Breaker{Failures: 2, Cooldown: model.Duration(500 * time.Millisecond)},
	}
}

// drawConfinedErrors makes calls that fail for reasons of their own, among others that succeed.
func (c *client) drawConfinedErrors(ctx context.Context) {
	m := messenger{client: c}
	for c.pause(ctx, c.pace) {
		reserve, class := c.confinedCall()
		switch op, inDoubt := c.insist(ctx, c.anyDoor(), opOf(reserve)); {
		case op.Outcome == history.OK:
			m.end(ctx, c.passOn(reserve, class))
		case inDoubt:
			m.end(ctx, notSent(reserve.ID))
		}
	}
}

// confinedCall returns a reserve, and the reply that its provider will give.
func (c *client) confinedCall() (reserve history.Request, class wire.Class) {
	reserve = c.lastingReserve()
	reserve.Start, reserve.Route, reserve.Hash = true, model.SoundModel, reserve.ID
	switch c.rand.IntN(8) {
	case 0:
		reserve.Route = model.LimitedModel
		return reserve, wire.ClassRateLimited
	case 1:
		reserve.Route = model.OverloadedModel
		return reserve, wire.ClassOverloaded
	case 2:
		reserve.Route, reserve.Attempt = model.RetriedModel, 2
		return reserve, wire.ClassServerError
	case 3, 4, 5:
		reserve.Hash = model.FailingRequest
		return reserve, wire.ClassServerError
	default:
		return reserve, wire.ClassOK
	}
}
