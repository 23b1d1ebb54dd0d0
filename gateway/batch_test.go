package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

const (
	filesURL   = "/openai/v1/files"
	batchesURL = "/openai/v1/batches"
)

var (
	eager = Config{PollInterval: 5 * time.Millisecond}
	// neverPolls leaves every settle to what callers do.
	neverPolls = Config{PollInterval: time.Hour}
)

// vendor is an account at the mock, with a real model at its real prices.
type vendor struct {
	*upstream
	// intercept, if it is set, serves each request in place of the mock, which it is given.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
	// files and batches are the gateway's paths.
	files, batches string
	requests       atomic.Int64
}

func newVendor(t *testing.T, dialect mock.Dialect, scripts ...mock.Script) *vendor {
	v := &vendor{files: filesURL, batches: batchesURL}
	config := mock.Listed(mock.GPT41)
	switch dialect {
	case mock.Anthropic:
		config, v.files, v.batches = mock.Listed(mock.Sonnet46), "/anthropic/v1/files", messagesURL+"/batches"
	case mock.Azure:
		v.files, v.batches = "/azure/openai/files", "/azure/openai/batches"
	}
	u := &upstream{dialect: dialect, model: config.Model, account: mock.NewAccount(providerKey)}
	config.Dialect, config.Account, u.planned = dialect, u.account, scripts
	config.Script = func(r mock.Request) (script mock.Script) {
		if r.Model != "" {
			script = u.nextScript(r)
		}
		return script
	}
	config.Observe = func(x mock.Exchange) {
		if x.Request.Model != "" {
			u.observe(x)
		}
	}
	u.Provider = mock.New(config)
	older := mock.Listed(mock.Sonnet45)
	older.Account = u.account
	handler := mock.Handler(u.Provider)
	if dialect == mock.Anthropic {
		handler = mock.Handler(u.Provider, mock.New(older))
	}
	u.url = serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		v.requests.Add(1)
		if intercept := v.intercept.Load(); intercept != nil {
			(*intercept)(w, r, handler)
		} else {
			handler.ServeHTTP(w, r)
		}
	})
	if dialect == mock.OpenAI {
		u.url += "/v1"
	}
	v.upstream = u
	return v
}

// on has a function serve the requests of a method whose path has a suffix, until the next call.
func (v *vendor) on(method, suffix string, serve func(http.ResponseWriter, *http.Request, http.Handler)) {
	v.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
			serve(w, r, provider)
		} else {
			provider.ServeHTTP(w, r)
		}
	}))
}

func forEachVendor(t *testing.T, test func(t *testing.T, dialect mock.Dialect)) {
	t.Parallel()
	for _, dialect := range []mock.Dialect{mock.OpenAI, mock.Anthropic} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			test(t, dialect)
		})
	}
}

// fileForm returns a form with a file, and with its purpose after it unless that is empty.
func fileForm(content, purpose string) string {
	file := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.jsonl\"\r\n\r\n" + content + "\r\n"
	if purpose == "" {
		return file + parts()
	}
	return file + parts("purpose", purpose)
}

func batchFile(bodies ...string) (file string) {
	for i, body := range bodies {
		file += fmt.Sprintf(`{"custom_id":"r%d","method":"POST","url":"/v1/chat/completions","body":%s}`+"\n", i, body)
	}
	return file
}

func batchOf(file string) string {
	return fmt.Sprintf(`{"input_file_id":%q,"endpoint":"/v1/chat/completions","completion_window":"24h"}`, file)
}

func idOf(a answer) string { return gjson.Get(a.body, "id").Str }

func asJSONBody(headers []string) []string {
	return slices.Concat(headers, []string{"Content-Type", "application/json"})
}

func asForm(headers []string) []string { return slices.Concat(headers, []string{"Content-Type", form}) }

// tryBatch sends requests as a batch, and returns the first answer that is an error, or else the last.
func (r *fixture) tryBatch(v *vendor, bodies []string, headers ...string) answer {
	r.Helper()
	if v.dialect == mock.Anthropic {
		var requests []string
		for i, body := range bodies {
			requests = append(requests, fmt.Sprintf(`{"custom_id":"r%d", "params":%s}`, i, body))
		}
		return r.post(v.batches, `{ "requests": [`+strings.Join(requests, ",\n")+"]}", asJSONBody(headers)...)
	}
	file := r.post(v.files, fileForm(batchFile(bodies...), "batch"), asForm(headers)...)
	if file.status != http.StatusOK {
		return file
	}
	return r.post(v.batches, batchOf(idOf(file)), asJSONBody(headers)...)
}

