package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

// These tests call providers that write and bill all that a request allows. No policy has a price.

// longText has about 30,000 tokens.
var longText = strings.Repeat("the ", 30_000)

// exhaust sends a request from several callers at once, until each is refused for the budget. It returns how many
// calls were served.
func (r *fixture) exhaust(a ask, callers int) (served int) {
	r.Helper()
	var mu sync.Mutex
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for got := r.send(a); got.header.Get(errorHeader) != "budget_exhausted"; got = r.send(a) {
				if got.status != http.StatusOK {
					r.Errorf("got %d %.500s", got.status, got.body)
					return
				}
				mu.Lock()
				served++
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return served
}

func TestCallsWithoutALimitSpendABudgetAndNeverPassIt(t *testing.T) {
	forEachAPI(t, func(t *testing.T, api string) {
		for _, stream := range []bool{false, true} {
			u := listenAs(t, greedy(listedModels[api]))
			r := open(t, targets(u.listed("a", budgetOf(10))))
			request := ask{api: api, route: "a", stream: stream}
			if api == "messages" {
				request.limit = 128_000 // Anthropic needs a limit, and this is the model's.
			}
			r.exhaust(request, 40)
			between(t, u.billed(), dollars(9.95), dollars(10))
			equal(t, r.spent(), u.billed())
		}
	})
}

func TestNoFeatureOfARequestTakesTheBillPastTheBudget(t *testing.T) {
	t.Parallel()
	cached := func(ttl string) object {
		control := object{"type": "ephemeral", "ttl": ttl}
		return object{"system": []object{{"type": "text", "text": longText, "cache_control": control}}}
	}
	claudeSearch := object{"tools": []object{{"type": "web_search_20250305", "name": "web_search"}}}
	for name, c := range map[string]struct {
		model   string
		request ask
		budget  float64
		policy  string
	}{
		"cache writes for an hour":   {model: mock.Sonnet46, request: ask{api: "messages", more: cached("1h")}, budget: 2},
		"cache writes for 5 minutes": {model: mock.Sonnet46, request: ask{api: "messages", more: cached("5m")}, budget: 2},
		"caches that the policy extends": {
			model: mock.Sonnet46, request: ask{api: "messages", more: cached("5m")}, budget: 2, policy: "cache_ttl: 1h",
		},
		"cache writes unasked": {model: mock.GPTTerra, request: ask{api: "chat", text: longText}, budget: 2},
		"cache writes for 12 hours": {
			model: mock.GPTTerra, budget: 2,
			request: ask{api: "responses", text: longText, more: object{"prompt_cache_options": object{"ttl": "12h"}}},
		},
		"fast mode with a denser tokenizer": {
			model: mock.Opus5, request: ask{api: "messages", text: longText, more: object{"speed": "fast"}}, budget: 3,
		},
		"the priority tier": {
			model: mock.GPT41, request: ask{api: "chat", text: longText, more: object{"service_tier": "priority"}}, budget: 1,
		},
		"a long context": {
			model: mock.GeminiPro, request: ask{api: "gemini", text: strings.Repeat(longText, 7)}, budget: 3,
		},
		"Claude's search": {model: mock.Sonnet46, request: ask{api: "messages", more: claudeSearch}, budget: 10},
		"OpenAI's search": {
			model: mock.GPT41, budget: 10,
			request: ask{api: "responses", more: object{"tools": []object{{"type": "web_search"}}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := listenAs(t, greedy(c.model))
			r := open(t, targets(u.listed("a", strings.TrimSuffix(budgetOf(c.budget)+", "+c.policy, ", "))))
			c.request.route, c.request.limit = "a", 1000
			equal(t, r.exhaust(c.request, 8) > 0, true)
			between(t, u.billed(), 1, dollars(c.budget))
			equal(t, r.spent(), u.billed())
			for _, call := range r.ended() {
				between(t, call.Usage.Cost, 1, call.Ceiling)
			}
		})
	}
}

func TestToolsAreBoundedOnlyUnderABudget(t *testing.T) {
	t.Parallel()
	u := listenAs(t, mock.Listed(mock.Sonnet46))
	r := open(t, targets(u.listed("free"), u.listed("budgeted", budgetOf(100))))
	search := object{"tools": []object{{"type": "web_search_20250305", "name": "web_search"}}}
	for route, isBounded := range map[string]bool{"free": false, "budgeted": true} {
		r.served(ask{api: "messages", route: route, limit: 100, more: search})
		equal(t, gjson.GetBytes(u.last().Request.Body, "tools.0.max_uses").Exists(), isBounded)
	}
}

func TestASmallBudgetLimitsToolsToOneUseInsteadOfRefusingThem(t *testing.T) {
	t.Parallel()
	for api, c := range map[string]struct{ tool, member string }{
		"messages":  {"web_search_20250305", "tools.0.max_uses"},
		"responses": {"web_search", "max_tool_calls"},
	} {
		u := listenAs(t, mock.Listed(listedModels[api]))
		r := open(t, targets(u.listed("small", budgetOf(0.4))))
		search := object{"tools": []object{{"type": c.tool, "name": "web_search"}}}
		got := r.send(ask{api: api, route: "small", limit: 4000, more: search})
		equal(t, gjson.GetBytes(u.last().Request.Body, c.member).Int(), 1)
		equal(t, got.status, http.StatusOK)
		equal(t, got.header.Get(maxToolUsesHeader), "1")
		if u.billed() > quota.Dollar*4/10 {
			t.Errorf("%s was billed $%v", api, u.billed())
		}
	}
}

func TestAHoldGoesByTheModelsOfARouteAndNotByItsName(t *testing.T) {
	t.Parallel()
	u := listenAs(t, mock.Listed(mock.GPT41))
	const price = "price: {input: 1, output: 1}, limits: {usd_per_month: 0.02}"
	r := open(t, targets(
		listedAt("plain", "openai", u.model, u.url, price),
		listedAt("online", "openai", u.model+":online", u.url, price),
	))
	r.served(ask{api: "chat", route: "plain", limit: 100})
	// Three searches alone would cost $0.03.
	equal(t, r.send(ask{api: "chat", route: "online", limit: 100}).header.Get(errorHeader), "never_fits")
}

func TestAnImmediateFollowUpDoesNotHoldTheContextWindow(t *testing.T) {
	t.Parallel()
	u := listenAs(t, mock.Listed(mock.GPTTerra))
	r := open(t, targets(u.listed("small", budgetOf(1))))
	more := object{}
	for range 10 {
		got := r.send(ask{api: "responses", route: "small", limit: 100, more: more})
		equal(t, got.status, http.StatusOK)
		more = object{"previous_response_id": gjson.Get(got.body, "id").Str}
	}
}

// withFile returns the members of a request whose prompt is a file that the provider has stored.
func withFile(api string) object {
	message := func(part object) []object { return []object{{"role": "user", "content": []object{part}}} }
	source := object{"type": "file", "file_id": "file_1"}
	return map[string]object{
		"chat":      {"messages": message(object{"type": "file", "file": object{"file_id": "file-1"}})},
		"responses": {"input": message(object{"type": "input_file", "file_id": "file-1"})},
		"messages":  {"messages": message(object{"type": "document", "source": source})},
		"gemini":    {"contents": []object{{"parts": []object{{"fileData": object{"fileUri": "files/1"}}}}}},
	}[api]
}

func TestAStoredFileIsHeldAtTheContextWindow(t *testing.T) {
	forEachAPI(t, func(t *testing.T, api string) {
		u := listenAs(t, greedy(listedModels[api]))
		r := open(t, targets(u.listed("small", budgetOf(1)), u.listed("large", budgetOf(25))))
		request := ask{api: api, route: "small", limit: 1000, more: withFile(api)}
		refused := r.send(request)
		contains(t, refused.body, "send the content itself")
		equal(t, u.calls(), 0)

		request.route = "large"
		_, first := r.served(request)
		equal(t, first.Usage.InputTokens > 600_000, true)
		between(t, first.Usage.Cost, 1, first.Ceiling)
		r.exhaust(request, 4)
		between(t, u.billed(), dollars(12), dollars(25))
		equal(t, r.spent(), u.billed())
	})
}

func TestAnAnswerThatTheBudgetCanPayForIsWhole(t *testing.T) {
	forEachAPI(t, func(t *testing.T, api string) {
		for _, limit := range []int64{0, 32_000} {
			if api == "messages" && limit == 0 {
				continue
			}
			config := mock.Listed(listedModels[api])
			u := listenAs(t, config, mock.Script{Output: 6000})
			r := open(t, targets(u.listed("a", budgetOf(0.2))))
			got, charged := r.served(ask{api: api, route: "a", limit: limit})
			equal(t, charged.Usage.OutputTokens, 6000)
			equal(t, charged.Usage.Cost, u.billed())

			// The limit that was sent is what all of the budget buys, less the prompt and a premium that may apply.
			sent := gjson.GetBytes(u.last().Request.Body, limitPaths[api]).Int()
			equal(t, got.header.Get(maxOutputHeader), strconv.FormatInt(sent, 10))
			between(t, quota.Money(sent*config.Listing.Prices.Output/1e6), dollars(0.17), dollars(0.2))
		}
	})
}

func TestALimitThatTheBudgetCannotPayForIsLoweredInsteadOfRefused(t *testing.T) {
	t.Parallel()
	u := listenAs(t, mock.Listed(mock.Opus5), mock.Script{Output: 1})
	r := open(t, targets(u.listed("a", budgetOf(1.5)), u.listed("rich", budgetOf(15))))
	for range 3 {
		got, _ := r.served(ask{api: "messages", route: "a", limit: 64_000}, "Quorate-Wait-Ms", "0")
		sent := gjson.GetBytes(u.last().Request.Body, "max_tokens").Int()
		equal(t, sent > 50_000 && sent < 60_000 && got.header.Get(maxOutputHeader) == fmt.Sprint(sent), true)
	}
	request := ask{api: "messages", route: "rich", limit: 64_000}
	got, _ := r.served(request)
	request.route = mock.Opus5
	_, asSent := request.request()
	equal(t, string(u.last().Request.Body)+got.header.Get(maxOutputHeader), asSent)
}

func TestOtherHoldsMakeACallWaitAndNeverShortenIt(t *testing.T) {
	t.Parallel()
	u := listenAs(t, mock.Listed(mock.Opus5), mock.Script{Stall: true, After: 1}, mock.Script{})
	r := open(t, targets(u.listed("a", budgetOf(2))))
	url, body := ask{api: "messages", route: "a", limit: 64_000, stream: true}.request()
	first := r.begin(http.MethodPost, url, body)
	defer first.Body.Close()
	hurried := r.post(url, body, "Quorate-Wait-Ms", "0")
	r.expectRefusal(hurried, http.StatusTooManyRequests, "rate_limited", "usd_per_month")

	second := make(chan answer)
	go func() { second <- r.post(url, body) }()
	eventually(t, "the provider stalls", func() bool { return u.Stats().Stalled == 1 })
	u.Release()
	got := <-second
	equal(t, fmt.Sprint(got.status, got.header[maxOutputHeader]), "200 []")
}

func TestTheLimitThatIsSentIsForEachChoice(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("poor", budgetOf(0.1)), u.target("capped", "max_output_tokens: 300")))
	got := r.ok(chatURL, chat("poor", `,"n":4,"max_tokens":9000`))
	sent := gjson.GetBytes(u.last().Request.Body, "max_tokens").Int()
	equal(t, sent > 2400 && sent < 2500 && got.header.Get(maxOutputHeader) == fmt.Sprint(sent), true)

	for more, want := range map[string]string{"": "300", `,"n":2,"max_tokens":301`: "300", `,"max_tokens":300`: ""} {
		equal(t, r.ok(chatURL, chat("capped", more)).header.Get(maxOutputHeader), want)
		contains(t, string(u.last().Request.Body), `tokens":300`)
	}
}

