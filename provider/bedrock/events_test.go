package bedrock

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/smithy-go/eventstream"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
)

// message encodes a payload under headers, which are names and values in turn.
func message(payload string, headers ...string) string {
	m := eventstream.Message{Payload: []byte(payload)}
	for i := 0; i < len(headers); i += 2 {
		m.Headers.Set(headers[i], eventstream.StringValue(headers[i+1]))
	}
	var encoded strings.Builder
	_ = eventstream.NewEncoder().Encode(&encoded, m)
	return encoded.String()
}

func chunk(event string) string {
	return message(`{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`","p":"abc"}`, ":event-type", "chunk")
}

func asEvents(stream io.Reader) io.Reader {
	return newEventBody(provider.Operation{Format: anthropic.Format{}}, io.NopCloser(stream))
}

const startEvent = "event: message_start\ndata: {\"type\":\"message_start\"}\n\n"

var (
	start    = chunk("{\"type\":\r\n\"message_start\"}")
	tooLarge = chunk(strings.Repeat(" ", maxMessageBytes))
)

func TestAStreamBecomesServerSentEvents(t *testing.T) {
	failure := func(kind, words string) string {
		return fmt.Sprintf("event: error\n"+`data: {"type":"error","error":{"type":%q,"message":%q}}`+"\n\n", kind, words)
	}
	exception := func(name string) string { return message(`{"message":"No"}`, ":exception-type", name) }
	damaged := []byte(start)
	damaged[len(damaged)-9] ^= 1
	for name, c := range map[string]struct {
		rest, want string
		breaks     bool
	}{
		"other messages": {rest: message("{}", ":event-type", "novel") + chunk("{}") + start, want: startEvent},
		"throttling":     {rest: exception("throttlingException") + start, want: failure("rate_limit_error", "No")},
		"no capacity":    {rest: exception("serviceUnavailableException"), want: failure("overloaded_error", "No")},
		"a bad request":  {rest: exception("validationException"), want: failure("invalid_request_error", "No")},
		"an unknown error": {
			rest: message("", ":error-code", "Novel", ":error-message", "No"), want: failure("api_error", "No"),
		},
		"a cut":               {rest: start[:preludeBytes], breaks: true},
		"a wrong checksum":    {rest: string(damaged), breaks: true},
		"a message too large": {rest: tooLarge, breaks: true},
	} {
		got, err := io.ReadAll(asEvents(iotest.HalfReader(strings.NewReader(start + c.rest))))
		if string(got) != startEvent+c.want || (err != nil) != c.breaks || errors.Is(err, io.EOF) {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

// readerFunc is an io.Reader.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAnEventIsNotHeldBackForTheNext(t *testing.T) {
	next := readerFunc(func([]byte) (int, error) {
		t.Error("the next message was waited for")
		return 0, io.EOF
	})
	buffer := make([]byte, 1000)
	n, err := asEvents(io.MultiReader(iotest.OneByteReader(strings.NewReader(start)), next)).Read(buffer)
	if string(buffer[:n]) != startEvent || err != nil {
		t.Errorf("got %q and %v", buffer[:n], err)
	}
}

// recorder is a [provider.EventSink].
type recorder struct{ bytes.Buffer }

func (r *recorder) NameEvent(name, exception string) { r.WriteString(name + exception + " ") }
func (r *recorder) WriteData(data []byte)            { r.Write(data) }
func (r *recorder) EndEvent()                        { r.WriteString(";") }

// decode passes a reported stream in pieces of a size. It also returns the most memory that the decoder has held.
func decode(stream string, size int) (events string, held int) {
	var sink recorder
	d := &decoder{sink: &sink}
	for piece := range slices.Chunk([]byte(stream), size) {
		d.Decode(piece)
		held = max(held, cap(d.buffer))
	}
	return sink.String(), held
}

func TestAReportedMessageThatIsTooLargeIsSkippedAndNotKept(t *testing.T) {
	got, held := decode(chunk("1")+tooLarge+chunk("2"), 4096)
	if got != "chunk 1;chunk 2;" || held > 1000 {
		t.Errorf("got %q, and held %d bytes", got, held)
	}
}

func FuzzEventStream(f *testing.F) {
	f.Add(start+message(`{"message":"No"}`, ":exception-type", "throttlingException"), uint8(3))
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		whole, _ := decode(stream, len(stream)+1)
		if inPieces, _ := decode(stream, int(size)+1); inPieces != whole {
			t.Errorf("in pieces it reads %q, and whole %q", inPieces, whole)
		}
		events, _ := io.ReadAll(asEvents(strings.NewReader(stream)))
		if len(events) > 0 && !bytes.HasSuffix(events, []byte("\n\n")) {
			t.Errorf("%q ends within an event", events)
		}
	})
}