func (r *fixture) batch(v *vendor, bodies []string) (id string) {
	r.Helper()
	made := r.tryBatch(v, bodies)
	if made.status != http.StatusOK {
		r.Fatalf("got %+v", made)
	}
	return idOf(made)
}

func (r *fixture) get(url string, headers ...string) answer {
	r.Helper()
	return r.do(http.MethodGet, url, "", headers...)
}

func (r *fixture) jobs() []*quota.Job {
	r.Helper()
	r.reservations() // It catches the node up.
	return r.nodes[0].Jobs.Open()
}

func limited(model string, count int) []string {
	return slices.Repeat([]string{chat(model, `,"max_tokens":1000`)}, count)
}

// resultsOf returns the path of an ended batch's results, and the one that deletes them.
func (r *fixture) resultsOf(v *vendor, id string, headers ...string) (download, remove string) {
	r.Helper()
	batch := r.get(v.batches+"/"+id, headers...).body
	if v.dialect == mock.Anthropic {
		return gjson.Get(batch, "results_url").Str, v.batches + "/" + id
	}
	file := v.files + "/" + gjson.Get(batch, "output_file_id").Str
	return file + "/content", file
}

func TestABatchIsHeldAndThenCostsWhatItsFinishedLinesCost(t *testing.T) {
	t.Parallel()
	for _, dialect := range []mock.Dialect{mock.OpenAI, mock.Azure, mock.Anthropic} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			line := mock.Script{Input: 30, Output: 700}
			if dialect == mock.Anthropic {
				line.Cached, line.CacheWrite = 10, 5
			}
			v := newVendor(t, dialect, mock.Script{Fail: mock.ServerError}, line)
			r := openWith(t, 1, eager, targets(v.listed("a", budgetOf(1)))+"routes: {smart: {tiers: [[a]]}}")
			for _, end := range []func(id string) error{
				v.account.EndBatch,
				v.account.ExpireBatch,
				func(id string) error {
					r.ok(v.batches+"/"+id+"/cancel", "")
					return v.account.EndBatch(id)
				},
			} {
				id := r.batch(v, limited("smart", 5))
				held := r.jobs()[0].Parts[0].Ceiling
				// Five thousand tokens of output cost $0.02 or $0.0375 at batch prices, and twice that otherwise.
				least := map[bool]float64{false: 0.02, true: 0.0375}[dialect == mock.Anthropic]
				between(t, held, dollars(least), dollars(least*1.2))
				check(t, v.account.RunBatch(id, 3))
				check(t, end(id))
				equal(t, r.last().Usage.Cost, quota.Money(v.account.BatchBill(id).NanoDollars))
				between(t, r.last().Usage.Cost, 1, held)
				equal(t, v.last().Request.Model, v.model)
			}
			equal(t, r.history(), "a:ok a:ok a:ok")
			equal(t, r.spent(), v.billed())
		})
	}
}

func TestABatchThatDoesNotFitIsNeverSent(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		v := newVendor(t, dialect)
		r := openWith(t, 1, neverPolls, targets(v.listed("a", "limits: {usd_per_month: 0.05, rpm: 1, concurrency: 1}")))
		r.expectRefusal(r.tryBatch(v, limited("a", 20)), http.StatusUnprocessableEntity, "never_fits", "batch was not sent")
		if dialect == mock.OpenAI {
			contains(t, r.tryBatch(v, []string{chat("a", "")}).body, "give each one")
		}
		equal(t, len(v.account.OpenBatches()), 0)

		// Batches share the money, and take nothing from the limits on live calls.
		count := map[mock.Dialect]int{mock.OpenAI: 5, mock.Anthropic: 2}[dialect]
		r.batch(v, limited("a", count))
		r.batch(v, limited("a", count))
		equal(t, r.tryBatch(v, limited("a", count)).status, http.StatusTooManyRequests)
		equal(t, len(v.account.OpenBatches()), 2)
		live := map[mock.Dialect]string{mock.OpenAI: chatURL, mock.Anthropic: messagesURL}[dialect]
		r.ok(live, chat("a", `,"max_tokens":9`))
	})
}

