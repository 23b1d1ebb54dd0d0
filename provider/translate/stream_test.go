package translate

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/mock"
)

func callChunk(index, id, arguments string) string {
	name := ""
	if id != "" {
		name = `"name":"read",`
	}
	return `{"tool_calls":[{"index":` + index + `,"id":"` + id + `","function":{` + name + `"arguments":` +
		jsonedit.Quote(arguments) + `}}]}`
}

// wantDeltas writes the events of a stream one by one, and checks the text that each gives the caller at once.
func wantDeltas(t *testing.T, translation *Translation, in string, texts ...string) {
	t.Helper()
	s := translation.Stream(0)
	for i, event := range strings.SplitAfter(in, "\n\n")[:len(texts)] {
		out, err := s.Write([]byte(event))
		got := ""
		for line := range strings.Lines(string(out)) {
			for _, text := range gjson.Get(line, "[delta,delta.text,delta.thinking,delta.partial_json]").Array() {
				got += text.Str
			}
		}
		if err != nil || got != texts[i] {
			t.Errorf("%s gives %q and %v, want %q", event, got, err, texts[i])
		}
	}
}

func TestOnlyInterleavedArgumentsWait(t *testing.T) {
	in := chunks("tool_calls", `{"reasoning":"Hm"}`, `{"content":"I"}`, `{"content":" "}`,
		callChunk("0", "a", `{"n":`), callChunk("0", "", `1}`),
		callChunk("1", "b", `{"s":"}`), callChunk("2", "c", `{"n":`), callChunk("1", "", `"}`), callChunk("2", "", `3}`))
	for _, api := range []API{Messages, Responses} {
		wantDeltas(t, to(t, api, ask(api, readTool[api]), qwen), in,
			"Hm", "I", " ", `{"n":`, `1}`, `{"s":"}`, "", `"}{"n":`, `3}`)
	}
	whole, _ := asMessage(t, in)
	want(t, whole, "content.#.input", `[{"n":1},{"s":"}"},{"n":3}]`)
}

