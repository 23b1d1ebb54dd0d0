package reader

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider"
)

const noon = "Date: Tue, 10 Mar 2026 12:00:00 GMT\n"

func triple(suffix, limit, remaining, reset string) string {
	return fmt.Sprintf("X-RateLimit-Limit%[1]s: %[2]s\nx-ratelimit-remaining%[1]s: "+
		"%[3]s\nX-RATELIMIT-RESET%[1]s: %[4]s\n",
		suffix, limit, remaining, reset)
}

func describeLimits(limits []provider.LimitStatus) string {
	var lines []string
	for _, g := range limits {
		line := fmt.Sprintf("%s %d/%d per %v", g.Dimension, g.Remaining, g.Limit, g.Period)
		if g.Reset != nil {
			line += fmt.Sprintf(" in %v", *g.Reset)
		}
		if g.Step != 0 {
			line += fmt.Sprintf(" ±%d", g.Step)
		}
		if g.Derived {
			line += " derived"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func TestLimits(t *testing.T) {
	for _, c := range []struct{ provider, headers, want string }{
		{"", triple("-requests", "500", "499", "120ms"), "requests 499/500 per 1m0s in 120ms"},
		{"", triple("-requests", "10000", "9999", "8.64s"), "requests 9999/10000 per 24h0m0s in 8.64s"},
		{"", triple("-requests", "100", "50", "30m0s"), "requests 50/100 per 1h0m0s in 30m0s"},
		{"", triple("-requests", "10", "5", "500ms"), "requests 5/10 per 1s in 500ms"},
		{"", triple("-requests", "100", "50", "4m0s"), "requests 50/100 per 0s in 4m0s"},
		{"", triple("-requests", "100", "100", "0s"), "requests 100/100 per 1m0s in 0s"},
		{"", triple("-requests", "60", "59", "59"), "requests 59/60 per 1m0s in 59s"},
		{"", triple("-tokens", "1000", "500", "4s"), "tokens 500/1000 per 1m0s in 4s"},
		{"", triple("-tokens", "1000", "500", "12h0m0s"), "tokens 500/1000 per 24h0m0s in 12h0m0s"},
		{"groq", triple("-requests", "1000", "1000", "0s"), "requests 1000/1000 per 24h0m0s in 0s"},
		{
			"azure", triple("-requests", "9", "8", "1") + "x-ratelimit-renewalperiod-requests: 10",
			"requests 8/9 per 10s in 1s",
		},
		{"azure", "x-ratelimit-remaining-tokens: 70", "tokens 70/0 per 1m0s"},
		{"", triple("-tokens", "90", "5", "") + triple("-project-tokens", "50", "40", ""), "tokens 5/90 per 1m0s"},
		{"", triple("-req-minute", "9", "8", ""), "requests 8/9 per 1m0s"},
		{"", noon + triple("", "50", "0", "1773187200000"), "requests 0/50 per 24h0m0s in 12h0m0s"},
		{"", noon + triple("", "20", "3", "1773144030"), "requests 3/20 per 1m0s in 30s"},
		{"", triple("", "20", "3", "1773144030"), "requests 3/20 per 1m0s"},
		{"", noon + triple("", "5000", "3", "1773146400"), "requests 3/5000 per 1h0m0s in 40m0s"},
		{"", noon + triple("", "5000", "3", "1773151200"), "requests 3/5000 per 24h0m0s in 2h0m0s"},
		{
			"", noon + triple("", "5000", "3", "1773144030") + "x-ratelimit-resource: core",
			"requests 3/5000 per 1h0m0s in 30s",
		},
		{"", triple("", "10", "3", "1773144030") + "x-ratelimit-resource: code_search", "requests 3/10 per 1m0s"},
		{"", "x-rate-limit-limit: 600\nx-rate-limit-remaining: 7", "requests 7/600 per 1m0s"},
		{"", "anthropic-ratelimit-tokens-remaining: 9000", "tokens 9000/0 per 1m0s ±500"},
		{
			"", "anthropic-ratelimit-tokens-remaining: 9000\nanthropic-ratelimit-input-tokens-remaining: 8000",
			"tokens 9000/0 per 1m0s ±500 derived; input_tokens 8000/0 per 1m0s ±500",
		},
		{
			"", `RateLimit-Policy: "m";q=100;w=60, "h";q=900;w=3600` + "\n" + `RateLimit: "m";r=40;t=12, "h";r=7;t=90`,
			"requests 7/900 per 1h0m0s in 1m30s",
		},
		{"", `RateLimit: "m";a=40;w=12`, "requests 40/0 per 1m0s in 12s"},
		{"", `RateLimit-Policy: "b";q=100;qu="content-bytes"` + "\n" + `RateLimit: "b";r=40`, ""},
		{"", triple("-tokens", "0", "0", "0s"), ""},
		{"", triple("-tokens", "10", "11", "0s"), ""},
		{"", triple("-tokens", "10", "-1", "0s"), ""},
		{"", triple("-tokens", "10", "1", "-1"), ""},
		{"", triple("-tokens", "1e16", "1", "0s"), ""},
		{"", triple("-tokens", "10", "NaN", "0s"), ""},
	} {
		got := describeLimits(reply{c.provider, 200, headerLines(c.headers), ""}.read(t).Limits)
		if got != c.want {
			t.Errorf("%q:\n got %s\nwant %s", c.headers, got, c.want)
		}
	}
}

func TestA403IsARateLimitOnlyIfItSaysSo(t *testing.T) {
	const primary = `{"message":"API rate limit exceeded for user ID 1.","status":"403"}`
	const secondary = `{"message":"You have exceeded a secondary rate limit. Please wait a few minutes."}`
	left := func(remaining string) string {
		return noon + triple("", "5000", remaining, "1773146400") + "x-ratelimit-resource: core\n"
	}
	for _, c := range []struct {
		status              int
		headers, body, want string
	}{
		{403, left("0"), primary, "rate_limited 40m0s"},
		{429, left("0"), primary, "rate_limited 40m0s"},
		{403, left("0"), "", "rate_limited 40m0s"},
		{403, "", primary, "rate_limited 0s"},
		{403, left("900"), secondary, "rate_limited 1m0s"},
		{403, left("900") + "Retry-After: 7", secondary, "rate_limited 7s"},
		{403, left("900"), `{"message":"Resource not accessible by integration"}`, "invalid 0s"},
		{403, left("0"), `{"error":{"type":"permission_error","message":"No."}}`, "invalid 0s"},
		{403, "", `{"message":"rate limit exceeded is not a valid model"}`, "invalid 0s"},
		{404, left("0"), `{"message":"Not Found"}`, "invalid 0s"},
	} {
		reading := reply{"", c.status, headerLines(c.headers), c.body}.read(t)
		if got := fmt.Sprint(reading.Class, " ", reading.RetryAfter); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestLimitsInAnErrorBody(t *testing.T) {
	body := `{"error":{"code":429,"metadata":{"headers":{"X-RateLimit-Limit":"20","X-RateLimit-Remaining":"0"}}}}`
	if got := describeLimits(reply{Status: 429, Body: body}.read(t).Limits); got != "requests 0/20 per 1m0s" {
		t.Error(got)
	}
}

func TestRequestIDIsPrintableAndClipped(t *testing.T) {
	r := reply{Status: 200, Headers: map[string]string{"Request-Id": "req\x1b_" + strings.Repeat("a", 200)}}
	if got := r.read(t).RequestID; got != "req_"+strings.Repeat("a", 124) {
		t.Errorf("%q", got)
	}
}
