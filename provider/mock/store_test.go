package mock

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// The vendors' SDKs take stored objects through their whole life in e2e/sdk. These tests cover what no SDK would send.

// A storeClient calls a Handler with one key, as OpenAI's clients or as Anthropic's do.
type storeClient struct {
	handler   http.Handler
	key       string
	anthropic bool
}

func (c storeClient) call(method, path, contentType, body string) (int, string) {
	r := httptest.NewRequest(method, "/v1"+path, strings.NewReader(body))
	r.Header.Set("Content-Type", contentType)
	r.Header.Set("Authorization", "Bearer "+c.key)
	if c.anthropic {
		r.Header.Set("Anthropic-Version", "2023-06-01")
	}
	w := httptest.NewRecorder()
	c.handler.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func (c storeClient) get(path string) (int, string) { return c.call(http.MethodGet, path, "", "") }

func (c storeClient) post(path, body string) (int, string) {
	return c.call(http.MethodPost, path, jsonType, body)
}

// formOf returns a form's type and body. parts are pairs of a name and a value, and a name with a dot is a file's.
func formOf(parts ...string) (contentType, body string) {
	var text bytes.Buffer
	form := multipart.NewWriter(&text)
	for i := 0; i < len(parts); i += 2 {
		if !strings.Contains(parts[i], ".") {
			_ = form.WriteField(parts[i], parts[i+1])
			continue
		}
		file, _ := form.CreateFormFile("file", parts[i])
		_, _ = io.WriteString(file, parts[i+1])
	}
	_ = form.Close()
	return form.FormDataContentType(), text.String()
}

func (c storeClient) upload(parts ...string) (int, string) {
	contentType, body := formOf(parts...)
	return c.call(http.MethodPost, "/files", contentType, body)
}

func (c storeClient) submit(lines string) (id string) {
	file := idOf(c.upload("purpose", "batch", "a.jsonl", lines))
	return idOf(c.post("/batches", `{"input_file_id":"`+file+`","endpoint":"/v1/responses","completion_window":"24h"}`))
}

func idOf(_ int, body string) string    { return gjson.Get(body, "id").Str }
func statusOf(status int, _ string) int { return status }

func TestStoredObjectsBelongToTheirAccount(t *testing.T) {
	handler := Handler(New(Config{Account: NewAccount("a1", "a2")}), New(Config{Account: NewAccount("b")}))
	large := strings.Repeat("0123456789", spoolMemory/4)
	for _, anthropic := range []bool{false, true} {
		parts := []string{"a.txt", large, "purpose", "user_data"}
		if anthropic {
			parts = parts[:2]
		}
		path := "/files/" + idOf(storeClient{handler, "a1", anthropic}.upload(parts...))
		for key, want := range map[string]int{"a1": 200, "a2": 200, "b": 404, "c": 401} {
			equal(t, statusOf(storeClient{handler, key, anthropic}.get(path)), want)
		}
		equal(t, statusOf(storeClient{handler, "a1", !anthropic}.get(path)), http.StatusNotFound)
		_, content := storeClient{handler, "a2", anthropic}.get(path + "/content")
		equal(t, content == large, !anthropic)
	}
}

func TestMalformedFormsAreRefused(t *testing.T) {
	account := NewAccount()
	c := storeClient{handler: Handler(New(Config{Account: account}))}
	for _, parts := range [][]string{
		{"purpose", "batch"},
		{"a.jsonl", "{}"},
		{"purpose", "batch", "file", "{}"},
		{"purpose", "batch", "a.json", "{}"},
		{"purpose", "batch", "a.jsonl", ""},
		{"purpose", "batch_output", "a.jsonl", "{}"},
		{"purpose", "batch", "purpose", "batch", "a.jsonl", "{}"},
		{"purpose", "batch", "a.jsonl", "{}", "b.jsonl", "{}"},
		{"purpose", "batch", "a.jsonl", "{}", "model", "m"},
		{"purpose", "batch", "a.jsonl", "{}", "expires_after[seconds]", "3600"},
	} {
		if status := statusOf(c.upload(parts...)); status != http.StatusBadRequest {
			t.Errorf("%q: got %d", parts, status)
		}
	}
	contentType, body := formOf("purpose", "batch", "a.jsonl", "{}")
	equal(t, statusOf(c.call(http.MethodPost, "/files", contentType, body[:len(body)-20])), http.StatusBadRequest)
	equal(t, statusOf(c.post("/files", body)), http.StatusBadRequest)
	equal(t, len(account.Files()), 0)
}

func TestAnOpenAIBatchFailsAtItsFirstBadLine(t *testing.T) {
	const first = `{"custom_id":"a","method":"POST","url":"/v1/responses","body":{"model":"m","input":"Hi"}}` + "\n"
	second := strings.Replace(first, `"a"`, `"b"`, 1)
	c := storeClient{handler: Handler(New(Config{Model: "m"}), New(Config{Model: "n"}))}
	for lines, want := range map[string]string{
		first + second:      "in_progress  ",
		"\n":                "failed empty_file ",
		first + first:       "failed duplicate_custom_id 2",
		first + second[:30]: "failed invalid_json_line 2",
		first + strings.Replace(second, `"m"`, `"n"`, 1):          "failed mismatched_model 2",
		first + strings.Replace(second, "responses", "ocr", 1):    "failed mismatched_endpoint 2",
		first + strings.Replace(second, "POST", "GET", 1):         "failed invalid_value 2",
		first + strings.Replace(second, `"b"`, `7`, 1):            "failed missing_required_parameter 2",
		first + strings.Replace(second, `"b"`, `"b","more":1`, 1): "failed unknown_parameter 2",
		strings.Replace(first, `"m"`, `"other"`, 1):               "failed model_not_found 1",
	} {
		_, batch := c.get("/batches/" + c.submit(lines))
		got := gjson.GetMany(batch, "status", "errors.data.0.code", "errors.data.0.line")
		equal(t, fmt.Sprintf("%s %s %s", got[0], got[1], got[2]), want)
	}
}

func TestAMalformedAnthropicBatchIsRefusedWhole(t *testing.T) {
	const request = `{"custom_id":"a","params":{"model":"m","max_tokens":5,"messages":[{"role":"user","content":"Hi"}]}}`
	account := NewAccount()
	c := storeClient{handler: Handler(New(Config{Account: account})), anthropic: true}
	of := func(requests string) string { return `{"requests":[` + requests + `]}` }
	for _, body := range []string{
		`{}`, of(""), of(request + "," + request), of(request) + "{}", of(request)[:40],
		`{"requests":[` + request + `],"model":"m"}`,
		of(strings.Replace(request, `"a"`, `"a b"`, 1)),
		of(strings.Replace(request, `"a"`, `"`+strings.Repeat("a", 65)+`"`, 1)),
		of(strings.Replace(request, `"a"`, `"a","url":"/"`, 1)),
		of(strings.Replace(request, `"max_tokens":5,`, "", 1)),
	} {
		if status := statusOf(c.post("/messages/batches", body)); status != http.StatusBadRequest {
			t.Errorf("%s: got %d", body, status)
		}
	}
	equal(t, len(account.OpenBatches()), 0)
	equal(t, statusOf(c.post("/messages/batches", of(request))), http.StatusOK)
}

func TestABatchIsBilledByTheLineAtBatchPricesAndOutsideTheLimits(t *testing.T) {
	for _, c := range []struct {
		model  string
		script Script
		want   int64 // nano-dollars a line
	}{
		{GPTTerra, Script{Input: 1000, Cached: 400, CacheWrite: 100, Output: 10}, 500*1000 + 400*100 + 100*1250 + 10*6000},
		{GPTTerra, Script{Input: 300_000, Output: 10}, 300_000*2000 + 10*9000},
		{GPT41, Script{Input: 1000, Cached: 400, Output: 10}, 1000*1000 + 10*4000},
	} {
		config := Listed(c.model)
		config.Account, config.RPM, config.Script = NewAccount(), 1, func(Request) Script { return c.script }
		p := New(config)
		line := `{"custom_id":"%d","method":"POST","url":"/v1/responses",` +
			`"body":{"model":"` + c.model + `","input":"Hi","service_tier":"priority"}}` + "\n"
		id := storeClient{handler: Handler(p)}.submit(fmt.Sprintf(line+line+line, 1, 2, 3))
		equal(t, p.Bill(), Bill{})
		check(t, config.Account.RunBatch(id, 2))
		check(t, config.Account.ExpireBatch(id))
		equal(t, config.Account.EndBatch(id) != nil, true)
		equal(t, config.Account.BatchBill(id).NanoDollars, 2*c.want)
		equal(t, p.Bill(), config.Account.Bill())
		equal(t, p.Stats(), Stats{})
	}
}
