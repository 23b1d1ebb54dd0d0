package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

func TestColumns(t *testing.T) {
	for asked, want := range map[string]string{
		"run,target,agent,day": "[day agent target run]",
		"team,model":           "[team model]",
		"model,team,day,month": "[month day model team]",
		"run,team,agent":       "[agent team run]",
	} {
		var dimensions []wire.Dimension
		for word := range strings.SplitSeq(asked, ",") {
			dimensions = append(dimensions, wire.Dimension(word))
		}
		if got := fmt.Sprint(Columns(dimensions)); got != want {
			t.Errorf("%s gives %s; want %s", asked, got, want)
		}
	}
}

func TestEachOfManyAgentsHasItsRow(t *testing.T) {
	const agents, targets = 5000, 30
	h := &history{days: 1, rowsPerDay: agents * targets, fill: func(row *quota.UsageRow, _, n int) error {
		row.Agent, row.Target, row.Calls = strconv.Itoa(10_000+n%agents), strconv.Itoa(n/agents), 1
		return nil
	}}
	got := records(t, newReporter(t), h.source(), by("agent"))[1:]
	for n := range agents {
		if len(got) != agents || got[n][0] != strconv.Itoa(10_000+n) || got[n][1] != strconv.Itoa(targets) {
			t.Fatalf("row %d of %d is wrong or missing", n, len(got))
		}
	}
}

func TestFollowingPagesReadsTheHistoryOnce(t *testing.T) {
	h := customers(2*readAheadPages, 1, 2)
	source := h.source()
	source.Policy.Budgets = []quota.Budget{{Label: "customer"}}
	// Pages of one row outrun what is read ahead, so the report is added up once more.
	for limit, wantScans := range map[int]int64{7: 1, 2*readAheadPages - 1: 1, 1: 2} {
		h.read.Store(0)
		got := allPages(t, source, by("customer"), limit, newReporter(t))
		if scans := h.read.Load() / int64(2*h.rowsPerDay); scans != wantScans || len(got.Rows) != h.rowsPerDay {
			t.Errorf("%d rows in pages of %d took %d scans; want %d", len(got.Rows), limit, scans, wantScans)
		}
		for n, row := range got.Rows {
			if row.Cost != wire.USD(2*(n+1)) {
				t.Fatalf("in pages of %d, row %d is %+v", limit, n, row)
			}
		}
	}
}

func TestACursorServesOnlyItsOwnReport(t *testing.T) {
	r, source := newReporter(t), customers(5, 1, 1).source()
	first, err := r.Page(t.Context(), source, by("customer"), "", 1)
	if err != nil {
		t.Fatal(err)
	}
	dearest := by("customer")
	dearest.DearestFirst = true
	for _, q := range []*Query{by("agent"), dearest} {
		if _, err := r.Page(t.Context(), source, q, first.NextCursor, 1); !errors.Is(err, ErrBadCursor) {
			t.Errorf("%+v: got %v", q, err)
		}
	}
	confined := by("customer")
	confined.Owner, confined.Bound = "app", labelsOf("customer", "customer-0000003")
	page, err := r.Page(t.Context(), source, confined, first.NextCursor, 10)
	if err != nil || len(page.Rows) != 1 || page.Total.Calls != 1 {
		t.Errorf("with an admin's cursor, a key got %+v, %v", page, err)
	}
}

func TestPagesThatNobodyAsksForAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source := newReporter(t), customers(5, 1, 1).source()
		for range maxReadAheads {
			if _, err := r.Page(t.Context(), source, by("customer"), "", 1); err != nil {
				t.Fatal(err)
			}
		}
		waiting := func() int {
			r.readAheads.mu.Lock()
			defer r.readAheads.mu.Unlock()
			return len(r.readAheads.waiting)
		}
		kept := waiting()
		time.Sleep(readAheadTime)
		synctest.Wait()
		if left := waiting(); kept != maxReadAheads/2 || left != 0 {
			t.Errorf("one key had %d reports kept, and %d after a while", kept, left)
		}
	})
}

func TestAPageOfLongNamesEndsEarly(t *testing.T) {
	long := strings.Repeat("<", 250)
	h := &history{days: 1, rowsPerDay: 6000, fill: func(row *quota.UsageRow, _, n int) error {
		row.Key = quota.UsageKey{Agent: long, Model: long, Run: fmt.Sprint(long, n)}
		return nil
	}}
	page, err := newReporter(t).Page(t.Context(), h.source(), by("agent", "model", "run"), "", 10_000)
	if rows := len(page.Rows); err != nil || page.NextCursor == "" || rows == 0 || rows*3*6*len(long) > maxPageBytes {
		t.Errorf("got %d rows, %v", rows, err)
	}
}

