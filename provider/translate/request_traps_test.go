package translate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

// Each test in this file is a mistake that other translators have made in requests.

var callsRead = mock.Script{Thought: "Let me look.\n", Tool: mock.ToolCall{Name: "read", Input: `{"path":"a"}`}}

func chatWithCalls(ids ...string) string {
	body := `{"model":"m",` + readTool[Chat] + `"messages":[{"role":"user","content":"Hi"}`
	for _, id := range ids {
		body += fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"id":%q,"type":"function","function":`+
			`{"name":"read","arguments":"{}"}}]},{"role":"tool","tool_call_id":%[1]q,"content":"done"}`, id)
	}
	return body + "]}"
}

func TestToolIDsFitEveryTargetAndStayTheSame(t *testing.T) {
	ids := []string{"functions.read:0", strings.Repeat("x", 70), "call_0", "call_0"}
	for _, target := range allTargets {
		accepted(t, Chat, chatWithCalls(ids...), target) // The mock checks the ids, and pairs calls with results.
	}
	const path = "messages.#.content.0.id"
	short := gjson.GetBytes(to(t, Chat, chatWithCalls(ids[:3]...), opus48).Body, path).Array()
	long := gjson.GetBytes(to(t, Chat, chatWithCalls(ids...), opus48).Body, path).Array()
	if len(short) != 3 || fmt.Sprint(short) != fmt.Sprint(long[:3]) || short[2].Str != "call_0" {
		t.Errorf("the ids %v have become %v", short, long)
	}
}

func TestToolIDsInAReplyAreValidAtTheCallersOwnProvider(t *testing.T) {
	request := ask(Messages, `"max_tokens":99,`+readTool[Messages])
	for _, id := range []string{"functions.read:0", "call_0", "call_0"} {
		script := mock.Script{Tool: mock.ToolCall{Name: "read", Input: "{}", ID: id}}
		request = continued(Messages, request, answer(t, Messages, request, qwen, script))
	}
	untranslated := to(t, Chat, ask(Chat, ""), opus48)
	untranslated.Body = []byte(request)
	serve(t, opus48, untranslated, mock.Script{})
}

func TestAResponsesCallIsPairedByItsCallIDAndNotItsItemID(t *testing.T) {
	const response = `{"status":"completed","output":[{"type":"function_call","id":"fc_1","call_id":"call_1",
		"name":"read","arguments":"{}"}]}`
	want(t, reply(t, to(t, Messages, ask(Messages, ""), gpt56), response), "content.0.id", `"call_1"`)
	want(t, accepted(t, Chat, chatWithCalls("call_1"), gpt56), "input.#.call_id", `["call_1","call_1"]`,
		"input.#.id", "[]")
}

func TestGeminiGetsResultsByNameInTheOrderOfTheirCalls(t *testing.T) {
	const body = `{"model":"m","input":[{"role":"user","content":"Hi"},
		{"type":"function_call","call_id":"a","name":"first","arguments":"{}"},
		{"type":"function_call","call_id":"b","name":"second","arguments":""},
		{"type":"function_call_output","call_id":"b","output":"[2]"},
		{"role":"developer","content":"Hurry."},
		{"type":"function_call_output","call_id":"a","output":"1"}]}`
	want(t, accepted(t, Responses, body, gemini25), "contents.2.parts.#.functionResponse",
		`[{"name":"first","response":{"output":"1"}},{"name":"second","response":{"output":"[2]"}}]`)

	script := mock.Script{Tool: callsRead.Tool, Parallel: []mock.ToolCall{callsRead.Tool}}
	out := answer(t, Chat, ask(Chat, readTool[Chat]), gemini25, script)
	ids := gjson.GetBytes(out, "choices.0.message.tool_calls.#.id")
	if list := ids.Array(); len(list) != 2 || list[0].Str == "" || list[0].Str == list[1].Str {
		t.Errorf("calls without ids got the ids %s", ids)
	}
}

// afterThinking returns a Responses request that continues a tool call which a target made after thinking.
func afterThinking(t *testing.T, target Target) string {
	request := ask(Responses, `"reasoning":{"effort":"high","summary":"auto"},`+readTool[Responses])
	return continued(Responses, request, answer(t, Responses, request, target, callsRead))
}

func TestClaudesThinkingReturnsUnchangedInEveryCloud(t *testing.T) {
	// The caller may even change the summary.
	request := strings.Replace(afterThinking(t, sonnet45), "Let me look.", "Changed.", 1)
	block := fmt.Sprintf(`{"type":"thinking","thinking":%q,"signature":%q}`,
		callsRead.Thought, mock.ThinkingSignature(callsRead.Thought))
	want(t, accepted(t, Responses, request, sonnet45), "messages.1.content.0", block, "thinking.type", `"enabled"`)
	for _, target := range []Target{
		sonnet45.at("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
		sonnet45.at("vertex", "claude-sonnet-4-5@20250929"),
	} {
		want(t, to(t, Responses, request, target).Body, "messages.1.content.0", block)
	}
}

func TestRedactedThinkingReturnsUnchanged(t *testing.T) {
	const content = `[{"type":"redacted_thinking","data":"c2VjcmV0"},
		{"type":"tool_use","id":"a","name":"read","input":{}}]`
	request := ask(Responses, readTool[Responses])
	request = continued(Responses, request, reply(t, to(t, Responses, request, sonnet45), `{"content":`+content+`}`))
	want(t, to(t, Responses, request, sonnet45).Body, "messages.1.content", content)
}

func TestThinkingOfALookAlikeOrWithoutASignatureNeverReachesClaude(t *testing.T) {
	request := ask(Responses, readTool[Responses])
	for signature, source := range map[string]Target{"": sonnet45, "c2ln": sonnet45.at("anthropic", "minimax-m2")} {
		whole := `{"content":[{"type":"thinking","thinking":"Hm","signature":"` + signature + `"},
			{"type":"tool_use","id":"a","name":"read","input":{}}]}`
		next := continued(Responses, request, reply(t, to(t, Responses, request, source), whole))
		want(t, accepted(t, Responses, next, sonnet45), "messages.1.content.#.type", `["tool_use"]`)
		if omitted := to(t, Responses, next, sonnet45).Omitted; !slices.Contains(omitted, "past_reasoning") {
			t.Errorf("omitted are %v", omitted)
		}
	}
}

func TestClaudeDoesNotThinkWithABudgetInATurnWhoseThinkingIsMissing(t *testing.T) {
	chat := ask(Chat, `"reasoning_effort":"high",`+readTool[Chat])
	want(t, accepted(t, Chat, chat, sonnet45), "thinking.budget_tokens", "16384")
	chat = continued(Chat, chat, answer(t, Chat, chat, sonnet45, callsRead))
	want(t, accepted(t, Chat, chat, sonnet45), "thinking", "")
	want(t, accepted(t, Chat, chat, opus48), "thinking.type", `"adaptive"`)

	afterFallback := afterThinking(t, gemini3)
	want(t, accepted(t, Responses, afterFallback, sonnet45), "thinking", "")
	nextTurn := strings.Replace(afterFallback, `"done"}]`,
		`"done"},{"role":"assistant","content":"Read."},{"role":"user","content":"Go on."}]`, 1)
	want(t, accepted(t, Responses, nextTurn, sonnet45), "thinking.type", `"enabled"`)
}

func TestClaudeTakesBackAConversationThatAnotherModelHasContinued(t *testing.T) {
	request := ask(Messages, `"max_tokens":4000,"thinking":{"type":"enabled","budget_tokens":2000},`+readTool[Messages])
	for _, other := range []Target{gpt41, gpt56, qwen, gemini3} {
		next := continued(Messages, request, answer(t, Messages, request, other, callsRead))
		untranslated := to(t, Chat, ask(Chat, ""), sonnet45)
		untranslated.Body = withoutForeignState(t, Messages, next)
		serve(t, sonnet45, untranslated, mock.Script{})
		want(t, untranslated.Body, "messages.1.content.#.type", `["tool_use"]`, "thinking", `{"type":"disabled"}`)
	}
}

func TestGeminiGetsItsSignatureBackOnTheFirstOfParallelCalls(t *testing.T) {
	script := callsRead
	script.Text, script.Parallel = "Reading.", []mock.ToolCall{callsRead.Tool}
	const path = "contents.1.parts.#(functionCall)#.thoughtSignature"
	standIn := `["skip_thought_signature_validator"]`
	for _, api := range callerAPIs {
		request := ask(api, readTool[api])
		request = continued(api, request, answer(t, api, request, gemini3, script))
		signature := fmt.Sprintf("[%q]", mock.ThoughtSignature(""))
		want(t, accepted(t, api, request, gemini3), path, signature)
		want(t, to(t, api, request, gemini3.at("vertex", gemini3.Model)).Body, path, standIn)
	}
}

func TestEncryptedReasoningReturnsOnlyToItsAccount(t *testing.T) {
	const response = `{"output":[{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"gAAA"},
		{"type":"function_call","call_id":"a","name":"read","arguments":"{}"}]}`
	request := ask(Messages, readTool[Messages])
	request = continued(Messages, request, reply(t, to(t, Messages, request, gpt56), response))
	want(t, to(t, Messages, request, gpt56).Body, "input.1",
		`{"type":"reasoning","summary":[],"encrypted_content":"gAAA"}`,
		"store", "false", "include", `["reasoning.encrypted_content"]`)
	other := gpt56
	other.Issuer = "another account"
	want(t, accepted(t, Messages, request, other), "input.#.type", `["message","function_call","function_call_output"]`)
	if strings.Contains(request, gpt56.Issuer) {
		t.Error("the caller is shown the account")
	}
}

func TestAChatServerGetsItsReasoningBack(t *testing.T) {
	request := afterThinking(t, qwen)
	want(t, accepted(t, Responses, request, qwen), "messages.1.reasoning_content", `"Let me look.\n"`)
	want(t, accepted(t, Responses, request, gpt41), "messages.1.reasoning_content", "")
}

func TestImagesInToolResultsNeverVanish(t *testing.T) {
	const body = `{"model":"m","max_tokens":99,"messages":[{"role":"user","content":"Hi"},
		{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"look","input":{}},
			{"type":"tool_use","id":"b","name":"read","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"Seen."},
			{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + png + `"}}]},
			{"type":"tool_result","tool_use_id":"b","is_error":true,"content":"No such file."}]}]}`
	const data, address = `"` + png + `"`, `"data:image/png;base64,` + png + `"`
	const failed = `"The tool failed.\nNo such file."`
	want(t, accepted(t, Messages, body, gpt41), "messages.#.role", `["user","assistant","tool","tool","user"]`,
		"messages.2.content", `"Seen."`, "messages.3.content", failed, "messages.4.content.1.image_url.url", address)
	want(t, accepted(t, Messages, body, mistral), "messages.#.role",
		`["user","assistant","tool","tool","assistant","user"]`)
	want(t, accepted(t, Messages, body, gpt56), "input.3.output.1.image_url", address, "input.4.output", failed)
	want(t, accepted(t, Messages, body, gemini3), "contents.2.parts.0.functionResponse.parts.0.inlineData.data", data,
		"contents.2.parts.1.functionResponse.response", `{"error":"No such file."}`)
	want(t, accepted(t, Messages, body, gemini25), "contents.3.parts.1.inlineData.data", data)
}

func TestClaudeInACloudTakesNoImageURLs(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"user","content":[
		{"type":"image_url","image_url":{"url":"https://example.com/a.png"}}]}]}`
	want(t, accepted(t, Chat, body, opus48), "messages.0.content.0.source",
		`{"type":"url","url":"https://example.com/a.png"}`)
	for _, cloud := range []string{"bedrock", "vertex"} {
		wantUnsupported(t, Chat, body, opus48.at(cloud, opus48.Model), "images or documents by URL")
	}
}

func TestALateSystemMessageStaysInPlace(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"system","content":"First."},{"role":"developer","content":"Second."},
		{"role":"user","content":"Hi"},{"role":"developer","content":"Late."},{"role":"assistant","content":"Hello"},
		{"role":"system","content":"Later."},{"role":"user","content":"Bye"}]}`
	const late = `"<system-reminder>\nLate.\n</system-reminder>"`
	const later = `"<system-reminder>\nLater.\n</system-reminder>"`
	want(t, accepted(t, Chat, body, sonnet45), "system.#.text", `["First.","Second."]`,
		"messages.#.content.#.text", `[["Hi",`+late+`],["Hello"],[`+later+`,"Bye"]]`)
	// Opus takes one only after the user's turn.
	want(t, accepted(t, Chat, body, opus48), "messages.#.role", `["user","system","assistant","user"]`,
		"messages.#.content.#.text", `[["Hi"],["Late."],["Hello"],[`+later+`,"Bye"]]`)
	want(t, accepted(t, Chat, body, gemini3), "systemInstruction.parts.#.text", `["First.","Second."]`,
		"contents.#.parts.#.text", `[["Hi",`+late+`],["Hello"],[`+later+`,"Bye"]]`)
	want(t, accepted(t, Chat, body, gpt56), "input.#.role", `["system","user","system","assistant","system","user"]`)
	want(t, accepted(t, Chat, body, qwen), "messages.#.role", `["system","user","assistant","user"]`)
}

