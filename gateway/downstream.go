package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/provider"
)

const (
	// upstreamBytes is about what a call's connection to its provider takes, with one small buffer for its reply.
	upstreamBytes = 36 << 10
	// A body of costlyBodyBytes or more is parsed only after AcquireCPU, which makes API keys take turns.
	costlyBodyBytes = 2 << 20
	// Up to smallReplyBytes of a reply are buffered even if the caller's API key is over its memory limit.
	smallReplyBytes = 16 << 10
)

// downstream is the caller's side of a call: its connection, its body, and the memory that the call takes on the node.
type downstream struct {
	w       http.ResponseWriter
	r       *http.Request
	timeout time.Duration
	// request is the parsed body. dropBody sets it to nil once the call can no longer be retried.
	request *provider.Request
	// translated is nil unless the current attempt is translated.
	translated *translatedRequest
	// refusedSignatures marks those of the request's thinking that the current attempt's target would refuse.
	refusedSignatures map[string]bool

	// held accounts for the call's memory and connections. replyBytes is how much of that memory is the current reply's.
	held       *inflight.Request
	replyBytes int
	// hangUp ends r's context, as the server does when it sees the connection close. Any goroutine may call it.
	hangUp context.CancelFunc
}

// begin starts to count the call against the limits that each API key has on this node. End it with held.End.
func (d *downstream) begin(key string) error {
	ctx, err := inflight.Begin(d.r.Context(), d.w, d.r, key, inflight.Ordinary)
	if err == nil {
		ctx, d.hangUp = context.WithCancel(ctx)
		d.r, d.held = d.r.WithContext(ctx), inflight.FromContext(ctx)
	}
	return err
}

// readRequest reads and parses the body. It keeps the whole of it, because a later attempt must send it again. For a
// large body it calls held.AcquireCPU, so call held.ReleaseCPU after estimating the request. If the body has come
// but is faulty, d.request has what could be read of it.
func (d *downstream) readRequest(op provider.Operation, pool *inflight.BodyPool, limit int64) error {
	body, err := d.readBody(pool, limit)
	if err != nil {
		return err
	}
	if err := d.takeTurn(len(body)); err != nil {
		return err
	}
	d.request, err = provider.ParseBody(op, d.r.Header, body)
	if err != nil {
		return handler.Problemf(wire.Invalid, "%v", err)
	}
	return nil
}

// takeTurn calls held.AcquireCPU if working through so many bytes is costly.
func (d *downstream) takeTurn(bytes int) error {
	if bytes < costlyBodyBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(d.r.Context(), d.timeout)
	defer cancel()
	return d.held.AcquireCPU(ctx)
}

func (d *downstream) readBody(pool *inflight.BodyPool, limit int64) ([]byte, error) {
	control := http.NewResponseController(d.w)
	extendDeadline := func() { _ = control.SetReadDeadline(time.Now().Add(d.timeout)) }
	if d.r.ContentLength != 0 {
		extendDeadline()
	}
	var body []byte
	source, release, err := d.plainBody(limit)
	if err == nil {
		source.Resume = extendDeadline
		body, err = d.held.ReadBody(d.r.Context(), pool, source)
	}
	release()
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		return body, nil
	}

	d.dropBody()
	d.w.Header().Set("Connection", "close")
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, handler.Problemf(wire.BodyTimeout, "the body did not arrive within %v", d.timeout)
	case errors.Is(err, inflight.ErrTooLarge), errors.As(err, new(*http.MaxBytesError)):
		err = handler.Problemf(wire.BodyTooLarge,
			"the body is larger than the gateway's limit of %d bytes; send less, or raise --gateway-max-body", limit)
	case handler.ProblemOf(err) == nil:
		err = handler.Problemf(wire.Invalid, "the body could not be read: %v", err)
	}
	d.discardBody(4 * limit)
	return nil, err
}

// discardBody reads up to limit bytes of a body that is refused. Most clients read no reply until they have sent
// everything, and would see only a broken connection. The read deadline bounds how long this takes.
func (d *downstream) discardBody(limit int64) {
	if d.r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, d.r.Body, limit)
	}
}

// dropBody frees the body, so that a long stream does not keep its prompt in memory.
func (d *downstream) dropBody() {
	d.held.ReleaseBody()
	d.dropTranslated()
	d.request, d.refusedSignatures = nil, nil
}

// countReply records the reply's memory. It reports false if that has grown, and put the API key over its limit.
func (d *downstream) countReply(bytes int) bool {
	more := max(0, bytes-streamBufferBytes) - d.replyBytes // One small buffer is part of upstreamBytes.
	d.replyBytes += more
	if more < 0 {
		d.held.Release(-more)
	}
	return more <= 0 || d.held.ForceAcquire(more)
}

// hasLeft reports whether the caller has hung up or stopped reading.
func (d *downstream) hasLeft() bool { return d.r.Context().Err() != nil }
