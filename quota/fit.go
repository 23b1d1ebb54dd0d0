package quota

import (
	"cmp"
	"slices"
	"sort"
)

// asker is who wants a call, as the limits see it.
type asker struct {
	agent    *profile
	profile  string // the name that shares and allowances belong to
	priority Priority
	run      string
	sender   sender
	behind   *Behind
	// reportingKey is its key, unless the gateway will report on the call.
	reportingKey string
	// waited is how long the call has queued, and mayWait how much longer it can.
	waited, mayWait Millis
	// cached is the input that the call is expected to read from its target's cache.
	cached int64
	// margin is the room that it must leave of the limit that is being weighed.
	margin int64
}

// fit turns an option's quote into claims, and finds the worst of its shortages.
func (v view) fit(r *Request, who asker, o *option) {
	target, quoted := o.target, o.quote.Claims
	who.cached = o.quote.Estimate.CachedInputTokens
	slotsLater := v.batch != nil && !r.Start
	var worst shortage
	note := v.noting(target.Name, &worst)
	model := cmp.Or(o.quote.Model, target.Model)
	gates := v.withKeyGates(target.gatesFor(model, who), model, target, who)
	o.usualLength = target.latency.usualFor(who.sender.key, v.at)
	o.isProbe = slices.ContainsFunc(gates, (*gate).needsProbe)
	for _, g := range gates {
		if lack, matters := v.gateLack(g, who); matters {
			note(lack)
		}
	}
	claims := make([]claim, 0, len(quoted))
	for _, pool := range o.all {
		for _, m := range pool.limits {
			var own []QuotedClaim
			own, quoted = cutClaims(quoted, m)
			first := len(claims)
			who.margin = 0
			for _, c := range own {
				claims = append(claims, claim{Limit: m.number, Resource: c.Resource, Phase: onHold, Amount: c.Amount, Predicted: c.Predicted})
				who.margin = max(who.margin, c.Margin)
			}
			amount := totalOf(claims[first:])
			claims = v.divide(claims, first, m, who)
			switch {
			case m.resource == Spend && target.Price == nil:
				note(shortage{grade: noPrice, limit: m})
			case m.resource == Slots && slotsLater && v.couldEverFit(m, who, amount):
				for i := first; i < len(claims); i++ {
					claims[i].Phase = nowhere
				}
			case len(own) > 0:
				v.weigh(m, who, amount, note)
			}
		}
	}
	if who.run != "" {
		for _, m := range who.agent.runLimits {
			note(v.runLack(m, who, o.quote, target.Price))
		}
	}
	o.claims, o.lack = claims, worst
	if o.fits() {
		o.gates = v.passing(gates, who)
	}
}

// noting returns a function that keeps the worst of a target's shortages.
func (v view) noting(target string, worst *shortage) func(shortage) {
	return func(lack shortage) {
		lack.target = target
		if v.watch != nil {
			v.watch(lack)
		}
		if lack.worseThan(*worst) {
			*worst = lack
		}
	}
}

// appendClaims adds what a call takes of m. A free call takes no money, and so passes a spent budget.
func (m *limit) appendClaims(claims []claim, e Estimate, price *Price) []claim {
	if m.resource == Spend && price.free() {
		return claims
	}
	for _, part := range m.pool.Rules.parts(m.resource) {
		claims = append(claims, m.claim(part, e, price))
	}
	return claims
}

func (m *limit) claim(what Resource, e Estimate, price *Price) claim {
	return claim{Limit: m.number, Resource: what, Phase: onHold, Amount: m.pool.Rules.estimated(what, e, price)}
}

func countLimits(pools []*pool) (n int) {
	for _, pool := range pools {
		n += len(pool.limits)
	}
	return n
}

func totalOf(claims []claim) (total int64) {
	for _, c := range claims {
		total += c.Amount
	}
	return total
}

// weigh notes how a limit, and the profile's ceiling on it, meet an amount.
func (v view) weigh(m *limit, who asker, amount int64, note func(shortage)) {
	s := v.lack(m, who, amount)
	note(s)
	if own, isShort := v.keyLack(m, who, amount); isShort {
		note(own)
	}
	if own := m.shares[who.profile]; own != nil && own.ceiling != nil && s.standing != Guaranteed {
		if m.Meter == MeterBucket {
			amount = min(amount, own.ceiling.Amount-v.batch[account{limit: own.ceiling}]) // The excess is debt.
		}
		who.margin = 0
		note(v.lack(own.ceiling, who, amount))
	}
}

