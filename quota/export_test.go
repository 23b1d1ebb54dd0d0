package quota

// SetCaps shrinks the tables, so that a test can fill them.
func (l *Ledger) SetCaps(open, ids, crowd, runs int) { l.caps = caps{open, ids, crowd, runs} }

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
