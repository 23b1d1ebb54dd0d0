package gateway

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/reader"
)

// maxPlainErrorBytes bounds an error that came under a 2xx status, and is passed on in the provider's own words.
const maxPlainErrorBytes = 16 << 10

// errDefect ends the reading of a reply that can no longer become an answer.
var errDefect = errors.New("the reply is not an answer")

// replyCopier passes one 2xx reply on to the caller as it comes, and has a reader meter and check it on the way.
type replyCopier struct {
	source   *replyBody
	reader   *reader.Reader
	expected provider.Expectation
	caller   *downstream
	// key is the provider's API key, which is masked in any error that the reply has.
	key        string
	onData     func(r *reader.Reader, data []byte)
	afterChunk func(r *reader.Reader)
	// readOn is nil if the attempt ends when its caller hangs up.
	readOn *readOn

	// events is nil unless the caller gets server-sent events.
	events *eventFilter
	// translator is nil if the reply is in the caller's API, and pinger if the gateway adds no pings to it.
	translator *replyTranslator
	pinger     *pinger
	out        *replyWriter
	// start is the decompressed beginning of a JSON body, in case that turns out to be an error.
	start []byte
	// answering says that content has been let through to the writer.
	answering bool
	// holdsToEnd says that content does not release the reply.
	holdsToEnd bool
	defect     provider.Defect
}

// isChecked reports whether the gateway knows what an answer to this request looks like.
func (c *replyCopier) isChecked() bool { return c.expected.Shape != nil }

// hidesError reports whether the caller's SDK would take an error in this reply for a result. SDKs raise only the error
// events of a stream that they have asked for.
func (c *replyCopier) hidesError() bool {
	return c.isChecked() && (c.events == nil || c.reader.Misframed() || c.reader.HidesError())
}

// begin prepares the status and headers for the caller. SDKs go by Content-Type, so it replaces a wrong one. That is
// safe because only a body that has been checked is passed on under it.
func (c *replyCopier) begin(response *http.Response, hideUsage, announcesCost bool) {
	head := &heldReply{status: response.StatusCode, header: response.Header.Clone()}
	switch {
	case c.expected.Framing == provider.Events && c.source.readable:
		c.events = &eventFilter{admit: c.admit, hideUsage: hideUsage}
		head.setPlainBody(nil) // Events may be taken out and added, so they are passed on decompressed.
		if !isEventStream(head.header) {
			head.header.Set("Content-Type", "text/event-stream")
		}
	case c.expected.Framing.IsOpaque(), c.expected.AnyShape:
	case c.isChecked() && !strings.Contains(head.header.Get("Content-Type"), "application/json"):
		head.header.Set("Content-Type", "application/json")
	}
	if c.translator != nil {
		head.setPlainBody(nil)
		reach.AdaptReplyHeader(head.header)
	}
	// A part of one JSON object is of no use to an SDK, so such a reply is held until it ends or grows too large.
	timed := !c.isChecked() || c.expected.Framing == provider.List || c.events != nil && isEventStream(response.Header)
	c.out = newReplyWriter(c.caller, head, timed)
	// Speech that is still being made is passed on as it comes.
	isLive := c.expected.Framing == provider.Audio && response.ContentLength < 0
	c.holdsToEnd = c.isChecked() && !c.expected.Framing.IsStream() && !isLive
	if !timed && !c.expected.Framing.IsStream() {
		c.out.maxHeld, c.out.announcesCost = maxHeldObject, announcesCost
	}
}

func isEventStream(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "text/event-stream")
}

// copy passes the body on, and returns io.EOF at its end, errDefect if it is not an answer, or the error of the
// provider's connection. If the caller hangs up, it reads on until the attempt is cancelled. The watchdog runs only
// during reads from the provider.
func (c *replyCopier) copy(watchdog *time.Timer, maxSilence time.Duration) error {
	decided := false // The first content or error decides whether the reply is released or stays held.
	for {
		watchdog.Reset(maxSilence)
		next, endErr := c.source.next()
		watchdog.Stop()
		onward, endErr := c.check(next, endErr)
		if c.afterChunk != nil && endErr == nil {
			c.afterChunk(c.reader)
		}
		if c.readOn != nil {
			c.readOn.observe(c.reader, len(next.plain))
		}

		if !decided && c.reader.Began() && !errors.Is(endErr, errCorrupt) {
			failed := c.reader.Reading().OnlyError()
			decided = failed || c.answering
			switch {
			case failed && c.out.stopTimer() != nil && c.expected.Framing == provider.Events:
				maxSilence = holdTime // The next attempt need not wait for a failed stream to close.
			case decided && !failed && !c.holdsToEnd:
				c.out.release()
			}
		}
		if c.reader.Failed() {
			onward = maskKey(onward, c.key)
		}
		endErr = c.send(onward, next.plain, endErr)
		c.countMemory()
		if endErr != nil {
			if errors.Is(endErr, errCorrupt) {
				c.defect = provider.Unreadable
			}
			return endErr
		}
	}
}

