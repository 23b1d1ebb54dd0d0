package quota_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// jobPolicy has a random name for its pool and its first target, and sometimes a limit that is new to them.
func (g *generator) jobPolicy() string {
	return fmt.Sprintf(`
pools: {%s: {limits: {usd_per_day: 60, usd: 100000%s}, timezone: UTC}}
targets:
  %s: {provider: openai, model: bulk, pools: [%[1]s]}
  long: {provider: openai, model: lengthy, pools: [%[1]s]}
routes: {r: {tiers: [[%[3]s]]}}
budgets: {team: {limits: {usd_per_day: 50, usd: 100000}}}
`, pickOne(g, "org", "company"), pickOne(g, "", ", tpm: 10", ", usd_per_week: 100000"), pickOne(g, "m", "n"))
}

// A modelBatch is a batch as its caller and its provider know it.
type modelBatch struct {
	id string
	// lines are the requests of each model, as their input and their output limit.
	lines   map[string][]billing.Counts
	hold    quota.Money
	isBound bool
}

// batchCost is the price of one request in a batch, worked out apart from the catalog.
func batchCost(model string, c billing.Counts) quota.Money {
	input, output := int64(500_000), int64(5_000_000)
	switch {
	case model == "lengthy" && c.Input > 200_000:
		input, output = 10_000, 75_000
	case model == "lengthy":
		input, output = 5000, 50_000
	}
	return quota.Money(c.Input*input + c.Output*output)
}

// jobRun plays batches against a ledger, and keeps the sums that it must show.
type jobRun struct {
	*harness
	g    *generator
	open []*modelBatch
	// settles are sent again later, as a deposed leader's poller would.
	settles           []quota.Op
	spent, spentToday quota.Money
	seen              map[string]int
}

func (r *jobRun) submit(id string) {
	b := &modelBatch{id: id, lines: map[string][]billing.Counts{}}
	var parts []string
	for _, p := range [][2]string{{"r", "bulk"}, {"long", "lengthy"}}[:1+r.g.IntN(2)] {
		part := p[0] + ":"
		for range 1 + r.g.IntN(4) {
			line := billing.Counts{Input: 1 + r.g.Int64N(3000), Output: r.g.Int64N(400)}
			if p[1] == "lengthy" {
				line.Input = 1 + r.g.Int64N(400_000)
			}
			b.lines[p[1]] = append(b.lines[p[1]], line)
			part += fmt.Sprintf("1x%d/%d+", line.Input, line.Output)
		}
		parts = append(parts, part)
	}
	for _, result := range r.apply(reservesOf(id, r.accountOf("long"), parts, fieldsOf([]string{"labels=team:ml"}))) {
		if result.Refusal != nil {
			r.seen["refusals"]++
			return
		}
		b.hold += result.Reservation.Ceiling
	}
	r.open = append(r.open, b)
}

// end moves a batch on, and returns what that has cost, and whether it has ended.
func (r *jobRun) end(b *modelBatch) (cost quota.Money, hasEnded bool) {
	job := r.Job(b.id)
	var ops []quota.Op
	switch choice := r.g.IntN(8); {
	case !b.isBound && choice < 6:
		ops, b.isBound = []quota.Op{job.Bind(quota.Object{ID: "batch_" + b.id})}, true
	case !b.isBound:
		ops, hasEnded = job.Release(), true
	case choice == 0:
		ops, cost, hasEnded = job.GiveUp(), b.hold, true
	default:
		meter := r.JobMeter(b.id)
		for _, model := range []string{"lengthy", "bulk"} {
			for _, line := range b.lines[model] {
				if choice > 3 { // Otherwise the provider bills all that it may.
					line = billing.Counts{Input: r.g.Int64N(line.Input + 1), Output: r.g.Int64N(line.Output + 1)}
				}
				meter.Add(line, &billing.Details{Model: model})
				cost += batchCost(model, line)
			}
		}
		ops, hasEnded = meter.Settle(), true
		r.settles = append(r.settles, ops...)
		r.seen["settles"]++
	}
	for _, result := range r.apply(fromGateway(quota.Batch{Ops: ops})) {
		if result.Refusal != nil || cost > b.hold {
			r.t.Fatalf("%s holds $%v, costs $%v, and got %v", b.id, b.hold, cost, result.Refusal)
		}
	}
	return cost, hasEnded
}

