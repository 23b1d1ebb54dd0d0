package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

const (
	labelsHeader = wire.LabelsHeader
	// customers covers every agent but ops.
	customers = "agents: {default: {}, ops: {}}\n" +
		"budgets: {customer: {agents: [default], from: user, limits: {usd: 1}}}\n"
)

func labelsOf(c quota.Reservation) string { return fmt.Sprint(c.Labels.Map()) }

// balance returns one limit of a name, once every call has ended.
func (r *fixture) balance(label, name string, kind quota.Kind) quota.Balance {
	r.Helper()
	r.ended()
	budget, err := r.nodes[0].Budgets.Get(r.Context(), quota.BudgetName{Label: label, Name: name})
	check(r.TB, err)
	for _, balance := range budget.Balances {
		if balance.Kind == kind {
			return balance
		}
	}
	r.Fatalf("%+v has no limit %s", budget, kind)
	return quota.Balance{}
}

func TestLabelsComeFromTheHeaderAndStayBehind(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("a"))+customers)
	r.ok(chatURL, chat("a", `,"user":"ignored"`),
		labelsHeader, "customer=ada+ml@example.com, team=R%2CD", labelsHeader, "site=Zoë")
	equal(t, labelsOf(r.last()), "map[customer:ada+ml@example.com site:Zoë team:R,D]")
	equal(t, u.last().Request.Header.Get(labelsHeader), "")
	equal(t, quota.Money(r.balance("customer", "ada+ml@example.com", quota.USD).Used), u.billed())

	for words, header := range map[string]string{
		"must carry the label": "team=ml", "%2C": "customer=Acme, Inc.", "%25": "customer=5%", "printable": "customer=%0A",
		"two values": "customer=a,customer=b", "own field agent": "agent=ops", "1 to 256 bytes": "customer=",
	} {
		r.expectRefusal(r.post(chatURL, chat("a", ""), labelsHeader, header), http.StatusBadRequest, "invalid", words)
	}
	r.expectRefusal(r.post(chatURL, chat("a", ""), labelsHeader, "customer=acme", "Quorate-Agent", "ops"),
		http.StatusForbidden, "forbidden", "may not set")
	equal(t, u.calls(), 1)
	equal(t, r.do(http.MethodGet, "/openai/v1/models", "").status, http.StatusOK) // It is free, and needs no label.
}

func TestTheEndUserFieldOfEachFormatNamesTheCustomer(t *testing.T) {
	t.Parallel()
	gpt, claude := listen(t, mock.OpenAI), listen(t, mock.Anthropic)
	media := serveWith(t, asJSON(`{"text":"Hi"}`).ServeHTTP)
	r := open(t, targets(gpt.target("a"), claude.target("b"), listedAt("w", "openai", "whisper-1", media))+customers)
	message := func(user string) string {
		return chat("b", `,"max_tokens":9,"metadata":{"user_id":`+strconv.Quote(user)+`}`)
	}
	for _, c := range []struct{ url, body, want string }{
		{chatURL, chat("a", `,"user":"a, b=%41 \u00e9"`), "a, b=%41 é"},
		{chatURL, chat("a", `,"user":"old","safety_identifier":"new"`), "new"},
		{chatURL, chat("a", `,"safety_identifier":null,"user":42`), "42"},
		{responsesURL, `{"model":"a","input":"Hi","safety_identifier":"r"}`, "r"},
		{"/openai/v1/embeddings", `{"model":"a","input":"Hi","user":"e"}`, "e"},
		{messagesURL, message("m"), "m"},
		{messagesURL, message(`{"device_id":"laptop","account_uuid":"","session_id":"1"}`), "laptop"},
		{messagesURL, message("user_desktop_account__session_1"), "desktop"},
	} {
		r.ok(c.url, c.body)
		equal(t, labelsOf(r.last()), "map[customer:"+c.want+"]")
	}
	contains(t, string(gpt.last().Request.Body), `"user":"e"`)
	r.ok(transcribeURL, parts("model", "w", "user", "f", "file", wav(1)), "Content-Type", form)
	equal(t, labelsOf(r.last()), "map[customer:f]")

	tooLong := `,"user":"` + strings.Repeat("private", 40) + `"`
	r.expectRefusal(r.post(chatURL, chat("a", tooLong)), http.StatusBadRequest, "invalid", "end-user field")
	r.expectRefusal(r.post(chatURL, chat("a", `,"user":""`)), http.StatusBadRequest, "invalid", "must carry")
	r.ok(chatURL, chat("a", tooLong), "Quorate-Agent", "ops")
	equal(t, r.last().Labels, "")
	equal(t, strings.Contains(r.log.String(), "private"), false)
}

