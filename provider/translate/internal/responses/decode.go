package responses

import (
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// progress is how much of an output item has been read.
type progress uint8

const (
	unseen progress = iota
	opened
	streamed // Some of its text has come in deltas.
	done
)

type decoder struct {
	*neutral.Builder
	items map[int64]progress
	// summaryIndex is that of the last piece of reasoning.
	summaryIndex int64
	refused      bool
}

// NewDecoder returns the reader of one reply.
func NewDecoder(b *neutral.Builder) neutral.Decoder {
	return &decoder{Builder: b, items: map[int64]progress{}}
}

func (d *decoder) Whole(response gjson.Result) {
	if response.Get("output").IsArray() {
		d.end(response)
	}
}

func (d *decoder) Event(data gjson.Result) {
	index, delta := data.Get("output_index").Int(), neutral.TextOf(data.Get("delta"))
	switch kind := data.Get("type").Str; kind {
	case "response.created", "response.in_progress":
		d.begin(data.Get("response"))
	case "response.output_item.added":
		d.open(index, data.Get("item"))
	case "response.output_text.delta", "response.refusal.delta":
		d.refused = d.refused || kind == "response.refusal.delta"
		d.Say(delta)
		d.noteDelta(index, delta)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		d.thinkOn(index, data.Get("summary_index").Int(), delta)
	case "response.function_call_arguments.delta":
		d.Argue(index, delta)
		d.noteDelta(index, delta)
	case "response.output_item.done":
		d.close(index, data.Get("item"))
	case "response.completed", "response.incomplete":
		d.end(data.Get("response"))
		d.Finish()
	case "response.failed":
		d.Fail(neutral.NewFailure(0, data.Get("response.error")))
	}
}

func (d *decoder) begin(response gjson.Result) {
	d.Begin(response.Get("id").Str, response.Get("model").Str, neutral.Tokens(response.Get("created_at")))
}

func (d *decoder) advance(index int64, to progress) {
	const entryBytes = 64
	if d.items[index] < to && d.Admit(entryBytes) {
		d.items[index] = to
	}
}

func (d *decoder) noteDelta(index int64, delta neutral.Text) {
	if delta != "" {
		d.advance(index, streamed)
	}
}

// thinkOn adds to the reasoning of an item. The parts of a summary become paragraphs.
func (d *decoder) thinkOn(index, summaryIndex int64, text neutral.Text) {
	if text == "" {
		return
	}
	if d.items[index] == streamed && summaryIndex != d.summaryIndex {
		text = neutral.Paragraph + text
	}
	d.summaryIndex = summaryIndex
	d.Think(text, "")
	d.advance(index, streamed)
}

func (d *decoder) open(index int64, item gjson.Result) {
	if d.items[index] != unseen {
		return
	}
	d.advance(index, opened)
	switch item.Get("type").Str {
	case "message", "reasoning":
	case "function_call":
		d.Call(index, item.Get("call_id").Str, item.Get("name").Str)
	default:
		d.Break("has a type of content that cannot be translated")
	}
}

// close reads a whole item. Its text is needed only if no delta has brought it.
func (d *decoder) close(index int64, item gjson.Result) {
	if d.items[index] == done {
		return
	}
	d.open(index, item)
	if d.items[index] != streamed {
		d.readText(index, item)
	}
	d.Think("", neutral.TextOf(item.Get("encrypted_content")))
	d.EndThought()
	d.EndCall(index)
	d.advance(index, done)
}

func (d *decoder) readText(index int64, item gjson.Result) {
	d.Argue(index, neutral.TextOf(item.Get("arguments")))
	for i, part := range item.Get("summary").Array() {
		d.thinkOn(index, int64(i), neutral.TextOf(part.Get("text")))
	}
	for _, part := range item.Get("content").Array() {
		switch part.Get("type").Str {
		case "reasoning_text":
			d.thinkOn(index, 0, neutral.TextOf(part.Get("text")))
		case "refusal":
			d.refused = true
			d.Say(neutral.TextOf(part.Get("refusal")))
		default:
			d.Say(neutral.TextOf(part.Get("text")))
		}
	}
}

func (d *decoder) end(response gjson.Result) {
	d.begin(response)
	for i, item := range response.Get("output").Array() {
		d.close(int64(i), item)
	}
	gpt.ReadUsage(&d.Usage, response.Get("usage"), "input_tokens", "output_tokens")
	switch status := response.Get("status").Str; {
	case d.refused || response.Get("incomplete_details.reason").Str == "content_filter":
		d.Stop = neutral.Refused
	case status == "incomplete":
		d.Stop = neutral.AtLimit
	case status != "completed" && status != "":
		d.Break("was not completed")
	}
}