func TestTemporaryFilesAreBoundedAndNameless(t *testing.T) {
	r := newReporter(t)
	r.groupBytes, r.disk.Size = 10<<10, 128<<10
	// The runs of all these days together would take several times the disk.
	h := customers(100, 1, 100)
	fill := h.fill
	h.fill = func(row *quota.UsageRow, day, n int) error {
		if n > 0 {
			return fill(row, day, n)
		}
		if files, _ := os.ReadDir(r.disk.Dir); len(files) > 0 {
			t.Errorf("a crash would leave %v", files)
		}
		return fill(row, day, n)
	}
	if got := records(t, r, h.source(), by("customer")); len(got) != 101 || got[100][1] != "100" {
		t.Errorf("got %d lines, ending in %q", len(got), got[len(got)-1])
	}
	_, err := r.CSV(t.Context(), customers(5000, 1, 1).source(), by("customer"), false, io.Discard)
	if !errors.As(err, new(*inflight.Busy)) {
		t.Errorf("a report that outgrows the disk gives %v", err)
	}
}

func TestAReportStopsWhenItsCallerLeaves(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	h := &history{days: 400, rowsPerDay: 100_000, fill: func(*quota.UsageRow, int, int) error {
		leave()
		return nil
	}}
	_, err := newReporter(t).Page(ctx, h.source(), by("agent"), "", 10)
	if !errors.Is(err, context.Canceled) || h.read.Load() > stepsPerTurn {
		t.Errorf("got %v after %d rows", err, h.read.Load())
	}
}

// In virtual time, a report that had to wait for the stalled ones would deadlock.
func TestStalledReportsHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, resume := newReporter(t), make(chan struct{})
		r.turns = make(chan struct{}, 1)
		stall := func() error {
			<-resume
			return io.ErrClosedPipe
		}
		var stalled sync.WaitGroup
		for range maxReports {
			slowReader := writerFunc(func([]byte) error { return stall() })
			stalled.Go(func() { _, _ = r.CSV(t.Context(), customers(5, 1, 3).source(), by("day"), false, slowReader) })
		}
		synctest.Wait()
		if r.summing.Load() != 0 || len(r.turns) != 0 {
			t.Error("a report that waits for its reader holds groups or a turn")
		}
		_, err := r.CSV(t.Context(), customers(5, 1, 3).source(), by("day"), false, io.Discard)
		if !errors.As(err, new(*inflight.Busy)) {
			t.Errorf("one download too many gives %v", err)
		}

		slowDisk := &history{days: 1, rowsPerDay: 2, fill: func(_ *quota.UsageRow, _, n int) error {
			if n == 0 {
				return nil
			}
			return stall()
		}}
		stalled.Go(func() { _, _ = r.Page(t.Context(), slowDisk.source(), by("day"), "", 10) })
		synctest.Wait()
		if got := allPages(t, customers(5, 1, 3).source(), by("day"), 10, r); got.Total.Calls != 15 {
			t.Errorf("got %+v", got)
		}
		close(resume)
		stalled.Wait()
	})
}

func TestOneKeysReportsLeaveRoomForAnothers(t *testing.T) {
	resume, reading := make(chan struct{}), make(chan struct{}, maxReports)
	endless := &history{days: 1, rowsPerDay: 1, fill: func(*quota.UsageRow, int, int) error {
		reading <- struct{}{}
		<-resume
		return nil
	}}
	r := newReporter(t)
	r.readers = make(chan struct{}, runtime.GOMAXPROCS(0)/2+2)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	pageFor := func(key string, h *history) error {
		ctx, err := inflight.Begin(t.Context(), httptest.NewRecorder(), request, key, inflight.Ordinary)
		if err != nil {
			return err
		}
		defer inflight.FromContext(ctx).End()
		_, err = r.Page(ctx, h.source(), by("day"), "", 10)
		return err
	}
	// The greedy key asks until it is refused, by when it has taken all that it can.
	refused := make(chan error, maxReports)
	var greedy sync.WaitGroup
	for range maxReports {
		greedy.Go(func() { refused <- pageFor("greedy", endless) })
	}
	<-reading
	if err := <-refused; !errors.As(err, new(*inflight.Busy)) {
		t.Errorf("a report beyond the key's share gives %v", err)
	}
	if err := pageFor("modest", customers(5, 1, 3)); err != nil {
		t.Error(err)
	}
	close(resume)
	greedy.Wait()
}

