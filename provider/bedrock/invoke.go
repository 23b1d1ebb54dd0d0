package bedrock

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/jsonedit"
)

// invoke is Claude on the runtime endpoint, through InvokeModel. The path names the model and asks for a stream, the
// body names the version and the betas, and anything unknown in either is refused.
type invoke struct {
	endpoint
	// countedModel is the model's plain id, since CountTokens takes no profile. It is empty if that is not known.
	countedModel string
}

const (
	// countingCeiling is the max_tokens of a request that is only counted, which must have one above its thinking budget.
	countingCeiling = 1024
	maxBudget       = 10_000_000
)

var invokeHost = anthropic.Host{
	ServerTools: []string{"tool_search"},
	Members: []string{
		"max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "temperature", "top_p", "top_k",
		"stop_sequences", "metadata", "output_config", "compaction", "context_management", "safeguards",
		"model", "stream", "cache_control", // AdaptRequest moves these.
	},
	Betas: slices.Concat(anthropic.CommonBetas, []string{
		"dev-full-thinking-2025-05-14", "inline-tools-2026-09-15", anthropic.ToolChangesBeta, anthropic.PerMessageBeta,
		anthropic.CompactionBeta,
	}),
	RenamedBetas: map[string]string{
		anthropic.AdvancedToolsBeta: anthropic.ToolSearchBeta, anthropic.PerTurnBeta: anthropic.PerMessageBeta,
	},
}

// URL implements [provider.Endpoint]. The slash of an ARN is escaped.
func (i invoke) URL(op provider.Operation, to provider.Destination) string {
	model, action := to.Model, "invoke"
	switch {
	case op.Kind == provider.TokenCount:
		model, action = i.countedModel, "count-tokens"
	case to.Stream:
		action = "invoke-with-response-stream"
	}
	return rootOf(to.BaseURL) + "/model/" + url.PathEscape(model) + "/" + action
}

// Lacks implements [provider.Adapter].
func (i invoke) Lacks(r *provider.Request) string {
	if r.Operation.Kind == provider.TokenCount && i.countedModel == "" {
		return provider.FeatureOperation
	}
	return invokeHost.Lacks(r)
}

// AdaptRequest implements [provider.Adapter].
func (invoke) AdaptRequest(
	r *provider.Request, changes provider.Changes, header http.Header, body *jsonedit.Body,
) []string {
	header.Set("Accept", "application/json")
	// Only newer models have the later version of the API, which differs from this one only in what it forbids.
	header.Del("Anthropic-Version")
	body.Set(r.Root, "anthropic_version", `"bedrock-2023-05-31"`)
	betas, omitted := invokeHost.TakeBetas(header)
	if len(betas) > 0 {
		list, _ := json.Marshal(betas) // Strings always encode.
		body.Set(r.Root, "anthropic_beta", string(list))
	}
	isCount := r.Operation.Kind == provider.TokenCount
	if isCount && !r.Root.Members["max_tokens"].Exists() {
		budget := provider.Positive(r.Root.Members["thinking"].Get("budget_tokens"), maxBudget)
		body.Set(r.Root, "max_tokens", strconv.FormatInt(max(countingCeiling, budget+1), 10))
	}
	anthropic.MoveBreakpoint(r, changes, body)
	removed := invokeHost.RemoveMembers(r, body, "model", "stream", "cache_control")
	if isCount {
		wrapForCounting(body)
	}
	return slices.Concat(removeHeaders(header), omitted, removed)
}

// wrapForCounting makes the body of an invocation that of CountTokens, which holds it in base64.
func wrapForCounting(body *jsonedit.Body) {
	const start, end = `{"input":{"invokeModel":{"body":"`, `"}}}`
	invocation, length := body.Open()
	var text strings.Builder
	text.Grow(len(start) + base64.StdEncoding.EncodedLen(int(length)) + len(end))
	text.WriteString(start)
	encoder := base64.NewEncoder(base64.StdEncoding, &text)
	_, _ = io.Copy(encoder, invocation) // Both ends are in memory.
	_ = encoder.Close()
	text.WriteString(end)
	*body = jsonedit.Body{Text: text.String()}
}

// AdaptReply implements [provider.Adapter].
func (i invoke) AdaptReply(op provider.Operation, response *http.Response) {
	switch {
	case response.StatusCode/100 != 2:
		i.endpoint.AdaptReply(op, response)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "application/vnd.amazon.eventstream"):
		response.Body, response.ContentLength = newEventBody(op, response.Body), -1
		response.Header.Del("Content-Length")
		response.Header.Set("Content-Type", "text/event-stream")
	case op.Kind == provider.TokenCount:
		provider.ReplaceBody(response, func(body []byte) []byte {
			count := gjson.GetBytes(body, "inputTokens")
			if count.Type != gjson.Number {
				return nil
			}
			return fmt.Appendf(nil, `{"input_tokens":%d}`, count.Int())
		})
	}
}
