package gemini

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// failedReasons are the finish reasons of an answer that the model has botched. They become errors, which callers try
// again, where an empty answer would make an agent stop. Every other reason but STOP and MAX_TOKENS is a filter's.
var failedReasons = []string{
	"MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS",
	"MISSING_THOUGHT_SIGNATURE", "OTHER",
}

type decoder struct {
	*neutral.Builder
	calls int64
	// signature is the last one that has come since the last call.
	signature neutral.Text
}

// NewDecoder returns the reader of one reply.
func NewDecoder(b *neutral.Builder) neutral.Decoder { return &decoder{Builder: b} }

func (d *decoder) Whole(reply gjson.Result) { d.Event(reply) }

func (d *decoder) Event(data gjson.Result) {
	d.readUsage(data.Get("usageMetadata"))
	candidate, isBlocked := data.Get("candidates.0"), data.Get("promptFeedback.blockReason").Str != ""
	if !candidate.IsObject() && !isBlocked {
		return
	}
	var created int64
	if at, err := time.Parse(time.RFC3339, data.Get("createTime").Str); err == nil {
		created = at.Unix()
	}
	d.Begin(data.Get("responseId").Str, data.Get("modelVersion").Str, created)
	for _, part := range candidate.Get("content.parts").Array() {
		d.readPart(part)
	}
	reason := candidate.Get("finishReason").Str
	d.MayEnd = d.MayEnd || reason != "" || isBlocked
	switch {
	case slices.Contains(failedReasons, reason):
		d.Break("ends with " + reason)
	case reason == "MAX_TOKENS" || reason == "CONTINUATION":
		d.Stop = neutral.AtLimit
	case isBlocked || reason != "" && reason != "STOP" && reason != "FINISH_REASON_UNSPECIFIED":
		d.Stop = neutral.Refused
	}
}

// readPart passes a signature on only before a call, where Gemini requires it back. One that follows the last text
// would end the answer with reasoning, and callers take the last part for the result.
func (d *decoder) readPart(part gjson.Result) {
	d.signature = cmp.Or(neutral.TextOf(part.Get("thoughtSignature")), d.signature)
	text, call := neutral.TextOf(part.Get("text")), part.Get("functionCall")
	switch {
	case call.IsObject():
		d.calls++
		d.SignedCall(d.calls, call.Get("id").Str, call.Get("name").Str, d.signature)
		d.signature = ""
		if args := call.Get("args"); args.IsObject() {
			d.Argue(d.calls, neutral.Escape(args.Raw))
		}
		d.EndCall(d.calls)
	case part.Get("inlineData").Exists():
		d.Break("has a type of content that cannot be translated")
	case part.Get("thought").Bool():
		d.Think(text, "")
	default:
		d.Say(text)
	}
}

// readUsage adds the thoughts to the output, which Gemini counts without them.
func (d *decoder) readUsage(usage gjson.Result) {
	count := func(name string) int64 { return neutral.Tokens(usage.Get(name)) }
	if input, thoughts := count("promptTokenCount"), count("thoughtsTokenCount"); input > 0 {
		d.Usage = neutral.Usage{
			Input: input, CacheRead: count("cachedContentTokenCount"),
			Output: count("candidatesTokenCount") + thoughts, Reasoning: thoughts,
		}
	}
}