func TestABatchInItsBodyGoesToTheFirstAccountThatCanHoldIt(t *testing.T) {
	t.Parallel()
	a, b := newVendor(t, mock.Anthropic), newVendor(t, mock.Anthropic)
	c := listedAt("c", "anthropic", mock.Sonnet45, b.url)
	r := openWith(t, 1, eager, targets(a.listed("a", budgetOf(0.01)), b.listed("b"), c)+aThenB)
	equal(t, r.tryBatch(a, limited("smart", 1)).header.Get(targetHeader), "a")
	equal(t, r.tryBatch(a, limited("smart", 1)).header.Get(targetHeader), "b")
	r.expectRefusal(r.tryBatch(a, slices.Concat(limited("a", 1), limited("b", 1))),
		http.StatusNotFound, "not_found", "no one account")

	r.batch(a, slices.Concat(limited("smart", 2), limited("c", 1)))
	for _, v := range []*vendor{a, b} {
		for _, id := range v.account.OpenBatches() {
			check(t, v.account.EndBatch(id))
		}
	}
	equal(t, r.spent(), quota.Money(a.account.Bill().NanoDollars+b.account.Bill().NanoDollars))
	equal(t, fmt.Sprint(slices.Sorted(strings.FieldsSeq(r.history()))), "[a:ok b:ok b:ok c:ok]")
}

func TestABatchIsHeldOnTheDeploymentThatItsFileNames(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.Azure)
	r := open(t, targets(v.listed("a", "deployment: one", budgetOf(0.001)), v.listed("b", "deployment: two"))+aThenB)
	r.expectRefusal(r.tryBatch(v, limited("smart", 5)),
		http.StatusUnprocessableEntity, "never_fits", "batch was not sent")
	r.expectRefusal(r.post(v.batches, `{"input_file_id":"file-1","input_blob":"https://a.example/b"}`),
		http.StatusBadRequest, "invalid", "cannot be priced")
}

func TestEachLineOfABatchIsChecked(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		v := newVendor(t, dialect)
		big := listedAt("big", string(dialect), "big", v.url)
		r := openWith(t, 1, Config{MaxBodyBytes: 10_000}, targets(v.listed("a"), big)+
			"agents: {default: {routes: [a]}, other: {}}")
		theirs := r.upload(v, "Hello", "Quorate-Agent", "other")
		before := v.requests.Load()
		for line, words := range map[string]string{
			`{"messages":[]}`:             "request 2 of the batch cannot be used: model is missing",
			`{"model":"a",}`:              "request 2 of the batch cannot be used",
			`{"model":"a","model":"big"}`: "twice",
			`{"model":"a","conversation":{"id":"","id":"conv_1"}}`: "in doubt",
			`{"model":"a","background":true}`:                      "background",
			chat("a", `,"models":["big"]`):                         "names another model",
			chat("a", `,"file_id":"`+theirs+`"`):                   "has stored nothing",
			chat("a", strings.Repeat(" ", 20_000)):                 "request 2 of the batch is larger",
		} {
			got := r.tryBatch(v, []string{chat("a", ""), line})
			equal(t, got.status/100, 4)
			contains(t, got.body, words)
		}
		r.expectRefusal(r.tryBatch(v, limited("big", 1)), http.StatusForbidden, "forbidden", "may not use")
		r.expectRefusal(r.tryBatch(v, nil), http.StatusBadRequest, "invalid", "no requests")
		equal(t, v.requests.Load(), before)
		equal(t, len(r.ended()), 0)
	})
}

func TestABatchsFileIsRewrittenOnlyWhereItsHoldNeedsThat(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := open(t, targets(v.listed("a"), v.listed("short", "max_output_tokens: 50"), targetAt("new", "openai", v.url)))
	responses := func(body string) string { return `{"url":"/v1/responses","body":` + body + "}\n" }
	for sent, want := range map[string]string{
		batchFile(chat(v.model, ` , "seed": 1.0`)): batchFile(chat(v.model, ` , "seed": 1.0`)),
		"\r\n" + batchFile(chat("a", "")) + "\n":   batchFile(chat(v.model, "")),
		batchFile(`{"model":"short","max_tokens":99}`, `{"model":"short","max_tokens":9}`): batchFile(
			`{"model":"gpt-4.1","max_tokens":50}`, `{"model":"gpt-4.1","max_tokens":9}`),
		responses(`{"model":"new"}`): responses(`{"max_output_tokens":16384,"model":"real"}`),
	} {
		id := idOf(r.ok(filesURL, fileForm(sent, "batch"), "Content-Type", form))
		equal(t, r.get(filesURL+"/"+id+"/content").body, want)
	}
	searching := fileForm(responses(`{"model":"a","tools":[{"type":"web_search"}]}`), "batch")
	id := idOf(r.ok(filesURL, searching, "Content-Type", form))
	contains(t, r.get(filesURL+"/"+id+"/content").body, "max_tool_calls")

	for file, words := range map[string]string{
		batchFile(chat("a", ""), chat("short", "")):  "give each its own file",
		`{"url":"/v1/videos","body":{"model":"a"}}`:  "not a path that the gateway meters",
		`{"url":"/v1/responses","body":{},"Body":1}`: "write",
	} {
		r.expectRefusal(r.post(filesURL, fileForm(file, "batch"), "Content-Type", form),
			http.StatusBadRequest, "invalid", words)
	}
}

