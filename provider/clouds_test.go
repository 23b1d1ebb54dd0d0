package provider_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/registry"
)

const (
	invokeID, mantleID, ossID = "us.anthropic.claude-sonnet-4-6", "anthropic.claude-sonnet-5", "openai.gpt-oss-120b"
	claudeID, geminiID        = "claude-sonnet-4-5@20250929", "gemini-2.5-pro"

	toMessages, toCount = "/anthropic/v1/messages", "/anthropic/v1/messages/count_tokens"
	toChat, toResponses = "/openai/v1/chat/completions", "/openai/v1/responses"
	toGemini            = "/gemini/v1beta/models/m"

	greeting = `"messages":[{"role":"user","content":"Hi"}]`
)

// cloudOf returns the provider of a model at whichever cloud has such ids.
func cloudOf(t testing.TB, model string) provider.Provider {
	t.Helper()
	name, site := "bedrock", provider.Site{Model: model, Location: "us-east-1"}
	if model == claudeID || model == geminiID {
		name, site = "vertex", provider.Site{Model: model, Project: "acme"}
	}
	site, problem := registry.Lookup(name).Cloud.Complete(site)
	if problem != nil && !problem.IsWarning {
		t.Fatal(problem.Message)
	}
	return registry.At(name, site)
}

func requestAt(path, body string) (*provider.Request, error) {
	op, _ := registry.Route(http.MethodPost, &url.URL{Path: path})
	return provider.ParseRequest(op, []byte(body))
}

// adapt returns the address and the body with which a request goes to a cloud, and the hints that it has lost.
func adapt(to provider.Provider, r *provider.Request, changes provider.Changes, h http.Header) (_, _, omitted string) {
	body := &jsonedit.Body{Text: r.Body}
	to.Format.Rewrite(r, changes, body)
	omitted = strings.Join(to.Adapter.AdaptRequest(r, changes, h, body), " ")
	edited, _ := body.Open()
	text, _ := io.ReadAll(edited)
	destination := provider.Destination{BaseURL: "http://cloud", Model: changes.Model, Stream: r.Stream}
	return strings.TrimPrefix(to.Endpoint.URL(r.Operation, destination), "http://cloud"), string(text), omitted
}

