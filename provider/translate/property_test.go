package translate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/mock"
)

const seeds = 8

// generator makes conversations and answers from a seed.
type generator struct {
	*rand.Rand
	// words holds the word that begins each text, which no other text has.
	words []string
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 1))} }

func (g *generator) text() string {
	text := fmt.Sprintf("w%dw", len(g.words))
	g.words = append(g.words, text)
	awkward := []string{" ", "\n", "\r\n\n", `"`, `\`, `\n`, "é", "😀", "\u2028", "<&>", "\x01", "}", "$", "data: ", "the"}
	for range g.IntN(12) {
		text += awkward[g.IntN(len(awkward))]
	}
	return text
}

func (g *generator) arguments() string {
	return fmt.Sprintf(`{"z":%s,"a":[12345678901234567890,{"b":null}]}`, jsonedit.Quote(g.text()))
}

func (g *generator) textBlock() string {
	return `{"type":"text","text":` + jsonedit.Quote(g.text()) + `}`
}

func (g *generator) userBlock() string {
	switch g.IntN(5) {
	case 0:
		return `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + png + `"}}`
	case 1:
		return `{"type":"document","title":"a.pdf",` +
			`"source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0x"}}`
	}
	return g.textBlock()
}

// conversation returns a Messages request after each of its turns.
func (g *generator) conversation(turns int) (requests []string) {
	const call = `{"type":"tool_use","id":"c%d_%d","name":"read","input":%s}`
	const result = `{"type":"tool_result","tool_use_id":"c%d_%d","content":[%s]}`
	message := func(role string, blocks ...string) string {
		return fmt.Sprintf(`{"role":%q,"content":[%s]}`, role, strings.Join(blocks, ","))
	}
	body := fmt.Sprintf(`{"model":"m","max_tokens":%d,"tool_choice":{"type":%q},`+
		`"tools":[{"name":"read","description":%s,`+
		`"input_schema":{"type":"object","properties":{"z":{}}}}],"system":[%s,%s],"messages":[%s`,
		100+g.IntN(900), []string{"auto", "any", "none"}[g.IntN(3)], jsonedit.Quote(g.text()), g.textBlock(), g.textBlock(),
		message("user", g.userBlock(), g.textBlock()))
	for turn := range turns {
		if g.IntN(4) == 0 {
			body += "," + message("system", g.textBlock())
		}
		requests = append(requests, body+"]}")
		var said, heard []string
		calls := g.IntN(4)
		if calls == 0 || g.IntN(2) == 0 {
			said = append(said, g.textBlock())
		}
		for i := range calls {
			said = append(said, fmt.Sprintf(call, turn, i, g.arguments()))
		}
		for i := range calls {
			heard = append(heard, fmt.Sprintf(result, turn, i, g.textBlock()))
		}
		if calls == 0 || g.IntN(3) == 0 {
			heard = append(heard, g.userBlock())
		}
		body += "," + message("assistant", said...) + "," + message("user", heard...)
	}
	return append(requests, body+"]}")
}

// in returns a Messages request as a caller of an API would write it.
func in(t testing.TB, api API, request string) string {
	if api == Messages {
		return request
	}
	return string(to(t, Messages, request, ownTargets[api]).Body)
}

// meaning returns the value of a request without what a translation may add: cache marks, and the effort without which
// a chat at OpenAI takes no tools.
func meaning(body string) (value any) {
	body = strings.Replace(body, `,"reasoning":{"effort":"none"}`, "", 1)
	body = strings.ReplaceAll(body, `,"cache_control":{"type":"ephemeral"}`, "")
	body = strings.ReplaceAll(body, `,"prompt_cache_breakpoint":{"mode":"explicit"}`, "")
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	delete(value.(object), "model")
	delete(value.(object), "include")
	return value
}

func TestARequestLosesNothingInARoundTrip(t *testing.T) {
	for seed := range uint64(seeds) {
		g := newGenerator(seed)
		conversation := g.conversation(5)[5]
		for _, api := range callerAPIs {
			request := in(t, api, conversation)
			for _, other := range callerAPIs {
				there := to(t, api, request, ownTargets[other]).Body
				back := to(t, other, string(there), ownTargets[api]).Body
				if !reflect.DeepEqual(meaning(request), meaning(string(back))) {
					t.Fatalf("seed %d, %s by way of %s:\n%s\nhas become\n%s", seed, api, other, request, back)
				}
			}
		}
		// Gemini has no way back, and the other targets merge texts, but all get every text in its order.
		for _, target := range []Target{sonnet45, gpt41, qwen, gemini25, gemini3} {
			rest := accepted(t, Messages, conversation, target)
			for _, word := range g.words {
				var found bool
				if _, rest, found = bytes.Cut(rest, []byte(word)); !found {
					t.Fatalf("seed %d: %s does not get %s in its place", seed, target.Model, word)
				}
			}
		}
	}
}

// perCall matches the settings that may differ within a conversation: a client may stream only some of its calls, and
// a budget for thinking is left out in a turn that did not begin with Claude's own.
var perCall = regexp.MustCompile(`,"stream":true|,"thinking":\{"type":"enabled","budget_tokens":\d+\}`)

// wantPrefix checks that a request has all bytes of an earlier one, up to the end of that one's conversation.
func wantPrefix(t *testing.T, earlier, later []byte) {
	t.Helper()
	earlier, later = perCall.ReplaceAll(earlier, nil), perCall.ReplaceAll(later, nil)
	for _, list := range gjson.GetManyBytes(earlier, "messages", "input", "contents") {
		if list.Exists() && !bytes.HasPrefix(later, earlier[:list.Index+len(list.Raw)-1]) {
			t.Fatalf("the prefix has changed from\n%s\nto\n%s", earlier, later)
		}
	}
}

