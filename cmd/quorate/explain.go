package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
)

func (p process) explainCommand() *cobra.Command {
	var req wire.ReserveRequest
	cmd := &cobra.Command{
		Use:     "explain --agent AGENT --route ROUTE",
		Short:   "Show what would become of a call, and why; changes nothing",
		Example: "  quorate explain --agent planner --route smart --input-tokens 1200 --output-tokens 400",
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Agent, "agent", "", "the `name` of the agent that would call")
	flags.StringVar(&req.Route, "route", "", "the route, target or model `name` that it would ask for")
	req.InputTokens = flags.Int64("input-tokens", 0, "the call's input `tokens`")
	cached := flags.Int64("cached-input-tokens", 0, "the input `tokens` that the session's target should have cached")
	flags.Int64Var(&req.OutputTokens, "output-tokens", 0, "the output `tokens` expected")
	ceiling := flags.Int64("max-output-tokens", 0, "the most output `tokens`, if above those expected")
	flags.StringVar((*string)(&req.Priority), "priority", "", "a `priority` below the agent's own: high, normal or low")
	flags.IntVar(&req.MaxTier, "max-tier", 0, "the last `tier` of the route that may be used")
	// As --region it would take QUORATE_REGION, which says where a node on this host is.
	flags.StringVar(&req.Region, "target-region", "", "only targets in this `region`")
	flags.StringVar(&req.Run, "run", "", "the `run` whose limits apply")
	flags.StringVar(&req.Session, "session", "", "the `session`, which prefers the target that it last had")
	flags.StringVar(&req.Format, "format", "", "as a call through the gateway in this `format`: openai, anthropic or gemini")
	flags.BoolVar(&req.Pin, "pin", false, "let the session take no other target")

	return p.operator(cmd, func(ctx context.Context, op operation) error {
		if req.Agent == "" || req.Route == "" {
			return misuse(cmd, errors.New("say who would call what, with --agent and --route"))
		}
		if flags.Changed("max-output-tokens") {
			req.MaxOutputTokens = ceiling
		}
		if flags.Changed("cached-input-tokens") {
			req.CachedInputTokens = cached
		}
		req.Priority = wire.Priority(strings.ToLower(string(req.Priority)))
		explanation, err := op.client.Explain(ctx, req)
		if err != nil {
			return err
		}
		return show(op.out, explanation, explanationText)
	})
}
