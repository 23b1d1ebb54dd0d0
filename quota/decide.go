package quota

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/objects"
	"github.com/quorate/quorate/quota/internal/routing/hints"
	"github.com/quorate/quorate/quota/internal/usage"
)

// decider decides what an operation would do. Deciding changes nothing, so Apply and the leader's forecasts share every
// rule, and a refusal leaves no trace.
type decider struct {
	calls   *callTable
	history *usage.History
	objects *objects.Table
	router  router
}

// decider returns a decider for the ledger as it will be at an instant, after pending, which is nil in Apply.
func (l *Ledger) decider(at Instant, pending *Pending) decider {
	check := checker{
		policy: l.policy, health: l.health, names: l.names, format1Runs: l.budgets.Runs, pauses: &l.pauses,
		view: limits.View{At: max(at, l.now)},
	}
	if pending != nil {
		check.ahead, check.view.Ahead = &pending.amounts, &pending.amounts.limits
	}
	isForecast := pending != nil
	logsQuotes := l.basis > 0 // A ledger of version 1 has no quotes.
	r := router{checker: check, hints: l.hints, pending: pending, quoting: isForecast && logsQuotes}
	if r.quoting {
		r.prices, r.checker.abandoned = l.Catalog(), &l.calls.abandoned
	}
	return decider{calls: l.calls, history: l.history, objects: l.objects, router: r}
}

// decision is what the decider has concluded about one operation. Ledger.execute carries it out.
type decision struct {
	op      *Op
	effect  effect
	refusal *Refusal
	call    *call // as it is before the operation, or nil if the id is not known
	// grant is set for a grant, and for a takeover that replaces its call's hold.
	grant grant
	// quote is what the leader has worked out for a reserve or a takeover, even for one that it would refuse.
	quote *Quote
}

// effect is what an operation does to its call.
type effect uint8

const (
	noEffect effect = iota // a refusal, or a repeat
	granting
	starting
	extending
	settling
	releasing
	blockingID // an id that was given up before its reserve arrived can no longer be granted
	amending   // the gateway raises the counts of a call that somebody else has settled
)

// target returns the target of a grant or a start. For any other effect it is empty.
func (dec *decision) target() string {
	switch dec.effect {
	case granting:
		return dec.grant.candidate.Name
	case starting:
		return dec.call.details.Target
	default:
		return ""
	}
}

// replacesHold reports whether the decision is a takeover that gives its call the money of a new quote.
func (dec *decision) replacesHold() bool {
	return (dec.effect == starting || dec.effect == extending) && dec.grant.candidate.Target != nil
}

// result returns the answer to an operation that has no effect.
func (dec *decision) result() Result {
	if dec.refusal != nil {
		return Result{Refusal: dec.refusal}
	}
	return Result{Reservation: dec.call.reservation()}
}

// decide decides one operation that is not part of an atomic batch.
func (d *decider) decide(op *Op) (dec decision) {
	if refusal := op.Check(); refusal != nil {
		return decision{refusal: refusal}
	}
	if op.Verb == Reserve {
		return d.decideReserve(op, 0)
	}
	c := d.calls.find(op.ID)
	dec.op, dec.call = op, c
	givesUp := op.Verb == Release || op.Report != nil && op.Report.Failure.Unsent()
	switch {
	case c == nil && givesUp:
		dec.effect, dec.refusal = blockingID, d.checkCapacity(op, 0, 1)
	case c == nil:
		dec.refusal = notFound(op.ID)
	case !c.belongsTo(op.sender()):
		dec.refusal = notYours(op.ID)
	case op.Takeover != nil && c.isOpen():
		dec.effect, dec.refusal = d.decideTakeover(&dec)
	case op.Verb == Start:
		dec.effect, dec.refusal = d.decideStart(c, op)
	case op.Verb == Extend:
		dec.effect, dec.refusal = decideExtend(c)
	case op.Verb == Release:
		dec.effect, dec.refusal = decideRelease(c)
	case op.FromGateway && c.provisional && !givesUp:
		dec.effect = amending
	default:
		dec.effect, dec.refusal = decideSettle(c, givesUp)
	}
	if c != nil && dec.effect != noEffect {
		dec.refusal = cmp.Or(protectGatewayCall(c, op), checkJobStep(c, op, dec.effect))
	}
	if dec.refusal != nil {
		dec.effect = noEffect
	}
	return dec
}

