package workload

import (
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/model"
)

// gatewayBudget is far more than a run spends, and less than a false count can claim.
const gatewayBudget = 10_000 * wire.Dollar

// addGatewayTargets adds what package gatewayload calls. Every limit has room, and the breakers are the default ones.
func addGatewayTargets(p *model.Policy, timezone, providerURL string) {
	p.Pools[model.GatewayPool] = model.Pool{Limits: model.Limits{USDPerMonth: gatewayBudget}, Timezone: timezone}
	add := func(name, provider, parent string) {
		p.Pools[name] = model.Pool{Limits: model.Limits{RPM: roomy, TPM: roomy}, Parent: parent}
		p.Targets[name] = model.Target{
			Pools: [1]string{name}, Price: model.GatewayPrice, Provider: provider,
			BaseURL: providerURL + "/v1", KeyEnv: model.ProviderKeyVariable(name),
			Breaker: model.Breaker{Failures: 5, Cooldown: model.Duration(30 * time.Second)},
		}
	}
	for name, provider := range model.GatewayTargets {
		add(name, provider, model.GatewayPool)
	}
	for _, name := range model.LoneTargets {
		add(name, "openai", "")
	}
	for _, agent := range model.GatewayAgents() {
		p.Agents[agent] = model.Agent{}
	}
}
