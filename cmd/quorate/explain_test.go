package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/api/wire"
)

const sharedPolicy = `targets:
  gpt:
    limits: {tph: 100k, concurrency: 1, usd_per_month: 5000}
    queue: {high: 1}
    critical_reserve: 10%
    price: {input: 2.50, output: 10}
agents:
  planner: {priority: critical}
  coder: {run_limits: {usd: 0.50}}
`

// queueOne returns once a call waits for the only slot.
func (n *testNode) queueOne() {
	n.t.Helper()
	n.reserve("holder", "", true)
	stream, err := n.client.Events(n.t.Context())
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(stream.Close)
	go func() {
		req := wire.ReserveRequest{
			Agent: "planner", Route: "gpt", InputTokens: new(int64(1)), WaitMillis: new(int64(3_600_000)),
		}
		_, _ = n.client.Reserve(n.t.Context(), req) // It waits until the node stops.
	}()
	for event := (wire.Event{}); event.Backpressure == nil; {
		event, err = stream.Next()
		if err != nil {
			n.t.Fatal(err)
		}
	}
}

func TestExplainSaysWhatBinds(t *testing.T) {
	n := startNodeWithPolicy(t, sharedPolicy)
	explain := []string{
		"explain", "--agent", "coder", "--route", "gpt",
		"--input-tokens", "2000", "--max-output-tokens", "0", "--run", "job",
	}
	wantText(t, n.prints(explain...),
		"granted now, on gpt", "coder, at normal priority", "Target gpt has room",
		"gpt usd_per_month $0.005 $4,500.00 $5,000.00 $500.00 now", "run:job usd $0.005 $0.50 $0.50 now")

	n.queueOne()
	text := n.prints(explain...)
	wantText(t, text,
		"not granted now: rate_limited", "Expected wait about", "held back by concurrency of gpt",
		"HELD BY CALLS SLOTS planner 1 1", "AHEAD PRIORITY CALLS SLOTS planner critical 1 1")
	got := decode[wire.Explanation](t, n.prints(append(explain, "--json")...))
	if got.Candidates[0].Binding.Limit != "concurrency" {
		t.Errorf("got %+v", got)
	}
	wantText(t, n.prints("explain", "--agent", "coder", "--route", "gpt", "--input-tokens", "200000"), "never_fits",
		"waiting cannot help")
}

func TestExplainRefusesWhatCouldNotBeAsked(t *testing.T) {
	n := startNodeWithPolicy(t, sharedPolicy)
	wantText(t, n.fails("explain", "--agent", "coder"), "--agent and --route")
	wantText(t, n.fails("explain", "--agent", "nobody", "--route", "gpt"), "forbidden")
	wantText(t, n.fails("explain", "--agent", "coder", "--route", "gtp"), "not_found")
}

func TestExplainFollowsASession(t *testing.T) {
	n := startNodeWithPolicy(t, routedPolicy)
	req := wire.ReserveRequest{Agent: "x", Route: "smart", InputTokens: new(int64(10)), Session: "chat", Region: "eu"}
	if _, err := n.client.Reserve(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	wantText(t, n.prints(explainSmart...), "A better tier has room.")
	wantText(t, n.prints(append(explainSmart, "--session", "chat", "--pin")...), "granted now, on c",
		"a 1 The session is pinned to another target.")
	wantText(t, n.fails(append(explainSmart, "--pin")...), "session")
}

func TestExplainSaysHowTheGatewayWouldTranslate(t *testing.T) {
	n := startNodeWithPolicy(t, `targets:
  claude: {provider: anthropic, limits: {rpm: 10}}
  gpt: {provider: openai, limits: {tpm: 100k}}
  local: {limits: {rpm: 10}}
routes:
  smart: {tiers: [[gpt, claude], [local]]}
`)
	explain := []string{"explain", "--agent", "coder"}
	wantText(t, n.prints(append(explain, "--route", "smart", "--format", "anthropic")...), "granted now, on claude",
		"Another target of its tier needs no translation.", "For target gpt, the call is translated to the responses API.",
		`Warning: calls through the gateway never use target "local"`)

	withBody := func(model, more string) []string {
		path := filepath.Join(t.TempDir(), "body.json")
		body := `{"model": "` + model + `", "max_tokens": 900, "messages": [{"role": "user", "content": "Hi"}]` + more + "}"
		if err := os.WriteFile(path, []byte(body), 0o600); err != nil {
			t.Fatal(err)
		}
		return append(explain, "--api", "messages", "--request", path)
	}
	const search = `, "tools": [{"type": "web_search_20250305", "name": "web_search"}]`
	wantText(t, n.prints(withBody("smart", search)...), "granted now, on claude", "gpt 1 It cannot take server tools.")
	wantText(t, n.fails(withBody("gpt", search)...), `target "gpt" cannot take server tools`)
	got := decode[wire.Explanation](t, n.prints(append(withBody("gpt", ""), "--json")...))
	if needs, _ := got.Candidates[0].Binding.Needs.Int64(); got.Target != "gpt" || needs <= 900 || needs > 950 {
		t.Errorf("got %+v, want the tokens of the translation", got)
	}

	// A reserve with a format is never translated.
	reserve := wire.ReserveRequest{Agent: "coder", Route: "smart", Format: "anthropic"}
	got, err := n.client.Explain(t.Context(), reserve)
	if err != nil || got.Candidates[0].PassedOver != wire.OtherFormat || got.Candidates[0].TranslatedTo != "responses" {
		t.Errorf("got %+v, %v", got, err)
	}
}
