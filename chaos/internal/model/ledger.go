package model

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// These are the limits that a Ledger models, as indexes into amounts.
const (
	slots = iota
	tokens
	money
)

var limitNames = [...]string{slots: "concurrency", tokens: "tph", money: "usd_per_month"}

type amounts [len(limitNames)]int64

func (l Limits) amounts() amounts { return amounts{l.Concurrency, l.TPH, int64(l.USDPerMonth)} }

// usageCounts is what calls count on a pool. spent is the part of used that no open call can give back.
type usageCounts struct {
	held, used, spent amounts
	// unsure is the most tokens that distrusted predictions can count beyond held and used.
	unsure int64
}

func (t *usageCounts) add(u usageCounts, sign int64) {
	t.unsure += sign * u.unsure
	for limit := range limitNames {
		t.held[limit] += sign * u.held[limit]
		t.used[limit] += sign * u.used[limit]
		t.spent[limit] += sign * u.spent[limit]
	}
}

func (t usageCounts) counted(limit int) int64 { return t.used[limit] + t.held[limit] }

// A call is the state of one id. An id that was given up before it was reserved has no target.
type call struct {
	reserve history.Request
	target  string
	state   wire.State
	// slotless marks a call of an atomic batch, which takes its slot only when it starts.
	slotless bool
	// requests counts the times that the call has begun: by its start, or by a settle while it was not running.
	requests int64
	usage    Usage
	cost     int64
	failure  wire.Failure
	cache    cacheUse
}

func (c call) hasBegun() bool { return c.state == wire.Started || c.state == wire.Settled }

func (c call) counts(target Target) (t usageCounts) {
	input, unsure := c.claimedInput()
	estimate := amounts{1, input + c.reserve.Output, target.hold(c.reserve).total}
	switch c.state {
	case wire.Reserved:
		t.held, t.unsure = estimate, unsure
		if c.slotless {
			t.held[slots] = 0
		}
	case wire.Started:
		t.used, t.unsure = estimate, unsure
	case wire.Settled:
		t.used = amounts{0, c.cache.settledInput + c.usage.Output, c.cost}
		t.spent = t.used
	}
	return t
}

// Ledger is the state of one Partition.
type Ledger struct {
	pools  []string
	counts []usageCounts // one for each of pools
	shares []shareUsage
	calls  *table[call] // by id
	// sessionTargets holds the target that each session last had.
	sessionTargets map[string]string
	// mispredicted holds the agents that have predicted a hit on a target, and missed. It is derived from calls.
	mispredicted map[predictor]bool

	// accounts holds the names that were used or changed, and changeIDs the ids of their credits and settings.
	accounts  *table[account]
	changeIDs *table[bool]
	// day counts the midnights that have passed, and dayEnds is the next.
	day     int
	dayEnds time.Time
	// beforeIdle is set by idle, to the ledger whose holds on names count as given back.
	beforeIdle *Ledger

	hash uint64 // of calls, accounts and changeIDs

	// policy is the newest version that a client saw. Versions differ only in their numbers.
	policy  *Policy
	version uint64
	// policyUnknown means that no client ever saw the current version, so its limits could be anything.
	policyUnknown bool
}

// New returns the given pools as they are in a new cluster, whose first day ends at midnight.
func New(initial *Policy, pools []string, midnight time.Time) Ledger {
	return Ledger{
		pools: pools, counts: make([]usageCounts, len(pools)), shares: sharesIn(initial, pools), policy: initial,
		version: 1, dayEnds: midnight,
	}
}

// Equal reports whether two ledgers of one history would answer alike.
func (l Ledger) Equal(m Ledger) bool {
	return l.Hash() == m.Hash() && l.version == m.version && l.day == m.day &&
		maps.Equal(l.sessionTargets, m.sessionTargets) && l.calls.equal(m.calls) &&
		l.accounts.equal(m.accounts) && l.changeIDs.equal(m.changeIDs)
}

// Hash is the same for ledgers that are Equal.
func (l Ledger) Hash() uint64 { return l.hash + l.version }