func TestAKeysLabelWinsOverTheHeaderAndTheEndUser(t *testing.T) {
	t.Parallel()
	failing, u := listen(t, mock.OpenAI, mock.Script{Fail: mock.ServerError}), listen(t, mock.OpenAI)
	r := openWithKeys(t, 1, Config{}, targets(failing.target("a"), u.target("b"))+aThenB+customers, "the-admin-key")
	bound, err := quota.NewLabels(map[string]string{"customer": "acme"})
	check(t, err)
	_, key, err := r.nodes[0].Admin.CreateKey(t.Context(), fsm.Key{Role: fsm.RoleAgent, Agent: "default", Labels: bound})
	check(t, err)
	r.ok(chatURL, chat("b", `,"user":"\n"`), "Authorization", "Bearer "+key, labelsHeader, "team=ml")
	r.ended()
	r.ok(chatURL, chat("smart", ""), "Authorization", "Bearer "+key, labelsHeader, "customer=rival, team=ml")
	equal(t, r.history(), "b:ok a:error_reply b:ok")
	for _, c := range r.ended() {
		equal(t, labelsOf(c), "map[customer:acme team:ml]")
	}
}

func TestEveryAttemptKeepsTheLabelsOfItsCall(t *testing.T) {
	t.Parallel()
	const short = `,"max_tokens":9,"user":"other"`
	for name, c := range map[string]struct {
		reservedInput int64
		more, history string
	}{
		"a fallback":             {0, `,"user":"acme"`, "a:error_reply b:ok"},
		"a reservation":          {1000, short, "a:error_reply b:ok"},
		"a replaced reservation": {1, `,"max_tokens":4000`, "a:released a:error_reply b:ok"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failing, u := listen(t, mock.OpenAI, mock.Script{Fail: mock.ServerError}), listen(t, mock.OpenAI)
			r := open(t, targets(failing.target("a"), u.target("b"))+aThenB+customers)
			headers := []string{"Quorate-Run", "job"}
			if c.reservedInput > 0 {
				labels, err := quota.NewLabels(map[string]string{"customer": "acme"})
				check(t, err)
				r.submit(quota.Op{Verb: quota.Reserve, ID: "mine", Request: &quota.Request{
					Agent: "default", Route: "smart", Run: "job", Labels: labels, InputTokens: &c.reservedInput, OutputTokens: 9,
				}})
				headers = []string{reservationHeader, "mine", labelsHeader, "customer=rival"}
			}
			r.ok(chatURL, chat("smart", c.more), headers...)
			equal(t, r.history(), c.history)
			for _, call := range r.ended() {
				equal(t, call.Run+" "+labelsOf(call), "job map[customer:acme]")
			}
			equal(t, quota.Money(r.balance("customer", "acme", quota.USD).Used), u.billed())
		})
	}
}

