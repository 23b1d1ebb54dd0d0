package messages

import (
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// redacted stands in a payload in place of the text, for a block of redacted thinking.
const redacted = "~"

// thoughtPayload returns the state of a block of thinking. It holds the text too, because the signature is valid only
// with exactly that text, and callers are free to drop or change a summary.
func thoughtPayload(text, signature neutral.Text) neutral.Text {
	return neutral.Text(base64.RawURLEncoding.EncodeToString([]byte(text.Decode()))) + "." + signature
}

// putThought writes the block that a payload was made from. One that has been changed gets the provider's own error.
func putThought(w *neutral.Writer, payload neutral.Text) {
	encoded, signature, _ := strings.Cut(string(payload), ".")
	if encoded == redacted {
		w.Put(`{"type":"redacted_thinking","data":$}`, neutral.Text(signature))
		return
	}
	text, _ := base64.RawURLEncoding.DecodeString(encoded)
	w.Put(`{"type":"thinking","thinking":$,"signature":$}`, string(text), neutral.Text(signature))
}

var stops = map[string]neutral.Stop{
	"stop_sequence": neutral.AtSequence, "tool_use": neutral.ForTools, "refusal": neutral.Refused,
	"max_tokens": neutral.AtLimit, "model_context_window_exceeded": neutral.ContextFull,
	// These answers are incomplete too, which is all that another API can say of them.
	"pause_turn": neutral.AtLimit, "server_timeout": neutral.AtLimit, "schema_enforcement_failed": neutral.AtLimit,
}

type decoder struct {
	*neutral.Builder
	// uncached is the input that was neither read from the cache nor written to it.
	uncached int64
	// thinking and signature are those of the open block.
	thinking, signature []byte
}

// NewDecoder returns the reader of one reply.
func NewDecoder(b *neutral.Builder) neutral.Decoder { return &decoder{Builder: b} }

func (d *decoder) Whole(reply gjson.Result) {
	if !reply.Get("content").IsArray() {
		return
	}
	d.begin(reply)
	for i, block := range reply.Get("content").Array() {
		d.open(int64(i), block)
		d.close(int64(i))
	}
	d.readStop(reply)
}

func (d *decoder) Event(data gjson.Result) {
	index := data.Get("index").Int()
	switch data.Get("type").Str {
	case "message_start":
		d.begin(data.Get("message"))
	case "content_block_start":
		d.open(index, data.Get("content_block"))
	case "content_block_delta":
		delta := data.Get("delta")
		d.add(delta)
		d.Argue(index, neutral.TextOf(delta.Get("partial_json")))
	case "content_block_stop":
		d.close(index)
	case "message_delta":
		d.readStop(data.Get("delta"))
		d.readUsage(data.Get("usage"))
	case "message_stop":
		d.Finish()
	}
}

func (d *decoder) begin(message gjson.Result) {
	d.readUsage(message.Get("usage"))
	d.Begin(message.Get("id").Str, message.Get("model").Str, 0)
}

func (d *decoder) open(index int64, block gjson.Result) {
	switch block.Get("type").Str {
	case "text", "thinking":
		d.add(block)
	case "redacted_thinking":
		d.Think("", redacted+"."+neutral.TextOf(block.Get("data")))
	case "tool_use":
		d.Call(index, block.Get("id").Str, block.Get("name").Str)
		if input := block.Get("input"); len(input.Map()) > 0 { // A stream begins with an empty one.
			d.Argue(index, neutral.Escape(input.Raw))
		}
	default:
		d.Break("has a type of content that cannot be translated")
	}
}

// add reads the members that a block and a delta have in common.
func (d *decoder) add(o gjson.Result) {
	thinking, signature := neutral.TextOf(o.Get("thinking")), neutral.TextOf(o.Get("signature"))
	d.Say(neutral.TextOf(o.Get("text")))
	d.Think(thinking, "")
	if d.Admit(len(thinking) + len(signature)) {
		d.thinking, d.signature = append(d.thinking, thinking...), append(d.signature, signature...)
	}
}

func (d *decoder) close(index int64) {
	if len(d.signature) > 0 { // Thinking without one must never be sent back.
		d.Think("", thoughtPayload(neutral.Text(d.thinking), neutral.Text(d.signature)))
	}
	d.thinking, d.signature = d.thinking[:0], d.signature[:0]
	d.EndThought()
	d.EndCall(index)
}

func (d *decoder) readStop(o gjson.Result) {
	d.Stop, d.Sequence = stops[o.Get("stop_reason").Str], o.Get("stop_sequence").Str
}

// readUsage replaces the counts that usage states. Anthropic's input_tokens leaves out the cached ones.
func (d *decoder) readUsage(usage gjson.Result) {
	u := &d.Usage
	for path, count := range map[string]*int64{
		"input_tokens": &d.uncached, "cache_read_input_tokens": &u.CacheRead, "cache_creation_input_tokens": &u.CacheWrite,
		"output_tokens": &u.Output, "output_tokens_details.thinking_tokens": &u.Reasoning,
	} {
		if stated := usage.Get(path); stated.Type == gjson.Number {
			*count = neutral.Tokens(stated)
		}
	}
	if input := d.uncached + u.CacheRead + u.CacheWrite; input > 0 {
		u.Input = input
	}
}
