package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/cli"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/quota"
)

// otherAgents replaces an empty agent name. Nodes withhold other agents' names from a caller with an agent's key.
const otherAgents = "(others)"

func explainCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain --agent AGENT --route ROUTE",
		Short: "Show what would become of a call, and why; changes nothing",
		Long: `Show which target a call would get, or which limit holds it back, who holds that limit and who is ahead.
It changes nothing, and succeeds even if the call would find no room.`,
		Example: "  quorate explain --agent planner --route smart --input-tokens 1200\n" +
			"  quorate explain --agent coder --api messages --request body.json",
	}
	var req wire.ExplainRequest
	f := cmd.Flags()
	f.StringVar(&req.Agent, "agent", "", "the `agent` that would call")
	f.StringVar(&req.Route, "route", "", "the `route`, target or model")
	req.InputTokens = f.Int64("input-tokens", 0, "the input `tokens`")
	cached := f.Int64("cached-input-tokens", 0, "the input `tokens` that should be cached")
	f.Int64Var(&req.OutputTokens, "output-tokens", 0, "the output `tokens` expected")
	maxOutput := f.Int64("max-output-tokens", 0, "the most output `tokens`")
	priority := f.String("priority", "", "a `priority` below the agent's own")
	f.IntVar(&req.MaxTier, "max-tier", 0, "the last `tier` to use")
	// This flag is not called --region, because it would then read QUORATE_REGION, which is set for the local node.
	f.StringVar(&req.Region, "target-region", "", "only targets in this `region`")
	f.StringVar(&req.Run, "run", "", "the `run` whose limits apply")
	cli.LabelFlag(cmd, &req.Labels, "a `LABEL=NAME` that the call would carry")
	f.StringVar(&req.Session, "session", "", "the `session`, which prefers its last target")
	addGatewayFlags(cmd, &req)
	f.BoolVar(&req.Pin, "pin", false, "let the session take no other target")
	f.StringVar(&req.Model, "model", "", "the `model`, on a target that serves many")
	f.StringVar(&req.ServiceTier, "service-tier", "", "the service `tier`, such as batch or priority")
	cli.DollarsFlag(cmd, &req.USD, "usd", "the call's stated cost in `dollars`")
	f.Func("bounds", "what else the call may incur, as the API's `JSON`", func(text string) error {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		return decoder.Decode(&req.Bounds)
	})
	return cli.WithResult(env, cmd, explainText, func(ctx context.Context, inv cli.Invocation) (wire.Explanation, error) {
		if req.Agent == "" || req.Route == "" && req.Request == nil {
			return wire.Explanation{}, cli.UsageError(cmd, "say who would call what, with --agent and --route")
		}
		req.MaxOutputTokens = cli.IfGiven(cmd, "max-output-tokens", maxOutput)
		req.CachedInputTokens = cli.IfGiven(cmd, "cached-input-tokens", cached)
		req.Priority = wire.Priority(strings.ToLower(*priority))
		req.API = cmp.Or(req.API, string(reach.MainAPI(quota.Format(req.Format))))
		return inv.Client.ExplainCall(ctx, req)
	})
}

// maxRequestBytes is the most that a node reads of a request to explain.
const maxRequestBytes = 8 << 20

// addGatewayFlags adds the flags that describe a call through the gateway.
func addGatewayFlags(cmd *cobra.Command, req *wire.ExplainRequest) {
	f := cmd.Flags()
	f.StringVar(&req.Format, "format", "", "the gateway's `format`: openai, anthropic or gemini")
	f.StringVar(&req.API, "api", "", "the gateway's `API`: messages, chat, responses or gemini")
	f.Func("request", "a `file` with the body that the caller would send in that API", func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		req.Request, err = io.ReadAll(io.LimitReader(file, maxRequestBytes))
		if err == nil && !json.Valid(req.Request) {
			return fmt.Errorf("the file must hold JSON, of less than %d MiB", maxRequestBytes>>20)
		}
		return err
	})
}

var standingTexts = map[wire.Standing]string{
	wire.Guaranteed: "within its guarantee",
	wire.Allowed:    "within its allowance",
	wire.Borrowing:  "beyond its allowance, so it gets what others leave",
}

func explainText(e wire.Explanation) string {
	var summary human.Table
	if e.Refusal == nil {
		summary.Add("Verdict", "granted now, on "+e.Target)
	} else {
		summary.Add("Verdict", "not granted now: "+string(e.Refusal.Code))
		summary.Add("Because", e.Refusal.Detail)
		summary.Add("Expected wait", waitText(e.ExpectedWaitMillis))
	}
	summary.Add("Profile", fmt.Sprintf("%s, at %s priority, %s", e.Profile, e.Priority, standingTexts[e.Standing]))
	blocks := []string{summary.String(), scoresText(e.Candidates), reachText(e), cachesText(e.Candidates)}
	for _, c := range e.Candidates {
		blocks = append(blocks, candidateText(c, e.At))
	}
	return human.Paragraphs(blocks...)
}

