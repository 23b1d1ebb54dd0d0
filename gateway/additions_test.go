package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/mock"
)

// picky stands before an upstream, and refuses the requests that have some members.
type picky struct {
	*upstream
	refusals atomic.Int64
}

// refusing takes pairs of a member's path and the error for a request that has it.
func refusing(t *testing.T, dialect mock.Dialect, status int, pathsAndErrors ...string) *picky {
	p := &picky{upstream: listen(t, dialect, mock.Script{Input: 12, Output: 40})}
	served := mock.Handler(p.Provider)
	p.url = serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for i := 0; i < len(pathsAndErrors); i += 2 {
			if gjson.GetBytes(body, pathsAndErrors[i]).Exists() {
				p.refusals.Add(1)
				w.WriteHeader(status)
				fmt.Fprintf(w, `{"error":{"message":%q}}`, pathsAndErrors[i+1])
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		served.ServeHTTP(w, r)
	})
	return p
}

func TestAServerThatRefusesWhatTheGatewayAddsIsServed(t *testing.T) {
	const noOptions, capped = "Unknown parameter: 'stream_options'", "max_output_tokens: 100"
	options := refusing(t, mock.Compatible, 422, "stream_options", noOptions)
	old := refusing(t, mock.OpenAI, 400, "stream_options", noOptions,
		"max_completion_tokens", "Unrecognized request argument supplied: max_completion_tokens")
	reasoning := refusing(t, mock.Compatible, 400,
		"max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
	small := refusing(t, mock.Compatible, 400, "max_tokens", "'max_tokens' or 'max_completion_tokens' is too large")
	quoting := refusing(t, mock.Compatible, 400, "colour", "no colour goes with stream_options")
	brief := refusing(t, mock.Anthropic, 400, "cache_control.ttl", "cache_control.ttl: Extra inputs are not permitted")
	r := open(t, targets(options.target("a", "limits: {usd_per_day: 10}"), listen(t, mock.OpenAI).target("b"),
		old.target("old", capped), reasoning.target("reasoning", capped), small.target("small", capped),
		quoting.target("quoting"), brief.target("brief", "cache_ttl: 1h"))+aThenB)

	for range 3 {
		contains(t, r.ok(chatURL, chat("smart", streamed)).body, "[DONE]")
		if charged, billed := int64(r.last().Usage.Cost), options.last().Bill.NanoDollars; charged < billed || billed == 0 {
			t.Errorf("a stream without its usage was charged %d, and billed %d", charged, billed)
		}
	}
	equal(t, options.refusals.Load(), 1)
	equal(t, r.history(), "a:ok a:ok a:ok")
	equal(t, r.post(chatURL, chat("a", streamed+`,"stream_options":{"include_usage":true}`)).status, 422)
	equal(t, options.refusals.Load(), 2)

	for range 2 {
		r.ok(chatURL, chat("old", streamed))
		equal(t, gjson.GetBytes(old.last().Request.Body, "max_tokens").Int(), 100)
		r.ok(chatURL, chat("reasoning", ""))
		equal(t, gjson.GetBytes(reasoning.last().Request.Body, "max_completion_tokens").Int(), 100)
		long := strings.Replace(chat("brief", `,"max_tokens":50,"cache_control":{"type":"ephemeral"}`),
			prompt, strings.Repeat("word ", 3000), 1)
		r.ok(messagesURL, long)
	}
	equal(t, [3]int64{old.refusals.Load(), reasoning.refusals.Load(), brief.refusals.Load()}, [3]int64{2, 1, 1})

	// A limit whose value is refused is not sent under a name that the server might ignore.
	equal(t, r.post(chatURL, chat("small", "")).status, http.StatusBadRequest)
	equal(t, small.refusals.Load(), 1)

	// An error that only mentions the member does not stop the gateway from asking for other calls' usage.
	equal(t, r.post(chatURL, chat("quoting", streamed+`,"colour":1`)).status, http.StatusBadRequest)
	equal(t, r.post(chatURL, chat("quoting", streamed+`,"colour":"stream_options"`)).status, http.StatusBadRequest)
	equal(t, quoting.refusals.Load(), 3) // The call that has the word itself is not sent again.
	r.ok(chatURL, chat("quoting", streamed))
	contains(t, string(quoting.last().Request.Body), "include_usage")
}

func TestAServerIsTriedAfreshAfterADay(t *testing.T) {
	q, s, at := newQuirks(), server{model: "m"}, time.Unix(0, 0)
	q.remember(s, provider.UsageOption, at)
	q.remember(s, provider.TierOption, at)
	equal(t, q.refusedBy(s, at.Add(quirkLifetime-1)), provider.UsageOption|provider.TierOption)
	equal(t, q.refusedBy(s, at.Add(quirkLifetime)), 0)
	equal(t, q.refusedBy(server{model: "other"}, at), 0)
}

func TestOnlyAServerWithoutTiersIsSparedTheStandardOne(t *testing.T) {
	for message, want := range map[string]provider.Additions{
		"Unrecognized request argument supplied: service_tier":   provider.TierOption,
		"service_tier 'default' is not allowed for this project": 0,
		"Unknown parameter: max_tool_calls":                      0,
	} {
		equal(t, provider.RefusedAdditions([]string{"service_tier", "max_tool_calls"}, []byte(message)), want)
		equal(t, provider.RefusedAdditions([]string{"model"}, []byte(message)), 0)
	}
}