func TestAnUnmeteredPathIsNoWayRoundABudget(t *testing.T) {
	t.Parallel()
	url, sent := failingOn(t, "", asJSON(`{}`).ServeHTTP)
	const listed = `unmetered: ["/files*", "/videos*", "/images/*"]`
	r := open(t, targets(targetAt("a", "openai", url, listed))+customers)
	const videos, files = "/openai/v1/videos", "/openai/v1/files/1"
	for _, costly := range []string{videos, imagesURL} {
		r.expectRefusal(r.post(costly, `{"user":"acme"}`), http.StatusForbidden, "unmetered", "budget for customer")
	}
	r.expectRefusal(r.post(files, "{}"), http.StatusBadRequest, "invalid", "must carry")
	r.expectRefusal(r.post(files, "{}", "Quorate-Agent", "ops", labelsHeader, "customer=acme"),
		http.StatusForbidden, "forbidden", "may not set")
	r.expectRefusal(r.post(responsesURL, `{"model":"a","background":true}`),
		http.StatusBadRequest, "invalid", "must carry")
	r.expectRefusal(r.post(responsesURL, `{"model":"a","background":true,"stream":true}`),
		http.StatusBadRequest, "invalid", "must carry")
	equal(t, sent.Load(), 0)

	r.ok(files, "{}", labelsHeader, "customer=acme")
	equal(t, r.do(http.MethodGet, videos+"/1", "", labelsHeader, "customer=acme").status, http.StatusOK)
	r.ok(videos, "{}", "Quorate-Agent", "ops")
	equal(t, sent.Load(), 3)
}

func TestAnUnmeteredPathIsNoWayRoundTheBudgetOfAKeysLabel(t *testing.T) {
	t.Parallel()
	url, sent := failingOn(t, "", asJSON(`{}`).ServeHTTP)
	text := targets(targetAt("a", "openai", url, `unmetered: ["/videos*"]`)) + customers
	r := openWithKeys(t, 1, Config{}, text, "admin")
	bound, err := quota.NewLabels(map[string]string{"customer": "acme"})
	check(t, err)
	_, key, err := r.nodes[0].Admin.CreateKey(t.Context(), fsm.Key{Role: fsm.RoleAgent, Agent: "ops", Labels: bound})
	check(t, err)
	r.expectRefusal(r.post("/openai/v1/videos", "{}", "Authorization", "Bearer "+key),
		http.StatusForbidden, "unmetered", "budget for customer")
	equal(t, sent.Load(), 0)
}

func TestOnlyABudgetsBriefRateLimitIsLeftForTheSDKToRetry(t *testing.T) {
	t.Parallel()
	r := open(t, targets(listen(t, mock.OpenAI).target("a"))+customers)
	for _, c := range []struct {
		limit                  quota.BudgetLimit
		code, retry, errorType string
	}{
		{quota.BudgetLimit{Kind: quota.RPM, Amount: 1}, "rate_limited", "true", "rate_limit_error"},
		{quota.BudgetLimit{Kind: quota.USD}, "budget_exhausted", "false", "usage_limit_reached"},
	} {
		name := quota.BudgetName{Label: "customer", Name: "Zoë " + string(c.limit.Kind)}
		settings := quota.BudgetSettings{BudgetName: name, Limits: []quota.BudgetLimit{c.limit}}
		_, err := r.nodes[0].Admin.Apply(t.Context(), fsm.AdminCommand{SetBudget: &settings})
		check(t, err)
		for range c.limit.Amount {
			r.ok(chatURL, chat("a", ""), labelsHeader, "customer="+name.Name)
		}
		a := r.post(chatURL, chat("a", ""), labelsHeader, "customer="+name.Name)
		r.expectRefusal(a, http.StatusTooManyRequests, c.code, name.Name)
		equal(t, a.header.Get("X-Should-Retry"), c.retry)
		seconds, _ := strconv.Atoi(a.header.Get("Retry-After"))
		equal(t, 0 < seconds && seconds <= 60, c.retry == "true")
		equal(t, gjson.Get(a.body, "error.type").Str, c.errorType)
		equal(t, strings.Contains(a.header.Get("X-Codex-Promo-Message"), `customer "Zo\u00eb usd"`), c.retry == "false")
	}

	untilMidnight := &wire.Problem{Code: wire.RateLimited, Label: "customer", RetryAfterMillis: int64(quota.Hour)}
	_, retry := untilMidnight.SDKRetry()
	equal(t, retry, false)
	equal(t, formatError(untilMidnight).Spent, true)
}