func (r *jobRun) charge(cost quota.Money) { r.spent, r.spentToday = r.spent+cost, r.spentToday+cost }

func (r *jobRun) pass(d quota.Millis) {
	if r.Now().Midnight() != r.Now().Add(d).Midnight() {
		r.spentToday = 0
		r.seen["holds at midnight"] += len(r.open)
	}
	r.wait(d)
	r.open = slices.DeleteFunc(r.open, func(b *modelBatch) bool {
		if r.Job(b.id) != nil {
			return false
		}
		r.charge(b.hold)
		r.seen["batches that timed out"]++
		return true
	})
}

func (r *jobRun) step(number int) {
	switch choice := r.g.IntN(12); {
	case choice < 4:
		r.submit(fmt.Sprint("b", number))
	case choice < 8 && len(r.open) > 0:
		i := max(r.g.IntN(len(r.open)), r.g.IntN(len(r.open))) // The oldest are often left alone.
		cost, hasEnded := r.end(r.open[i])
		r.charge(cost)
		if hasEnded {
			r.open = slices.Delete(r.open, i, i+1)
		}
	case choice == 8 && len(r.settles) > 0:
		r.apply(quota.Batch{Ops: r.settles[max(0, len(r.settles)-6):]})
	case choice == 9:
		r.setPolicy(r.g.jobPolicy())
	case choice == 10:
		r.Ledger = restored(r.t, r.Ledger)
		useTestPrices(r.Ledger)
	default:
		r.pass(quota.Millis(r.g.IntN(20)) * quota.Hour)
	}
}

func (r *jobRun) compare() string {
	var held quota.Money
	for _, b := range r.open {
		held += b.hold
	}
	want := map[quota.Kind][2]quota.Money{quota.USD: {r.spent, held}, quota.USDPerDay: {r.spentToday, held}}
	for _, l := range allLimits(r.Ledger) {
		got := [2]quota.Money{quota.Money(l.Used), quota.Money(l.Held)}
		if l.Kind != quota.USDPerWeek && got != want[l.Kind] {
			return fmt.Sprintf("the pool's %s has %v used and held, want %v", l.Kind, got, want[l.Kind])
		}
	}
	team, _ := r.Budget(quota.Viewer{}, quota.BudgetName{Label: "team", Name: "ml"})
	for _, b := range team.Balances {
		got := [2]quota.Money{quota.Money(b.Used), quota.Money(b.Held)}
		if got != want[b.Kind] || b.Used+b.Held > b.Limit {
			return fmt.Sprintf("the team's %s has %v used and held of %d, want %v", b.Kind, got, b.Limit, want[b.Kind])
		}
	}
	if total := r.JobTotals()[quota.BatchObject]; total.Jobs != len(r.open) || total.Held != held {
		return fmt.Sprintf("the totals are %+v, want %d jobs and $%v", total, len(r.open), held)
	}
	return ""
}

func TestEveryBatchIsHeldUntilItIsChargedOnce(t *testing.T) {
	seen := map[string]int{}
	for seed := range seeds(25) {
		r := &jobRun{harness: newHarness(t), g: newGenerator(seed), seen: seen}
		useTestPrices(r.Ledger)
		r.setPolicy(r.g.jobPolicy())
		for step := range 120 {
			r.step(step)
			if problem := r.compare(); problem != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, problem)
			}
		}
	}
	for _, what := range []string{"refusals", "settles", "holds at midnight", "batches that timed out"} {
		expectAtLeast(t, 20, seen[what], what)
	}
}

func newJobHarness(t *testing.T) *harness {
	h := newHarness(t)
	useTestPrices(h.Ledger)
	h.setPolicy("targets: {m: {provider: openai, model: bulk}}")
	return h
}

