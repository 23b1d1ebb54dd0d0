package translate

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/mock"
)

// recorded returns the requests that a real client has sent.
func recorded(t testing.TB, client string) (bodies []string) {
	text, err := os.ReadFile("../../gateway/testdata/clients/" + client + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		bodies = append(bodies, gjson.Get(line, "body").Raw)
	}
	return bodies
}

func TestWhatRealClientsSendReachesEveryTarget(t *testing.T) {
	for client, api := range map[string]API{
		"claude-code": Messages, "claude-code-subagent": Messages, "python-anthropic": Messages,
		"typescript-anthropic": Messages, "codex": Responses, "python-responses": Responses, "python-chat": Chat,
		"typescript-chat": Chat,
	} {
		bodies := recorded(t, client)
		for _, target := range allTargets {
			if target.API == api {
				continue
			}
			translations := make([]*Translation, len(bodies))
			for i, body := range bodies {
				translations[i] = to(t, api, body, target)
				if i > 0 && client != "claude-code-subagent" { // That one has two conversations.
					wantPrefix(t, translations[i-1].Body, translations[i].Body)
				}
			}
			last := translations[len(bodies)-1]
			serve(t, target, last, mock.Script{})
			if parsed, err := provider.ParseRequest(last.Operation, last.Body); err != nil || !parsed.Operation.Cached {
				t.Errorf("the gateway cannot read %s's request to %s: %v", client, target.Model, err)
			}
		}
	}
}

func TestClaudeCodesSettingsAndMarks(t *testing.T) {
	body := recorded(t, "claude-code")[3]
	translation := to(t, Messages, body, gpt56)
	want(t, translation.Body, "reasoning", `{"effort":"medium"}`, "tools.#", "11",
		"input.0.content.#.prompt_cache_breakpoint.mode", `["explicit","explicit"]`, "input.0.content.#", "2")
	wantOmitted(t, translation, "billing_header context_management metadata")
	translation = to(t, Messages, body, gpt41)
	want(t, translation.Body, "max_completion_tokens", "32768", "reasoning_effort", "")
	wantOmitted(t, translation, "billing_header cache_control context_management metadata reasoning")
	want(t, to(t, Messages, body, qwen.at("openrouter", "anthropic/claude-opus-5")).Body,
		"cache_control.type", `"ephemeral"`, "messages.0.content.#.cache_control.type", `["ephemeral","ephemeral"]`)
}

func wantOmitted(t *testing.T, translation *Translation, names string) {
	t.Helper()
	if got := strings.Join(translation.Omitted, " "); got != names {
		t.Errorf("omitted are %q, want %q", got, names)
	}
}

func TestADeferredToolIsOfferedOnceItIsLoaded(t *testing.T) {
	const body = `{"model":"m","tools":[{"name":"search"},{"name":"a","defer_loading":true},
		{"name":"b","defer_loading":true},{"name":"c","defer_loading":true},{"name":"old"}],
		"messages":[{"role":"user","content":"Hi"},
		{"role":"assistant","content":[{"type":"tool_use","id":"x","name":"search","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"x",
			"content":[{"type":"tool_reference","tool_name":"a"}]}]},
		{"role":"system","output_config":{"effort":"low"},"content":[
			{"type":"tool_addition","tool":{"type":"tool_reference","name":"c"}},
			{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"name":"new"}}},
			{"type":"tool_removal","tool":{"type":"tool_reference","name":"old"}}]}]}`
	want(t, accepted(t, Messages, body, gpt56), "tools.#.name", `["search","a","c","new"]`,
		"input.2.output", `"The tool a is now available."`, "reasoning.effort", `"low"`)
}

