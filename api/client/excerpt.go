package client

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/wire"
)

const (
	// Usage comes at a stream's start or its end, and is cumulative, so the frames between can go.
	firstFrames, lastFrames = 2, 6

	maxLineBytes      = 128
	maxErrorTextBytes = 2 << 10
	maxHeaders        = 64
	maxHeaderBytes    = 256

	// someOutput stands in for a stream's content, because one that fails after some is still billed.
	someOutput = `{"delta":"-"}`
)

var (
	tellingHeader = regexp.MustCompile(`ratelimit|^anthropic-fast-|^retry-after|request-?id$|^(content-type|date|x-should-retry|x-amzn-errortype)$`)
	// These two are matched against sifted frames, which hold no text of the model's.
	tellingFrame = regexp.MustCompile(`"(usage|usageMetadata)":\{|"finish_reason":"`)
	finalFrame   = regexp.MustCompile(`^\[DONE]$|"error":(\{"|"[^"])|"(finish|block)Reason":"|` +
		`"type":"(error|message_stop|response\.(completed|incomplete|failed))"`)
)

// Excerpt returns what a settle needs of a provider's reply, plain or streamed: the headers that tell
// of limits, and the parts of body that tell of usage or an error. It leaves the completion out.
func Excerpt(status int, header http.Header, body []byte) *wire.Response {
	e := newExcerpt(status, header)
	e.write(body)
	return e.response()
}

// frame is one sifted JSON object: a plain body, an element of one that is an array, or an event.
type frame struct {
	event string
	data  []byte
}

// excerpt gathers, in bounded memory, what a settle needs of a body that passes through.
type excerpt struct {
	status  int
	headers map[string]string
	stream  bool
	// ended says that the reply's last part has passed.
	ended bool

	opening   byte   // the first of a plain body that is not white space
	errorText []byte // of an error that is not JSON

	line      []byte // the start of a stream's line
	newlines  int    // in a row
	event     string
	sieve     sieve
	hadOutput bool
	frames    []frame
}

func newExcerpt(status int, header http.Header) *excerpt {
	e := &excerpt{status: status, headers: make(map[string]string)}
	for name, values := range header {
		name = strings.ToLower(name)
		if len(values) > 0 && len(name)+len(values[0]) <= maxHeaderBytes && len(e.headers) < maxHeaders && tellingHeader.MatchString(name) {
			e.headers[name] = values[0]
		}
	}
	e.stream = strings.HasPrefix(strings.ToLower(e.headers["content-type"]), "text/event-stream")
	return e
}

func (e *excerpt) write(p []byte) {
	for _, b := range p {
		if e.stream {
			e.takeStreamed(b)
		} else {
			e.takePlain(b)
		}
	}
}

func (e *excerpt) takePlain(b byte) {
	if e.opening == 0 && b > ' ' {
		e.opening = b
	}
	switch {
	case e.opening != '{' && e.opening != '[':
		if e.status/100 != 2 && len(e.errorText) < maxErrorTextBytes {
			e.errorText = append(e.errorText, b)
		}
	case e.sieve.depth > 0 || b == '{':
		if e.sieve.take(b) {
			e.keep(frame{data: e.sifted()})
			e.ended = e.opening == '{'
		}
	case b == ']':
		e.ended = true
	}
}

func (e *excerpt) takeStreamed(b byte) {
	if b == '\n' {
		e.newlines++
	} else if b != '\r' {
		e.newlines = 0
	}
	switch {
	case e.newlines == 2: // the end of an event, even one whose JSON is broken
		e.sieve, e.event = sieve{kept: e.sieve.kept[:0]}, ""
	case e.sieve.depth > 0 || b == '{' && e.atData():
		if e.line = e.line[:0]; e.sieve.take(b) {
			e.noteOutput()
			e.consider(e.sifted())
		}
	case b == '\n':
		field, value, _ := strings.Cut(string(e.line), ":")
		if value = strings.TrimSpace(value); field == "event" {
			e.event = value
		} else if field == "data" && value == "[DONE]" {
			e.consider([]byte(value))
		}
		e.line = e.line[:0]
	case len(e.line) < maxLineBytes:
		e.line = append(e.line, b)
	}
}

// atData reports whether a frame may begin here. Gemini sends its errors with no "data:".
func (e *excerpt) atData() bool {
	head := bytes.TrimSpace(e.line)
	return len(head) == 0 || string(head) == "data:"
}

// sifted empties the sieve. What it returns is good until the sieve's next byte.
func (e *excerpt) sifted() []byte {
	data, overflowed := e.sieve.kept, e.sieve.overflowed
	if e.sieve = (sieve{kept: data[:0]}); overflowed {
		return nil
	}
	return data
}

func (e *excerpt) noteOutput() {
	if e.sieve.hadDelta && !e.hadOutput && !finalFrame.Match(e.sieve.kept) {
		e.hadOutput = true
		e.keep(frame{data: []byte(someOutput)})
	}
}

func (e *excerpt) consider(data []byte) {
	final := e.event == "error" || finalFrame.Match(data)
	if e.ended = e.ended || final; final || tellingFrame.Match(data) {
		e.keep(frame{e.event, data})
	}
}

func (e *excerpt) keep(f frame) {
	if !json.Valid(f.data) && string(f.data) != "[DONE]" {
		return
	}
	if len(e.frames) == firstFrames+lastFrames {
		e.frames = slices.Delete(e.frames, firstFrames, firstFrames+1)
	}
	e.frames = append(e.frames, frame{f.event, bytes.Clone(f.data)})
}

func (e *excerpt) response() *wire.Response {
	parts := make([]string, len(e.frames))
	for i, f := range e.frames {
		parts[i] = e.format(f)
	}
	response := &wire.Response{Status: e.status, Headers: e.headers}
	switch {
	case e.stream:
		response.Body = strings.Join(parts, "")
	case len(parts) == 0:
		response.Body = string(e.errorText)
	case e.opening == '[':
		response.Body = "[" + strings.Join(parts, ",") + "]"
	default:
		response.Body = parts[len(parts)-1]
	}
	return response
}

func (e *excerpt) format(f frame) string {
	switch {
	case !e.stream:
		return string(f.data)
	case f.event == "":
		return "data: " + string(f.data) + "\n\n"
	default:
		return "event: " + f.event + "\ndata: " + string(f.data) + "\n\n"
	}
}