func TestALongerConversationKeepsItsTranslatedPrefix(t *testing.T) {
	for seed := range uint64(seeds) {
		requests := newGenerator(seed).conversation(5)
		for _, api := range callerAPIs {
			earlier := map[Target][]byte{}
			for _, request := range requests {
				request = in(t, api, request)
				for _, target := range allTargets {
					if target == mistral && strings.Contains(request, `"a.pdf"`) { // It takes no documents.
						continue
					}
					later := to(t, api, request, target).Body
					wantPrefix(t, earlier[target], later)
					earlier[target] = later
				}
			}
		}
	}
}

func TestWritingARequestDoesNotChangeIt(t *testing.T) {
	for _, body := range []string{newGenerator(1).conversation(9)[9], recorded(t, "claude-code")[3]} {
		parsed, _ := parseBody(Messages, body)
		shared, _ := Parse(parsed)
		for _, target := range []Target{sonnet45, qwen, gemini25, gemini3, gpt56, opus48, gpt41} {
			if again, _ := shared.To(target); !bytes.Equal(again.Body, to(t, Messages, body, target).Body) {
				t.Errorf("the request to %s depends on earlier translations", target.Model)
			}
		}
	}
}

func (g *generator) script() mock.Script {
	s := mock.Script{Input: 900, Cached: g.Int64N(500), Output: 40, Chunks: 1 + g.Int64N(30)}
	if g.IntN(2) == 0 {
		s.Thought = g.text()
	}
	for i := range g.IntN(4) {
		s.Parallel = append(s.Parallel, mock.ToolCall{Name: "read", Input: g.arguments(), ID: fmt.Sprint("call_", i)})
	}
	if s.Parallel == nil || g.IntN(2) == 0 {
		s.Text = g.text()
	}
	return s
}

// thinkingRequest asks for reasoning and for usage, in a stream or not.
func thinkingRequest(api API, isStreamed bool) string {
	return ask(api, fmt.Sprintf(`"stream":%t,`, isStreamed)+readTool[api]+map[API]string{
		Messages:  `"thinking":{"type":"adaptive","display":"summarized"},`,
		Chat:      `"stream_options":{"include_usage":true},`,
		Responses: `"reasoning":{"effort":"low","summary":"auto"},`,
	}[api])
}

var encryptedReasoning = regexp.MustCompile(`\.gAAAA\w+`)

// withoutIDs returns a reply without the ids, times and ciphertexts that differ between two calls.
func withoutIDs(reply []byte) any {
	value := objectOf(gjson.ParseBytes(encryptedReasoning.ReplaceAll(reply, []byte(".gAAAA"))))
	output, _ := value["output"].([]any)
	for _, o := range append(output, value) {
		for _, name := range []string{"id", "created", "created_at"} {
			delete(o.(object), name)
		}
	}
	return value
}

var replyTargets = []Target{opus48, qwen, gpt56, gemini3}

func TestAStreamGivesTheSameMessageAsTheWholeReplyHoweverItIsCut(t *testing.T) {
	for seed := range uint64(seeds) {
		g := newGenerator(seed)
		script := g.script()
		for _, target := range replyTargets {
			for _, api := range callerAPIs {
				translation := to(t, api, thinkingRequest(api, true), target)
				if target.API == Chat { // The gateway adds this.
					translation.Body = append([]byte(`{"stream_options":{"include_usage":true},`), translation.Body[1:]...)
				}
				sent := serve(t, target, translation, script)
				out, err := stream(translation, sent, atOnce)
				whole, assembled := answer(t, api, thinkingRequest(api, false), target, script), assemble(t, api, out)
				if err != nil || !reflect.DeepEqual(withoutIDs(whole), withoutIDs(assembled)) {
					t.Fatalf("seed %d, %s to %s: %v\n%s\nis streamed as\n%s", seed, target.Model, api, err, whole, assembled)
				}
				lineEnd := []string{"\n", "\r\n", "\r"}[g.IntN(3)]
				sent = bytes.ReplaceAll(bytes.ReplaceAll(sent, []byte("\r"), nil), []byte("\n"), []byte(lineEnd))
				for _, most := range []int{1, 200} {
					if cut, _ := stream(translation, sent, func() int { return 1 + g.IntN(most) }); cut != out {
						t.Fatalf("seed %d, %s to %s: in pieces\n%s\nbecomes\n%s", seed, target.Model, api, out, cut)
					}
				}
			}
		}
	}
}

func TestAReplyLosesNothingInARoundTrip(t *testing.T) {
	for seed := range uint64(seeds) {
		script := newGenerator(seed).script()
		for _, target := range replyTargets {
			for _, api := range callerAPIs {
				there := answer(t, api, thinkingRequest(api, false), target, script)
				back := reply(t, to(t, Messages, thinkingRequest(Messages, false), ownTargets[api]), string(there))
				texts := func(path string) (all string) {
					for _, text := range gjson.GetBytes(back, path).Array() {
						all += text.Str
					}
					return all
				}
				if texts("content.#.text") != script.Text || api != Chat && texts("content.#.thinking") != script.Thought {
					t.Fatalf("seed %d, %s by way of %s: %+v has become %s", seed, target.Model, api, script, back)
				}
				var calls []string
				for _, call := range script.Parallel {
					calls = append(calls, fmt.Sprintf(`[%q,%q,%s]`, call.ID, call.Name, call.Input))
				}
				want(t, back, `content.#(type=="tool_use")#.[id,name,input]`, "["+strings.Join(calls, ",")+"]",
					"model", jsonedit.Quote(target.Model), "usage.[input_tokens,cache_read_input_tokens,output_tokens]",
					fmt.Sprintf("[%d,%d,40]", 900-script.Cached, script.Cached))
			}
		}
	}
}
