package vertex

import (
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/jsonedit"
)

// claude is Anthropic's models. The path names the model, and the body the version. Replies are Anthropic's own.
type claude struct{ endpoint }

var claudeHost = anthropic.Host{
	ServerTools: []string{"web_search", "tool_search"},
	Betas: slices.Concat(anthropic.CommonBetas, []string{
		"claude-code-20250219", "web-search-2025-03-05", "structured-outputs-2025-11-13", "structured-outputs-2025-12-15",
		"inline-tools-2026-09-15", "mid-conversation-system-clear-at-2026-08-21", "thinking-token-count-2026-05-13",
		"model-context-window-exceeded-2025-08-26", anthropic.PerTurnBeta, anthropic.PerMessageBeta,
		anthropic.ToolChangesBeta, anthropic.TaskBudgetsBeta,
	}),
	RenamedBetas: map[string]string{anthropic.AdvancedToolsBeta: anthropic.ToolSearchBeta},
}

// URL implements [provider.Endpoint].
func (c claude) URL(op provider.Operation, to provider.Destination) string {
	model, verb := to.Model, ":rawPredict"
	switch {
	case op.Kind == provider.TokenCount:
		model = "count-tokens"
	case to.Stream:
		verb = ":streamRawPredict"
	}
	return c.modelURL(to.BaseURL, "v1", "anthropic", model) + verb
}

// Lacks implements [provider.Adapter].
func (claude) Lacks(r *provider.Request) string { return claudeHost.Lacks(r) }

// AdaptRequest implements [provider.Adapter].
func (claude) AdaptRequest(r *provider.Request, _ provider.Changes, h http.Header, body *jsonedit.Body) []string {
	h.Set("Content-Type", "application/json")
	h.Del("Anthropic-Version")
	body.Set(r.Root, "anthropic_version", `"vertex-2023-10-16"`)
	removed := []string{"anthropic_version"} // This is the caller's own, if it has one.
	if r.Operation.Kind != provider.TokenCount {
		removed = append(removed, "model")
	}
	return slices.Concat(removeHeaders(h), claudeHost.FilterBetas(h), claudeHost.RemoveMembers(r, body, removed...))
}

// AdaptReply gives an error in Google's shape Anthropic's. It keeps Google's members, by which it is classified.
func (claude) AdaptReply(op provider.Operation, response *http.Response) {
	if response.StatusCode < http.StatusBadRequest {
		return
	}
	provider.ReplaceBody(response, func(body []byte) []byte {
		root := gjson.ParseBytes(body)
		if root.IsArray() { // The error of a stream comes as a list of one.
			root = root.Get("0")
		}
		inner, _ := jsonedit.ParseObject(gjson.Parse(root.Get("error").Raw))
		if !gjson.ValidBytes(body) || !inner.IsObject() || inner.Get("type").Exists() {
			return nil
		}
		// Vertex may pass Anthropic's own error on as the message of its own.
		if message := inner.Get("message").Str; gjson.Valid(message) && gjson.Get(message, "error.type").Exists() {
			return []byte(message)
		}
		status := response.StatusCode
		if status == http.StatusServiceUnavailable {
			status = anthropic.StatusOverloaded
		}
		typed := jsonedit.Body{Text: inner.Raw}
		typed.Set(inner, "type", gjson.GetBytes(op.Format.ErrorBody(provider.Error{Status: status}), "error.type").Raw)
		edited, _ := typed.Open()
		text, _ := io.ReadAll(edited) // It is in memory.
		return slices.Concat([]byte(`{"type":"error","error":`), text, []byte("}"))
	})
}
