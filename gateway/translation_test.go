package gateway

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

var callerAPIs = []string{"messages", "chat", "responses"}

// replyShapes say, for each caller's API, where a whole reply has its text and its output tokens, what the last event
// of a stream has, and what only an error event has.
var replyShapes = map[string]struct{ text, output, last, errorEvent string }{
	"messages": {`content.#(type=="text").text`, "usage.output_tokens", "message_stop", "event: error"},
	"chat":     {"choices.0.message.content", "usage.completion_tokens", "data: [DONE]", `data: {"error":`},
	"responses": {
		`output.#(type=="message").content.0.text`, "usage.output_tokens", "response.completed", "response.failed",
	},
}

// vendors is a node with a strict server of each API. Each is a target by the name of its API, and again with a budget.
type vendors struct {
	*fixture
	servers map[string]*upstream
}

func openVendors(t *testing.T, configure func(model string) mock.Config, more string) vendors {
	v := vendors{servers: map[string]*upstream{}}
	var lines []string
	for api, model := range listedModels {
		config := configure(model)
		config.Strict = true
		v.servers[api] = listenAs(t, config)
		keys := []string{"breaker: false"}
		if config.Dialect == mock.OpenAI {
			keys = append(keys, "api: "+api)
		}
		lines = append(lines, v.servers[api].listed(api, keys...))
		lines = append(lines, v.servers[api].listed(api+"-budget", append(keys, budgetOf(0.1))...))
	}
	v.fixture = openWith(t, 1, Config{}, targets(lines...)+more)
	return v
}

func (v vendors) billed() (total quota.Money) {
	for _, server := range v.servers {
		total += server.billed()
	}
	return total
}

// eachPair runs a test for each caller's API, with each other API as its target.
func (v vendors) eachPair(t *testing.T, test func(t *testing.T, from, to string)) {
	for _, from := range callerAPIs {
		for to := range v.servers {
			if from != to {
				t.Run(from+" to "+to, func(t *testing.T) { test(t, from, to) })
			}
		}
	}
}

func TestEachPairOfAPIsIsAnsweredAndChargedItsBill(t *testing.T) {
	t.Parallel()
	v := openVendors(t, mock.Listed, "")
	v.eachPair(t, func(t *testing.T, from, to string) {
		for seed, stream := range []bool{false, true} {
			s := mock.Script{Text: "Quince", Input: 3000, Cached: 1200, Output: 20, Gzip: true, SplitSeed: uint64(seed + 1)}
			url, body := ask{api: from, route: to, limit: 2000, stream: stream}.request()
			got := v.ok(url+"?beta=true", body, append(script(s), "Accept-Encoding", "gzip", "Anthropic-Beta", "x",
				"Openai-Beta", "x", "Azureml-Model-Deployment", "x", "Traceparent", "00-1")...)
			equal(t, got.header.Get(modelHeader), listedModels[to])
			contains(t, got.body, listedModels[to])
			if stream {
				contains(t, got.body, replyShapes[from].last)
			} else {
				equal(t, gjson.Get(got.body, replyShapes[from].text).Str, "Quince")
				equal(t, gjson.Get(got.body, replyShapes[from].output).Int(), 20)
			}

			charged, sent := v.last(), v.servers[to].last()
			equal(t, charged.Usage.Cost, quota.Money(sent.Bill.NanoDollars))
			equal(t, charged.Usage.CachedInputTokens, 1200)
			contains(t, string(sent.Request.Body), prompt)
			equal(t, strings.Contains(sent.Request.Query, "beta"), false)
			header := sent.Request.Header
			equal(t, header.Get("Anthropic-Beta")+header.Get("Openai-Beta")+header.Get("Azureml-Model-Deployment"), "")
			equal(t, header.Get("Anthropic-Version") != "", to == "messages")
			equal(t, header.Get("Traceparent"), "00-1")
		}
	})
	equal(t, v.spent(), v.billed())
}

func TestATranslatedCallFailsInItsCallersAPI(t *testing.T) {
	t.Parallel()
	v := openVendors(t, mock.Listed, "")
	v.eachPair(t, func(t *testing.T, from, to string) {
		refused := v.send(ask{api: from, route: to, limit: 100}, script(mock.Script{Fail: mock.TooLong})...)
		equal(t, refused.status, http.StatusBadRequest)
		if from == "messages" {
			equal(t, gjson.Get(refused.body, "error.type").Str, "invalid_request_error")
			contains(t, refused.body, "prompt is too long")
		} else {
			equal(t, gjson.Get(refused.body, "error.code").Str, "context_length_exceeded")
		}

		for _, s := range []mock.Script{{Cut: true}, {EndEarly: true}, {ErrorEvent: mock.ServerError}} {
			s.After = 2
			calls := v.servers[to].calls()
			broken := v.send(ask{api: from, route: to, limit: 100, stream: true}, script(s)...)
			check(t, broken.err)
			equal(t, strings.Count(broken.body, replyShapes[from].errorEvent) > 0, true)
			equal(t, strings.Contains(broken.body, replyShapes[from].last), false)
			equal(t, v.last().Usage.Failure != "", true)
			eventually(t, "the mock has seen one call", func() bool { return v.servers[to].calls() == calls+1 })
		}
	})
}

