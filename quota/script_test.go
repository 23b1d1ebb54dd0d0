package quota_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/quota"
)

// TestScripts runs the scenarios in testdata. A line is a command, then "=>" and what it must
// answer. The indented lines after "policy" are a policy file. "reset" starts a new ledger.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			runScript(t, path, strings.Split(string(text), "\n"))
		})
	}
}

func runScript(t *testing.T, path string, lines []string) {
	h := newHarness(t)
	for i := 0; i < len(lines); i++ {
		command, want, _ := strings.Cut(lines[i], "=>")
		words := strings.Fields(command)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		got := ""
		switch words[0] {
		case "reset":
			h = newHarness(t)
		case "policy":
			var file strings.Builder
			for ; strings.HasPrefix(lines[i+1], "  "); i++ {
				file.WriteString(lines[i+1][2:] + "\n")
			}
			h.setPolicy(file.String())
		default:
			useTestPrices(h.Ledger)
			got = h.run(words)
		}
		want = strings.TrimSpace(want)
		if got != want {
			t.Errorf("%s:%d: %s\n got: %s\nwant: %s", path, i+1, command, got, want)
		}
		if words[0] != "notices" {
			h.noticed = h.Events().Notices
		}
		h.Ledger = restored(t, h.Ledger) // So every scenario also shows that a snapshot loses nothing.
	}
}

// run carries out one command of a script, and returns its answer.
func (h *harness) run(words []string) string {
	switch words[0] {
	case "wait":
		h.wait(parseMillis(words[1]))
		return ""
	case "until":
		h.wait(quota.Instant(must(time.Parse(time.RFC3339, words[1])).UnixMilli()).Sub(h.Now()))
		return ""
	case "used", "held", "left", "limit", "margin", "drift":
		return h.showLimits(words[0], words[1])
	case "allowances":
		return h.setAllowances(quota.LimitID{Pool: words[1], Kind: quota.Kind(words[2])}, words[3:])
	case "pause", "resume", "adjust":
		return h.admin(words)
	case "budget", "list", "set", "credit":
		return h.names(words)
	case "batch", "bind", "results", "refused", "giveup", "jobs", "lost", "report":
		return h.jobs(words)
	case "put", "find", "delete", "objects":
		return h.objects(words)
	case "carried":
		return h.showCarried(words[1])
	case "lost_grants":
		h.AssumeLostGrants()
		return ""
	case "excess":
		return h.showExcesses()
	case "blocks":
		return h.showBlocks()
	case "notices":
		return h.showNotices()
	case "why":
		return h.showRatings(parseOp(append([]string{"reserve", "why"}, words[1:]...)))
	case "estimate":
		e := h.Reservation(words[1]).Reservation.Estimate
		open := map[bool]string{true: " open"}[e.OpenEnded]
		return fmt.Sprintf("in=%d out=%d max=%d%s", e.InputTokens, e.OutputTokens, e.MaxOutputTokens, open)
	case "hold":
		return h.showHold(words[1])
	case "items":
		return h.showItems(words[1])
	case "advice": // It shows the last sentence of a reserve's refusal.
		detail := h.do(parseOp(append([]string{"reserve", "advice"}, words[1:]...))).Refusal.Detail
		return detail[strings.LastIndex(detail, "; ")+2:]
	case "cache":
		return h.showCache(words[1])
	case "calls":
		return h.calls(must(strconv.Atoi(words[1])), words[2:])
	case "to":
		result := h.do(h.parseOp(append([]string{"reserve"}, words[1:]...)))
		if result.Refusal != nil {
			return showResult(result)
		}
		return result.Reservation.Target
	case "get":
		return showResult(h.Reservation(words[1]))
	case "details":
		r := h.Reservation(words[1]).Reservation
		return fmt.Sprintf("%s %s tier=%d pools=%s $%s", r.Target, r.Model, r.Tier, strings.Join(r.Pools, ","), r.Ceiling)
	case "atomic":
		batch := quota.Batch{Atomic: true}
		for call := range strings.SplitSeq(words[1], ",") {
			id, route, _ := strings.Cut(call, "@")
			op := parseOp(append([]string{"reserve", id, "route=" + cmp.Or(route, "m")}, words[2:]...))
			batch.Ops = append(batch.Ops, op)
		}
		var shown []string
		for _, result := range h.apply(batch) {
			shown = append(shown, showResult(result))
		}
		if strings.Count(strings.Join(shown, "|")+"|", shown[0]+"|") == len(shown) {
			return "all " + shown[0]
		}
		return strings.Join(shown, ", ")
	default:
		return showResult(h.do(h.parseOp(words)))
	}
}

// admin reads "pause KIND NAME FOR", "resume KIND NAME" and "adjust POOL LIMIT BY".
func (h *harness) admin(words []string) string {
	h.wait(0)
	words = append(words, "", "")
	var refusal *quota.Refusal
	scope := quota.Scope{Kind: quota.ScopeKind(words[1]), Name: words[2]}
	switch words[0] {
	case "pause":
		refusal = h.Pause(quota.Pause{Scope: scope, For: parseMillis(cmp.Or(words[3], "0s"))})
	case "resume":
		_, refusal = h.Resume(scope)
	default:
		by := must(strconv.ParseInt(words[3], 10, 64))
		_, refusal = h.Adjust(quota.Adjustment{Pool: words[1], Kind: quota.Kind(words[2]), By: by})
	}
	if refusal != nil {
		return string(refusal.Code)
	}
	return ""
}