func TestAFileThatPassedUnreadIsReadWhenItBecomesABatch(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := openWith(t, 1, eager, targets(v.listed("a", budgetOf(0.05), "max_output_tokens: 2000")))
	inParts := func(content string, headers ...string) answer {
		upload := "/openai/v1/uploads/" + idOf(r.ok("/openai/v1/uploads", encode(object{
			"filename": "a.jsonl", "purpose": "batch", "bytes": len(content), "mime_type": "text/jsonl",
		}), asJSONBody(nil)...))
		data := strings.Replace(fileForm(content, ""), `name="file"`, `name="data"`, 1)
		equal(t, r.post(upload+"/parts", data, "Content-Type", form, "Quorate-Agent", "other").status, http.StatusNotFound)
		part := idOf(r.ok(upload+"/parts", data, "Content-Type", form))
		done := r.ok(upload+"/complete", encode(object{"part_ids": []string{part}}), asJSONBody(nil)...)
		return r.post(batchesURL, batchOf(gjson.Get(done.body, "file.id").Str), asJSONBody(headers)...)
	}
	contains(t, inParts(batchFile(limited("a", 1)...)).body, "not its provider's name")
	contains(t, inParts(batchFile(chat(v.model, ""))).body, "needs an output limit")
	equal(t, inParts(batchFile(limited(v.model, 20)...)).header.Get(errorHeader), "never_fits")
	equal(t, inParts(batchFile(limited(v.model, 2)...), "Quorate-Agent", "other").status, http.StatusNotFound)

	check(t, v.account.EndBatch(idOf(inParts(batchFile(limited(v.model, 2)...)))))
	equal(t, r.spent(), v.billed())
	between(t, v.billed(), 1, dollars(0.01))
}

func TestResultsAreTheOwnersAndAreSettledBeforeTheyAreDeleted(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		v := newVendor(t, dialect)
		r := openWith(t, 1, neverPolls, targets(v.listed("a", `unmetered: ["/*"]`)))
		id := r.batch(v, limited("a", 3))
		check(t, v.account.EndBatch(id))
		unreadable := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) }
		results := map[mock.Dialect]string{mock.OpenAI: "/content", mock.Anthropic: "/results"}[dialect]
		v.on(http.MethodGet, results, unreadable)
		download, remove := r.resultsOf(v, id)
		if dialect == mock.Anthropic {
			equal(t, download, r.urls[0]+v.batches+"/"+id+"/results")
			listed := r.get(v.batches, "X-Forwarded-Proto", "https", "X-Forwarded-Host", "llm.example").body
			equal(t, gjson.Get(listed, "data.0.results_url").Str, "https://llm.example"+v.batches+"/"+id+"/results")
		}
		r.expectRefusal(r.do(http.MethodDelete, remove, ""), http.StatusConflict, "wrong_state", "settled")
		v.intercept.Store(nil)

		for _, url := range []string{download, remove, v.batches + "/" + id} {
			r.expectRefusal(r.get(url, "Quorate-Agent", "other"), http.StatusNotFound, "not_found", "has stored nothing")
		}
		equal(t, r.post(v.batches+"/"+id+"/cancel", "", "Quorate-Agent", "other").status, http.StatusNotFound)
		equal(t, strings.Count(r.get(download).body, `"custom_id"`), 3)
		equal(t, len(r.jobs()), 1)
		equal(t, r.do(http.MethodDelete, remove, "").status, http.StatusOK)
		equal(t, len(r.jobs()), 0)
		equal(t, r.spent(), v.billed())
	})
}

func TestResultsThatAreIncompleteAreReadAgainAndLostOnesCostTheHold(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.Anthropic)
	r := openWith(t, 1, Config{PollInterval: time.Millisecond}, targets(v.listed("a")))
	var reads atomic.Int64
	v.on(http.MethodGet, "/results", func(w http.ResponseWriter, request *http.Request, provider http.Handler) {
		whole := httptest.NewRecorder()
		provider.ServeHTTP(whole, request)
		first, _, _ := strings.Cut(whole.Body.String(), "\n")
		switch reads.Add(1) {
		case 1:
			_, _ = io.WriteString(w, first)
		case 2:
			w.Header().Set("Content-Length", "1000000")
			_, _ = io.WriteString(w, first)
		default:
			_, _ = whole.Body.WriteTo(w)
		}
	})
	check(t, v.account.EndBatch(r.batch(v, limited("a", 3))))
	equal(t, r.spent(), v.billed())
	equal(t, reads.Load(), 3)

	v.on(http.MethodGet, "/results", func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	check(t, v.account.EndBatch(r.batch(v, limited("a", 3))))
	equal(t, r.last().Usage.Cost, r.last().Ceiling)
}

