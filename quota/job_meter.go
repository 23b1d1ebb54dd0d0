package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota/internal/base"
)

// Results is what the requests of a job's reservation have cost, each priced by itself. It goes with a Report.
type Results struct {
	// Requests counts those that were billed.
	Requests int64        `codec:"1"`
	Bill     billing.Bill `codec:"2"`
	// Unread says that the usage of some requests is not known, so that the rest of the hold stays charged.
	Unread bool `codec:"3"`
}

func (r *Results) valid() bool {
	return r == nil || base.Within(billing.MaxRequests, r.Requests) && r.Bill.Valid() &&
		len(r.Bill.Items) <= billing.MaxItems+1
}

// JobMeter prices the results of one job, a request at a time and in constant memory. It goes by the prices under which
// the job was granted. It does not refer to the ledger, so it needs no lock, but it is not safe for concurrent use.
type JobMeter struct {
	parts   []meteredPart
	isBatch bool
}

type meteredPart struct {
	call    *call
	sheet   *catalog.Sheet
	counts  billing.Counts
	results Results
}

// JobMeter returns an empty meter for an open job, or nil if there is no such job.
func (l *Ledger) JobMeter(id string) *JobMeter {
	parts := l.calls.partsOf(id)
	if len(parts) == 0 {
		return nil
	}
	m := &JobMeter{isBatch: parts[0].isBatch()}
	for _, c := range parts {
		m.parts = append(m.parts, meteredPart{call: c, sheet: c.sheet(l.Catalog())})
	}
	return m
}

// Add prices one request that the provider has billed, by its reply's counts and details, which may be nil. In a batch
// the batch price applies, whatever tier the reply names. Leave out the requests that failed, and so are free.
func (m *JobMeter) Add(counts billing.Counts, details *billing.Details) {
	report := Report{Details: details, Reply: new(Reply)}
	p := m.partFor(cmp.Or(details, new(billing.Details)).Model)
	stated, asked := p.call.detailsIn(&report), p.call.details.Source.Service
	stated.Service.Tier = cmp.Or(stated.Service.Tier, asked.Tier)
	stated.Service.Region = cmp.Or(stated.Service.Region, asked.Region)
	if m.isBatch {
		stated.Service.Tier = billing.BatchTier
	}
	counts = withinRange(counts)
	bill, _ := p.sheet.Bill(counts, &stated)
	for _, item := range bill.Items {
		p.addItem(item)
	}
	p.results.Requests = min(p.results.Requests+1, billing.MaxRequests)
	sum := p.counts
	p.counts = withinRange(billing.Counts{
		Input: sum.Input + counts.Input, Output: sum.Output + counts.Output,
		CachedInput: sum.CachedInput + counts.CachedInput, CacheWrite: sum.CacheWrite + counts.CacheWrite,
		CacheWrite1h: sum.CacheWrite1h + counts.CacheWrite1h,
	})
}

// AddUnread counts a request that may have been billed, and whose usage cannot be read. Its model, which may be empty,
// is then charged at least its hold.
func (m *JobMeter) AddUnread(model string) {
	for i := range m.parts {
		p := &m.parts[i]
		p.results.Unread = p.results.Unread || model == "" || p == m.partFor(model)
	}
}

// Settle returns the operations that settle the job at what has been added. Submit them in one batch, so that they take
// effect together. Only the first settle of a job counts, so they are safe to repeat.
func (m *JobMeter) Settle() (ops []Op) {
	for _, p := range m.parts {
		p.results.Bill.Items = slices.Clone(p.results.Bill.Items)
		ops = append(ops, Op{Verb: Settle, ID: p.call.ID, Report: &Report{
			InputTokens: &p.counts.Input, OutputTokens: &p.counts.Output, CachedInputTokens: p.counts.CachedInput,
			CacheWriteTokens: p.counts.CacheWrite, CacheWrite1hTokens: p.counts.CacheWrite1h, Results: &p.results,
		}})
	}
	return ops
}

// partFor returns the part that a reply belongs to. A result names only the model that answered, which may be a longer
// name than the one asked for, or a fallback. Among equal matches it takes the first that still lacks some results.
func (m *JobMeter) partFor(model string) *meteredPart {
	best, bestRank := &m.parts[0], int64(-1)
	for i := range m.parts {
		p := &m.parts[i]
		rank := 4*base.Bit(p.sheet.IsAnsweredBy(model)) + 2*base.Bit(p.results.Requests < p.call.Job.Requests) +
			base.Bit(p.call.details.Model == model)
		if rank > bestRank {
			best, bestRank = p, rank
		}
	}
	return best
}

// addItem adds an item to the one of its unit and model. Once the bill has no room for another, what remains is added
// up as one stated cost.
func (p *meteredPart) addItem(item billing.Item) {
	items := &p.results.Bill.Items
	find := func() int {
		isAlike := func(own billing.Item) bool { return own.Unit == item.Unit && own.Model == item.Model }
		return slices.IndexFunc(*items, isAlike)
	}
	isStorable := (&billing.Bill{Items: []billing.Item{item}}).Valid()
	if !isStorable || find() < 0 && len(*items) >= billing.MaxItems {
		item = billing.Item{Unit: billing.StatedCost, Quantity: 1, Cost: max(0, item.Cost), Unpriced: item.Unpriced}
	}
	if find() < 0 {
		*items = append(*items, billing.Item{Unit: item.Unit, Model: item.Model})
	}
	sum := &(*items)[find()]
	sum.Quantity = min(sum.Quantity+item.Quantity, billing.MaxQuantity)
	sum.Cost, sum.Unpriced = min(sum.Cost+min(item.Cost, billing.MaxCost), billing.MaxCost), sum.Unpriced || item.Unpriced
}

// withinRange returns counts that a Report accepts, whatever a provider has said.
func withinRange(c billing.Counts) billing.Counts {
	within := func(n, most int64) int64 { return max(0, min(n, most)) }
	c.CachedInput = within(c.CachedInput, MaxTokens)
	c.CacheWrite = within(c.CacheWrite, MaxTokens-c.CachedInput)
	c.CacheWrite1h = within(c.CacheWrite1h, c.CacheWrite)
	c.Input, c.Output = max(within(c.Input, MaxTokens), c.CachedInput+c.CacheWrite), within(c.Output, MaxTokens)
	return c
}