// send writes what check has returned, in the caller's API. It returns why the reply has ended, if it has.
func (c *replyCopier) send(onward, plain []byte, endErr error) error {
	c.pinger.pause()
	if c.translator != nil {
		onward, endErr = c.translate(onward, plain, endErr)
	}
	_ = c.out.write(onward)
	c.pinger.resume(len(onward) > 0)
	return endErr
}

// countMemory stops holding the reply back if the caller's key has no room for it, and frees the request's body once no
// other attempt can follow.
func (c *replyCopier) countMemory() {
	held, isOpen := c.out.heldBytes()
	bytes := c.source.bytes() + held + cap(c.start) + c.translator.bytes()
	if c.events != nil {
		bytes += c.events.bytes()
	}
	if !c.caller.countReply(bytes) && held > smallReplyBytes {
		c.out.release()
	}
	if isOpen && c.caller.request != nil {
		c.caller.dropBody()
	}
}

// check inspects a chunk, given the error from reading it. It returns what may go on to the caller, and why the reply
// has ended, if it has.
func (c *replyCopier) check(next chunk, endErr error) (onward []byte, _ error) {
	if c.events == nil {
		c.admit(next.plain)
		onward = next.raw
	} else {
		onward = c.events.pass(next.plain)
	}
	restIsValid := c.events != nil && endErr != nil && c.inspect(c.events.event)
	if errors.Is(endErr, io.EOF) {
		c.defect = c.reader.FinalDefect()
	}
	switch {
	case restIsValid && c.defect == provider.NoDefect && errors.Is(endErr, io.EOF):
		onward = append(onward, c.events.event...) // The last event has come without its blank line.
	case c.events == nil && c.defect != provider.NoDefect:
		onward = nil // With its last bytes, the caller might take the reply for whole.
	}
	switch {
	case c.reader.Misframed():
		onward = nil // The reply is still read to its end, for its usage.
	case endErr == nil && c.events != nil && c.reader.HidesError():
		return onward, errDefect
	}
	if c.defect != provider.NoDefect {
		return onward, errDefect
	}
	return onward, endErr
}

// admit calls inspect, and sets answering once valid content has come. Use it for bytes that are forwarded at once.
func (c *replyCopier) admit(plain []byte) bool {
	valid := c.inspect(plain)
	c.answering = c.answering || valid && c.reader.Answering()
	return valid
}

// inspect gives the reader the next bytes, and reports whether the caller may have them.
func (c *replyCopier) inspect(plain []byte) (valid bool) {
	if c.defect != provider.NoDefect || c.events != nil && !c.reader.Misframed() && c.reader.HidesError() {
		return false
	}
	_, _ = c.reader.Write(plain)
	if c.onData != nil {
		c.onData(c.reader, plain)
	}
	if c.reader.IsJSON() {
		c.start = append(c.start, plain[:min(len(plain), maxPlainErrorBytes-len(c.start))]...)
	}
	c.defect = c.reader.Defect()
	return c.defect == provider.NoDefect && (c.events == nil || !c.reader.HidesError())
}

// isWhole reports whether a reply without a defect has had all of its answer. It does not require io.EOF, because a
// caller may well hang up between the last event and the end of the body.
func (c *replyCopier) isWhole(endErr error) bool {
	switch {
	case errors.Is(endErr, io.EOF):
		return true
	case !c.isChecked():
		return c.expected.Framing == provider.Events && c.reader.Began() && !c.reader.Reading().Cut
	case c.events != nil:
		return c.reader.Concluded() && !c.reader.Misframed()
	default:
		return c.caller.hasLeft() && c.reader.IsJSON() && c.reader.FinalDefect() == provider.NoDefect
	}
}