func TestTheHeadersDescribeOnlyTheLastAttempt(t *testing.T) {
	t.Parallel()
	failing, healthy := listen(t, mock.OpenAI, mock.Script{Fail: mock.ServerError}), listen(t, mock.OpenAI)
	r := open(t, targets(failing.target("a", "max_output_tokens: 300"), healthy.target("b"))+aThenB)
	got := r.ok(chatURL, chat("smart", ""))
	equal(t, r.history(), "a:error_reply b:ok")
	equal(t, fmt.Sprint(got.header[maxOutputHeader], got.header[costHeader]), fmt.Sprintf("[] [%v]", healthy.billed()))
}

func TestARefusalSaysWhatWouldFit(t *testing.T) {
	t.Parallel()
	claude, gpt := listenAs(t, mock.Listed(mock.Sonnet45)), listenAs(t, mock.Listed(mock.GPT41))
	r := open(t, targets(claude.listed("a", budgetOf(0.01)), gpt.listed("b", budgetOf(0.1))))
	// Anthropic accepts no limit below 1,025 tokens for a call that thinks, and a compaction takes no limit at all.
	thinking := object{"thinking": object{"type": "enabled", "budget_tokens": 30_000}}
	got := r.send(ask{api: "messages", route: "a", limit: 32_000, more: thinking})
	r.expectRefusal(got, http.StatusUnprocessableEntity, "never_fits", "at most $0.01")
	contains(t, got.body, "needs $0.015")
	contains(t, r.send(ask{api: "responses/compact", route: "b"}).body, "would fit")
	equal(t, claude.calls()+gpt.calls(), 0)
}