func TestCodexsCustomAndNamespacedToolsComeBackAsItKnowsThem(t *testing.T) {
	body := strings.Replace(recorded(t, "codex")[0], `"stream":true,`, "", 1)
	script := mock.Script{
		Tool:     mock.ToolCall{Name: "exec", Input: `{"input":"text(\"é\\n\")\n"}`},
		Parallel: []mock.ToolCall{{Name: "clock__sleep", Input: `{"ms":1}`}},
	}
	out := answer(t, Responses, body, opus48, script)
	want(t, out, "output.#.{type,name,namespace,input,arguments}", `[
		{"type":"custom_tool_call","name":"exec","input":"text(\"é\\n\")\n"},
		{"type":"function_call","name":"sleep","namespace":"clock","arguments":"{\"ms\":1}"}]`)
	next := to(t, Responses, continued(Responses, body, out), opus48)
	want(t, next.Body, "messages.1.content.#.name", `["exec","clock__sleep"]`, "messages.1.content.0.input",
		script.Tool.Input,
		"tool_choice", `{"type":"auto","disable_parallel_tool_use":true}`, "output_config.effort", `"low"`)
	wantOmitted(t, next, "client_metadata grammar prompt_cache_key reasoning_context verbosity")
	if !strings.Contains(gjson.GetBytes(next.Body, "tools.0.description").Str, "lark grammar:\nt4 the") {
		t.Error("the model is not shown the grammar")
	}
}

func TestCodexFindsMoreToolsWithItsOwnSearch(t *testing.T) {
	body := ask(Responses, `"tools":[{"type":"tool_search","execution":"client","parameters":{"type":"object"}}],`)
	script := mock.Script{Tool: mock.ToolCall{Name: "tool_search", Input: "{\n\"query\":\"a\"}", ID: "s"}}
	out := answer(t, Responses, body, qwen, script)
	want(t, out, "output.0.[type,execution,arguments]", `["tool_search_call","client",{"query":"a"}]`)
	next := strings.Replace(continued(Responses, body, out), `"function_call_output","call_id":"s","output":"done"`,
		`"tool_search_output","call_id":"s","execution":"client","tools":[{"type":"namespace","name":"mail",
		"description":"Post.","tools":[{"type":"function","name":"send","description":"Sends.","defer_loading":true}]}]`, 1)
	want(t, accepted(t, Responses, next, opus48), "tools.#.name", `["tool_search","mail__send"]`,
		"tools.1.description", `"Sends.\n\nAbout all tools of mail: Post."`,
		"messages.2.content.0.content.0.text", `"Tools that are now available: mail__send"`)
}

func TestCodexsAgentsTalkInPlainText(t *testing.T) {
	body := strings.Replace(recorded(t, "codex")[0], `"stream":true,`, "", 1)
	script := mock.Script{Tool: mock.ToolCall{Name: "collaboration__spawn_agent", Input: `{"message":"Count."}`}}
	out := answer(t, Responses, body, opus48, script)
	want(t, out, "output.0.encrypted_function_args", "[]")
	accepted(t, Responses, continued(Responses, body, out), opus48)

	const task = `{"model":"m","input":[{"type":"agent_message","author":"/root","recipient":"/root/a","content":[
		{"type":"input_text","text":"Task:"},{"type":"encrypted_content","encrypted_content":"Count."}]}]}`
	want(t, accepted(t, Responses, task, qwen), "messages", `[{"role":"user","content":"Task:\n\nCount."}]`)
	wantUnsupported(t, Responses, strings.Replace(task, "Count.", "gAAAAB", 1), qwen,
		"a message that OpenAI has encrypted")
}

func TestAChatsCustomToolIsCarriedUnlessItIsStreamed(t *testing.T) {
	const tools = `"tools":[{"type":"custom","custom":{"name":"run"}}],`
	script := mock.Script{Tool: mock.ToolCall{Name: "run", Input: `{"input":"ls"}`}}
	out := answer(t, Chat, ask(Chat, tools), opus48, script)
	want(t, out, "choices.0.message.tool_calls.0.custom", `{"name":"run","input":"ls"}`)
	want(t, accepted(t, Chat, continued(Chat, ask(Chat, tools), out), opus48), "messages.1.content.0.input",
		`{"input":"ls"}`)
	wantUnsupported(t, Chat, ask(Chat, tools+`"stream":true,`), opus48, "custom tools in a streamed chat")
}

