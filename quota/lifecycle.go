package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/routing"
)

const (
	// Input that was claimed with a predicted cache hit stays held until the provider states it, or until an extend comes
	// predictionHold after the start. A hold does not refill, and a call that is not streamed states its input late.
	predictionHold = 5 * Second
	// unknownKeep is how long a call stays unknown before the ledger settles it by itself.
	unknownKeep = Day
	// maxExpiriesPerEntry bounds the calls that time out in one entry. A key can make all its calls due at one instant,
	// and every other call would have to wait for them. The rest follow in the next entries.
	maxExpiriesPerEntry = 2000
)

func (l *Ledger) execute(dec *decision) Result {
	c, op := dec.call, dec.op
	transition := Transition{WasCharged: c.isCharged(), WasCounted: c.countedInput()}
	if dec.replacesHold() {
		c = l.replaceHold(c, &dec.grant)
	}
	switch dec.effect {
	case noEffect:
		return dec.result()
	case granting:
		c = l.grant(op, &dec.grant)
		transition.Granted = true
		transition.Priority, transition.Diverted = dec.grant.who.Priority, dec.grant.quote.Diverted
	case starting:
		c = c.clone().start(l.policy.Limits, l.now)
		l.beginInNames(c, "")
		c = l.store(c)
	case extending:
		if c.Job != nil {
			c = l.bindJob(c, op)
		} else {
			c = l.extend(c.clone(), op)
		}
	case settling:
		c = l.settleAndLearn(c, op)
		transition.Settled = true
	case amending:
		c = l.amend(c, op)
	case releasing:
		if op.Report != nil && op.Report.Failure == Unreachable && !c.isBatch() {
			l.health.Learn(new(l.calls.outcomeOf(c, op, new(Usage))))
		}
		c = l.release(c, Released)
	case blockingID:
		c = l.store(&call{ID: op.ID, State: Released, Key: op.Key})
	}
	if op.Takeover != nil {
		c = c.clone()
		c.TakeoverToken, c.Gateway = op.Takeover.Token, op.FromGateway
		c = l.extend(c, &Op{TTL: op.Takeover.Lease})
	}
	if len(op.AffinityKeys) > 0 && c.details != nil {
		l.hints.Sessions.SetOrigin(op.AffinityKeys, c.asOrigin(), c.Key, l.now)
	}
	if op.Object != nil {
		l.recordObject(c, op.Object)
	}
	transition.Key = c.Key
	transition.Charged, transition.Counted = c.isCharged(), c.countedInput()
	return Result{Reservation: c.reservation(), Transition: transition}
}

// asOrigin describes a call to those that follow up on its reply.
func (c *call) asOrigin() routing.Origin {
	origin := routing.Origin{
		Target: c.details.Target, Tokens: c.Estimate.InputTokens + c.Estimate.OutputTokens, MostTokens: c.Held.Tokens,
	}
	if c.usage != nil {
		origin.Tokens = c.usage.InputTokens + c.usage.OutputTokens
	}
	if c.usage != nil && c.usage.Failure == "" && c.details.Source != nil {
		origin.MostTokens = origin.Tokens
	}
	return origin
}

// store saves c as the open or ended call of its id, and returns it.
func (l *Ledger) store(c *call) *call {
	c.Index = l.index
	if old := l.calls.open[c.ID]; old != nil {
		l.policy.Limits.CountSlots(old.Claims, old.Profile, -1)
	}
	if c.isOpen() {
		l.policy.Limits.CountSlots(c.Claims, c.Profile, 1)
		l.calls.put(c)
	} else {
		l.calls.end(c, l.now, l.version)
	}
	return c
}

func (l *Ledger) grant(op *Op, g *grant) *call {
	r, target := op.Request, g.candidate.Target
	c := newCall(op, g, l.calls.detailsOf(g, op.Quote != nil), l.now)
	if c.isBatch() {
		c.Serial = l.health.NextSerial()
	} else {
		c.Serial, c.Previous = l.health.Grant(target, g.breakers, c.ID, c.Key)
	}
	if op.Quote != nil && op.Quote.Conversation != 0 {
		l.hints.Sessions.Homes.Put(op.Quote.Conversation, target.Name, c.Key, l.now)
	}
	if r.Session != "" {
		l.hints.Sessions.AddToSession(r.Agent, r.Session, target.Name, c.Key, l.now)
	}
	l.policy.Limits.Hold(c.Claims, c.Profile, l.now)
	if l.policy.Config.TrackSpend {
		c.accounts = g.who.accounts()
	} else {
		l.joinFormat1Run(c, &g.who)
	}
	if r.Start {
		c.start(l.policy.Limits, l.now)
	}
	l.beginInNames(c, op.Bound)
	return l.store(c)
}

