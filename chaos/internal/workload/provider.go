package workload

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// provider speaks the dialect of responseOf, and leaves its pools to the plain rules.
const provider = "openai-compatible"

// addTrio adds a lane's route and targets, each with a pool of its name.
func addTrio(p *model.Policy, lane string, pool model.Pool, breaker model.Breaker) model.Trio {
	trio := model.TrioOf(lane)
	p.Routes[lane] = model.Route{Tiers: [][]string{trio[:2], trio[2:]}}
	for _, name := range trio {
		p.Pools[name] = pool
		p.Targets[name] = model.Target{
			Pools: [1]string{name}, Price: model.Price{Input: 1, Output: 2}, Provider: provider, Breaker: breaker,
			KeyEnv: model.ProviderKeyVariable(name),
		}
	}
	return trio
}

func addRouteLane(p *model.Policy) {
	addTrio(p, model.RouteLane, model.Pool{Limits: model.Limits{Concurrency: 1, TPH: roomy}}, model.Breaker{})
}

func addReportsLane(p *model.Policy) {
	p.Pools[model.ReportsLane] = model.Pool{Limits: model.Limits{TPH: roomy}}
	p.Targets[model.ReportsLane] = model.Target{
		Pools: [1]string{model.ReportsLane}, Price: model.Price{Input: 1, Output: 2}, Provider: provider,
	}
}

// addWard puts a ward's targets on one account. Except for the breaker, which is each target's own,
// the first two are then in one scope of its cause, and the third is just outside it.
func addWard(p *model.Policy, ward model.Ward) {
	breaker := model.Breaker{Cooldown: model.Duration(250 * time.Millisecond)}
	if ward.Cause == wire.BreakerOpen {
		breaker = model.Breaker{Failures: 2, Cooldown: model.Duration(time.Second)}
	}
	ample := model.Limits{TPH: roomy}
	p.Pools[ward.Lane] = model.Pool{Limits: ample}
	trio := addTrio(p, ward.Lane, model.Pool{Limits: ample, Parent: ward.Lane}, breaker)
	first, second := p.Targets[trio[0]], p.Targets[trio[1]]
	switch ward.Cause {
	case wire.ProviderWait:
		delete(p.Pools, trio[1])
		second.Pools = first.Pools
	case wire.BadKey:
		second.KeyEnv = first.KeyEnv
	case wire.NoCredit:
		p.Pools[trio[2]] = model.Pool{Limits: ample}
	}
	p.Targets[trio[1]] = second
}

// passOn returns a settle with a provider's reply of some class.
func (c *client) passOn(reserve history.Request, class wire.Class) history.Request {
	r := history.Request{Verb: wire.Settle, ID: reserve.ID, Reply: class}
	switch class {
	case wire.ClassOK:
		r.Input, r.Output = reserve.Input+c.between(-20, 20), c.between(1, 70)
	case wire.ClassRateLimited:
		r.PauseMillis = c.within(pauseMillis)
	}
	return r
}

var errorReplies = map[wire.Class]struct {
	status              int
	kind, code, message string
}{
	wire.ClassRateLimited:    {http.StatusTooManyRequests, "requests", "rate_limit_exceeded", "Rate limit reached."},
	wire.ClassQuotaExhausted: {http.StatusTooManyRequests, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."},
	wire.ClassAuth:           {http.StatusUnauthorized, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."},
	wire.ClassInvalid:        {http.StatusBadRequest, "invalid_request_error", "invalid_value", "The temperature is out of range."},
	wire.ClassServerError:    {http.StatusInternalServerError, "server_error", "server_error", "The server had an error."},
	wire.ClassOverloaded:     {http.StatusServiceUnavailable, "server_error", "overloaded", "The engine is currently overloaded."},
}

// responseOf returns the reply that a settle passes on. None has rate-limit headers, which would move the limits.
func responseOf(r history.Request) *wire.Response {
	if !r.Erred() {
		return &wire.Response{Status: http.StatusOK, Body: fmt.Sprintf(`{"usage": {"prompt_tokens": %d, "completion_tokens": %d}}`, r.Input, r.Output)}
	}
	e := errorReplies[r.Reply]
	response := &wire.Response{Status: e.status, Body: fmt.Sprintf(`{"error": {"type": %q, "code": %q, "message": %q}}`, e.kind, e.code, e.message)}
	if r.PauseMillis > 0 {
		response.Headers = map[string]string{"retry-after-ms": strconv.FormatInt(r.PauseMillis, 10)}
	}
	return response
}
