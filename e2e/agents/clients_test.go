package agents

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/mock"
)

// A scenario is one run of a client, with the settings of the provider's accounts.
type scenario struct {
	client program
	// itpm limits each account's input tokens a minute. The default has room for every turn, cached or not.
	itpm int64
	// targetKeys is added to each target of the policy. It must begin with a comma.
	targetKeys string
	// storedHistory means that the client leaves its history with the provider. The mock does not model the cache of
	// such a history.
	storedHistory bool
	// fullAtFirst leaves no quota until the first call has timed out in the queue.
	fullAtFirst bool
}

func (s scenario) inputTPM() int64 { return cmp.Or(s.itpm, 200_000) }

func TestClientsFinishATask(t *testing.T) {
	t.Parallel()
	const claude, gpt, gemini = "claude-sonnet-4-5", "gpt-4o", "gemini-3.8-flash"
	for name, s := range map[string]scenario{
		"claude-code":          {client: claudeCode},
		"claude-code-subagent": {client: claudeCodeDelegating()},
		"codex":                {client: codex},
		"gemini-cli":           {client: geminiCLI},
		"python-anthropic":     {client: python.sdk("anthropic", mock.Anthropic, claude)},
		"python-chat":          {client: python.sdk("chat", mock.OpenAI, gpt)},
		"python-responses":     {client: python.sdk("responses", mock.OpenAI, gpt)},
		"python-gemini":        {client: python.sdk("gemini", mock.Gemini, gemini)},
		"typescript-anthropic": {client: typeScript.sdk("anthropic", mock.Anthropic, claude)},
		"typescript-chat":      {client: typeScript.sdk("chat", mock.OpenAI, gpt)},
		"typescript-responses": {client: typeScript.sdk("responses", mock.OpenAI, gpt), storedHistory: true},
		"typescript-gemini":    {client: typeScript.sdk("gemini", mock.Gemini, gemini)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, calls := s.run(t)
			if *update && !s.storedHistory {
				writeShapes(t, name, calls)
			}
		})
	}
}

func TestClaudeCodeFinishesUnderALimitThatOnlyCachedTurnsFit(t *testing.T) {
	t.Parallel()
	const itpm = 15_000
	p, _ := scenario{client: claudeCode, itpm: itpm}.run(t)
	turns := p.served()
	// A call waits for 10 s at most, which refills far less than half of the limit.
	if uncached := turns[0].input + turns[1].input; uncached <= itpm+itpm/2 {
		t.Errorf("two turns of %d tokens in all might fit %d a minute without the cache; lower the limit", uncached, itpm)
	}
}

func TestClaudeCodeIsCachedForAnHour(t *testing.T) {
	t.Parallel()
	p, _ := scenario{client: claudeCode, targetKeys: ", cache_ttl: 1h"}.run(t)
	if bill := p.bill(); bill.CacheWrite == 0 || bill.CacheWrite1h != bill.CacheWrite {
		t.Errorf("%d of %d tokens were written for an hour, want all", bill.CacheWrite1h, bill.CacheWrite)
	}
}

func TestAgentsComeBackAfterTimingOutInTheQueue(t *testing.T) {
	t.Parallel()
	agents := map[string]program{"claude-code": claudeCode, "codex": codex, "gemini-cli": geminiCLIWithOneModel}
	for name, agent := range agents {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario{client: agent, fullAtFirst: true}.run(t)
		})
	}
}

// run has the client do its task, and checks what must hold for every client.
func (s scenario) run(t *testing.T) (*provider, []call) {
	t.Helper()
	w := newWorkspace(t)
	conversations := s.client.plan(w)
	p := startProvider(t, s, conversations)
	c := startCluster(t, p.policy, p.keys)
	if s.fullAtFirst {
		c.holdUntilFirstRefusal(t, s)
	}
	printed := s.client.run(w, c.url)

	calls, turns := c.received(), p.served()
	t.Logf("turns: %+v", turns)
	if s.fullAtFirst {
		if calls[0].status != http.StatusTooManyRequests {
			t.Errorf("the first call got %d, want 429", calls[0].status)
		}
		calls = calls[1:]
	}
	checkEveryCallWentThrough(t, calls, turns)
	for i, conversation := range conversations {
		if !conversation.internal && !strings.Contains(printed, conversation.Answer) {
			t.Errorf("the client printed %q, want %q", printed, conversation.Answer)
		}
		own := slices.DeleteFunc(slices.Clone(turns), func(served turn) bool { return served.conversation != i })
		if len(own) != len(conversation.Steps)+1 {
			t.Fatalf("conversation %d took %d turns for %d tool calls and an answer", i, len(own), len(conversation.Steps))
		}
		s.checkConversationStayedWarm(t, own)
	}
	usage := checkLedger(t, c, p.bill(), false)
	if !s.storedHistory && (usage.Predictions < 3 || usage.RightPredictions != usage.Predictions) {
		t.Errorf("%d of %d cache predictions were right, want all", usage.RightPredictions, usage.Predictions)
	}
	return p, calls
}

func checkEveryCallWentThrough(t *testing.T, calls []call, turns []turn) {
	t.Helper()
	nodes := map[string]bool{}
	for _, call := range calls {
		nodes[call.node] = true
		if call.status != http.StatusOK {
			t.Errorf("a node answered %s with %d", call.path, call.status)
		}
	}
	for _, turn := range turns {
		if turn.status != http.StatusOK {
			t.Errorf("account %s answered a call with %d", turn.account, turn.status)
		}
	}
	if len(nodes) != clusterSize || len(calls) != len(turns) {
		t.Errorf("%d calls arrived at %d nodes, and %d at the provider", len(calls), len(nodes), len(turns))
	}
}

func (s scenario) checkConversationStayedWarm(t *testing.T, turns []turn) {
	t.Helper()
	for i, turn := range turns[1:] {
		previous := turns[i]
		if turn.account != previous.account {
			t.Errorf("turn %d moved from account %s to %s", i+2, previous.account, turn.account)
		}
		// Some providers round a hit down to a step.
		if !s.storedHistory && turn.cached < previous.input*9/10 {
			t.Errorf("turn %d read %d tokens from the cache, after a turn of %d", i+2, turn.cached, previous.input)
		}
	}
}

// checkLedger checks that the ledger equals the bill. It has failed calls, which cost nothing, only after outages.
func checkLedger(t *testing.T, c *cluster, bill mock.Bill, outages bool) (total wire.UsageTotals) {
	t.Helper()
	bill = sumOf([]mock.Bill{bill})
	bill.CacheWrite1h = 0 // A usage report shows one-hour writes only through the cost.
	// The last settle may still be on its way.
	eventually(t, func() error {
		report, err := c.api.Usage(t.Context(), client.UsageQuery{})
		if err != nil {
			return err
		}
		total = report.Total
		usage := mock.Bill{
			Calls: total.Calls - total.Failed, Input: total.InputTokens, Cached: total.CachedInputTokens,
			CacheWrite: total.CacheWriteTokens, Output: total.OutputTokens, NanoDollars: int64(total.Cost),
		}
		if usage != bill || (total.Failed > 0) != outages || total.Assumed != 0 {
			return fmt.Errorf("the ledger has %+v, and the provider billed %+v", total, bill)
		}
		return nil
	})
	return total
}
