package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/quota"
)

var causeTexts = map[wire.Cause]string{
	wire.ProviderWait: "the provider asked for a wait",
	wire.DailyQuota:   "the daily quota is spent",
	wire.BreakerOpen:  "the breaker is open",
	wire.BadKey:       "the key is refused",
	wire.NoCredit:     "the account has no credit",
}

// healthText returns a paragraph for each kind of news, and none if all is as the policy says.
func healthText(t wire.Targets) (parts []string) {
	if len(t.Pauses) > 0 {
		parts = append(parts, pausesText(t.Pauses, t.At))
	}
	halts := human.NewTable("STOPPED TARGET", "POOL", "BECAUSE", "NEXT")
	halted := false
	for _, target := range t.Targets {
		for _, halt := range target.Halts {
			halts.Add(target.Name, halt.Pool, causeText(halt), nextText(halt, t.At))
			halted = true
		}
	}
	if halted {
		parts = append(parts, halts.String())
	}

	adaptive := human.NewTable("ADAPTIVE POOL", ">SLOTS NOW", ">AT MOST")
	var lowered []string
	for _, limit := range t.Limits {
		if limit.Key != "" {
			limit.Pool += " (for key " + limit.Key + ")"
		}
		if limit.Limit == string(quota.Concurrency) {
			adaptive.Add(limit.Pool, human.Count(limit.Enforced), human.Count(limit.Configured))
		} else {
			lowered = append(lowered, loweredText(limit))
		}
	}
	if len(lowered) < len(t.Limits) {
		parts = append(parts, adaptive.String())
	}
	if len(lowered) > 0 {
		parts = append(parts, strings.Join(lowered, ""))
	}
	return parts
}

func causeText(halt wire.Halt) string {
	text := cmp.Or(causeTexts[halt.Cause], string(halt.Cause))
	if halt.Only != "" {
		text += " only for the " + string(halt.Only) + " that keep failing"
	}
	if halt.Key != "" {
		text += " as key " + halt.Key + " alone reports"
	}
	if halt.Model != "" {
		text += " (model " + halt.Model + ")"
	}
	return text
}

func nextText(halt wire.Halt, now time.Time) string {
	left := halt.Until.Sub(now)
	switch {
	case halt.State == wire.Probing:
		return "a probe is under way"
	case halt.Cause == wire.ProviderWait:
		return "resumes in " + human.Duration(max(0, left))
	case left > 0:
		return "a probe in " + human.Duration(left)
	default:
		return "the next call is a probe"
	}
}

func loweredText(l wire.MovedLimit) string {
	return human.Safe(fmt.Sprintf("Warning: the provider reports a lower %s for pool %s than the policy, so %s is enforced instead of %s.",
		l.Limit, l.Pool, human.Count(l.Enforced), human.Count(l.Configured))) +
		"\n  Lower it in the policy and run \"quorate policy apply\", or ask the provider for more.\n"
}
