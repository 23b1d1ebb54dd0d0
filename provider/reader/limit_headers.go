package reader

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/provider"
)

const (
	maxLimit           = 1e15
	anthropicTokenStep = 500 // Anthropic rounds the remaining tokens to the nearest 1,000.
	maxIETFItems       = 16
)

// readLimits returns at most one limit for each dimension, from the first family of headers that has it.
func readLimits(providerName string, h headers, date time.Time) []provider.LimitStatus {
	if limits := anthropicLimits(h, date); limits != nil {
		return limits
	}
	var limits []provider.LimitStatus
	for _, d := range []provider.Dimension{provider.Requests, provider.Tokens} {
		l := tighter(openAILimit(providerName, h, date, d, ""), openAILimit(providerName, h, date, d, "project-"))
		if l == nil {
			l = windowLimit(h, date, d)
		}
		if l == nil && d == provider.Requests {
			l = unnamedLimit(h, date)
		}
		if l != nil {
			limits = append(limits, *l)
		}
	}
	return limits
}

func anthropicLimits(h headers, date time.Time) []provider.LimitStatus {
	var limits []provider.LimitStatus
	for _, d := range []provider.Dimension{
		provider.Requests, provider.Tokens, provider.InputTokens, provider.OutputTokens,
	} {
		prefix := "anthropic-ratelimit-" + strings.ReplaceAll(string(d), "_", "-")
		l := newLimit(d, h[prefix+"-limit"], h[prefix+"-remaining"], h[prefix+"-reset"], date)
		if l == nil {
			continue
		}
		if d != provider.Requests {
			l.Step = anthropicTokenStep
		}
		l.Derived = d == provider.Tokens && (h["anthropic-ratelimit-input-tokens-remaining"] != "" ||
			h["anthropic-ratelimit-output-tokens-remaining"] != "")
		limits = append(limits, *l)
	}
	return limits
}

// triple reads the three headers x-ratelimit-limit, -remaining and -reset, each followed by suffix.
func (h headers) triple(d provider.Dimension, suffix string, date time.Time) *provider.LimitStatus {
	const prefix = "x-ratelimit-"
	return newLimit(d, h[prefix+"limit"+suffix], h[prefix+"remaining"+suffix], h[prefix+"reset"+suffix], date)
}

// openAILimit reads the headers that OpenAI, Azure and Groq share, and infers the limit's period.
func openAILimit(providerName string, h headers, date time.Time, d provider.Dimension,
	scope string) *provider.LimitStatus {
	suffix := "-" + scope + string(d)
	l := h.triple(d, suffix, date)
	if l == nil {
		return nil
	}
	renewal := parseWait(h["x-ratelimit-renewalperiod"+suffix], time.Second)
	groq := providerName == "groq" || h["x-groq-region"] != ""
	switch {
	case renewal > 0:
		l.Period = renewal
	case groq && d == provider.Requests:
		l.Period = day
	case groq: // Groq's tokens are per minute, which is the default.
	case providerName != "azure" && strings.HasSuffix(h["x-ratelimit-reset"+suffix], "s"):
		l.Period = refillPeriod(l)
	default: // Bare seconds come from fixed windows, whose reset says nothing about the rate.
		l.Period = defaultPeriod(l)
	}
	return l
}

// refillPeriod solves reset = (limit - remaining) × period / limit, and rounds to a second, minute, hour or day.
func refillPeriod(l *provider.LimitStatus) time.Duration {
	if l.Reset == nil || *l.Reset == 0 || l.Limit <= l.Remaining {
		return defaultPeriod(l)
	}
	// Remaining is rounded to a unit and the reset to a millisecond. The periods are so far apart
	// that a further factor of two confuses none of them.
	spent, limit := float64(l.Limit-l.Remaining), float64(l.Limit)
	shortest := float64(*l.Reset-time.Millisecond) * limit / (spent + 1) / 2
	longest := float64(*l.Reset+time.Millisecond) * limit / max(spent-1, 1) * 2
	for _, period := range []time.Duration{time.Minute, day, time.Hour, time.Second} {
		if shortest <= float64(period) && float64(period) <= longest {
			return period
		}
	}
	if l.Dimension == provider.Requests {
		return 0
	}
	return defaultPeriod(l)
}

// defaultPeriod returns a minute, or 0 for unknown if the limit resets more than a minute from now.
func defaultPeriod(l *provider.LimitStatus) time.Duration {
	if l.Reset != nil && *l.Reset > time.Minute+time.Second { // Date is in whole seconds.
		return 0
	}
	return time.Minute
}

var namedWindows = []struct {
	name   string
	period time.Duration
}{{"minute", time.Minute}, {"second", time.Second}, {"10-second", 10 * time.Second}, {"hour", time.Hour}, {"day", day}}

// windowLimit reads headers that name their window, as Mistral's do.
func windowLimit(h headers, date time.Time, d provider.Dimension) *provider.LimitStatus {
	names := []string{string(d)}
	if d == provider.Requests {
		names = append(names, "req")
	}
	for _, window := range namedWindows {
		for _, name := range names {
			if l := h.triple(d, "-"+name+"-"+window.name, date); l != nil {
				l.Period = window.period
				return l
			}
		}
	}
	return nil
}

