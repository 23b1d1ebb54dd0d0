package reader

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/provider"
)

const (
	statusGroqFlexCapacity    = 498
	statusAnthropicOverloaded = 529
	// maxHTMLWait bounds the wait of an HTML page. Such a page comes from a proxy, which knows nothing of the account.
	maxHTMLWait = time.Minute
)

type classification struct {
	class           provider.Class
	wait            time.Duration
	daily, isolated bool
	// vague marks a ServerError without a wait, which a more specific error later in the stream may replace.
	vague bool
	// limits holds the rate-limit headers that the body repeats.
	limits []provider.LimitStatus
}

// codeClasses lists the codes and types that outrank the status, with the most specific first.
var codeClasses = []struct {
	class provider.Class
	codes []string
}{
	{provider.TooLarge, []string{"request_too_large", "payload_too_large", "token_limit_exceeded"}},
	{provider.Invalid, []string{
		"context_length_exceeded", "model_not_found", "content_filter", "content_policy_violation",
		"moderation_blocked", "responsibleaipolicyviolation", "invalid_prompt",
		"misalignment_policy_violation", "cyber_policy", "bio_policy",
	}},
	{provider.Overloaded, []string{
		"overloaded", "overloaded_error", "server_is_overloaded", "server_overloaded", "provider_overloaded",
		"unavailable", "3505", "service_tier_capacity_exceeded", "capacity_exceeded", "nocapacity",
		"temporary-reduced-capacity", "serviceunavailableexception", "modelnotreadyexception",
		"resource_unavailable", "flex_unavailable",
	}},
	{provider.RateLimited, []string{
		"rate_limit_exceeded", "rate_limit_error", "rate_limited", "ratelimitreached", "slow_down", "1300",
		"too_many_requests", "resource_exhausted", "openrouter_in_flight_budget",
		"throttlingexception", "servicequotaexceededexception",
	}},
	{provider.ServerError, []string{
		"timeout_error", "internalserverexception", "modelerrorexception", "modelstreamerrorexception",
		"modeltimeoutexception",
	}},
}

// callerErrorCodes lists codes that make an error the caller's, even if a proxy has wrapped it in a 500.
var callerErrorCodes = []string{
	"invalid_request_error", "invalid_request", "not_found_error", "invalid_argument", "failed_precondition",
	"not_found", "badrequesterror", "validation", "validationexception", "invalid_image", "invalid_image_url",
	"invalid_image_format", "invalid_base64_image", "image_too_large", "image_too_small", "image_parse_error",
	"image_content_policy_violation", "permission_error", "permission_denied", "accessdeniedexception",
	"authentication_error", "unauthenticated",
}

// classifyText classifies a reply whose body held no error in JSON. text is the start of the body.
func classifyText(h *head, text []byte) classification {
	message := strings.ToLower(strings.TrimSpace(string(text)))
	switch {
	case h.succeeded():
		return classification{class: provider.OK}
	case strings.HasPrefix(message, "<"):
		return classify(h, errorBody{isHTML: true})
	case strings.HasPrefix(message, "{"), strings.HasPrefix(message, "["):
		return classify(h, errorBody{})
	}
	return classify(h, errorBody{message: message})
}

// classify matches e against every provider's codes and phrases, because proxies pass other providers' errors on.
func classify(h *head, e errorBody) classification {
	e.addCode(h.errorType)
	status := h.status
	if h.succeeded() {
		status = cmp.Or(e.status, statusOfEvent(&e))
	}
	c := classification{wait: cmp.Or(h.wait, e.delay, waitInMessage(e.message))}
	if isForbiddenByRate(h, status, &e) || status == http.StatusTooManyRequests && h.resource != "" {
		status, c.wait = http.StatusTooManyRequests, cmp.Or(c.wait, waitOfWindow(h, &e))
	}
	if e.isHTML {
		c.wait = min(c.wait, maxHTMLWait)
	}
	c.class, c.daily = classOf(h, status, &e, c.wait)
	if c.class.Retryable() || c.daily {
		c.isolated = isIsolated(h, status, &e, c.class)
	}
	if c.class == provider.Invalid && h.shouldRetry {
		c.class, c.isolated = provider.ServerError, true // A retry may succeed, but a 4xx says nothing about other calls.
	}
	c.vague = c.class == provider.ServerError && c.wait == 0
	c.limits = readLimits(h.request.Provider, e.headers, h.date)
	return c
}

// forbiddenByRate begins the messages of the rate limits that come as a 403, at GitHub and in Google's older APIs.
var forbiddenByRate = []string{
	"api rate limit", "rate limit exceeded", "user rate limit exceeded",
	"you have exceeded a secondary rate limit", "you have triggered an abuse detection",
}

// isForbiddenByRate reports whether a 403 is a rate limit. An error that has a code of its own is what that code says,
// even if its call has taken the last request of a window.
func isForbiddenByRate(h *head, status int, e *errorBody) bool {
	_, isSpent := h.spentWindow()
	return status == http.StatusForbidden && (e.startsWith(forbiddenByRate...) || isSpent && !e.hasWordCode())
}

// waitOfWindow returns the wait that GitHub asks for where it sends no Retry-After: until a spent window resets, and a
// minute after a secondary limit.
func waitOfWindow(h *head, e *errorBody) time.Duration {
	wait, isSpent := h.spentWindow()
	if !isSpent && e.mentions("secondary rate limit", "abuse detection") {
		return time.Minute
	}
	return wait
}