func TestAToolNameThatATargetRefusesIsMappedBothWays(t *testing.T) {
	name := "mcp__" + strings.Repeat("server", 12) + "__read"
	body := ask(Messages, `"tools":[{"name":"`+name+`"}],"tool_choice":{"type":"tool","name":"`+name+`"},`)
	sent := accepted(t, Messages, body, gpt41)
	wire := gjson.GetBytes(sent, "tools.0.function.name")
	want(t, sent, "tool_choice.function.name", wire.Raw)
	script := mock.Script{Tool: mock.ToolCall{Name: wire.Str, Input: "{}"}}
	want(t, answer(t, Messages, body, gpt41, script), "content.0.name", `"`+name+`"`)
}

func TestSettingsAreWrittenAsEachModelTakesThem(t *testing.T) {
	const (
		budget   = `"max_tokens":9000,"thinking":{"type":"enabled","budget_tokens":5000},`
		disabled = `"thinking":{"type":"disabled"},`
		none     = `"reasoning_effort":"none",`
		sampling = `"temperature":0.2,"top_p":0.9,"top_k":5,"stop_sequences":["END"],`
		loose    = `{"type":"object","properties":{"a":{"type":"object","properties":{}}}}`
		schema   = `"output_config":{"format":{"type":"json_schema","schema":` + loose + `}},`
		closed   = `{"type":"object","properties":{"a":{"type":"object","properties":{},"additionalProperties":false}},
			"additionalProperties":false}`
		thinking = "generationConfig.thinkingConfig"
	)
	forced := readTool[Chat] + `"tool_choice":{"type":"function","function":{"name":"read"}},"parallel_tool_calls":false,`
	for _, c := range []struct {
		api                 API
		members             string
		target              Target
		path, want, omitted string
	}{
		{Messages, budget, gpt56, "reasoning", `{"effort":"medium","summary":"auto"}`, ""},
		{Messages, budget, gemini25, thinking, `{"includeThoughts":true,"thinkingBudget":5000}`, ""},
		{Messages, budget, gemini3, thinking, `{"includeThoughts":true,"thinkingLevel":"MEDIUM"}`, ""},
		{Messages, budget, qwen, "[max_tokens,reasoning_effort]", "[9000]", "reasoning"},
		{Messages, disabled + `"temperature":0,`, gpt56, "[reasoning.effort,temperature]", `["none",0]`, ""},
		{Messages, disabled, gpt56.at("openai", "gpt-5-mini"), "reasoning.effort", `"minimal"`, ""},
		{Messages, disabled, gemini25, thinking + ".thinkingBudget", "128", ""},
		{Messages, disabled, gemini25.at("gemini", "gemini-2.5-flash"), thinking + ".thinkingBudget", "0", ""},
		{Messages, `"output_config":{"effort":"max"},`, gpt56.at("openai", "o3"), "reasoning.effort", `"high"`, ""},
		{Chat, `"reasoning_effort":"xhigh",`, opus48, "[thinking.type,output_config.effort]", `["adaptive","xhigh"]`, ""},
		{Chat, `"reasoning_effort":"xhigh",`, opus48.at("anthropic", "claude-sonnet-4-6"),
			"output_config.effort", `"high"`, ""},
		{Chat, `"reasoning_effort":"high","max_tokens":4000,`, sonnet45, "thinking.budget_tokens", "3000", ""},
		{Chat, `"reasoning_effort":"high","max_tokens":1000,`, sonnet45, "thinking", "", "reasoning"},
		{Chat, `"reasoning_effort":"low",`, sonnet45.at("anthropic", "claude-sonnet-4-20250514"),
			"thinking.type", `"enabled"`, ""},
		{Chat, `"reasoning_effort":"low",`, sonnet45.at("anthropic", "claude-3-5-haiku"), "thinking", "", "reasoning"},
		{Chat, `"reasoning_effort":"low","temperature":0,`, sonnet45, "temperature", "", "temperature"},
		{Chat, `"reasoning_effort":"low",` + forced, sonnet45, "thinking", "", "reasoning"},
		{Chat, none, opus48.at("anthropic", "claude-sonnet-5"), "thinking.type", `"disabled"`, ""},
		{Chat, none, opus48.at("anthropic", "claude-opus-5-5"), "[thinking,output_config.effort]", `["low"]`, ""},
		{Responses, `"reasoning":{"effort":"minimal","summary":"auto"},`, opus48, "[thinking.display,output_config.effort]",
			`["summarized","low"]`, ""},
		{Messages, sampling, gpt41, "[temperature,top_p,stop]", `[0.2,0.9,["END"]]`, "top_k"},
		{Messages, sampling, gemini3, "generationConfig",
			`{"temperature":0.2,"topP":0.9,"topK":5,"stopSequences":["END"]}`, ""},
		{Chat, `"stop":"END","seed":1,"presence_penalty":0,"n":1,`, sonnet45, "stop_sequences", `["END"]`, "seed"},
		{Chat, `"temperature":0,"verbosity":"low","prompt_cache_key":"k",`, gpt56, "[text.verbosity,prompt_cache_key]",
			`["low","k"]`, "temperature"},
		{Chat, forced, sonnet45, "tool_choice", `{"type":"tool","name":"read","disable_parallel_tool_use":true}`, ""},
		{Chat, forced, gpt56, "[tool_choice,parallel_tool_calls,tools.0.strict]",
			`[{"type":"function","name":"read"},false,false]`, ""},
		{Chat, forced, gemini3, "toolConfig.functionCallingConfig", `{"mode":"ANY","allowedFunctionNames":["read"]}`,
			"parallel_tool_calls"},
		{Messages, readTool[Messages] + `"tool_choice":{"type":"any"},`, qwen, "tool_choice", `"required"`, ""},
		{Responses, `"tool_choice":"auto","parallel_tool_calls":false,"tools":[],`, qwen, "tool*", "", ""},
		{Messages, schema, gpt56, "text.format",
			`{"type":"json_schema","name":"answer","strict":false,"schema":` + loose + `}`,
			"strict"},
		{Messages, schema, gemini3, "generationConfig.responseJsonSchema", loose, ""},
		{Responses, `"text":{"format":{"type":"json_schema","name":"n","schema":` + loose + `}},`, opus48,
			"output_config.format.schema", closed, ""},
		{Responses, `"text":{"format":{"type":"json_object"}},`, qwen, "response_format.type", `"json_object"`, ""},
	} {
		translation := to(t, c.api, ask(c.api, c.members), c.target)
		serve(t, c.target, translation, mock.Script{})
		want(t, translation.Body, c.path, c.want)
		wantOmitted(t, translation, c.omitted)
	}
}

