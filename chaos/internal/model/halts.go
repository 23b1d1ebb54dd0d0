package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// maxBackoff is how many cooldowns may lie between the probes of a bad key or an empty account.
const maxBackoff = 10

// Instant is a point of ledger time that is known only to lie within bounds.
type Instant struct{ Earliest, Latest history.Time }

var longAgo = Instant{-time.Hour, -time.Hour}

func (i Instant) plus(least, most time.Duration) Instant {
	return Instant{i.Earliest + least, i.Latest + most}
}

func (i Instant) orLater(j Instant) Instant {
	return Instant{max(i.Earliest, j.Earliest), max(i.Latest, j.Latest)}
}

func (i Instant) String() string {
	return fmt.Sprintf("%.3f-%.3f s", i.Earliest.Seconds(), i.Latest.Seconds())
}

// halt is what one target's provider has said of it.
type halt struct {
	// until is when a pause ends or, if tripped, when the next probe may go.
	until Instant
	// tripped means that only probes go, and changed is when it last became true or false.
	tripped  bool
	changed  Instant
	failures int
	// line has the calls that a closed breaker has let through.
	line line
	// probe is the id of the newest, until it ends.
	probe string
}

// Halts is the state of one Ward. It is a comparable value that no event changes.
type Halts struct {
	policy  *Policy
	cause   wire.Cause
	targets Trio
	halts   [len(Trio{})]halt
	// out counts each target's calls that have been granted and have not ended.
	out [len(Trio{})]int
	// now is the least that ledger time can be.
	now history.Time
}

// NewHalts returns a ward as it is when a cluster is founded.
func NewHalts(founding *Policy, ward Ward) Halts {
	sound := halt{until: longAgo, changed: longAgo}
	return Halts{policy: founding, cause: ward.Cause, targets: TrioOf(ward.Lane), halts: [...]halt{sound, sound, sound}, now: longAgo.Earliest}
}

func (h Halts) String() string {
	var parts []string
	for i, s := range h.halts {
		switch {
		case s.tripped:
			parts = append(parts, fmt.Sprintf("%s is stopped since %v, with its next probe at %v", h.targets[i], s.changed, s.until))
		case s.until.Latest > h.now:
			parts = append(parts, fmt.Sprintf("%s is paused until %v", h.targets[i], s.until))
		default:
			parts = append(parts, fmt.Sprintf("%s takes calls, after %d failures in a row", h.targets[i], s.failures))
		}
	}
	return strings.Join(parts, "; ")
}

func (h Halts) place(target string) int { return slices.Index(h.targets[:], target) }

func (h Halts) of(target string) halt { return h.halts[h.place(target)] }

// with returns the ward in which target, and all that its provider's replies speak for, stand as s.
func (h Halts) with(target string, s halt) Halts {
	for i, other := range h.targets {
		if other == target || h.inScope(target, other) {
			h.halts[i] = s
		}
	}
	return h
}

func (h Halts) inScope(target, other string) bool {
	a, b := h.policy.Targets[target], h.policy.Targets[other]
	sameKey := a.KeyEnv != "" && a.KeyEnv == b.KeyEnv
	switch h.cause {
	case wire.ProviderWait:
		return a.Pools == b.Pools
	case wire.BadKey:
		return sameKey
	case wire.NoCredit:
		ofA, ofB := h.policy.charged(target), h.policy.charged(other)
		return a.Provider == b.Provider && (sameKey || ofA[len(ofA)-1] == ofB[len(ofB)-1])
	default:
		return false
	}
}

// nextProbe returns when a probe may follow a trip, another probe or its failure.
func (h Halts) nextProbe(target string, after Instant) Instant {
	cooldown := time.Duration(h.policy.Targets[target].Breaker.Cooldown)
	if h.cause == wire.BreakerOpen {
		return after.plus(cooldown, cooldown)
	}
	return after.plus(cooldown, maxBackoff*cooldown)
}

// HaltEvent is something that happened in a Ward at one instant.
type HaltEvent interface {
	// Apply returns each state that the ward can have afterwards: none if the event cannot happen.
	Apply(Halts) []Halts
	fmt.Stringer
}

// Granted is a call being granted.
type Granted struct {
	ID, Route, Target string
	At                history.Time
	// Applied is a ledger time that the leader had certainly applied when it chose among the targets.
	Applied history.Time
	// Crowded means that waiters may have had the claim to a better target.
	Crowded bool
}

// Apply holds the grant to its target's halt, and to the targets that it passed over.
func (e Granted) Apply(h Halts) []Halts {
	s := h.of(e.Target)
	if e.At < h.now || e.At < s.until.Earliest || !e.Crowded && e.passesOver(h) {
		return nil
	}
	h.now = e.At
	h.out[h.place(e.Target)]++
	if s.tripped {
		s.probe, s.until = e.ID, h.nextProbe(e.Target, Instant{e.At, e.At})
	} else if h.cause == wire.BreakerOpen {
		s.line = s.line.join(e.ID)
	}
	return []Halts{h.with(e.Target, s)}
}

// passesOver reports whether a better tier certainly took calls, or its own certainly had a probe
// due. While commits are slow, a probe can fall due before the leader has applied the failure that calls for it.
func (e Granted) passesOver(h Halts) bool {
	free := func(target string) bool { return h.of(target).until.Latest <= e.At }
	probeDue := func(target string) bool {
		return h.of(target).tripped && free(target) && h.of(target).changed.Latest < e.Applied
	}
	for _, tier := range h.policy.tiers(e.Route) {
		if slices.Contains(tier, e.Target) {
			return !h.of(e.Target).tripped && slices.ContainsFunc(tier, probeDue)
		}
		if slices.ContainsFunc(tier, free) {
			break
		}
	}
	return true
}

func (e Granted) String() string {
	return fmt.Sprintf("%s on %s is granted %s at %.3f s", e.ID, e.Route, e.Target, e.At.Seconds())
}

// Denied is a reserve being refused for another reason than the queue, no sooner than After.
type Denied struct {
	ID, Route string
	Problem   *wire.Problem
	After     history.Time
}

// Apply holds it to name the ward's cause, and every target of its route to have been halted.
func (e Denied) Apply(h Halts) []Halts {
	free := func(target string) bool { return h.of(target).until.Latest <= max(h.now, e.After) }
	if e.Problem.Code != wire.ProviderUnavailable || e.Problem.Limit != string(h.cause) || slices.ContainsFunc(h.policy.candidates(e.Route), free) {
		return nil
	}
	return []Halts{h}
}

func (e Denied) String() string {
	return fmt.Sprintf("%s on %s is refused as %s %s after %.3f s", e.ID, e.Route, e.Problem.Code, e.Problem.Limit, e.After.Seconds())
}
