package quota

import (
	"iter"
	"slices"

	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
)

// maxQuotedTargets bounds the targets that the quotes of one batch hold together.
const maxQuotedTargets = 16 * MaxBatch

// quoteBestOnly is the maxQuoted that quotes the best target with room, after up to maxPassedOver better but full ones.
const quoteBestOnly = 1

// ForecastAndHold adds a batch to pending and returns its ticket or, if Apply would change nothing, returns only its
// results. The caller must log the ticket's Batch, which has the quotes, and later Remove the ticket from pending.
//
// It knows what pending batches take, but not their ids or what they give back. So it is exact only if nothing is
// pending and at is Now.
func (l *Ledger) ForecastAndHold(batch Batch, at Instant, pending *Pending) (results []Result, ticket *Ticket) {
	d := l.decider(at, pending)
	quoting := d.router.quoting
	var quotes []*Quote
	if quoting {
		d.router.maxQuoted = batch.maxQuoted()
		quotes = make([]*Quote, 0, len(batch.Ops))
	}
	d.decideEach(batch, func(dec decision) {
		if quoting {
			quotes = append(quotes, dec.loggedQuote(d.router.prices))
		}
		if dec.effect == noEffect {
			results = append(results, dec.result())
			return
		}
		if ticket == nil {
			ticket = &Ticket{Batch: batch, amounts: make([]amountOf, 0, len(dec.grant.claims))}
		}
		pending.add(l.policy.Limits, &dec, ticket)
	})
	if ticket == nil {
		return results, nil
	}
	if quoting {
		ticket.Batch = batch.withQuotes(quotes, l.basis)
	}
	pending.batches++
	return nil, ticket
}

// maxQuoted returns how many targets the quote of each reserve may have, or quoteBestOnly. A lone reserve or an atomic
// batch can be quoted again if its best target fills up. Any other batch cannot, because its other operations have
// taken effect by then, so Apply needs all of a reserve's targets.
func (b Batch) maxQuoted() int {
	if !b.QuoteAll && (b.Atomic || len(b.Ops) == 1) {
		return quoteBestOnly
	}
	return max(2, maxQuotedTargets/max(1, len(b.Ops)))
}

func (dec *decision) loggedQuote(prices *catalog.Catalog) *Quote {
	if dec.effect == settling || dec.effect == amending {
		return dec.call.quoteSettle(prices, dec.op.Report)
	}
	return dec.quote
}

// withQuotes returns a batch as it is logged. That leaves out the parts of a request that only quoting needs.
func (b Batch) withQuotes(quotes []*Quote, restsOn basis) Batch {
	b.Ops = slices.Clone(b.Ops)
	b.Basis = uint64(restsOn)
	for i := range b.Ops {
		op := &b.Ops[i]
		op.Quote = quotes[i]
		if op.Request != nil && op.Quote == nil {
			op.Quote = new(Quote) // A repeat has no target to quote.
		}
		if op.Request != nil && (op.Request.Prompt != nil || op.Request.Bounds != nil || op.Request.Gateway != nil) {
			op.Request = new(*op.Request)
			op.Request.Prompt, op.Request.Bounds = nil, nil
			op.Request.Gateway = op.Request.Gateway.withoutTranslations()
		}
		if op.Takeover != nil {
			op.Takeover = new(*op.Takeover)
			op.Takeover.Request = nil
		}
	}
	return b
}

// Pending is what the batches that the leader has proposed, but not yet applied, will take. The zero value is empty.
type Pending struct {
	// Kept is room that the leader's queue keeps for waiting calls without a cache hit. Quotes leave it free.
	Kept map[LimitID]KeptRoom

	amounts amounts
	batches int
	// homes maps the conversation of each pending grant to its target.
	homes map[uint64]string
}

// KeptRoom is how much of one limit a call must leave free if its prompt is cached (FromWarm) or could be (FromCold).
// Calls of a higher priority than Priority are exempt.
type KeptRoom struct {
	FromWarm, FromCold int64
	Priority           Priority
}

// keptFrom returns the room that a call must leave of a limit, so that cached calls cannot starve uncached waiters.
func (p *Pending) keptFrom(id LimitID, who *principal, isWarm bool) int64 {
	kept := p.Kept[id]
	switch {
	case who.Priority.Weight() > kept.Priority.Weight():
		return 0
	case isWarm:
		return kept.FromWarm
	default:
		return kept.FromCold
	}
}

// Len counts the batches that are pending.
func (p *Pending) Len() int { return p.batches }

// add adds what a decision takes to p, and to the ticket of its batch.
func (p *Pending) add(all *limits.Set, dec *decision, ticket *Ticket) {
	dec.eachAmount(all, func(a account, amount int64) {
		p.amounts.add(a, amount)
		ticket.add(a, amount)
	})
	for taken := range dec.nameAmounts {
		p.amounts.addName(&taken, 1)
		ticket.names = append(ticket.names, taken)
	}
	ticket.Target = dec.target()
	if dec.quote != nil && dec.quote.Conversation != 0 {
		if p.homes == nil {
			p.homes = map[uint64]string{}
		}
		p.homes[dec.quote.Conversation] = ticket.Target
		ticket.conversations = append(ticket.conversations, dec.quote.Conversation)
	}
}

