package neutral

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// MaxReplyBytes bounds the text, arguments and state of a reply, and so also what waits for its turn in a stream.
	MaxReplyBytes = 32 << 20
	maxReplyParts = 10_000
)

// Builder puts a reply together from the pieces that a [Decoder] finds, and passes each on to an [Encoder] at once.
// Callers' APIs want one part at a time, so a piece waits only while an earlier tool call is incomplete. White space at
// the start of a text also waits, since Claude refuses a later request that has a text of nothing else.
type Builder struct {
	// Reply's ID, Model, Created and Usage may be set beforehand, for a target that does not state them.
	Reply
	Style Style
	// Issuer is the target's, and Tools and Used are the request's. Used is changed.
	Issuer string
	Tools  map[string]ToolName
	Used   IDs
	// Encoder is nil for a reply that is not streamed.
	Encoder Encoder

	// MayEnd says that the target has said why the answer ended, so that its stream may close without a last event.
	MayEnd bool
	// Done says that the reply has ended: whole, unless there is a Failure.
	Done    bool
	Failure *Failure

	begun, hasThought bool
	// blocks[turn] is being sent, and those before it have been.
	blocks []*block
	turn   int
	calls  map[int64]*block
	size   int
}

// block is a part while it grows.
type block struct {
	Part
	// text[:sent] has gone to the encoder.
	text strings.Builder
	sent int
	// ready says that enough is known to open the part, and complete that nothing will be added to it.
	ready, opened, complete bool
	arguments               arguments
}

// Begin starts the reply, unless it has begun. Values that are empty are left as they were.
func (b *Builder) Begin(id, model string, created int64) {
	if b.begun || b.Done {
		return
	}
	b.begun = true
	b.ID, b.Model, b.Created = cmp.Or(id, b.ID), cmp.Or(model, b.Model), cmp.Or(created, b.Created)
	if b.Encoder != nil {
		b.Encoder.Begin(&b.Reply)
	}
}

// Say adds to the answer's text.
func (b *Builder) Say(text Text) {
	if text == "" || !b.Admit(len(text)) {
		return
	}
	current := b.current(Plain)
	current.text.WriteString(string(text))
	current.ready = current.ready || !text.IsBlank()
	b.send()
}

// Think adds to the model's reasoning, and replaces the payload of its state unless that is empty.
func (b *Builder) Think(text, payload Text) {
	if text == "" && payload == "" || b.Style.HideReasoning || !b.Admit(len(text)+len(payload)) {
		return
	}
	current := b.current(Thought)
	current.text.WriteString(string(text))
	current.State = State{Issuer: b.Issuer, Payload: cmp.Or(payload, current.State.Payload)}
	current.ready, b.hasThought = true, true
	b.send()
}

// EndThought makes further reasoning a part of its own.
func (b *Builder) EndThought() {
	if n := len(b.blocks); n > 0 && b.blocks[n-1].Kind == Thought {
		b.blocks[n-1].complete = true
		b.send()
	}
}

// Call begins a tool call, to which key refers from now on. id may be empty.
func (b *Builder) Call(key int64, id, wireName string) { b.SignedCall(key, id, wireName, "") }

// SignedCall is Call for a target that wants a signature back with the call, unless that is empty.
func (b *Builder) SignedCall(key int64, id, wireName string, signature Text) {
	if wireName == "" {
		b.Break("has a tool call without a name")
	}
	if !b.Style.SignCalls {
		b.Think("", signature)
		signature = ""
	}
	if !b.Admit(len(wireName) + len(signature)) {
		return
	}
	if b.Style.ReasonBeforeCalls && !b.hasThought {
		mark := b.add(Thought)
		mark.State.Issuer, mark.ready, b.hasThought = b.Issuer, true, true
	}
	tool, isKnown := b.Tools[wireName]
	if !isKnown {
		tool.Name = strings.Clone(wireName)
	}
	call := b.add(Call)
	call.ID, call.ToolName, call.ready = b.Used.Claim(id, b.ID), tool, true
	call.State = State{Issuer: b.Issuer, Payload: signature}
	if b.calls == nil {
		b.calls = map[int64]*block{}
	}
	b.calls[key] = call
	b.send()
}

