package responses

import (
	"strconv"

	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// Ping keeps a stream alive. It is a comment, since an SDK may refuse an event that comes before the first of a reply.
const Ping = ": ping\n\n"

var incompleteReasons = map[neutral.Stop]string{
	neutral.AtLimit: "max_output_tokens", neutral.ContextFull: "max_output_tokens", neutral.Refused: "content_filter",
}

type encoder struct {
	*neutral.Writer
	echo     neutral.Value
	id       string
	sequence int
	// hasSummary says that the open item of reasoning has had text.
	hasSummary bool
}

// NewEncoder returns the writer of one reply.
func NewEncoder(w *neutral.Writer, style neutral.Style) neutral.Encoder {
	return &encoder{Writer: w, echo: style.Echo}
}

func (e *encoder) Whole(r *neutral.Reply) { e.putResponse(r, finalStatus(r), nil) }

func finalStatus(r *neutral.Reply) string {
	if incompleteReasons[r.Stop] != "" {
		return "incomplete"
	}
	return "completed"
}

func (e *encoder) putResponse(r *neutral.Reply, status string, f *neutral.Failure) {
	e.id = r.IDFor("")
	e.Put(`{"id":$,"object":"response","created_at":$,"status":$,"model":$`, "resp_"+e.id, r.Created, status, r.Model)
	e.Put(`"output":[`)
	for i := range r.Parts {
		e.putItem(i, &r.Parts[i], true)
	}
	e.Put(`],"store":false,$`, e.echo)
	if f == nil {
		e.Put(`"error":null`)
	} else {
		e.Put(`"error":{"code":$,"message":$}`, streamCode(f), f.Message)
	}
	if status == "incomplete" {
		e.Put(`"incomplete_details":{"reason":$}`, incompleteReasons[r.Stop])
	} else {
		e.Put(`"incomplete_details":null`)
	}
	if status == finalStatus(r) {
		gpt.PutUsage(e.Writer, r.Usage, "input_tokens", "output_tokens")
	} else {
		e.Put(`"usage":null`)
	}
	e.Put(`}`)
}

// itemID begins as OpenAI's own ids do, because it checks that when a later request sends the item back.
func (e *encoder) itemID(index int, part *neutral.Part) string {
	prefix := "msg_"
	switch {
	case part.Kind == neutral.Thought:
		prefix = "rs_"
	case part.Custom:
		prefix = "ctc_"
	case part.Search:
		prefix = "tsc_"
	case part.Kind == neutral.Call:
		prefix = "fc_"
	}
	return prefix + e.id + strconv.Itoa(index)
}

func (e *encoder) putItem(index int, part *neutral.Part, isWhole bool) {
	status := "in_progress"
	if part.Failed {
		status = "incomplete"
	} else if isWhole {
		status = "completed"
	}
	e.Put(`{"id":$`, e.itemID(index, part))
	switch {
	case part.Kind == neutral.Thought:
		e.Put(`"type":"reasoning"`)
		putSummary(e.Writer, part.Text)
		if isWhole {
			e.Put(`"encrypted_content":$`, part.State.Wrap())
		}
	case part.Kind == neutral.Plain:
		e.Put(`"type":"message","status":$,"role":"assistant","content":[`, status)
		if isWhole {
			e.Put(outputText, part.Text)
		}
		e.Put(`]`)
	case part.Search:
		e.Put(`"type":"tool_search_call","status":$,"call_id":$,"execution":"client"`, status, part.ID)
		e.Put(`"arguments":$`, part.Arguments())
	case part.Custom:
		e.Put(`"type":"custom_tool_call","status":$,"call_id":$,"name":$,"input":$`, status, part.ID, part.Name, part.Text)
	default:
		e.Put(`"type":"function_call","status":$,"call_id":$,"name":$,"arguments":$`, status, part.ID, part.Name, part.Text)
	}
	e.Optional("namespace", neutral.Escape(part.Namespace))
	if part.Namespace == "collaboration" { // Codex would otherwise pass a task for another agent on as a ciphertext.
		e.Put(`"encrypted_function_args":[]`)
	}
	e.Put(`}`)
}

const (
	outputText  = `{"type":"output_text","text":$,"annotations":[],"logprobs":[]}`
	summaryPart = `"summary_index":0,"part":{"type":"summary_text","text":$}`
)

// event writes an event, whose other members are what write puts.
func (e *encoder) event(name string, write func()) {
	e.Event(name, func() {
		e.Put(`{"type":$,"sequence_number":$`, name, e.sequence)
		write()
		e.Put(`}`)
	})
	e.sequence++
}

func (e *encoder) responseEvent(name string, r *neutral.Reply, status string, f *neutral.Failure) {
	e.event("response."+name, func() {
		e.Put(`"response":`)
		e.putResponse(r, status, f)
	})
}

func (e *encoder) itemEvent(name string, index int, part *neutral.Part) {
	e.event("response.output_item."+name, func() {
		e.Put(`"output_index":$,"item":`, index)
		e.putItem(index, part, name == "done")
	})
}

// textEvent writes an event about an item's text. members is a template for [neutral.Writer.Put] that takes the text.
func (e *encoder) textEvent(name string, index int, part *neutral.Part, members string, text neutral.Text) {
	e.event("response."+name, func() {
		e.Put(`"item_id":$,"output_index":$`, e.itemID(index, part), index)
		e.Put(members, text)
	})
}

func (e *encoder) Begin(r *neutral.Reply) {
	e.responseEvent("created", r, "in_progress", nil)
	e.responseEvent("in_progress", r, "in_progress", nil)
}

func (e *encoder) Open(index int, part *neutral.Part) {
	e.hasSummary = false
	e.itemEvent("added", index, part)
	if part.Kind == neutral.Plain {
		e.textEvent("content_part.added", index, part, `"content_index":0,"part":`+outputText, "")
	}
}

func (e *encoder) Delta(index int, part *neutral.Part, text neutral.Text) {
	switch {
	case part.Search: // The API has no events for its arguments.
	case part.Kind == neutral.Thought:
		if !e.hasSummary {
			e.textEvent("reasoning_summary_part.added", index, part, summaryPart, "")
		}
		e.hasSummary = true
		e.textEvent("reasoning_summary_text.delta", index, part, `"summary_index":0,"delta":$`, text)
	case part.Kind == neutral.Plain:
		e.textEvent("output_text.delta", index, part, `"content_index":0,"delta":$,"logprobs":[]`, text)
	case part.Custom:
		e.textEvent("custom_tool_call_input.delta", index, part, `"delta":$`, text)
	default:
		e.textEvent("function_call_arguments.delta", index, part, `"delta":$`, text)
	}
}

func (e *encoder) Close(index int, part *neutral.Part) {
	switch {
	case e.hasSummary:
		e.textEvent("reasoning_summary_text.done", index, part, `"summary_index":0,"text":$`, part.Text)
		e.textEvent("reasoning_summary_part.done", index, part, summaryPart, part.Text)
	case part.Kind == neutral.Plain:
		e.textEvent("output_text.done", index, part, `"content_index":0,"text":$,"logprobs":[]`, part.Text)
		e.textEvent("content_part.done", index, part, `"content_index":0,"part":`+outputText, part.Text)
	case part.Custom:
		e.textEvent("custom_tool_call_input.done", index, part, `"input":$`, part.Text)
	case part.Kind == neutral.Call && !part.Search:
		e.textEvent("function_call_arguments.done", index, part, `"arguments":$`, part.Text)
	}
	e.itemEvent("done", index, part)
}

func (e *encoder) End(r *neutral.Reply) { e.responseEvent(finalStatus(r), r, finalStatus(r), nil) }

// Fail writes two events: the SDKs raise the first, and Codex reads the second.
func (e *encoder) Fail(r *neutral.Reply, f *neutral.Failure) {
	e.event("error", func() {
		body := neutral.Value(openai.Format{}.ErrorBody(gpt.Error(f)))
		e.Put(`"code":$,"message":$,"param":null,"error":$`, streamCode(f), f.Message, body.Get("error"))
	})
	e.responseEvent("failed", r, "failed", f)
}

// streamCode returns the code of an error in a stream. Codex repeats a call after any code that it does not know.
func streamCode(f *neutral.Failure) string {
	if code := gpt.Error(f).Code; code != gpt.InvalidRequest {
		return code
	}
	return "invalid_prompt"
}
