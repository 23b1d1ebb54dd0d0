package bedrock

import (
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonfilter"
)

// Dialect covers the replies that clients report: those of the Converse API, and the events of a model that
// InvokeModelWithResponseStream wraps.
var Dialect = provider.Dialect{
	Members: jsonfilter.Members{
		"delta": {Members: jsonfilter.Members{
			"text":             jsonfilter.Text,
			"toolUse":          {Members: jsonfilter.Members{"input": jsonfilter.Text}},
			"reasoningContent": {Members: jsonfilter.Members{"text": jsonfilter.Text}},
		}},
		"amazon-bedrock-invocationMetrics": {Tag: provider.TagLast, Keep: jsonfilter.OtherUsage},

		"serviceTier": {Members: jsonfilter.Members{"type": {Keep: jsonfilter.ServiceTier}}},

		"Message": {Keep: jsonfilter.ErrorMessage},
		"__type":  {Keep: jsonfilter.ErrorType},
	},
	Billing: provider.Billing{
		// The names that end in Count are those of the invocation metrics.
		Counts: map[provider.Count][]string{
			provider.CountInput:           {"inputTokens", "inputTokenCount"},
			provider.CountOutput:          {"outputTokens", "outputTokenCount"},
			provider.CountExtraCacheRead:  {"cacheReadInputTokens", "cacheReadInputTokenCount"},
			provider.CountExtraCacheWrite: {"cacheWriteInputTokens", "cacheWriteInputTokenCount"},
			provider.CountCacheWrite1h:    {`cacheDetails.#(ttl=="1h").inputTokens`},
		},
		TierHeaders: []string{"x-amzn-bedrock-service-tier"},
	},
	Preambles:  []string{"messageStart"},
	NewDecoder: newDecoder,
}
