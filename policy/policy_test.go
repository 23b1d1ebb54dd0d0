package policy_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

func mustParse(t testing.TB, text string) *policy.File {
	t.Helper()
	file, err := policy.Parse("q.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Policy.Validate(); err != nil {
		t.Fatalf("the ledger refuses what Parse accepted: %v", err)
	}
	return file
}

func mustRefuse(t *testing.T, text string) []policy.Problem {
	t.Helper()
	file, err := policy.Parse("q.yaml", []byte(text))
	refusal, ok := errors.AsType[*policy.Error](err)
	if !ok {
		t.Fatalf("got %+v, %v; want a *policy.Error", file, err)
	}
	return refusal.Problems
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// wantOne checks that a file's problems are just one, which contains want. With an empty want there must be none.
func wantOne(t *testing.T, text string, got []policy.Problem, want string) {
	t.Helper()
	if len(got) != min(len(want), 1) || want != "" && !strings.Contains(got[0].String(), want) {
		t.Errorf("%s\n got %v\nwant %q", text, got, want)
	}
}

// target returns a policy of one target, t, with these keys in flow style.
func target(keys string) string { return "targets: {t: {" + keys + "}}" }

func limitsOf(pool quota.Pool) string {
	var shown []string
	for _, limit := range pool.Limits {
		shown = append(shown, fmt.Sprintf("%s %s %d", limit.Kind, limit.Meter, limit.Amount))
	}
	return strings.Join(shown, ", ")
}

func TestEverythingIsResolved(t *testing.T) {
	const cent = quota.Dollar / 100
	file := mustParse(t, `
pools:
  team: {limits: {usd_per_day: 0.1}, timezone: Asia/Kolkata}
  org: {limits: {tpd: 50M}, slack: 1s}
targets:
  sonnet:
    provider: anthropic
    model: claude
    match: [claude-*, c]
    region: us
    max_call: 1h
    max_input_tokens: 1M
    max_output_tokens: 32k
    parent: org
    pools: [team]
    limits: {otpm: 90k}
    headroom: 10%
    rules: plain
    price: {input: 3, output: 15, cache_write: 3.75, above: {input_tokens: 200k, input: 6, output: 22.50}}
  local: {price: 0}
routes:
  smart: {tiers: [[sonnet], [local]]}
agents:
  "r-*": {priority: low, pools: [team], routes: [smart, local]}
  planner:
`)
	plain := quota.Rules{Name: "plain", Refund: true, OutputWeight: 1000}
	anthropic := quota.Rules{Name: "anthropic", FreeCacheReads: true, HoldOutput: true, Refund: true, OutputWeight: 1000}
	queue := quota.Queue{Max: 10_000, High: 50, Low: 10}
	breaker := quota.Breaker{Failures: 5, Cooldown: 30 * quota.Second}
	wantEqual(t, file.Policy, quota.Policy{
		TrackSpend: true, Aliases: true,
		Pools: []quota.Pool{
			{
				Name: "org", Rules: plain, Slack: 1000, Zone: "UTC", Queue: queue, NoGuaranteeDebt: true, PaceWindows: true,
				Limits: []quota.Limit{{Kind: quota.TPD, Meter: quota.MeterCalendar, Amount: 50e6, Stated: 50e6}},
			},
			{
				Name: "sonnet", Parent: "org", Rules: plain, Slack: 250, Zone: "UTC", Queue: queue,
				NoGuaranteeDebt: true, PaceWindows: true,
				Limits: []quota.Limit{{Kind: quota.OTPM, Meter: quota.MeterSliding, Amount: 81e3, Stated: 90e3}},
			},
			{
				Name: "team", Rules: anthropic, Slack: 250, Zone: "Asia/Kolkata", Queue: queue,
				NoGuaranteeDebt: true, PaceWindows: true,
				Limits: []quota.Limit{{Kind: quota.USDPerDay, Meter: quota.MeterCalendar, Amount: 1e8, Stated: 1e8}},
			},
		},
		Targets: []quota.Target{
			{
				Name: "local", Model: "local", MaxCall: 10 * quota.Minute, Breaker: breaker,
				Terms: &billing.Terms{Free: true}, Price: &quota.Price{},
			},
			{
				Name: "sonnet", Provider: "anthropic", Model: "claude", Match: []string{"c", "claude-*"}, BlocksByModel: true,
				Pools: []string{"sonnet", "team"}, Region: "us", MaxCall: quota.Hour, Breaker: breaker,
				Upstream: quota.Upstream{Format: "anthropic"}, MaxInputTokens: 1e6, MaxOutputTokens: 32_000,
				Terms: &billing.Terms{
					Patterns: []string{"c", "claude-*"},
					Rates: []billing.Rate{
						{Unit: billing.CacheWrite, Price: 375 * cent},
						{Unit: billing.Input, Price: 300 * cent},
						{Unit: billing.Output, Price: 1500 * cent},
					},
					AboveInputTokens: 200_000,
					Above: []billing.Rate{
						{Unit: billing.Input, Price: 600 * cent}, {Unit: billing.Output, Price: 2250 * cent},
					},
				},
				Price: &quota.Price{
					Base: quota.Rates{
						Input: 300 * cent, CachedInput: 300 * cent, CacheWrite: 375 * cent, CacheWrite1h: 300 * cent,
						Output: 1500 * cent,
					},
					AboveInputTokens: 200_000,
					Above: quota.Rates{
						Input: 600 * cent, CachedInput: 600 * cent, CacheWrite: 600 * cent, CacheWrite1h: 600 * cent,
						Output: 2250 * cent,
					},
				},
			},
		},
		Routes: []quota.Route{
			{Name: "smart", Tiers: [][]string{{"sonnet"}, {"local"}}, Weights: quota.Weights{Tokens: 600, Requests: 400}},
		},
		Profiles: []quota.Profile{
			{Name: "planner", Priority: quota.Normal},
			{Name: "r-*", Priority: quota.Low, Pools: []string{"team"}, Routes: []string{"local", "smart"}},
		},
	})
}

func TestPresets(t *testing.T) {
	const (
		sliding    = "rpm sliding 60, tpd calendar 9"
		bucket     = "rpm bucket 60, tpd calendar 9"
		bucketDays = "rpm bucket 60, tpd bucket 9"
	)
	plain := quota.Rules{Name: "plain", Refund: true}
	for _, c := range []struct {
		keys, limits, zone string
		rules              quota.Rules
	}{
		{"region: us", sliding, "UTC", plain},
		{"provider: mistral", sliding, "UTC", plain},
		{"provider: openrouter", sliding, "UTC", plain},
		{"rules: openai-compatible", sliding, "UTC", plain},
		{"provider: openai", bucketDays, "UTC", quota.Rules{Name: "openai", CountCeiling: true}},
		{"provider: azure", "rp10s sliding 10, " + sliding, "UTC", quota.Rules{Name: "azure", CountCeiling: true}},
		{
			"provider: anthropic", bucket, "UTC",
			quota.Rules{Name: "anthropic", FreeCacheReads: true, HoldOutput: true, Refund: true},
		},
		{"provider: gemini", sliding, "America/Los_Angeles", quota.Rules{Name: "gemini", InputOnly: true, Refund: true}},
		{"provider: groq", bucketDays, "UTC", quota.Rules{Name: "groq", CountCeiling: true, FreeCacheReads: true}},
		{
			"provider: bedrock", sliding, "UTC",
			quota.Rules{Name: "bedrock", CountCeiling: true, FreeCacheReads: true, HoldCacheReads: true, Refund: true},
		},
		{"provider: openai, rules: plain", sliding, "UTC", plain},
		{"window: bucket, refund: no", bucket, "UTC", quota.Rules{Name: "plain"}},
		{
			"provider: openai, window: sliding, refund: true", "rpm sliding 60, tpd sliding 9", "UTC",
			quota.Rules{Name: "openai", CountCeiling: true, Refund: true},
		},
		{
			"provider: azure, window: bucket", "rp10s sliding 10, " + bucket, "UTC",
			quota.Rules{Name: "azure", CountCeiling: true},
		},
		{"provider: gemini, timezone: utc", sliding, "UTC", quota.Rules{Name: "gemini", InputOnly: true, Refund: true}},
	} {
		t.Run(c.keys, func(t *testing.T) {
			const limits = ", limits: {usd_per_hour: 0, concurrency: 2, tpd: 9, rpm: 60}"
			pool := mustParse(t, target(c.keys+limits)).Policy.Pools[0]
			c.rules.OutputWeight = quota.UnitWeight
			wantEqual(t, pool.Rules, c.rules)
			wantEqual(t, pool.Zone, c.zone)
			wantEqual(t, limitsOf(pool), c.limits+", concurrency slots 2, usd_per_hour calendar 0")
		})
	}
}

func TestProvidersThatCountAlikeShareAPool(t *testing.T) {
	pools := mustParse(t, `
pools: {org: {}, p: {parent: org}, q: {parent: org}}
targets:
  a: {provider: mistral, pools: p}
  b: {provider: openrouter, pools: p}
  c: {provider: openai, pools: q}
  d: {pools: q}
`).Policy.Pools
	wantEqual(t, []string{pools[0].Rules.Name, pools[1].Rules.Name, pools[2].Rules.Name},
		[]string{"plain", "plain", "openai"})
}

func TestHeadroom(t *testing.T) {
	for keys, want := range map[string]string{
		"headroom: 15%, limits: {rpm: 10, tpm: 200k}":              "rpm sliding 8, tpm sliding 170000",
		"headroom: 99.9999%, limits: {rpm: 1, tpm: 0}":             "rpm sliding 1, tpm sliding 0",
		"headroom: 0, limits: {rpm: 7}":                            "rpm sliding 7",
		"headroom: 12.5 %, limits: {tpm: 1e15}":                    "tpm sliding 875000000000000",
		"headroom: 50%, limits: {concurrency: 10, usd_per_day: 1}": "concurrency slots 10, usd_per_day calendar 1000000000",
		"headroom: 50%, rules: azure, limits: {rpm: 600}":          "rp10s sliding 50, rpm sliding 300",
		"rules: azure, limits: {rpm: 3}":                           "rp10s sliding 1, rpm sliding 3",
		"rules: azure, limits: {rpm: 0}":                           "rp10s sliding 0, rpm sliding 0",
	} {
		t.Run(keys, func(t *testing.T) { wantEqual(t, limitsOf(mustParse(t, target(keys)).Policy.Pools[0]), want) })
	}
}

func TestExtendsCopiesKeysButNotMatch(t *testing.T) {
	extended := mustParse(t, `
targets:
  base: {provider: openai, model: m, match: [m-*], region: us, limits: {rpm: 5, tpm: 9}}
  copy: {extends: base, region: eu}
  a-grandchild: {extends: copy, limits: {rpm: 1}}
agents:
  a: {priority: high, routes: [base]}
  b: {extends: a, priority: low}
`)
	spelled := mustParse(t, `
targets:
  base: {provider: openai, model: m, match: [m-*], region: us, limits: {rpm: 5, tpm: 9}}
  copy: {provider: openai, model: m, region: eu, limits: {rpm: 5, tpm: 9}}
  a-grandchild: {provider: openai, model: m, region: eu, limits: {rpm: 1}}
agents:
  a: {priority: high, routes: [base]}
  b: {priority: low, routes: [base]}
`)
	wantEqual(t, extended.Policy, spelled.Policy)
}

func TestWarnings(t *testing.T) {
	const (
		budget  = "pools: {cash: {limits: {usd_per_day: 5}}, sub: {parent: cash}}\n"
		limited = "limits: {rpm: 1}"
	)
	for _, c := range []struct{ name, text, want string }{
		{"own budget", target("limits: {usd_per_day: 1}"), `:1: target "t" has no price`},
		{"parent's budget", budget + target("pools: sub"), `spend limit of pool "cash"`},
		{"agent's budget", budget + target(limited) + "\nagents: {a: {pools: sub}}", `:2: target "t" has no price`},
		{
			"agent's budget, by one route",
			budget + "targets: {t: {" + limited + "}, u: {" + limited + "}}\n" +
				"routes: {t: {tiers: u}}\nagents: {a: {pools: sub, routes: t}}",
			`target "u" has no price`,
		},
		{"price of one token", target(limited + ", price: {input: 2.5e-6, output: 10}"), "so write 2.5"},
		{"no limits", target("provider: openai"), `target "t" has no limits`},
		{"unused pool", "pools: {p: {}}\n" + target(limited), `:1: pool "p" limits nothing`},
		{"idle headroom", target("headroom: 5%, limits: {concurrency: 1}"), "headroom does nothing"},
		{"model left open", "targets: {t: {" + limited + "}, u: {extends: t}}", "its model is its own name"},
		{"hidden match", "targets: {t: {" + limited + "}, u: {match: t, pools: t}}", `match "t" never applies`},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := mustParse(t, c.text).Warnings
			if len(got) != 1 || !strings.Contains(got[0].String(), c.want) {
				t.Errorf("got %v, want one warning with %q", got, c.want)
			}
		})
	}
	const freeUnderABudget = "targets: {t: {limits: {usd_per_day: 1}, " + priced + "}, u: {pools: t, price: 0}}"
	wantEqual(t, mustParse(t, freeUnderABudget).Warnings, nil)
}

func readExample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("../examples/quorate.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheExampleHasNoWarnings(t *testing.T) {
	wantEqual(t, mustParse(t, readExample(t)).Warnings, nil)
}

func TestABudgetOverSeveralProvidersNeedsNoRules(t *testing.T) {
	const targets = `
targets:
  gemini-2.5-flash: {provider: gemini, pools: [company]}
  gpt-4o: {provider: openai, pools: [company]}
`
	pool := mustParse(t, "pools: {company: {limits: {usd_per_day: 5}}}"+targets).Policy.Pools[0]
	if pool.Rules.Name != "plain" || pool.Zone != "UTC" {
		t.Errorf("got %+v", pool)
	}
	got := mustRefuse(t, "pools: {company: {limits: {usd_per_day: 5, tpm: 1M}}}"+targets)[0].String()
	if !strings.Contains(got, "count differently") {
		t.Errorf("with a limit on tokens, got %q", got)
	}
}