func TestABudgetIsACeilingForTranslatedCalls(t *testing.T) {
	t.Parallel()
	v := openVendors(t, greedy, "")
	for to, request := range map[string]ask{
		"messages":  {api: "chat"}, // Its translation must choose an output limit.
		"chat":      {api: "responses", stream: true},
		"responses": {api: "messages", limit: 30_000},
		"gemini":    {api: "messages", limit: 30_000, stream: true},
	} {
		request.route = to + "-budget"
		got, charged := v.served(request)
		between(t, charged.Usage.Cost, dollars(0.08), dollars(0.1))
		equal(t, got.header.Get(maxOutputHeader), gjson.GetBytes(v.servers[to].last().Request.Body, limitPaths[to]).Raw)
	}
	equal(t, v.spent(), v.billed())
}

func TestARouteFallsBackAcrossAPIs(t *testing.T) {
	t.Parallel()
	v := openVendors(t, mock.Listed, `routes:
  down: {tiers: [[messages], [gemini], [chat]]}
  level: {tiers: [[chat, responses, messages]]}
  foreign: {tiers: [[gemini], [chat]]}
agents:
  default: {}
  strict: {routes: [foreign]}
`)
	for _, api := range callerAPIs {
		got, _ := v.served(ask{api: api, route: "level", limit: 100})
		equal(t, got.header.Get(targetHeader), api)
	}

	// A call of the target's own API passes byte for byte, whatever else its route has.
	body := chat("down", `,"max_tokens" : 99,"metadata":{"user_id":"\u00e9"}`+streamed)
	got := v.ok(messagesURL, body)
	v.ended()
	sent := v.servers["messages"].last()
	equal(t, string(sent.Request.Body), strings.Replace(body, `"down"`, `"`+mock.Sonnet46+`"`, 1))
	equal(t, got.body+got.header.Get(omittedHeader), string(sent.Reply.Body))

	search := object{"tools": []object{{"type": "web_search_20250305", "name": "web_search"}}}
	refused := v.send(ask{api: "messages", route: "foreign", limit: 100, more: search})
	v.expectRefusal(refused, http.StatusBadRequest, "invalid", `target \"gemini\" cannot take `)
	contains(t, refused.body, `target \"chat\" cannot take `)
	stored := ask{api: "responses", route: "foreign", more: object{"previous_response_id": "resp_1"}}
	v.expectRefusal(v.send(stored), http.StatusBadRequest, "invalid", "chat")
	v.expectRefusal(v.post(responsesURL+"/compact", `{"model":"chat"}`), http.StatusBadRequest, "invalid", "compact")
	v.expectRefusal(v.send(ask{api: "gemini", route: "chat"}), http.StatusNotFound, "not_found", "gemini format")

	strict := []string{"Quorate-Agent", "strict"}
	v.served(ask{api: "messages", route: "foreign", limit: 100}, strict...)
	other := ask{api: "messages", route: "foreign", limit: 100, more: object{"fallbacks": []object{{"model": "big"}}}}
	v.expectRefusal(v.send(other, strict...), http.StatusForbidden, "forbidden", "another model")
	equal(t, gjson.Get(v.do(http.MethodGet, "/anthropic/v1/models", "", strict...).body, "data.#.id").Raw, `["foreign"]`)

	counted := v.ok(messagesURL+"/count_tokens", chat("foreign", ""))
	equal(t, counted.header.Get(estimatedHeader), "true")
	if n := gjson.Get(counted.body, "input_tokens").Int(); n < 5 || n > 30 {
		t.Errorf("got %s for a prompt of five words", counted.body)
	}
	equal(t, v.ok(messagesURL+"/count_tokens", chat("down", "")).header.Get(targetHeader), "messages")
	contains(t, v.ok(responsesURL+"/input_tokens", `{"model":"chat","input":"hi"}`).body, "response.input_tokens")

	v.servers["messages"].SetOutage(mock.Overloaded)
	v.servers["gemini"].SetOutage(mock.ServerError)
	got = v.ok(messagesURL, body)
	equal(t, got.header.Get(targetHeader), "chat")
	contains(t, got.header.Get(omittedHeader), "metadata")
	contains(t, got.body, "message_stop")
	contains(t, v.history(), "messages:error_reply gemini:error_reply chat:ok")
	equal(t, v.spent(), v.billed())
}

