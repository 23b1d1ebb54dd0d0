package chat

import (
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// wantedBack is the member in which DeepSeek and others show their reasoning, and want it back during tool calls. It is
// also the payload of that reasoning's state. What a server shows under the name reasoning is not sent back.
const wantedBack = "reasoning_content"

var stops = map[string]neutral.Stop{
	"length": neutral.AtLimit, "model_length": neutral.ContextFull, "content_filter": neutral.Refused,
}

type decoder struct {
	*neutral.Builder
	// calls holds the latest call at each index. Some servers give every call the same index.
	calls   map[int64]call
	count   int64
	refused bool
}

type call struct {
	key int64
	id  string
}

// NewDecoder returns the reader of one reply.
func NewDecoder(b *neutral.Builder) neutral.Decoder {
	return &decoder{Builder: b, calls: map[int64]call{}}
}

func (d *decoder) Whole(reply gjson.Result) { d.read(reply, "message") }

func (d *decoder) Event(data gjson.Result) { d.read(data, "delta") }

func (d *decoder) read(reply gjson.Result, member string) {
	gpt.ReadUsage(&d.Usage, reply.Get("usage"), "prompt_tokens", "completion_tokens")
	gpt.ReadUsage(&d.Usage, reply.Get("x_groq.usage"), "prompt_tokens", "completion_tokens")
	choice := reply.Get("choices.0")
	if !choice.IsObject() { // Azure begins with a chunk that has neither a choice nor a model.
		return
	}
	d.Begin(reply.Get("id").Str, reply.Get("model").Str, neutral.Tokens(reply.Get("created")))
	message := choice.Get(member)
	if thought := neutral.TextOf(message.Get(wantedBack)); thought != "" {
		d.Think(thought, wantedBack)
	} else {
		d.Think(neutral.TextOf(message.Get("reasoning")), "")
	}
	d.readContent(message.Get("content"))
	refusal := neutral.TextOf(message.Get("refusal"))
	d.Say(refusal)
	d.refused = d.refused || refusal != ""
	for position, item := range message.Get("tool_calls").Array() {
		index := int64(position)
		if stated := item.Get("index"); stated.Type == gjson.Number && member == "delta" {
			index = stated.Int()
		}
		d.readCall(index, item)
	}
	d.readStop(choice)
}

// readContent also reads the list of parts that Mistral's reasoning models write.
func (d *decoder) readContent(content gjson.Result) {
	d.Say(neutral.TextOf(content))
	for _, part := range content.Array() {
		if !part.IsObject() {
			return
		}
		for _, thought := range part.Get("thinking").Array() {
			d.Think(neutral.TextOf(thought.Get("text")), "")
		}
		d.Say(neutral.TextOf(part.Get("text")))
	}
}

func (d *decoder) readCall(index int64, item gjson.Result) {
	id, name := item.Get("id").Str, item.Get("function.name").Str
	current, exists := d.calls[index]
	if !exists || name != "" && id != "" && id != current.id {
		d.count++
		current = call{key: d.count, id: id}
		d.calls[index] = current
		d.Call(current.key, id, name)
	}
	arguments := item.Get("function.arguments")
	if arguments.IsObject() { // Some servers leave out the quotes.
		d.Argue(current.key, neutral.Escape(arguments.Raw))
	}
	d.Argue(current.key, neutral.TextOf(arguments))
}

func (d *decoder) readStop(choice gjson.Result) {
	reason := choice.Get("finish_reason").Str
	if reason == "" {
		return
	}
	if reason == "error" || reason == "insufficient_system_resource" {
		d.Break("ends in an error")
	}
	d.Stop, d.MayEnd = stops[reason], true
	switch sequence := choice.Get("stop_reason").Str; { // vLLM names the sequence there.
	case d.refused:
		d.Stop = neutral.Refused
	case reason == "stop" && sequence != "":
		d.Stop, d.Sequence = neutral.AtSequence, sequence
	}
}
