// Package neutral is the form that every translation passes through, with the tools that each API's package needs to
// read and write it. A request is read by a [Parser] and written by a [Draft]. A reply is put together by a [Builder],
// which also drives the [Encoder] of a stream.
package neutral

// Request is a request for one answer from a model.
type Request struct {
	// System is the system prompt that comes before the conversation.
	System []Part
	// Messages never has two neighbours of one role, nor a message without parts.
	Messages []Message
	// Prefill says that the model is to continue the last message, which is the assistant's.
	Prefill bool

	Tools  []Tool
	Choice Choice
	// Chosen is the wire name of the tool that must be called, or "" if any will do.
	Chosen string
	// Serial allows at most one tool call in an answer.
	Serial bool

	Format    *Format
	Reasoning Reasoning
	// MaxOutput is 0 if the caller has set no limit.
	MaxOutput int64
	// Sampling holds numbers under the names that OpenAI and Anthropic give them, such as top_p.
	Sampling  map[string]Value
	Stop      []Text
	Verbosity string

	// CacheKey groups prompts that share a prefix. OnlyMarks asks that nothing be cached but what the caller has marked.
	CacheKey  Text
	OnlyMarks bool

	Stream bool
	Style  Style
	// Omitted names the hints that no target is given.
	Omitted []string
}

// Style is what a request says about the form of its reply. It shares no memory with the request's body.
type Style struct {
	// StreamUsage asks for a last event with the usage, in an API where that is optional.
	StreamUsage bool
	// HideReasoning leaves reasoning out of the reply.
	HideReasoning bool
	// ReasonBeforeCalls puts a part of reasoning, empty if need be, before the first tool call. Its state shows a later
	// request that the turn was another model's.
	ReasonBeforeCalls bool
	// SignCalls gives a tool call the state that its target wants back with it, in an API without parts of reasoning.
	SignCalls bool
	// Echo holds the members of the request that the reply repeats, as compact JSON without the braces.
	Echo Value
}

// Role says whose a message is.
type Role uint8

// The roles. A message of Results holds only results, and directly follows the message with their calls.
const (
	System Role = iota
	User
	Assistant
	Results
)

// Message is one turn of a conversation.
type Message struct {
	Role  Role
	Parts []Part
}

// Kind says what a part holds.
type Kind uint8

// The kinds of part.
const (
	Plain Kind = iota
	Image
	Document
	Thought
	Call
	Result
)

// Part is a piece of a message or of a reply.
type Part struct {
	Kind Kind
	// Marked says that the caller wants the prompt cached up to here.
	Marked bool
	// Failed marks the result of a tool that failed, or a call whose arguments were cut off.
	Failed bool
	// Text is the text of a Plain or Thought part, or the arguments of a Call.
	Text Text
	// ID pairs a Call with its Result.
	ID string
	// ToolName is as the caller knows it in a reply. In a request it has only a Name, which is the wire name.
	ToolName
	State State
	Media *Media
	// Content is a Result's text, images and documents.
	Content []Part
}

// Choice says whether the model must call a tool.
type Choice string

// The choices. The empty one leaves it to the target, which then acts as for Auto.
const (
	Auto     Choice = "auto"
	None     Choice = "none"
	Required Choice = "required"
)

// Format asks for an answer in JSON.
type Format struct {
	// Schema is empty if any object will do.
	Schema            Value
	Name, Description Text
	Strict            bool
}

// ErrorText returns the content of a result for an API that cannot mark a result as failed.
func (p *Part) ErrorText() []Part {
	if !p.Failed {
		return p.Content
	}
	return append([]Part{{Text: "The tool failed."}}, p.Content...)
}

// Split returns the text of parts, joined by separator, and the parts that are images or documents.
func Split(parts []Part, separator Text) (text Text, media []Part) {
	var texts []Text
	for _, part := range parts {
		switch part.Kind {
		case Plain:
			texts = append(texts, part.Text)
		case Image, Document:
			media = append(media, part)
		}
	}
	return Join(texts, separator), media
}

// NewResult returns the result of a call. A mark within its content goes to the result as a whole.
func NewResult(id string, content []Part) Part {
	result := Part{Kind: Result, ID: id, Content: content}
	for i := range content {
		result.Marked, content[i].Marked = result.Marked || content[i].Marked, false
	}
	return result
}

// AttachMedia returns the messages for a target that takes only text in a result. The images and documents of results
// follow them as the user's.
func AttachMedia(messages []Message) (out []Message) {
	for _, m := range messages {
		out = AppendMessage(out, m)
		for _, part := range m.Parts {
			if _, media := Split(part.Content, ""); len(media) > 0 {
				label := Part{Text: Escape("Attached to the result of " + part.Name + ":")}
				out = AppendMessage(out, Message{Role: User, Parts: append([]Part{label}, media...)})
			}
		}
	}
	return out
}

// SystemAsUser returns the messages for a target that does not take each system message in mid-conversation. One that
// stays does not accept becomes tagged text of the user's, in its own place: moving it to the top would change the
// prefix that the target has cached. stays may be nil.
func SystemAsUser(messages []Message, stays func(i int) bool) []Message {
	out := make([]Message, 0, len(messages))
	for i, m := range messages {
		if m.Role == System && (stays == nil || !stays(i)) {
			text, _ := Split(m.Parts, Paragraph)
			text = `<system-reminder>\n` + text + `\n</system-reminder>`
			m = Message{Role: User, Parts: []Part{{Text: text, Marked: m.Parts[len(m.Parts)-1].Marked}}}
		}
		out = AppendMessage(out, m)
	}
	return out
}

// AppendMessage adds a message to a list that it has built, joined to the last one if that has the same role. It skips
// a message without parts.
func AppendMessage(list []Message, m Message) []Message {
	last := len(list) - 1
	switch {
	case len(m.Parts) == 0:
	case last >= 0 && list[last].Role == m.Role:
		list[last].Parts = append(list[last].Parts, m.Parts...)
	default:
		m.Parts = m.Parts[:len(m.Parts):len(m.Parts)] // A later append must not write to the original's array.
		list = append(list, m)
	}
	return list
}
