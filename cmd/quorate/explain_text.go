package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// otherAgents stands for those whose names an agent's key is not shown.
const otherAgents = "(others)"

var standingTexts = map[wire.Standing]string{
	wire.Guaranteed: "within its guarantee",
	wire.Allowed:    "within its allowance",
	wire.Borrowing:  "beyond its allowance, so it gets what others leave",
}

func explanationText(e wire.Explanation) string {
	var summary human.Table
	if e.Refusal == nil {
		summary.Add("Verdict", "granted now, on "+e.Target)
	} else {
		summary.Add("Verdict", "not granted now: "+string(e.Refusal.Code))
		summary.Add("Because", e.Refusal.Detail)
		summary.Add("Expected wait", waitText(e.ExpectedWaitMillis))
	}
	summary.Add("Profile", fmt.Sprintf("%s, at %s priority, %s", e.Profile, e.Priority, standingTexts[e.Standing]))

	parts := []string{summary.String()}
	if len(e.Candidates) > 0 {
		parts = append(parts, ratingsText(e.Candidates))
	}
	if caches := cachesText(e.Candidates); caches != "" {
		parts = append(parts, caches)
	}
	for _, c := range e.Candidates {
		parts = append(parts, candidateText(c, e.At)...)
	}
	return strings.Join(parts, "\n")
}

func ratingsText(candidates []wire.Candidate) string {
	table := human.NewTable("TARGET", ">TIER", ">SCORE", ">TOKENS", ">REQUESTS", ">COST", ">LATENCY", "FILLING", "CHOICE")
	for _, c := range candidates {
		scores := make([]string, 5)
		if p := c.Parts; p != nil && c.Score != nil {
			for i, score := range []float64{*c.Score, p.Tokens, p.Requests, p.Cost, p.Latency} {
				scores[i] = fmt.Sprintf("%.3f", score)
			}
		}
		choice := cmp.Or(c.Why, string(c.PassedOver), "Chosen.")
		table.Add(slices.Concat([]string{c.Target, human.Count(c.Tier)}, scores, []string{unlessZero(c.Filling, yesOrNo), choice})...)
	}
	return table.String()
}

// cachesText gives what this call is expected to find cached, and each target's recent figures.
// It is empty if there is neither.
func cachesText(candidates []wire.Candidate) string {
	table := human.NewTable("PROMPT CACHE OF", ">THIS CALL READS", ">HIT RATE, 15 MIN", ">PREDICTED RIGHT", ">REWRITTEN")
	var hints string
	used := false
	for _, c := range candidates {
		used = used || c.Cache != nil || c.CachedInputTokens > 0
		cells := []string{c.Target, human.Count(c.CachedInputTokens)}
		if cache := c.Cache; cache != nil {
			figures := cache.CacheFigures
			cells = append(cells, human.Percent(figures.HitRate), human.RightPredictions(figures), rewrittenText(figures))
			hints += ifSet(cache.Hint, hintText)
		}
		table.Add(cells...)
	}
	if !used {
		return ""
	}
	return table.String() + hints
}

func waitText(millis int64) string {
	if millis == 0 {
		return "waiting cannot help"
	}
	return "about " + millisText(millis)
}

func candidateText(c wire.Candidate, now time.Time) []string {
	switch {
	case c.Halt != nil:
		return []string{human.Safe(fmt.Sprintf("Target %s is stopped, because %s: %s.", c.Target, causeText(*c.Halt), nextText(*c.Halt, now))) + "\n"}
	case c.Fits && len(c.Limits) == 0:
		return []string{human.Safe(fmt.Sprintf("Target %s has no limits.", c.Target)) + "\n"}
	case c.Binding == nil:
		return nil
	}
	limit := fmt.Sprintf("%s of %s", c.Binding.Limit, ownerText(*c.Binding))
	heading := fmt.Sprintf("Target %s has room. Its tightest limit is %s.", c.Target, limit)
	if !c.Fits {
		heading = fmt.Sprintf("Target %s is held back by %s: %s.", c.Target, limit, waitText(c.ExpectedWaitMillis))
	}
	parts := []string{human.Safe(heading) + "\n" + indent(needsText(c))}

	amountHeading := ">" + strings.ToUpper(string(c.Binding.Unit))
	if len(c.Holders) > 0 {
		table := human.NewTable("HELD BY", ">CALLS", amountHeading)
		for _, h := range c.Holders {
			table.Add(cmp.Or(h.Agent, otherAgents), human.Count(h.Calls), numberText(h.Amount, c.Binding.Unit))
		}
		parts = append(parts, indent(table.String()))
	}
	if len(c.Ahead) > 0 {
		table := human.NewTable("AHEAD", "PRIORITY", ">CALLS", amountHeading)
		for _, w := range c.Ahead {
			table.Add(cmp.Or(w.Profile, otherAgents), string(w.Priority), human.Count(w.Calls), numberText(w.Amount, c.Binding.Unit))
		}
		parts = append(parts, indent(table.String()))
	}
	return parts
}

func needsText(c wire.Candidate) string {
	table := human.NewTable("POOL", "LIMIT", ">NEEDS", ">ROOM", ">OF", ">KEPT FOR OTHERS", ">CRITICAL ONLY", "FITS")
	for _, n := range c.Limits {
		amount := func(number json.Number) string { return numberText(number, n.Unit) }
		ifAny := func(number json.Number) string {
			if number == "0" {
				return ""
			}
			return amount(number)
		}
		table.Add(ownerText(n), n.Limit, amount(n.Needs), amount(n.Room), amount(n.Of), ifAny(n.KeptForOthers), ifAny(n.CriticalReserve), fitText(n))
	}
	return table.String()
}

func ownerText(n wire.Need) string {
	if n.BurstOf != "" {
		return fmt.Sprintf("%s (burst of %s)", n.Pool, n.BurstOf)
	}
	return n.Pool
}

func fitText(n wire.Need) string {
	switch {
	case !n.Short:
		return "now"
	case n.Hopeless:
		return "never"
	case n.WaitMillis > 0:
		return "in " + millisText(n.WaitMillis)
	default:
		return "when other calls end"
	}
}

func numberText(number json.Number, unit wire.Unit) string {
	var dollars wire.USD
	if unit == wire.UnitUSD && dollars.UnmarshalJSON([]byte(number)) == nil {
		return human.Dollars(dollars)
	}
	if count, err := number.Int64(); err == nil {
		return human.Count(count)
	}
	return number.String()
}

func indent(text string) string {
	return "  " + strings.Join(slices.Collect(strings.Lines(text)), "  ")
}
