package model

import (
	"fmt"
	"hash/maphash"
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
type tally struct{ held, used, spent amounts }

func (t *tally) add(u tally, sign int64) {
	for limit := range limitNames {
		t.held[limit] += sign * u.held[limit]
		t.used[limit] += sign * u.used[limit]
		t.spent[limit] += sign * u.spent[limit]
	}
}

// call is one id. One that was given up before it was reserved has no target.
type call struct {
	reserve history.Request
	target  string
	state   wire.State
	// slotless marks a call of an atomic batch, which takes its slot only when it starts.
	slotless bool
	usage    Usage
	failure  wire.Failure
}

func (c call) tally(price Price) (t tally) {
	estimate := amounts{1, c.reserve.Input + c.reserve.Output, price.of(c.reserve.Input, c.reserve.MaxOutput)}
	switch c.state {
	case wire.Reserved:
		t.held = estimate
		if c.slotless {
			t.held[slots] = 0
		}
	case wire.Started:
		t.used = estimate
	case wire.Settled:
		t.used = amounts{0, c.usage.Input + c.usage.Output, price.of(c.usage.Input, c.usage.Output)}
		t.spent = t.used
	}
	return t
}

// Ledger is the state of one Partition.
type Ledger struct {
	pools   []string
	tallies []tally // of pools
	calls   *table
	hash    uint64 // of calls

	// policy is the newest that is known. Versions differ only in their figures.
	policy  *Policy
	version uint64
	// blind means that no client ever saw this version, so that its figures could be any.
	blind bool
}

// New returns the given pools as they are when a cluster is founded.
func New(founding *Policy, pools []string) Ledger {
	return Ledger{pools: pools, tallies: make([]tally, len(pools)), policy: founding, version: 1}
}

// Equal reports whether two ledgers of one history would answer alike.
func (l Ledger) Equal(m Ledger) bool {
	return l.Hash() == m.Hash() && l.version == m.version && l.calls.equal(m.calls)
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

	price := l.policy.Targets[c.target].Price
	l.tallies = slices.Clone(l.tallies)
	for _, pool := range l.policy.charged(c.target) {
		t := &l.tallies[slices.Index(l.pools, pool)]
		t.add(before.tally(price), -1)
		t.add(c.tally(price), +1)
	}
	return l
}

// shortage is a limit without room for a call.
type shortage struct {
	pool, limit string
	// exhausted means that there would be none even if every open call cost nothing.
	exhausted bool
}

func (l Ledger) shortages(target string, need amounts) (short []shortage) {
	for _, pool := range l.policy.charged(target) {
		t := l.tallies[slices.Index(l.pools, pool)]
		for limit, figure := range l.policy.Pools[pool].Limits.amounts() {
			if figure > 0 && need[limit] > 0 && t.used[limit]+t.held[limit]+need[limit] > figure {
				short = append(short, shortage{pool, limitNames[limit], limit == money && t.spent[limit]+need[limit] > figure})
			}
		}
	}
	return short
}
