package policycmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/cli"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/quota"
)

func checkCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check FILE",
		Short:   "Show what a policy file would enforce; needs no cluster",
		Long:    "Show what a file would enforce. It needs no cluster, and fails on errors but not on warnings.",
		Example: "  quorate policy check quorate.yaml",
		Args:    oneFile,
	}
	cmd.Flags().StringSlice("addr", nil, "ignored, so that a script may give every command the same `URLs`")
	out := cli.NewOutput(env, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		parser := policy.Parser{Now: time.Now()}
		file, err := Load(env, args[0], parser.Parse)
		if err != nil {
			return out.Fail(err)
		}
		p := file.Policy
		result := checkResult{
			Timezone: zoneText(p.Zone), Pools: convert.Map(p.Pools, checkedPoolOf),
			Prices: pricesOf(parser.PriceList(), p.Targets), Shares: sharesOf(p.Profiles),
			Budgets: convert.Map(p.Budgets, checkedBudgetOf), Alerts: convert.Map(p.Alerts, checkedAlertOf),
			Identity: checkedIdentityOf(p.Identity), Matches: matchesOf(p), Warnings: notesOf(file.Warnings),
		}
		return out.Print(result, checkText(file, result.Prices))
	}
	return cmd
}

type checkResult struct {
	Timezone string            `json:"timezone"`
	Pools    []checkedPool     `json:"pools"`
	Prices   []checkedPrice    `json:"prices"`
	Matches  []checkedMatch    `json:"route_matches,omitempty"`
	Shares   []checkedShare    `json:"shares"`
	Budgets  []checkedBudget   `json:"budgets"`
	Alerts   []checkedAlert    `json:"alerts"`
	Identity *checkedIdentity  `json:"identity,omitempty"`
	Warnings []wire.PolicyNote `json:"warnings"`
}

type checkedPool struct {
	Name     string                      `json:"name"`
	Parent   string                      `json:"parent,omitempty"`
	Rules    string                      `json:"rules"`
	Timezone string                      `json:"timezone"`
	Limits   map[quota.Kind]checkedLimit `json:"limits"`
	Queue    checkedQueue                `json:"queue"`
	Adaptive *checkedAdaptive            `json:"adaptive_concurrency,omitempty"`
}

type checkedLimit struct {
	Meter  quota.Meter `json:"meter"`
	Limit  json.Number `json:"limit"`
	Stated json.Number `json:"stated"`
	// Critical is the part of Limit that is reserved for calls of critical priority.
	Critical json.Number `json:"critical_reserve"`
}

type checkedQueue struct {
	Max  int `json:"max"`
	High int `json:"high"`
	Low  int `json:"low"`
}

type checkedAdaptive struct {
	Min           int64        `json:"min"`
	Initial       int64        `json:"initial"`
	LatencyTarget quota.Millis `json:"latency_target_ms"`
}

type checkedShare struct {
	Agent      string     `json:"agent"`
	Pool       string     `json:"pool"`
	Limit      quota.Kind `json:"limit"`
	Guaranteed int64      `json:"guaranteed"`
	Lendable   int64      `json:"lendable"`
	Burst      *int64     `json:"burst,omitempty"`
}

func checkedPoolOf(pool quota.Pool) checkedPool {
	limits := map[quota.Kind]checkedLimit{}
	for _, l := range pool.Limits {
		number := func(amount int64) json.Number { return jsonAmount(l.Kind, amount) }
		limits[l.Kind] = checkedLimit{l.Meter, number(l.Amount), number(l.Stated), number(l.Critical)}
	}
	return checkedPool{
		Name: pool.Name, Parent: pool.Parent, Rules: pool.Rules.Name, Timezone: pool.Zone, Limits: limits,
		Queue: checkedQueue(pool.Queue), Adaptive: (*checkedAdaptive)(pool.Adaptive),
	}
}

func jsonAmount(kind quota.Kind, amount int64) json.Number {
	if kind.Resource() == quota.Spend {
		return json.Number(quota.Money(amount).String())
	}
	return json.Number(strconv.FormatInt(amount, 10))
}