func TestClaudeIsAskedToCacheOnlyWhereThatPays(t *testing.T) {
	const marks = "[system.#.cache_control.type,messages.#.content.#.cache_control.type,cache_control.type]"
	const marked = `{"type":"input_text","text":"a","prompt_cache_breakpoint":{"mode":"explicit"}}`
	once := ask(Responses, `"instructions":"Be brief.",`)
	want(t, accepted(t, Responses, once, opus48), marks, `[["ephemeral"],[[]]]`)
	loop := ask(Responses, `"instructions":"Be brief.",`+readTool[Responses])
	want(t, accepted(t, Responses, loop, opus48), marks, `[["ephemeral"],[[]],"ephemeral"]`)
	want(t, to(t, Responses, loop, opus48.at("anthropic", "glm-5")).Body, marks, `[["ephemeral"],[["ephemeral"]]]`)

	many := strings.Replace(loop, `"Hi"`, `[{"role":"user","content":[`+strings.Repeat(marked+",", 4)+marked+`]}]`, 1)
	want(t, accepted(t, Responses, many, opus48), marks, `[["ephemeral"],[["ephemeral","ephemeral"]],"ephemeral"]`)
	explicit := strings.Replace(many, `"model"`, `"prompt_cache_options":{"mode":"explicit"},"model"`, 1)
	want(t, accepted(t, Responses, explicit, opus48), marks, `[[],[["ephemeral","ephemeral","ephemeral","ephemeral"]]]`)
}

