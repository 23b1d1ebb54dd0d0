package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func usageText(query client.UsageQuery, usage wire.UsageReport) string {
	kept := fmt.Sprintf("Days are in UTC. Usage is kept for %s, and by run for %s.\n",
		human.Plural(usage.Retention.Days, "day"), human.Plural(usage.Retention.RunDays, "day"))
	span := fmt.Sprintf("from %s to %s", cmp.Or(query.From, "the oldest day kept"), cmp.Or(query.To, "today"))
	if len(usage.Rows) == 0 {
		return "No settled call matches, " + span + ".\n" + kept
	}
	var headings []string
	for _, dimension := range query.By {
		headings = append(headings, strings.ToUpper(string(dimension)))
	}
	table := human.NewTable(append(headings, ">CALLS", ">FAILED", ">ASSUMED", ">UNPRICED", ">INPUT", ">CACHE READS",
		">CACHE WRITES", ">OUTPUT", ">COST", ">HIT RATE", ">PREDICTED RIGHT", ">REWRITTEN")...)
	for _, row := range usage.Rows {
		var names []string
		for _, dimension := range query.By {
			name := nameIn(row, dimension)
			if name == "" && row.Folded && dimension != wire.ByRun {
				name = "(others)"
			}
			names = append(names, cmp.Or(name, "(none)"))
		}
		table.Add(append(names, totalsCells(row.UsageTotals)...)...)
	}
	table.Add(slices.Concat([]string{"TOTAL"}, make([]string, len(query.By)-1), totalsCells(usage.Total))...)
	text := table.String()
	for _, hint := range usage.CacheHints {
		text += "\n" + hintText(hint)
	}
	return text + "\nCalls settled " + span + ".\n" + kept
}

func totalsCells(t wire.UsageTotals) []string {
	count := human.Count[int64]
	return []string{
		count(t.Calls), unlessZero(t.Failed, count), unlessZero(t.Assumed, count), unlessZero(t.Unpriced, count), count(t.InputTokens),
		unlessZero(t.CachedInputTokens, count), unlessZero(t.CacheWriteTokens, count), count(t.OutputTokens), costText(t.Cost),
		unlessZero(t.HitRate, human.Percent), human.RightPredictions(t.CacheFigures), rewrittenText(t.CacheFigures),
	}
}

// rewrittenText gives the tokens, and their part of the uncached input.
func rewrittenText(f wire.CacheFigures) string {
	if f.RewrittenTokens == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", human.Count(f.RewrittenTokens), human.Percent(f.RewriteShare))
}

func hintText(hint wire.CacheHint) string {
	return human.Safe(fmt.Sprintf("Hint for target %s: %s", hint.Target, hint.Text)) + "\n"
}

// costText has four decimals always, so that a column's points line up.
func costText(cost wire.USD) string {
	const step = wire.Dollar / 10_000
	cost += step / 2
	return fmt.Sprintf("$%s.%04d", human.Count(cost/wire.Dollar), cost%wire.Dollar/step)
}

func nameIn(row wire.UsageRow, dimension wire.Dimension) string {
	switch dimension {
	case wire.ByDay:
		return row.Day
	case wire.ByAgent:
		return row.Agent
	case wire.ByTarget:
		return row.Target
	default:
		return row.Run
	}
}

// writeUsageCSV writes no total, which would double the sum of each column.
func writeUsageCSV(to io.Writer, by []wire.Dimension, rows []wire.UsageRow) error {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	rate := func(part float64) string { return strconv.FormatFloat(part, 'f', 4, 64) }
	var headings []string
	for _, dimension := range by {
		headings = append(headings, string(dimension))
	}
	records := [][]string{append(headings,
		"calls", "failed", "assumed", "unpriced", "input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "cost_usd",
		"cache_hit_rate", "predictions", "right_predictions", "rewritten_tokens", "rewrite_share")}
	for _, row := range rows {
		var record []string
		for _, dimension := range by {
			record = append(record, spreadsheetText(nameIn(row, dimension)))
		}
		for _, n := range []int64{row.Calls, row.Failed, row.Assumed, row.Unpriced, row.InputTokens, row.CachedInputTokens, row.CacheWriteTokens, row.OutputTokens} {
			record = append(record, count(n))
		}
		records = append(records, append(record, row.Cost.String(), rate(row.HitRate),
			count(row.Predictions), count(row.RightPredictions), count(row.RewrittenTokens), rate(row.RewriteShare)))
	}
	return csv.NewWriter(to).WriteAll(records)
}

// spreadsheetText puts an apostrophe wherever a cell could begin with a formula: at the start, and
// after a semicolon, which ends a cell in many locales. Safe has spelled out a tab or a CR by then.
func spreadsheetText(name string) string {
	cells := strings.Split(human.Safe(name), ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@＝＋－＠") == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}