// decideEach decides the operations of a batch in order, and passes each decision to use. In a batch that is not atomic
// it calls use before it decides the next operation, which therefore sees what use has changed.
func (d *decider) decideEach(batch Batch, use func(decision)) {
	if !batch.Atomic {
		for i := range batch.Ops {
			use(d.decide(&batch.Ops[i]))
		}
		return
	}
	decisions, refusal := d.decideTogether(batch.Ops, false)
	if refusal != nil && refusal.RetryAfter > 0 { // Do not tell the caller to wait if the batch could never fit.
		_, neverFits := d.decideTogether(batch.Ops, true)
		refusal = cmp.Or(neverFits, refusal)
	}
	for i := range batch.Ops {
		if refusal != nil { // One refusal answers the whole of an atomic batch.
			use(decision{refusal: refusal})
		} else {
			use(decisions[i])
		}
	}
}

// decideTogether decides each reserve of an atomic batch as if those before it had been granted, and stops at the first
// refusal. With idle it pretends that nothing else is used or held.
func (d *decider) decideTogether(ops []Op, idle bool) ([]decision, *Refusal) {
	if refusal := checkAtomic(ops); refusal != nil {
		return nil, refusal
	}
	inBatch, taken := *d, new(amounts)
	inBatch.router.placed = map[hints.Name]string{}
	check := &inBatch.router.checker
	check.batch, check.view.Batch = taken, &taken.limits
	check.view.Idle = idle

	decisions, granted := make([]decision, len(ops)), 0
	for i := range ops {
		dec, r := &decisions[i], ops[i].Request
		*dec = inBatch.decideReserve(&ops[i], granted)
		if dec.refusal != nil {
			return nil, dec.refusal
		}
		if dec.effect == granting {
			if refusal := checkDistinctModels(decisions[:i+1]); refusal != nil {
				return nil, refusal
			}
			granted++
			inBatch.router.placed[hints.Name{Owner: r.Agent, Name: r.Session}] = dec.target()
			dec.eachAmount(check.policy.Limits, taken.add)
			for ofName := range dec.nameAmounts {
				taken.addName(&ofName, 1)
			}
		}
	}
	return decisions, nil
}

// decideReserve decides a reserve. earlier counts the grants before it in its atomic batch, which no table holds yet.
func (d *decider) decideReserve(op *Op, earlier int) (dec decision) {
	dec.op = op
	if known := d.calls.find(op.ID); known != nil {
		dec.call, dec.refusal = known, checkRepeat(known, op)
		return dec
	}
	if op.NeedsVersion2() && !d.router.checker.policy.Config.TrackSpend {
		dec.refusal = NeedsVersion2()
		dec.refusal.ID = op.ID
		return dec
	}
	// The leader routes a reserve and logs its quote, which every node then only checks. Format 1 has no quotes.
	if op.Quote != nil {
		dec.refusal = d.router.followQuote(op, &dec.grant)
	} else {
		dec.quote, dec.refusal = d.router.route(op, &dec.grant)
	}
	if dec.refusal == nil {
		newCalls := earlier + 1 // Each takes a place among the open calls, and one among the ids.
		dec.refusal = cmp.Or(d.checkCapacity(op, newCalls, newCalls), d.checkHistoryRoom(op),
			d.router.checker.checkNameCapacity(&dec.grant.who, earlier), d.checkJobRoom(op, earlier))
	}
	if dec.refusal != nil {
		dec.refusal.ID = op.ID
		return decision{refusal: dec.refusal, quote: dec.quote}
	}
	dec.effect = granting
	return dec
}

// checkRepeat refuses a reserve under a known id, unless it repeats the request of a call that is still open.
func checkRepeat(c *call, op *Op) *Refusal {
	switch {
	case c.details == nil:
		return refuse(WrongState, c.ID, "the id %q was given up before this reserve arrived; use a new id", c.ID)
	case c.Fingerprint != op.Request.fingerprint() || !c.belongsTo(Viewer{Key: op.Key, Bound: op.Bound}):
		return refuse(IDConflict, c.ID, "the id %q belongs to a different request; use a new id for a new call", c.ID)
	case !c.isOpen():
		return wrongState(c, "use a new id for a new call")
	default:
		return nil
	}
}

func (d *decider) decideStart(c *call, op *Op) (effect, *Refusal) {
	if !c.isOpen() {
		return noEffect, wrongState(c, "do not send the call, but reserve again under a new id")
	}
	if c.State != Reserved {
		return noEffect, nil
	}
	if refusal := d.router.checker.checkStart(c, op.Behind); refusal != nil {
		refusal.ID = c.ID
		return noEffect, refusal
	}
	return starting, nil
}

