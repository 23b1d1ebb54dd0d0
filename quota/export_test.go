package quota

// SetCaps shrinks the tables, so that a test can fill them.
func (l *Ledger) SetCaps(open, ids, crowd int) { l.caps = caps{open: open, ids: ids, crowd: crowd} }
