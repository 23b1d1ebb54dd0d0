package policy

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

// A schema lists the keys that one kind of map may hold. Its name and example are for messages.
type schema struct {
	name    string
	example string
	keys    []string
}

var (
	sectionKeys  = []string{"pools", "targets", "routes", "agents"}
	policySchema = &schema{"policy", "targets: {…}", slices.Concat(sectionKeys, format2Keys)}
	poolSchema   = &schema{"pool", "{limits: {rpm: 500}}", []string{
		"limits", "parent", "headroom", "rules", "window", "refund", "output_weight", "slack", "timezone",
		"critical_reserve", "queue", "adaptive_concurrency",
	}}
	targetSchema = &schema{"target", "{provider: openai, limits: {rpm: 500}}", append([]string{
		"provider", "model", "match", "pools", "price", "region", "max_call", "extends",
		"breaker", "base_url", "api_key_env", "api_key_file", "deployment", "api_version", "unmetered", "cache_ttl",
		"max_input_tokens", "max_output_tokens",
		"api", "auth", "location", "project", "endpoint", "credentials_file", "profile", "role_arn",
	}, poolSchema.keys...)}
	routeSchema = &schema{"route", "{tiers: [[first, second], [fallback]]}", []string{"tiers", "weights", "match"}}
	agentSchema = &schema{"agent", "{priority: high}", []string{
		"priority", "pools", "routes", "extends", "shares", "defaults", "run_limits", "calibrate",
	}}

	// RP10S is derived from rpm for the providers that enforce it, so a file cannot state it.
	limitsSchema = &schema{"set of limits", "{rpm: 500, tpm: 200k}",
		kindNames(func(kind quota.Kind) bool { return kind != quota.RP10S })}
	queueSchema    = &schema{"queue", "{max: 10000, high: 50, low: 10}", []string{"max", "high", "low"}}
	adaptiveSchema = &schema{"adaptive concurrency", "{min: 1, initial: 10, max: 100, latency_target: 60s}, or true",
		[]string{"min", "initial", "max", "latency_target"}}

	priceSchema = &schema{"price", "{input: 2.50, output: 10}, {per_request: 0.005}, {discount: 15%}, or 0 for free",
		slices.Concat([]string{"discount", "above", "usd"}, rateKeys(anyUnit))}
	aboveSchema = &schema{"higher price", "{input_tokens: 200k, input: 6, output: 22.50}",
		slices.Concat([]string{"input_tokens"}, rateKeys(catalog.Unit.IsTokens))}
	breakerSchema = &schema{"breaker", "{failures: 5, cooldown: 30s}, or false", []string{"failures", "cooldown"}}

	weightsSchema = &schema{"set of weights", "{tokens: 0.6, requests: 0.4, cost: 0, latency: 0}",
		[]string{"tokens", "requests", "cost", "latency"}}

	shareSchema = &schema{"share", "{guaranteed: {tpm: 40k}, burst: {tpm: 80k}}",
		[]string{"guaranteed", "burst", "lend"}}
	runSchema      = &schema{"set of run limits", "{usd: 5, tokens: 2M}", []string{"usd", "tokens", "run_ttl"}}
	defaultsSchema = &schema{"set of defaults", "{wait_ms: 60000, max_tier: 2, region: us}",
		[]string{"wait_ms", "max_tier", "region"}}

	budgetSchema = &schema{"budget", "{limits: {usd_per_day: 2}}",
		[]string{"limits", "plans", "agents", "from", "timezone", "run_ttl"}}
	budgetLimitsSchema = &schema{"budget's set of limits", "{usd_per_day: 2, rpm: 20}", namesOf(quota.BudgetKinds())}
	planSchema         = &schema{"plan", "{usd_per_day: 20, rpm: unlimited}", budgetLimitsSchema.keys}

	alertSchema = &schema{"alert", "{at: [80%, 100%], url_env: SLACK_WEBHOOK, format: slack}",
		[]string{"at", "forecast", "url", "url_env", "format", "secret_env", "pools", "budgets"}}
	identitySchema = &schema{"identity", `{issuer: "https://login.example.com", audience: quorate, agent: coder}`,
		[]string{"issuer", "audience", "agent", "labels", "gateway_only"}}
)

