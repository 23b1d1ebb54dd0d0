package replay

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/provider/mock/agentload"
)

// Describe says what a run will do.
func Describe(out io.Writer, config Config, fleet agentload.Fleet) {
	source := "generated"
	if config.Trace != "" {
		source = "recorded"
	}
	fmt.Fprintf(out,
		"%d sessions at once, of %d %s ones with prompts up to %d tokens and think times up to %v; seed %d\n",
		config.Sessions, len(fleet.Sessions), source, config.MaxPrompt, config.MaxThink, config.Seed)
	fmt.Fprintf(out, "%d x %d input tokens a minute, cache_ttl %s, %g%% evicted early; %v after %v of warm-up\n\n",
		config.Accounts, config.InputTPM, config.CacheTTL, 100*config.EvictEarly, config.Duration, config.WarmUp)
}

type result = agentload.Result

// figures are the rows of a table.
var figures = []struct {
	name string
	of   func(result) string
}{
	{"Calls a minute", func(r result) string { return fmt.Sprintf("%.1f", r.CallsPerMinute()) }},
	{"429s from the provider", func(r result) string { return fmt.Sprint(r.Refused) }},
	{"  as a share of calls", func(r result) string { return fmt.Sprintf("%.2f%%", 100*r.RefusedShare()) }},
	{"Quota used", func(r result) string { return percent(r.QuotaUsed()) }},
	{"Input read from the cache", func(r result) string { return percent(r.HitRate()) }},
	{"Used quota spent on rewrites", func(r result) string { return percent(r.RewriteShare()) }},
	{"Money a call", func(r result) string { return fmt.Sprintf("$%.4f", r.DollarsPerCall()) }},
	{"Wait of warm calls, p50", func(r result) string { return wait(r.WarmWaits, 50) }},
	{"Wait of warm calls, p99", func(r result) string { return wait(r.WarmWaits, 99) }},
	{"Longest wait of a cold call", func(r result) string { return wait(r.ColdWaits, 100) }},
}

// Print writes the table.
func (c Comparison) Print(out io.Writer) {
	const layout = "%-32s %14s %14s\n"
	fmt.Fprintf(out, layout, "", "Plain retries", "With Quorate")
	for _, figure := range figures {
		fmt.Fprintf(out, layout, figure.name, figure.of(c.Plain), figure.of(c.Quorate))
	}
	fmt.Fprintf(out, "\nWith Quorate the sessions made %.2f times the calls.\n", c.Ratio())
	failures := c.Quorate.Failures
	if len(failures) > 0 {
		var counts []string
		for _, cause := range slices.Sorted(maps.Keys(failures)) {
			counts = append(counts, fmt.Sprintf("%d after %s", failures[cause], cause))
		}
		fmt.Fprintf(out, "They sent a call to it again: %s.\n", strings.Join(counts, ", "))
	}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func wait(waits []time.Duration, percent int) string {
	d := agentload.Percentile(waits, percent)
	switch {
	case len(waits) == 0:
		return "no such call"
	case d < 2*time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f min", d.Minutes())
}
