package mock

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

const (
	plainChat    = `{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}`
	streamedChat = `{"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": true}`
)

func send(ctx context.Context, handler http.Handler, target, body string, script Script) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(body))
	request.Header.Set(ScriptHeader, script.String())
	request.Header.Set("Anthropic-Version", "2023-06-01")
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, request)
	return reply
}

func TestInputIsCountedFromTheBody(t *testing.T) {
	for target, body := range map[string]string{
		chatPath: `{"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "123456789"},
			{"type": "image_url", "image_url": {"url": "MEDIA"}}]}]}`,
		"/v1/responses": `{"model": "m", "instructions": "123456789",
			"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "MEDIA"}]}]}`,
		"/v1/messages": `{"model": "m", "max_tokens": 1, "system": "123456789",
			"messages": [{"role": "user", "content": [{"type": "image", "source": {"data": "MEDIA"}}]}]}`,
		"/v1beta/models/m:generateContent": `{"contents": [{"role": "user",
			"parts": [{"text": "123456789"}, {"inlineData": {"data": "MEDIA"}}]}]}`,
		"/v1beta/models/m:embedContent": `{"content":
			{"parts": [{"text": "123456789"}, {"inline_data": {"data": "MEDIA"}}]}}`,
	} {
		p := New(Config{})
		body = strings.Replace(body, "MEDIA", strings.Repeat("A", 10_000), 1)
		equal(t, send(t.Context(), Handler(p), target, body, Script{}).Code, http.StatusOK)
		equal(t, p.Bill().Input, 3+MediaTokens)
	}
}

func TestACallGoesToItsModelInItsFormat(t *testing.T) {
	other := New(Config{Model: "other", Dialect: OpenAI})
	claude := New(Config{Model: "m", Dialect: Anthropic})
	gpt := New(Config{Model: "m", Dialect: OpenAI})
	status := func(path string) int {
		return send(t.Context(), Handler(other, claude, gpt), path, plainChat, Script{}).Code
	}
	equal(t, status(chatPath), http.StatusOK)
	equal(t, status("/v1beta/models/m:generateContent"), http.StatusNotFound)
	equal(t, status("/openai/deployments/m/chat/completions"), http.StatusBadRequest)
	equal(t, [3]int64{other.Bill().Calls, claude.Bill().Calls, gpt.Bill().Calls}, [3]int64{0, 0, 1})
}

func TestGeminiStreamsAnArrayUnlessAskedForEvents(t *testing.T) {
	const target = "/v1beta/models/m:streamGenerateContent"
	const fields = "[#.usageMetadata.candidatesTokenCount,#.candidates.0.finishReason,#.error.code]"
	const body = `{"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"maxOutputTokens": 3}}`
	for want, script := range map[string]Script{
		`[[1,2,3],["MAX_TOKENS"],[]]`: {},
		`[[],[],[503]]`:               {ErrorEvent: Overloaded},
		`[[1,2],[],[503]]`:            {ErrorEvent: Overloaded, After: 2},
	} {
		reply := send(t.Context(), Handler(New(Config{})), target, body, script).Body.String()
		equal(t, gjson.Valid(reply), true)
		equal(t, gjson.Get(reply, fields).Raw, want)
	}
}

func TestAStreamKeepsItsPaceAndAStallEndsWithReleaseOrTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := New(Config{}), time.Now()
		script := Script{Output: 40, Chunks: 4, Latency: time.Second, Gap: time.Second, Stall: true, After: 1}
		time.AfterFunc(time.Minute, func() {
			equal(t, p.Stats(), Stats{Served: 1, Running: 1, Stalled: 1, Tokens: 41, PeakConcurrency: 1})
			p.Release()
		})
		send(t.Context(), Handler(p), chatPath, streamedChat, script)
		equal(t, time.Since(began), 63*time.Second)

		for _, body := range []string{streamedChat, plainChat} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			send(ctx, Handler(p), chatPath, body, script)
			cancel()
		}
		equal(t, p.Stats(), Stats{Served: 3, Cancelled: 2, Tokens: 3 * 41, PeakConcurrency: 1})
		equal(t, p.Bill(), Bill{Calls: 3, Input: 3, Output: 40 + 10})
	})
}

func TestTheObserverSeesTheBytesThatTheCallerGets(t *testing.T) {
	seen := make(chan Exchange, 1)
	server := httptest.NewServer(Handler(New(Config{Observe: func(x Exchange) { seen <- x }})))
	defer server.Close()
	for _, body := range []string{plainChat, streamedChat} {
		for _, script := range []Script{
			{}, {SplitSeed: 7}, {Gzip: true, SplitSeed: 8}, {Cut: true, After: 3}, {Fail: NoCredit},
		} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+chatPath+"?a=b",
				strings.NewReader(body))
			check(t, err)
			request.Header.Set(ScriptHeader, script.String())
			response, err := server.Client().Do(request)
			check(t, err)
			got, err := io.ReadAll(response.Body)
			response.Body.Close()
			equal(t, errors.Is(err, io.ErrUnexpectedEOF), script.Cut)
			equal(t, response.Uncompressed, script.Gzip)

			x := <-seen
			equal(t, x.Request.Path+"?"+x.Request.Query+string(x.Request.Body), chatPath+"?a=b"+body)
			equal(t, x.Reply.Status, response.StatusCode)
			equal(t, string(x.Reply.Body), string(got))
		}
	}
}