func (v view) couldEverFit(m *limit, who asker, amount int64) (could bool) {
	could, v.idle, v.batch = true, true, nil
	v.weigh(m, who, amount, func(s shortage) { could = could && s.grade == fits })
	return could
}

// withheld returns what of m only a critical call may have.
func (m *limit) withheld(who asker) int64 {
	if who.priority == Critical {
		return 0
	}
	return m.Critical
}

// mostFor returns what a caller could have of m if it were idle, and its provider had not lowered it.
func (m *limit) mostFor(who asker) int64 { return m.Amount - m.withheld(who) - m.unlent(who.profile) }

// lack says how m falls short of amount, if it does.
func (v view) lack(m *limit, who asker, amount int64) shortage {
	inBatch := v.batch[account{limit: m}]
	s := shortage{
		limit: m, need: amount + inBatch, together: inBatch > 0, standing: v.standing(m, who, amount, v.at),
		most: m.mostFor(who), withheld: m.withheld(who),
	}
	spare := s.most - s.need
	if m.gauge != nil && spare < m.cut {
		spare -= m.running // It is larger than the lowered limit, and must not wait for silent calls to test that.
	}
	s.cut, s.guard = m.ceded(v.at, s.standing, spare)
	s.most -= s.cut
	if s.standing != Guaranteed {
		s.margin = min(who.margin, max(0, spare-s.cut-s.guard))
	}
	var allowances int64
	s.kept, allowances = v.kept(m, who, amount, v.at)
	s.room = m.room(v.at) - v.ahead[account{limit: m}] - s.withheld - s.kept - s.cut - s.guard - s.margin

	switch {
	// A batch may crowd one target only because another is busy, so only an idle ledger can rule it out.
	case amount > s.most || m.Amount == 0 || v.idle && s.need > s.most:
		s.grade = tooLarge
	case v.idle:
	case m.resource == Spend && s.need > m.Amount-s.withheld-(m.metered(v.at)-m.unsettled):
		s.grade, s.wait = spent, max(1, Instant(m.calendar.Until()).Sub(v.at))
		s.soonest = s.wait
	case s.need > s.room:
		s.grade = busy
		v.time(&s, who, amount)
	case s.need > s.room-allowances:
		s.grade = queued
		v.time(&s, who, amount)
	case s.standing != Guaranteed && who.behind != nil && slices.Contains(who.behind.Limits, m.id()):
		s.grade, s.openEnded = queued, true
	case s.standing != Guaranteed && who.waited > 0 && v.paceDelay(m) > 0:
		s.grade, s.wait = queued, v.paceDelay(m)
	}
	return s
}

// time works out when a shortage will end: if nothing happens, and if every open call gives all back.
func (v view) time(s *shortage, who asker, amount int64) {
	m, now := s.limit, int64(v.at)
	if m.resource == Spend || m.resource == Slots {
		s.openEnded = true
		return
	}
	free := m.Amount - s.need - s.withheld
	s.soonest = Millis(m.gauge.Wait(now, max(0, free)+m.unsettled))

	// Holds do not age, so the meter alone must make the room. If they leave none, they must end first.
	goal := free - s.cut - s.guard - s.margin - m.held - m.running - v.ahead[account{limit: m}]
	if m.Meter == MeterCalendar || len(m.guaranteed)+len(m.allowances) == 0 {
		goal -= s.kept
		s.wait, s.openEnded = Millis(m.gauge.Wait(now, max(0, goal))), goal < 0
		return
	}

	// What must be left for others moves too, but never faster than the room grows.
	fitsAfter := func(wait int) bool {
		at := v.at.Add(Millis(wait))
		guarantees, allowances := v.kept(m, who, amount, at)
		return m.metered(at) <= goal-guarantees-allowances
	}
	longest := int(min(Millis(m.gauge.Wait(now, 0))+m.Kind.Period(), MaxLease))
	if s.openEnded = !fitsAfter(longest); !s.openEnded {
		s.wait = Millis(sort.Search(longest, fitsAfter))
	}
}
