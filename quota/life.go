package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/internal/plant"
)

// carryOut makes a decision real.
func (l *Ledger) carryOut(s step) Result {
	wasCharged := s.call.charged()
	switch s.effect {
	case noEffect:
		return s.answer()
	case granting:
		s.call = l.grant(s.op, s.grant)
	case starting:
		s.call = l.store(l.started(s.call.draft()))
	case extending:
		s.call = l.extend(s.call, s.op.TTL)
	case settling:
		report := cmp.Or(s.op.Report, &Report{})
		settled := l.settle(s.call, report.usage(s.call.Estimate, s.call.terms.Price))
		l.learn(s.call, report, settled.usage)
		s.call = settled
	case releasing:
		if report := s.op.Report; report != nil && report.Failure == Unreachable {
			l.learn(s.call, report, nil)
		}
		s.call = l.release(s.call, Released)
	case blocking:
		s.call = l.store(&call{ID: s.op.ID, State: Released})
	}
	if s.op.Spender != nil {
		s.call = l.spend(s.call, s.op.Spender)
	}
	if len(s.op.Marks) > 0 && s.call.terms != nil {
		l.mark(s.call, s.op.Marks)
	}
	result, who := s.answer(), s.grant.who
	result.Fact = Fact{
		Granted: s.effect == granting, Settled: s.effect == settling, WasCharged: wasCharged, Charged: s.call.charged(),
		Priority: who.priority, Diverted: s.grant.diverted,
	}
	return result
}

func (l *Ledger) grant(op Op, g grant) *call {
	r := op.Request
	l.grants++
	c := &call{
		ID: op.ID, Fingerprint: r.fingerprint(), State: Reserved, Agent: r.Agent, Run: r.Run,
		Estimate: g.estimate, TTL: cmp.Or(r.TTL, DefaultTTL), GrantedAt: l.now, Claims: g.claims, terms: g.terms,
		Profile: g.who.profile, Priority: g.who.priority, Serial: l.grants, SentAt: l.now,
	}
	c.StatedInput, c.StatedOutput = r.stated(g.who)
	t := l.plan.targetByName[g.terms.Target]
	c.Previous, t.lastGrant = t.lastGrant, c.Serial
	if r.Session != "" {
		l.remember(r.sessionKey(), g.terms.Target)
	}
	for _, gate := range g.gates {
		l.pass(gate, c.ID)
	}
	c.renew(l.now)
	for m, claim := range l.plan.claims(c) {
		if claim.Phase == onHold {
			m.hold(claim)
			m.draw(c.Profile, l.now, claim.Drawn)
		}
	}
	l.joinRun(c, g.who.agent)
	if r.Start {
		l.started(c)
	}
	return l.store(c)
}

// started turns a draft's holds into charges, dated now: this is when the provider sees the call.
func (l *Ledger) started(draft *call) *call {
	for m, claim := range l.plan.claims(draft) {
		m.start(claim, l.now)
	}
	draft.State, draft.SentAt = Started, l.now
	draft.renew(l.now)
	return draft
}

func (l *Ledger) extend(c *call, ttl Millis) *call {
	next := c.draft()
	for m, claim := range l.plan.claims(next) {
		if claim.Phase == nowhere {
			m.start(claim, l.now) // The call is running after all, whether or not there is room.
		}
	}
	next.State, next.TTL = Started, cmp.Or(ttl, c.TTL)
	next.renew(l.now)
	return l.store(next)
}

// lastDraft is draft for a call that ends. The ledger will keep only its record, so the copy is
// overwritten by the next.
func (l *Ledger) lastDraft(c *call) *call {
	claims := l.ending.Claims[:0]
	claims = append(claims, c.Claims...)
	l.ending = *c
	l.ending.Claims = claims
	return &l.ending
}

func (l *Ledger) settle(c *call, usage *Usage) *call {
	next := l.lastDraft(c)
	if !c.open() {
		// Its claims returned when it ended, but the provider billed it all the same.
		next.Profile = cmp.Or(l.plan.profileOf(c.Agent), anyone).nameFor(c.Agent)
		next.Claims = l.plan.missingClaims(next)
		for i := range next.Claims {
			next.Claims[i].Phase = nowhere
		}
	}
	var counted [Spend + 1]int64 // by resource
	for m, claim := range l.plan.claims(next) {
		owed := m.pool.Rules.owed(claim.Resource, claim.Amount+claim.Beyond, c.Estimate, usage)
		counted[claim.Resource] = max(counted[claim.Resource], owed)
		if !c.open() {
			claim.Amount = 0
		}
		m.correct(next.Profile, claim, l.now, owed)
		m.settle(claim, l.now, claim.owedPart(owed))
	}
	l.leaveRun(next, usage)
	next.State, next.usage = Settled, usage
	usage.Counted = max(counted[Tokens], counted[InputTokens]+counted[OutputTokens])
	l.usage.record(l.now, next)
	return l.store(next)
}

// release returns everything.
func (l *Ledger) release(c *call, end State) *call {
	next := l.lastDraft(c)
	for m, claim := range l.plan.claims(next) {
		m.correct(c.Profile, claim, l.now, 0)
		m.settle(claim, l.now, 0)
	}
	l.leaveRun(c, nil)
	l.dropProbes(c, end)
	next.State = end
	return l.store(next)
}

// lapse moves on a call whose caller has been silent until it was due.
func (l *Ledger) lapse(c *call) {
	if c.State == Reserved {
		l.release(c, Expired)
		return
	}
	if l.now >= c.givenUp() {
		usage := Report{}.usage(c.Estimate, c.terms.Price)
		usage.Assumed = true
		l.notices = append(l.notices, Notice{Assumed: l.settle(c, usage).reservation()})
		return
	}

	// The provider may have billed it, so no token or money returns.
	next := c.draft()
	next.State, next.Due = Unknown, c.givenUp()
	if plant.Bug == plant.LeaseRefund {
		for m, claim := range l.plan.claims(next) {
			m.settle(claim, l.now, 0)
		}
		next.Claims = nil
	}
	if l.now >= c.presumedOver() {
		for m, claim := range l.plan.claims(next) {
			if claim.Phase == running {
				m.finish(claim, l.now)
			}
		}
	} else if slices.ContainsFunc(c.Claims, func(c claim) bool { return c.Phase == running }) {
		next.Due = c.presumedOver()
	}
	l.store(next)
}
