package gateway

import (
	"errors"
	"io"

	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/translate"
)

// replyTranslator turns a target's 2xx reply into the caller's API, after the reader has metered and checked it.
type replyTranslator struct {
	translation *translate.Translation
	// stream is nil for a reply that is not streamed, which gathers in whole.
	stream *translate.Stream
	whole  []byte
	// err says why the reply cannot be translated.
	err error
}

// newReplyTranslator returns nil if the attempt is not translated.
func (a *attempt) newReplyTranslator() *replyTranslator {
	if a.translation == nil {
		return nil
	}
	t := &replyTranslator{translation: a.translation}
	if a.sent.Expect.Framing == provider.Events {
		t.stream = a.translation.Stream(a.estimatedInput)
	}
	return t
}

// bytes returns about how much memory the translator takes. It accepts nil.
func (t *replyTranslator) bytes() int {
	switch {
	case t == nil:
		return 0
	case t.stream != nil:
		return t.stream.Bytes()
	default:
		return cap(t.whole)
	}
}

// translate takes what check has returned, and returns the same in the caller's API. plain is the chunk, decompressed.
func (c *replyCopier) translate(onward, plain []byte, endErr error) ([]byte, error) {
	var err error
	if c.translator.stream != nil {
		onward, err = c.translateEvents(onward, endErr)
	} else {
		onward, err = c.translateWhole(plain, endErr)
	}
	if err == nil || c.reader.Failed() || c.defect != provider.NoDefect {
		return onward, endErr
	}
	// Like a reply in the wrong framing, this one would come again, and says nothing about the target's health.
	c.defect, c.translator.err = provider.Misframed, err
	return onward, errDefect
}

// untranslatable returns the failure of a reply that is sound, but cannot be put into the caller's API.
func (a *attempt) untranslatable(c *replyCopier) *failure {
	failed := a.defective(c.defect, retryElsewhere)
	why := maskKey([]byte(c.translator.err.Error()), a.key)
	failed.cause = upstreamFailed("the reply of target %q cannot be translated: %.300s", a.target.Name, why)
	return failed
}

func (c *replyCopier) translateEvents(events []byte, endErr error) (out []byte, err error) {
	stream := c.translator.stream
	if len(events) > 0 {
		out, err = stream.Write(events)
	}
	// A stream that has broken off, or whose error is withheld, is ended by the attempt, which knows the cause.
	if err != nil || endErr == nil || c.defect != provider.NoDefect || c.hidesError() || !c.isWhole(endErr) {
		return out, err
	}
	last, err := stream.End()
	return append(out, last...), err
}

var errTooLongToTranslate = errors.New("it is too long")

func (c *replyCopier) translateWhole(plain []byte, endErr error) ([]byte, error) {
	t := c.translator
	if len(t.whole)+len(plain) > maxHeldObject {
		return nil, errTooLongToTranslate
	}
	t.whole = append(t.whole, plain...)
	if !errors.Is(endErr, io.EOF) || c.reader.Failed() {
		return nil, nil
	}
	whole := t.whole
	t.whole = nil
	return t.translation.Reply(whole)
}

// translateError puts an error reply into the caller's API, if the attempt is translated.
func (a *attempt) translateError(held *heldReply) {
	if a.translation == nil {
		return
	}
	// The key is masked first, while it still has the provider's spelling.
	*held = *held.withoutKey(a.key)
	status, body := a.translation.Error(held.status, held.body)
	held.status = status
	held.setPlainBody(body)
	held.header.Set("Content-Type", "application/json")
	reach.AdaptReplyHeader(held.header)
}

// errorEvent returns the event with which the caller's stream reports an error of the gateway's own.
func (c *replyCopier) errorEvent(op provider.Operation, e provider.Error) []byte {
	if c.translator != nil {
		return c.translator.stream.Fail(e)
	}
	return op.Format.ErrorEvent(op, e)
}
