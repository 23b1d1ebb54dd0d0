package mock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A request can script its outcome with these headers, so that a seeded load gets identical replies whatever the order
// of its calls and retries. They override Config.Script field by field.
const (
	ScriptHeader  = "Mock-Script"        // holds Script.String()
	OutputHeader  = "Mock-Output-Tokens" // default 16; capped by the request's max_tokens
	LatencyHeader = "Mock-Latency-Ms"    // default 0
)

const (
	defaultOutput = 16
	maxOutput     = 1 << 20
	maxInput      = 1 << 30
	maxLatency    = 10 * time.Minute
)

// Script decides how one HTTP call turns out. The zero Script gives an immediate reply of 16 tokens.
type Script struct {
	Input      int64 `json:",omitzero"` // replaces the count from the body
	Cached     int64 `json:",omitzero"` // part of the input, and cut to fit it
	CacheWrite int64 `json:",omitzero"` // part of the input, and cut to fit it
	Output     int64 `json:",omitzero"` // capped by the request's max_tokens
	Reasoning  int64 `json:",omitzero"` // part of the output, and cut to fit it

	// Without Text or Tool, the reply is filler. None of these four changes what the call costs.
	Text     string     `json:",omitzero"` // the reply's text, even if the request offers tools
	Tool     ToolCall   `json:",omitzero"` // a tool call to reply with, after any Text
	Parallel []ToolCall `json:",omitzero"` // more tool calls, after Tool
	// Thought is reasoning before the answer, with the signature that the API gives it. Its text is left out where the
	// real service would hide it, as when a request to Gemini or the Responses API does not ask for it.
	Thought string `json:",omitzero"`

	Latency time.Duration `json:",omitzero"` // the pause before the headers
	Gap     time.Duration `json:",omitzero"` // the pause before each chunk of a stream's content
	Chunks  int64         `json:",omitzero"` // chunks of content: 8 by default, and at most one a token

	Gzip      bool   `json:",omitzero"` // compresses the reply, if the request accepts that
	SplitSeed uint64 `json:",omitzero"` // unless 0, the reply is flushed in pieces of arbitrary sizes

	Fail Failure `json:",omitzero"` // an error status in place of the reply, at no cost

	// After is how many chunks of content a stream sends before Stall, ErrorEvent, Cut or EndEarly takes effect.
	After      int64   `json:",omitzero"`
	Stall      bool    `json:",omitzero"` // waits for Release; an unstreamed reply stalls before its headers
	ErrorEvent Failure `json:",omitzero"` // ends a stream; as its first event, it costs nothing
	Cut        bool    `json:",omitzero"` // drops the connection; an unstreamed reply loses half its body
	EndEarly   bool    `json:",omitzero"` // ends a stream cleanly, but without its last events
}

// String returns the script as the value of a ScriptHeader.
func (s Script) String() string {
	text, _ := json.Marshal(s) // no field can fail
	return string(text)
}

func (s Script) withHeaders(header http.Header) (Script, error) {
	text := header.Get(ScriptHeader)
	if text != "" {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&s); err != nil {
			return Script{}, fmt.Errorf("%s: %w", ScriptHeader, err)
		}
	}
	output, outputErr := headerNumber(header, OutputHeader, cmp.Or(s.Output, defaultOutput), maxOutput)
	millis, latencyErr := headerNumber(header, LatencyHeader, 0, maxLatency.Milliseconds())
	s.Output, s.Latency = output, cmp.Or(time.Duration(millis)*time.Millisecond, s.Latency)
	if err := cmp.Or(outputErr, latencyErr, s.check()); err != nil {
		return Script{}, err
	}
	return s, nil
}

func headerNumber(header http.Header, name string, fallback, most int64) (int64, error) {
	text := header.Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%s must be a whole number from 0 to %d", name, most)
	}
	return n, nil
}

func (s Script) check() error {
	known := []Failure{"", Limited, TooLarge, NoCredit, BadKey, Overloaded, ServerError, Invalid, TooLong, NotFound}
	switch {
	case min(s.Input, s.Cached, s.CacheWrite, s.Output, s.Reasoning, s.Chunks, s.After) < 0 || min(s.Latency, s.Gap) < 0:
		return errors.New("a script's numbers must not be negative")
	case s.Input > maxInput || s.Output > maxOutput || max(s.Latency, s.Gap) > maxLatency:
		return fmt.Errorf("a script may have at most %d tokens of input, %d of output and pauses of %v",
			maxInput, maxOutput, maxLatency)
	case !slices.Contains(known, s.Fail) || !slices.Contains(known, s.ErrorEvent):
		return fmt.Errorf("a script's failures must be among %q", known[1:])
	case slices.ContainsFunc(s.toolCalls(), func(call ToolCall) bool { return call.Name == "" }):
		return errors.New("a script's tool calls need names")
	}
	return nil
}

func (s Script) toolCalls() []ToolCall {
	if s.Tool == (ToolCall{}) {
		return slices.Clone(s.Parallel)
	}
	return append([]ToolCall{s.Tool}, s.Parallel...)
}

func (s Script) call(q parsedRequest) Call {
	c := Call{
		Input: cmp.Or(s.Input, q.input), MaxOutput: q.ceiling, Latency: s.Latency, FirstEvent: s.Latency, Stream: q.stream,
	}
	if q.endpoint.encoder.stream == nil { // an embedding or a count, which has only input
		return c
	}
	c.Cached = min(s.Cached, c.Input)
	if q.endpoint.format != Gemini { // Gemini's usage has no field for cache writes
		c.CacheWrite = min(s.CacheWrite, c.Input-c.Cached)
	}
	c.Output = min(s.Output, cmp.Or(q.ceiling, s.Output))
	c.Reasoning = min(s.Reasoning, c.Output)
	return c
}
