package model

import "github.com/quorate/quorate/chaos/internal/history"

// ConfinedLane has one target that serves many models, and errors that must stop only their own kind of call.
const ConfinedLane = "confined"

// The models of ConfinedLane.
const (
	// LimitedModel always draws a 429 with a wait, and OverloadedModel a 503.
	LimitedModel    = ConfinedLane + "-limited"
	OverloadedModel = ConfinedLane + "-overloaded"
	// RetriedModel always draws a 500, but only on retries, which a breaker does not count.
	RetriedModel = ConfinedLane + "-retried"
	// SoundModel answers every request but the one whose hash is FailingRequest, which draws a 500.
	SoundModel     = ConfinedLane + "-sound"
	FailingRequest = "always-fails"
)

// StopsItself reports whether a reserve is one of ConfinedLane that a halt may refuse.
func StopsItself(r history.Request) bool {
	return r.Route == LimitedModel || r.Route == OverloadedModel || r.Hash == FailingRequest
}