func (l Ledger) String() string {
	parts := []string{fmt.Sprintf("policy %d", l.version)}
	for i, pool := range l.pools {
		for limit, size := range l.policy.Pools[pool].Limits.amounts() {
			if size > 0 {
				parts = append(parts, describeLevel(pool, limit, l.counts[i].used[limit], l.counts[i].held[limit], size))
			}
		}
	}
	for _, s := range l.shares {
		share := l.policy.Agents[s.agent].Shares[s.pool]
		for limit, name := range limitNames {
			guaranteed, burst := share.Guaranteed.amounts()[limit], share.Burst.amounts()[limit]
			if guaranteed+burst > 0 {
				parts = append(parts, fmt.Sprintf("%s has %d %s (guaranteed %d, unlent %d, burst %d)",
					s.agent, s.counted(limit), name, guaranteed, share.unlent(limit), burst))
			}
		}
	}
	for _, session := range slices.Sorted(maps.Keys(l.sessionTargets)) {
		parts = append(parts, session+" is on "+l.sessionTargets[session])
	}
	return strings.Join(append(parts, l.describeAccounts()...), "; ")
}

func describeLevel(pool string, limit int, used, held, size int64) string {
	if limit == money {
		return fmt.Sprintf("%s $%v used + $%v held of $%v", pool, wire.USD(used), wire.USD(held), wire.USD(size))
	}
	return fmt.Sprintf("%s %s %d used + %d held of %d", pool, limitNames[limit], used, held, size)
}

// with returns a copy of the ledger in which c replaces the call with its id.
func (l Ledger) with(c call) Ledger {
	before, known := l.calls.find(c.reserve.ID)
	if c.hasBegun() && !before.hasBegun() {
		c.requests++
	}
	if known {
		l.hash ^= maphash.Comparable(hashSeed, before)
	}
	l.hash ^= maphash.Comparable(hashSeed, c)
	l.calls = l.calls.with(c.reserve.ID, c)
	session := c.reserve.Session
	if !known && session != "" {
		targets := map[string]string{}
		maps.Copy(targets, l.sessionTargets)
		targets[session] = c.target
		l.sessionTargets = targets
	}

	who := c.predictor()
	if c.cache.missed && !l.mispredicted[who] {
		mispredicted := map[predictor]bool{who: true}
		maps.Copy(mispredicted, l.mispredicted)
		l.mispredicted = mispredicted
	}

	target := l.policy.Targets[c.target]
	change := c.counts(target)
	change.add(before.counts(target), -1)
	l.counts, l.shares = slices.Clone(l.counts), slices.Clone(l.shares)
	for _, pool := range l.policy.charged(c.target) {
		l.counts[slices.Index(l.pools, pool)].add(change, +1)
		i := slices.IndexFunc(l.shares, func(s shareUsage) bool { return s.pool == pool && s.agent == c.reserve.Agent })
		if i >= 0 {
			l.shares[i].add(change, +1)
		}
	}
	return l.withNameCounts(before, c)
}

// idle returns the ledger as if every open call gave everything back. That is the most room that waiting can bring.
func (l Ledger) idle() Ledger {
	l.beforeIdle = new(l)
	l.counts, l.shares = slices.Clone(l.counts), slices.Clone(l.shares)
	for i, t := range l.counts {
		l.counts[i] = usageCounts{used: t.spent, spent: t.spent}
	}
	for i, s := range l.shares {
		l.shares[i].usageCounts = usageCounts{used: s.spent, spent: s.spent}
	}
	return l
}

// shortage is a limit without room for a call, and the code of a refusal that names it.
type shortage struct {
	pool, limit string
	code        wire.Code
}

// worstOf returns the shortages that a refusal can name. A limit that the call never fits hides all others.
func worstOf(short []shortage) []shortage {
	isForNow := func(s shortage) bool { return s.code != wire.NeverFits }
	forGood := slices.DeleteFunc(slices.Clone(short), isForNow)
	if len(forGood) > 0 {
		return forGood
	}
	return short
}

// poolShortages returns the limits of its pools that have no room for what a call needs.
func (l Ledger) poolShortages(c call, need amounts) (short []shortage) {
	for _, pool := range l.policy.charged(c.target) {
		spent := l.counts[slices.Index(l.pools, pool)].spent
		for limit, size := range l.policy.Pools[pool].Limits.amounts() {
			if size == 0 || need[limit] == 0 {
				continue
			}
			a := l.access(c.reserve.Agent, pool, limit)
			switch {
			case need[limit] <= a.now:
			case need[limit] > a.ever:
				short = append(short, shortage{pool, limitNames[limit], wire.NeverFits})
			case limit == money && spent[limit]+need[limit] > size:
				short = append(short, shortage{pool, limitNames[limit], wire.BudgetExhausted})
			default:
				short = append(short, shortage{pool, limitNames[limit], wire.RateLimited})
			}
		}
	}
	return short
}