func TestAResponseThatMayBeContinuedIsNotTranslatedIfItsRouteCanStoreIt(t *testing.T) {
	t.Parallel()
	v := openVendors(t, mock.Listed, "routes: {mixed: {tiers: [[messages], [responses]]}}\n")
	const url, start = "/openai/v1/responses", `{"model":"mixed","max_output_tokens":100,"input":"Hi"`
	first := v.ok(url, start+`}`)
	equal(t, first.header.Get(targetHeader), "responses")
	second := v.ok(url, start+`,"previous_response_id":`+gjson.Get(first.body, "id").Raw+`}`)
	equal(t, second.header.Get(targetHeader), "responses")
	equal(t, v.ok(url, start+`,"store":false}`).header.Get(targetHeader), "messages")
}

func TestATranslatedCallTakesOverAReservationAndWaitsItsTurn(t *testing.T) {
	t.Parallel()
	claude, gpt := listenAs(t, greedy(mock.Sonnet46)), listenAs(t, mock.Listed(mock.GPT41))
	r := open(t, targets(claude.listed("a", oneSlot), gpt.listed("b")))
	request := &quota.Request{Agent: "default", Route: "a", InputTokens: new(int64(100)), OutputTokens: 5000}
	made := r.submit(quota.Op{Verb: quota.Reserve, Request: request})

	stored := ask{api: "responses", route: "b", more: object{"previous_response_id": "resp_1"}}
	r.expectRefusal(r.send(stored, reservationHeader, made.ID), http.StatusBadRequest, "invalid", "cannot take")

	queued := make(chan answer)
	go func() { queued <- r.send(ask{api: "responses", route: "a", limit: 50}) }()
	eventually(t, "a call waits", func() bool { return r.queued() == 1 })
	got := r.send(ask{api: "chat", route: "b"}, reservationHeader, made.ID)
	equal(t, got.header.Get(reservationHeader)+" "+got.header.Get(maxOutputHeader), made.ID+" 5000")
	equal(t, gjson.Get(got.body, "usage.completion_tokens").Int(), 5000)
	equal(t, gjson.Get((<-queued).body, "usage.output_tokens").Int(), 50)
	equal(t, r.spent(), claude.billed())
}

func TestAWaitingCallFollowsAChangeOfItsTargetsAPI(t *testing.T) {
	t.Parallel()
	config := mock.Listed(mock.GPT41)
	config.ChatOnly = true
	u := listenAs(t, config)
	r := open(t, targets(u.listed("a", oneSlot)))
	holder := r.submit(quota.Op{Verb: quota.Reserve, Request: &quota.Request{Agent: "other", Route: "a"}})
	queued := make(chan answer)
	go func() { queued <- r.send(ask{api: "responses", route: "a"}) }()
	eventually(t, "a call waits", func() bool { return r.queued() == 1 })

	file, err := policy.Parse("test.yaml", []byte(targets(u.listed("a", oneSlot, "api: chat"))))
	check(t, err)
	_, err = r.nodes[0].Policies.Set(t.Context(), file, node.PolicyEdit{})
	check(t, err)
	r.submit(quota.Op{Verb: quota.Release, ID: holder.ID})
	equal(t, gjson.Get((<-queued).body, "status").Str, "completed")
	equal(t, r.history(), "a:released a:released a:ok")
	equal(t, u.calls(), 1)
}

func TestASilentTranslatedStreamIsPingedAndOutlivesItsCallerUnderABudget(t *testing.T) {
	t.Parallel()
	cfg := patient
	cfg.PingInterval = 5 * time.Millisecond
	u := listenAs(t, mock.Listed(mock.GeminiPro), mock.Script{Stall: true, After: 1})
	r := openWith(t, 1, cfg, targets(u.listed("a", budgetOf(1))))
	request := ask{api: "messages", route: "a", limit: 100, stream: true}
	url, body := request.request()
	response := r.begin(http.MethodPost, url, body)
	defer response.Body.Close()
	reply := bufio.NewReader(response.Body)
	eventually(t, "the stream has begun", func() bool { return shows("content_block_delta")(reply) })
	for range 2 {
		eventually(t, "a ping has come", func() bool { return shows("event: ping")(reply) })
	}
	eventually(t, "the provider has stalled", func() bool { return u.stalls(nil) })
	u.Release()
	rest, err := io.ReadAll(reply)
	check(t, err)
	contains(t, string(rest), "message_stop")

	r.hangUpWhen(request, func(reply *bufio.Reader) bool { return shows("event: ping")(reply) && u.stalls(nil) })
	u.Release()
	equal(t, r.spent(), u.billed())
	equal(t, r.history(), "a:ok a:ok")
}

func TestAReplyThatIsTooLongToTranslateGoesToNobody(t *testing.T) {
	t.Parallel()
	long := `{"choices":[{"message":{"content":"` + strings.Repeat("x", maxHeldObject) + `"},"finish_reason":"stop"}]}`
	url := serveWith(t, canned{contentType: "application/json", body: long}.ServeHTTP)
	r := open(t, targets(targetAt("a", "openai-compatible", url)))
	got := r.send(ask{api: "messages", route: "a", limit: 100})
	r.expectRefusal(got, http.StatusBadGateway, "upstream_failed", "cannot be translated: it is too long")
	equal(t, r.history(), "a:connection")
}
