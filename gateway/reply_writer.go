package gateway

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"sync"
	"time"
)

// A reply that has shown no content yet is held back for up to holdTime or maxHeldBytes. Providers report rate limits
// and overloads just after a 200, and only a reply that is held can be replaced by another attempt's.
const (
	holdTime     = 500 * time.Millisecond
	maxHeldBytes = 256 << 10
	// One JSON object is held until it is complete, so that a header can give its cost, or until it passes maxHeldObject.
	maxHeldObject = 8 << 20
)

var (
	errCallerGone    = errors.New("the caller has hung up")
	errCallerStalled = errors.New("the caller has stopped reading")
)

// heldReply is a provider's reply, or its start, that is buffered and has not been sent to the caller.
type heldReply struct {
	status int
	header http.Header
	body   []byte
}

// setPlainBody gives the reply a body that is not compressed, and may have another length than the provider's.
func (r *heldReply) setPlainBody(body []byte) {
	r.body = body
	r.header.Del("Content-Length")
	r.header.Del("Content-Encoding")
}

func (r *heldReply) writeTo(w http.ResponseWriter) error {
	passHeaders(w.Header(), r.header, "Alt-Svc", "Set-Cookie", "Strict-Transport-Security") // These are about the host.
	if r.header["Content-Type"] == nil {
		w.Header()["Content-Type"] = nil // Otherwise Go would guess one.
	}
	w.WriteHeader(r.status)
	_, err := w.Write(r.body)
	return err
}

// replyWriter writes a reply to the caller. It starts closed, and buffers the reply. Opening sends the buffer, and from
// then on every write is flushed at once.
type replyWriter struct {
	to    *downstream
	timer *time.Timer
	// maxHeld bounds the buffer.
	maxHeld int
	// announcesCost says that a cost will follow the body as a trailer, if the writer opens before the cost is known.
	announcesCost bool

	mu       sync.Mutex
	held     *heldReply // held is nil once the writer is open.
	released bool       // released makes the next write open it.
	timed    bool       // timed makes the timer open it.
	tail     []byte     // tail has the last few bytes that were written.
	err      error
}

// newReplyWriter returns a writer that buffers head. If timed is set, the writer opens by itself after holdTime.
func newReplyWriter(to *downstream, head *heldReply, timed bool) *replyWriter {
	w := &replyWriter{to: to, maxHeld: maxHeldBytes, held: head, timed: timed}
	w.timer = time.AfterFunc(holdTime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.timed {
			w.flush(nil)
		}
	})
	return w
}

func (w *replyWriter) write(p []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	const longestSeparator = 4
	w.tail = append(w.tail, p[max(0, len(p)-longestSeparator):]...)
	w.tail = append(w.tail[:0], w.tail[max(0, len(w.tail)-longestSeparator):]...)
	if w.held != nil && !w.released && len(w.held.body)+len(p) <= w.maxHeld {
		w.held.body = append(w.held.body, p...)
	} else if len(p) > 0 || w.held != nil {
		w.flush(p)
	}
	return w.err
}

func (w *replyWriter) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.released = true
}

// finish sends what is held of a reply that has ended. cost is empty if the reply is to have none.
func (w *replyWriter) finish(cost string) error {
	w.announcesCost = false
	if cost != "" {
		w.to.w.Header().Set(costHeader, cost) // Once the body has begun, this sets the trailer.
	}
	w.release()
	return w.write(nil)
}

// stopTimer keeps the timer from opening the writer. It returns what is held, or nil if the writer is open.
func (w *replyWriter) stopTimer() *heldReply {
	w.timer.Stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timed = false
	return w.held
}

func (w *replyWriter) heldBytes() (bytes int, isOpen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held == nil {
		return 0, true
	}
	return cap(w.held.body), false
}

// writeEvent adds an event to a stream. If the stream has stopped within another event, it ends that one first.
func (w *replyWriter) writeEvent(event []byte) error {
	if w.isWithinEvent() {
		event = append([]byte("\n\n"), event...)
	}
	return w.write(event)
}

func (w *replyWriter) isWithinEvent() bool {
	return len(w.tail) > 0 && !bytes.HasSuffix(w.tail, []byte("\n\n")) && !bytes.HasSuffix(w.tail, []byte("\r\n\r\n"))
}

// isBetweenEvents reports whether the caller has had the start of a stream, and no part of its next event.
func (w *replyWriter) isBetweenEvents() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.held == nil && !w.isWithinEvent()
}

// flush sends what is held, and then p. If that fails, the SDK counts as having hung up. mu must be held.
func (w *replyWriter) flush(p []byte) {
	if w.err != nil {
		return
	}
	control := http.NewResponseController(w.to.w)
	_ = control.SetWriteDeadline(time.Now().Add(w.to.timeout))
	var err error
	if w.held != nil {
		if w.announcesCost {
			w.held.header.Del("Content-Length") // Only a chunked body can have a trailer.
			w.to.w.Header().Set("Trailer", costHeader)
		}
		err = w.held.writeTo(w.to.w)
		w.held = nil
	}
	if err == nil {
		_, err = w.to.w.Write(p)
	}
	if err == nil {
		err = control.Flush()
	}
	switch {
	case err == nil:
		_ = control.SetWriteDeadline(time.Time{}) // Under HTTP/2 the deadline would end a stream that is only quiet.
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.err = errCallerStalled
	default:
		w.err = errCallerGone
	}
	if w.err != nil {
		w.to.hangUp()
	}
}
