package anthropic

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonfilter"
	"github.com/quorate/quorate/provider/jsonedit"
)

// tagBlocks marks a document that has the content of a message.
const tagBlocks = "anthropic.blocks"

// Dialect implements [provider.Format]. A stream states its usage in message_start, and again in message_delta.
func (Format) Dialect() provider.Dialect {
	type members = jsonfilter.Members
	text := jsonfilter.Text
	block := members{"trigger": {Members: members{"category": {Keep: jsonfilter.ItemDetail}}, Then: noteFallback}}
	stopReason := &jsonfilter.Pattern{Keep: jsonfilter.StopReason}
	stopDetails := &jsonfilter.Pattern{Members: members{"category": {Keep: jsonfilter.StopCategory}}}
	return provider.Dialect{
		Members: members{
			"message":       {Members: members{"usage": {Keep: jsonfilter.Usage}, "model": {Keep: jsonfilter.Model}}},
			"content":       {Tag: tagBlocks, Members: block},
			"content_block": {Members: block},
			"stop_reason":   stopReason, "stop_details": stopDetails,
			"delta": {Members: members{
				"text": text, "thinking": text, "partial_json": text, "stop_reason": stopReason, "stop_details": stopDetails,
			}},
		},
		Billing:    replyBilling,
		Preambles:  []string{"ping", "message_start"},
		LastEvents: []string{"message_stop"},
	}
}

func messagesShape(p *provider.Progress, e *provider.Event) {
	isEvent := strings.HasPrefix(e.Type, "message_") || strings.HasPrefix(e.Type, "content_block_")
	p.LastEvent = p.LastEvent || e.Type == "message_stop" && p.Recognized
	p.Recognized = p.Recognized || isEvent || e.Type == "message" || e.Has(tagBlocks)
	e.Raised = e.Name == "error" // The SDKs go by the event's name alone.
}

// StatusOverloaded is the status with which Anthropic says that it has no capacity.
const StatusOverloaded = 529

var errorTypes = map[int]string{
	400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 404: "not_found_error",
	413: "request_too_large", 429: "rate_limit_error", 500: "api_error", 504: "timeout_error",
	StatusOverloaded: "overloaded_error",
}

// ErrorBody implements [provider.Format].
func (Format) ErrorBody(e provider.Error) []byte {
	const body = `{"type":"error","error":{"type":%q,"message":%s}}`
	return fmt.Appendf(nil, body, e.Type(errorTypes), jsonedit.Quote(e.Message))
}

// ErrorHeaders implements [provider.Format].
func (Format) ErrorHeaders(provider.Error, http.Header) {}

// ErrorEvent implements [provider.Format].
func (f Format) ErrorEvent(_ provider.Operation, e provider.Error) []byte {
	return fmt.Appendf(nil, "event: error\ndata: %s\n\n", f.ErrorBody(e))
}

// Model implements [provider.Format].
func (Format) Model(name string) any {
	return map[string]any{"type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
}

// ModelList returns all the models as one page.
func (Format) ModelList(names []string, models []any) any {
	page := map[string]any{"data": models, "has_more": false, "first_id": nil, "last_id": nil}
	if len(names) > 0 {
		page["first_id"], page["last_id"] = names[0], names[len(names)-1]
	}
	return page
}
