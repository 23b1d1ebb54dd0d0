package fsm

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A snapshot is the magic, its format, and then pages up to an empty one. A page is its length,
// its bytes, and the CRC-32C of all the pages so far, so none can be lost or moved unnoticed.
// The format is the ledger's version.
const snapshotMagic = "quorate snapshot\n"

var errCutShort = errors.New("it is cut short")

type pageWriter struct {
	out *bufio.Writer // keeps its first error until finish
	sum uint32
}

func newPageWriter(to io.Writer, format int) *pageWriter {
	w := &pageWriter{out: bufio.NewWriterSize(to, 64<<10)}
	_, _ = w.out.Write(append([]byte(snapshotMagic), byte(format)))
	return w
}

func (w *pageWriter) page(data []byte) (ok bool) {
	w.sum = crc32.Update(w.sum, castagnoli, data)
	_, _ = w.out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(data))))
	_, _ = w.out.Write(data)
	_, err := w.out.Write(binary.BigEndian.AppendUint32(nil, w.sum))
	return err == nil
}

func (w *pageWriter) finish() error {
	w.page(nil)
	return w.out.Flush()
}

type pageReader struct {
	format int
	in     io.Reader
	buf    bytes.Buffer
	sum    uint32
}

func newPageReader(from io.Reader) (*pageReader, error) {
	r := &pageReader{in: from}
	head, err := r.take(int64(len(snapshotMagic)) + 1)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(head, []byte(snapshotMagic)) {
		return nil, errors.New("it is not a Quorate snapshot")
	}
	format := head[len(snapshotMagic)]
	r.format = int(format)
	return r, checkFormat("snapshot", format)
}

// next returns a page that is valid until the next call. It is empty at the end.
func (r *pageReader) next() ([]byte, error) {
	head, err := r.take(4)
	if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(head))
	data, err := r.take(length + checksumBytes)
	if err != nil {
		return nil, err
	}
	if r.sum = crc32.Update(r.sum, castagnoli, data[:length]); r.sum != binary.BigEndian.Uint32(data[length:]) {
		return nil, errors.New("it is damaged: a checksum does not match")
	}
	return data[:length], nil
}

// rest yields the remaining pages.
func (r *pageReader) rest(yield func([]byte, error) bool) {
	for {
		page, err := r.next()
		if err == nil && len(page) == 0 || !yield(page, err) || err != nil {
			return
		}
	}
}

// take grows its buffer only as bytes arrive, so a damaged length cannot exhaust memory.
func (r *pageReader) take(n int64) ([]byte, error) {
	r.buf.Reset()
	_, err := io.CopyN(&r.buf, r.in, n)
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return r.buf.Bytes(), err
}
