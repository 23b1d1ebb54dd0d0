package mock

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

var twoSteps = Task{
	Steps: []Step{
		{Call: ToolCall{Name: "read", Input: `{"path":"a"}`}, Result: "apple"},
		{Call: ToolCall{Name: "list", Input: `{"path":"b"}`}, Result: "banana"},
	},
	Answer: "Déjà vu: 終わり",
}

func TestATaskAdvancesWithEachToolResultInEveryFormat(t *testing.T) {
	for _, api := range []struct{ path, body, result, name, input, text string }{
		{
			chatPath, `{"model":"m","messages":[{"role":"user","content":"Go"}%s]}`, `,{"role":"tool","content":%q}`,
			"choices.0.message.tool_calls.0.function.name", "choices.0.message.tool_calls.0.function.arguments",
			"choices.0.message.content",
		},
		{
			"/v1/responses", `{"model":"m","input":[{"role":"user","content":"Go"}%s]}`,
			`,{"type":"function_call_output","output":%q}`,
			"output.0.name", "output.0.arguments", "output.0.content.0.text",
		},
		{
			"/v1/messages", `{"model":"m","max_tokens":99,"messages":[{"role":"user","content":"Go"}%s]}`,
			`,{"role":"user","content":[{"type":"tool_result","content":%q}]}`,
			"content.0.name", "content.0.input", "content.0.text",
		},
		{
			"/v1beta/models/m:generateContent", `{"contents":[{"parts":[{"text":"Go"}]}%s]}`,
			`,{"parts":[{"functionResponse":{"response":{"output":%q}}}]}`,
			"candidates.0.content.parts.0.functionCall.name", "candidates.0.content.parts.0.functionCall.args",
			"candidates.0.content.parts.0.text",
		},
	} {
		handler := Handler(New(Config{Script: twoSteps.Script}))
		turn := func(results string) (int, gjson.Result) {
			reply := send(t.Context(), handler, api.path, fmt.Sprintf(api.body, results), Script{})
			return reply.Code, gjson.Parse(reply.Body.String())
		}
		results := ""
		for _, step := range twoSteps.Steps {
			_, reply := turn(results)
			equal(t, ToolCall{Name: reply.Get(api.name).Str, Input: reply.Get(api.input).String()}, step.Call)

			status, _ := turn(results + fmt.Sprintf(api.result, "no such file"))
			equal(t, status, http.StatusBadRequest)
			results += fmt.Sprintf(api.result, "it says "+step.Result)
		}
		_, reply := turn(results)
		equal(t, reply.Get(api.text).Str, twoSteps.Answer)
	}
}

func TestAScriptedTextIsStreamedInWholeCharacters(t *testing.T) {
	reply := send(t.Context(), Handler(New(Config{})), chatPath, streamedChat, Script{Text: twoSteps.Answer})
	var text strings.Builder
	for line := range strings.Lines(reply.Body.String()) {
		text.WriteString(gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta.content").Str)
	}
	equal(t, text.String(), twoSteps.Answer)
}

func TestFreeformInputCallsACustomTool(t *testing.T) {
	script := Script{Tool: ToolCall{Name: "exec", Input: "print(1)"}}
	reply := send(t.Context(), Handler(New(Config{})), "/v1/responses", `{"model":"m","input":"Go"}`, script)
	call := gjson.Get(reply.Body.String(), "output.0.[type,name,input]")
	equal(t, call.Raw, `["custom_tool_call","exec","print(1)"]`)
}
