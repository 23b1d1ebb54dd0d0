package client

import "bytes"

const maxFrameBytes = 32 << 10

// treatment is what a sieve does with the value of a key.
type treatment int

const (
	drop    treatment = iota
	sift              // keep a scalar; look inside an object or array
	enter             // look inside an object or array, but drop a string
	keepAll           // keep everything in it, but for what is private
	private           // drop, even from an error, because it quotes the prompt or the completion
)

var treatments = map[string]treatment{
	"usage": keepAll, "usageMetadata": keepAll, "error": keepAll, "detail": keepAll,

	"response": enter, "choices": enter, "candidates": enter, "x_groq": enter, "promptFeedback": enter,

	"id": sift, "type": sift, "object": sift, "status": sift, "message": sift, "Message": sift, "code": sift, "error_type": sift, "__type": sift,
	"finish_reason": sift, "finishReason": sift, "blockReason": sift, "service_tier": sift,

	"input": private, "flagged_input": private, "failed_generation": private,
}

// sieve takes one JSON object a byte at a time, and keeps only what tells of usage, an error or the
// end of a reply. What it drops costs no memory, however large.
type sieve struct {
	kept       []byte
	overflowed bool
	// hadDelta says that a piece of a streamed completion was dropped.
	hadDelta bool

	depth             int
	inString, escaped bool
	// lastString is where the latest string begins in kept: at a colon, that is the key.
	lastString int
	// droppingAt and keepingAt are the depth of the member that is being dropped or kept whole, or 0.
	droppingAt, keepingAt int
	// entering says that the next byte begins the value of a key to enter.
	entering bool
}

// take reports whether b closed the object.
func (s *sieve) take(b byte) (closed bool) {
	if s.inString {
		s.inString, s.escaped = s.escaped || b != '"', !s.escaped && b == '\\'
		s.keep(b)
		return false
	}
	switch b {
	case ' ', '\t', '\r', '\n':
		return false
	case ':':
		s.treat()
		s.keep(b)
		return false
	case '"':
		if s.entering {
			s.dropMember()
		}
		s.inString, s.lastString = true, len(s.kept)
	case '{', '[':
		s.depth++
	case '}', ']':
		if s.endMember(); s.droppingAt == 0 {
			s.kept = bytes.TrimSuffix(s.kept, []byte(","))
		}
		s.depth--
	case ',':
		if dropped := s.endMember(); dropped {
			return false
		}
	}
	s.entering = false
	s.keep(b)
	return s.depth == 0
}

func (s *sieve) keep(b byte) {
	if s.overflowed = s.overflowed || len(s.kept) == maxFrameBytes; s.droppingAt == 0 && !s.overflowed {
		s.kept = append(s.kept, b)
	}
}

// treat decides on the value of the key that has just ended.
func (s *sieve) treat() {
	if s.droppingAt > 0 {
		return
	}
	s.lastString = min(s.lastString, len(s.kept)) // for what is not JSON
	key := bytes.Trim(s.kept[s.lastString:], `"`)
	s.hadDelta = s.hadDelta || string(key) == "delta"
	switch how := treatments[string(key)]; {
	case how == private, how == drop && s.keepingAt == 0:
		s.dropMember()
	case s.keepingAt > 0:
	case how == keepAll:
		s.keepingAt = s.depth
	case how == enter:
		s.entering = true
	}
}

func (s *sieve) dropMember() { s.kept, s.droppingAt = s.kept[:s.lastString], s.depth }

func (s *sieve) endMember() (dropped bool) {
	if s.keepingAt == s.depth {
		s.keepingAt = 0
	}
	if dropped = s.droppingAt == s.depth; dropped {
		s.droppingAt = 0
	}
	return dropped
}
