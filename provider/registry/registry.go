// Package registry lists the providers that Quorate knows. Other packages reach them only through it.
//
// To add a provider that speaks an existing format, add an entry to providers, and a row to
// docs/reference/policy.md. A new format also needs a package of its own that implements [provider.Format].
package registry

import (
	"net/url"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/azure"
	"github.com/quorate/quorate/provider/bedrock"
	"github.com/quorate/quorate/provider/gemini"
	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/vertex"
)

// providers is in the order in which messages list the names.
var providers = []provider.Provider{
	{
		Name: "openai", BaseURL: "https://api.openai.com/v1", KeyEnv: "OPENAI_API_KEY", StopsOnDisconnect: true,
		Stores: true, PreferredAPI: "responses",
		Format: openai.Format{MaxCompletionTokens: true, StandardTier: "default"}, Endpoint: openai.Endpoint{},
		Rules: openai.Rules{LimitRules: limits{Name: "openai", CountCeiling: true, TokenBucket: true, RefillsDaily: true}},
	},
	{
		Name: "azure", HasDeployments: true, StopsOnDisconnect: true,
		Stores: true, PreferredAPI: "responses",
		Format: openai.Format{MaxCompletionTokens: true, StandardTier: "default"}, Endpoint: azure.Endpoint{},
		Rules: openai.Rules{LimitRules: limits{Name: "azure", CountCeiling: true, TenSecondLimit: true}},
	},
	{
		Name: "anthropic", BaseURL: "https://api.anthropic.com", KeyEnv: "ANTHROPIC_API_KEY", StopsOnDisconnect: true,
		Format: anthropic.Format{}, Endpoint: anthropic.Endpoint{}, Stores: true,
		Rules: anthropic.Rules{
			LimitRules: limits{Name: "anthropic", FreeCacheReads: true, HoldOutput: true, Refund: true, TokenBucket: true},
		},
	},
	{
		Name: "gemini", BaseURL: "https://generativelanguage.googleapis.com", KeyEnv: "GEMINI_API_KEY",
		Format: gemini.Format{}, Endpoint: gemini.Endpoint{},
		Rules: gemini.Rules{
			LimitRules: limits{Name: "gemini", InputOnly: true, Refund: true, Timezone: "America/Los_Angeles"},
		},
	},
	{
		Name: "mistral", BaseURL: "https://api.mistral.ai/v1", KeyEnv: "MISTRAL_API_KEY", OnlyAPI: "chat",
		Format: openai.Format{NoStreamOptions: true}, Endpoint: openai.Endpoint{}, Rules: PlainRules,
	},
	{
		Name: "groq", BaseURL: "https://api.groq.com/openai/v1", KeyEnv: "GROQ_API_KEY",
		Format: openai.Format{StandardTier: "on_demand"}, Endpoint: openai.Endpoint{},
		Rules: limits{Name: "groq", CountCeiling: true, FreeCacheReads: true, TokenBucket: true, RefillsDaily: true},
	},
	{
		Name: "openrouter", BaseURL: "https://openrouter.ai/api/v1", KeyEnv: "OPENROUTER_API_KEY",
		Format: openai.Format{}, Endpoint: openai.Endpoint{}, Rules: PlainRules,
	},
	{Name: bedrock.Name, Cloud: bedrock.Cloud{}, Rules: bedrock.RuntimeRules, Replies: bedrock.Dialect},
	{Name: vertex.Name, Cloud: vertex.Cloud{}, Rules: vertex.ClaudeRules},
	compatible,
}

type limits = provider.LimitRules

// PlainRules count the tokens that a call really uses, over a sliding window.
var PlainRules = limits{Name: "plain", Refund: true}

var compatible = provider.Provider{
	Name: "openai-compatible", Format: openai.Format{}, Endpoint: openai.Endpoint{}, Rules: PlainRules,
}

// formats has one Format for each format name, taken from the first provider that uses it.
var formats = func() (distinct []provider.Format) {
	for _, p := range providers {
		if p.Format != nil && !slices.ContainsFunc(distinct, isNamed(p.Format.Name())) {
			distinct = append(distinct, p.Format)
		}
	}
	return distinct
}()

func isNamed(name string) func(provider.Format) bool {
	return func(f provider.Format) bool { return f.Name() == name }
}

// Providers returns all providers. The caller must not change the slice.
func Providers() []provider.Provider { return providers }

// Lookup returns the provider with this name. It takes an empty or unknown name for an OpenAI-compatible server.
func Lookup(name string) provider.Provider {
	if i := slices.IndexFunc(providers, func(p provider.Provider) bool { return p.Name == name }); i >= 0 {
		return providers[i]
	}
	return compatible
}

// At is Lookup for a target. The result for a cloud has the format, the endpoint and the rules of the site, unless the
// gateway cannot reach that.
func At(name string, site provider.Site) provider.Provider {
	p := Lookup(name)
	if p.Cloud == nil || site.Format == "" {
		return p
	}
	return p.Cloud.At(site)
}

// Presets returns the counting rules that a policy can name, by those names.
func Presets() (names []string, rules map[string]provider.LimitRules) {
	rules = map[string]provider.LimitRules{}
	add := func(name string, preset provider.LimitRules) { names, rules[name] = append(names, name), preset }
	add(PlainRules.Name, PlainRules)
	for _, p := range providers {
		add(p.Name, p.Rules.Limits())
	}
	add(bedrock.MantleRules.Name, bedrock.MantleRules.LimitRules)
	return names, rules
}

// FormatNames returns the names of all formats.
func FormatNames[Name ~string]() (names []Name) {
	for _, format := range formats {
		names = append(names, Name(format.Name()))
	}
	return names
}

// ExtendsCache reports whether the gateway can ask for a longer cache lifetime in the format with this name.
func ExtendsCache(format string) bool {
	i := slices.IndexFunc(formats, isNamed(format))
	return i >= 0 && formats[i].ExtendsCache()
}

// Dialects returns the reply dialect of every format and provider.
func Dialects() (dialects []provider.Dialect) {
	for _, format := range formats {
		dialects = append(dialects, format.Dialect())
	}
	for _, p := range providers {
		dialects = append(dialects, p.Replies)
	}
	return dialects
}

// Route returns the operation that a request to the gateway asks for, or false if no format serves its path.
func Route(method string, address *url.URL) (provider.Operation, bool) {
	for _, format := range formats {
		if op, ok := format.Route(method, address); ok {
			return op, true
		}
	}
	return provider.Operation{}, false
}

// Recognize returns the operation of a POST to a provider's own address. It takes a path that no format knows for an
// unmetered operation of an OpenAI-compatible server.
func Recognize(address *url.URL) provider.Operation {
	for _, format := range formats {
		if op, ok := format.Recognize(address); ok {
			return op
		}
	}
	return provider.Operation{Format: compatible.Format, Path: address.Path}
}