func TestDocumentsAreCarried(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"user","content":[
		{"type":"file","file":{"filename":"a.pdf","file_data":"data:application\/pdf;base64,JVBERi0x"}},
		{"type":"file","file":{"filename":"b.txt","file_data":"data:text/plain;base64,SGkK"}}]}]}`
	want(t, accepted(t, Chat, body, opus48), "messages.0.content", `[
		{"type":"document","title":"a.pdf","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0x"}},
		{"type":"text","text":"<document>\n<title>b.txt</title>\nHi\n\n</document>"}]`)
	want(t, accepted(t, Chat, body, gpt56), "input.0.content.0",
		`{"type":"input_file","filename":"a.pdf","file_data":"data:application/pdf;base64,JVBERi0x"}`)
	want(t, accepted(t, Chat, body, gemini3), "contents.0.parts.0.inlineData",
		`{"mimeType":"application/pdf","data":"JVBERi0x"}`)
	wantUnsupported(t, Chat, body, mistral, "documents")
}

func TestAnUntidyConversationIsMadeAcceptable(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"assistant","content":"Welcome."},{"role":"user","content":""},
		{"role":"assistant","content":" ","tool_calls":[{"id":"a","function":{"name":"read","arguments":"{\"cut"}}]},
		{"role":"tool","tool_call_id":"a","content":""},{"role":"user","name":"Ada","content":"Hi"}]}`
	for _, target := range allTargets {
		accepted(t, Chat, body, target)
	}
	want(t, to(t, Chat, body, opus48).Body, "messages.1.content.1.input", `{"invalid_json":"{\"cut"}`,
		"messages.2.content.#.text", `["Ada:","Hi"]`)
}

func TestWhatCannotBeCarriedIsNamed(t *testing.T) {
	content := func(block string) string {
		return `{"model":"m","messages":[{"role":"user","content":[` + block + `]}]}`
	}
	format := func(schema string) string {
		return ask(Chat, readTool[Chat]+`"response_format":{"type":"json_schema","json_schema":{"schema":`+schema+`}},`)
	}
	const unenforceable = "an output schema with bounds or unlisted properties"
	const prefilled = `{"model":"m","messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"{"}]}`
	for _, c := range []struct {
		api     API
		body    string
		target  Target
		feature string
	}{
		{Messages, ask(Messages, `"secret_name":1,`), qwen, "an unknown member of the request"},
		{Messages, content(`{"type":"text","text":"a","text":"b"}`), qwen, "an unknown member of a block of content"},
		{Messages, content(`{"type":"search_result"}`), qwen, "this type of content"},
		{Messages, content(`{"type":"image","source":{"type":"file","file_id":"f"}}`), qwen, "stored files"},
		{Messages, content(`{"type":"document","citations":{"enabled":true}}`), qwen, "citations"},
		{Messages, content(`{"type":"tool_result","tool_use_id":"a"}`), qwen,
			"a tool result that does not follow its call"},
		{Messages, ask(Messages, `"context_management":{"edits":[{"type":"compact_20260112"}]},`), qwen,
			"context editing or compaction"},
		{Messages, ask(Messages, `"inference_geo":"us",`), qwen, "a choice of region"},
		{Messages, ask(Messages, `"max_tokens":0,`), qwen, "a call that only fills the cache"},
		{Messages, ask(Messages, `"max_tokens":1,`), gpt56, "so low an output limit"},
		{Messages, ask(Messages, `"stop_sequences":["a"],`), gpt56.at("openai", "gpt-4.1"), "stop sequences"},
		{Messages, ask(Messages, `"stop_sequences":["a"],`), gpt56Chat, "stop sequences"},
		{Messages, ask(Messages, `"stop_sequences":["a","b","c","d","e"],`), qwen, "so many stop sequences"},
		{Messages, prefilled, qwen, "a prefilled answer"},
		{Chat, prefilled, opus48, "a conversation that does not end with the user's turn"},
		{Chat, ask(Chat, `"n":2,`), opus48, "more than one choice"},
		{Chat, ask(Chat, `"logprobs":true,`), opus48, "log probabilities"},
		{Chat, ask(Chat, `"stop":"\n",`), opus48, "a stop sequence of white space"},
		{Chat, content(`{"type":"input_audio"}`), gemini3, "audio"},
		{Chat, content(`{"type":"image_url","image_url":{"url":"data:image/gif;base64,R0lG"}}`), gemini3,
			"this type of image or document"},
		{Chat, ask(Chat, `"response_format":{"type":"json_object"},`), opus48, "JSON output without a schema"},
		{Chat, format(`{"type":"object"}`), opus48, unenforceable},
		{Chat, format(`{"properties":{"n":{"anyOf":[{"minimum":1}]}}}`), opus48, unenforceable},
		{Chat, format(`{}`), gemini25, "structured output together with tools"},
		{Chat, ask(Chat, readTool[Chat]+`"tool_choice":"required",`), opus48.at("anthropic", "claude-opus-5-5"),
			"a forced tool call"},
		{Responses, ask(Responses, `"previous_response_id":"resp_1",`), opus48, "history that the provider stores"},
		{Responses, `{"model":"m","store":true,"input":"Hi"}`, opus48, "a stored response"},
		{Responses, ask(Responses, `"background":true,`), opus48, "a background response"},
		{Responses, ask(Responses, `"tools":[{"type":"function","name":"a__b"},
			{"type":"namespace","name":"a","tools":[{"type":"function","name":"b"}]}],`), opus48,
			"tools whose names collide"},
	} {
		wantUnsupported(t, c.api, c.body, c.target, c.feature)
	}
}

