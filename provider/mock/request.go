package mock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// MediaTokens is what an image, a sound or a file counts as, whatever its size.
const MediaTokens = 258

const (
	word     = "the " // one token
	maxDepth = 32     // JSON nested deeper than this is counted by its bytes
)

// A parsedRequest holds what the mock needs from a request's body. ceiling is its cap on output tokens, or 0.
type parsedRequest struct {
	endpoint       *endpoint
	input, ceiling int64
	stream         bool
	tool           string   // the name of the tool to call, or empty
	previous       string   // the id of the response that the request follows up
	encrypted      []string // the encrypted reasoning that the request sends back
	storedFiles    int      // how many files it names by an id or an address
	body           gjson.Result
}

func (e *endpoint) read(body gjson.Result) (parsedRequest, error) {
	q := parsedRequest{endpoint: e, body: body, previous: body.Get("previous_response_id").Str}
	hasStreamField := e.format != Gemini && e.encoder.stream != nil
	q.stream = e.streams || hasStreamField && body.Get("stream").Bool()
	for _, choices := range e.required {
		if firstSet(body, strings.Split(choices, " or ")...).Type == gjson.Null {
			return q, errors.New(choices + " is required")
		}
	}
	ceiling := firstSet(body, e.ceilings...)
	if ceiling.Type != gjson.Null {
		q.ceiling = ceiling.Int()
		if q.ceiling < 1 || q.ceiling > maxOutput {
			return q, fmt.Errorf("%s must be from 1 to %d", e.ceilings[0], maxOutput)
		}
	}
	if e.format == OpenAI && !q.stream && body.Get("stream_options").IsObject() {
		return q, errors.New("stream_options is only allowed when stream is true")
	}
	var s promptCounter
	for _, path := range e.prompt {
		s.walk(body.Get(path), 0)
	}
	s.size += len(body.Get("tools").Raw)
	q.input = int64((s.size+len(word)-1)/len(word) + s.media*MediaTokens)
	q.encrypted, q.storedFiles = s.encrypted, s.storedFiles
	choice := firstSet(body, "tool_choice.type", "tool_choice", "toolConfig.functionCallingConfig.mode").Str
	if e.toolName != "" && s.toolResults == 0 && !strings.EqualFold(choice, "none") {
		q.tool = body.Get(e.toolName).Get("@flatten.0").Str
	}
	return q, nil
}

// firstSet returns the first of these fields that is neither missing, null nor an empty array.
func firstSet(body gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		field := body.Get(path)
		if field.Type != gjson.Null && field.Raw != "[]" {
			return field
		}
	}
	return gjson.Result{}
}

// A promptCounter adds up the size of a prompt in any of the formats. Four bytes of text are one token.
type promptCounter struct {
	size, media int
	storedFiles int
	toolResults int
	encrypted   []string
}

var (
	mediaTypes       = []string{"image_url", "input_audio", "file", "input_image", "input_file", "image", "document"}
	mediaFields      = []string{"inlineData", "inline_data", "fileData", "file_data"}
	toolResultLabels = []string{
		"tool", "function_call_output", "custom_tool_call_output", "tool_result", "functionResponse", "function_response",
	}
	labelFields = []string{
		"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "model", "cache_control", "index",
	}
)

func (s *promptCounter) walk(value gjson.Result, depth int) {
	switch {
	case value.Type == gjson.String:
		s.size += len(value.Str)
	case value.Type == gjson.Number: // a prompt may be a list of token numbers
		s.size += len(word)
	case value.Type != gjson.JSON:
	case depth == maxDepth:
		s.size += len(value.Raw)
	case value.IsObject() && slices.Contains(mediaTypes, value.Get("type").Str):
		s.addMedia(value)
	default:
		value.ForEach(func(key, field gjson.Result) bool {
			s.field(key.Str, field, depth+1)
			return true
		})
	}
}

func (s *promptCounter) field(name string, value gjson.Result, depth int) {
	label := ""
	switch {
	case slices.Contains(labelFields, name):
		label = value.Str
	case slices.Contains(mediaFields, name):
		s.addMedia(value)
	case name == "encrypted_content" && value.Str != "":
		s.encrypted = append(s.encrypted, value.Str)
	default:
		s.walk(value, depth)
	}
	if slices.Contains(toolResultLabels, cmp.Or(label, name)) {
		s.toolResults++
	}
}

func (s *promptCounter) addMedia(part gjson.Result) {
	s.media++
	if firstSet(part, "file_id", "file.file_id", "source.file_id", "file_url", "fileUri", "file_uri").Exists() {
		s.storedFiles++
	}
}

// checkOwner refuses a request that follows up on another account's response.
func (q parsedRequest) checkOwner(account *Account) *refusal {
	if q.previous != "" && !account.owns(q.previous) {
		return &refusal{
			kind: Invalid, code: "previous_response_not_found",
			reason: fmt.Sprintf("Previous response with id '%s' not found.", q.previous),
		}
	}
	for _, content := range q.encrypted {
		if !account.owns(content) {
			return &refusal{
				kind: Invalid, code: "invalid_encrypted_content", reason: "The encrypted content could not be verified.",
			}
		}
	}
	return nil
}
