package replay

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/mock/agentload"
)

// This file describes the places that sell the replay's model, and gives each a quota that is fair to compare.

// A seller is Anthropic itself, or an endpoint of a cloud.
type seller struct {
	name  string
	cloud mock.Cloud
	// model is its id for agentload.Model, and keys are the other keys of its target.
	model, keys string
	// limit is the kind of its limit on tokens.
	limit string
}

var (
	anthropic = seller{"anthropic", "", agentload.Model, "provider: anthropic", "itpm"}
	vertex    = seller{"vertex", mock.Vertex, agentload.Model, "provider: vertex, project: acme", "itpm"}
	// bedrocks has Bedrock's two endpoints, by the names that --bedrock takes.
	bedrocks = map[string]seller{
		"runtime": {
			"bedrock", mock.BedrockRuntime, "global.anthropic." + agentload.Model + "-20250929-v1:0",
			"provider: bedrock, location: us-east-1", "tpm",
		},
		"mantle": {
			"bedrock", mock.BedrockMantle, "anthropic." + agentload.Model, "provider: bedrock, location: us-east-1", "itpm",
		},
	}
)

// runtimeOutputWeight is how many tokens of the runtime's quota a token of agentload.Model's output takes.
const runtimeOutputWeight = 5

// An account is a seller with a quota of tokens a minute.
type account struct {
	seller
	quota int64
}

// workload sums what some calls take of a quota, beyond their uncached input. It is safe for concurrent use.
type workload struct {
	// from is the end of the warm-up. Calls that end earlier are left out.
	from time.Time

	mu     sync.Mutex
	output float64
	// These are tokens times the minutes for which a window of one minute counts them while their call runs.
	runningCeilings, runningCached float64
}

func (w *workload) add(call mock.Call, cached int64) {
	if time.Now().Before(w.from) {
		return
	}
	minutes := min(call.Latency, time.Minute).Minutes()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.output += float64(call.Output)
	w.runningCeilings += float64(call.MaxOutput) * minutes
	w.runningCached += float64(cached) * minutes
}

// allowance returns the tokens a minute that a seller counts for the workload and Anthropic does not, on average.
func (w *workload) allowance(s seller, span time.Duration) int64 {
	var tokens float64
	switch s.cloud {
	case mock.BedrockMantle:
		tokens = w.output + w.runningCeilings
	case mock.BedrockRuntime:
		tokens = runtimeOutputWeight*w.output + w.runningCeilings + w.runningCached
	}
	return int64(tokens / span.Minutes())
}

// mocksOf returns a mock for each account, with a cache of its own. The clouds count over a sliding window, which
// allows no burst beyond the quota, and Anthropic with a token bucket.
func (c Config) mocksOf(accounts []account) agentload.Accounts {
	all := agentload.Accounts{InputTPM: c.InputTPM}
	for i, a := range accounts {
		config := mock.Config{
			Dialect: mock.Anthropic, Cloud: a.cloud, Model: a.model, InputTPM: a.quota, Prices: agentload.Prices,
			Caching: &mock.Caching{EvictEarly: c.EvictEarly, Seed: c.Seed + uint64(i)},
		}
		if a.limit == "tpm" {
			config.TPM, config.InputTPM = a.quota, 0
		}
		if a.cloud != "" {
			config.Meter = mock.Sliding
		}
		all.Mocks = append(all.Mocks, mock.New(config))
	}
	return all
}

// policyOf returns the policy that a user would write for the accounts.
func (c Config) policyOf(accounts []account) string {
	var text strings.Builder
	var names []string
	text.WriteString("targets:\n")
	for i, a := range accounts {
		names = append(names, agentload.TargetName(i))
		fmt.Fprintf(&text, "  %s: {%s, model: %q, limits: {%s: %d}, cache_ttl: %s}\n",
			names[i], a.keys, a.model, a.limit, a.quota, c.CacheTTL)
	}
	tiers := strings.Join(names, ", ")
	if c.Tiered {
		tiers = strings.Replace(tiers, ", ", "], [", 1)
	}
	fmt.Fprintf(&text, "routes:\n  sonnet: {match: [\"claude-sonnet-*\"], tiers: [[%s]]}\n", tiers)
	return text.String()
}
