package demo

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func introduction(load []job) string {
	table := human.NewTable("  Agent", "Priority", ">Calls", "Sends")
	for _, a := range agents {
		table.Add("  "+a.name, string(a.priority), human.Count(callsOf(a, load)), fmt.Sprintf("%d every %v", a.burst, a.every))
	}
	return fmt.Sprintf("Four agents share one account at a mock provider. It allows %s tokens and\n"+
		"%d requests a minute, and %d calls at once. Beyond that it answers 429.\n\n%s",
		human.Count(limits.TPM), limits.RPM, limits.Concurrency, table)
}

func comparison(plain, shared result) string {
	table := human.NewTable("", ">Plain retries", ">With Quorate")
	row := func(name string, cell func(result) string) { table.Add(name, cell(plain), cell(shared)) }
	row("429s from the provider", func(r result) string { return human.Count(r.stats.Refused) })
	row("Failed calls", func(r result) string {
		total := r.total()
		return fmt.Sprintf("%d of %d", total.failed, total.arrived)
	})
	row("Token quota used", func(r result) string { return fmt.Sprintf("%.0f%%", 100*r.quotaUsed()) })
	row("Time until the last call ended", func(r result) string { return brief(r.elapsed) })
	table.Add("Wait for a call, median / longest")
	for _, a := range agents {
		row(fmt.Sprintf("  %-8s  %s", a.priority, a.name), func(r result) string {
			waits := slices.Sorted(slices.Values(r.tallies[a].waits))
			return fmt.Sprintf("%7s / %5s", brief(waits[len(waits)/2]), brief(waits[len(waits)-1]))
		})
	}
	return table.String()
}

func (r result) total() (sum tally) {
	for _, t := range r.tallies {
		sum.arrived += t.arrived
		sum.done += t.done
		sum.failed += t.failed
	}
	return sum
}

// quotaUsed is what the provider charged, as a part of the most that it could have: a full bucket,
// and its refill while the round ran.
func (r result) quotaUsed() float64 {
	return float64(r.stats.Tokens) / (float64(limits.TPM) * (1 + r.elapsed.Minutes()))
}

// brief keeps the tenths of a second that tell two rounds apart.
func brief(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%dms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1fs", d.Seconds())
}
