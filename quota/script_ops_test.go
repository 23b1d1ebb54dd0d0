package quota_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/promptcache"

	"github.com/quorate/quorate/quota"
)

// addReply reads class=, retry=, daily, and gauges written as tpm=REMAINING/LIMIT/ROUNDING.
func addReply(report *quota.Report, fields map[string]string) {
	reply := quota.Reply{Class: quota.Class(fields["class"])}
	_, reply.Daily = fields["daily"]
	if wait, ok := fields["retry"]; ok {
		reply.Wait = parseMillis(wait)
	}
	for _, kind := range quota.Kinds() {
		if text, ok := fields[string(kind)]; ok && kind != quota.USD {
			g := quota.Gauge{Kind: kind}
			must(fmt.Sscanf(text+"/0/0", "%d/%d/%d", &g.Remaining, &g.Limit, &g.Rounding))
			reply.Gauges = append(reply.Gauges, g)
		}
	}
	switch {
	case reply.Class != "":
		report.Reply, report.Failure = &reply, quota.ErrorReply
	case reply.Gauges != nil:
		reply.Class, report.Reply = quota.ClassOK, &reply
	}
}

// addGatewayFields reads format=, and the gateway's open, follows=, signed and continues.
func addGatewayFields(r *quota.Request, fields map[string]string) {
	r.Format = quota.Format(fields["format"])
	var gateway quota.GatewayRequest
	_, gateway.OpenEnded = fields["open"]
	_, gateway.Continues = fields["continues"]
	_, gateway.FollowsModel = fields["signed"]
	if key, ok := fields["follows"]; ok {
		gateway.Follows = []quota.AffinityKey{quota.AffinityKey(must(strconv.Atoi(key)))}
	}
	if gateway.OpenEnded || gateway.Follows != nil {
		r.Gateway = &gateway
	}
}

// addTranslation reads skip=TARGET and translate=TARGET:FORMAT. The latter may end in :INPUT:CEILING, which give the
// translation an estimate of its own, whose input is at most twice that.
func addTranslation(r *quota.Request, fields map[string]string) {
	if target := fields["skip"]; target != "" {
		r.Gateway = cmp.Or(r.Gateway, new(quota.GatewayRequest))
		r.Gateway.Skipped = []quota.Skip{{Targets: []string{target}, Feature: "server tools"}}
	}
	words := strings.Split(fields["translate"], ":")
	if len(words) < 2 {
		return
	}
	t := quota.Translation{Targets: words[:1], Format: quota.Format(words[1])}
	if len(words) == 4 {
		input, ceiling := must(strconv.ParseInt(words[2], 10, 64)), must(strconv.ParseInt(words[3], 10, 64))
		t.InputTokens, t.MaxOutputTokens, t.Bounds = &input, &ceiling, &billing.Bounds{MostInput: 2 * input}
	}
	r.Gateway = cmp.Or(r.Gateway, new(quota.GatewayRequest))
	r.Gateway.Translations = []quota.Translation{t}
}

// calls starts and settles so many calls, one after another. A "/" separates the reserve's words from the settle's.
func (h *harness) calls(count int, words []string) string {
	middle := slices.Index(words, "/")
	for range count {
		id := fmt.Sprint("call-", h.Index())
		if result := h.do(parseOp(slices.Concat([]string{"reserve", id, "start"}, words[:middle]))); result.Refusal != nil {
			return showResult(result)
		}
		if result := h.do(parseOp(slices.Concat([]string{"settle", id}, words[middle+1:]))); result.Refusal != nil {
			return showResult(result)
		}
	}
	return ""
}

func (h *harness) showBlocks() string {
	var shown []string
	for _, target := range h.Health().Targets {
		for _, b := range target.Blocks {
			wait := b.Until.Sub(h.Now()).Duration()
			line := fmt.Sprintf("%s %s %s %s %s %s", target.Name, b.Model, b.Cause, b.State, wait, b.Only)
			if b.Key != "" {
				line += " key=" + b.Key
			}
			shown = append(shown, strings.Join(strings.Fields(line), " "))
		}
	}
	return strings.Join(shown, ", ")
}

func (h *harness) showExcesses() string {
	var shown []string
	for _, e := range h.Excesses() {
		shown = append(shown, fmt.Sprintf("%s calls=%d tokens=%d $%s", e.Key, e.Calls, e.Tokens, e.Cost))
	}
	return strings.Join(shown, ", ")
}

