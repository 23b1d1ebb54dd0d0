package check

import (
	"testing"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

func TestErrorsStayConfined(t *testing.T) {
	stopped := func(route, hash string) history.Op {
		op := halted(0, route, wire.BreakerOpen)
		op.Lane, op.Steps[0].Hash = model.ConfinedLane, hash
		return op
	}
	call := func(at int, route string) history.Op {
		op := routed(at, route, model.ConfinedLane)
		op.Lane = model.ConfinedLane
		return op
	}
	first := call(0, model.LimitedModel)
	paused := script{first, ends(10, first, waitOf(1000))}
	judgePairs(t, errorsStayConfined,
		after("a model stops no other", nil, stopped(model.OverloadedModel, "a"), stopped(model.SoundModel, "a")),
		after("nor does a request", nil, stopped(model.SoundModel, model.FailingRequest), stopped(model.SoundModel, "a")),
		after("retries stop nobody", nil, call(0, model.RetriedModel), stopped(model.RetriedModel, "a")),
		after("a model's wait holds", paused, call(1010, model.LimitedModel), call(500, model.LimitedModel)),
		after("for that model", paused, call(500, model.SoundModel), call(500, model.LimitedModel)),
		after("once it is known", paused, call(5, model.LimitedModel), call(500, model.LimitedModel)),
	)
}
