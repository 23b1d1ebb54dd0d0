package mock

import (
	"cmp"
	"encoding/json"
	"iter"
	"strings"
	"time"
	"unicode/utf8"
)

// defaultChunks is how many chunks a stream's content is split into, unless it has fewer tokens.
const defaultChunks = 8

// A completion is what the model says to one call, before it is encoded for any API.
type completion struct {
	Call
	request    parsedRequest
	dialect    Dialect
	id, model  string
	created    int64
	cost       int64 // nano-dollars
	config     *Config
	thought    string // the reasoning that a Script gives
	said       string // the text that a Script gives
	calls      []ToolCall
	chunks     int64
	wantsUsage bool // the caller asked for a usage chunk at the end of a chat stream
	abridged   bool // the text is shorter than its count, which only a reply that is not streamed may be
}

func newCompletion(config Config, c Call, dialect Dialect, model string) completion {
	return completion{
		Call: c, config: &config, dialect: dialect, id: config.Account.newID(), model: model, created: time.Now().Unix(),
		cost: config.cost(c), abridged: config.Greedy && !c.Stream,
	}
}

func (c completion) forRequest(q parsedRequest, script Script) completion {
	c.request = q
	c.chunks, c.thought, c.said, c.calls = script.Chunks, script.Thought, script.Text, script.toolCalls()
	for i, call := range c.calls {
		call.Input = cmp.Or(call.Input, "{}")
		c.calls[i] = call
	}
	if c.said == "" && len(c.calls) == 0 && q.tool != "" {
		c.calls = []ToolCall{{Name: q.tool}}
	}
	c.wantsUsage = q.body.Get("stream_options.include_usage").Bool()
	return c
}

// visible returns the number of output tokens that are not reasoning.
func (c completion) visible() int64 { return c.Output - c.Reasoning }

// text returns the scripted text, or else filler.
func (c completion) text() string {
	words := c.visible()
	if c.abridged {
		words = min(words, shortAnswer)
	}
	return cmp.Or(c.said, strings.Repeat(word, int(words)))
}

// An answerPart is the text of a completion, or one of its tool calls.
type answerPart struct {
	completion
	tool         ToolCall // zero for the text
	index, count int64    // its place among the completion's parts, and their number
}

// parts returns the text, unless the completion only calls tools, and then the tool calls.
func (c completion) parts() []answerPart {
	calls := c.calls
	if c.said != "" || len(calls) == 0 {
		calls = append([]ToolCall{{}}, calls...)
	}
	parts := make([]answerPart, len(calls))
	for i, call := range calls {
		parts[i] = answerPart{c, call, int64(i), int64(len(calls))}
	}
	return parts
}

func (p answerPart) isText() bool { return p.tool.Name == "" }

// itemID returns an id that no other part has.
func (p answerPart) itemID(prefix string) string {
	if p.index == 0 {
		return prefix + p.id
	}
	return prefix + p.id + "p" + decimal(p.index)
}

// callID returns the id by which a tool's result names the call.
func (p answerPart) callID(prefix string) string {
	if p.dialect == Mistral {
		return cmp.Or(p.tool.ID, hexHash(p.itemID(prefix))[:9])
	}
	return cmp.Or(p.tool.ID, p.itemID(prefix))
}

func (p answerPart) arguments() json.RawMessage { return json.RawMessage(p.content()) }

// hasFreeformInput reports whether the part is a tool call whose scripted input is not a JSON object.
func (p answerPart) hasFreeformInput() bool {
	input := p.tool.Input
	return input != "" && (!strings.HasPrefix(input, "{") || !json.Valid([]byte(input)))
}

// content returns the text, or the arguments if the part calls a tool.
func (p answerPart) content() string {
	switch {
	case p.isText():
		return p.text()
	case p.tool.Input == "":
		return string(encode(object{"text": p.text()}))
	case p.hasFreeformInput():
		return string(encode(object{"text": p.tool.Input}))
	}
	return p.tool.Input
}

// pieces yields the content in chunks, each with the number of output tokens generated up to its end.
func (p answerPart) pieces() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		content := p.content()
		size, count := int64(len(content)), max(1, min(p.visible(), cmp.Or(p.chunks, defaultChunks)))
		for i := range count {
			from, to := runeStart(content, size*i/count), runeStart(content, size*(i+1)/count)
			if !yield(content[from:to], p.Reasoning+p.visible()*(p.index*count+i+1)/(p.count*count)) {
				return
			}
		}
	}
}

// runeStart advances offset to the next boundary between UTF-8 characters, unless it is on one.
func runeStart(text string, offset int64) int64 {
	for offset < int64(len(text)) && !utf8.RuneStart(text[offset]) {
		offset++
	}
	return offset
}

// finishReason returns whichever argument says why the completion ended. Callers pass their API's terms.
func (c completion) finishReason(finished, atCeiling, calledTool string) string {
	switch {
	case len(c.calls) > 0:
		return calledTool
	case c.cutShort || c.MaxOutput > 0 && c.Output >= c.MaxOutput:
		return atCeiling
	}
	return finished
}

// An encoder writes a completion in the format of one API. Its stream is nil if the API cannot stream.
type encoder struct {
	plain  func(completion) object
	stream func(completion) []frame
	// failure encodes an error in the middle of a stream. sent is the number of frames before it.
	failure func(c completion, reply errorReply, sent int) string
	// contentType is that of a stream that is not server-sent events.
	contentType string
}

func (s encoder) streamType() string { return cmp.Or(s.contentType, "text/event-stream") }

// A frame is one event of a stream.
type frame struct {
	text        string
	outputSoFar int64 // in tokens; 0 in a frame that carries no content
}

func dataEvent(data object) string { return "data: " + string(encode(data)) + "\n\n" }

func namedEvent(name string, data object) string {
	data["type"] = name
	return "event: " + name + "\n" + dataEvent(data)
}
