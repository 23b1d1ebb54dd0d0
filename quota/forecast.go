package quota

// Pending is what batches that are on their way through the log will take. A ledger's applied
// state less a Pending is the leader's local buckets. The zero value is empty.
type Pending struct {
	amounts map[*limit]int64
	ids     map[string]int
}

// Ticket is one batch's part of a Pending.
type Ticket struct {
	amounts []amountOf
	ops     []Op
}

type amountOf struct {
	limit  *limit
	amount int64
}

// Forecast says what Apply would do with a batch at the instant at, after all that is pending.
//
// If it would change nothing, Forecast returns its results and no ticket. Otherwise the batch
// joins pending, and the ticket takes it out again. Forecast leans one way: it counts what pending
// batches take, but not what they give back. With nothing pending and at equal to Now it is exact.
func (l *Ledger) Forecast(batch Batch, at Instant, pending *Pending) ([]Result, *Ticket) {
	if pending.amounts == nil {
		pending.amounts, pending.ids = map[*limit]int64{}, map[string]int{}
	}
	v := view{Ledger: l, at: max(at, l.now), ahead: pending.amounts}
	ticket := &Ticket{ops: batch.Ops}
	take := func(m *limit, amount int64) {
		pending.amounts[m] += amount
		ticket.amounts = append(ticket.amounts, amountOf{m, amount})
	}

	var together []step
	if batch.Atomic {
		together = v.decideTogether(batch.Ops)
	}
	var results []Result
	changes := false
	for i, op := range batch.Ops {
		var s step
		switch {
		case pending.ids[op.ID] > 0:
			changes = true // Its fate hangs on a step that has not been applied.
			continue
		case batch.Atomic:
			s = together[i]
		default:
			s = v.decide(op)
		}
		v.tally(s, take)
		if changes = changes || s.effect != noEffect; !changes {
			results = append(results, s.answer())
		}
	}
	if !changes {
		return results, nil
	}
	for _, op := range batch.Ops {
		pending.ids[op.ID]++
	}
	return nil, ticket
}

// Len counts the calls that are pending.
func (p *Pending) Len() int { return len(p.ids) }

// Remove takes a batch out, once it has been applied or has failed.
func (p *Pending) Remove(t *Ticket) {
	for _, part := range t.amounts {
		if p.amounts[part.limit] -= part.amount; p.amounts[part.limit] == 0 {
			delete(p.amounts, part.limit)
		}
	}
	for _, op := range t.ops {
		if p.ids[op.ID]--; p.ids[op.ID] == 0 {
			delete(p.ids, op.ID)
		}
	}
}
