package translate

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

// Each test in this file is a mistake that other translators have made in replies.

func TestStopReasonsKeepTheirMeaning(t *testing.T) {
	message := func(reason string) string { return `{"content":[],"stop_reason":"` + reason + `"}` }
	choice := func(reason string) string { return `{"choices":[{"message":{},"finish_reason":"` + reason + `"}]}` }
	candidate := func(reason string) string { return `{"candidates":[{"finishReason":"` + reason + `"}]}` }
	incomplete := func(reason string) string {
		return `{"output":[],"status":"incomplete","incomplete_details":{"reason":"` + reason + `"}}`
	}
	const finished, cut, refused = "end_turn stop completed", "max_tokens length incomplete max_output_tokens",
		"refusal content_filter incomplete content_filter"
	for _, c := range []struct {
		target      Target
		reply, want string
	}{
		{opus48, message("end_turn"), finished},
		{opus48, message("stop_sequence"), "stop_sequence stop completed"},
		{opus48, message("max_tokens"), cut},
		{opus48, message("pause_turn"), cut},
		{opus48, message("refusal"), refused},
		{opus48, message("model_context_window_exceeded"),
			"model_context_window_exceeded length incomplete max_output_tokens"},
		{qwen, choice("stop"), finished},
		{qwen, choice("tool_calls"), finished}, // It has no call.
		{qwen, choice("length"), cut},
		{qwen, choice("content_filter"), refused},
		{qwen, `{"choices":[{"message":{"refusal":"No."},"finish_reason":"stop"}]}`, refused},
		{gpt56, `{"output":[],"status":"completed"}`, finished},
		{gpt56, incomplete("max_output_tokens"), cut},
		{gpt56, incomplete("content_filter"), refused},
		{gemini3, candidate("STOP"), finished},
		{gemini3, candidate("MAX_TOKENS"), cut},
		{gemini3, candidate("SAFETY"), refused},
		{gemini3, `{"promptFeedback":{"blockReason":"OTHER"}}`, refused},
	} {
		var got []string
		for _, api := range callerAPIs {
			out := reply(t, to(t, api, ask(api, ""), c.target), c.reply)
			const path = "[stop_reason,choices.0.finish_reason,status,incomplete_details.reason]"
			for _, word := range gjson.GetBytes(out, path).Array() {
				got = append(got, word.Str)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s gives %v, want %s", c.reply, got, c.want)
		}
	}
}

func TestAToolCallIsTheStopReasonWhereTheTargetHasNoneForIt(t *testing.T) {
	for _, target := range []Target{gemini3, gpt56} {
		want(t, answer(t, Messages, ask(Messages, readTool[Messages]), target, callsRead), "stop_reason", `"tool_use"`)
		want(t, answer(t, Chat, ask(Chat, readTool[Chat]), target, callsRead), "choices.0.finish_reason", `"tool_calls"`)
	}
}

func TestAMalformedFunctionCallIsAnErrorAndNotAnEmptyAnswer(t *testing.T) {
	const botched = `{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`
	_, err := to(t, Chat, ask(Chat, ""), gemini3).Reply([]byte(botched))
	if err == nil || !strings.Contains(err.Error(), "MALFORMED_FUNCTION_CALL") {
		t.Errorf("got the error %v", err)
	}
}

// chunks returns a Chat stream that has these deltas.
func chunks(finish string, deltas ...string) string {
	var all []string
	for _, delta := range deltas {
		all = append(all, `{"id":"c","model":"qwen3-32b","choices":[{"index":0,"delta":`+delta+`}]}`)
	}
	return events(append(all, `{"choices":[{"index":0,"delta":{},"finish_reason":"`+finish+`"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":90,"completion_tokens":5}}`, "[DONE]")...)
}

func asMessage(t *testing.T, in string) (whole []byte, out string) {
	t.Helper()
	out, err := stream(to(t, Messages, ask(Messages, readTool[Messages]), qwen), []byte(in), atOnce)
	if err != nil {
		t.Fatal(err)
	}
	return assemble(t, Messages, out), out
}

func TestAStreamStartsOnceAndKeepsThinkingOutOfItsText(t *testing.T) {
	whole, _ := asMessage(t, events(`{"id":"","model":"","choices":[]}`)+chunks("stop", `{"role":"assistant"}`,
		`{"role":"assistant","reasoning_content":"Hm"}`, `{"reasoning_content":"m","content":"Hi"}`, `{"reasoning":"So"}`))
	want(t, whole, "content.#.type", `["thinking","text","thinking"]`, "content.#.thinking", `["Hmm","So"]`,
		"model", `"qwen3-32b"`)
}

func TestArgumentsThatShareTheChunkWhichOpensACallAreKept(t *testing.T) {
	whole, _ := asMessage(t, chunks("tool_calls",
		`{"tool_calls":[{"index":0,"id":"a","function":{"name":"read","arguments":"{\"n\""}}]}`,
		`{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}`,
		`{"tool_calls":[{"index":0,"id":"b","function":{"name":"read","arguments":"{\"n\":2}"}}]}`))
	want(t, whole, "content.#.input.n", "[1,2]", "content.#.id", `["a","b"]`)
}

func TestAStreamHasNoEmptyFirstTextBlock(t *testing.T) {
	whole, _ := asMessage(t, chunks("tool_calls", `{"role":"assistant","content":""}`, `{"content":"\n\n"}`,
		`{"tool_calls":[{"index":0,"id":"a","function":{"name":"read"}}]}`))
	want(t, whole, "content", `[{"type":"tool_use","id":"a","name":"read","input":{}}]`)
}

func TestMessageStartHasAnEstimateThatTheLastEventCorrects(t *testing.T) {
	whole, out := asMessage(t, chunks("stop", `{"content":"Hi"}`))
	want(t, []byte(split(t, out)[0].Raw), "message.usage.input_tokens", "77")
	want(t, whole, "usage.input_tokens", "90", "usage.output_tokens", "5")
}

func TestAResponsesStreamEndsWithResponseCompleted(t *testing.T) {
	for _, target := range []Target{opus48, qwen, gemini3} {
		translation := to(t, Responses, ask(Responses, `"stream":true,`), target)
		out, err := stream(translation, serve(t, target, translation, mock.Script{}), atOnce)
		if all := split(t, out); err != nil || all[len(all)-1].Get("type").Str != "response.completed" {
			t.Errorf("%s: %v\n%s", target.Model, err, out)
		}
	}
}

func TestUsageCountsCachedTokensAndThoughtsOnce(t *testing.T) {
	for target, whole := range map[Target]string{
		opus48: `{"content":[],"usage":{"input_tokens":30,"cache_read_input_tokens":70,"output_tokens":20,
			"output_tokens_details":{"thinking_tokens":15}}}`,
		gpt41: `{"choices":[{}],"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":70},
			"completion_tokens":20,"completion_tokens_details":{"reasoning_tokens":15},"total_tokens":120}}`,
		qwen: `{"choices":[{}],"usage":{"prompt_tokens":100,"prompt_cache_hit_tokens":70,
			"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":15},"total_tokens":120}}`,
		gpt56: `{"output":[],"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":70},
			"output_tokens":20,"output_tokens_details":{"reasoning_tokens":15}}}`,
		gemini3: `{"candidates":[{}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":70,
			"candidatesTokenCount":5,"thoughtsTokenCount":15}}`,
	} {
		for api, counts := range map[API][2]string{
			Messages:  {"input_tokens,cache_read_input_tokens,output_tokens,output_tokens_details.*", "[30,70,20,15]"},
			Chat:      {"prompt_tokens,p*.cached_tokens,completion_tokens,c*.reasoning_tokens,total*", "[100,70,20,15,120]"},
			Responses: {"input_tokens,i*.cached_tokens,output_tokens,o*.reasoning_tokens,total*", "[100,70,20,15,120]"},
		} {
			want(t, reply(t, to(t, api, ask(api, ""), target), whole), "usage.["+counts[0]+"]", counts[1])
		}
	}
	const written = `{"content":[],"usage":{"input_tokens":30,"cache_creation_input_tokens":70}}`
	response := reply(t, to(t, Responses, ask(Responses, ""), opus48), written)
	want(t, response, "usage.input_tokens", "100", "usage.input_tokens_details.cache_write_tokens", "70")
	want(t, reply(t, to(t, Messages, ask(Messages, ""), gpt56), string(response)),
		"usage.input_tokens", "30", "usage.cache_creation_input_tokens", "70")
}

func TestAContextOverflowHasTheWordsThatEachClientRecoversFrom(t *testing.T) {
	for _, target := range []Target{opus48, gpt41, gpt56, qwen, gemini3} {
		for _, api := range callerAPIs {
			translation := to(t, api, ask(api, ""), target)
			refusal := exchange(target, translation, mock.Script{Fail: mock.TooLong})
			status, body := translation.Error(refusal.Code, refusal.Body.Bytes())
			isRead := gjson.GetBytes(body, "error.code").Str == "context_length_exceeded"
			if api == Messages {
				isRead = strings.HasPrefix(gjson.GetBytes(body, "error.message").Str, "prompt is too long: ")
			}
			if status != 400 || !isRead {
				t.Errorf("%s has become %d %s", refusal.Body, status, body)
			}
		}
	}
	for _, words := range []string{
		"This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.",
		"The input token count (130000) exceeds the maximum number of tokens allowed (128000).",
	} {
		_, body := to(t, Messages, ask(Messages, ""), qwen).Error(400, []byte(`{"error":{"message":"`+words+`"}}`))
		want(t, body, "error",
			`{"type":"invalid_request_error","message":"prompt is too long: 130000 tokens > 128000 maximum"}`)
	}
}