func sharesOf(profiles []quota.Profile) []checkedShare {
	shares := []checkedShare{}
	for _, profile := range profiles {
		for _, s := range profile.Shares {
			shares = append(shares, checkedShare{profile.Name, s.Pool, s.Kind, s.Guaranteed, s.Lendable, s.Burst})
		}
	}
	return shares
}

func checkText(file *policy.File, prices []checkedPrice) string {
	p := file.Policy
	verdict := warningsText(file.Name, notesOf(file.Warnings)) +
		human.Linef("The policy is valid, with %s.", human.Plural(len(file.Warnings), "warning"))
	reportZone := ""
	if p.Zone != "" {
		reportZone = human.Linef("Reports count days and months in %s.", p.Zone)
	}
	return human.Paragraphs(limitsText(p.Pools), rulesText(p.Pools), targetsText(p.Targets), pricesText(prices),
		upstreamsText(p.Targets), cloudsText(p.Targets), routesText(p.Routes), matchesText(matchesOf(p)),
		agentsText(p.Profiles), sharesText(p), namedBudgetsText(p.Budgets), alertsText(p.Alerts),
		identityText(p.Identity), reportZone, verdict)
}

func limitsText(pools []quota.Pool) string {
	table := human.NewTable("POOL", "LIMIT", ">STATED", ">ENFORCED", ">CRITICAL ONLY", "METER")
	for _, pool := range pools {
		if len(pool.Limits) == 0 {
			table.Add(pool.Name, "none")
		}
		for _, l := range pool.Limits {
			amount := human.Amount(l.Kind.Resource() == quota.Spend)
			table.Add(pool.Name, string(l.Kind), amount(l.Stated), amount(l.Amount), human.UnlessZero(l.Critical, amount),
				meterText(pool, l))
		}
	}
	return table.String()
}

func meterText(pool quota.Pool, limit quota.Limit) string {
	switch meter := limit.Meter; {
	case limit.Kind == quota.USD:
		return "never resets"
	case meter == quota.MeterCalendar:
		return fmt.Sprintf("%s, %s", meter, pool.Zone)
	case meter == quota.MeterSlots && pool.Adaptive != nil:
		return fmt.Sprintf("%s, adaptive: first %d, at least %d, growing on calls within %s",
			meter, pool.Adaptive.Initial, pool.Adaptive.Min, human.Millis(pool.Adaptive.LatencyTarget))
	default:
		return string(meter)
	}
}

func rulesText(pools []quota.Pool) string {
	table := human.NewTable("POOL", "PARENT", "RULES", "TOKEN LIMITS COUNT", "UNUSED ESTIMATE", ">SLACK", ">QUEUE",
		"PRESSURE")
	for _, pool := range pools {
		unused := "is kept"
		if pool.Rules.Refund {
			unused = "returns"
		}
		table.Add(pool.Name, pool.Parent, pool.Rules.Name, countingText(pool.Rules), unused, human.Millis(pool.Slack),
			human.Count(pool.Queue.Max), fmt.Sprintf("on at %d, off at %d", pool.Queue.High, pool.Queue.Low))
	}
	return table.String()
}

func countingText(rules quota.Rules) string {
	input, output := "input", " + output"
	if rules.FreeCacheReads {
		input = "uncached input"
	}
	if rules.InputOnly {
		return input
	}
	if rules.CeilingOnInput {
		return input + output + "; itpm + max output"
	}
	if rules.CountCeiling {
		output = " + max output"
	}
	if rules.OutputWeight != quota.UnitWeight {
		output += fmt.Sprintf(" × %g", weight(rules.OutputWeight))
	}
	return input + output
}

func weight(thousandths int64) float64 { return float64(thousandths) / quota.UnitWeight }

func targetsText(targets []quota.Target) string {
	table := human.NewTable("TARGET", "PROVIDER", "MODEL", "MATCH", "REGION", "POOLS", ">MAX CALL", "CACHE TTL")
	for _, t := range targets {
		table.Add(t.Name, t.Provider, t.Model, strings.Join(t.Match, ", "), t.Region, strings.Join(t.Pools, ", "),
			human.Millis(t.MaxCall), string(t.CacheTTL))
	}
	return table.String()
}