func TestAMalformedRequestNamesItsFault(t *testing.T) {
	for body, words := range map[string]string{
		`{"model":"m"}`:                                      "the request has no messages",
		`{"model":"m","messages":{}}`:                        "messages in the request must be a list",
		`{"model":"m","messages":[7]}`:                       "a message must be an object",
		`{"model":"m","messages":[{"role":"robot"}]}`:        "the role of a message must be",
		ask(Chat, `"temperature":"hot",`):                    "temperature in the request must be a number",
		ask(Chat, `"tools":[{"function":{}}],`):              "function has no name",
		strings.Replace(chatWithCalls("a"), `"a"`, `"b"`, 1): "a tool call has no result",
	} {
		_, err := tryTo(Chat, body, opus48)
		if _, isUnsupported := errors.AsType[*Unsupported](err); err == nil || isUnsupported ||
			!strings.HasPrefix(err.Error(), words) {
			t.Errorf("%s: got the error %v, want %q", body, err, words)
		}
	}
}

func TestDroppingForeignStateChangesNothingElse(t *testing.T) {
	expand := strings.NewReplacer("F", `{"type":"thinking","thinking":"","signature":"quorate.1.chat-a."}`,
		"O", `{"type":"thinking","thinking":"quorate.1.","signature":"own"}`, "T", `{"type":"text","text":"é\u00e9"}`,
		"U", `{"role":"user","content":"Hi"}`, "R", `{"type":"reasoning","encrypted_content":"quorate.1.claude.x"}`,
		"A", `"role":"assistant","content"`, "B", `"thinking":{"type":"enabled","budget_tokens":1024}`,
		"C", `{"type":"clear_thinking_20251015"}`).Replace
	for _, c := range []struct {
		api           API
		before, after string
	}{
		{Messages, `B, "messages":[U, {A:[O, T]}]`, `B, "messages":[U, {A:[O, T]}]`},
		{Messages, `B, "messages":[U, {A:[F, F, T, F, O, F]}, U]`, `B, "messages":[U, {A:[T, O]}, U]`},
		{Messages, `"messages":[U, {A:[F]}, U]`, `"messages":[U, U]`},
		{Messages, `B,"context_management":{"edits":[C]},"messages":[U,{A:[F,T]}]`,
			`"thinking":{"type":"disabled"},"context_management":{"edits":[]},"messages":[U,{A:[T]}]`},
		{Responses, `"input":[R, U, R, R, U, R]`, `"input":[U, U]`},
	} {
		const start, end = ` {"model":"m",`, "}\n"
		got := withoutForeignState(t, c.api, start+expand(c.before)+end)
		if string(got) != start+expand(c.after)+end || !json.Valid(got) {
			t.Errorf("%s has become %s", c.before, got)
		}
	}
}
