package main

import "testing"

func TestCheckDiffAndExplainShowWhatARouteMatches(t *testing.T) {
	const before = `
targets:
  claude: {provider: anthropic, match: ["claude-*"], limits: {rpm: 10}}
  spare: {provider: anthropic, model: claude-sonnet-4-6, limits: {rpm: 10}}
agents: {coder: {routes: [claude]}, other: {}}
`
	after := writeFile(t, before+`routes: {sonnet: {match: ["claude-sonnet-*"], tiers: [[claude], [spare]]}}`)
	n := startSeededNode(t)
	wantText(t, n.prints("policy", "check", after), "with 0 warnings",
		"sonnet claude-sonnet-* claude claude-sonnet-* claude-sonnet-4-6", "sonnet claude-sonnet-* spare claude-sonnet-4-6")

	n.prints("policy", "apply", writeFile(t, before))
	wantText(t, n.prints("policy", "diff", after), "route sonnet now matches claude-sonnet-*, "+
		"ahead of target claude, spare; such calls of agent coder are refused")
	n.prints("policy", "apply", after)
	wantText(t, n.prints("explain", "--agent", "other", "--route", "anthropic/claude-sonnet-5[1m]"),
		"Target claude is asked for the model claude-sonnet-5.", "Target spare is asked for the model claude-sonnet-4-6.")
	wantText(t, n.prints("policy", "diff", writeFile(t, before)), "route sonnet no longer matches claude-sonnet-*")
}