func TestRequestsTakeTheFormOfTheirCloud(t *testing.T) {
	const (
		bedrockVersion = `{"anthropic_version":"bedrock-2023-05-31",`
		vertexVersion  = `{"anthropic_version":"vertex-2023-10-16",`
		publishers     = "/projects/acme/locations/global/publishers/"
		mark           = `"cache_control":{"type":"ephemeral"}`
		arn            = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1"
	)
	counted := bedrockVersion + `"max_tokens":2001,"thinking":{"budget_tokens":2000},` + greeting + `}`
	for name, c := range map[string]struct{ model, path, body, wantURL, wantBody, wantOmitted string }{
		"Invoke has the model and the stream in its path": {
			invokeID, toMessages, `{"model":"m", "max_tokens":9,` + greeting + `, "stream":true }`,
			"/model/" + invokeID + "/invoke-with-response-stream", bedrockVersion + `"max_tokens":9,` + greeting + ` }`, "",
		},
		"an ARN is one part of the path": {
			arn, toMessages, `{` + greeting + `,"model":"m","service_tier":"auto","speed":null,"novel":null}`,
			"/model/" + strings.ReplaceAll(arn, "/", "%2F") + "/invoke",
			bedrockVersion + greeting + `}`, "service_tier speed",
		},
		"a top-level breakpoint moves to a text": {
			invokeID, toMessages, `{"model":"m",` + mark + `,` + greeting + `}`, "/model/" + invokeID + "/invoke",
			bedrockVersion + `"messages":[{"role":"user","content":[{"type":"text","text":"Hi",` + mark + `}]}]}`, "",
		},
		"a top-level breakpoint passes over thinking": {
			invokeID, toMessages,
			`{"messages":[{"content":[{"type":"image"},{"type":"thinking"}]}],"model":"m",` + mark + `}`,
			"/model/" + invokeID + "/invoke",
			bedrockVersion + `"messages":[{"content":[{"type":"image",` + mark + `},{"type":"thinking"}]}]}`, "",
		},
		"Bedrock counts for the plain id, in base64": {
			invokeID, toCount, `{"model":"m","thinking":{"budget_tokens":2000},` + greeting + `}`,
			"/model/anthropic.claude-sonnet-4-6/count-tokens",
			`{"input":{"invokeModel":{"body":"` + base64.StdEncoding.EncodeToString([]byte(counted)) + `"}}}`, "",
		},
		"Mantle gets no service tier and no cache scope": {
			mantleID, toMessages, `{"model":"m","system":[{"cache_control":{"type":"ephemeral","scope":"global"}}],"x":1}`,
			toMessages, `{"model":"` + mantleID + `","system":[{` + mark + `}],"x":1}`, "cache_control.scope",
		},
		"Mantle has its open models below v1": {
			ossID, toChat, `{"model":"m"}`, "/v1/chat/completions", `{"model":"` + ossID + `"}`, "",
		},
		"and GPT below openai": {
			"openai.gpt-5.5", toResponses, `{"model":"m"}`, toResponses, `{"model":"openai.gpt-5.5"}`, "",
		},
		"Vertex keeps stream": {
			claudeID, toMessages, `{"stream":true,"model":"m"}`,
			"/v1" + publishers + "anthropic/models/" + claudeID + ":streamRawPredict", vertexVersion + `"stream":true}`, "",
		},
		"Vertex counts with the model in the body": {
			claudeID, toCount, `{"model":"m"}`,
			"/v1" + publishers + "anthropic/models/count-tokens:rawPredict",
			vertexVersion + `"model":"` + claudeID + `"}`, "",
		},
		"Gemini gets roles, and no service tier": {
			geminiID, toGemini + ":generateContent", `{"contents":[{"parts":[]}],"serviceTier":"standard"}`,
			"/v1beta1" + publishers + "google/models/" + geminiID + ":generateContent",
			`{"contents":[{"role":"user","parts":[]}]}`, "serviceTier",
		},
		"Gemini never runs a wrapped request, which was not priced": {
			geminiID, toGemini + ":generateContent", `{"generateContentRequest":{"contents":[]}}`,
			"/v1beta1" + publishers + "google/models/" + geminiID + ":generateContent",
			`{"generateContentRequest":{"contents":[]}}`, "",
		},
		"Gemini counts an unwrapped request": {
			geminiID, toGemini + ":countTokens", `{"generateContentRequest":{"model":"models/m","contents":[]}}`,
			"/v1beta1" + publishers + "google/models/" + geminiID + ":countTokens", `{"contents":[]}`, "",
		},
	} {
		r, err := requestAt(c.path, c.body)
		to := cloudOf(t, c.model)
		if err != nil || to.Lacks(r) != "" {
			t.Fatalf("%s: %v; it lacks %q", name, err, to.Lacks(r))
		}
		address, body, omitted := adapt(to, r, provider.Changes{Model: c.model, StandardTier: true}, http.Header{})
		if address != c.wantURL || body != c.wantBody || omitted != c.wantOmitted {
			t.Errorf("%s\n got %s %s %q\nwant %s %s %q", name, address, body, omitted, c.wantURL, c.wantBody, c.wantOmitted)
		}
	}
}

