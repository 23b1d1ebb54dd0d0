package translate

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

// Each test in this file is about an answer that a provider or a client would trip over on a later turn.

func TestClaudeIsToldToDropThinkingWhosePromptHasChanged(t *testing.T) {
	opus55 := opus48.at("anthropic", "claude-opus-5-5")
	const bound = `{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}}`
	for members, effort := range map[string]string{
		"": "", `"reasoning":{"effort":"none"},`: `"low"`, `"reasoning":{"effort":"max"},`: `"max"`,
	} {
		translation := to(t, Responses, ask(Responses, members), opus55)
		serve(t, opus55, translation, mock.Script{})
		want(t, translation.Body, "thinking", bound, "output_config.effort", effort)
		if beta := translation.Header.Get("Anthropic-Beta"); beta != "thinking-binding-controls-2026-08-01" {
			t.Errorf("the beta is %q", beta)
		}
	}
	// Earlier models do not bind their thinking, and a chat never sends it back.
	for api, target := range map[API]Target{Responses: opus48, Chat: opus55} {
		translation := to(t, api, ask(api, ""), target)
		want(t, translation.Body, "thinking", "")
		if beta := translation.Header.Get("Anthropic-Beta"); beta != "" {
			t.Errorf("%s is asked for %q", target.Model, beta)
		}
	}
}

func TestTheReasoningOfAnInterruptedAnswerDoesNotGoBack(t *testing.T) {
	request := ask(Responses, `"reasoning":{"effort":"high","summary":"auto"},`+readTool[Responses])
	for _, target := range []Target{opus48, gpt56, qwen} {
		thought := gjson.GetBytes(answer(t, Responses, request, target, callsRead), `output.#(type=="reasoning")`).Raw
		for _, rest := range []string{"", `,{"role":"user","content":"Stop."}`} {
			next := strings.Replace(request, `"Hi"`, `[{"role":"user","content":"Hi"},`+thought+rest+`]`, 1)
			translation := to(t, Responses, next, target)
			serve(t, target, translation, mock.Script{})
			want(t, translation.Body, "[messages.#,input.#]", "[1]")
			if !slices.Contains(translation.Omitted, "past_reasoning") {
				t.Errorf("omitted are %v", translation.Omitted)
			}
		}
	}
}

func TestAnAnswerWithToolCallsEndsInThemForClaude(t *testing.T) {
	const body = `{"model":"m","input":[{"role":"user","content":"Hi"},{"role":"assistant","content":"Before."},
		{"type":"function_call","call_id":"a","name":"read","arguments":"{}"},{"role":"assistant","content":"After."},
		{"type":"function_call_output","call_id":"a","output":"1"}]}`
	want(t, accepted(t, Responses, body, opus48), "messages.1.content.#.type", `["text","text","tool_use"]`,
		"messages.1.content.#.text", `["Before.","After."]`)
}

func TestWhiteSpaceAfterAToolCallIsNoBlockOfText(t *testing.T) {
	const call = `{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"read","arguments":"{}"}}]}}]}`
	const space = `{"choices":[{"delta":{"content":"\n"},"finish_reason":"stop"}]}`
	translation := to(t, Messages, ask(Messages, `"stream":true,`+readTool[Messages]), qwen)
	for in, types := range map[string]string{events(call, space): `["tool_use"]`, events(space): `["text"]`} {
		out, err := stream(translation, []byte(in), atOnce)
		if err != nil {
			t.Fatal(err)
		}
		want(t, assemble(t, Messages, out), "content.#.type", types)
	}
}

func TestRepliesDifferInTheirIDsThoughAServerRepeatsItsOwn(t *testing.T) {
	const whole = `{"id":"chatcmpl-7","choices":[{"message":{"tool_calls":[{"function":{"name":"read"}}]}}]}`
	request := ask(Messages, readTool[Messages])
	first := reply(t, to(t, Messages, request, qwen), whole)
	second := reply(t, to(t, Messages, continued(Messages, request, first), qwen), whole)
	if id := gjson.GetBytes(first, "id").Str; id == gjson.GetBytes(second, "id").Str {
		t.Errorf("both replies are %s", id)
	}
}

func TestDeepSeekAndKimiGetReasoningWithAnotherModelsCall(t *testing.T) {
	request := afterThinking(t, opus48)
	for target, reasoning := range map[Target]string{
		qwen.at("openai", "deepseek-v4-pro"):      `" "`,
		qwen.at("openai-compatible", "Kimi-K2.5"): `" "`,
		qwen.at("groq", "moonshotai/kimi-k2"):     "",
		qwen:                                      "",
	} {
		want(t, to(t, Responses, request, target).Body, "messages.1.reasoning_content", reasoning)
	}
}

func TestGeminisSignatureInAChatReachesNobodyElse(t *testing.T) {
	request := ask(Chat, readTool[Chat])
	request = continued(Chat, request, answer(t, Chat, request, gemini3, callsRead))
	untranslated := to(t, Messages, ask(Messages, ""), gpt41)
	untranslated.Body = withoutForeignState(t, Chat, request)
	serve(t, gpt41, untranslated, mock.Script{}) // The mock refuses an unknown member of a call.
	want(t, untranslated.Body, "messages.1.tool_calls.0.@keys", `["id","type","function"]`)
	want(t, accepted(t, Chat, request, opus48), "messages.1.content.#.type", `["tool_use"]`)
	// A client that builds its calls anew loses the signature.
	want(t, accepted(t, Chat, string(untranslated.Body), gemini3), "contents.1.parts.0.thoughtSignature",
		`"skip_thought_signature_validator"`)
}