// start turns a call's holds into charges, and returns c. It changes c, so pass a new call or a clone.
func (c *call) start(all *limits.Set, now Instant) *call {
	c.startClaims(all, c.Claims, now)
	c.State = Started
	c.SentAt = now
	c.renew(now)
	return c
}

// extend renews the lease of c, which must be a clone, and applies op.Input or op.Began.
func (l *Ledger) extend(c *call, op *Op) *call {
	l.policy.Limits.RetakeSlots(c.Claims, l.now)
	switch {
	case c.KnownInput != nil: // Only the first statement of the input counts, so a repeat corrects nothing twice.
	case op.Input != nil:
		// The limits on tokens are corrected now. The money stays held until the settle.
		in := *op.Input
		stated := Usage{
			InputTokens: in.InputTokens, CachedInputTokens: in.CachedInputTokens, OutputTokens: c.Estimate.MaxOutputTokens,
		}
		fix := l.correction(c, &stated, op.reporter(), op.sender())
		fix.CacheHit = fix.Usage.CachedInputTokens
		l.policy.Limits.CorrectInput(c.Claims, &fix, l.now)
		c.KnownInput, c.InputReporter = &in, op.reporter()
		l.hints.Caches.LearnInput(c.forCaches(), in, l.now)
	case op.Began:
		l.hints.Caches.LearnReplyBegan(c.forCaches(), l.now)
	case l.now.Sub(c.SentAt) >= predictionHold:
		l.policy.Limits.ChargePredictions(c.Claims, l.now)
	}
	c.State = Started
	c.TTL = cmp.Or(op.TTL, c.TTL)
	c.renew(l.now)
	return l.store(c)
}

// release ends a call as Released or Expired, and returns all that it took.
func (l *Ledger) release(c *call, end State) *call {
	c = l.calls.cloneToEnd(c)
	l.policy.Limits.Release(c.Claims, c.Profile, l.now)
	l.releaseInNames(c)
	l.health.DropProbes(c.ID, c.details.Target, c.details.Model, end == Expired)
	c.State = end
	return l.store(c)
}

// expireDueCalls times out the calls that are due. Calls without a key, as all are in format 1, are never put off.
func (l *Ledger) expireDueCalls() {
	for done := 0; ; done++ {
		c := l.calls.firstDue()
		if c == nil || c.Due > l.now || done >= maxExpiriesPerEntry && c.Key != "" {
			return
		}
		l.events.ExpiredPools = append(l.events.ExpiredPools, new(c.forBudgets()).BudgetPools()...)
		if l.policy.HasBudgets() {
			l.events.ExpiredPools = slices.AppendSeq(l.events.ExpiredPools, c.reservation().NamePools())
		}
		if next := l.timeOut(c); next.State != c.State {
			l.events.Expiries = append(l.events.Expiries, next.reservation())
		}
	}
}

// timeOut handles a call that is due: a reserved one expires, and a started one becomes unknown and is later settled.
func (l *Ledger) timeOut(c *call) *call {
	if c.State == Reserved {
		return l.release(c, Expired)
	}
	if c.Job != nil {
		return l.timeOutJob(c)
	}
	givenUp := c.givenUpAt()
	if l.now >= givenUp {
		return l.giveUp(c)
	}

	// The provider may have billed the call, so no token or money returns. Its slots do, once it is presumed over.
	c = c.clone()
	c.State, c.Due = Unknown, givenUp
	l.policy.Limits.ChargePredictions(c.Claims, l.now)
	if l.now >= c.presumedOver() {
		l.policy.Limits.Finish(c.Claims, l.now)
	} else if hasPhase(c.Claims, limits.Running) || len(c.accounts) > 0 {
		c.Due = c.presumedOver()
	}
	return l.store(c)
}

// giveUp settles a call that has stayed unknown.
func (l *Ledger) giveUp(c *call) *call {
	used, inputKnown := c.charge(nil, nil)
	used.Assumed = true
	settled := l.settle(c, used, inputKnown, new(Op))
	l.events.notify(Notice{Assumed: settled.reservation()})
	return settled
}