func TestABatchWhoseReplyIsLostIsFoundAgain(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		v := newVendor(t, dialect)
		r := openWith(t, 1, eager, targets(v.listed("a", "max_call: 30s")))
		lose := func(arrives bool, status int) answer {
			v.on(http.MethodPost, "/batches", func(w http.ResponseWriter, request *http.Request, provider http.Handler) {
				if arrives {
					provider.ServeHTTP(httptest.NewRecorder(), request)
				}
				_, _ = io.Copy(io.Discard, request.Body)
				if status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(status)
			})
			return r.tryBatch(v, limited("a", 3))
		}
		passSendTime := func() {
			r.clockAhead.Add(int64(time.Minute))
			eventually(t, "the job has ended", func() bool { return len(r.jobs()) == 0 })
		}
		for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, overloadedStatus} {
			lose(false, status)
			equal(t, len(r.jobs()), 0)
		}
		equal(t, lose(false, 0).header.Get("X-Should-Retry"), "false")
		equal(t, len(r.jobs()), 1)
		passSendTime()
		equal(t, r.spent(), 0)

		equal(t, lose(true, http.StatusInternalServerError).header.Get("X-Should-Retry"), "false")
		id := v.account.OpenBatches()[0]
		check(t, v.account.EndBatch(id))
		passSendTime()
		equal(t, r.spent(), v.billed())
		// Only a batch that reads the owner's file is surely the owner's.
		equal(t, r.get(v.batches+"/"+id).status == http.StatusOK, dialect == mock.OpenAI)

		if dialect == mock.Anthropic { // The last batch has no owner either, and looks the same.
			lose(true, 0)
			passSendTime()
			equal(t, r.last().Usage.Cost, r.last().Ceiling)
		}
	})
}

func TestABatchIsSettledOnceWhicheverNodesPollIt(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := openWith(t, 3, eager, targets(v.listed("a", budgetOf(1))))
	first, second := r.batch(v, limited("a", 4)), r.batch(v, limited("a", 4))
	check(t, v.account.EndBatch(first))
	var callers sync.WaitGroup
	for _, url := range r.urls {
		callers.Go(func() { equal(t, r.get(url+batchesURL+"/"+first).status, http.StatusOK) })
	}
	callers.Wait()

	leader := slices.IndexFunc(r.gateways, func(g *Gateway) bool { return g.node.Leads() })
	r.gateways[leader].poller.close()
	r.nodes[leader].Drain()
	check(t, v.account.EndBatch(second))
	equal(t, r.spent(), v.billed())
	equal(t, r.history(), "a:ok a:ok")
}

func TestABackgroundResponseIsHeldOwnedAndSettledOnce(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI, mock.Script{Input: 20, Output: 600})
	r := openWith(t, 1, eager, targets(v.listed("a", budgetOf(1))))
	later := ask{api: "responses", route: "a", limit: 1000, more: object{"background": true}}
	for _, end := range []func(id string) error{
		v.account.EndResponse,
		v.account.FailResponse,
		func(id string) error { return r.ok(responsesURL+"/"+id+"/cancel", "").err },
	} {
		made := r.send(later)
		equal(t, gjson.Get(made.body, "status").Str+made.header.Get(costHeader), "queued")
		url := responsesURL + "/" + idOf(made)
		between(t, r.jobs()[0].Parts[0].Ceiling, dollars(0.008), dollars(0.02))
		equal(t, r.get(url, "Quorate-Agent", "other").status, http.StatusNotFound)
		r.expectRefusal(r.do(http.MethodDelete, url, ""), http.StatusConflict, "wrong_state", "cancel that")
		check(t, end(idOf(made)))
		equal(t, r.spent(), v.billed())
		equal(t, r.do(http.MethodDelete, url, "").status, http.StatusOK)
	}

	v.on(http.MethodPost, "/responses", func(http.ResponseWriter, *http.Request, http.Handler) {
		panic(http.ErrAbortHandler)
	})
	equal(t, r.send(later).status, http.StatusBadGateway)
	equal(t, len(r.ended()), 4) // It may be running, so it is not sent again.
	equal(t, r.last().Usage.Cost, r.last().Ceiling)
	r.expectRefusal(r.post(chatURL, chat("a", `,"background":true`)), http.StatusForbidden, "unmetered", "background")
}
