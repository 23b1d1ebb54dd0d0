package quota

import (
	"fmt"
	"strconv"
)

// openEndedWait is the retry hint when room depends on other callers rather than on time.
const openEndedWait = Second

// shortage is how one limit fails a call.
type shortage struct {
	grade      grade
	limit      *limit
	target     string
	need, room int64
	wait       Millis
	together   bool // need is that of a whole atomic batch so far
}

// grade orders shortages by how little the caller can do about them.
type grade uint8

const (
	fits grade = iota
	busy
	spent
	noPrice
	tooLarge
)

func (s shortage) worseThan(other shortage) bool {
	return s.grade > other.grade || s.grade == other.grade && s.wait > other.wait
}

// fit returns what a call would claim of its pools, and the worst of their shortages.
func (v view) fit(r *Request, target *Target, pools []*pool) (claims []claim, worst shortage) {
	estimate := r.estimate()
	slotsLater := v.batch != nil && !r.Start
	claims = make([]claim, 0, countLimits(pools))
	for _, pool := range pools {
		for _, m := range pool.limits {
			first := len(claims)
			claims = m.appendClaims(claims, estimate, target.Price)

			var lack shortage
			switch mine := claims[first:]; {
			case m.resource == Spend && target.Price == nil:
				lack = shortage{grade: noPrice, limit: m}
			case len(mine) == 0:
			case m.resource == Slots && slotsLater && m.Amount > 0:
				mine[0].Phase = nowhere
			default:
				lack = v.lack(m, totalOf(mine))
			}
			if lack.worseThan(worst) {
				worst = lack
			}
		}
	}
	worst.target = target.Name
	return claims, worst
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

// lack says how m falls short of amount, if it does.
func (v view) lack(m *limit, amount int64) shortage {
	s := shortage{limit: m, need: amount + v.batch[m], together: v.batch[m] > 0, room: m.room(v.at) - v.ahead[m]}
	switch {
	// A batch may crowd one target only because another is busy, so only an idle ledger can rule it out.
	case amount > m.Amount || m.Amount == 0 || v.idle && s.need > m.Amount:
		s.grade = tooLarge
	case s.need <= s.room || v.idle:
		return shortage{}
	case m.resource == Spend && s.need > m.Amount-(m.metered(v.at)-m.unsettled):
		s.grade, s.wait = spent, max(1, Instant(m.calendar.Until()).Sub(v.at))
	case m.resource == Spend || m.resource == Slots:
		s.grade, s.wait = busy, openEndedWait
	default:
		// Holds do not age, so the meter alone must make the room. If they leave none, they must end first.
		goal := m.Amount - s.need - m.held - m.running - v.ahead[m]
		s.grade, s.wait = busy, Millis(m.gauge.Wait(int64(v.at), max(0, goal)))
		if goal < 0 {
			s.wait = max(s.wait, openEndedWait)
		}
	}
	return s
}

func (s shortage) refusal() *Refusal {
	m, who := s.limit, "the call"
	if s.together {
		who = "the batch"
	}
	r := &Refusal{Pool: m.pool.Name, Limit: m.Kind, RetryAfter: s.wait}
	state := fmt.Sprintf("pool %q has %s of its %s %s left, and %s needs %s",
		m.pool.Name, m.show(max(0, s.room)), m.show(m.Amount), m.Kind, who, m.show(s.need))
	switch {
	case s.grade == tooLarge:
		r.Code = NeverFits
		r.Detail = fmt.Sprintf("%s needs %s, and pool %q admits at most %s %s; ask for less or raise the limit",
			who, m.show(s.need), m.pool.Name, m.show(m.Amount), m.Kind)
	case s.grade == noPrice:
		r.Code = Unpriced
		r.Detail = fmt.Sprintf("target %q has no price, and pool %q limits %s; give it a price in the policy, or price: 0 if it is free",
			s.target, m.pool.Name, m.Kind)
	case s.grade == spent:
		r.Code = BudgetExhausted
		r.Detail = fmt.Sprintf("%s; raise the budget, or wait until it resets in %s", state, s.wait.Duration())
	case m.resource == Spend || m.resource == Slots:
		r.Code, r.Detail = RateLimited, state+"; open calls hold the rest, so try again when one settles"
	default:
		r.Code, r.Detail = RateLimited, fmt.Sprintf("%s; try again in %s", state, s.wait.Duration())
	}
	return r
}

func (m *limit) show(amount int64) string {
	if m.resource == Spend {
		return "$" + Money(amount).String()
	}
	return strconv.FormatInt(amount, 10)
}
