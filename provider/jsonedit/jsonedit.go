// Package jsonedit reads the few members of a request that decide where it goes and what it costs, and edits them
// without copying the body or changing any other byte. Callers must pass valid JSON.
package jsonedit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Object is a JSON value. For an object, Members has the members that are listed in watched, by their snake_case names.
type Object struct {
	gjson.Result
	Members map[string]gjson.Result
}

// watched lists the members that ParseObject finds. One list serves all APIs, because a proxy may honour OpenAI's
// members in a Gemini request, and so on.
var watched = []string{
	"model", "stream", "stream_options", "include_usage", "background", "deferred", "service_tier", "speed",
	"n", "best_of", "candidate_count", "prompt", "max_tokens", "max_completion_tokens", "max_output_tokens",
	"generation_config", "requests", "generate_content_request",
	"previous_response_id", "conversation", "input", "prompt_cache_key", "cached_content", "ttl",
	"inference_geo", "prompt_cache_options", "modalities", "prediction", "thread", "compaction", "context_management",
	"thinking", "budget_tokens", "thinking_config", "thinking_budget", "reasoning", "reasoning_effort",
	"tools", "max_tool_calls", "max_uses", "max_content_tokens", "mcp_servers", "web_search_options", "plugins",
	"fallbacks", "models",
}

// snakeNames maps the camelCase spellings that Google also accepts to the names in watched.
var snakeNames = map[string]string{
	"generationConfig": "generation_config", "maxOutputTokens": "max_output_tokens", "candidateCount": "candidate_count",
	"generateContentRequest": "generate_content_request", "cachedContent": "cached_content",
	"serviceTier": "service_tier", "thinkingConfig": "thinking_config", "thinkingBudget": "thinking_budget",
}

func snakeCase(name string) string { return cmp.Or(snakeNames[name], name) }

// ParseObject finds the watched members of a value. If one occurs twice, even in different letter case, it keeps the
// first and also returns an error, because Quorate might go by one of the two and the provider by the other.
func ParseObject(value gjson.Result) (o Object, err error) {
	if !value.IsObject() {
		return Object{Result: value}, nil
	}
	o = Object{Result: value, Members: map[string]gjson.Result{}}
	seen := make([]bool, len(watched))
	for key, member := range value.ForEach {
		name := snakeCase(key.Str)
		i := slices.IndexFunc(watched, func(w string) bool { return strings.EqualFold(w, name) })
		if i < 0 {
			continue
		}
		if seen[i] && err == nil {
			err = fmt.Errorf("the body gives %q twice; give it once", key.Str)
		}
		seen[i] = true
		if name == watched[i] && !o.Members[name].Exists() {
			o.Members[name] = member
		}
	}
	return o, err
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return string(encoded)
}

// Body is a request's body, with the edits to make as it is read.
type Body struct {
	Text string
	// Written lists the names of the members that Set has added or replaced, each once.
	Written []string
	edits   []edit
}

// edit replaces Text[from:to].
type edit struct {
	from, to int
	text     string
}

// Replace replaces old, which must have been parsed from Text, with the JSON in value.
func (b *Body) Replace(old gjson.Result, value string) {
	b.Splice(old.Index, old.Index+len(old.Raw), value)
}

// Splice replaces Text[from:to] with text. It also serves a body that is not JSON.
func (b *Body) Splice(from, to int, text string) { b.edits = append(b.edits, edit{from, to, text}) }

// Set adds or replaces the member name of o, which must be listed in watched. value is JSON.
func (b *Body) Set(o Object, name, value string) {
	if !slices.Contains(b.Written, name) {
		b.Written = append(b.Written, name)
	}
	if old := o.Members[snakeCase(name)]; old.Exists() {
		b.Replace(old, value)
		return
	}
	start := o.Index + 1
	member := Quote(name) + ":" + value
	if !strings.HasPrefix(strings.TrimLeft(o.Raw[1:], " \t\r\n"), "}") {
		member += ","
	} else if slices.ContainsFunc(b.edits, func(e edit) bool { return e.from == start }) {
		member = "," + member
	}
	b.edits = append(b.edits, edit{start, start, member})
}

// SetWithin is Set on the object that o holds under the name outer. It adds that object if there is none.
func (b *Body) SetWithin(o Object, outer, name, value string) {
	if inner, _ := ParseObject(o.Members[snakeCase(outer)]); inner.IsObject() {
		b.Set(inner, name, value)
	} else {
		b.Set(o, outer, "{"+Quote(name)+":"+value+"}")
	}
}

// Remove removes the members of an object that pass a test, and any edits within them. It must follow every Set on that
// object, and be called only once for it.
func (b *Body) Remove(object gjson.Result, test func(name string) bool) {
	// The members that are removed begin at from, if that is not 0, and end at to. keptEnd ends the last that stays.
	var from, to, keptEnd int
	for key, member := range object.ForEach {
		end := member.Index + len(member.Raw)
		if test(key.Str) {
			from, to = cmp.Or(from, key.Index), end
			continue
		}
		if from > 0 {
			b.Splice(from, key.Index, "")
		}
		from, keptEnd = 0, end
	}
	if from == 0 {
		return
	}
	for i := len(b.edits) - 1; i >= 0 && keptEnd == 0; i-- {
		if e := &b.edits[i]; e.to == object.Index+1 { // No member is left to follow the last one that Set has added.
			e.text = strings.TrimSuffix(e.text, ",")
			break
		}
	}
	b.Splice(cmp.Or(keptEnd, from), to, "")
}

// AttachTo makes the edited text the body of a request. The transport can read it again if a connection was stale.
func (b *Body) AttachTo(request *http.Request) {
	request.Body, request.ContentLength = b.Open()
	request.GetBody = func() (io.ReadCloser, error) {
		again, _ := b.Open()
		return again, nil
	}
	if request.ContentLength == 0 {
		request.Body, request.GetBody = http.NoBody, nil
	}
}

// Open returns the edited body and its length.
func (b *Body) Open() (body io.ReadCloser, length int64) {
	slices.SortStableFunc(b.edits, func(x, y edit) int { return cmp.Or(x.from-y.from, x.to-y.to) })
	var pieces []io.Reader
	add := func(text string) {
		pieces = append(pieces, strings.NewReader(text))
		length += int64(len(text))
	}
	done := 0
	for _, e := range b.edits {
		if e.from < done {
			continue // It lies within text that has been replaced.
		}
		add(b.Text[done:e.from])
		add(e.text)
		done = e.to
	}
	add(b.Text[done:])
	return io.NopCloser(io.MultiReader(pieces...)), length
}