func TestInvokeGetsItsOwnBetasInTheBodyAndNoSignatureOfTheCallers(t *testing.T) {
	r, _ := requestAt(toMessages, `{"model":"m","cache_control":{"type":"ephemeral"},`+greeting+`}`)
	header := http.Header{
		"Anthropic-Beta":       {"oauth-2025-04-20, effort-2025-11-24", "advanced-tool-use-2025-11-20,effort-2025-11-24"},
		"X-Amz-Security-Token": {"theirs"}, "X-Amzn-Bedrock-Service-Tier": {"priority"},
		"X-Amzn-Bedrock-Trace": {"ENABLED"},
	}
	_, body, omitted := adapt(cloudOf(t, invokeID), r, provider.Changes{Model: invokeID, ExtendCache: true}, header)
	moved := gjson.Get(body, "[anthropic_beta,messages.0.content.0.cache_control.ttl]")
	got := fmt.Sprint(moved, " ", omitted, " ", header)
	const want = `[["effort-2025-11-24","tool-search-tool-2025-10-19"],"1h"] ` +
		`x-amzn-bedrock-service-tier anthropic-beta:oauth-2025-04-20 ` +
		`map[Accept:[application/json] Content-Type:[application/json]]`
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestACallerCannotUseTheNodesRightsAtACloud(t *testing.T) {
	file := func(uri string) string { return `{"parts":[{"file_data":{"fileUri":"` + uri + `"}}]}` }
	const toGenerate = toGemini + ":generateContent"
	for _, c := range []struct {
		model, path, members string
		isAllowed            bool
	}{
		{geminiID, toGenerate, `"contents":[` + file("https://example.com/a.pdf") + `]`, true},
		{geminiID, toGenerate, `"contents":[` + file("gs://bucket/a.pdf") + `]`, false},
		{geminiID, toGenerate, `"contents":` + file(`\u0067s://bucket/a.pdf`), false},
		{geminiID, toGenerate, `"systemInstruction":` + file("https://storage.googleapis.com/bucket/a.pdf"), false},
		{geminiID, toGenerate, `"contents":[{"parts":[{"functionResponse":` + file("gs://bucket/a") + `}]}]`, false},
		{geminiID, toGenerate, `"tools":[{"retrieval":{}}]`, false},
		{geminiID, toGenerate, `"tools":[{"googleSearch":{}},{"functionDeclarations":[]}]`, true},
		{ossID, toChat, `"messages":[{"content":[{"image_url":{"url":"s3://bucket/a.png"}}]}]`, false},
		{ossID, toChat, `"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,AA"}}]}]`, true},
	} {
		r, err := requestAt(c.path, `{"model":"m",`+c.members+`}`)
		if lacks := cloudOf(t, c.model).Lacks(r); err != nil || (lacks == "") != c.isAllowed {
			t.Errorf("%s: %v; the cloud lacks %q", c.members, err, lacks)
		}
	}

	paths := map[string]string{
		invokeID: toMessages, mantleID: toMessages, claudeID: toMessages, ossID: toChat, geminiID: toGenerate,
	}
	for model, path := range paths {
		r, _ := requestAt(path, `{"model":"m"}`)
		query := []string{"X-Amz-Security-Token=theirs", "%24userProject=theirs", "$userProject=theirs"}
		address := cloudOf(t, model).Endpoint.URL(r.Operation, provider.Destination{Model: model, Query: query})
		if strings.Contains(address, "theirs") {
			t.Errorf("the caller's query reaches %s", address)
		}
	}
}

func TestWhatACloudLacksIsNamed(t *testing.T) {
	block := func(b string) string {
		return `"messages":[{"content":[{"type":"tool_result","content":[` + b + `]}]}]`
	}
	const invoke, mantle, vertex, all = invokeID, mantleID, claudeID, invokeID + " " + mantleID + " " + claudeID
	for _, c := range []struct{ path, members, feature, lackedBy string }{
		{toMessages, `"tools":[{"type":"web_search_20250305"}]`, "server tools", invoke + " " + mantle},
		{toMessages, `"tools":[{"type":"code_execution_20250825"}]`, "server tools", all},
		{toMessages, `"tools":[{"type":"bash_20250124"},{"input_schema":{"type":"url"}}]`, "", ""},
		{toMessages, block(`{"type":"web_fetch_tool_result"}`), "server tools", all},
		{toMessages, block(`{"type":"image","source":{"type":"url"}}`), "images and documents by URL", all},
		{toMessages, block(`{"type":"document","source":{"type":"file"}}`), "stored files", all},
		{toMessages, block(`{"type":"tool_use","input":{"type":"url"}}`), "", ""},
		{toMessages, block(`{"type":"tool_addition"}`), "changes of tools within a conversation", mantle},
		{toMessages, `"fallbacks":"default"`, "fallbacks", all},
		{toMessages, `"mcp_servers":[{}]`, "MCP servers", all},
		{toMessages, `"speed":"fast"`, "fast mode", all},
		{toMessages, `"inference_geo":"us"`, "inference_geo", all},
		{toMessages, `"output_config":{"format":{}}`, "structured output", mantle},
		{toMessages, `"tools":[{"strict":false},{"strict":true}]`, "structured output", mantle},
		{toMessages, `"novel":1`, "a member that it does not know", invoke},
		{"/anthropic/v1/messages/batches", `"requests":[]`, "this operation", all},
		{toResponses, `"tools":[{"type":"web_search"}]`, "server tools", ossID},
		{toResponses, `"input":[{"content":[{"file_id":"f"}]}]`, "stored files", ossID},
		{toChat, `"messages":[{"content":[{"image_url":{"url":"https://a"}}]}]`, "images and documents by URL", ossID},
		{toChat, `"messages":[{"content":[{"image_url":{"url":"data:,"}},{"text":"http"}]}]`, "", ""},
		{"/openai/v1/embeddings", `"input":"a"`, "this operation", ossID},
		{toGemini + ":embedContent", `"content":{}`, "this operation", geminiID},
		{toGemini + ":generateContent", `"serviceTier":"flex"`, "a service tier", geminiID},
		{toGemini + ":generateContent", `"tools":[{"googleSearch":{}},{"fileSearch":{}}]`, "file search", geminiID},
		{
			toGemini + ":generateContent",
			`"contents":[{"parts":[{"fileData":{"fileUri":"generativelanguage.googleapis.com"}}]}]`,
			"stored files", geminiID,
		},
	} {
		r, _ := requestAt(c.path, `{"model":"m",`+c.members+`}`)
		for _, model := range []string{invoke, mantle, vertex, ossID, geminiID} {
			to, want := cloudOf(t, model), ""
			if strings.Contains(" "+c.lackedBy+" ", " "+model+" ") {
				want = c.feature
			}
			if to.Format.Name() == r.Operation.Format.Name() && to.Lacks(r) != want {
				t.Errorf("%s lacks %q of %s, want %q", model, to.Lacks(r), c.members, want)
			}
		}
	}
}

func TestACloudsErrorsTakeTheShapeOfTheirFormat(t *testing.T) {
	claudeError := func(kind, rest string) string {
		return `{"type":"error","error":{"type":"` + kind + `",` + rest + `}}`
	}
	const google = `"code":429,"message":"Quota","status":"RESOURCE_EXHAUSTED"`
	own := claudeError("invalid_request_error", `"message":"prompt is too long"`)
	for _, c := range []struct {
		model                 string
		status                int
		exception, body, want string
	}{
		{
			invokeID, 429, "ThrottlingException:http://a", `{"message":"Wait"}`,
			claudeError("rate_limit_error", `"message":"Wait"`),
		},
		{
			invokeID, 503, "", `{"__type":"a#ServiceUnavailableException","Message":"No"}`,
			claudeError("overloaded_error", `"message":"No"`),
		},
		{
			invokeID, 400, "ValidationException", `{"message":"The model returned the following errors: prompt is too long"}`,
			own,
		},
		{
			invokeID, 400, "ValidationException", `{"message":"Input is too long."}`,
			claudeError("invalid_request_error", `"message":"prompt is too long: Input is too long."`),
		},
		{invokeID, 502, "", "<html>", "<html>"},
		{mantleID, 400, "", own, own},
		{claudeID, 429, "", `[{"error":{` + google + `}}]`, claudeError("rate_limit_error", google)},
		{claudeID, 400, "", `{"error":{"message":` + jsonedit.Quote(own) + `}}`, own},
		{claudeID, 400, "", own, own},
	} {
		r, _ := requestAt(toMessages, `{"model":"m"}`)
		response := &http.Response{
			StatusCode: c.status, Header: http.Header{"X-Amzn-Errortype": {c.exception}},
			Body: io.NopCloser(strings.NewReader(c.body)),
		}
		cloudOf(t, c.model).Adapter.AdaptReply(r.Operation, response)
		if got, _ := io.ReadAll(response.Body); string(got) != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.body, got, c.want)
		}
	}
}

func TestRemovingAnyMembersLeavesTheOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	space := func() string { return strings.Repeat(" ", random.IntN(2)) }
	for range 500 {
		var members []string
		want, removed := map[string]int{}, map[string]bool{}
		for i := range random.IntN(5) {
			name := fmt.Sprint("m", i)
			members = append(members, fmt.Sprintf("%s%q%s:%s%d%s", space(), name, space(), space(), i, space()))
			want[name], removed[name] = i, random.IntN(2) == 0
		}
		maps.DeleteFunc(want, func(name string, _ int) bool { return removed[name] })
		body := jsonedit.Body{Text: space() + "{" + strings.Join(members, ",") + "}"}
		root, _ := jsonedit.ParseObject(gjson.Parse(body.Text))
		for i := range random.IntN(3) {
			body.Set(root, fmt.Sprint("new", i), "7")
			want[fmt.Sprint("new", i)] = 7
		}
		body.Remove(root.Result, func(name string) bool { return removed[name] })
		edited, _ := body.Open()
		text, _ := io.ReadAll(edited)
		var got map[string]int
		if err := json.Unmarshal(text, &got); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%s became %s, want %v", body.Text, text, want)
		}
	}
}

func FuzzAnAdaptedRequestIsStillJSON(f *testing.F) {
	f.Add(` {"model":"m","stream":true,"cache_control":{},"system":[{"cache_control":{"scope":1}}],` + greeting + `}`)
	f.Add(`{"cache_control":{"ttl":"5m"},"messages":[{"content":[{"type":"text","cache_control":null}]}],"model":"m"}`)
	f.Add(`{"generateContentRequest":{"model":"m","contents":[{}]},"contents":[{}],"serviceTier":"standard"}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, c := range [][2]string{
			{invokeID, toMessages}, {invokeID, toCount}, {mantleID, toMessages}, {claudeID, toMessages}, {ossID, toChat},
			{geminiID, toGemini + ":generateContent"}, {geminiID, toGemini + ":countTokens"},
		} {
			to := cloudOf(t, c[0])
			r, err := requestAt(c[1], body)
			if err != nil || to.Lacks(r) != "" {
				continue
			}
			changes := provider.Changes{Model: c[0], Ceiling: 5, ExtendCache: true, StandardTier: true}
			if _, adapted, _ := adapt(to, r, changes, http.Header{}); !json.Valid([]byte(adapted)) {
				t.Errorf("%s for %s became %s", body, c, adapted)
			}
		}
	})
}
