package mock

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// An edit spoils a valid body by replacing its first from with to. The refusal must then contain want.
type edit struct{ from, to, want string }

// checkEdits checks that a strict provider accepts a body and refuses each edit of it, at no cost.
func checkEdits(t *testing.T, config Config, path, body string, edits ...edit) {
	t.Helper()
	config.Strict = true
	p := New(config)
	handler := Handler(p)
	reply := send(t.Context(), handler, path, body, Script{})
	if reply.Code != http.StatusOK {
		t.Fatalf("the valid body got %d: %s", reply.Code, reply.Body)
	}
	for _, e := range edits {
		reply := send(t.Context(), handler, path, strings.Replace(body, e.from, e.to, 1), Script{})
		message := gjson.Get(reply.Body.String(), "error.message").Str
		if reply.Code != http.StatusBadRequest || !strings.Contains(message, e.want) {
			t.Errorf("with %s for %s: got %d %q, want %q", e.to, e.from, reply.Code, message, e.want)
		}
	}
	equal(t, p.Bill().Calls, 1)
}

var (
	signedThinking = `{"type":"thinking","thinking":"Hm","signature":"` + ThinkingSignature("Hm") + `"},`
	claudeToolLoop = `{"model":"claude-sonnet-4-6","max_tokens":2000,"thinking":{"type":"enabled","budget_tokens":1024},
		"tools":[{"name":"read","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":"Go"},
		{"role":"assistant","content":[` + signedThinking + `{"type":"tool_use","id":"a","name":"read","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"x"},{"type":"text","text":"More"}]}]}`
)

func TestStrictMessages(t *testing.T) {
	checkEdits(t, Config{}, "/v1/messages", claudeToolLoop,
		edit{`{`, `{"seed":1,`, "seed: Extra inputs are not permitted"},
		edit{`{`, `{"max_tokens":2000,`, "Duplicate field"},
		edit{`{`, `{"context_management":{},`, "context_management: Extra inputs"},
		edit{`{`, `{"temperature":1.5,`, "temperature: range"},
		edit{`{`, `{"temperature":0.5,`, "only be set to 1"},
		edit{`{`, `{"tool_choice":{"type":"any"},`, "forces tool use"},
		edit{`2000`, `1000`, "must be greater than `thinking.budget_tokens`"},
		edit{`sonnet-4-6`, `opus-5`, "not supported for this model"},
		edit{`"name":"read"`, `"name":"a.b"`, "tools.0.custom.name"},
		edit{`"id":"a"`, `"id":"functions.read:0"`, "tool_use.id: String should match"},
		edit{`"tool_use_id":"a"`, `"tool_use_id":"b"`, "unexpected `tool_use_id`"},
		edit{`{"type":"tool_result"`, `{"type":"text","text":"First"},{"type":"tool_result"`, "without `tool_result`"},
		edit{`"input":{}`, `"input":"{}"`, "valid dictionary"},
		edit{`"More"`, `""`, "must be non-empty"},
		edit{`"Go"`, `" "`, "non-whitespace"},
		edit{`"Go"`, `[]`, "non-empty content"},
		edit{`"Go"}`, `"Go"},{"role":"system","content":"Late"}`, `Unexpected role "system"`},
		edit{`{"role":"user","content":"Go"},`, ``, "first message"},
		edit{`"More"}]}`, `"More"}]},{"role":"assistant","content":"So"}`, "prefill"},
		edit{`"Hm"`, `"Changed"`, "Invalid `signature`"},
		edit{ThinkingSignature("Hm"), ``, "Invalid `signature`"},
		edit{signedThinking, ``, "must start with a thinking block"},
	)
}

func TestALookAlikesThinkingIsNotClaudes(t *testing.T) {
	lookAlike := Config{LookAlike: true}
	body := strings.Replace(claudeToolLoop, ThinkingSignature("Hm"), lookAlike.thinkingSignature("Hm"), 1)
	checkEdits(t, lookAlike, "/v1/messages", body, edit{body, claudeToolLoop, "Invalid `signature`"})
	checkEdits(t, Config{}, "/v1/messages", claudeToolLoop, edit{claudeToolLoop, body, "Invalid `signature`"})
}

func TestStrictChat(t *testing.T) {
	const result = `,{"role":"tool","tool_call_id":"a","content":"x"}`
	checkEdits(t, Config{}, chatPath, `{"model":"gpt-5.6-terra",
		"tools":[{"type":"function","function":{"name":"read","parameters":{"type":"object"}}}],
		"messages":[{"role":"user","content":"Go"},{"role":"assistant","content":null,
		"tool_calls":[{"id":"a","type":"function","function":{"name":"read","arguments":"{}"}}]}`+result+`]}`,
		edit{`{`, `{"top_k":1,`, "Unknown parameter: 'top_k'"},
		edit{`{`, `{"max_tokens":9,`, "Use 'max_completion_tokens'"},
		edit{`{`, `{"tool_choice":"any",`, "'tool_choice'"},
		edit{`"name":"read"`, `"name":"read","strict":true`, "'additionalProperties'"},
		edit{`"id":"a"`, `"id":"` + strings.Repeat("a", 41) + `"`, "maximum length 40"},
		edit{`"tool_call_id":"a"`, `"tool_call_id":"b"`, "must be a response to a preceding message"},
		edit{result, ``, "did not have response messages: a"},
		edit{result, `,{"role":"user","content":"Wait"}` + result, "did not have response messages: a"},
		edit{`"x"`, `[{"type":"image_url","image_url":{"url":"u"}}]`, "cannot hold 'image_url'"},
		edit{`"content":null`, `"reasoning_content":"Hm"`, "messages.1.reasoning_content"},
		edit{`"{}"`, `{}`, "expected a string"},
	)
}

