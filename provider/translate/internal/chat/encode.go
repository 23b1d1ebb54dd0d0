package chat

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// Ping keeps a stream alive. The API has no event for that, so it is a comment.
const Ping = ": ping\n\n"

var finishReasons = map[neutral.Stop]string{
	neutral.ForTools: "tool_calls", neutral.AtLimit: "length", neutral.ContextFull: "length",
	neutral.Refused: "content_filter",
}

func finishReason(r *neutral.Reply) string { return cmp.Or(finishReasons[r.Stop], "stop") }

type encoder struct {
	*neutral.Writer
	statesUsage bool
	// head holds the members that begin every chunk, and calls counts the tool calls that have been closed.
	head  neutral.Value
	calls int
}

// NewEncoder returns the writer of one reply, which must have no reasoning.
func NewEncoder(w *neutral.Writer, style neutral.Style) neutral.Encoder {
	return &encoder{Writer: w, statesUsage: style.StreamUsage}
}

func head(r *neutral.Reply, object string) neutral.Value {
	var w neutral.Writer
	w.Put(`"id":$,"object":$,"created":$,"model":$`, r.IDFor("chatcmpl-"), object, r.Created, r.Model)
	return neutral.Value(w.Bytes)
}

func (e *encoder) Whole(r *neutral.Reply) {
	e.Put(`{$,"choices":[{"index":0,"message":{"role":"assistant"`, head(r, "chat.completion"))
	if text, _ := neutral.Split(r.Parts, ""); text != "" {
		e.Put(`"content":$`, text)
	} else {
		e.Put(`"content":null`)
	}
	isOther := func(p neutral.Part) bool { return p.Kind != neutral.Call }
	putCalls(e.Writer, slices.DeleteFunc(slices.Clone(r.Parts), isOther))
	e.Put(`"refusal":null},"logprobs":null,"finish_reason":$}]`, finishReason(r))
	gpt.PutUsage(e.Writer, r.Usage, "prompt_tokens", "completion_tokens")
	e.Put(`}`)
}

// chunk writes a chunk whose delta is a template for [neutral.Writer.Put].
func (e *encoder) chunk(finish, delta string, args ...any) {
	e.Event("", func() {
		e.Put(`{$,"choices":[{"index":0,"delta":`, e.head)
		e.Put(delta, args...)
		e.Put(`"logprobs":null,"finish_reason":$}]}`, neutral.Nullable(finish))
	})
}

func (e *encoder) Begin(r *neutral.Reply) {
	e.head = head(r, "chat.completion.chunk")
	e.chunk("", `{"role":"assistant","content":null,"refusal":null}`)
}

func (e *encoder) Open(_ int, part *neutral.Part) {
	if part.Kind == neutral.Call {
		var call neutral.Writer
		call.Put(`"index":$,"id":$,"type":"function","function":{"name":$,"arguments":""}`, e.calls, part.ID, part.Name)
		putSignature(&call, part)
		e.chunk("", `{"tool_calls":[{$}]}`, neutral.Value(call.Bytes))
	}
}

func (e *encoder) Delta(_ int, part *neutral.Part, text neutral.Text) {
	if part.Kind == neutral.Call {
		e.chunk("", `{"tool_calls":[{"index":$,"function":{"arguments":$}}]}`, e.calls, text)
	} else {
		e.chunk("", `{"content":$}`, text)
	}
}

func (e *encoder) Close(_ int, part *neutral.Part) {
	if part.Kind == neutral.Call {
		e.calls++
	}
}

func (e *encoder) End(r *neutral.Reply) {
	e.chunk(finishReason(r), `{}`)
	if e.statesUsage {
		e.Event("", func() {
			e.Put(`{$,"choices":[]`, e.head)
			gpt.PutUsage(e.Writer, r.Usage, "prompt_tokens", "completion_tokens")
			e.Put(`}`)
		})
	}
	e.Bytes = append(e.Bytes, "data: [DONE]\n\n"...)
}

func (e *encoder) Fail(_ *neutral.Reply, f *neutral.Failure) {
	e.Bytes = append(e.Bytes, openai.Format{}.ErrorEvent(provider.Operation{}, gpt.Error(f))...)
}