func TestASettleStaysSmallAndLosesNoMoney(t *testing.T) {
	h := newJobHarness(t)
	h.run([]string{"batch", "b", "m:1x1000/100"})
	meter := h.JobMeter("b")
	const lines = 2000
	for i := range lines { // Each names another model that took part, and is billed at the batch's own rates.
		advisor := billing.Item{Unit: billing.Output, Quantity: 10, Model: fmt.Sprint("advisor-", i)}
		meter.Add(billing.Counts{Input: 100}, &billing.Details{Items: []billing.Item{advisor}})
	}
	ops := meter.Settle()
	result := h.apply(fromGateway(quota.Batch{Ops: ops}))[0]
	if got := showResult(result); got != "settled in=200000 out=0 $200" {
		t.Errorf("got %s", got)
	}
	if items := len(ops[0].Report.Results.Bill.Items); items > billing.MaxItems+1 {
		t.Errorf("the settle has %d items", items)
	}
}

func TestAFullTableRefusesNewObjectsAndStillRecordsThoseThatWereMade(t *testing.T) {
	h := newJobHarness(t)
	h.SetJobCaps(10, 20_000)
	put := func(id, key string) {
		o := quota.Object{ID: id, Kind: quota.FileObject, Owner: quota.Owner{Agent: "a"}, Account: "x", Key: key}
		if refusal := h.ChangeObjects(&quota.ObjectChange{Put: []quota.Object{o}}); refusal != nil {
			t.Fatal(refusal)
		}
	}
	batch := func(id, key string) string { return h.run([]string{"batch", id, "m:1x1000/100", "key=" + key}) }

	for i := range 9 {
		batch(fmt.Sprint("b", i), "greedy")
	}
	if own, other := batch("b9", "greedy"), batch("other", "other"); own != "ledger_full retry=1s" || other != "m $1" {
		t.Fatalf("a key with nine jobs of ten got %q, and another key %q", own, other)
	}
	h.run([]string{"refused", "b8"})
	h.run([]string{"refused", "b7"})
	h.run([]string{"refused", "other"})

	for i := 0; h.CheckObjectRoom("greedy") == nil; i++ {
		put(fmt.Sprint("file-", i), "greedy")
	}
	if got := batch("b10", "greedy"); got != "ledger_full" || h.CheckObjectRoom("other") != nil {
		t.Fatalf("a key at its share got %q, and another key %v", got, h.CheckObjectRoom("other"))
	}
	for i := range 100 {
		put(fmt.Sprint("late-", i), "other")
	}
	h.run([]string{"bind", "b0", "batch_0"})
	for _, id := range []string{"file-0", "late-99", "batch_0"} {
		if o, _ := h.Object(quota.Owner{Agent: "a"}, id); o == nil {
			t.Errorf("a full table has lost %s", id)
		}
	}
	if h.CheckObjectRoom("") == nil {
		t.Error("a full table has room")
	}
}

func TestTheStateHashCoversObjectsAndASnapshotKeepsItsOwn(t *testing.T) {
	hashed := func(l *quota.Ledger) (all []byte) {
		for page := range l.Snapshot().PagesToHash() {
			all = append(all, page...)
		}
		return all
	}
	h, other := newJobHarness(t), newJobHarness(t)
	h.run([]string{"put", "f", "agent=a"})
	other.run([]string{"put", "f", "agent=b"})
	if bytes.Equal(hashed(h.Ledger), hashed(other.Ledger)) {
		t.Error("ledgers that differ in an owner have one hash")
	}
	want, frozen := hashed(h.Ledger), h.Snapshot()
	h.run([]string{"delete", "f"})
	if !bytes.Equal(hashed(must(restore(pagesOf(frozen)))), want) {
		t.Error("the snapshot has changed with the ledger")
	}
}

func TestFormat1RefusesAJobOrAnAccountRatherThanLoseIt(t *testing.T) {
	h := newJobHarness(t)
	pinned := quota.Batch{Ops: []quota.Op{h.parseOp([]string{"reserve", "c", "in=1", "on=m"})}}
	for _, batch := range []quota.Batch{pinned, reservesOf("b", h.accountOf("m"), []string{"m:1x1/1"}, fieldsOf(nil))} {
		if got := showResult(h.Apply(batch.AsFormat1())[0]); got != "invalid" {
			t.Errorf("%s was answered %q", batch.Ops[0].ID, got)
		}
	}
}
