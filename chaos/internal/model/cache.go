package model

import (
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// cacheUse is what a call expected of the provider's prompt cache, and what it has said of it since.
type cacheUse struct {
	// freeReads says that its target's pool leaves cache reads out of its tokens.
	freeReads bool
	// expected is the cached input of its prediction, or 0 if that does not apply to its target.
	expected int64
	// distrusted says that its agent had missed on that target before. The leader may then have
	// believed any part of the prediction, and no reply says how much it claimed.
	distrusted bool
	// correction is the first extend that stated its input.
	correction history.Request
	// missed says that less was cached than expected.
	missed bool
	// settledInput is the input that it counts once it is settled.
	settledInput int64
}

// predictor is whose predictions the leader trusts or distrusts together.
type predictor struct{ agent, target string }

func (c call) predictor() predictor { return predictor{c.reserve.Agent, c.target} }

// predict returns what a reserve expects of a target. Its prediction is about the route's only
// target, or else about the one that its session last had.
func (l Ledger) predict(r history.Request, target string) cacheUse {
	use := cacheUse{freeReads: l.policy.Pools[l.policy.Targets[target].Pools[0]].Rules == Anthropic}
	if len(l.policy.candidates(r.Route)) == 1 || l.homes[r.Session] == target {
		use.expected = r.Cached
	}
	use.distrusted = r.Predicts && l.mistaken[predictor{r.Agent, target}]
	return use
}

// claimedInput returns the least input that an open call counts, and how much more it can count.
func (c call) claimedInput() (least, unsure int64) {
	input, cached := c.reserve.Input, c.cache.expected
	if correction := c.cache.correction; correction.CorrectsInput() {
		input, cached = correction.Input, correction.Cached
	} else if c.cache.distrusted {
		unsure = cached
	}
	if !c.cache.freeReads {
		return input, 0
	}
	return input - cached, unsure
}

// corrected returns a call after an extend. Only the first that states its input counts.
func (c call) corrected(extend history.Request) call {
	if extend.CorrectsInput() && !c.cache.correction.CorrectsInput() {
		c.cache.correction, c.cache.missed = extend, extend.Cached < c.cache.expected
	}
	return c
}

// settled returns a call after its settle. If nothing has stated its input, its prediction stands.
// A call that had ended already has neither a prediction nor a correction any more.
func (c call) settled(settle history.Request) call {
	reserve, correction, predicted := c.reserve, c.cache.correction, c.cache.expected
	if c.state == wire.Released {
		reserve, correction, predicted = reserve.WithoutPrediction(), history.Request{}, 0
	}
	c.state, c.usage, c.failure = wire.Settled, UsageOf(reserve, correction, settle), settle.Failure
	if settle.Erred() {
		c.failure = wire.ErrorReply
	}

	cached := c.usage.Cached
	if settle.Input == 0 && !correction.CorrectsInput() {
		cached = min(predicted, c.usage.Input)
	}
	c.cache.missed = c.cache.missed || cached < predicted
	c.cache.settledInput = c.usage.Input
	if c.cache.freeReads {
		c.cache.settledInput -= cached
	}
	return c
}

// mayBelieve reports whether the call's reservation can show so much cached input.
func (c call) mayBelieve(cached int64) bool {
	return cached == c.cache.expected || c.cache.distrusted && cached >= 0 && cached < c.cache.expected
}

// hiddenShortages returns the limits on tokens that may keep out a call which the model has room for:
// because the leader distrusts it and wants a margin, or has claimed more for calls that it distrusted.
func (l Ledger) hiddenShortages(c call, need amounts) (short []shortage) {
	for _, pool := range l.policy.charged(c.target) {
		t, figure := l.tallies[slices.Index(l.pools, pool)], l.policy.Pools[pool].Limits.TPH
		crowded := t.unsure > 0 && t.counted(tokens)+t.unsure+need[tokens] > figure
		if figure > 0 && (c.cache.distrusted || crowded) {
			short = append(short, shortage{pool, limitNames[tokens], wire.RateLimited})
		}
	}
	return short
}

// allows reports whether a read of a limit can show these figures.
func (t tally) allows(limit int, used, held int64) bool {
	moreUsed, moreHeld := used-t.used[limit], held-t.held[limit]
	if limit != tokens {
		return moreUsed == 0 && moreHeld == 0
	}
	return moreUsed >= 0 && moreHeld >= 0 && moreUsed+moreHeld <= t.unsure
}