func TestASlotThatIsAboutToBeSettledRefusesNobody(t *testing.T) {
	t.Parallel()
	r := open(t, targets(listen(t, mock.OpenAI).target("a"))+"budgets: {agent: {limits: {concurrency: 1}}}")
	request := &quota.Request{Agent: "default", Route: "a", Start: true}
	r.submit(quota.Op{Verb: quota.Reserve, ID: "last", Request: request})
	held := r.post(chatURL, chat("a", ""))
	r.expectRefusal(held, http.StatusTooManyRequests, "rate_limited", "concurrency")
	equal(t, held.header.Get("X-Should-Retry"), "true")

	r.nodes[0].OnSubmitted.Add(func(s node.Submission) {
		if s.Err == nil && s.Results[0].Refusal != nil {
			r.submit(quota.Op{Verb: quota.Settle, ID: "last", Report: new(quota.Report)})
		}
	})
	r.ok(chatURL, chat("a", ""))
}

func TestABudgetThatTheNodeDidNotKnowStillGetsTheEndUser(t *testing.T) {
	t.Parallel()
	oneSlot := targets(listen(t, mock.OpenAI).target("a", "limits: {concurrency: 1}"))
	r := open(t, oneSlot)
	r.submit(quota.Op{Verb: quota.Reserve, ID: "first", Request: &quota.Request{Agent: "x", Route: "a", Start: true}})
	var wg sync.WaitGroup
	wg.Go(func() { equal(t, r.post(chatURL, chat("a", `,"user":"acme"`)).status, http.StatusOK) })
	eventually(t, "the call waits", func() bool { return r.queued() == 1 })

	file, err := policy.Parse("test.yaml", []byte(oneSlot+customers))
	check(t, err)
	_, err = r.nodes[0].Policies.Set(t.Context(), file, node.PolicyEdit{})
	check(t, err)
	r.submit(quota.Op{Verb: quota.Settle, ID: "first", Report: new(quota.Report)})
	wg.Wait()
	equal(t, labelsOf(r.last()), "map[customer:acme]")
}

func TestAnOrchestratorAndItsSubAgentsShareOneRun(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI, mock.Script{Output: 20_000}) // Each whole answer costs just over $0.20.
	r := openWith(t, 3, Config{}, targets(u.target("a"))+`agents: {orchestrator: {}, "worker-*": {}}
budgets: {run: {agents: [orchestrator, "worker-*"], limits: {usd: 5}}}`)
	call := func(node int, agent, run string) answer {
		return r.post(r.urls[node]+chatURL, chat("a", `,"max_tokens":20000`), "Quorate-Agent", agent, "Quorate-Run", run)
	}
	var wg sync.WaitGroup
	var served atomic.Int64
	for i, agent := range []string{"orchestrator", "worker-1", "worker-2", "worker-3", "worker-4", "worker-5"} {
		equal(t, call(i%3, agent, "job-1").status, http.StatusOK)
		wg.Go(func() {
			a := call(i%3, agent, "job-1")
			for a.status == http.StatusOK && served.Add(1) < 100 {
				a = call(i%3, agent, "job-1")
			}
			r.expectRefusal(a, http.StatusTooManyRequests, "budget_exhausted", `run \"job-1\"`)
		})
	}
	wg.Wait()

	spent := quota.Money(r.balance(quota.RunLabel, "job-1", quota.USD).Used)
	if spent != u.billed() || spent > 5*quota.Dollar || spent < dollars(4.99) {
		t.Errorf("the run was charged $%v, and the provider billed $%v; want just under $5", spent, u.billed())
	}
	equal(t, call(1, "worker-1", "job-2").status, http.StatusOK)
}