func TestATakenOverReservationHoldsWhatItsRequestMayCost(t *testing.T) {
	t.Parallel()
	u := listenAs(t, greedy(mock.Sonnet46))
	r := open(t, targets(u.listed("a", budgetOf(1)), u.listed("b", budgetOf(0.2))))
	reserve := func(id, route string, input, output int64) *quota.Reservation {
		request := &quota.Request{Agent: "default", Route: route, InputTokens: &input, MaxOutputTokens: &output}
		return r.submit(quota.Op{Verb: quota.Reserve, ID: id, Request: request})
	}

	made := reserve("more", "a", 100, 10_000)
	_, charged := r.served(ask{api: "messages", route: "a", limit: 12_000}, reservationHeader, "more")
	equal(t, charged.ID, "more")
	between(t, charged.Usage.Cost, made.Ceiling+1, charged.Ceiling)

	reserve("file", "a", 100_000, 100)
	calls := u.calls()
	got := r.send(ask{api: "messages", route: "a", limit: 100, more: withFile("messages")}, reservationHeader, "file")
	contains(t, got.body, "send the content itself")
	equal(t, u.calls(), calls)
	r.submit(quota.Op{Verb: quota.Release, ID: "file"})

	reserve("short", "b", 100, 12_000)
	got, charged = r.served(ask{api: "messages", route: "b", limit: 15_000}, reservationHeader, "short")
	equal(t, charged.ID+" "+got.header.Get(maxOutputHeader), fmt.Sprint("short ", charged.Usage.OutputTokens))
	between(t, charged.Usage.Cost, dollars(0.19), dollars(0.2))
	equal(t, r.spent(), u.billed())
}

