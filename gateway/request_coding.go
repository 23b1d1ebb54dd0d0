package gateway

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/inflight"
)

// This file decompresses a request's body. A provider always gets it plain, since few of them take anything else.

const (
	// maxZstdWindow is the largest window that RFC 9659 lets a sender use in HTTP.
	maxZstdWindow = 8 << 20
	// leastZstdWindow leaves room for later frames whose windows are larger than the first one's.
	leastZstdWindow = 128 << 10
	// zstdBytes is about what a decoder takes in memory, beyond twice its window.
	zstdBytes = 512 << 10
	// codingSlack allows for the framing of a body that does not compress.
	codingSlack = 64 << 10
)

// codedHeaders describe a body as it was sent, and are wrong for the plain one.
var codedHeaders = []string{"Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"}

// plainBody returns the request's body without its Content-Encoding. It does not check the limit on the plain size, but
// fails on a compressed body that is well above it. The decompressor counts as the call's memory until release is
// called, which must be done even after an error.
func (d *downstream) plainBody(limit int64) (body inflight.Body, release func(), err error) {
	body, release = inflight.Body{Reader: d.r.Body, Length: d.r.ContentLength, Limit: limit}, func() {}
	coding := strings.ToLower(strings.Join(d.r.Header.Values("Content-Encoding"), ", "))
	if coding == "" || coding == "identity" {
		return body, release, nil
	}
	if coding != "gzip" && coding != "x-gzip" && coding != "zstd" {
		return body, release, handler.Problemf(wire.Invalid,
			"Content-Encoding %q is not supported: send the body in gzip, in zstd or uncompressed", handler.Clip(coding))
	}
	for _, name := range codedHeaders {
		d.r.Header.Del(name)
	}
	if body.Length == 0 {
		return body, release, nil
	}

	// Without this limit, empty blocks could keep the node reading for as long as the caller likes.
	coded := bufio.NewReader(http.MaxBytesReader(nil, d.r.Body, limit+limit/1000+codingSlack))
	bytes, window := unzipBytes, 0
	if coding == "zstd" {
		window, err = zstdWindow(coded)
		bytes = zstdBytes + 2*window
	}
	if err == nil {
		err = d.held.Acquire(bytes)
	}
	if err != nil {
		return body, release, err
	}
	release = func() { d.held.Release(bytes) }
	body.Length = -1
	if coding == "zstd" {
		// With a concurrency of 1 the decoder starts no goroutine, and so needs no Close.
		body.Reader, err = zstd.NewReader(coded,
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(window)))
	} else {
		body.Reader, err = gzip.NewReader(coded)
	}
	return body, release, err
}

// zstdWindow returns the size of the window that a body's first frame asks for, and consumes none of the body.
func zstdWindow(coded *bufio.Reader) (int, error) {
	start, err := coded.Peek(zstd.HeaderMaxSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	var frame zstd.Header
	if err := frame.Decode(start); err != nil {
		return 0, fmt.Errorf("it is not in zstd: %w", err)
	}
	window := frame.WindowSize
	switch {
	case frame.Skippable:
		window = maxZstdWindow
	case frame.SingleSegment:
		window = frame.FrameContentSize
	}
	if window > maxZstdWindow {
		return 0, fmt.Errorf("its zstd window is above %d MiB; compress it at level 19 or lower", maxZstdWindow>>20)
	}
	return max(int(window), leastZstdWindow), nil
}
