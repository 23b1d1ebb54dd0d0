package quota

import (
	"github.com/quorate/quorate/quota/internal/budgets/journal"
	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/usage"
)

// SetJournalCaps replaces the journal of spend with an empty one that has these bounds.
func (l *Ledger) SetJournalCaps(caps journal.Caps) { l.budgets.Journal = journal.New(caps) }

// JournalRows counts the rows of the journal of spend.
func (l *Ledger) JournalRows() int { return l.budgets.Journal.Len() }

// SetCaps shrinks the tables of an empty ledger, so that a test can fill them.
func (l *Ledger) SetCaps(open, allIDs, softIDs, runs int) {
	l.SetSizes(open, allIDs, runs)
	l.calls.ended = ids.New(softIDs)
}

// SetSizes is SetCaps for a ledger that already has rows.
func (l *Ledger) SetSizes(open, allIDs, runs int) {
	l.calls.caps.open, l.calls.caps.ids = open, allIDs
	l.budgets.Runs.Max, l.names.Caps.Runs, l.names.Caps.Names = runs, runs, runs
}

// SetJobCaps shrinks the room for the reservations of jobs, and for stored objects.
func (l *Ledger) SetJobCaps(jobs, objectBytes int) {
	l.calls.caps.jobs, l.objects.MaxBytes = jobs, objectBytes
}

// SetKeyBytes bounds the memory of one agent key's rows.
func (l *Ledger) SetKeyBytes(bytes int) { l.calls.caps.keyBytes = bytes }

// BytesOf returns what the ledger counts for an agent key's rows.
func (l *Ledger) BytesOf(key string) int { return new(l.decider(l.now, nil)).bytesOf(key) }

// SetUsageCap replaces the usage table of format 1 with an empty one that has so many rows on each level.
func (l *Ledger) SetUsageCap(rows int) { l.usage = usage.NewFormat1Table(rows) }

// HistoryCaps returns the bounds of the history of usage, for a test to change.
func (l *Ledger) HistoryCaps() *usage.Caps { return &l.history.Caps }

// Quoted returns a batch with each reserve quoted on all its targets, even if none has room.
func (l *Ledger) Quoted(batch Batch) Batch {
	d := l.decider(l.now, new(Pending))
	d.router.maxQuoted = maxQuotedTargets
	quotes := make([]*Quote, len(batch.Ops))
	for i := range batch.Ops {
		quotes[i] = new(d.decide(&batch.Ops[i])).loggedQuote(l.Catalog())
	}
	return batch.withQuotes(quotes, l.basis)
}
