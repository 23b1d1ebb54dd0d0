package reader

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/provider"
)

const maxRequestIDBytes = 128

// headers has the first value of each header, by its name in lower case.
type headers map[string]string

// head holds what is known of a reply before its body: the request, the status and the parsed headers. It is immutable.
type head struct {
	request Request
	status  int
	// date is the provider's clock, from which absolute times count. Without a Date it is request.Received.
	date                         time.Time
	wait                         time.Duration
	errorType, requestID         string
	tier, contentType            string
	shouldRetry, announcesStream bool
	limits                       []provider.LimitStatus
	// resource is the name that GitHub gives the limit in its headers.
	resource string
	// These say which rate-limit headers the reply has: those of Anthropic's fast mode, or those that OpenAI uses.
	hasFastModeHeaders, hasOpenAIHeaders bool
}

func readHead(request Request, status int, header http.Header) *head {
	h := make(headers, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) { // A name may be there in two spellings.
		values, lower := header[name], strings.ToLower(name)
		switch {
		case len(values) == 0:
		case lower == "ratelimit" || lower == "ratelimit-policy": // These are lists, which may span lines.
			h[lower] = strings.Join(values, ",")
		default:
			h[lower] = strings.TrimSpace(values[0])
		}
	}
	date, err := http.ParseTime(h["date"])
	if err != nil {
		date = request.Received
	}
	errorType, _, _ := strings.Cut(h["x-amzn-errortype"], ":")
	contentType := strings.ToLower(h["content-type"])
	requestID := cmp.Or(h["x-request-id"], h["request-id"], h["x-amzn-requestid"], h["apim-request-id"],
		h["mistral-correlation-id"], h["x-generation-id"])
	return &head{
		request:         request,
		status:          status,
		date:            date,
		wait:            waitInHeaders(h, date),
		errorType:       errorType,
		contentType:     contentType,
		tier:            h.tier(),
		shouldRetry:     h["x-should-retry"] == "true",
		announcesStream: strings.Contains(contentType, "event-stream") || strings.Contains(contentType, "eventstream"),
		requestID:       printable(requestID, maxRequestIDBytes),
		limits:          readLimits(request.Provider, h, date),
		resource:        h[resourceHeader],

		hasFastModeHeaders: h.hasPrefix("anthropic-fast-"),
		hasOpenAIHeaders:   h.hasPrefix("x-ratelimit-"),
	}
}

// tier returns the catalog's name for the service tier that a header names, or "".
func (h headers) tier() (tier string) {
	for _, table := range billings {
		for _, name := range table.TierHeaders {
			tier = cmp.Or(tier, provider.TierName(h[name]))
		}
	}
	return tier
}

func (h headers) hasPrefix(prefix string) bool {
	for name := range h {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func (h *head) succeeded() bool { return h.status/100 == 2 }

// printable returns the printable ASCII bytes of s, up to limit of them.
func printable(s string, limit int) string {
	kept := make([]byte, 0, min(len(s), limit))
	for i := 0; i < len(s) && len(kept) < limit; i++ {
		if s[i] >= ' ' && s[i] <= '~' {
			kept = append(kept, s[i])
		}
	}
	return string(kept)
}

const (
	day     = 24 * time.Hour
	maxWait = day // A longer wait or reset is ignored.
)

// waitInHeaders returns the first positive one of retry-after-ms and Retry-After, or 0.
func waitInHeaders(h headers, date time.Time) time.Duration {
	wait := cmp.Or(parseWait(h["retry-after-ms"], time.Millisecond), parseWait(h["retry-after"], time.Second))
	if at, err := http.ParseTime(h["retry-after"]); wait == 0 && err == nil {
		wait, _ = until(at, date)
	}
	return wait
}

var waitPhrase = regexp.MustCompile(`(?:try again|retry) (?:in|after) ` +
	`(?:((?:\d+(?:\.\d+)?(?:ms|h|m|s))+)\b|(\d+(?:\.\d+)?) ?(millisecond|sec|min|hour))`)

var waitUnits = map[string]time.Duration{
	"millisecond": time.Millisecond, "sec": time.Second, "min": time.Minute, "hour": time.Hour,
}

func waitInMessage(message string) time.Duration {
	m := waitPhrase.FindStringSubmatch(message)
	if m == nil {
		return 0
	}
	return parseWait(m[1]+m[2], waitUnits[m[3]])
}

// parseWait is parseSpan, with 0 for a value that is malformed, negative or above maxWait.
func parseWait(s string, unit time.Duration) time.Duration {
	d, _ := parseSpan(s, unit)
	return d
}

// parseSpan reads a Go duration, or a bare number of the unit.
func parseSpan(s string, unit time.Duration) (time.Duration, bool) {
	if s == "" {
		return 0, false
	}
	if n, err := strconv.ParseFloat(s, 64); err == nil {
		if nanos := n * float64(unit); nanos >= 0 && nanos <= float64(maxWait) {
			return roundWait(time.Duration(nanos))
		}
		return 0, false
	}
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, false
	}
	return roundWait(d)
}

// until returns the time from date, the reply's Date header, to at. It avoids time.Now, because the provider's clock
// may differ from ours.
func until(at, date time.Time) (time.Duration, bool) {
	if date.IsZero() {
		return 0, false
	}
	return roundWait(max(at.Sub(date), 0))
}

// roundWait rounds a span up to a millisecond, and rejects it if it is negative or too long.
func roundWait(d time.Duration) (time.Duration, bool) {
	if d < 0 || d > maxWait {
		return 0, false
	}
	return (d + time.Millisecond - 1).Truncate(time.Millisecond), true
}
