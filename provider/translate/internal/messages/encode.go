package messages

import (
	"net/http"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// Ping is the event that keeps a stream alive.
const Ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n"

var stopReasons = map[neutral.Stop]string{
	neutral.Finished: "end_turn", neutral.AtSequence: "stop_sequence", neutral.ForTools: "tool_use",
	neutral.AtLimit: "max_tokens", neutral.ContextFull: "model_context_window_exceeded", neutral.Refused: "refusal",
}

type encoder struct{ *neutral.Writer }

// NewEncoder returns the writer of one reply.
func NewEncoder(w *neutral.Writer, _ neutral.Style) neutral.Encoder { return encoder{w} }

func (e encoder) Whole(r *neutral.Reply) {
	e.putHead(r)
	e.Put(`"content":[`)
	for i := range r.Parts {
		switch part := &r.Parts[i]; part.Kind {
		case neutral.Thought:
			e.Put(`{"type":"thinking","thinking":$,"signature":$}`, part.Text, part.State.Wrap())
		case neutral.Call:
			e.Put(`{"type":"tool_use","id":$,"name":$,"input":$}`, part.ID, part.Name, part.Arguments())
		default:
			e.Put(`{"type":"text","text":$}`, part.Text)
		}
	}
	e.Put(`]`)
	e.putStop(r)
	e.putUsage(r.Usage)
	e.Put(`}`)
}

func (e encoder) putHead(r *neutral.Reply) {
	e.Put(`{"id":$,"type":"message","role":"assistant","model":$`, r.IDFor("msg_"), r.Model)
}

func (e encoder) putStop(r *neutral.Reply) {
	e.Put(`"stop_reason":$,"stop_sequence":$`, stopReasons[r.Stop], neutral.Nullable(r.Sequence))
}

func (e encoder) putUsage(u neutral.Usage) {
	e.Put(`"usage":{"input_tokens":$,"cache_creation_input_tokens":$,"cache_read_input_tokens":$,"output_tokens":$`,
		max(0, u.Input-u.CacheRead-u.CacheWrite), u.CacheWrite, u.CacheRead, u.Output)
	if u.Reasoning > 0 {
		e.Put(`"output_tokens_details":{"thinking_tokens":$}`, u.Reasoning)
	}
	e.Put(`}`)
}

// event writes an event whose other members are a template for [neutral.Writer.Put].
func (e encoder) event(name, members string, args ...any) {
	e.Event(name, func() {
		e.Put(`{"type":$`, name)
		e.Put(members+`}`, args...)
	})
}

func (e encoder) Begin(r *neutral.Reply) {
	e.Event("message_start", func() {
		e.Put(`{"type":"message_start","message":`)
		e.putHead(r)
		e.Put(`"content":[],"stop_reason":null,"stop_sequence":null`)
		e.putUsage(neutral.Usage{Input: r.Usage.Input})
		e.Put(`}}`)
	})
}

func (e encoder) Open(index int, part *neutral.Part) {
	const name, start = "content_block_start", `"index":$,"content_block":`
	switch part.Kind {
	case neutral.Thought:
		e.event(name, start+`{"type":"thinking","thinking":"","signature":""}`, index)
	case neutral.Call:
		e.event(name, start+`{"type":"tool_use","id":$,"name":$,"input":{}}`, index, part.ID, part.Name)
	default:
		e.event(name, start+`{"type":"text","text":""}`, index)
	}
}

func (e encoder) delta(index int, kind, member string, text neutral.Text) {
	e.event("content_block_delta", `"index":$,"delta":{"type":$,$:$}`, index, kind, member, text)
}

func (e encoder) Delta(index int, part *neutral.Part, text neutral.Text) {
	switch part.Kind {
	case neutral.Thought:
		e.delta(index, "thinking_delta", "thinking", text)
	case neutral.Call:
		e.delta(index, "input_json_delta", "partial_json", text)
	default:
		e.delta(index, "text_delta", "text", text)
	}
}

func (e encoder) Close(index int, part *neutral.Part) {
	if part.Kind == neutral.Thought {
		e.delta(index, "signature_delta", "signature", part.State.Wrap())
	}
	e.event("content_block_stop", `"index":$`, index)
}

// End states every count, since message_start had only an estimate of the input.
func (e encoder) End(r *neutral.Reply) {
	e.Event("message_delta", func() {
		e.Put(`{"type":"message_delta","delta":{`)
		e.putStop(r)
		e.Put(`}`)
		e.putUsage(r.Usage)
		e.Put(`}`)
	})
	e.event("message_stop", "")
}

func (e encoder) Fail(_ *neutral.Reply, f *neutral.Failure) {
	e.Bytes = append(e.Bytes, anthropic.Format{}.ErrorEvent(provider.Operation{}, Error(f))...)
}

// Error returns a failure with the status and the words that Anthropic's clients act on. Claude Code compacts a
// conversation when it reads that the prompt is too long.
func Error(f *neutral.Failure) provider.Error {
	const tooLong = "prompt is too long: "
	e := provider.Error{Status: f.Status, Message: f.Message}
	switch {
	case f.Status == http.StatusServiceUnavailable:
		e.Status = anthropic.StatusOverloaded
	case !f.Overflow || strings.HasPrefix(f.Message, tooLong):
	case f.Tokens != "":
		e.Message = tooLong + f.Tokens + " tokens > " + f.Limit + " maximum"
	default:
		e.Message = tooLong + f.Message
	}
	return e
}