// Argue adds to the arguments of a tool call.
func (b *Builder) Argue(key int64, text Text) {
	call := b.calls[key]
	switch {
	case text == "" || !b.Admit(len(text)):
	case call == nil || call.complete && !text.IsBlank():
		b.Break("has arguments that belong to no tool call")
	case !call.complete:
		call.text.WriteString(string(call.arguments.add(text, call.Custom)))
		call.complete = call.arguments.closed
		b.send()
	}
}

// EndCall says that a tool call has all of its arguments. It does nothing if key refers to none.
func (b *Builder) EndCall(key int64) {
	if call := b.calls[key]; call != nil {
		call.complete = true
		b.send()
	}
}

// Finish ends the reply. Several APIs have no stop reason for tool calls, so that one follows from the content.
func (b *Builder) Finish() {
	if !b.begun {
		b.Break("is not an answer")
	}
	if b.Done {
		return
	}
	// White space that is still waiting is sent only if it is the whole answer. Some servers end a tool call with it.
	hasAnswer := slices.ContainsFunc(b.blocks, func(other *block) bool { return other.ready && other.Kind != Thought })
	for _, waiting := range b.blocks[b.turn:] {
		waiting.ready, waiting.complete = waiting.ready || !waiting.complete && !hasAnswer, true
	}
	b.send()
	if b.Stop <= ForTools && slices.ContainsFunc(b.Parts, func(p Part) bool { return p.Kind == Call }) {
		b.Stop = ForTools
	} else if b.Stop == ForTools {
		b.Stop = Finished
	}
	b.Done = true
	if b.Encoder != nil {
		b.Encoder.End(&b.Reply)
	}
}

// Fail ends the reply with an error, unless it has ended.
func (b *Builder) Fail(failure *Failure) {
	if b.Done {
		return
	}
	b.Done, b.Failure = true, failure
	if b.Encoder != nil {
		b.Encoder.Fail(&b.Reply, failure)
	}
}

// Break is Fail for a reply that is defective. defect continues the words "the target's reply".
func (b *Builder) Break(defect string) { b.Fail(Defect(defect)) }

// Admit counts bytes against the limits of a reply, and reports whether the reply goes on. A decoder calls it for bytes
// that it keeps itself.
func (b *Builder) Admit(bytes int) bool {
	b.Begin("", "", 0)
	b.size += bytes
	if b.size > MaxReplyBytes || len(b.blocks) > maxReplyParts {
		b.Break("is too long to translate")
	}
	return !b.Done
}

// current returns the last block if it is of this kind and can grow, or else a new one.
func (b *Builder) current(kind Kind) *block {
	if n := len(b.blocks); n > 0 && b.blocks[n-1].Kind == kind && !b.blocks[n-1].complete {
		return b.blocks[n-1]
	}
	return b.add(kind)
}

func (b *Builder) add(kind Kind) *block {
	if n := len(b.blocks); n > 0 && b.blocks[n-1].Kind != Call {
		b.blocks[n-1].complete = true
	}
	added := &block{Part: Part{Kind: kind}}
	b.blocks = append(b.blocks, added)
	return added
}

// send passes on all that need not wait. It skips a block that is complete without having become ready.
func (b *Builder) send() {
	for ; b.turn < len(b.blocks) && !b.Done; b.turn++ {
		current := b.blocks[b.turn]
		if current.ready {
			b.sendBlock(current)
		}
		if !current.complete {
			return
		}
	}
}

func (b *Builder) sendBlock(current *block) {
	if current.complete && current.Kind == Call {
		current.text.WriteString(string(current.arguments.rest(current.Custom)))
		current.Failed = current.arguments.depth > 0
	}
	index, text := len(b.Parts), Text(current.text.String())
	if b.Encoder != nil && !current.opened {
		b.Encoder.Open(index, &current.Part)
	}
	if b.Encoder != nil && current.sent < len(text) {
		b.Encoder.Delta(index, &current.Part, text[current.sent:])
	}
	current.opened, current.sent = true, len(text)
	if !current.complete {
		return
	}
	current.Text = text
	b.Parts = append(b.Parts, current.Part)
	if b.Encoder != nil {
		b.Encoder.Close(index, &current.Part)
	}
}

// Size returns the bytes that have been admitted.
func (b *Builder) Size() int { return b.size }