// Remove takes a batch out, once it has been applied or has failed.
func (p *Pending) Remove(t *Ticket) {
	p.batches--
	for _, conversation := range t.conversations {
		delete(p.homes, conversation)
	}
	for _, taken := range t.amounts {
		p.amounts.add(taken.account, -taken.amount)
	}
	for i := range t.names {
		p.amounts.addName(&t.names[i], -1)
	}
}

// Ticket is one batch's part of a Pending.
type Ticket struct {
	// Batch is the batch as it is to be logged, with its quotes.
	Batch Batch
	// Target is where the last of its calls is expected to be granted.
	Target string

	amounts       []amountOf
	names         []amountsOfName
	conversations []uint64
}

type amountsOfName struct {
	name named.Account
	held named.Amounts
}

type amountOf struct {
	account account
	amount  int64
}

// add searches only the first 16 accounts for a match, which is enough for a batch whose calls are alike.
func (t *Ticket) add(a account, amount int64) {
	for i := range min(len(t.amounts), 16) {
		if t.amounts[i].account == a {
			t.amounts[i].amount += amount
			return
		}
	}
	t.amounts = append(t.amounts, amountOf{a, amount})
}

// Pools yields the Pool of each LimitID that the ticket counts against, some more than once.
func (t *Ticket) Pools() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, taken := range t.amounts {
			if !yield(taken.account.pool()) {
				return
			}
		}
		for _, taken := range t.names {
			if !yield(NamePool(taken.name.Label, taken.name.Name)) {
				return
			}
		}
	}
}

// account is what an amount counts against until it is in the ledger. It is either a limit or a profile's allowance of
// it, or else the calls that a breaker counts.
type account struct {
	limit   limits.Account
	breaker *health.Breaker
}

func (a account) pool() string {
	if a.breaker != nil {
		return a.breaker.QueuePool
	}
	return a.limit.Counter.Pool.Name
}

// amounts adds up what some calls will take, by account. The zero value is empty.
type amounts struct {
	limits   limits.Pending
	breakers map[*health.Breaker]int64
	names    map[named.Account]named.Amounts
}

func (p *amounts) add(a account, amount int64) {
	if a.limit.Counter != nil {
		p.limits.Add(a.limit, amount)
		return
	}
	if p.breakers == nil {
		p.breakers = map[*health.Breaker]int64{}
	}
	base.AddCount(p.breakers, a.breaker, amount)
}

// addName adds what a call holds of a name, or with a sign of -1 takes it out.
func (p *amounts) addName(taken *amountsOfName, sign int64) {
	if p.names == nil {
		p.names = map[named.Account]named.Amounts{}
	}
	total := p.names[taken.name]
	total.Add(&taken.held, sign)
	p.names[taken.name] = total
	if total == (named.Amounts{}) {
		delete(p.names, taken.name)
	}
}

// ofBreaker returns the calls that a breaker will count. It is 0 if p is nil.
func (p *amounts) ofBreaker(b *health.Breaker) int64 {
	if p == nil {
		return 0
	}
	return p.breakers[b]
}

// ofName is like ofBreaker, for one limit of a name.
func (p *amounts) ofName(limit nameLimit) int64 {
	if p == nil || len(p.names) == 0 {
		return 0
	}
	total := p.names[limit.Account]
	return total.Of(limit.Kind)
}

// nameAmounts yields what a decision takes of each of its names.
func (dec *decision) nameAmounts(yield func(amountsOfName) bool) {
	var held named.Amounts
	g := &dec.grant
	switch dec.effect {
	case granting:
		held = heldFor(g.quote.Estimate, g.quote.Ceiling, g.who.isGatewayRetry)
		held.Slots = base.Bit(!g.slotsLater)
		if g.who.isBatch {
			held = named.Amounts{Spend: held.Spend}
		}
		for i := range g.who.budgets {
			if !yield(amountsOfName{g.who.budgets[i].Account, held}) {
				return
			}
		}
	case starting, extending:
		held.Slots = base.Bit(dec.effect == starting && dec.call.SlotsAtStart)
		if dec.replacesHold() {
			held.Spend = max(0, g.quote.Ceiling-dec.call.ceiling())
		}
		for _, name := range dec.call.accounts {
			if held != (named.Amounts{}) && !yield(amountsOfName{name, held}) {
				return
			}
		}
	}
}

func (dec *decision) eachAmount(all *limits.Set, take func(account, int64)) {
	takeLimit := func(a limits.Account, amount int64) { take(account{limit: a}, amount) }
	if g := &dec.grant; dec.replacesHold() {
		more := int64(max(0, g.quote.Ceiling-dec.call.ceiling()))
		for m := range compiled.EachLimit(g.pools) {
			if m.Resource == Spend {
				takeLimit(limits.Account{Counter: &m.Counter}, more)
			}
		}
	}
	switch dec.effect {
	case starting:
		all.Accounts(dec.call.Claims, limits.Inactive, dec.call.Profile, takeLimit)
	case granting:
		g := &dec.grant
		all.Accounts(g.claims, limits.Held, g.who.Profile, takeLimit)
		for _, b := range g.breakers {
			take(account{breaker: b}, 1)
		}
	}
}
