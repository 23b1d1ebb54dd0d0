package translate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/registry"
)

var (
	sonnet45  = Target{API: Messages, Provider: "anthropic", Model: "claude-sonnet-4-5", MaxOutput: 64_000}
	opus48    = Target{API: Messages, Provider: "anthropic", Model: "claude-opus-4-8", MaxOutput: 128_000}
	gpt41     = Target{API: Chat, Provider: "openai", Model: "gpt-4.1", MaxOutput: 32_768}
	gpt56Chat = Target{API: Chat, Provider: "openai", Model: "gpt-5.6-terra"}
	gpt56     = Target{API: Responses, Provider: "openai", Model: "gpt-5.6-terra", Issuer: "one account"}
	qwen      = Target{API: Chat, Provider: "openai-compatible", Model: "qwen3"}
	mistral   = Target{API: Chat, Provider: "mistral", Model: "mistral-large"}
	gemini25  = Target{API: Gemini, Provider: "gemini", Model: "gemini-2.5-pro"}
	gemini3   = Target{API: Gemini, Provider: "gemini", Model: "gemini-3.5-flash"}

	allTargets = []Target{sonnet45, opus48, gpt41, gpt56Chat, gpt56, qwen, mistral, gemini25, gemini3}
	// ownTargets has a target for each API of callers, which takes system messages anywhere.
	ownTargets = map[API]Target{Messages: opus48, Chat: gpt56Chat, Responses: gpt56}
	callerAPIs = []API{Messages, Chat, Responses}
)

func (t Target) at(provider, model string) Target {
	t.Provider, t.Model = provider, model
	return t
}

const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

// ask returns a request in an API with one question and more members, each of which ends in a comma.
func ask(api API, members string) string {
	if api == Responses {
		return `{"model":"m",` + members + `"store":false,"input":"Hi"}`
	}
	return `{"model":"m",` + members + `"messages":[{"role":"user","content":"Hi"}]}`
}

// readTool is the member that offers one tool, in each API.
var readTool = map[API]string{
	Messages:  `"tools":[{"name":"read","input_schema":{"type":"object"}}],`,
	Chat:      `"tools":[{"type":"function","function":{"name":"read"}}],`,
	Responses: `"tools":[{"type":"function","name":"read"}],`,
}

func parseBody(api API, body string) (*provider.Request, error) {
	op, _ := registry.Route(http.MethodPost, &url.URL{Path: targets[api].path})
	return provider.ParseRequest(op, []byte(body))
}

func tryTo(api API, body string, target Target) (*Translation, error) {
	parsed, err := parseBody(api, body)
	if err != nil {
		return nil, err
	}
	r, err := Parse(parsed)
	if err != nil {
		return nil, err
	}
	return r.To(target)
}

func to(t testing.TB, api API, body string, target Target) *Translation {
	t.Helper()
	translation, err := tryTo(api, body, target)
	if err != nil {
		t.Fatalf("from %s to %v: %v\n%.2000s", api, target, err, body)
	}
	return translation
}

func wantUnsupported(t *testing.T, api API, body string, target Target, feature string) {
	t.Helper()
	_, err := tryTo(api, body, target)
	if got, ok := errors.AsType[*Unsupported](err); !ok || got.Feature != feature {
		t.Errorf("to %s: got the error %v, want %q to be unsupported in %s", target.Model, err, feature, body)
	}
}

// exchange sends a translation to a mock of its target, which is as strict as the real service.
func exchange(target Target, translation *Translation, script mock.Script) *httptest.ResponseRecorder {
	config := mock.Config{Strict: true, Dialect: mock.Dialect(target.Provider), ChatOnly: target == qwen}
	op := translation.Operation
	address := "/v1/" + op.PathFor(target.Model) + "?" + strings.Join(translation.Query, "&")
	request := httptest.NewRequest(http.MethodPost, address, bytes.NewReader(translation.Body))
	request.Header = translation.Header.Clone()
	registry.Lookup(target.Provider).Endpoint.Sign(request, "key")
	config.Script = func(mock.Request) mock.Script { return script }
	recorder := httptest.NewRecorder()
	mock.Handler(mock.New(config)).ServeHTTP(recorder, request)
	return recorder
}