// setAllowances takes allowances written as PROFILE=AMOUNT, or PROFILE=AMOUNT/NEXT.
func (h *harness) setAllowances(id quota.LimitID, words []string) string {
	allowances := make([]quota.Allowance, len(words))
	for i, word := range words {
		a := &allowances[i]
		must(fmt.Sscanf(strings.ReplaceAll(word, "=", " ")+"/0", "%s %d/%d", &a.Profile, &a.Amount, &a.Next))
	}
	if !h.SetAllowances(id, allowances) {
		return "rejected"
	}
	return ""
}

// parseOp reads a verb, an id, and then fields written as name=value or as a bare name.
func parseOp(words []string) quota.Op {
	fields := map[string]string{"agent": "a", "route": "m"}
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		fields[key] = value
	}
	optional := func(key string) *int64 {
		if text, ok := fields[key]; ok {
			return new(must(strconv.ParseInt(text, 10, 64)))
		}
		return nil
	}
	number := func(key string) int64 {
		if n := optional(key); n != nil {
			return *n
		}
		return 0
	}
	verbs := map[string]quota.Verb{
		"reserve": quota.Reserve, "start": quota.Start, "extend": quota.Extend,
		"settle": quota.Settle, "release": quota.Release,
	}
	op := quota.Op{Verb: verbs[words[0]], ID: words[1]}
	_, start := fields["start"]
	switch op.Verb {
	case quota.Reserve:
		op.Request = &quota.Request{
			Agent: fields["agent"], Route: fields["route"], Region: fields["region"], MaxTier: int(number("max_tier")),
			InputTokens: optional("in"), OutputTokens: number("out"), MaxOutputTokens: optional("max"),
			TTL: quota.Millis(number("ttl")), Start: start, Run: fields["run"], Priority: quota.Priority(fields["priority"]),
			Session: fields["session"], Pin: slices.Contains(words, "pin"),
		}
		op.Request.Hash, op.Request.Attempt = uint64(number("hash")), int(number("attempt"))
		addGatewayFields(op.Request, fields)
		if shape := number("shape"); shape != 0 {
			op.Request.Gateway = &quota.GatewayRequest{Shape: uint64(shape)}
		}
		op.Request.Labels = parseLabels(fields["labels"])
		addBounds(op.Request, fields)
		addPrompt(&op, fields)
		addTranslation(op.Request, fields)
		if slices.Contains(words, "waited") {
			op.Waited = 1
		}
	case quota.Settle:
		op.Report = &quota.Report{
			InputTokens: optional("in"), OutputTokens: optional("out"), Failure: quota.Failure(fields["failure"]),
			CachedInputTokens: number("cached"), CacheWriteTokens: number("write"), CacheWrite1hTokens: number("write1h"),
		}
		addReply(op.Report, fields)
		addDetails(op.Report, fields)
	case quota.Extend:
		op.TTL, op.Began = quota.Millis(number("ttl")), slices.Contains(words, "began")
		if in := optional("in"); in != nil {
			op.Input = &quota.Input{InputTokens: *in, CachedInputTokens: number("cached"), CacheWriteTokens: number("write")}
		}
	case quota.Start:
		if token := number("takeover"); token > 0 {
			format := quota.Format(fields["format"])
			op.Takeover = &quota.Takeover{Agent: fields["agent"], Format: format, Token: uint64(token)}
			if optional("in") != nil {
				op.Takeover.Request = parseOp(append([]string{"reserve"}, words[1:]...)).Request
			}
		}
	}
	op.Owner, op.Key, op.FromGateway = fields["owner"], fields["key"], slices.Contains(words, "gateway")
	op.Bound = parseLabels(fields["bound"])
	if key := number("affinity"); key > 0 {
		op.AffinityKeys = []quota.AffinityKey{quota.AffinityKey(key)}
	}
	return op
}

func parseMillis(text string) quota.Millis {
	return quota.Millis(must(time.ParseDuration(text)).Milliseconds())
}

func showResult(result quota.Result) string {
	if r := result.Refusal; r != nil {
		shown := strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Code, r.Pool, r.Limit))
		if r.RetryAfter > 0 {
			shown += " retry=" + r.RetryAfter.Duration().String()
		}
		if r.QueuePosition > 0 {
			shown += " behind"
		}
		return shown
	}
	shown := string(result.Reservation.State)
	if u := result.Reservation.Usage; u != nil {
		shown += fmt.Sprintf(" in=%d out=%d", u.InputTokens, u.OutputTokens)
		if result.Reservation.Priced {
			shown += " $" + u.Cost.String()
		}
		if u.Assumed {
			shown += " assumed"
		}
	}
	return shown
}

func (h *harness) showLimits(column, pool string) string {
	var shown []string
	for _, l := range h.limits(pool) {
		amount := map[string]int64{
			"used": l.Used, "held": l.Held, "left": l.Available, "limit": l.Limit, "margin": l.SafetyMargin, "drift": l.Drift,
		}[column]
		if l.Kind.Resource() == quota.Spend {
			shown = append(shown, fmt.Sprintf("%s=$%s", l.Kind, quota.Money(amount)))
		} else {
			shown = append(shown, fmt.Sprintf("%s=%d", l.Kind, amount))
		}
	}
	return strings.Join(shown, " ")
}
