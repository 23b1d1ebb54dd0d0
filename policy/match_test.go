package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/quota"
)

const matchingTargets = `targets:
  claude: {provider: anthropic, match: ["claude-*"], limits: {rpm: 1}}
  gpts: {provider: openai, match: ["gpt-*"], limits: {rpm: 1}}
  gpt-4o: {provider: openai, match: ["gpt-4o-2*"], limits: {rpm: 1}}
  mini: {provider: openai, model: gpt-4o-mini, limits: {rpm: 1}}
routes:
`

func TestARoutesMatchIsChecked(t *testing.T) {
	file := mustParse(t, matchingTargets+`  a: {match: [fast, "claude-*"], tiers: [[mini], [gpt-4o]]}`+"\n"+
		`  b: {match: "claude-sonnet-*", tiers: claude}`+"\n"+`  c: {match: [cheap, "gpt-4o-m*"], tiers: [[gpts, mini]]}`)
	wantEqual(t, file.Policy.Routes[0].Match, []string{"claude-*", "fast"})
	wantEqual(t, file.Warnings, nil)

	for routes, want := range map[string]string{
		`  a: {match: "claude-*", tiers: [[claude], [gpts]]}`: `:7: route "a" matches "claude-*", which its target "gpts"`,
		`  a: {match: mini, tiers: gpt-4o}`:                   `:7: match "mini" never applies`,
	} {
		wantOne(t, routes, mustParse(t, matchingTargets+routes).Warnings, want)
	}

	var many []string
	for i := range quota.MaxRouteMatches + 1 {
		many = append(many, fmt.Sprint("m", i))
	}
	for routes, want := range map[string]string{
		"  a: {match: x*, tiers: mini}\n  b: {match: x*, tiers: mini}":  `:8: routes "a" and "b" both match "x*"`,
		`  a: {match: "a*b", tiers: mini}`:                              `:7: the pattern "a*b" has a star before its end`,
		"  a: {tiers: mini, match: [" + strings.Join(many, ", ") + "]}": `:7: route "a" matches more than 64 names`,
	} {
		wantOne(t, routes, mustRefuse(t, matchingTargets+routes), want)
	}
}

func TestTargetsMayShareWhatARouteMatches(t *testing.T) {
	const accounts = `targets: {a: {match: "claude-s*", limits: {rpm: 1}}, b: {match: "claude-s*", limits: {rpm: 1}}}`
	wantEqual(t, mustParse(t, accounts+"\nroutes: {r: {match: claude-s*, tiers: [[a, b]]}}").Warnings, nil)
	mustParse(t, accounts+"\nroutes: {r: {match: claude*, tiers: [[a, b]]}}")
	narrower := accounts + "\nroutes: {r: {match: claude-sonnet*, tiers: [[a, b]]}}"
	wantOne(t, narrower, mustRefuse(t, narrower), `:1: targets "a" and "b" both match "claude-s*"`)
}

func TestVersion1KnowsNeitherARoutesMatchNorAnAlias(t *testing.T) {
	const text = matchingTargets + "  a: {match: fast, tiers: mini}"
	_, err := policy.Parser{LedgerVersion: quota.FirstVersion}.ParseStored("q.yaml", []byte(text))
	if err == nil || !strings.HasPrefix(err.Error(), "q.yaml:7: match cannot apply until every node is upgraded") {
		t.Errorf("got %v", err)
	}

	ledger := quota.New()
	ledger.Advance(1, 1, nil)
	err = ledger.SetPolicy(mustParse(t, text).Policy, nil)
	if err == nil || !strings.Contains(err.Error(), "match on a route needs ledger version 2") {
		t.Errorf("got %v", err)
	}
	wantEqual(t, ledger.SetPolicy(mustParse(t, matchingTargets+"  a: {tiers: mini}").Policy.AsFormat1(), nil), nil)
	offers, _ := ledger.Offers(&quota.Request{Agent: "a", Route: "claude-opus-5[1m]"})
	wantEqual(t, offers[0].Model, "claude-opus-5[1m]")
	_, refusal := ledger.Offers(&quota.Request{Agent: "a", Route: "openai/mini"})
	wantEqual(t, refusal.Code, quota.NotFound)
}