func decideExtend(c *call) (effect, *Refusal) {
	if c.State == Started || c.State == Unknown {
		return extending, nil
	}
	return noEffect, wrongState(c, "only a started call has a lease to extend")
}

func decideRelease(c *call) (effect, *Refusal) {
	switch c.State {
	case Reserved:
		return releasing, nil
	case Released, Expired:
		return noEffect, nil
	case Settled:
		return noEffect, wrongState(c, "its usage stands")
	default:
		return noEffect, wrongState(c, "settle it, with the failure not_sent if the provider never saw it")
	}
}

func decideSettle(c *call, notSent bool) (effect, *Refusal) {
	switch {
	case notSent && c.isOpen() && c.KnownInput != nil: // The provider has counted its input, so it was sent after all.
		return settling, nil
	case notSent && c.isOpen():
		return releasing, nil
	case notSent || c.State == Settled:
		return noEffect, nil
	case c.details == nil:
		return noEffect, wrongState(c, "it was never granted, so there is no target to charge")
	default:
		return settling, nil
	}
}

// protectGatewayCall refuses an operation on one of the gateway's calls, unless the gateway sent it. Once the call's
// lease has passed its gateway may be gone, so an admin may then end it.
func protectGatewayCall(c *call, op *Op) *Refusal {
	switch {
	case !c.Gateway || op.FromGateway:
		return nil
	case c.Job != nil && (op.Key != "" || op.Verb == Extend || c.State == Started):
		return refuse(Forbidden, c.ID, "the reservation %q is that of a %s, which Quorate settles from its results; "+
			"to end it, cancel the %[2]s. An admin may settle it only once it is unknown", c.ID, c.Job.Kind)
	case op.Key != "" || op.Verb == Extend:
		return refuse(Forbidden, c.ID,
			"the gateway is proxying the call %q, and settles it by itself; to end it, close its connection", c.ID)
	case c.State == Started:
		return refuse(Forbidden, c.ID,
			"the gateway is still proxying the call %q; an admin may settle it only once it is unknown", c.ID)
	default:
		return nil
	}
}

// checkCapacity refuses op if the call table, or its key's share of that, has no room for moreOpen open calls and
// moreIDs ids. A call's id is counted from its grant, so there is always room to end it.
func (d *decider) checkCapacity(op *Op, moreOpen, moreIDs int) *Refusal {
	const endCalls, slowDown = "settle or release some", "slow down, and end calls rather than let them expire"
	full := func(format string, args ...any) *Refusal {
		return &Refusal{Code: LedgerFull, ID: op.ID, Detail: fmt.Sprintf(format, args...), RetryAfter: base.OpenEndedWait}
	}
	t := d.calls
	freeOpen, freeIDs := t.caps.open-len(t.open), t.caps.ids-len(t.open)-t.ended.Len()
	switch {
	case moreOpen > freeOpen:
		return full("the ledger holds its limit of %d open reservations; %s", t.caps.open, endCalls)
	case moreIDs > freeIDs:
		return full("the ledger remembers its limit of %d ids; %s", t.caps.ids, slowDown)
	case op.Key == "":
		return nil
	}
	open, ended := t.held.Rows.Of(op.Key), t.ended.RecordsOf(op.Key)
	switch {
	case moreOpen > 0 && !keyshare.Fits(op.Key, open, moreOpen, freeOpen):
		return full("this key has %d open reservations, which is its share of the ledger's %d; %s",
			open, t.caps.open, endCalls)
	case !keyshare.Fits(op.Key, open+ended, moreIDs, freeIDs):
		return full("the ledger remembers %d ids of this key, which is its share of %d; %s",
			open+ended, t.caps.ids, slowDown)
	case d.bytesOf(op.Key) >= t.caps.keyBytes:
		return full("this key has its limit of %d MiB in the ledger, with %d open reservations and %d ended ones; "+
			"settle or release open ones, slow down, or spread the agents over more keys", t.caps.keyBytes>>20, open, ended)
	default:
		return nil
	}
}

// bytesOf returns about how much memory an agent key's rows take, in all tables together.
func (d *decider) bytesOf(key string) int {
	return d.calls.held.Bytes.Of(key) + d.calls.ended.BytesOf(key) + d.router.hints.BytesOf(key)
}
