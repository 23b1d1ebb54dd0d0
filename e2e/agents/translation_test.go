package agents

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

// twoReads is the conversation that the programs named sdk_replies have.
var twoReads = mock.Task{
	Steps: []mock.Step{{
		Thought: "Zwei Dateien, also zwei Aufrufe.", Text: "I will read \"both\" – 両方.",
		Call:     mock.ToolCall{Name: "read_file", Input: `{"path":"à.txt"}`},
		Parallel: []mock.ToolCall{{Name: "read_file", Input: `{"path":"b.txt"}`}},
		Result:   "It is empty.",
	}},
	Answer: "Both are empty.\nDéjà vu 🙂",
}

// callerAPIs says where a reply of each API has its parts, and how it says that it has called tools or ended.
var callerAPIs = map[string]struct{ text, thought, arguments, stop, output, called, ended string }{
	"messages": {
		`content.#(type=="text").text`, `content.#(type=="thinking").thinking`, "content.#.input", "stop_reason",
		"usage.output_tokens", "tool_use", "end_turn",
	},
	"chat": {
		"choices.0.message.content", "",
		"choices.0.message.tool_calls.#.function.arguments", "choices.0.finish_reason", "usage.completion_tokens",
		"tool_calls", "stop",
	},
	"responses": {
		`output.#(type=="message").content.0.text`, `output.#(type=="reasoning").summary.0.text`, "output.#.arguments",
		"status", "usage.output_tokens", "completed", "completed",
	},
}

func TestSDKsReadAStreamAsTheWholeReplyInEachPairOfAPIs(t *testing.T) {
	t.Parallel()
	hosts := []*host{
		startHost(t, "messages", mock.Listed(mock.Sonnet46), twoReads.Script),
		startHost(t, "chat", chatServer, twoReads.Script),
		startHost(t, "responses", mock.Listed(mock.GPTTerra), twoReads.Script),
		startHost(t, "gemini", mock.Config{Dialect: mock.Gemini, Model: geminiCLI.models[0]}, twoReads.Script),
	}
	c := startCluster(t, targetsOf(hosts...), hostEnv)
	for name, l := range map[string]language{"python": python, "typescript": typeScript} {
		w := newWorkspace(t)
		args := []string{filepath.Join(w.installed, "sdk_replies"+filepath.Ext(l.script)), c.url}
		for _, h := range hosts {
			args = append(args, h.name)
		}
		lines := strings.Split(strings.TrimSpace(w.run(nil, l.interpreter, args...)), "\n")
		if want := len(callerAPIs) * len(hosts) * 2; len(lines) != want {
			t.Fatalf("%s printed %d conversations, want %d", name, len(lines), want)
		}
		for pair := range slices.Chunk(lines, 2) {
			whole, streamed := gjson.Parse(pair[0]), gjson.Parse(pair[1])
			api, target := whole.Get("api").Str, whole.Get("model").Str
			t.Run(name+"/"+api+" to "+target, func(t *testing.T) {
				h := hosts[slices.IndexFunc(hosts, func(h *host) bool { return h.name == target })]
				checkTwoReads(t, api, h.model, whole)
				checkTwoReads(t, api, h.model, streamed)
				want, got := normalized(whole.Get("replies").Value()), normalized(streamed.Get("replies").Value())
				if !bytes.Equal(encode(t, got), encode(t, want)) {
					t.Errorf("streamed:\n%s\nwhole:\n%s", encode(t, got), encode(t, want))
				}
			})
		}
	}
	checkLedger(t, c, billOf(hosts...), false)
}

// checkTwoReads checks that an SDK has read all that the model said.
func checkTwoReads(t *testing.T, api, model string, conversation gjson.Result) {
	t.Helper()
	if conversation.Get("error").Exists() {
		t.Fatal(conversation.Get("error").Str)
	}
	paths, step := callerAPIs[api], twoReads.Steps[0]
	first, second := conversation.Get("replies.0"), conversation.Get("replies.1")
	var files []string
	for _, arguments := range first.Get(paths.arguments).Array() {
		files = append(files, gjson.Get(arguments.String(), "path").Str)
	}
	got := []string{
		first.Get("model").Str, first.Get(paths.thought).Str, first.Get(paths.text).Str, strings.Join(files, " "),
		first.Get(paths.stop).Str, first.Get(paths.output).Raw, second.Get(paths.text).Str, second.Get(paths.stop).Str,
	}
	if paths.thought == "" { // Chat has no place for reasoning.
		step.Thought = ""
	}
	want := []string{model, step.Thought, step.Text, "à.txt b.txt", paths.called, "40", twoReads.Answer, paths.ended}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	// uniqueFields differ from call to call, so only their presence is compared.
	uniqueFields = []string{"id", "call_id", "created", "created_at", "completed_at", "signature", "encrypted_content"}
	// ignoredFields are added by the SDKs' readers of streams, but for reasoning_content. That one is a Chat server's own
	// addition, of which the TypeScript SDK keeps only the last piece.
	ignoredFields = []string{"index", "parsed", "parsed_arguments", "parsed_output", "output_parsed", "reasoning_content"}
)

// normalized returns decoded JSON without nulls and without what must differ between two replies.
func normalized(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = normalized(value[i])
		}
	case map[string]any:
		for name, member := range value {
			switch {
			case member == nil || slices.Contains(ignoredFields, name):
				delete(value, name)
			case slices.Contains(uniqueFields, name):
				value[name] = member != ""
			default:
				value[name] = normalized(member)
			}
		}
	}
	return value
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}
