package model

import (
	"slices"

	"github.com/quorate/quorate/api/wire"
)

// BatchPool holds the one monthly budget of the batchers. Those are gateway callers who make batches at two providers,
// leave them to the leader's poller, and ask for each other's.
const BatchPool = "batches"

// BatchBudget is more than a run spends, and less than a batch that is too dear holds.
const BatchBudget = 100 * wire.Dollar

// BatchAgents are the names under which the batchers call.
var BatchAgents = []string{"gateway-batcher-1", "gateway-batcher-2"}

// These are the targets under BatchPool, each with a model of its name. One batch may mix the first two.
const (
	BatchClaude     = "batch-claude"
	BatchDearClaude = "batch-dear-claude"
	BatchGPT        = "batch-gpt"
)

// BatchPrices are the prices of live calls on those targets. A batch costs half.
var BatchPrices = map[string]Price{
	BatchClaude:     {Input: 4, CachedInput: 1, Output: 8},
	BatchDearClaude: {Input: 12, CachedInput: 3, Output: 30},
	BatchGPT:        {Input: 6, CachedInput: 2, Output: 10},
}

// IsBatcher reports whether an agent is one of BatchAgents.
func IsBatcher(agent string) bool { return slices.Contains(BatchAgents, agent) }

// AddBatchers adds the batchers' pool and targets, which the provider serves under the pool's name. A batch must pass
// the pool's limit of one request a minute without touching it.
func (p *Policy) AddBatchers(providerURL, timezone string) {
	p.Pools[BatchPool] = Pool{Limits: Limits{USDPerMonth: BatchBudget, RPM: 1}, Rules: "plain", Timezone: timezone}
	for name, price := range BatchPrices {
		target := Target{
			Pools: [1]string{BatchPool}, Provider: "anthropic", Price: price,
			BaseURL: providerURL + "/" + BatchPool + "/v1", KeyEnv: ProviderKeyVariable(BatchPool),
		}
		if name == BatchGPT {
			target.Provider = "openai"
		}
		p.Targets[name] = target
	}
}

// HasBatchers reports whether AddBatchers has been called.
func (p *Policy) HasBatchers() bool { return p.Pools[BatchPool].Limits.USDPerMonth > 0 }
