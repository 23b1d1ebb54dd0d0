package quota

import (
	"slices"

	"github.com/quorate/quorate/quota/internal/meter"
)

// share is one profile's part of one limit. Its guarantee and its ceiling are limits of their own,
// with the meter of the one they divide, so they are held, charged and settled like any other.
//
// A bucket's guarantee is a stock that calls empty and never overdraw: what it cannot cover is
// borrowed, and does not delay its refill. On the other meters it counts all that the profile uses.
type share struct {
	Share
	guarantee, ceiling *limit // either may be nil
}

// limitsFor returns the pool's limits, with a profile's parts of them.
func (p *pool) limitsFor(profile string) (limits []*limit) {
	for _, m := range p.limits {
		limits = append(limits, m)
		if s := m.shares[profile]; s != nil {
			limits = append(limits, s.guarantee, s.ceiling)
		}
	}
	return slices.DeleteFunc(limits, func(m *limit) bool { return m == nil })
}

// Standing is a call's right to a limit, strongest first.
type Standing uint8

// The standings.
const (
	// Guaranteed calls are within their profile's guarantee.
	Guaranteed Standing = iota
	// Allowed calls are within their profile's allowance, or the limit has none for it.
	Allowed
	// Borrowing calls can have only what the others leave.
	Borrowing
)

// account is what an amount that is not in the ledger yet counts against: a limit, or one
// profile's allowance of it, or one run's use of it; or else the calls that pass a gate.
type account struct {
	limit *limit
	name  string
	gate  *gate
}

func (v view) pending(a account) int64 { return v.ahead[a] + v.batch[a] }

// stock returns what is left of a guarantee. It is negative once the profile has used more.
func (v view) stock(s *share, at Instant) int64 {
	if s == nil || s.guarantee == nil {
		return 0
	}
	return s.guarantee.room(at) - v.pending(account{limit: s.guarantee})
}

// standing lets a warm call overdraw its profile's allowance by the size of its cache hit. The profile has
// just paid for writing that prefix, and would have to again if its next turn waited for the debt to clear.
func (v view) standing(m *limit, who asker, amount int64, at Instant) Standing {
	if s := m.shares[who.profile]; s != nil && s.guarantee != nil && amount <= v.stock(s, at) {
		return Guaranteed
	}
	overdraft := who.cached * bit(m.freesCacheReads())
	if a := m.allowance(who.profile); a != nil && v.allowanceLeft(m, a, at) < -overdraft {
		return Borrowing
	}
	return Allowed
}

// unlent returns what of a limit the other profiles' guarantees put out of reach for good.
func (m *limit) unlent(profile string) int64 {
	if own := m.shares[profile]; own != nil {
		return m.shrunk(m.promised - (own.Guaranteed - own.Lendable))
	}
	return m.shrunk(m.promised)
}

// kept returns what a call must leave of m: for the others' guarantees and, beyond those, for
// their allowances.
func (v view) kept(m *limit, who asker, amount int64, at Instant) (guarantees, allowances int64) {
	profile, standing := who.profile, v.standing(m, who, amount, at)
	// What it has lent may be in use, and must not be made good out of another's guarantee.
	if own := m.shares[profile]; standing == Guaranteed && amount <= v.stock(own, at)-own.Lendable {
		return 0, 0
	}
	var unheld int64
	for _, s := range m.guaranteed {
		if s.guarantee.profile != profile {
			stock := v.stock(s, at)
			if m.Meter == MeterBucket && s.guarantee.metered(at) > 0 {
				stock++ // The unit that is on its way.
			}
			guarantees += max(0, stock-s.Lendable)
			unheld += max(0, s.Guaranteed-s.guarantee.held-s.guarantee.running)
		}
	}
	if m.Meter == MeterBucket {
		// Holds do not refill, so they must leave room for the guarantees to fill up in.
		guarantees = max(guarantees, unheld-m.metered(at))
	}
	if guarantees = m.shrunk(guarantees); standing != Borrowing {
		return guarantees, 0
	}
	for i := range m.allowances {
		if a := &m.allowances[i]; a.Profile != profile {
			allowances = min(allowances+v.allowanceKept(m, a, at), meter.Ceiling)
		}
	}
	if m.gauge != nil {
		// A large call would starve if it had to wait for more than the limit can ever hold.
		allowances = max(0, min(allowances, m.enforced()-m.guard(at)-m.held-m.running-guarantees-amount))
	}
	return guarantees, allowances
}

// divide completes a call's claims on m, which are the last in claims, with what they take of its
// profile's share and allowance.
func (v view) divide(claims []claim, first int, m *limit, who asker) []claim {
	s := m.shares[who.profile]
	if s == nil && len(m.allowances) == 0 {
		return claims
	}
	draws := v.draws(m, who, totalOf(claims[first:]))
	stock := max(0, v.stock(s, v.at))
	for i, end := first, len(claims); i < end; i++ {
		part, covered := claims[i], int64(0)
		if s != nil && s.ceiling != nil {
			claims = append(claims, part.on(s.ceiling))
		}
		if s != nil && s.guarantee != nil {
			own := part.on(s.guarantee)
			if m.Meter == MeterBucket {
				covered = min(part.Amount, stock)
				stock, own.Amount, own.Beyond = stock-covered, covered, part.Amount-covered
			}
			claims = append(claims, own)
		}
		if draws {
			claims[i].Drawn = part.Amount - covered
		}
	}
	return claims
}

func (c claim) on(m *limit) claim {
	c.Limit = m.number
	return c
}

// owedPart returns what falls on a claim of what its call owes. A guarantee that covered only a
// part gets back the last of a refund, and bears all debt.
func (c *claim) owedPart(owed int64) int64 {
	if debt := owed - c.Amount - c.Beyond; debt > 0 {
		return c.Amount + debt
	}
	return min(owed, c.Amount)
}
