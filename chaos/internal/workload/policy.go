package workload

import (
	"context"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

const (
	policyPace  = 250 * time.Millisecond
	microDollar = wire.Dollar / 1_000_000
	// unlimited is more tokens than any run can take.
	unlimited = 1_000_000_000
)

func (l *Load) initialPolicy() *model.Policy {
	timezone := l.timezone
	p := &model.Policy{
		Pools: map[string]model.Pool{
			history.SteadyWorkload: {Limits: model.Limits{TPH: unlimited}},
			model.RepeatWorkload:   {Limits: model.Limits{TPH: unlimited}},
			model.GoClientWorkload: {Limits: model.Limits{TPH: unlimited}},
			model.ProbeWorkload:    {Limits: model.Limits{TPH: unlimited}},
			model.LeaseWorkload:    {Limits: model.Limits{TPH: unlimited}},
			model.SlotsWorkload:    {Limits: model.Limits{Concurrency: 3}},
			model.BudgetWorkload:   {Limits: model.Limits{USDPerMonth: 2500 * microDollar}, Timezone: timezone},
			model.Large:            {Limits: model.Limits{Concurrency: 2, TPH: 800}, Parent: model.BudgetWorkload},
			model.Small:            {Limits: model.Limits{Concurrency: 3, TPH: 800}, Parent: model.BudgetWorkload},
			model.SharesWorkload:   {Limits: model.Limits{Concurrency: 4, TPH: 1500}},
			model.ContestWorkload:  {Limits: model.Limits{RPS: 10}, Window: model.Bucket},
			model.WindowWorkload:   {Limits: model.Limits{RPS: 6}},
			model.BucketWorkload:   {Limits: model.Limits{RPS: 5}, Window: model.Bucket},
			model.RefundWorkload:   {Limits: model.Limits{TPM: 900_000}, Window: model.Bucket, Slack: "10ms"},
		},
		Agents:  initialAgents(),
		Targets: map[string]model.Target{},
		Routes:  map[string]model.Route{model.BudgetWorkload: {Tiers: [][]string{{model.Large}, {model.Small}}}},
	}
	for name := range p.Pools {
		price := model.Price{Input: 1, Output: 2}
		if name == model.Large {
			price = model.Price{Input: 2, Output: 4}
		}
		if name != model.BudgetWorkload {
			p.Targets[name] = model.Target{Pools: [1]string{name}, Price: price}
		}
	}
	if !l.Released {
		addBudgetTerms(p)
		addNames(p, l.Midnight)
		p.AddBatchers(l.ProviderURL, timezone)
	}
	if l.AlertURL != "" {
		addAlerts(p, l.AlertURL)
	}
	addRouteTargets(p)
	addReportsTarget(p)
	addConfinedTarget(p)
	addUsageTarget(p, timezone)
	budgetLayout{}.writeTo(p, 500*microDollar+1, timezone)
	addCachingTargets(p, timezone)
	addGatewayTargets(p, timezone, l.ProviderURL)
	p.AddSpenders(l.ProviderURL, timezone, l.Released)
	if l.OneName {
		p.GiveSpendersOneName()
	}
	for _, workload := range model.BlockWorkloads() {
		addBlockTargets(p, workload)
	}
	return p
}

// addBudgetTerms gives the targets of the workload budget an output limit, and one of them a price for each request.
func addBudgetTerms(p *model.Policy) {
	large, small := p.Targets[model.Large], p.Targets[model.Small]
	large.MaxOutputTokens, small.MaxOutputTokens = 100, 200
	small.Price.PerRequest = 30 * microDollar
	p.Targets[model.Large], p.Targets[model.Small] = large, small
}

// ZoneWithoutNewMonth returns a time zone in which no month begins within an hour of t.
func ZoneWithoutNewMonth(t time.Time) string {
	if t.UTC().Add(-time.Hour).Month() == t.UTC().Add(time.Hour).Month() {
		return "UTC"
	}
	return "Asia/Tokyo"
}

// moveLimits keeps setting the hourly and monthly limits a little above what is used. Nothing ages out of them
// within a run, so fixed limits would soon refuse everything.
func moveLimits(ctx context.Context, c *client) {
	policy := c.load.initialPolicy()
	editor := editor{client: c, rand: c.rand}
	for c.rand.pause(ctx, c.pace) {
		read := c.send(ctx, c.anyEndpoint(), history.Op{Kind: history.KindHeadroom}, requestTimeout)
		if read.Outcome != history.OK {
			continue
		}
		for _, level := range read.Headroom.Pools {
			moveLimitsOf(c, level, policy)
		}
		moveBudgets(c.rand, policy)
		editor.put(ctx, policy)
		if c.rand.chance(50) {
			c.send(ctx, c.anyEndpoint(), history.Op{Kind: history.KindGetPolicy}, requestTimeout)
		}
	}
}

// moveLimitsOf changes the limits of one pool. It never sets a limit below the largest call.
func moveLimitsOf(c *client, level wire.PoolHeadroom, policy *model.Policy) {
	pool := policy.Pools[level.Name]
	routed, cached := model.TargetsOf(model.RouteWorkload), model.TargetsOf(model.CacheWorkload)
	switch level.Name {
	case routed[0], routed[1], routed[2]:
		pool.Limits.Concurrency = c.rand.between(1, 2)
	case cached[0], cached[1], cached[2]:
		// Often a warm call has room here and a cold one has not.
		pool.Limits.TPH = max(cacheLimit, level.Limits["tph"].Used+c.rand.between(150, 1500))
	case model.SlotsWorkload:
		pool.Limits.Concurrency = c.rand.between(2, 5)
	case model.Large, model.Small, model.Dear, model.Cheap:
		pool.Limits.Concurrency = c.rand.between(1, 4)
		pool.Limits.TPH = max(0, level.Limits["tph"].Used) + c.rand.between(250, 900)
	case model.SharesWorkload:
		pool.Limits = moveShares(c, policy.Agents, level.Limits["tph"].Used)
	case model.BudgetWorkload:
		// The extra nano-dollar keeps an amount such as 1.250 from being refused as ambiguous.
		used := wire.USD(max(0, level.Limits["usd_per_month"].Used))
		pool.Limits.USDPerMonth = used + wire.USD(c.rand.between(750, 3000))*microDollar + 1
	case model.SpenderPool:
		budget, has := level.Limits["usd_per_month"]
		if has {
			next := model.NextSpenderBudget(wire.USD(budget.Limit), wire.USD(budget.Available), c.rec.Now())
			pool.Limits.USDPerMonth = max(pool.Limits.USDPerMonth, next)
		}
	default:
		return
	}
	policy.Pools[level.Name] = pool
}

// gatewayBudget is far more than a run spends, and less than a false count can claim.
const gatewayBudget = 10_000 * wire.Dollar

// addGatewayTargets adds the targets that package gatewayload calls. Every limit has room, and the circuit breakers
// have their default settings.
func addGatewayTargets(p *model.Policy, timezone, providerURL string) {
	p.Pools[model.GatewayPool] = model.Pool{Limits: model.Limits{USDPerMonth: gatewayBudget}, Timezone: timezone}
	add := func(name, provider, parent string) {
		p.Pools[name] = model.Pool{Limits: model.Limits{RPM: unlimited, TPM: unlimited}, Parent: parent}
		p.Targets[name] = model.Target{
			Pools: [1]string{name}, Price: model.GatewayPrice, Provider: provider,
			BaseURL: providerURL + "/v1", KeyEnv: model.ProviderKeyVariable(name),
			Breaker: model.Breaker{Failures: 5, Cooldown: model.Duration(30 * time.Second)},
		}
	}
	for name, provider := range model.GatewayTargets {
		add(name, provider, model.GatewayPool)
	}
	for _, name := range model.IsolatedTargets {
		add(name, "openai", "")
	}
	for _, agent := range model.GatewayAgents() {
		p.Agents[agent] = model.Agent{}
	}
}
