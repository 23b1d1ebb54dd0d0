package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/internal/mockprovider"
)

func (n *node) fetch(method, path, body string) string {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.env["QUORATE_ADDR"]+path, strings.NewReader(body))
	must(n.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Anthropic-Version", "2023-06-01")
	reply, err := http.DefaultClient.Do(request)
	must(n.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		n.t.Fatalf("%s: %d %s, %v", path, reply.StatusCode, text, err)
	}
	return string(text)
}

// converse sends the turns of one conversation through the gateway, each with a breakpoint at its end.
func (n *node) converse(topic, turns int) {
	earlier, text := "", fmt.Sprint("Topic ", topic, strings.Repeat(" and so on", 4000))
	for turn := range turns {
		question := `{"role": "user", "content": [{"type": "text", "text": "` + text + `"`
		n.fetch(http.MethodPost, "/anthropic/v1/messages", `{"model": "claude", "max_tokens": 50, "stream": true, "messages": [`+
			earlier+question+`, "cache_control": {"type": "ephemeral"}}]}]}`)
		earlier += question + `}]}, {"role": "assistant", "content": "Go on."}, `
		text = fmt.Sprint("Turn ", turn, strings.Repeat(" and so on", 40))
	}
}

// sumOfCalls adds up the reservations one by one, apart from the sums that the node keeps.
func (n *node) sumOfCalls() (outcomes map[wire.Prediction]int64, rewritten int64) {
	page, err := n.client.Reservations(n.t.Context(), client.ReservationQuery{})
	must(n.t, err)
	outcomes = map[wire.Prediction]int64{}
	for _, call := range page.Reservations {
		outcomes[call.Usage.Prediction]++
		rewritten += call.Usage.RewrittenTokens
	}
	return outcomes, rewritten
}

func TestEveryViewShowsWhatTheProvidersCacheDid(t *testing.T) {
	const conversations, turns, calls = 4, 15, 60
	mock := mockprovider.New(mockprovider.Config{
		Dialect: mockprovider.Anthropic, Caching: &mockprovider.Caching{EvictEarly: 0.2, Seed: 1},
	})
	provider := httptest.NewServer(mockprovider.Handler(mock))
	defer provider.Close()
	policy := strings.Replace(cachePolicy, "itpm: 10M", "tpd: 10M", 1) + "    api_key_env: KEY\n    base_url: " + provider.URL
	decisions := filepath.Join(t.TempDir(), "decisions")
	n := startNodeWith(t, map[string]string{"KEY": "mock"},
		"--data-dir", t.TempDir(), "--policy", writeFile(t, policy), "--decision-log", decisions)
	n.awaitLog("policy in force")
	for topic := range conversations {
		n.converse(topic, turns)
	}
	n.eventually(fmt.Sprint("TOTAL ", calls), "usage")

	bill := mock.Bill()
	outcomes, rewritten := n.sumOfCalls()
	right := outcomes[wire.RightWarm] + outcomes[wire.RightCold]
	// All writes are rewrites, but for each conversation's opening and each turn's own hundred tokens.
	if most := bill.CacheWrite - conversations*10_000; rewritten < most*8/10 || rewritten > most || outcomes[wire.WrongWarm] == 0 {
		t.Fatalf("the calls have %v and %d rewritten tokens, and the bill is %+v", outcomes, rewritten, bill)
	}
	hitRate, rewriteShare := float64(bill.Cached)/float64(bill.Input), float64(rewritten)/float64(bill.Input-bill.Cached)
	rates := human.Percent(hitRate) + " " + human.Percent(float64(right)/calls)
	figures := fmt.Sprintf("%s %s (%s)", rates, human.Count(rewritten), human.Percent(rewriteShare))
	saving := "cache_ttl: 1h would save up to " + human.Percent(rewriteShare)

	wantText(t, n.prints("usage"), figures, "Hint for target claude: "+saving)
	wantText(t, n.prints("usage", "--csv"), fmt.Sprintf(",%.4f,%d,%d,%d,%.4f", hitRate, calls, right, rewritten, rewriteShare))
	wantText(t, n.prints("top", "--once"), "claude "+rates+" "+human.Percent(rewriteShare)+" "+saving)
	wantText(t, n.prints("explain", "--agent", "a", "--route", "claude", "--input-tokens", "9000", "--cached-input-tokens", "8000"),
		"claude 8,000 "+figures, "Hint for target claude: "+saving, "claude tpd 1,000")
	wantText(t, n.fetch(http.MethodGet, "/metrics", ""),
		fmt.Sprintf(`quorate_cache_read_tokens_total{target="claude"} %v`, float64(bill.Cached)),
		fmt.Sprintf(`quorate_cache_write_tokens_total{target="claude"} %v`, float64(bill.CacheWrite)),
		fmt.Sprintf(`quorate_cache_rewritten_tokens_total{target="claude"} %v`, float64(rewritten)),
		fmt.Sprintf(`quorate_cache_predictions_total{outcome="wrong_warm",target="claude"} %d`, outcomes[wire.WrongWarm]),
		fmt.Sprintf(`quorate_cache_ttl_saving_ratio{target="claude"} %v`, rewriteShare))

	// The agent's band is all that the limit has counted, which leaves the cache reads out.
	bands := decode[wire.Overview](t, n.prints("top", "--json")).Pools.Items[0].Limits[0].Bands
	if want := float64(bill.Input - bill.Cached + bill.Output); len(bands) != 1 || bands[0].Values[len(bands[0].Values)-1] != want {
		t.Errorf("the bands are %+v; want one that ends at %v", bands, want)
	}

	n.prints("policy", "apply", writeFile(t, policy+"\n    cache_ttl: 1h"))
	if text := n.prints("usage") + n.prints("top", "--once"); strings.Contains(text, "cache_ttl") {
		t.Errorf("the hint outlasts its advice:\n%s", text)
	}
	n.stop()
	wantText(t, readFile(t, decisions), `"expected_cached_tokens":`, `"cached_input_tokens":`, `"rewritten_tokens":`, `"prediction":"wrong_warm"`)
}