// scoresText shows why each target was chosen or passed over. Scores and their four parts run from 0 to 1.
func scoresText(candidates []wire.Candidate) string {
	table := human.NewTable("TARGET", ">TIER", ">SCORE", ">TOKENS", ">REQUESTS", ">COST", ">LATENCY", "FILLING", "CHOICE")
	for _, c := range candidates {
		scores := make([]string, 5)
		if c.Score != nil && c.Parts != nil {
			for i, score := range []float64{*c.Score, c.Parts.Tokens, c.Parts.Requests, c.Parts.Cost, c.Parts.Latency} {
				scores[i] = fmt.Sprintf("%.3f", score)
			}
		}
		choice := []string{human.UnlessZero(c.Filling, human.YesNo), cmp.Or(c.Why, string(c.PassedOver), "Chosen.")}
		table.Add(slices.Concat([]string{c.Target, human.Count(c.Tier)}, scores, choice)...)
	}
	return table.String()
}

// reachText names the model and the API that each target would be sent, and the targets that some callers cannot reach.
func reachText(e wire.Explanation) (text string) {
	for _, c := range e.Candidates {
		if c.Model != "" && c.Model != c.Target {
			text += human.Linef("Target %s is asked for the model %s.", c.Target, c.Model)
		}
		if c.TranslatedTo != "" {
			text += human.Linef("For target %s, the call is translated to the %s API.", c.Target, c.TranslatedTo)
		}
	}
	for _, warning := range e.Warnings {
		text += human.Linef("Warning: %s.", warning)
	}
	return text
}

// cachesText lists each target's expected prompt-cache reads and recent statistics. It is "" if there are none.
func cachesText(candidates []wire.Candidate) string {
	usesCache := func(c wire.Candidate) bool { return c.Cache != nil || c.CachedInputTokens > 0 }
	if !slices.ContainsFunc(candidates, usesCache) {
		return ""
	}
	table := human.NewTable("PROMPT CACHE OF", ">THIS CALL READS", ">HIT RATE, 15 MIN", ">PREDICTED RIGHT", ">REWRITTEN")
	var hints string
	for _, c := range candidates {
		cells := []string{c.Target, human.Count(c.CachedInputTokens)}
		if c.Cache != nil {
			figures := c.Cache.CacheFigures
			cells = append(cells, human.Percent(figures.HitRate), human.RightPredictions(figures), rewrittenText(figures))
			hints += human.IfSet(c.Cache.Hint, hintText)
		}
		table.Add(cells...)
	}
	return table.String() + hints
}

func waitText(millis int64) string {
	if millis == 0 {
		return "waiting cannot help"
	}
	return "about " + human.Millis(millis)
}

func candidateText(c wire.Candidate, now time.Time) string {
	switch {
	case c.Halt != nil:
		return human.Linef("Target %s is stopped, because %s: %s.", c.Target, causeText(*c.Halt), nextText(*c.Halt, now))
	case c.Fits && len(c.Limits) == 0:
		return human.Linef("Target %s has no limits.", c.Target)
	case c.Binding == nil:
		return ""
	}
	limit := fmt.Sprintf("%s of %s", c.Binding.Limit, ownerText(*c.Binding))
	heading := human.Linef("Target %s has room. Its tightest limit is %s.", c.Target, limit)
	if !c.Fits {
		heading = human.Linef("Target %s is held back by %s: %s.", c.Target, limit, waitText(c.ExpectedWaitMillis))
	}
	unit := c.Binding.Unit
	amountHeading := ">" + strings.ToUpper(string(unit))
	holders := human.NewTable("HELD BY", ">CALLS", amountHeading)
	for _, h := range c.Holders {
		holders.Add(cmp.Or(h.Agent, otherAgents), human.Count(h.Calls), human.Number(h.Amount, unit))
	}
	ahead := human.NewTable("AHEAD", "PRIORITY", ">CALLS", amountHeading)
	for _, w := range c.Ahead {
		ahead.Add(cmp.Or(w.Profile, otherAgents), string(w.Priority), human.Count(w.Calls), human.Number(w.Amount, unit))
	}
	return human.Paragraphs(heading+indent(needsTable(c.Limits)), indent(holders), indent(ahead))
}

// needsTable lists what the call needs of each limit. ROOM excludes what is reserved for other agents and for calls of
// critical priority.
func needsTable(needs []wire.Need) *human.Table {
	table := human.NewTable("POOL", "LIMIT", ">NEEDS", ">ROOM", ">OF", ">KEPT FOR OTHERS", ">CRITICAL ONLY", "FITS")
	for _, n := range needs {
		amount := func(number json.Number) string { return human.Number(number, n.Unit) }
		ifAny := func(number json.Number) string {
			if number == "0" {
				return ""
			}
			return amount(number)
		}
		table.Add(ownerText(n), n.Limit, amount(n.Needs), amount(n.Room), amount(n.Of),
			ifAny(n.KeptForOthers), ifAny(n.CriticalReserve), fitText(n))
	}
	return table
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
		return "in " + human.Millis(n.WaitMillis)
	default:
		return "when other calls end"
	}
}

func indent(table *human.Table) (text string) {
	for line := range strings.Lines(table.String()) {
		text += "  " + line
	}
	return text
}