func (h *harness) showNotices() string {
	var shown []string
	for _, n := range h.noticed {
		if b := n.Block; b != nil {
			shown = append(shown, fmt.Sprintf("%s %s %s", b.Cause, b.State, strings.Join(b.Targets, "+")))
		} else if n.Resumed != nil {
			shown = append(shown, fmt.Sprint("resumed ", n.Resumed.Scope))
		} else {
			shown = append(shown, fmt.Sprintf("%s %s %d to %d", n.Resize.Pool, n.Resize.Kind, n.Resize.From, n.Resize.To))
		}
	}
	return strings.Join(shown, ", ")
}

func (h *harness) showRatings(op quota.Op) string {
	var shown []string
	for _, r := range h.Ratings(op, h.Now(), new(quota.Pending)) {
		score := float64(r.Score) / quota.FullScore
		shown = append(shown, strings.TrimSpace(fmt.Sprintf("%s %.2f %s", r.Target, score, r.PassedOver)))
	}
	return strings.Join(shown, ", ")
}

// addPrompt reads turns=NAME:SIZE,SIZE, the sizes of a conversation's prompts up to this one. Its end is a
// breakpoint, unless "long" or "unmarked" follows. It also reads cached=, maywait= and "augmented".
func addPrompt(op *quota.Op, fields map[string]string) {
	r := op.Request
	if cached, ok := fields["cached"]; ok {
		r.CachedInputTokens = new(must(strconv.ParseInt(cached, 10, 64)))
	}
	if wait, ok := fields["maywait"]; ok {
		op.MayWait = parseMillis(wait)
	}
	name, sizes, ok := strings.Cut(fields["turns"], ":")
	if !ok {
		return
	}
	r.Prompt = promptOf(name, strings.Split(sizes, ","))
	last := &r.Prompt.Prefixes[len(r.Prompt.Prefixes)-1]
	if _, long := fields["long"]; long {
		last.Kind = promptcache.LongBreakpoint
	}
	if _, unmarked := fields["unmarked"]; unmarked {
		last.Kind = promptcache.End
	}
	r.Bounds = cmp.Or(r.Bounds, new(billing.Bounds))
	r.Bounds.Units, r.Bounds.Service.Region = []billing.Unit{billing.CacheWrite}, "global"
	_, r.Prompt.Augmented = fields["augmented"]
	r.InputTokens, r.Gateway = new(last.Tokens), &quota.GatewayRequest{}
}

func promptOf(name string, sizes []string) *promptcache.Prompt {
	prompt := &promptcache.Prompt{Conversation: xxhash.Sum64String(name), Ongoing: len(sizes) > 1}
	for _, size := range sizes {
		prefix := promptcache.Prefix{Hash: xxhash.Sum64String(name + size), Tokens: must(strconv.ParseInt(size, 10, 64))}
		prompt.Prefixes = append(prompt.Prefixes, prefix)
	}
	prompt.Prefixes[len(sizes)-1].Kind = promptcache.Breakpoint
	return prompt
}

// showCache says what was expected of a call's cache hit and, once it is settled, how that turned out.
func (h *harness) showCache(id string) string {
	r := h.Reservation(id).Reservation
	shown := fmt.Sprintf("%d of %d", r.Estimate.CachedInputTokens, r.Estimate.InputTokens)
	if r.Estimate.ExtendCache {
		shown += " 1h"
	}
	if r.Usage != nil {
		outcomes := [...]string{"unpredicted", "right_warm", "wrong_warm", "right_cold", "wrong_cold"}
		shown += " " + outcomes[r.Usage.Prediction]
	}
	if r.Usage != nil && r.Usage.RewrittenTokens > 0 {
		shown += fmt.Sprint(" rewrote=", r.Usage.RewrittenTokens)
	}
	return shown
}

// showCarried says what the preview of the last policy said of a pool's or a profile's budgets. A question mark
// follows a source that was guessed.
func (h *harness) showCarried(owner string) string {
	var shown []string
	for _, c := range h.previewed {
		if c.Pool+c.Profile != owner {
			continue
		}
		text := fmt.Sprintf("%s spent=$%s left=$%s", c.Kind, c.Spent, c.Left())
		if c.After == nil {
			text = fmt.Sprintf("%s removed", c.Kind)
		}
		for _, from := range c.From {
			text += fmt.Sprintf(" %s:%s%s", from.Kind, from.Name, map[bool]string{true: "?"}[from.Guessed])
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, ", ")
}
