package report

import (
	"context"
	"encoding/csv"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// firstDay is two days before the turn of a month and of a year.
var firstDay = quota.Instant(time.Date(2026, 12, 30, 0, 0, 0, 0, time.UTC).UnixMilli())

func day(n int) quota.Instant { return firstDay.Add(quota.Millis(n) * quota.Day) }

// history makes up its rows as they are read, so that a long one takes no memory.
type history struct {
	days, rowsPerDay int
	// fill sets the fields of a row other than its day. It may fail, or block.
	fill func(row *quota.UsageRow, day, n int) error
	read atomic.Int64
}

func (h *history) Days(from, until quota.Instant) (days []quota.Instant) {
	for n := range h.days {
		if from <= day(n) && day(n) < until {
			days = append(days, day(n))
		}
	}
	return days
}

// Rows reuses its row and the row's items, as the real history may.
func (h *history) Rows(_ context.Context, from, until quota.Instant) iter.Seq2[*quota.UsageRow, error] {
	return func(yield func(*quota.UsageRow, error) bool) {
		row := new(quota.UsageRow)
		for _, date := range h.Days(from, until) {
			for n := range h.rowsPerDay {
				h.read.Add(1)
				*row = quota.UsageRow{Items: row.Items[:0]}
				err := h.fill(row, int(date.Sub(firstDay)/quota.Day), n)
				row.Day = date
				if !yield(row, err) || err != nil {
					return
				}
			}
		}
	}
}

func (h *history) source() *Source { return &Source{History: h, At: day(h.days - 1)} }

// historyOf has the given rows for each day, and equally many on all.
func historyOf(days ...[]quota.UsageRow) *history {
	return &history{days: len(days), rowsPerDay: len(days[0]), fill: func(row *quota.UsageRow, day, n int) error {
		given := days[day][n]
		row.Key, row.Totals, row.Items = given.Key, given.Totals, append(row.Items, given.Items...)
		return nil
	}}
}

// customers has one row of one call for each customer, model and day. Customer n's call costs n+1 nano-dollars.
func customers(count, models, days int) *history {
	labels := make([]quota.Labels, count)
	for n := range labels {
		labels[n] = labelsOf("customer", fmt.Sprintf("customer-%07d", n*7919%count))
	}
	modelNames := []string{"large", "medium", "small"}
	return &history{days: days, rowsPerDay: count * models, fill: func(row *quota.UsageRow, _, n int) error {
		cost := quota.Money(n/models*7919%count + 1)
		row.Key = quota.UsageKey{Agent: "app", Target: "llm", Model: modelNames[n%models], Labels: labels[n/models]}
		row.Totals = quota.Totals{Calls: 1, InputTokens: 1000, OutputTokens: 200, Cost: cost}
		row.Items = append(row.Items, billing.Item{Unit: "input_tokens", Quantity: 1000, Cost: cost / 2},
			billing.Item{Unit: "output_tokens", Quantity: 200, Cost: cost - cost/2})
		return nil
	}}
}

// labelsOf takes labels and names in turn, and leaves out a label whose name is empty.
func labelsOf(pairs ...string) quota.Labels {
	names := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			names[pair[0]] = pair[1]
		}
	}
	labels, err := quota.NewLabels(names)
	if err != nil {
		panic(err)
	}
	return labels
}

func by(dimensions ...wire.Dimension) *Query { return &Query{By: dimensions, Until: math.MaxInt64} }

// newReporter returns a reporter that must hold nothing when the test ends, apart from the pages that it read ahead.
func newReporter(t testing.TB) *Reporter {
	r := NewReporter(t.TempDir())
	t.Cleanup(func() {
		for len(r.readAheads.waiting) > 0 {
			r.readAheads.take(r.readAheads.waiting[0].id, r.readAheads.waiting[0].question).spool.Close()
		}
		if r.disk.HeldKiB() != 0 || r.summing.Load() != 0 {
			t.Errorf("%d KiB of files and %d reports are left", r.disk.HeldKiB(), r.summing.Load())
		}
	})
	return r
}

// allPages returns the last page, with the rows of all. It asks the reporters in turn.
func allPages(t testing.TB, source *Source, q *Query, limit int, reporters ...*Reporter) wire.UsageReport {
	t.Helper()
	var rows []wire.UsageRow
	for n, cursor := 0, ""; ; n++ {
		page, err := reporters[n%len(reporters)].Page(t.Context(), source, q, cursor, limit)
		if err != nil || len(page.Rows) > limit {
			t.Fatalf("%+v: page %d has %d rows, %v", q, n, len(page.Rows), err)
		}
		rows, cursor = append(rows, page.Rows...), page.NextCursor
		if cursor == "" {
			page.Rows = rows
			return page
		}
	}
}

func records(t testing.TB, r *Reporter, source *Source, q *Query) [][]string {
	t.Helper()
	var text strings.Builder
	if _, err := r.CSV(t.Context(), source, q, false, &text); err != nil {
		t.Fatal(err)
	}
	all, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
	if err != nil {
		t.Fatalf("%v in:\n%s", err, &text)
	}
	return all
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
