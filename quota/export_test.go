package quota

import (
	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/spending"
)

// SetJournalCaps empties the spend journal, and bounds it anew.
func (l *Ledger) SetJournalCaps(caps spending.Caps) { l.spent = spending.New(caps) }

// JournalRows counts the rows of the spend journal.
func (l *Ledger) JournalRows() int { return l.spent.Len() }

// SetCaps shrinks the tables, so that a test can fill them.
func (l *Ledger) SetCaps(open, allIDs, crowd, runs int) {
	l.caps = caps{open, allIDs, crowd, runs, maxKeyBytes}
	l.ended = ids.New(crowd)
}

// SetKeyBytes bounds the memory of one key's rows.
func (l *Ledger) SetKeyBytes(bytes int) { l.caps.keyBytes = bytes }

// BytesOf returns what the ledger counts for a key's rows.
func (l *Ledger) BytesOf(key string) int { return l.bytesOf(key) }

// SetUsageCap bounds each shelf of the usage book.
func (l *Ledger) SetUsageCap(rows int) { l.usage.most = rows }

// Quoted returns a batch with each reserve quoted on all its targets, also if none has room.
func (l *Ledger) Quoted(batch Batch) Batch {
	v := l.leaderView(l.now, new(Pending))
	v.quotedTargets = maxQuotedTargets
	quotes := make([]*Quote, len(batch.Ops))
	for i, op := range batch.Ops {
		quotes[i] = v.decide(op).quoted()
	}
	return batch.withQuotes(quotes, l.basis)
}

// StoreTurn teaches the hints what a settled turn of a conversation does, without the rest of the call.
func (l *Ledger) StoreTurn(conversation uint64, turn int) {
	l.now++
	before, after := 10_000*int64(turn), 10_000*int64(turn+1)
	plan := &CachePlan{MayHit: true, NeedsProof: true, Expected: before, Writes: []CacheWrite{{turnKey(conversation, turn), after, Hour}}}
	if turn > 0 {
		plan.Hit = turnKey(conversation, turn-1)
	}
	c := &call{Cache: plan, Estimate: Estimate{InputTokens: after}, SentAt: l.now, terms: &terms{Target: "claude"}}
	l.caches.setHome("", conversation, c.terms.Target, l.now)
	l.learnInput(c, Input{InputTokens: after, CachedInputTokens: before, CacheWriteTokens: after - before})
}

// HasTurn reports whether the hints have the prefix of a turn.
func (l *Ledger) HasTurn(conversation uint64, turn int) bool {
	return l.caches.prefix(turnKey(conversation, turn)).Tokens > 0
}

func turnKey(conversation uint64, turn int) uint64 { return conversation<<8 | uint64(turn) }

// SetSizes is SetCaps for a ledger that already has rows.
func (l *Ledger) SetSizes(open, allIDs, runs int) {
	l.caps.open, l.caps.ids, l.caps.runs = open, allIDs, runs
}
