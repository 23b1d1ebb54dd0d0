package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/registry"
)

func TestNamesAndPathsAsClientsUseThem(t *testing.T) {
	observed := make(chan mock.Request, 1)
	anyModel := mock.New(mock.Config{Dialect: mock.Anthropic, Observe: func(x mock.Exchange) { observed <- x.Request }})
	u, google := listen(t, mock.OpenAI), listen(t, mock.Gemini)
	r := open(t, fmt.Sprintf(`
targets:
  claude: {provider: anthropic, match: ["claude-*"], base_url: %[1]q}
  cloud: {provider: anthropic, model: claude-sonnet-4-6, base_url: %[1]q, region: eu}
  other-cloud: {provider: anthropic, model: twin, base_url: %[1]q}
  third-cloud: {provider: anthropic, model: twin, base_url: %[1]q}
%s%sroutes:
  sonnet: {match: ["claude-sonnet-*"], tiers: [[claude], [cloud]]}
agents:
  default: {}
  confined: {routes: [sonnet]}
`, serveWith(t, mock.Handler(anyModel).ServeHTTP), u.target("gpt"), google.target("flash")))
	message := func(model string, headers ...string) string {
		a := r.ok("/v1/messages", chat(model, `,"max_tokens":9`), headers...)
		sent := <-observed
		return strings.TrimSpace(a.header.Get(targetHeader) + " " + sent.Model + " " + sent.Header.Get("Anthropic-Beta"))
	}

	equal(t, message("claude-sonnet-4-5"), "claude claude-sonnet-4-5")
	equal(t, message("claude-sonnet-4-5", "Quorate-Region", "eu"), "cloud claude-sonnet-4-6")
	equal(t, message("sonnet"), "claude claude-sonnet-4-6")
	equal(t, message("claude-opus-5[1m]"), "claude claude-opus-5 context-1m-2025-08-07")
	equal(t, message("anthropic/claude-sonnet-5[1m]", "Anthropic-Beta", "effort-2025-11-24", "Quorate-Agent", "confined"),
		"claude claude-sonnet-5 effort-2025-11-24,context-1m-2025-08-07")
	equal(t, message("sonnet[1m]", "Anthropic-Beta", "context-1m-2025-08-07"),
		"claude claude-sonnet-4-6 context-1m-2025-08-07")
	r.expectRefusal(r.post("/v1/messages", chat("twin", "")), 404, "not_found",
		"is ambiguous, because it is the model of the targets other-cloud, third-cloud")
	for _, model := range []string{"twin", "claude-opus-5[1m]", "anthropic/claude", "openai/real"} {
		a := r.post("/v1/messages", chat(model, ""), "Quorate-Agent", "confined")
		r.expectRefusal(a, 403, "forbidden", "may use sonnet")
	}

	equal(t, r.ok("/v1/chat/completions", chat("openai/real", "")).header.Get(targetHeader), "gpt")
	r.ok("/v1/responses", `{"model":"openai/gpt","input":"Hello"}`)
	r.ok("/v1/embeddings", `{"model":"gpt","input":"Hello"}`)
	equal(t, u.last().Request.Path, "/v1/embeddings")
	r.ok("/v1beta/models/flash:generateContent", `{"contents":[{"role":"user","parts":[{"text":"Hello"}]}]}`)
	contains(t, r.ok("/v1/messages/count_tokens", chat("claude-sonnet-5[1m]", "")).body, "input_tokens")
	equal(t, (<-observed).Model, "claude-sonnet-5")

	list := r.do(http.MethodGet, "/v1/models", "", "Quorate-Agent", "confined").body
	equal(t, gjson.Get(list, "data.#.display_name").Raw, `["claude-sonnet-4-6","sonnet"]`)
	equal(t, r.do(http.MethodGet, "/v1/models/claude-sonnet-9", "").status, http.StatusOK)
	equal(t, r.do(http.MethodGet, "/v1/models/nothing", "").status, http.StatusNotFound)
	for _, probe := range []string{"/api/hello", "/v1", "/v1/"} {
		equal(t, r.do(http.MethodHead, probe, "", "Authorization", "").status, http.StatusOK)
	}
}

// sdkHeaders are those by which the gateway tells the formats' SDKs apart.
var sdkHeaders = map[string]http.Header{
	"openai": {}, "anthropic": {"Anthropic-Version": {"2023-06-01"}}, "gemini": {"X-Goog-Api-Key": {"key"}},
}

func TestABarePathIsTheOperationOfItsCallersFormat(t *testing.T) {
	for format, requests := range map[string][]string{
		"openai": {
			"GET /v1/models", "GET /v1/models/m", "POST /v1/chat/completions", "POST /v1/completions",
			"POST /v1/responses/compact", "GET /v1/responses/resp_1", "POST /v1/responses/resp_1/cancel",
			"POST /v1/files", "GET /v1/files/file-1/content", "POST /v1/uploads", "POST /v1/batches", "GET /v1/batches/b",
			"POST /v1/conversations", "POST /v1/images/generations", "POST /v1/audio/speech", "POST /v1/moderations",
			"POST /v1/rerank", "POST /v2/rerank", "POST /v1/ocr",
		},
		"anthropic": {
			"GET /v1/models", "POST /v1/files", "POST /v1/messages/batches", "GET /v1/messages/batches/b/results",
		},
		"gemini": {"GET /v1/models", "GET /v1beta/models", "POST /v1/models/m:generateContent"},
	} {
		for _, request := range requests {
			method, path, _ := strings.Cut(request, " ")
			bare, prefixed := httptest.NewRequest(method, path, nil), httptest.NewRequest(method, "/"+format+path, nil)
			got, isServed := registry.Route(method, registry.Qualify(bare.URL, sdkHeaders[format]))
			want, _ := registry.Route(method, prefixed.URL)
			if !isServed || got.Format.Name() != format || got.Kind != want.Kind || got.Path != want.Path {
				t.Errorf("%s in %s: got %+v, want %+v", request, format, got, want)
			}
		}
	}
}

// A test of package api holds the document to the API's routes.
func TestTheGatewayShadowsNoPathOfTheAPI(t *testing.T) {
	text, err := os.ReadFile("../api/openapi.json")
	check(t, err)
	var document struct{ Paths map[string]json.RawMessage }
	check(t, json.Unmarshal(text, &document))
	equal(t, document.Paths["/v1/batch"] != nil, true)
	document.Paths["/assets/app.js"], document.Paths["/v1/reservation"] = nil, nil

	for pattern := range document.Paths {
		path := strings.NewReplacer("{", "", "}", "").Replace(pattern)
		for _, header := range sdkHeaders {
			for _, method := range []string{"GET", "HEAD", "POST", "PUT", "DELETE"} {
				request, reachedAPI := httptest.NewRequest(method, path, nil), false
				request.Header = header
				api := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reachedAPI = true })
				if _, isTaken := registry.Route(method, registry.Qualify(request.URL, header)); !isTaken {
					new(Gateway).Before(api).ServeHTTP(httptest.NewRecorder(), request)
				}
				if !reachedAPI {
					t.Errorf("the gateway takes %s %s with the headers %v", method, path, header)
				}
			}
		}
	}
}
