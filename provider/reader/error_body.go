package reader

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/internal/jsonfilter"
)

// errorBody is a provider's error, parsed from any of their JSON layouts. Its codes and message are in lower case.
type errorBody struct {
	// codes holds the values of all members named code, type, status or reason.
	codes   []string
	message string
	// status is the HTTP status that the body names, or 0.
	status     int
	delay      time.Duration
	violations []violation
	// fromUpstream says that OpenRouter passes on the error of one of its upstreams. headers are the rate-limit headers
	// that OpenRouter repeats in the body.
	fromUpstream bool
	headers      headers
	// isHTML says that the body is a web page, and so comes from a proxy or a firewall.
	isHTML bool
}

// violation is a quota that a Google error names as exceeded. Its id is in lower case.
type violation struct{ id, limit string }

// holdsError reports whether an "error" member has content. Some servers send an empty one with a success.
func holdsError(value gjson.Result) bool {
	if value.IsObject() {
		for member := range value.Values() {
			if member.Str != "" || member.Num != 0 || member.Type == gjson.JSON {
				return true
			}
		}
	}
	return value.Str != ""
}

func readErrorBody(doc *jsonfilter.Document, exception string) errorBody {
	var e errorBody
	e.addCode(exception)
	inner := doc.Get(jsonfilter.Error)
	for _, code := range []gjson.Result{
		inner.Get("code"), inner.Get("type"), inner.Get("status"), inner.Get("details.error_code"),
		inner.Get("innererror.code"), inner.Get("metadata.limit_source"), inner.Get("metadata.error_type"),
		doc.Get(jsonfilter.ErrorCode), doc.Get(jsonfilter.Type), doc.Get(jsonfilter.ErrorType),
	} {
		e.addCode(code.String())
		if n := code.Int(); e.status == 0 && n >= 400 && n < 600 {
			e.status = int(n)
		}
	}
	message := cmp.Or(inner.Get("message").Str, inner.Str, doc.Get(jsonfilter.ErrorMessage).Str)
	e.message = strings.ToLower(strings.TrimSpace(message))
	for detail := range inner.Get("details").Values() {
		e.addCode(detail.Get("reason").Str)
		if delay := parseWait(detail.Get("retryDelay").Str, time.Second); delay > 0 {
			e.delay = delay
		}
		for v := range detail.Get("violations").Values() {
			id := strings.ToLower(v.Get("quotaId").Str)
			e.violations = append(e.violations, violation{id, v.Get("quotaValue").String()})
		}
	}
	e.fromUpstream = inner.Get("metadata.provider_name").Str != ""
	if repeated := inner.Get("metadata.headers"); repeated.IsObject() {
		e.headers = headers{}
		for name, value := range repeated.ForEach {
			e.headers[strings.ToLower(name.Str)] = value.String()
		}
	}
	return e
}

// addCode adds a code, without the namespace that Amazon's types and problem types have before a "#".
func (e *errorBody) addCode(code string) {
	code = code[strings.LastIndexByte(code, '#')+1:]
	if code != "" {
		e.codes = append(e.codes, strings.ToLower(code))
	}
}

func (e *errorBody) hasCode(codes ...string) bool {
	return slices.ContainsFunc(e.codes, func(l string) bool { return slices.Contains(codes, l) })
}

func (e *errorBody) mentions(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(e.message, p) })
}

// isBare reports whether the error has no message and only numeric codes, and is not a web page.
func (e *errorBody) isBare() bool { return e.message == "" && !e.isHTML && !e.hasWordCode() }

func (e *errorBody) hasWordCode() bool {
	return slices.ContainsFunc(e.codes, func(code string) bool { return strings.Trim(code, "0123456789") != "" })
}

func (e *errorBody) perDay() bool {
	return slices.ContainsFunc(e.violations, func(v violation) bool { return strings.Contains(v.id, "perday") })
}

// violatesOnly reports whether the error names quotas, and all their ids match.
func (e *errorBody) violatesOnly(ids *regexp.Regexp) bool {
	isOther := func(v violation) bool { return !ids.MatchString(v.id) }
	return len(e.violations) > 0 && !slices.ContainsFunc(e.violations, isOther)
}

// A message that starts by quoting a field or model name from the request contains one of afterEcho. If the name is so
// long that the phrase was clipped off, the message exceeds maxOwnMessageBytes, as no provider's own text does.
var afterEcho = []string{
	"extra inputs are not permitted", "is not a valid model", "input should be", "not found", "does not exist",
}

const maxOwnMessageBytes = 1024

// startsWith reports whether the provider's own words begin with one of the phrases. It ignores a message that quotes
// the request, so that a caller cannot stop an account by getting a phrase echoed.
func (e *errorBody) startsWith(phrases ...string) bool {
	return len(e.message) <= maxOwnMessageBytes && !e.mentions(afterEcho...) &&
		slices.ContainsFunc(phrases, func(p string) bool { return strings.HasPrefix(e.message, p) })
}
