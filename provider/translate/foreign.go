package translate

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// DropForeignState edits a request that is not translated, so that it loses the reasoning which earlier translations
// gave its caller. That always comes from a target of another API, so this one would refuse it. A body without any is
// left as it is, after one search for a string.
func DropForeignState(r *provider.Request, t Target, body *jsonedit.Body) {
	if !strings.Contains(r.Body, neutral.StatePrefix) {
		return
	}
	switch t.API {
	case Messages:
		DropThinking(r, body, nil)
	case Responses, Chat: // A target that speaks both may be described by either.
		removeItems(body, r.Root.Members["input"], func(item gjson.Result) bool {
			return IsWrapped(item.Get("encrypted_content").Str)
		})
		dropSignatures(r, body)
	}
}

// dropSignatures removes the state that the tool calls of a chat have been given.
func dropSignatures(r *provider.Request, body *jsonedit.Body) {
	for message := range r.Root.Get("messages").Values() {
		for call := range message.Get("tool_calls").Values() {
			if call.IsObject() && IsWrapped(call.Get("extra_content.google.thought_signature").Str) {
				body.Remove(call, func(name string) bool { return name == "extra_content" })
			}
		}
	}
}

// IsWrapped reports whether reasoning state comes from a translation, and not from the provider of its API.
func IsWrapped(state string) bool { return strings.HasPrefix(state, neutral.StatePrefix) }

// DropThinking is [DropForeignState] for a request to Messages that also loses the thinking with some other signatures.
// A message that holds nothing else goes too.
func DropThinking(r *provider.Request, body *jsonedit.Body, signatures map[string]bool) {
	isForeignBlock := func(block gjson.Result) bool {
		signature := block.Get("signature").Str
		return IsWrapped(signature) || signatures[signature] && block.Get("type").Str == "thinking"
	}
	// turnIsForeign says that another model has taken part in the current loop of tool calls.
	turnIsForeign := false
	removeItems(body, r.Root.Get("messages"), func(message gjson.Result) bool {
		content := message.Get("content")
		blocks := content.Array()
		isResult := func(block gjson.Result) bool { return block.Get("type").Str == "tool_result" }
		if message.Get("role").Str == "user" && !slices.ContainsFunc(blocks, isResult) {
			turnIsForeign = false
		}
		removed := removeItems(body, content, isForeignBlock)
		turnIsForeign = turnIsForeign || removed > 0
		return removed > 0 && removed == len(blocks)
	})

	// With a budget, Claude refuses to think in a turn whose thinking is missing. Without thinking, it refuses an edit
	// that clears thinking.
	if thinking := r.Root.Members["thinking"]; turnIsForeign && thinking.Get("type").Str == "enabled" {
		body.Replace(thinking, `{"type":"disabled"}`)
		removeItems(body, r.Root.Members["context_management"].Get("edits"), func(edit gjson.Result) bool {
			return strings.HasPrefix(edit.Get("type").Str, "clear_thinking_")
		})
	}
}

// removeItems removes the elements of a list that match, with their commas, and returns how many there were.
func removeItems(body *jsonedit.Body, list gjson.Result, matches func(gjson.Result) bool) (removed int) {
	if !list.IsArray() {
		return 0
	}
	previousEnd, hasKept := list.Index+1, false
	for item := range list.Values() {
		end := item.Index + len(item.Raw)
		switch {
		case matches(item):
			body.Splice(previousEnd, end, "")
			removed++
		case !hasKept && removed > 0:
			body.Splice(previousEnd, item.Index, "")
			hasKept = true
		default:
			hasKept = true
		}
		previousEnd = end
	}
	return removed
}