func classOf(h *head, status int, e *errorBody, wait time.Duration) (class provider.Class, daily bool) {
	if status < 400 || status == http.StatusNotFound || status == http.StatusRequestTimeout {
		return statusClass(status), false // Whatever the body says, the error is not about this key or account.
	}
	if status == http.StatusInternalServerError {
		status = cmp.Or(e.status, status) // A proxy may wrap the provider's error in a 500.
	}
	class = accountClass(status, e)
	if class != "" {
		return class, false
	}
	class = broadClass(status, e)
	switch {
	case class == provider.RateLimited:
		return classOfRateLimit(h, status, e, wait)
	case class == provider.Overloaded && e.mentions(unmetRouting...):
		return provider.Invalid, false
	case class == provider.ServerError && e.mentions("overloaded"):
		return provider.Overloaded, false
	case class == provider.Invalid && status == http.StatusPaymentRequired && e.mentions(beyondCredit...):
		return provider.TooLarge, false
	}
	return class, false
}

// unmetRouting matches OpenRouter's 503 for a request whose own preferences no upstream meets.
var unmetRouting = []string{"routing requirements", "no allowed providers", "no endpoints found"}

// serverWords matches the codes that servers give their own failures.
var serverWords = regexp.MustCompile(
	`server|service|internal|api_?error|time_?out|deadline|unavailable|upstream|provider|connection|engine|` +
		`stream|unknown|unmapped|exception|generation|runtime|memory|data_loss|aborted`)

// statusOfEvent returns the status that an error in a 200 reply would have had if it had come before the headers. An
// error that names a cause, but no failure of the server, is the caller's, as an unknown 4xx is.
func statusOfEvent(e *errorBody) int {
	namesCause := func(code string) bool {
		_, err := strconv.Atoi(code)
		return err != nil && !slices.Contains([]string{eventError, "response.failed", "failed", "none"}, code)
	}
	causes := slices.DeleteFunc(slices.Clone(e.codes), func(code string) bool { return !namesCause(code) })
	if len(causes) == 0 || slices.ContainsFunc(causes, serverWords.MatchString) || e.startsWith(limitPrefixes...) {
		return http.StatusInternalServerError
	}
	if e.hasCode(credentialCodes...) {
		return http.StatusUnauthorized
	}
	return http.StatusBadRequest
}

var limitPrefixes = []string{"rate limit", "request too large"}

// broadClass returns a first class from the codes and the status, which classOf then refines.
func broadClass(status int, e *errorBody) provider.Class {
	for _, row := range codeClasses {
		if e.hasCode(row.codes...) {
			return row.class
		}
	}
	switch {
	case status != http.StatusInternalServerError:
		return statusClass(status)
	case e.hasCode(callerErrorCodes...):
		return provider.Invalid
	case e.startsWith(limitPrefixes...):
		return provider.RateLimited
	}
	return provider.ServerError
}

// statusClass classifies by status alone. It never returns Auth or QuotaExhausted, which need evidence in the body.
func statusClass(status int) provider.Class {
	switch status {
	case http.StatusRequestEntityTooLarge:
		return provider.TooLarge
	case http.StatusTooManyRequests:
		return provider.RateLimited
	case http.StatusServiceUnavailable, statusGroqFlexCapacity, statusAnthropicOverloaded:
		return provider.Overloaded
	case http.StatusRequestTimeout:
		return provider.ServerError
	case http.StatusNotImplemented:
		return provider.Invalid
	}
	if status/100 == 4 {
		return provider.Invalid
	}
	return provider.ServerError
}

// classOfRateLimit classifies the errors that call themselves rate limits. The words "exceeded your current quota"
// decide nothing, because they are permanent at OpenAI and temporary at Google.
func classOfRateLimit(h *head, status int, e *errorBody, wait time.Duration) (class provider.Class, daily bool) {
	// Azure answers a call that is larger than its whole limit with a wait of exactly one day.
	azure := h.request.Provider == "azure" || e.hasCode("ratelimitreached") || e.mentions("azure openai")
	google := e.hasCode("resource_exhausted")
	switch {
	case e.mentions("extra usage is required"):
		return provider.Invalid, false
	case status == http.StatusRequestEntityTooLarge, e.startsWith("request too large"), exceedsLimit(e.message),
		azure && wait == day, neverFits(h, e):
		return provider.TooLarge, false
	case e.perDay(), google && e.mentions(" per day"), e.mentions("free-models-per-day", "too many tokens per day"):
		// The daily limits of OpenAI and Groq refill all the time, and so stay temporary.
		return provider.QuotaExhausted, true
	case e.mentions("high demand", "overloaded", "capacity exceeded"):
		return provider.Overloaded, false
	}
	return provider.RateLimited, false
}

var limitAndRequested = regexp.MustCompile(`limit:? (\d{1,15}),(?: used:? ~?\d+,)? requested:? ~?(\d{1,15})`)

// exceedsLimit reports whether message says "limit N, requested M" with M above N, so that waiting cannot help.
func exceedsLimit(message string) bool {
	m := limitAndRequested.FindStringSubmatch(message)
	if m == nil {
		return false
	}
	limit, _ := strconv.ParseInt(m[1], 10, 64)
	requested, _ := strconv.ParseInt(m[2], 10, 64)
	return requested > limit
}