func TestAReserveWithoutAnOutputCountHoldsTheModelsLimit(t *testing.T) {
	t.Parallel()
	r := open(t, targets(listenAs(t, mock.Listed(mock.GPT41)).listed("a", budgetOf(1))))
	request := &quota.Request{Agent: "default", Route: "a", InputTokens: new(int64(100))}
	equal(t, r.submit(quota.Op{Verb: quota.Reserve, Request: request}).Ceiling, dollars(100*2e-6+32_768*8e-6))
}

func TestALedgerOfVersion1GivesALimitOnlyToARequestWithoutOne(t *testing.T) {
	for _, c := range []struct {
		hasLimit bool
		held     quota.Estimate
		want     int64
	}{
		{false, quota.Estimate{MaxOutputTokens: 4096, OpenEnded: true}, 0},
		{false, quota.Estimate{MaxOutputTokens: 900}, 900},
		{true, quota.Estimate{MaxOutputTokens: 900}, 0}, // A caller's own reservation may hold less than its request.
	} {
		m := &meteredCall{sent: &quota.Request{
			Gateway: &quota.GatewayRequest{OpenEnded: !c.hasLimit}, Bounds: &billing.Bounds{Adjustable: true},
		}}
		equal(t, m.imposedLimit(c.held), c.want)
	}
}
