package translate

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/quorate/quorate/provider/mock"
)

func FuzzMessagesRequest(f *testing.F) {
	fuzzRequest(f, Messages, `{"model":"m","thinking":{"type":"enabled","budget_tokens":1024},"messages":[
		{"role":"assistant","content":[{"type":"thinking","thinking":"a","signature":"quorate.1.claude.YQ.c2ln"}]},
		{"role":"user","content":[{"type":"document","source":{"type":"text","data":"a"}}]}],
		"output_config":{"format":{"type":"json_schema","schema":{"properties":{"a":{"items":[{}]}}}}}}`)
}

func FuzzChatRequest(f *testing.F) { fuzzRequest(f, Chat, chatWithCalls("a.b", "a.b")) }

func FuzzResponsesRequest(f *testing.F) {
	fuzzRequest(f, Responses, `{"model":"m","tools":[{"type":"namespace","name":"n","description":"a","tools":[
		{"type":"custom","name":"c","format":{"type":"grammar","syntax":"lark","definition":"a"}}]}],
		"input":[{"type":"reasoning","summary":[{"text":"a"}],"encrypted_content":"quorate.1.claude.~.c2ln"},
		{"type":"custom_tool_call","call_id":"a","name":"c","input":"\n"},
		{"type":"custom_tool_call_output","call_id":"a","output":"a"}]}`)
}

// fuzzRequest checks that any request is refused, or becomes valid JSON for every target that can take it.
func fuzzRequest(f *testing.F, api API, seed string) {
	f.Add(seed)
	f.Add(thinkingRequest(api, true))
	f.Add(in(f, api, newGenerator(3).conversation(2)[2]))
	f.Fuzz(func(t *testing.T, body string) {
		parsed, err := parseBody(api, body)
		if err != nil {
			return
		}
		if edited := dropFrom(parsed, api); !json.Valid(edited) {
			t.Fatalf("dropping foreign state leaves %s", edited)
		}
		r, err := Parse(parsed)
		if err != nil {
			return
		}
		for _, target := range allTargets {
			translation, err := r.To(target)
			if _, isUnsupported := errors.AsType[*Unsupported](err); !isUnsupported && !json.Valid(translation.Body) {
				t.Fatalf("%s is sent %s", target.Model, translation.Body)
			}
		}
	})
}

func FuzzMessagesReply(f *testing.F)  { fuzzReply(f, opus48) }
func FuzzChatReply(f *testing.F)      { fuzzReply(f, qwen) }
func FuzzResponsesReply(f *testing.F) { fuzzReply(f, gpt56) }
func FuzzGeminiReply(f *testing.F)    { fuzzReply(f, gemini3) }

// fuzzReply reads any bytes as a whole reply, an error and a stream. What the caller gets must be valid in its API.
func fuzzReply(f *testing.F, target Target) {
	script := callsRead
	script.Text, script.Chunks = "Hi", 2
	script.Parallel = []mock.ToolCall{{Name: "free", Input: `{"input":"a\n\ud83d\ude00"}`}}
	for _, isStreamed := range []bool{false, true} {
		f.Add(serve(f, target, to(f, Messages, thinkingRequest(Messages, isStreamed), target), script), uint8(3))
	}
	f.Add([]byte(`{"error":{"code":400,"message":"prompt is too long: 2 tokens > 1 maximum"}}`), uint8(0))
	translations := map[API]*Translation{
		Messages:  to(f, Messages, thinkingRequest(Messages, true), target),
		Chat:      to(f, Chat, thinkingRequest(Chat, true), target),
		Responses: to(f, Responses, ask(Responses, `"tools":[{"type":"custom","name":"free"}],`), target),
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		for _, api := range callerAPIs {
			translation := translations[api]
			if whole, err := translation.Reply(data); err == nil && !json.Valid(whole) {
				t.Fatalf("the reply in %s is %s", api, whole)
			}
			if _, body := translation.Error(400, data); !json.Valid(body) {
				t.Fatalf("the error in %s is %s", api, body)
			}
			out, err := stream(translation, data, atOnce)
			if cut, _ := stream(translation, data, func() int { return 1 + int(size) }); cut != out {
				t.Fatalf("in pieces\n%s\nbecomes\n%s", out, cut)
			}
			if err != nil {
				wantErrorEvent(t, api, out)
			} else {
				assemble(t, api, out)
			}
		}
	})
}