func upstreamsText(targets []quota.Target) string {
	table := human.NewTable("TARGET", "BREAKER OPENS", ">COOLDOWN", "BASE URL", "KEY VARIABLE", "KEY FILE", "DEPLOYMENT",
		"API VERSION")
	for _, t := range targets {
		opens := "never"
		if t.Breaker.Failures > 0 {
			opens = "after " + human.Plural(int(t.Breaker.Failures), "failure")
		}
		u := t.Upstream
		table.Add(t.Name, opens, human.Millis(t.Breaker.Cooldown), u.BaseURL, u.KeyEnv, u.KeyFile, u.Deployment,
			u.APIVersion)
	}
	return table.String()
}

// cloudsText shows where the gateway reaches the targets at a cloud, with the defaults filled in.
func cloudsText(targets []quota.Target) string {
	table := human.NewTable("TARGET", "FORMAT", "LOCATION", "PROJECT", "ENDPOINT", "ADDRESS", "CREDENTIALS")
	for _, t := range targets {
		if c, to := t.Upstream.Cloud, policy.DestinationOf(&t); t.Upstream.IsCloud() {
			table.Add(t.Name, string(t.Upstream.Format), c.Location, c.Project, c.Endpoint, to.BaseURL, to.Secret())
		}
	}
	return table.String()
}

func routesText(routes []quota.Route) string {
	table := human.NewTable("ROUTE", ">TIER", "TARGETS", "WEIGHTS")
	for _, route := range routes {
		w := route.Weights
		for i, tier := range route.Tiers {
			weights := ""
			if len(tier) > 1 {
				weights = fmt.Sprintf("tokens %g, requests %g, cost %g, latency %g",
					weight(w.Tokens), weight(w.Requests), weight(w.Cost), weight(w.Latency))
			}
			table.Add(route.Name, human.Count(i+1), strings.Join(tier, ", "), weights)
		}
	}
	return table.String()
}

func agentsText(profiles []quota.Profile) string {
	table := human.NewTable("AGENT", "PRIORITY", "POOLS", "ROUTES", ">WAITS", ">MAX TIER", "REGION", ">TOKENS/RUN",
		">USD/RUN", "CALIBRATED")
	for _, p := range profiles {
		run := cmp.Or(p.RunLimits, new(quota.RunLimits))
		table.Add(p.Name, string(p.Priority), strings.Join(p.Pools, ", "), cmp.Or(strings.Join(p.Routes, ", "), "all"),
			human.UnlessZero(p.Defaults.Wait, human.Millis), human.UnlessZero(p.Defaults.MaxTier, human.Count),
			p.Defaults.Region, human.IfSet(run.Tokens, human.Count), human.IfSet(run.Spend, human.Dollars),
			human.UnlessZero(p.Calibrate, human.YesNo))
	}
	return cmp.Or(table.String(), "Every agent name is admitted.\n")
}

// sharesText lists the agents' shares of each limit. A last row, "(anyone)", shows the part guaranteed to no agent.
func sharesText(p quota.Policy) string {
	byLimit := map[quota.LimitID][]checkedShare{}
	for _, s := range sharesOf(p.Profiles) {
		id := quota.LimitID{Pool: s.Pool, Kind: s.Limit}
		byLimit[id] = append(byLimit[id], s)
	}
	table := human.NewTable("POOL", "LIMIT", "SHARE OF", ">GUARANTEED", ">LENDS", ">BURST")
	for _, pool := range p.Pools {
		for _, limit := range pool.Limits {
			shares := byLimit[quota.LimitID{Pool: pool.Name, Kind: limit.Kind}]
			rest := limit.Amount
			for _, s := range shares {
				table.Add(pool.Name, string(limit.Kind), s.Agent, human.Count(s.Guaranteed),
					human.UnlessZero(s.Lendable, human.Count), human.IfSet(s.Burst, human.Count))
				rest -= s.Guaranteed
			}
			if len(shares) > 0 {
				table.Add(pool.Name, string(limit.Kind), "(anyone)", human.Count(rest))
			}
		}
	}
	return table.String()
}
