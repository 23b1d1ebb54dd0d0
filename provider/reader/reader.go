// Package reader reads the replies of LLM providers. From a status, headers and a body it works out the kind of error,
// the time to wait before a retry, the tokens used, the rate limits reported, and whether a 2xx is a complete answer.
// It does no I/O and reads no clock.
//
// Call [Read] for a body that is at hand. For one that passes through, make a [Reader], write the decompressed bytes to
// it as they come, and take its Reading at the end. Replies are recognized by their shape, so the provider's name may
// be empty or unknown.
package reader

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonfilter"
)

// Request is what the reader needs to know about the request that a reply answers. Any field may be left out.
type Request struct {
	// Provider is the provider's name in the registry.
	Provider, Model string
	// ServiceTier is the tier that the request asked for, such as "flex", or empty if that is not known.
	ServiceTier string
	// ImageModel is the model that the request names for its image tool. Without it, the reader takes the one that the
	// reply repeats, or else the default.
	ImageModel string
	// InputTokens is the input that the provider's limits are expected to count.
	InputTokens int64
	// Grounded says that the request uses Google Search, whose rate-limit errors name no quota and no retry delay.
	Grounded bool
	// Received is when the reply came. It stands in for a Date header that the caller has not passed on.
	Received time.Time
	// Expect says what a 2xx body must be. If it is left out, no reply has a defect.
	Expect provider.Expectation
	// KeepExcerpt makes the reader keep what [Reader.Excerpt] needs, which is at most 8 clipped documents.
	KeepExcerpt bool
}

// Read reads a whole reply.
func Read(request Request, status int, header http.Header, body []byte) provider.Reading {
	r := New(request, status, header)
	_, _ = r.Write(body)
	return r.Reading()
}

// Reader reads a reply as its body arrives. It keeps only the few members that it needs, clipped: under 8 MiB
// whatever the body, and a few KiB as a rule. It is not safe for concurrent use.
type Reader struct {
	expected provider.Expectation
	summary  *summary
	filter   *jsonfilter.Filter

	encoding  encoding
	firstByte byte
	// decoder is set if the body may be a stream of events, and hasEvents once it has turned out to be one.
	decoder   provider.Decoder
	hasEvents bool
	// errorText is the start of an error's body, which may not be JSON.
	errorText []byte
}

// encoding is how a body is written. Its first byte tells that more reliably than its Content-Type.
type encoding uint8

const (
	encodingUnknown encoding = iota
	encodingJSON
	encodingSSE
	encodingBinary
	encodingMarkup
	encodingOpaque
)

// padding may come before a body: white space, and the bytes of a byte order mark, which may be split over writes.
var padding = []byte(" \t\r\n\xef\xbb\xbf")

// New returns a reader for a reply whose body is still to come. It does not keep header.
func New(request Request, status int, header http.Header) *Reader {
	request.Provider = strings.ToLower(request.Provider)
	s := &summary{head: readHead(request, status, header)}
	return &Reader{expected: request.Expect, summary: s, filter: jsonfilter.New(documentPattern, s.add)}
}

// Write takes the next bytes of the decompressed body, split anywhere. It never fails.
func (r *Reader) Write(p []byte) (int, error) {
	r.summary.pendingBytes += int64(len(p))
	rest := p
	for r.encoding == encodingUnknown && len(rest) > 0 {
		if bytes.IndexByte(padding, rest[0]) >= 0 {
			rest = rest[1:]
		} else {
			r.detectEncoding(rest[0])
		}
	}
	if !r.summary.head.succeeded() {
		r.errorText = append(r.errorText, rest[:min(len(rest), maxOwnMessageBytes-len(r.errorText))]...)
	}
	if r.encoding == encodingJSON {
		r.filter.Write(rest)
	} else if r.decoder != nil {
		r.hasEvents = r.decoder.Decode(rest)
	}
	return len(p), nil
}

func (r *Reader) detectEncoding(first byte) {
	if r.beginOpaque(first) {
		return
	}
	r.firstByte = first
	sink := eventSink{r.summary, r.filter}
	switch first {
	case '{', '[':
		r.encoding = encodingJSON
	case '<':
		r.encoding = encodingMarkup
	case 0, 1: // Bedrock's binary stream starts with the high byte of a message's length.
		r.encoding, r.decoder = encodingBinary, dialect.NewDecoder(sink)
	default:
		r.encoding, r.decoder = encodingSSE, &sseDecoder{sink: sink}
	}
}

// IsJSON reports whether the body began as a JSON object or array.
func (r *Reader) IsJSON() bool { return r.encoding == encodingJSON }

// IsOpaque reports whether the body is being taken as audio or plain text.
func (r *Reader) IsOpaque() bool { return r.encoding == encodingOpaque }

// Began reports whether a stream has delivered content, an error or its end. Comments, pings and preambles, such as
// message_start or a chat chunk with only the role, do not count.
func (r *Reader) Began() bool { return r.summary.began || r.filter.Current().TextBytes > 0 }

// Failed reports whether the body holds an error, even one that has only partly arrived.
func (r *Reader) Failed() bool {
	return r.summary.failed() || r.summary.event == eventError || holdsError(r.filter.Current().Get(jsonfilter.Error))
}

// Reading returns what the reply has told so far. It does not disturb later writes. The caller must not change
// its Limits, which all readings share.
func (r *Reader) Reading() provider.Reading {
	s := *r.summary
	s.addPartial(r.filter.Current())
	s.endEvent()

	result := s.failure
	isPlainText := !r.IsJSON() && !r.hasEvents
	if !s.failed() || !s.head.succeeded() && isPlainText {
		result = classifyText(s.head, r.errorText)
	}
	reading := provider.Reading{
		Class: result.class, Daily: result.daily, Isolated: result.isolated,
		RequestID: s.head.requestID, ResponseID: s.responseID,
	}
	// Rate-limit headers are dropped if they describe a service tier or feature that is limited apart from other calls.
	if !result.isolated && !s.head.hasSeparateLimits(cmp.Or(s.servedTier, s.head.request.ServiceTier)) {
		reading.Limits = s.head.limits
		if len(reading.Limits) == 0 {
			reading.Limits = result.limits
		}
	}
	if result.class.Retryable() {
		reading.RetryAfter = result.wait
	}
	failed := result.class != provider.OK
	if s.head.succeeded() && r.isStream(failed) {
		ended := s.ended || r.IsJSON() && r.filter.ListEnded()
		reading.Cut = failed || !ended
		reading.OutputBytes = s.textBytes
	}
	if s.progress.IsMeasured {
		reading.Quantity = new(s.progress.Quantity)
	}
	reading.Usage, reading.Details = s.statement(reading.Cut)
	return reading
}

func (r *Reader) isStream(failed bool) bool {
	announced := r.summary.head.announcesStream
	if r.IsJSON() {
		return r.filter.ListBegan() || r.summary.documents > 1 || announced && failed
	}
	return r.hasEvents || announced
}
