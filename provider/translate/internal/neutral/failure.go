package neutral

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// maxMessageBytes bounds what is passed on of an error's message.
const maxMessageBytes = 8 << 10

// Failure is an error in place of a reply, or in the middle of one.
type Failure struct {
	Status int
	// Code is the provider's or the gateway's word for the error, or "".
	Code, Message string
	// Overflow says that the prompt does not fit the model's context. Tokens and Limit are then its size and the
	// context's, in digits, if the message states them.
	Overflow      bool
	Tokens, Limit string
}

func (f *Failure) Error() string { return f.Message }

// Defect returns the failure for a reply that cannot be used. defect continues the words "the target's reply".
func Defect(defect string) *Failure {
	return &Failure{Status: http.StatusBadGateway, Message: "the target's reply " + defect}
}

// statuses holds the status of an error that came in a stream, by the error's code or type.
var statuses = map[string]int{
	"invalid_request_error": 400, "invalid_prompt": 400, "request_too_large": 413,
	"rate_limit_error": 429, "rate_limit_exceeded": 429, "insufficient_quota": 429,
	"overloaded_error": 503, "server_is_overloaded": 503, "slow_down": 503, "timeout_error": 504,
}

var (
	overflowWords = regexp.MustCompile(`(?i)prompt is too long|input is too long|maximum context length|` +
		`exceeds? (the )?(available )?context (window|limit|size)|input token count.* exceeds the maximum`)
	// overflowSizes match the sizes in the words of Anthropic, Google, OpenAI's Responses and Chat servers.
	overflowSizes = []*regexp.Regexp{
		regexp.MustCompile(`(?P<tokens>\d+) tokens > (?P<limit>\d+)`),
		regexp.MustCompile(`count \((?P<tokens>\d+)\) exceeds\D+(?P<limit>\d+)`),
		regexp.MustCompile(`(?:length is|limit of) (?P<limit>\d+) tokens\D+(?P<tokens>\d+)`),
	}
)

// ErrorIn returns the error that a reply or an event holds, in the layout of any of the APIs, and whether it has one.
func ErrorIn(reply gjson.Result) (gjson.Result, bool) {
	if reply.IsArray() { // Google wraps the error of a stream in a list.
		reply = reply.Get("0")
	}
	inner := reply.Get("error")
	if inner.Str != "" || inner.Get("message").Str != "" || inner.Get("type").Str != "" {
		return inner, true
	}
	return reply, reply.Get("type").Str == "error" || reply.Get("object").Str == "error"
}

// ReadFailure reads the body of an error reply, which need not be JSON.
func ReadFailure(status int, body []byte) *Failure {
	if !json.Valid(body) {
		return NewFailure(status, gjson.Result{Type: gjson.String, Str: strings.TrimSpace(string(body))})
	}
	inner, _ := ErrorIn(gjson.ParseBytes(body))
	return NewFailure(status, inner)
}

// NewFailure reads a provider's error object. status is 0 if the error came in a stream.
func NewFailure(status int, e gjson.Result) *Failure {
	code := e.Get("code")
	if status < 400 {
		status = cmp.Or(statuses[code.Str], statuses[e.Get("type").Str], http.StatusInternalServerError)
		if code.Num >= 400 && code.Num < 600 {
			status = int(code.Num)
		}
	}
	message := cmp.Or(e.Str, e.Get("message").Str, e.Get("detail").String())
	if message == "" || message[0] == '<' { // A web page is of no use to an SDK.
		message = fmt.Sprintf("the target has failed with status %d", status)
	}
	f := &Failure{Status: status, Message: strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")}
	if fits(code.Str, maxNameBytes) {
		f.Code = code.Str
	}
	f.Overflow = f.Code == "context_length_exceeded" || status != 429 && overflowWords.MatchString(f.Message)
	if !f.Overflow {
		return f
	}
	f.Status = http.StatusBadRequest
	for _, pattern := range overflowSizes {
		if m := pattern.FindStringSubmatch(f.Message); m != nil {
			f.Tokens, f.Limit = m[pattern.SubexpIndex("tokens")], m[pattern.SubexpIndex("limit")]
		}
	}
	return f
}
