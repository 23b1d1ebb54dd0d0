package neutral

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// Target is the model that a request is written for.
type Target struct {
	Provider, Model string
	// ModelLimit is the most tokens that the model can write, or 0 if that is unknown.
	ModelLimit int64
	// Issuer names the state that the target makes, and can read.
	Issuer string
	// MaxCompletionTokens says that the provider wants a chat's output limit under that name.
	MaxCompletionTokens bool
}

// Draft is a request while it is written for one target. It must not change the request, which other drafts share.
type Draft struct {
	*Request
	Target
	Writer
	Notes
	// Beta names a feature of Anthropic's API that the body uses, and that a header must ask for.
	Beta string
}

// Ceiling returns the caller's output limit, as far as the model can reach it, or 0 if the caller has set none.
func (d *Draft) Ceiling() int64 {
	if d.ModelLimit > 0 {
		return min(d.MaxOutput, d.ModelLimit)
	}
	return d.MaxOutput
}

// Readable returns a copy of messages without the earlier reasoning that the target would refuse: that of any other
// issuer, and its own if nothing followed it, as when an answer was interrupted.
func (d *Draft) Readable(messages []Message) (out []Message) {
	isOwn := func(part *Part) bool {
		isForeign := part.Kind == Thought && (part.State.Issuer != d.Issuer || part.State.Payload == "")
		d.OmitIf(isForeign, "past_reasoning")
		return !isForeign
	}
	for _, m := range Filter(messages, isOwn) {
		for len(m.Parts) > 0 && m.Parts[len(m.Parts)-1].Kind == Thought {
			m.Parts = m.Parts[:len(m.Parts)-1]
			d.Omit("past_reasoning")
		}
		out = AppendMessage(out, m)
	}
	return out
}

// PutSampling writes the sampling parameters that are keys of names, each under its value there, and omits the rest.
func (d *Draft) PutSampling(names map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(d.Sampling)) {
		if names[name] == "" {
			d.Omit(name)
		} else {
			d.Put(`$:$`, names[name], d.Sampling[name])
		}
	}
}

// OpenedByUser returns the messages for a target that wants the user to speak first and last.
func (d *Draft) OpenedByUser(messages []Message) []Message {
	d.RefuseIf(len(messages) == 0 || messages[len(messages)-1].Role == Assistant,
		"a conversation that does not end with the user's turn")
	if len(messages) > 0 && messages[0].Role == Assistant {
		return append([]Message{{Role: User, Parts: []Part{{Text: "(The conversation begins.)"}}}}, messages...)
	}
	return messages
}

// Filter returns the messages without the parts that keep rejects.
func Filter(messages []Message, keep func(*Part) bool) []Message {
	out := make([]Message, 0, len(messages))
	for _, m := range messages {
		kept := make([]Part, 0, len(m.Parts))
		for i := range m.Parts {
			if keep(&m.Parts[i]) {
				kept = append(kept, m.Parts[i])
			}
		}
		out = AppendMessage(out, Message{Role: m.Role, Parts: kept})
	}
	return out
}

// Marks returns the caller's cache marks on the system prompt and in the conversation, as a count, and whether the last
// part of all has one.
func (r *Request) Marks() (count int, endsMarked bool) {
	visit := func(parts []Part) {
		for i := range parts {
			endsMarked = parts[i].Marked
			if endsMarked {
				count++
			}
		}
	}
	visit(r.System)
	for _, m := range r.Messages {
		visit(m.Parts)
	}
	return count, endsMarked
}

// IsConversation reports whether the request is likely to be sent again with more at its end. Only then does it pay to
// write all of it to a cache that bills for writes.
func (r *Request) IsConversation() bool {
	return len(r.Tools) > 0 || slices.ContainsFunc(r.Messages, func(m Message) bool { return m.Role == Assistant })
}

// Version returns the version in a model's name as 100 times the major plus the minor number, or 0 if it has none.
// pattern's two groups match those numbers.
func Version(pattern *regexp.Regexp, model string) int {
	m := pattern.FindStringSubmatch(model)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2]) // A missing one is 0.
	return 100*major + minor
}