func TestACustomToolsTextIsStreamedAsItIsWritten(t *testing.T) {
	translation := to(t, Responses, ask(Responses, `"tools":[{"type":"custom","name":"read"}],`), qwen)
	wantDeltas(t, translation, chunks("tool_calls", callChunk("0", "a", `{ "inp`), callChunk("0", "", `ut": "a\`),
		callChunk("0", "", `n\ud83d`), callChunk("0", "", `\ude00\"`), callChunk("0", "", `"}`)), "", "a", "\n", "😀\"", "")

	for arguments, item := range map[string]string{
		`{"why":"x","input":"a\n"}`: `["a\n","completed"]`,
		"*** Begin Patch\n":         `["*** Begin Patch\n","completed"]`,
		"{\"input\":\"a\n\\d\"}":    `["a\n\\d","completed"]`,
		`{"input":"cut`:             `["cut","incomplete"]`,
	} {
		out, err := stream(translation, []byte(chunks("stop", callChunk("0", "a", arguments))), atOnce)
		if err != nil {
			t.Fatal(err)
		}
		want(t, assemble(t, Responses, out), "output.0.[input,status]", item)
	}
}

// wantErrorEvent checks that a stream ends as the caller's API ends one that has failed, and returns the error.
func wantErrorEvent(t *testing.T, api API, out string) gjson.Result {
	t.Helper()
	all := split(t, out)
	last := all[len(all)-1]
	if api == Responses {
		want(t, []byte(last.Raw), "type", `"response.failed"`, "response.status", `"failed"`)
		last = all[len(all)-2]
	}
	if last.Get("error.message").Str == "" || api != Chat && last.Get("type").Str != "error" {
		t.Errorf("the stream does not end in an error:\n%s", out)
	}
	return last.Get("error")
}

func TestAStreamThatFailsEndsInTheCallersOwnErrorEvent(t *testing.T) {
	for _, target := range []Target{opus48, gpt41, gpt56, gemini3} {
		doneUnlessChat := events("[DONE]")
		if target.API == Chat {
			doneUnlessChat = ""
		}
		for _, api := range callerAPIs {
			translation := to(t, api, ask(api, `"stream":true,`), target)
			whole := serve(t, target, translation, mock.Script{})
			for name, in := range map[string][]byte{
				"limited":    serve(t, target, translation, mock.Script{After: 2, ErrorEvent: mock.Limited}),
				"early":      serve(t, target, translation, mock.Script{After: 2, EndEarly: true}),
				"cut":        whole[:len(whole)/2],
				"not JSON":   append([]byte(events("{")), whole...),
				"done early": append(serve(t, target, translation, mock.Script{After: 2, EndEarly: true}), doneUnlessChat...),
				"empty":      nil,
			} {
				out, err := stream(translation, in, func() int { return 7 })
				kind := wantErrorEvent(t, api, out).Get("type").Str
				if err == nil || (kind == "rate_limit_error") != (name == "limited") {
					t.Errorf("%s from %s to %s: got %v and the type %s", name, target.Model, api, err, kind)
				}
			}
		}
	}
}

func TestTheGatewayCanEndAStreamOnce(t *testing.T) {
	for _, api := range callerAPIs {
		s := to(t, api, ask(api, ""), qwen).Stream(0)
		first, _ := s.Write([]byte(events(`{"choices":[{"delta":{"content":"Hi"}}]}`)))
		out := string(first) + string(s.Fail(provider.Error{Status: 504, Code: "timeout", Message: "silent"}))
		want(t, []byte(wantErrorEvent(t, api, out).Raw), "message", `"silent"`)
		if more, err := s.Write([]byte(chunks("stop"))); len(more) > 0 || err == nil || s.Fail(provider.Error{}) != nil {
			t.Errorf("a failed stream goes on with %q and %v", more, err)
		}
	}
}

func TestAnEndlessEventIsCutOff(t *testing.T) {
	s := to(t, Chat, ask(Chat, ""), opus48).Stream(0)
	piece := []byte("{" + strings.Repeat("a", 1<<20))
	for range maxEventBytes>>20 - 1 {
		if _, err := s.Write(piece); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := s.Write(piece); err == nil || !strings.Contains(string(out), "too long") {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`
	for _, c := range []struct {
		api        API
		status     int
		body       string
		wantStatus int
		want       string
	}{
		{Chat, 529, overloaded, 503, `["server_error","Overloaded","server_error"]`},
		{Messages, 503, `[{"error":{"code":503,"message":"Busy"}}]`, 529, `["overloaded_error","Busy"]`},
		{Messages, 429, `{"error":"Slow down"}`, 429, `["rate_limit_error","Slow down"]`},
		{Responses, 429, `{"message":"Slow down"}`, 429, `["rate_limit_error","Slow down","rate_limit_exceeded"]`},
		{Responses, 404, `{"error":{"message":"No","code":"model_not_found"}}`, 404,
			`["invalid_request_error","No","model_not_found"]`},
		{Messages, 502, "<html>", 502, `["api_error","the target has failed with status 502"]`},
		{Messages, 400, "bad \xff\n", 400, `["invalid_request_error","bad "]`},
	} {
		status, body := to(t, c.api, ask(c.api, ""), gemini3).Error(c.status, []byte(c.body))
		want(t, body, "error.[type,message,code]", c.want)
		if status != c.wantStatus {
			t.Errorf("%s has the status %d, want %d", c.body, status, c.wantStatus)
		}
	}
}

func TestACallerThatHasNotAskedForThinkingGetsItsAnswerFirst(t *testing.T) {
	script := mock.Script{Thought: "Hm", Text: "Hello"}
	want(t, answer(t, Messages, ask(Messages, ""), qwen, script), "content.#.type", `["text"]`)
	asked := ask(Messages, `"thinking":{"type":"adaptive"},`)
	want(t, answer(t, Messages, asked, qwen, script), "content.#.type", `["thinking","text"]`)
	want(t, answer(t, Messages, asked, gemini3, script), "content.@reverse.0.text", `"Hello"`)
}

func TestTheVariationsOfServersAreRead(t *testing.T) {
	const call = `{"type":"function_call","call_id":"a","name":"read","arguments":"{\"n\":1}"}`
	const thought = `{"type":"reasoning","summary":[{"text":"A"},{"text":"B"}]}`
	const summary = `{"type":"response.reasoning_summary_text.delta","output_index":0,`
	const completed = `{"type":"response.completed","response":{"output":[` + thought + `,` + call + `]}}`
	for _, c := range []struct {
		target   Target
		in, want string
	}{
		{gpt56, events(completed), `["A\n\nB",1,"tool_use"]`},
		{gpt56, events(summary+`"summary_index":0,"delta":"A"}`, summary+`"summary_index":1,"delta":"B"}`, completed),
			`["A\n\nB",1,"tool_use"]`},
		{mistral, chunks("stop", `{"content":[{"type":"thinking","thinking":[{"type":"text","text":"A"}]}]}`,
			`{"tool_calls":[{"function":{"name":"read","arguments":{"n":1}}}]}`), `["A",1,"tool_use"]`},
		{qwen, ": wait\n\n" + `data:{"choices":[{"finish_reason":"stop","stop_reason":"END"}]}`, `["stop_sequence"]`},
		{qwen, `{"choices":[{"message":{"reasoning":"A"},"finish_reason":"length"}]}`, `["A","max_tokens"]`},
	} {
		out, err := stream(to(t, Messages, thinkingRequest(Messages, true), c.target), []byte(c.in), atOnce)
		if err != nil {
			t.Fatal(err)
		}
		want(t, assemble(t, Messages, out), "[content.0.thinking,content.1.input.n,stop_reason]", c.want)
	}
}
