package quota

import (
	"cmp"
	"slices"
)

// maxQuotedTargets bounds the targets that the quotes of one batch hold together.
const maxQuotedTargets = 16 * MaxBatch

// Pending is what batches that are on their way through the log will take. A ledger's applied
// state less a Pending is the leader's local buckets. The zero value is empty.
type Pending struct {
	amounts map[account]int64
	batches int
	// homes holds the targets that pending grants give their conversations.
	homes map[uint64]string
	// Kept is room that the queue keeps for cold calls, which quotes leave alone. The leader maintains it.
	Kept map[LimitID]KeptRoom
}

// KeptRoom is what calls that may be cached must leave of one limit, unless their priority is higher.
type KeptRoom struct {
	FromWarm, FromCold int64
	Priority           Priority
}

// Ticket is one batch's part of a Pending.
type Ticket struct {
	// Batch is as it is to be logged, with its quotes.
	Batch Batch
	// Target is where the last of its calls is expected to be granted.
	Target        string
	amounts       []amountOf
	conversations []uint64
}

type amountOf struct {
	account account
	amount  int64
}

// add looks only at the first few amounts, which is enough for a batch whose calls are alike.
func (t *Ticket) add(a account, amount int64) {
	for i := range min(len(t.amounts), 16) {
		if t.amounts[i].account == a {
			t.amounts[i].amount += amount
			return
		}
	}
	t.amounts = append(t.amounts, amountOf{a, amount})
}

// Forecast says what Apply would do with a batch at the instant at, after all that is pending, and quotes it.
//
// If it would change nothing, Forecast returns its results and no ticket. Otherwise the batch
// joins pending, and the ticket takes it out again. Of pending batches it knows only what they
// take, not their ids nor what they give back. With nothing pending and at equal to Now it is exact.
func (l *Ledger) Forecast(batch Batch, at Instant, pending *Pending) ([]Result, *Ticket) {
	if pending.amounts == nil {
		pending.amounts, pending.homes = map[account]int64{}, map[uint64]string{}
	}
	v := l.leaderView(at, pending)
	if v.quoting() {
		v.quotedTargets = batch.quotedTargets()
	}
	var (
		results []Result
		ticket  *Ticket
		quotes  []*Quote
	)
	consider := func(s step) {
		if v.quoting() {
			quotes = append(quotes, s.quoted())
		}
		if s.effect == noEffect {
			results = append(results, s.answer())
			return
		}
		if ticket == nil {
			ticket = &Ticket{Batch: batch, amounts: make([]amountOf, 0, len(s.grant.claims))}
		}
		pending.add(v, s, ticket)
	}
	if batch.Atomic {
		for _, s := range v.decideTogether(batch.Ops) {
			consider(s)
		}
	} else {
		for _, op := range batch.Ops {
			consider(v.decide(op))
		}
	}
	if ticket == nil {
		return results, nil
	}
	if v.quoting() {
		ticket.Batch = batch.withQuotes(quotes, l.basis)
	}
	pending.batches++
	return nil, ticket
}

// quotedTargets returns how many targets the quote of each reserve may have. One, behind those that it would
// rather have, is enough where the whole batch can be quoted again. In any other batch the steps around a
// reserve take effect, so Apply must decide it for good, over all its targets.
func (b Batch) quotedTargets() int {
	if !b.QuoteAll && (b.Atomic || len(b.Ops) == 1) {
		return 1
	}
	return max(2, maxQuotedTargets/max(1, len(b.Ops)))
}

// quoted returns the quote of a reserve or a settle, or nil.
func (s step) quoted() *Quote {
	if s.effect == settling {
		return quoteSettle(s.call, s.op.Report)
	}
	return s.quote
}

// withQuotes returns a batch as it is logged. A prompt's hashes have served their purpose by then.
func (b Batch) withQuotes(quotes []*Quote, basis uint64) Batch {
	b.Ops, b.Basis = slices.Clone(b.Ops), basis
	for i := range b.Ops {
		op := &b.Ops[i]
		op.Quote = quotes[i]
		if op.Request == nil {
			continue
		}
		op.Quote = cmp.Or(op.Quote, &Quote{}) // A repeat has no target to quote.
		if op.Request.Prompt != nil {
			op.Request = new(*op.Request)
			op.Request.Prompt = nil
		}
	}
	return b
}

// add counts a step that has an effect, under its batch's ticket.
func (p *Pending) add(v view, s step, ticket *Ticket) {
	v.tally(s, func(a account, amount int64) {
		p.amounts[a] += amount
		ticket.add(a, amount)
	})
	ticket.Target = s.target()
	if s.quote != nil && s.quote.Conversation != 0 {
		p.homes[s.quote.Conversation] = s.grant.terms.Target
		ticket.conversations = append(ticket.conversations, s.quote.Conversation)
	}
}

// Len counts the batches that are pending.
func (p *Pending) Len() int { return p.batches }

// Remove takes a batch out, once it has been applied or has failed.
func (p *Pending) Remove(t *Ticket) {
	p.batches--
	for _, conversation := range t.conversations {
		delete(p.homes, conversation)
	}
	for _, part := range t.amounts {
		if p.amounts[part.account] -= part.amount; p.amounts[part.account] == 0 {
			delete(p.amounts, part.account)
		}
	}
}
