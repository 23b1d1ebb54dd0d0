package bedrock

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
)

// This file reads Amazon's binary event stream, which the runtime endpoint sends in place of server-sent events.

const (
	// maxMessageBytes bounds one message, which AWS's library does not. A model's events are a few hundred bytes.
	maxMessageBytes = 2 << 20
	// A prelude has a message's length, that of its headers, and a checksum of both.
	preludeBytes = 12
	// keptBytes is the largest buffer that is kept from one message to the next.
	keptBytes = 16 << 10
)

// event is one message of a stream. data is JSON, and is the model's own event if the message wraps one.
type event struct {
	name, exception string
	data            []byte
}

// readEvent reads one message. It returns io.EOF only if source ends before the message's first byte.
func readEvent(source io.Reader) (event, error) {
	limited := &io.LimitedReader{R: source, N: maxMessageBytes}
	message, err := eventstream.NewDecoder().Decode(limited, nil)
	if errors.Is(err, io.EOF) && limited.N < maxMessageBytes {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return event{}, err
	}
	header := func(name string) string {
		text, _ := message.Headers.Get(name).(eventstream.StringValue)
		return string(text)
	}
	e := event{name: header(":event-type"), exception: cmp.Or(header(":exception-type"), header(":error-code"))}
	switch {
	case e.exception != "" && len(message.Payload) == 0:
		e.data = []byte(`{"message":` + jsonedit.Quote(header(":error-message")) + "}")
	case e.exception == "" && e.name == "chunk":
		e.data, err = base64.StdEncoding.DecodeString(gjson.GetBytes(message.Payload, "bytes").Str)
	default:
		e.data = message.Payload
	}
	return e, err
}

// eventBody is the body of an event stream, read as the server-sent events of Anthropic's API. Each read waits for at
// most one event.
type eventBody struct {
	io.Closer
	op     provider.Operation
	source *bufio.Reader
	// pending is what is left of the last event, and err is what follows it.
	pending []byte
	err     error
}

func newEventBody(op provider.Operation, body io.ReadCloser) *eventBody {
	return &eventBody{Closer: body, op: op, source: bufio.NewReader(body)}
}

// Read implements io.Reader.
func (b *eventBody) Read(p []byte) (int, error) {
	for len(b.pending) == 0 && b.err == nil {
		b.pending, b.err = b.next()
	}
	if len(b.pending) == 0 {
		return 0, b.err
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}

// next returns the next event. It is empty for a message that holds none of the model's events.
func (b *eventBody) next() ([]byte, error) {
	e, err := readEvent(b.source)
	if err != nil {
		return nil, err
	}
	if e.exception != "" { // Nothing follows an exception.
		message := cmp.Or(messageOf(gjson.ParseBytes(e.data)), e.exception)
		return b.op.Format.ErrorEvent(b.op, errorOf(b.op, e.exception, message, http.StatusInternalServerError)), io.EOF
	}
	name := gjson.GetBytes(e.data, "type").Str
	if e.name != "chunk" || name == "" || strings.ContainsAny(name, "\r\n") {
		return nil, nil
	}
	// JSON has line breaks only between its tokens.
	data := bytes.ReplaceAll(bytes.ReplaceAll(e.data, []byte("\n"), nil), []byte("\r"), nil)
	return slices.Concat([]byte("event: "+name+"\ndata: "), data, []byte("\n\n")), nil
}

// decoder passes the events of a stream that a client reports to a sink, as its bytes are written. It holds one message
// at a time, and skips one that is too large or damaged. It stops for good at a prelude that is wrong, because nothing
// else says where the next message starts.
type decoder struct {
	sink   provider.EventSink
	buffer []byte
	// left counts the bytes that the current message still lacks. It is 0 until the prelude is whole.
	left                      int64
	skips, recognized, isLost bool
}

func newDecoder(sink provider.EventSink) provider.Decoder { return &decoder{sink: sink} }

// Decode implements [provider.Decoder].
func (d *decoder) Decode(p []byte) (recognized bool) {
	for len(p) > 0 && !d.isLost {
		if d.left == 0 {
			p = d.takePrelude(p)
			continue
		}
		n := min(int64(len(p)), d.left)
		if !d.skips {
			d.buffer = append(d.buffer, p[:n]...)
		}
		p, d.left = p[n:], d.left-n
		if d.left == 0 {
			d.endMessage()
		}
	}
	return d.recognized
}

// takePrelude adds the start of p to a prelude, and returns the rest.
func (d *decoder) takePrelude(p []byte) []byte {
	n := min(len(p), preludeBytes-len(d.buffer))
	d.buffer = append(d.buffer, p[:n]...)
	if len(d.buffer) == preludeBytes {
		length := int64(binary.BigEndian.Uint32(d.buffer))
		d.isLost = length <= preludeBytes || crc32.ChecksumIEEE(d.buffer[:8]) != binary.BigEndian.Uint32(d.buffer[8:])
		d.recognized = d.recognized || !d.isLost
		d.left, d.skips = length-preludeBytes, length > maxMessageBytes
	}
	return p[n:]
}

func (d *decoder) endMessage() {
	if e, err := readEvent(bytes.NewReader(d.buffer)); err == nil {
		d.sink.NameEvent(e.name, e.exception)
		d.sink.WriteData(e.data)
		d.sink.EndEvent()
	}
	d.buffer = d.buffer[:0]
	if cap(d.buffer) > keptBytes {
		d.buffer = nil
	}
}
