package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

func TestARefusalSaysWhyAndWhenToRetry(t *testing.T) {
	t.Parallel()
	const pool = "pools: [hourly]"
	r := open(t, "pools: {hourly: {rules: plain, limits: {rph: 1}}}\n"+targets(
		listen(t, mock.OpenAI).target("a", pool), listen(t, mock.Anthropic).target("b", pool),
		listen(t, mock.Gemini).target("c", pool)))
	r.ok(chatURL, chat("a", ""))

	a := r.post(chatURL, chat("a", ""))
	r.expectRefusal(a, http.StatusTooManyRequests, "rate_limited", "hourly")
	seconds, _ := strconv.Atoi(a.header.Get("Retry-After"))
	equal(t, seconds > 3500 && seconds <= 3700, true)
	equal(t, a.header.Get("X-Should-Retry"), "false")
	r.expectRefusal(r.send(ask{api: "embeddings", route: "b"}), http.StatusNotFound, "not_found", "does not translate")
}

func TestBadInputGetsAClearErrorAndReachesNobody(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("a")))
	for words, bodies := range map[string][]string{
		"not a JSON object": {"", "[]", `{"model":"a"`, chat("a", "") + "{}", `{"x":` + strings.Repeat("[", 1<<20)},
		"model is missing":  {"{}", `{"model":7}`, chat("..", "")},
		"at most 128 bytes": {chat(strings.Repeat("a", 999), "")},
		"twice": {
			chat("a", `,"mod\u0065l":"other"`), chat("a", `,"n":1,"N":99`), chat("a", `,"models":[],"models":["big"]`),
			chat("a", streamed+`,"stream_options":{"include_usage":true,"include_usage":false}`),
		},
	} {
		for _, body := range bodies {
			r.expectRefusal(r.post(chatURL, body), http.StatusBadRequest, "invalid", words)
		}
	}
	for words, headers := range map[string][]string{
		"whole number":     {"Quorate-Wait-Ms", "soon"},
		"from 1":           {"Quorate-Max-Tier", "0"},
		"not known":        {"Quorate-Agnet", "x"},
		"given twice":      {"Quorate-Run", "1", "Quorate-Run", "2"},
		"priority must be": {"Quorate-Priority", "urgent"},
		"uncompressed":     {"Content-Encoding", "br"},
		"id must be":       {"Quorate-Reservation", "?"},
	} {
		r.expectRefusal(r.post(chatURL, chat("a", ""), headers...), http.StatusBadRequest, "invalid", words)
	}
	r.expectRefusal(r.post(chatURL, chat("a", ""), "Sec-Fetch-Site", "cross-site"),
		http.StatusForbidden, "forbidden", "another origin")
	r.expectRefusal(r.post("/openai/v1//chat/completions", chat("a", "")),
		http.StatusNotFound, "not_found", "check the base URL")
	equal(t, u.calls()+len(r.ended()), 0)
}

func TestPathsThatAreNotMeteredPassOnlyIfThePolicySaysSo(t *testing.T) {
	t.Parallel()
	echo := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		_, _ = fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL.Path, r.Header.Get("Authorization"), r.PostForm.Encode())
	})
	r := open(t, targets(targetAt("a", "openai", echo, `unmetered: ["/files*"]`)))
	equal(t, r.ok("/openai/v1/files/1", "a=b", "Content-Type", "application/x-www-form-urlencoded").body,
		"POST /files/1 Bearer "+providerKey+" a=b")
	equal(t, r.do(http.MethodDelete, responsesURL+"/resp_1", "").body, "DELETE /responses/resp_1 Bearer "+providerKey+" ")
	equal(t, r.do(http.MethodHead, "/anthropic/api/hello", "").status, http.StatusOK)
	equal(t, r.post("/v1/reserve", "").body, "404 page not found\n") // This path is not the gateway's.

	for _, url := range []string{
		"/openai/v1/videos", "/anthropic/v1/skills", "/gemini/v1beta/models/a:predictLongRunning",
	} {
		r.expectRefusal(r.post(url, chat("a", "")), http.StatusForbidden, "unmetered", url)
	}
	r.expectRefusal(r.post("/openai/v1/files/%2e%2e/images/generations", ""), http.StatusNotFound, "not_found", "..")
	r.expectRefusal(r.post(chatURL, `{"model":"a","background":true}`),
		http.StatusForbidden, "unmetered", "background")
	r.expectRefusal(r.do(http.MethodGet, responsesURL, "", "Upgrade", "websocket"),
		http.StatusUpgradeRequired, "unmetered", "WebSockets")
	equal(t, len(r.ended()), 0)
}

func TestHeadersSayWhoCalls(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("a"), u.target("b"))+"agents: {planner: {routes: [a]}}")
	r.expectRefusal(r.post(chatURL, chat("a", "")), http.StatusForbidden, "forbidden", "default")
	r.expectRefusal(r.post(chatURL, chat("b", ""), "Quorate-Agent", "planner"),
		http.StatusForbidden, "forbidden", "planner")
	equal(t, strings.Count(r.do(http.MethodGet, "/openai/v1/models", "", "Quorate-Agent", "planner").body, `"id"`), 1)
	r.ok(chatURL, chat("a", `,"max_tokens":9,"n":2`), "Quorate-Agent", "planner", "Quorate-Run", "run-1")
	c := r.last()
	equal(t, c.Agent+" "+c.Run+u.last().Request.Header.Get("Quorate-Agent"), "planner run-1")
	equal(t, c.Estimate, quota.Estimate{InputTokens: c.Estimate.InputTokens, OutputTokens: 18, MaxOutputTokens: 18})
}
