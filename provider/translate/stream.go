package translate

import (
	"bytes"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/sse"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// maxEventBytes bounds one event of a target. The last event of a response repeats all of it.
const maxEventBytes = neutral.MaxReplyBytes

// Stream translates the server-sent events of one reply. Only Ping may be called while another method runs.
type Stream struct {
	builder *neutral.Builder
	decoder neutral.Decoder
	out     neutral.Writer
	ping    string
	isChat  bool

	parser sse.Parser
	// data is that of the event which is being read. isBare says that it is plain JSON, and runs to the end of the
	// stream, which is how Gemini reports an error.
	data   []byte
	isBare bool
}

// Stream returns the translator of a streamed reply. estimatedInput stands for the input tokens until the target states
// them, which some do only at the end.
func (t *Translation) Stream(estimatedInput int64) *Stream {
	s := &Stream{builder: t.newBuilder(), ping: t.caller.ping, isChat: APIOf(t.Operation) == Chat}
	s.builder.Usage.Input, s.builder.Encoder = estimatedInput, t.caller.encoder(&s.out, t.style)
	s.decoder = t.target.decoder(s.builder)
	return s
}

// Write takes the next bytes of the target's stream, cut anywhere, and returns whole events for the caller. With an
// error, they end in the caller's own error event, and the stream is over: later calls return nothing but that error.
func (s *Stream) Write(chunk []byte) ([]byte, error) {
	for len(chunk) > 0 && !s.builder.Done {
		chunk = chunk[s.read(chunk):]
		if len(s.data) > maxEventBytes {
			s.builder.Break("is too long to translate")
		}
	}
	return s.flush()
}

// read takes a line, or as much of one as the chunk has, and returns its length.
func (s *Stream) read(chunk []byte) int {
	s.isBare = s.isBare || len(s.data) == 0 && s.parser.AtLineStart() && (chunk[0] == '{' || chunk[0] == '[')
	if s.isBare {
		s.data = append(s.data, chunk...)
		return len(chunk)
	}
	token, n := s.parser.Next(chunk)
	switch token.Field {
	case sse.Data:
		s.data = append(s.data, token.Value...)
		if token.EndsLine {
			s.data = append(s.data, '\n')
		}
	case sse.Blank:
		s.dispatch()
	}
	return n
}

func (s *Stream) dispatch() {
	switch data := bytes.TrimSpace(s.data); {
	case len(data) == 0:
	case s.isBare:
		decode(s.builder, data, s.decoder.Whole)
		s.builder.Finish()
	case string(data) != "[DONE]":
		decode(s.builder, data, s.decoder.Event)
	case s.isChat: // Only there does it say that the answer is whole.
		s.builder.Finish()
	}
	s.data = s.data[:0]
}

// End returns the last events, once the target's stream has ended. If that was too early, it is like a failed Write.
func (s *Stream) End() ([]byte, error) {
	if !s.builder.Done {
		s.dispatch() // Some servers leave out the last empty line.
	}
	if s.builder.MayEnd {
		s.builder.Finish()
	}
	s.builder.Break("has broken off")
	return s.flush()
}

// Fail ends the stream with an error of the gateway's own. It returns nothing if the stream is already over.
func (s *Stream) Fail(e provider.Error) []byte {
	s.builder.Fail(&neutral.Failure{Status: e.Status, Code: e.Code, Message: e.Message})
	out, _ := s.flush()
	return out
}

// Ping returns bytes that keep the caller's connection alive, and may be sent between any two results of Write.
func (s *Stream) Ping() []byte { return []byte(s.ping) }

// Bytes returns about how many bytes of memory the stream takes.
func (s *Stream) Bytes() int { return cap(s.data) + s.builder.Size() }

func (s *Stream) flush() ([]byte, error) {
	out := s.out.Bytes
	s.out.Bytes = nil
	if s.builder.Failure != nil {
		return out, s.builder.Failure
	}
	return out, nil
}