// serve returns the mock's own reply to a translation that it must accept.
func serve(t testing.TB, target Target, translation *Translation, script mock.Script) []byte {
	t.Helper()
	reply := exchange(target, translation, script)
	if reply.Code != http.StatusOK {
		t.Fatalf("%s refuses the request: %s\n%.3000s", target.Model, reply.Body, translation.Body)
	}
	return reply.Body.Bytes()
}

// accepted returns the body of a translation that the mock accepts.
func accepted(t *testing.T, api API, body string, target Target) []byte {
	t.Helper()
	translation := to(t, api, body, target)
	serve(t, target, translation, mock.Script{})
	return translation.Body
}

func reply(t testing.TB, translation *Translation, whole string) []byte {
	t.Helper()
	out, err := translation.Reply([]byte(whole))
	if err != nil {
		t.Fatalf("%v\n%s", err, whole)
	}
	return out
}

// answer returns what a caller gets for a request that is not streamed.
func answer(t *testing.T, api API, body string, target Target, script mock.Script) []byte {
	t.Helper()
	translation := to(t, api, body, target)
	return reply(t, translation, string(serve(t, target, translation, script)))
}

// events returns a stream that has this data.
func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// stream translates a stream in pieces of the lengths that next gives.
func stream(translation *Translation, in []byte, next func() int) (string, error) {
	s := translation.Stream(77)
	var all []byte
	for len(in) > 0 {
		n := min(len(in), next())
		out, _ := s.Write(in[:n])
		all, in = append(all, out...), in[n:]
	}
	out, err := s.End()
	return string(append(all, out...)), err
}

func atOnce() int { return 1 << 30 }

// want checks pairs of a gjson path and the JSON that it must find, which is "" for nothing.
func want(t *testing.T, body []byte, pairs ...string) {
	t.Helper()
	if !json.Valid(body) {
		t.Fatalf("not JSON: %s", body)
	}
	for i := 0; i < len(pairs); i += 2 {
		got, wanted := gjson.GetBytes(body, pairs[i]), gjson.Parse(pairs[i+1])
		if got.Exists() != wanted.Exists() || !reflect.DeepEqual(got.Value(), wanted.Value()) {
			t.Errorf("%s is %s, want %s\nin %.3000s", pairs[i], got.Raw, pairs[i+1], body)
		}
	}
}

func withoutForeignState(t *testing.T, api API, body string) []byte {
	t.Helper()
	parsed, err := parseBody(api, body)
	if err != nil {
		t.Fatal(err)
	}
	return dropFrom(parsed, api)
}

func dropFrom(parsed *provider.Request, api API) []byte {
	edited := &jsonedit.Body{Text: parsed.Body}
	DropForeignState(parsed, ownTargets[api], edited)
	reader, _ := edited.Open()
	out, _ := io.ReadAll(reader)
	return out
}

// continued returns a request that has a reply added to its conversation, with a result for each of the reply's calls.
func continued(api API, request string, reply []byte) string {
	var body map[string]any
	_ = json.Unmarshal([]byte(request), &body)
	var added []string
	name := "messages"
	each := func(path, result string) (results []string) {
		for _, id := range gjson.GetBytes(reply, path).Array() {
			results = append(results, fmt.Sprintf(result, id.Raw))
		}
		return results
	}
	switch api {
	case Messages:
		results := each(`content.#(type=="tool_use")#.id`, `{"type":"tool_result","tool_use_id":%s,"content":"done"}`)
		added = []string{
			`{"role":"assistant","content":` + gjson.GetBytes(reply, "content").Raw + `}`,
			`{"role":"user","content":[` + strings.Join(results, ",") + `]}`,
		}
	case Chat:
		added = append([]string{gjson.GetBytes(reply, "choices.0.message").Raw},
			each("choices.0.message.tool_calls.#.id", `{"role":"tool","tool_call_id":%s,"content":"done"}`)...)
	default:
		name = "input"
		added = append(each("output", "%s"),
			each("output.#.call_id", `{"type":"function_call_output","call_id":%s,"output":"done"}`)...)
	}
	list, isList := body[name].([]any)
	if !isList {
		list = []any{map[string]any{"role": "user", "content": body[name]}}
	}
	for _, item := range added {
		list = append(list, json.RawMessage(item))
	}
	body[name] = list
	out, _ := json.Marshal(body)
	return string(out)
}