func TestClaudeAlwaysGetsMaxTokensAndNoTemperatureAboveOne(t *testing.T) {
	want(t, accepted(t, Chat, ask(Chat, `"temperature":1.5,`), sonnet45), "max_tokens", "64000", "temperature", "")
	want(t, accepted(t, Chat, ask(Chat, `"temperature":0.5,"top_p":0.9,"max_tokens":900000,`), sonnet45),
		"max_tokens", "64000", "temperature", "0.5", "top_p", "")
	unlisted := Target{API: Messages, Provider: "anthropic", Model: "claude-opus-9"}
	want(t, accepted(t, Chat, ask(Chat, `"temperature":0.5,`), unlisted), "max_tokens", "8192", "temperature", "")
}

func TestServerToolsAndTheirHistoryAreUnsupported(t *testing.T) {
	for body, api := range map[string]API{
		ask(Messages, `"tools":[{"type":"web_search_20250305","name":"web_search"}],`):                    Messages,
		`{"model":"m","messages":[{"role":"assistant","content":[{"type":"server_tool_use","id":"a"}]}]}`: Messages,
		ask(Chat, `"web_search_options":{},`):                                                             Chat,
		ask(Responses, `"tools":[{"type":"web_search"}],`):                                                Responses,
		`{"model":"m","input":[{"type":"web_search_call","id":"ws_1"}]}`:                                  Responses,
	} {
		wantUnsupported(t, api, body, gemini3, "server tools")
	}
}

func TestGeminiGetsAWholeJSONSchema(t *testing.T) {
	const schema = `{"$schema":"x","type":"object","properties":{"n":{"type":["integer","null"],"exclusiveMinimum":0}},
		"additionalProperties":false}`
	body := ask(Messages, `"tools":[{"name":"read","input_schema":`+schema+`}],`)
	want(t, accepted(t, Messages, body, gemini25), "tools.0.functionDeclarations.0.parametersJsonSchema", schema)
}

// Anthropic's own Chat endpoint does none of these three.
func TestAChatOnClaudeIsCachedStrictAndStructured(t *testing.T) {
	const schema = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`
	body := ask(Chat, `"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":`+schema+`}},
		"tools":[{"type":"function","function":{"name":"read","strict":true,"parameters":`+schema+`}}],`)
	want(t, accepted(t, Chat, body, sonnet45), "cache_control.type", `"ephemeral"`, "tools.0.strict", "true",
		"output_config.format", `{"type":"json_schema","schema":`+schema+`}`)
}