// unnamedLimit reads headers that name no dimension, and so count requests.
func unnamedLimit(h headers, date time.Time) *provider.LimitStatus {
	if l := ietfLimit(h); l != nil {
		return l
	}
	for _, prefix := range []string{"x-ratelimit-", "ratelimit-", "x-rate-limit-"} {
		if l := newLimit(provider.Requests, h[prefix+"limit"], h[prefix+"remaining"], h[prefix+"reset"], date); l != nil {
			l.Period = unnamedPeriod(l, h[resourceHeader], date)
			return l
		}
	}
	return nil
}

// resourceHeader names which of GitHub's limits a reply is about. Those on searches are per minute, and the others per
// hour.
const resourceHeader = "x-ratelimit-resource"

// unnamedPeriod returns the period of a fixed window: the shortest that its reset allows, unless more is known. Too
// short a guess does no harm, because no more than what remains can be used before the reset.
func unnamedPeriod(l *provider.LimitStatus, resource string, date time.Time) time.Duration {
	switch {
	case strings.Contains(resource, "search"):
		return time.Minute
	case resource != "":
		return time.Hour
	case defaultPeriod(l) != 0:
		return time.Minute
	case !date.IsZero() && date.Add(*l.Reset).UnixMilli()%day.Milliseconds() == 0:
		return day // OpenRouter's daily limits end at midnight UTC.
	case *l.Reset <= time.Hour+time.Second:
		return time.Hour
	default:
		return day
	}
}

// spentWindow reports whether the headers say that no request remains, and how long that lasts if they say so.
func (h *head) spentWindow() (wait time.Duration, isSpent bool) {
	for _, l := range h.limits {
		if l.Dimension == provider.Requests && l.Remaining == 0 {
			return *cmp.Or(l.Reset, new(time.Duration)), true
		}
	}
	return 0, false
}

// ietfLimit reads the RateLimit header of the IETF's drafts 10 to 12, and returns the policy on
// requests that has the least left.
func ietfLimit(h headers) *provider.LimitStatus {
	policies := maps.Collect(ietfItems(h["ratelimit-policy"]))
	var tightest *provider.LimitStatus
	for name, p := range ietfItems(h["ratelimit"]) {
		policy := policies[name]
		l := newLimit(provider.Requests, policy["q"], cmp.Or(p["r"], p["a"]), cmp.Or(p["t"], p["w"]), time.Time{})
		if l != nil && cmp.Or(policy["qu"], "requests") == "requests" {
			l.Period = defaultPeriod(l)
			if window := policy["w"]; window != "" {
				l.Period = parseWait(window, time.Second)
			}
			tightest = tighter(tightest, l)
		}
	}
	return tightest
}

// ietfItems yields the name and the parameters of each item in a list such as `"minute";r=40;t=12, "day";r=900`.
func ietfItems(list string) iter.Seq2[string, map[string]string] {
	return func(yield func(string, map[string]string) bool) {
		left := maxIETFItems
		for item := range strings.SplitSeq(list, ",") {
			name, rest, found := strings.Cut(item, ";")
			if !found {
				continue
			}
			params := map[string]string{}
			for param := range strings.SplitSeq(rest, ";") {
				key, value, _ := strings.Cut(param, "=")
				params[strings.TrimSpace(key)] = strings.Trim(value, ` "`)
			}
			left--
			if !yield(strings.Trim(name, ` "`), params) || left == 0 {
				return
			}
		}
	}
}

// tighter returns the limit that has less left. Either may be nil.
func tighter(a, b *provider.LimitStatus) *provider.LimitStatus {
	if a == nil || b != nil && b.Remaining < a.Remaining {
		return b
	}
	return a
}

// newLimit returns nil if a value is negative, the limit is 0 or above maxLimit, or more remains than the limit. Only
// remaining is required.
func newLimit(d provider.Dimension, limit, remaining, reset string, date time.Time) *provider.LimitStatus {
	left, ok := parseCount(remaining)
	if !ok || strings.HasPrefix(reset, "-") {
		return nil
	}
	l := &provider.LimitStatus{Dimension: d, Remaining: left, Period: time.Minute}
	if limit != "" {
		l.Limit, ok = parseCount(limit)
		if !ok || l.Limit == 0 || left > l.Limit {
			return nil
		}
	}
	if span, ok := parseReset(reset, date); ok {
		l.Reset = &span
	}
	return l
}

func parseCount(s string) (int64, bool) {
	if s == "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(s, 64)
	return int64(n), err == nil && n >= 0 && n <= maxLimit && n == math.Trunc(n)
}

// parseReset reads a Go duration, seconds, RFC 3339, or an epoch in seconds or milliseconds.
func parseReset(s string, date time.Time) (time.Duration, bool) {
	const leastEpochSeconds, leastEpochMillis = 1e9, 1e12 // Both are in September 2001.
	if at, err := time.Parse(time.RFC3339, s); err == nil {
		return until(at, date)
	}
	if n, ok := parseCount(s); ok && n >= leastEpochMillis {
		return until(time.UnixMilli(n), date)
	} else if ok && n >= leastEpochSeconds {
		return until(time.Unix(n, 0), date)
	}
	return parseSpan(s, time.Second)
}