func TestAFoldedRowIsMarkedAndBelongsToNoKey(t *testing.T) {
	folded := quota.UsageRow{Key: quota.UsageKey{Target: "big"}, Totals: quota.Totals{Calls: 7}}
	r, source := newReporter(t), historyOf([]quota.UsageRow{folded}).source()
	for _, c := range []struct {
		query          Query
		calls, missed  int64
		isMarkedFolded bool
	}{
		{Query{By: []wire.Dimension{"agent"}}, 7, 0, true},
		{Query{By: []wire.Dimension{"target", "model"}}, 7, 0, false},
		{Query{Agent: "a"}, 0, 7, false},
		{Query{Agent: "a", Target: "dear"}, 0, 0, false},
		{Query{Model: "big-1"}, 0, 7, false},
		{Query{Owner: "*"}, 0, 0, false},
	} {
		c.query.Until = day(1)
		got := allPages(t, source, &c.query, 10, r)
		isMarked := slices.ContainsFunc(got.Rows, func(row wire.UsageRow) bool { return row.Folded })
		missedByCSV, err := r.CSV(t.Context(), source, &c.query, false, io.Discard)
		if got.Total.Calls != c.calls || got.FoldedCalls != c.missed || isMarked != c.isMarkedFolded {
			t.Errorf("%+v: got %+v", c, got)
		}
		if err != nil || missedByCSV != c.missed {
			t.Errorf("%+v: CSV missed %d calls, %v", c, missedByCSV, err)
		}
	}
}

func TestALabelThatNothingHasIsRefused(t *testing.T) {
	// The label old is on day 0, and rare on day 50. The last day is 59.
	h := &history{days: 60, rowsPerDay: 1, fill: func(row *quota.UsageRow, day, _ int) error {
		row.Agent, row.Labels = "app", labelsOf("team", "ml")
		if label := map[int]string{0: "old", 50: "rare"}[day]; label != "" {
			row.Agent, row.Labels = "other", labelsOf(label, "x")
		}
		return nil
	}}
	r, source := newReporter(t), h.source()
	source.Policy.Budgets = []quota.Budget{{Label: "customer"}}
	source.Policy.Identity = &quota.Identity{Labels: []quota.LabelClaim{{Label: "developer"}}}
	for _, c := range []struct {
		by, filter, owner string
		from              int
		want              string
	}{
		{by: "team"}, {by: "customer"}, {by: "developer"}, {by: "old"},
		{by: "rare", from: 59},
		{by: "taem", owner: "idle"},
		{by: "old", from: 1, want: `by old ["rare" "team"]`},
		{by: "day", filter: "taem", want: `label taem ["old" "rare" "team"]`},
		{by: "rare", owner: "app", want: `by rare ["team"]`},
	} {
		q := by(wire.Dimension(c.by))
		q.From, q.Owner = day(c.from), c.owner
		if c.filter != "" {
			q.Labels = map[string]string{c.filter: "ml"}
		}
		_, err := r.Page(t.Context(), source, q, "", 10)
		var got string
		if unknown, ok := errors.AsType[*UnknownLabelError](err); ok {
			got, err = fmt.Sprintf("%s %s %q", unknown.Parameter, unknown.Label, unknown.Known), nil
		}
		if got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheListOfLabelsIsBounded(t *testing.T) {
	h := &history{days: 1, rowsPerDay: 300, fill: func(row *quota.UsageRow, _, n int) error {
		row.Labels = labelsOf(fmt.Sprintf("l%03d", n*7%300), "x")
		return nil
	}}
	got := allPages(t, h.source(), by("day"), 10, newReporter(t)).Labels
	if len(got) != maxListedLabels || !slices.IsSorted(got) || got[maxListedLabels-1] != "l099" {
		t.Errorf("got %q", got)
	}
}

func TestAKeysHintsAndLabelsComeFromItsOwnCalls(t *testing.T) {
	expiring := quota.Totals{Calls: 100, InputTokens: 1e6, CacheWriteTokens: 9e5, ExpiredTokens: 8e5}
	source := historyOf([]quota.UsageRow{
		{Key: quota.UsageKey{Agent: "coder", Target: "claude", Labels: labelsOf("developer", "ada")}},
		{
			Key:    quota.UsageKey{Agent: "coder", Target: "claude", Labels: labelsOf("developer", "bob", "merger", "x")},
			Totals: expiring,
		},
	}).source()
	source.Policy.Targets = []quota.Target{{Name: "claude"}}
	source.Policy.Targets[0].Upstream.Format = "anthropic"
	source.PriceOf = func(*quota.Target) *billing.Price { return nil }
	for developer, want := range map[string]string{"ada": "0 [developer]", "bob": "1 [developer merger]"} {
		q := by("agent")
		q.Owner, q.Bound = "coder", labelsOf("developer", developer)
		got := allPages(t, source, q, 10, newReporter(t))
		if fmt.Sprint(len(got.CacheHints), got.Labels) != want {
			t.Errorf("%s sees %+v", developer, got)
		}
	}
}
