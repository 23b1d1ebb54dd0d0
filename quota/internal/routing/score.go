package routing

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
)

const (
	// FullScore is the best score.
	FullScore = 1_000_000
	// A target is filling if its token rate over the last rateWindow would use up a limit within fillHorizon.
	rateWindow  = 10 * base.Second
	fillHorizon = 30 * base.Second
)

var defaultWeights = config.Weights{Tokens: 600, Requests: 400}

// Rating says how one target stands in the choice for a call.
type Rating struct {
	Target string `codec:"1" msgpack:"target"`
	Tier   int    `codec:"2" msgpack:"tier"`
	// Score is the weighted mean of the four parts that follow. Each runs from 0 to FullScore.
	Score    int64 `codec:"3" msgpack:"score"`
	Tokens   int64 `codec:"4" msgpack:"tokens"`
	Requests int64 `codec:"5" msgpack:"requests"`
	Cost     int64 `codec:"6" msgpack:"cost"`
	Latency  int64 `codec:"7" msgpack:"latency"`
	// Filling says that the target's token rate would fill it within 30 s.
	Filling bool `codec:"8" msgpack:"filling,omitempty"`
	// PassedOver is empty for the target that is chosen.
	PassedOver Reason `codec:"9" msgpack:"passed_over,omitempty"`
	// Block is set if a provider block keeps the call out.
	Block *health.Block `codec:"10" msgpack:"halt,omitempty"`
	// CachedInputTokens is what the target is expected to read from its cache.
	CachedInputTokens int64 `codec:"11" msgpack:"-"`
}

// Reason says why a target was passed over.
type Reason string

// The reasons. A target with one of the first nine has no score.
const (
	Unsupported  Reason = "unsupported" // the request uses a feature that the target cannot take
	OtherFormat  Reason = "format"
	OtherRegion  Reason = "region"
	OtherModel   Reason = "model"
	AboveMaxTier Reason = "max_tier"
	NotPinned    Reason = "pin"
	OnPause      Reason = "paused"
	Blocked      Reason = "halted"
	NoRoom       Reason = "no_room"
	NotSession   Reason = "session" // the session stays on another target
	NotCached    Reason = "cache"   // another target has more of the prompt cached
	WorseTier    Reason = "tier"
	NotOwnAPI    Reason = "translation" // another target needs no translation
	NotProbe     Reason = "probe"       // another target needs the call as its probe
	WouldFill    Reason = "filling"
	LowerScore   Reason = "score"
)

// These list what decides between targets that have room, most important first. Apply goes by format1Preferences for
// an entry of format 1, so those must never change.
var (
	leaderPreferences  = []Reason{WorseTier, NotOwnAPI, NotCached, NotSession, NotProbe, WouldFill, LowerScore}
	format1Preferences = []Reason{NotSession, WorseTier, NotProbe, WouldFill, LowerScore}
)

// Choice is one target that a call could have, with the facts by which Compare ranks it.
type Choice struct {
	compiled.Candidate
	// Rates are the plain prices of the call on this target, or nil.
	Rates *billing.Price
	Cache Prediction
	// IsHome says that the call's conversation last had this target.
	IsHome bool
	// IsTranslated says that the target does not speak the caller's API.
	IsTranslated bool
	// IsProbe says that an open breaker would let the call through as its probe.
	IsProbe bool
	// Latency is the usual length of the target's calls, or 0 if that is not known.
	Latency base.Millis
	// Rate sets the scores and Filling of Rating. Its other fields stay empty.
	Rating Rating
}

// Compare is negative if c is the better choice, and positive if other is. It also returns why the loser lost. quoting
// selects the leader's order of preferences, rather than that of format 1.
func (c *Choice) Compare(other *Choice, quoting bool) (int, Reason) {
	preferences := format1Preferences
	if quoting {
		preferences = leaderPreferences
	}
	for _, preference := range preferences {
		if order := cmp.Compare(c.rank(preference), other.rank(preference)); order != 0 {
			return order, preference
		}
	}
	return 0, LowerScore
}