func TestStrictResponses(t *testing.T) {
	const result = `,{"type":"function_call_output","call_id":"a","output":"x"}`
	checkEdits(t, Config{}, "/v1/responses", `{"model":"m","store":false,"input":[{"role":"user","content":"Go"},
		{"role":"assistant","content":[{"type":"output_text","text":"So"}]},
		{"type":"function_call","id":"fc_1","call_id":"a","name":"read","arguments":"{}"}`+result+`]}`,
		edit{`{`, `{"stop":["x"],`, "Unknown parameter: 'stop'"},
		edit{`{`, `{"max_output_tokens":15,`, "max_output_tokens"},
		edit{`output_text`, `input_text`, "Supported values are: output_text"},
		edit{`fc_1`, `toolu_1`, "begins with 'fc'"},
		edit{`"call_id":"a"`, `"call_id":"` + strings.Repeat("a", 65) + `"`, "maximum length 64"},
		edit{`"call_id":"a"`, `"call_id":"b"`, "No tool call found"},
		edit{result, ``, "No tool output found"},
		edit{`"Go"}`, `"Go"},{"type":"reasoning","id":"rs_1","summary":[]}`, "not found"},
		edit{`"Go"}`, `"Go"},{"type":"reasoning","summary":[],"encrypted_content":"another's"}`, "could not be verified"},
		edit{`"Go"}`, `"Go"},{"type":"thinking"}`, "Invalid value: 'thinking'"},
	)
}

func TestStrictGemini(t *testing.T) {
	const path, result = "/v1beta/models/gemini-3-pro:generateContent", `{"functionResponse":{"name":"b","response":{}}}`
	signature := `,"thoughtSignature":"` + ThoughtSignature("") + `"`
	body := `{"tools":[{"function_declarations":[{"name":"a","parameters":{"type":"OBJECT"}}]}],
		"contents":[{"role":"user","parts":[{"text":"Go"}]},
		{"role":"model","parts":[{"functionCall":{"name":"a"}` + signature + `},{"functionCall":{"name":"b"}}]},
		{"role":"user","parts":[{"functionResponse":{"name":"a","response":{}}},` + result + `]}]}`
	checkEdits(t, Config{}, path, body,
		edit{`{`, `{"stream":true,`, `Unknown name "stream"`},
		edit{`"OBJECT"`, `"OBJECT","additionalProperties":false`, `Unknown name "additionalProperties"`},
		edit{`"OBJECT"`, `["string","null"]`, "parameters.type"},
		edit{`"model"`, `"assistant"`, "valid role"},
		edit{`"Go"`, `""`, "one initialized field"},
		edit{`,` + result, ``, "in number and in order"},
		edit{`"response":{}`, `"response":"x"`, "function_response.response"},
		edit{signature, ``, "missing a thought_signature"},
		edit{ThoughtSignature(""), ThoughtSignature(Vertex), "Corrupted thought signature"},
	)
	checkEdits(t, Config{}, path, strings.Replace(body, ThoughtSignature(""), standInSignatures[0], 1))
	checkEdits(t, Config{}, "/v1beta/models/gemini-2.5-pro:generateContent", strings.Replace(body, signature, "", 1),
		edit{`"response":{}`, `"response":{},"parts":[]`, "Multimodal function responses"})
}

func TestAChatOnlyServerHasNoResponses(t *testing.T) {
	handler := Handler(New(Config{ChatOnly: true}))
	reply := send(t.Context(), handler, "/v1/responses", `{"model":"m","input":"Go"}`, Script{})
	equal(t, reply.Code, http.StatusNotFound)
	equal(t, send(t.Context(), handler, chatPath, plainChat, Script{}).Code, http.StatusOK)
}

func TestAScriptThinksSpeaksAndCallsInParallelInEveryAPI(t *testing.T) {
	script := Script{Thought: "Hm", Text: "So", Tool: ToolCall{Name: "a"}, Parallel: []ToolCall{{Name: "b"}}}
	for _, api := range []struct{ path, body, fields string }{
		{chatPath, plainChat, "choices.0.message.[reasoning_content,content,tool_calls.#.function.name]"},
		{"/v1/messages", claudeToolLoop, "content.[0.thinking,1.text,#.name]"},
		{
			"/v1/responses", `{"model":"m","input":"Go","reasoning":{"summary":"auto"}}`,
			"output.[0.summary.0.text,1.content.0.text,#.name]",
		},
		{
			"/v1beta/models/m:generateContent",
			`{"contents":[{"parts":[{"text":"Go"}]}],"generationConfig":{"thinkingConfig":{"includeThoughts":true}}}`,
			"candidates.0.content.parts.[0.text,1.text,#.functionCall.name]",
		},
	} {
		handler := Handler(New(Config{Strict: true, ChatOnly: api.path == chatPath}))
		reply := send(t.Context(), handler, api.path, api.body, script)
		equal(t, gjson.Get(reply.Body.String(), api.fields).Raw, `["Hm","So",["a","b"]]`)
	}
}
