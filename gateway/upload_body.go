package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/node/scratch"
)

// This file has the two ways in which a body that is too large for memory passes: as it comes, or by way of the disk.

const (
	// maxFileBytes bounds the form of an upload. It is the largest file that a provider takes, and room for the fields.
	maxFileBytes = 513 << 20
	// maxBatchBytes bounds the requests of one batch.
	maxBatchBytes = 256 << 20
	// A node's spools have maxSpoolBytes together, of which one key gets only its share.
	maxSpoolBytes = 4 << 30
	// transferBytes is about what the buffers of an upload take.
	transferBytes = 256 << 10
)

// uploadBody reads a caller's body as it comes, and gives the caller its timeout for each read. A transport may read it
// from another goroutine, even after the call has ended.
type uploadBody struct {
	caller  *downstream
	control *http.ResponseController
	limit   int64
	// plain is the body without its Content-Encoding.
	plain inflight.Body

	mu   sync.Mutex
	read int64
	// err has ended the body. It is io.EOF, or is worded for the caller.
	err error
}

func newUploadBody(caller *downstream, limit int64) (*uploadBody, error) {
	b := &uploadBody{caller: caller, control: http.NewResponseController(caller.w), limit: limit}
	err := caller.held.Acquire(transferBytes)
	if caller.r.ContentLength > limit {
		err = tooLarge(limit)
	}
	if err == nil {
		_ = b.control.SetReadDeadline(time.Now().Add(caller.timeout))
		b.plain, _, err = caller.plainBody(limit) // The decompressor's memory counts until the call ends.
	}
	if err != nil {
		b.close()
		return nil, b.explain(err)
	}
	return b, nil
}

func tooLarge(limit int64) error {
	return handler.Problemf(wire.BodyTooLarge, "the body is larger than the limit of %d MiB; split it", limit>>20)
}

func (b *uploadBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	_ = b.control.SetReadDeadline(time.Now().Add(b.caller.timeout))
	n, err := b.plain.Read(p)
	b.read += int64(n)
	switch {
	case b.read > b.limit:
		n, b.err = 0, tooLarge(b.limit)
	case errors.Is(err, io.EOF):
		_ = b.control.SetReadDeadline(time.Time{})
		b.err = io.EOF
	case err != nil:
		b.err = b.explain(err)
	}
	return n, b.err
}

// explain words an error of reading for the caller.
func (b *uploadBody) explain(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return handler.Problemf(wire.BodyTimeout, "no more of the body arrived within %v", b.caller.timeout)
	case handler.ProblemOf(err) == nil:
		return handler.Problemf(wire.Invalid, "the body could not be read: %v", err)
	default:
		return err
	}
}

// failure returns why the body could not be read, or nil.
func (b *uploadBody) failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(b.err, io.EOF) {
		return nil
	}
	return b.err
}

// close discards what is left of a body that has been refused, since most clients read no reply until they have sent
// everything. Later reads fail.
func (b *uploadBody) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil && (b.read > 0 || b.caller.r.Header.Get("Expect") == "") {
		_ = b.control.SetReadDeadline(time.Now().Add(b.caller.timeout))
		_, _ = io.CopyN(io.Discard, b.caller.r.Body, b.limit)
	}
	b.err = os.ErrClosed
}

func newSpoolDisk(dir string) *scratch.Disk {
	return &scratch.Disk{Dir: dir, Size: maxSpoolBytes, Use: "this upload", Advice: "try again or try another node"}
}

// newSpool returns an empty spool, whose memory counts until the call ends.
func (c *call) newSpool() (*scratch.Spool, error) {
	return c.gateway.spools.NewSpool(c.caller.held.Key()), c.caller.held.Acquire(scratch.BufferBytes)
}

// spoolFrom returns a spool with all of source, which may have limit bytes.
func (c *call) spoolFrom(source io.Reader, limit int64) (*scratch.Spool, error) {
	spool, err := c.newSpool()
	if err == nil {
		_, err = io.Copy(spool, io.LimitReader(source, limit+1))
	}
	if err == nil && spool.Len() > limit {
		err = tooLarge(limit)
	}
	if err != nil {
		spool.Close()
		return nil, err
	}
	return spool, nil
}