// IsSecondChoice reports whether a target yields to those of its tier that speak the caller's API. A translated one
// does, unless the call's own conversation is warm there. A prefix that others share is no reason to start one.
func (c *Choice) IsSecondChoice() bool { return c.IsTranslated && (!c.IsHome || !c.Cache.Warm) }

// rank returns how a choice stands in one preference. Less is better.
func (c *Choice) rank(preference Reason) int64 {
	switch preference {
	case WorseTier:
		return int64(c.Tier)
	case NotOwnAPI:
		return base.Bit(c.IsSecondChoice())
	case NotCached:
		return -c.Cache.Cached * base.Bit(c.Cache.Warm)
	case NotSession:
		return base.Bit(!c.IsHome)
	case NotProbe:
		return base.Bit(!c.IsProbe)
	case WouldFill:
		return base.Bit(c.Rating.Filling)
	default:
		return -c.Rating.Score
	}
}

func (c *Choice) expectedCost(e base.Estimate) int64 {
	u := base.Usage{InputTokens: e.InputTokens, CachedInputTokens: e.CachedInputTokens, OutputTokens: e.OutputTokens}
	return int64(c.Rates.Cost(u.Counts()))
}

// Tier rates the choices of one tier. Add every choice that has room before you Rate any.
type Tier struct {
	weights config.Weights
	// Cost and latency are scored against the best of the tier.
	cheapest int64
	fastest  base.Millis
}

// NewTier returns an empty tier of a route.
func NewTier(route *compiled.Route) Tier {
	return Tier{cmp.Or(route.Weights, defaultWeights), math.MaxInt64, math.MaxInt64}
}

// Add notes a choice's cost and latency, for a call with this estimate.
func (t *Tier) Add(c *Choice, e base.Estimate) {
	if c.Rates != nil {
		t.cheapest = min(t.cheapest, c.expectedCost(e))
	}
	t.fastest = min(t.fastest, cmp.Or(c.Latency, t.fastest))
}

// Rate scores a choice for a call with this estimate and these claims.
func (t *Tier) Rate(c *Choice, e base.Estimate, claims []limits.Claim, view *limits.View) {
	r := Rating{Tokens: FullScore, Requests: FullScore}
	// Tokens and Requests are what the call would leave of the target's tightest limits. Slots count as requests.
	for m := range compiled.EachLimit(c.AllPools) {
		if m.Resource == base.Spend {
			continue
		}
		left := view.Free(m)
		for _, claim := range claims {
			left -= claim.Amount * base.Bit(claim.Counter == m.Number)
		}
		if m.Resource.IsTokens() {
			r.Tokens = min(r.Tokens, ratio(left, m.Enforced()))
			r.Filling = r.Filling || isFilling(m, left, view.At)
		} else {
			r.Requests = min(r.Requests, ratio(left, m.Enforced()))
		}
	}
	r.Latency = ratio(int64(t.fastest), int64(c.Latency)) // An untimed target gets the full score, as a trial.
	if c.Rates != nil {
		r.Cost = ratio(t.cheapest, c.expectedCost(e))
	}
	w := t.weights
	sum := w.Tokens*r.Tokens + w.Requests*r.Requests + w.Cost*r.Cost + w.Latency*r.Latency
	r.Score = sum / (w.Tokens + w.Requests + w.Cost + w.Latency)
	c.Rating = r
}

// isFilling reports whether m's recent rate would, within fillHorizon, use up left and all that frees by then.
func isFilling(m *limits.Limit, left int64, at base.Instant) bool {
	coming := m.ChargedSince(at.Add(-rateWindow)) * int64(fillHorizon/rateWindow)
	freed := m.Metered(at) - m.Metered(at.Add(fillHorizon))
	if m.Meter == base.MeterBucket {
		freed = base.Scale(m.Enforced(), fillHorizon, m.Kind.Period())
	}
	return coming > 0 && coming > left+freed
}

// ratio returns some ÷ all as a score.
func ratio(some, all int64) int64 {
	if some >= all {
		return FullScore
	}
	return base.Scale(FullScore, max(0, some), max(1, all))
}
