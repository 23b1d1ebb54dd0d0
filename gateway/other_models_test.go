package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const (
	geminiRoot = "/gemini/v1beta/"
	form       = "multipart/form-data; boundary=b"
	advisor    = `{"type":"advisor_20260301","name":"advisor","model":"big"}`
	schema     = `{"properties":{"model":{"type":"string"},"route":{}},"default":{"model":"big"}}`
)

type testRequest struct{ url, body, contentType string }

func chatWith(more string) testRequest {
	return testRequest{url: chatURL, body: chat("openai", ","+more)}
}

func messagesWith(more string) testRequest {
	return testRequest{url: messagesURL, body: chat("anthropic", ","+more)}
}

// parts returns a multipart form, given names and values in turn.
func parts(pairs ...string) (body string) {
	for pair := range slices.Chunk(pairs, 2) {
		body += fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", pair[0], pair[1])
	}
	return body + "--b--\r\n"
}

func batch(model string) string {
	return `{"requests":[{"custom_id":"1","params":` + chat("anthropic-1", "") + `},{"params":` + chat(model, "") + `}]}`
}

func jsonLine(model string) string { return `{"custom_id":"1","body":` + chat(model, "") + "}\n" }

var mixedBatch = jsonLine("real") + jsonLine("big")

// refusedRequests could each run another model than that of their route.
var refusedRequests = map[string]testRequest{
	"models":              chatWith(`"models":["real","big"]`),
	"a route's own name":  chatWith(`"models":["openai"]`),
	"a matched model":     chatWith(`"models":["openai-big"]`),
	"another case":        chatWith(`"Models":["big"]`),
	"an escape":           chatWith(`"model\u0073":["big"]`),
	"route":               chatWith(`"route":"fallback"`),
	"preset":              chatWith(`"preset":"mine"`),
	"preset in the name":  {url: chatURL, body: chat("openai-1@preset/mine", "")},
	"list in the name":    {url: chatURL, body: chat("openai-1,big", "")},
	"plugin's models":     chatWith(`"plugins":[{"id":"x","analysis_models":["big"]}]`),
	"plugin that chooses": chatWith(`"plugins":[{"id":"fusion"}]`),
	"tool that chooses":   chatWith(`"tools":[{"type":"openrouter:advisor"}]`),
	"tool's settings":     chatWith(`"tools":[{"parameters":{"model":"big"},"type":"function","type":"openrouter:x"}]`),
	"LiteLLM's fallbacks": chatWith(`"context_window_fallbacks":[{"real":["big"]}]`),
	"extra_body":          chatWith(`"extra_body":{"model":"big"}`),
	"deep nesting":        chatWith(`"x":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000)),
	"image tool": {
		url: responsesURL, body: `{"model":"openai","tools":[{"type":"image_generation","model":"big"}]}`,
	},
	"tools in the input": {url: responsesURL, body: `{"model":"openai","input":[{"tools":[{"model":"big"}]}]}`},
	"query":              {url: chatURL + "?model=big", body: chat("openai", "")},

	"fallbacks":         messagesWith(`"fallbacks":[{"model":"big"}]`),
	"default fallbacks": messagesWith(`"fallbacks":"default"`),
	"advisor":           messagesWith(`"tools":[` + advisor + `]`),
	"advisor added later": {url: messagesURL, body: `{"model":"anthropic","messages":[{"content":[` +
		`{"type":"tool_addition","tool":{"type":"tool_definition","definition":` + advisor + `}}]}]}`},
	"while counting": {url: messagesURL + "/count_tokens", body: chat("anthropic", `,"tools":[`+advisor+`]`)},
	"batch":          {url: "/anthropic/v1/batch", body: batch("big")},

	"manual routing": {
		url:  geminiRoot + "models/gemini:generateContent",
		body: `{"generationConfig":{"routingConfig":{"manualMode":{"modelName":"big"}}}}`,
	},
	"second model": {
		url:  geminiRoot + "models/gemini:batchEmbedContents",
		body: `{"requests":[{"model":"models/gemini","model":"models/big"}]}`,
	},
	"cache":        {url: geminiRoot + "cachedContents", body: `{"model":"models/big"}`},
	"lenient JSON": {url: geminiRoot + "cachedContents", body: `{'model':'models/big',}`},
	"tuned model":  {url: geminiRoot + "tunedModels/big:generateContent", body: `{}`},

	"model in another case": {url: "/openai/v1/videos", body: `{"MODEL":"big"}`},
	"stored agent":          {url: geminiRoot + "interactions", body: `{"agent":"deep-research"}`},
	"byte order mark": {
		url: "/openai/v1/videos", body: "\ufeff" + `{"model":"big"}`, contentType: "text/plain",
	},
	"multipart":            {"/openai/v1/audio/transcriptions", parts("file", "RIFF", "model", "big"), form},
	"broken multipart":     {"/openai/v1/videos", "--b\nnonsense", form},
	"URL-encoded":          {"/openai/v1/videos", "input=hi&mode%6c=big", "application/x-www-form-urlencoded"},
	"batch file":           {"/openai/v1/datasets", parts("purpose", "batch", "file", mixedBatch), form},
	"part of a batch file": {"/openai/v1/datasets/d/parts", parts("data", jsonLine("big")[:30]), form},
	"deployment":           {url: "/openai/v1/deployments/big/images/generations", body: `{}`},
}

// allowedRequests name no other model, or name one only in the caller's own data.
var allowedRequests = map[string]testRequest{
	"its own model": chatWith(`"models":["real"],"provider":{"allow_fallbacks":false},"route":null`),
	"function schemas": chatWith(`"tools":[{"type":"function","function":{"parameters":` + schema +
		`}},{"type":"function","parameters":` + schema + `}]`),
	"output schema": chatWith(`"response_format":{"json_schema":` + schema + `},"metadata":{"model":"big"}`),
	"web search": chatWith(`"plugins":[{"id":"web","engine":"exa"}],"agent_id":"mine","tools":[{"type":"web_search"},` +
		`{"type":"image_generation"}]`),
	"input schema": messagesWith(`"tools":[{"name":"Agent","input_schema":` + schema +
		`,"input_examples":[{"model":"big"}]}]`),
	"a tool's input": {url: messagesURL, body: `{"model":"anthropic","messages":[{"content":[` +
		`{"type":"tool_use","input":{"model":"big","tools":[{"model":"big"}]}},{"type":"fallback",` +
		`"from":{"model":"big"}}]}]}`},
	"MCP tools": messagesWith(`"tools":[{"type":"mcp_toolset","configs":{"get_model":{"enabled":true}}}]`),
	"own batch": {url: "/anthropic/v1/batch", body: batch("real")},
	"embeddings": {
		url: geminiRoot + "models/gemini:batchEmbedContents", body: `{"requests":[{"model":"models/gemini"}]}`,
	},
	"declarations": {
		url:  geminiRoot + "models/gemini:generateContent",
		body: `{"tools":[{"functionDeclarations":[{"parameters":` + schema + `}]}]}`,
	},
	"own cache": {url: geminiRoot + "cachedContents", body: `{"model":"models/gemini-1"}`},
	"own batch file": {
		"/openai/v1/datasets", parts("purpose", "batch", "file", jsonLine("real")+jsonLine("openai-1")), form,
	},
	"data file": {"/openai/v1/files", parts("purpose", "user_data", "file", `{"model":"Beetle"}`), form},
}

func TestARestrictedAgentCannotNameAnotherModel(t *testing.T) {
	t.Parallel()
	address, sent := failingOn(t, "", withStatus(http.StatusTeapot))
	policy := targets()
	for _, format := range []string{"openai", "anthropic", "gemini"} {
		policy += targetAt(format, format, address, fmt.Sprintf(`match: ["%s-*"]`, format), `unmetered: ["/*"]`)
	}
	r := open(t, policy+"agents: {bound: {routes: [openai, anthropic, gemini]}, free: {}}")

	send := func(agent string, q testRequest) answer {
		if q.contentType == "" {
			q.contentType = "application/json"
		}
		return r.post(q.url, q.body, "Quorate-Agent", agent, "Content-Type", q.contentType)
	}
	for name, q := range refusedRequests {
		if a := send("bound", q); a.status != http.StatusForbidden || !strings.Contains(a.body, "leave it out") {
			t.Errorf("%s: a restricted agent got %d %s", name, a.status, a.body)
		}
	}
	header := r.post(chatURL, chat("openai", ""), "Quorate-Agent", "bound", "Azureml-Model-Deployment", "big")
	r.expectRefusal(header, http.StatusForbidden, "forbidden", "the header Azureml-Model-Deployment")
	equal(t, sent.Load(), 0)
	for agent, requests := range map[string]map[string]testRequest{"free": refusedRequests, "bound": allowedRequests} {
		for name, q := range requests {
			if a := send(agent, q); a.status != http.StatusTeapot {
				t.Errorf("%s: agent %s got %d %s", name, agent, a.status, a.body)
			}
		}
	}
}
