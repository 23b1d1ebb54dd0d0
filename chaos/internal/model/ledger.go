package model

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// The limits that a Ledger keeps, as indexes of amounts.
const (
	slots = iota
	tokens
	money
)

var limitNames = [...]string{slots: "concurrency", tokens: "tph", money: "usd_per_month"}

type amounts [len(limitNames)]int64

func (l Limits) amounts() amounts { return amounts{l.Concurrency, l.TPH, int64(l.USDPerMonth)} }

// tally is what calls count on a pool. Spent is the part of used that no open call can return.
type tally struct {
	held, used, spent amounts
	// unsure is the most tokens that distrusted predictions can count beyond held and used.
	unsure int64
}

func (t *tally) add(u tally, sign int64) {
	t.unsure += sign * u.unsure
	for limit := range limitNames {
		t.held[limit] += sign * u.held[limit]
		t.used[limit] += sign * u.used[limit]
		t.spent[limit] += sign * u.spent[limit]
	}
}

func (t tally) counted(limit int) int64 { return t.used[limit] + t.held[limit] }

// call is one id. One that was given up before it was reserved has no target.
type call struct {
	reserve history.Request
	target  string
	state   wire.State
	// slotless marks a call of an atomic batch, which takes its slot only when it starts.
	slotless bool
	usage    Usage
	failure  wire.Failure
	cache    cacheUse
}

func (c call) tally(price Price) (t tally) {
	input, unsure := c.claimedInput()
	estimate := amounts{1, input + c.reserve.Output, price.of(c.reserve.Input, c.reserve.MaxOutput)}
	switch c.state {
	case wire.Reserved:
		t.held, t.unsure = estimate, unsure
		if c.slotless {
			t.held[slots] = 0
		}
	case wire.Started:
		t.used, t.unsure = estimate, unsure
	case wire.Settled:
		t.used = amounts{0, c.cache.settledInput + c.usage.Output, price.ofUsage(c.usage)}
		t.spent = t.used
	}
	return t
}

// Ledger is the state of one Partition.
type Ledger struct {
	pools   []string
	tallies []tally // of pools
	stakes  []stake
	calls   *table
	// homes holds the target that each session last had.
	homes map[string]string
	// mistaken holds the agents that have predicted a hit on a target, and missed. It follows from calls.
	mistaken map[predictor]bool
	hash     uint64 // of calls

	// policy is the newest that is known. Versions differ only in their figures.
	policy  *Policy
	version uint64
	// blind means that no client ever saw this version, so that its figures could be any.
	blind bool
}

// New returns the given pools as they are when a cluster is founded.
func New(founding *Policy, pools []string) Ledger {
	return Ledger{pools: pools, tallies: make([]tally, len(pools)), stakes: stakesIn(founding, pools), policy: founding, version: 1}
}

// Equal reports whether two ledgers of one history would answer alike.
func (l Ledger) Equal(m Ledger) bool {
	return l.Hash() == m.Hash() && l.version == m.version && maps.Equal(l.homes, m.homes) && l.calls.equal(m.calls)
}

// Hash is the same for ledgers that are Equal.
func (l Ledger) Hash() uint64 { return l.hash + l.version }

func (l Ledger) String() string {
	parts := []string{fmt.Sprintf("policy %d", l.version)}
	for i, pool := range l.pools {
		for limit, figure := range l.policy.Pools[pool].Limits.amounts() {
			if figure > 0 {
				parts = append(parts, describeLevel(pool, limit, l.tallies[i].used[limit], l.tallies[i].held[limit], figure))
			}
		}
	}
	for _, s := range l.stakes {
		share := l.policy.Agents[s.agent].Shares[s.pool]
		for limit, name := range limitNames {
			if guaranteed, burst := share.Guaranteed.amounts()[limit], share.Burst.amounts()[limit]; guaranteed+burst > 0 {
				parts = append(parts, fmt.Sprintf("%s has %d %s (guaranteed %d, unlent %d, burst %d)",
					s.agent, s.counted(limit), name, guaranteed, share.unlent(limit), burst))
			}
		}
	}
	for _, session := range slices.Sorted(maps.Keys(l.homes)) {
		parts = append(parts, session+" is on "+l.homes[session])
	}
	return strings.Join(parts, "; ")
}

func describeLevel(pool string, limit int, used, held, figure int64) string {
	if limit == money {
		return fmt.Sprintf("%s $%v used + $%v held of $%v", pool, wire.USD(used), wire.USD(held), wire.USD(figure))
	}
	return fmt.Sprintf("%s %s %d used + %d held of %d", pool, limitNames[limit], used, held, figure)
}

// with returns the ledger in which c's id stands as c.
func (l Ledger) with(c call) Ledger {
	before, known := l.calls.find(c.reserve.ID)
	if known {
		l.hash ^= maphash.Comparable(hashSeed, before)
	}
	l.hash ^= maphash.Comparable(hashSeed, c)
	l.calls = l.calls.with(c)
	if session := c.reserve.Session; !known && session != "" {
		homes := map[string]string{}
		maps.Copy(homes, l.homes)
		homes[session], l.homes = c.target, homes
	}

	if who := c.predictor(); c.cache.missed && !l.mistaken[who] {
		mistaken := map[predictor]bool{who: true}
		maps.Copy(mistaken, l.mistaken)
		l.mistaken = mistaken
	}

	price := l.policy.Targets[c.target].Price
	change := c.tally(price)
	change.add(before.tally(price), -1)
	l.tallies, l.stakes = slices.Clone(l.tallies), slices.Clone(l.stakes)
	for _, pool := range l.policy.charged(c.target) {
		l.tallies[slices.Index(l.pools, pool)].add(change, +1)
		if i := slices.IndexFunc(l.stakes, func(s stake) bool { return s.pool == pool && s.agent == c.reserve.Agent }); i >= 0 {
			l.stakes[i].add(change, +1)
		}
	}
	return l
}

// idle returns the most room that waiting can bring: l as if every open call gave everything back.
func (l Ledger) idle() Ledger {
	l.tallies, l.stakes = slices.Clone(l.tallies), slices.Clone(l.stakes)
	for i, t := range l.tallies {
		l.tallies[i] = tally{used: t.spent, spent: t.spent}
	}
	for i, s := range l.stakes {
		l.stakes[i].tally = tally{used: s.spent, spent: s.spent}
	}
	return l
}

// shortage is a limit without room for a call, and the code of a refusal that names it.
type shortage struct {
	pool, limit string
	code        wire.Code
}

// shortages returns the limits that a refusal can name. One that the call never fits hides the rest.
func (l Ledger) shortages(c call, need amounts) []shortage {
	var forNow, forGood []shortage
	for _, pool := range l.policy.charged(c.target) {
		spent := l.tallies[slices.Index(l.pools, pool)].spent
		for limit, figure := range l.policy.Pools[pool].Limits.amounts() {
			if figure == 0 || need[limit] == 0 {
				continue
			}
			switch a := l.access(c.reserve.Agent, pool, limit); {
			case need[limit] <= a.now:
			case need[limit] > a.ever:
				forGood = append(forGood, shortage{pool, limitNames[limit], wire.NeverFits})
			case limit == money && spent[limit]+need[limit] > figure:
				forNow = append(forNow, shortage{pool, limitNames[limit], wire.BudgetExhausted})
			default:
				forNow = append(forNow, shortage{pool, limitNames[limit], wire.RateLimited})
			}
		}
	}
	if forGood != nil {
		return forGood
	}
	return forNow
}