// kindNames returns the names of those limits of a pool that pass test.
func kindNames(test func(quota.Kind) bool) []string {
	return namesOf(slices.DeleteFunc(quota.Kinds(), func(kind quota.Kind) bool { return !test(kind) }))
}

func namesOf(kinds []quota.Kind) (names []string) {
	for _, kind := range kinds {
		names = append(names, string(kind))
	}
	return names
}

// otherNames maps the normalized names that other tools give to a key to its name here.
var otherNames = map[string]string{
	"maxtokens": "max_output_tokens", "contextwindow": "max_input_tokens", "contextlength": "max_input_tokens",
	"prompt": "input", "completion": "output", "cacheread": "cached_input", "cachecreation": "cache_write",
	"percall": "per_request", "request": "per_request", "websearch": "web_search_per_1000",
	"threshold": "at", "thresholds": "at", "webhook": "url_env", "webhookurl": "url_env", "secret": "secret_env",
	"iss": "issuer", "issuerurl": "issuer", "aud": "audience", "clientid": "audience", "claims": "labels",
	"awsregion": "location", "awsregionname": "location", "vertexlocation": "location", "vertexproject": "project",
	"projectid": "project", "vertexcredentials": "credentials_file", "awsprofile": "profile",
	"awsprofilename": "profile", "awsrolename": "role_arn",
	"oidc": "identity", "alerting": "alerts", "tz": "timezone", "ttl": "run_ttl", "rpmlimit": "rpm", "tpmlimit": "tpm",
}

// otherBudgetNames are the normalized keys with which other tools state a budget.
var otherBudgetNames = []string{"budget", "maxbudget", "budgetduration", "period", "spend", "usdperyear"}

// misplacedHint says where a key that s lacks may belong. It is "" if the key is more likely a typo.
func (s *schema) misplacedHint(key string) string {
	switch {
	case strings.Contains(key, ":"):
		return "put a space after the colon"
	case scalar.Normalize(key) == "apikey":
		return "a key never goes in the policy, so name its place with api_key_env or api_key_file"
	case s == identitySchema && strings.Contains(scalar.Normalize(key), "secret"):
		return "tokens are checked with the issuer's public keys, so remove it"
	case s == identitySchema && strings.HasPrefix(scalar.Normalize(key), "jwks"):
		return "the issuer's keys are found through its discovery document, so remove it"
	case (s.has("usd_per_day") || s == budgetSchema) && slices.Contains(otherBudgetNames, scalar.Normalize(key)):
		return "name the period in the limit, as in usd_per_day or usd_per_month, or write usd for one that never resets"
	case s.has(otherNames[scalar.Normalize(key)]):
		return "write " + otherNames[scalar.Normalize(key)]
	case s.has("input") && strings.Contains(scalar.Normalize(key), "pertoken"):
		return "prices are for a million tokens, so write them like " + s.example
	case s == planSchema && scalar.Normalize(key) == "limits":
		return "a plan is itself a set of limits, so write it like " + s.example
	case s == budgetSchema && budgetLimitsSchema.has(key):
		return "put it under the budget's limits"
	case (s == planSchema || s == budgetLimitsSchema) && budgetSchema.has(key):
		return "it is one of the budget keys, so move it or check its indentation"
	case scalar.Nearest(key, s.keys) != "":
		return ""
	case limitsSchema.has(key) && s == shareSchema:
		return "put it under guaranteed or burst"
	case limitsSchema.has(key):
		return "put it under the limits of a pool or target"
	}
	for _, other := range []*schema{
		policySchema, poolSchema, targetSchema, routeSchema, agentSchema, priceSchema, shareSchema, defaultsSchema,
		runSchema, breakerSchema, budgetSchema, alertSchema, identitySchema,
	} {
		if other.has(key) {
			return "it is one of the " + other.name + " keys, so move it or check its indentation"
		}
	}
	return ""
}

// has reports whether key is one of the schema's, in any spelling.
func (s *schema) has(key string) bool { return scalar.Match(key, s.keys) != "" }
