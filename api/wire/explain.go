package wire

import (
	"encoding/json"
	"time"
)

// Explanation says what would become of a reserve that did not wait, and why.
type Explanation struct {
	// At is the ledger's time.
	At       time.Time `json:"at"`
	Profile  string    `json:"profile"`
	Priority Priority  `json:"priority"`
	Standing Standing  `json:"standing"`
	// Target is where it would be granted now. If it is empty, Refusal is what it would be told.
	Target  string   `json:"target,omitempty"`
	Refusal *Problem `json:"refusal,omitempty"`
	// ExpectedWaitMillis is 0 if it would be granted now, and if waiting cannot help.
	ExpectedWaitMillis int64       `json:"expected_wait_ms"`
	Candidates         []Candidate `json:"candidates"`
}

// Standing is a call's right to a limit.
type Standing string

// The standings, strongest first.
const (
	Guaranteed Standing = "guaranteed" // within its profile's guarantee
	Allowed    Standing = "allowed"    // within its profile's allowance, or the limit has none for it
	Borrowing  Standing = "borrowing"  // it can have only what the others leave
)

// Candidate is one target of the route that a reserve asks for.
type Candidate struct {
	Target string `json:"target"`
	Rating
	// Cache is nil unless the target's calls have used a prompt cache lately.
	Cache *RecentCache `json:"cache,omitempty"`
	// Fits says that it has room, and that nobody is ahead.
	Fits               bool   `json:"fits"`
	ExpectedWaitMillis int64  `json:"expected_wait_ms"`
	Limits             []Need `json:"limits"`
	// Binding is the limit that keeps the call out the longest or, if it fits, the tightest.
	// It is nil for a target without limits or one that is ruled out, and may be for a halted one.
	Binding *Need `json:"binding,omitempty"`
	// Holders have the most of Binding, and Ahead wait for it. Their amounts are in its unit.
	Holders []Holder  `json:"holders"`
	Ahead   []Waiting `json:"ahead"`
}

// Rating says how a target stands in the choice for a call.
type Rating struct {
	Tier int `json:"tier"`
	// Score is the mean of Parts under the route's weights. Only a target that could take the call has them.
	Score *float64    `json:"score,omitempty"`
	Parts *ScoreParts `json:"parts,omitempty"`
	// Filling says that its token rate would fill it within 30 s.
	Filling bool `json:"filling,omitempty"`
	// PassedOver is empty for the target that is chosen. Why says the same in a sentence.
	PassedOver Reason `json:"passed_over,omitempty"`
	Why        string `json:"why,omitempty"`
	// Halt is set if one keeps the call out.
	Halt *Halt `json:"halt,omitempty"`
	// CachedInputTokens is what the target is expected to read from its cache.
	CachedInputTokens int64 `json:"cached_input_tokens,omitempty"`
}

// ScoreParts each run from 0 to 1, which is best.
type ScoreParts struct {
	Tokens   float64 `json:"tokens"`
	Requests float64 `json:"requests"`
	Cost     float64 `json:"cost"`
	Latency  float64 `json:"latency"`
}

// Reason is why a target was passed over.
type Reason string

// The reasons. The first four rule a target out.
const (
	OtherFormat  Reason = "format"
	OtherRegion  Reason = "region"
	AboveMaxTier Reason = "max_tier"
	OnPause      Reason = "paused"
	NotPinned    Reason = "pin"
	Halted       Reason = "halted"
	NoRoom       Reason = "no_room"
	NotSession   Reason = "session" // the session stays on another
	NotCached    Reason = "cache"   // another has more of the prompt cached
	WorseTier    Reason = "tier"
	NotProbe     Reason = "probe" // another needs the call as its probe
	WouldFill    Reason = "filling"
	LowerScore   Reason = "score"
)

// Need is how one limit meets a call. Its amounts are whole numbers or, with UnitUSD, exact dollars.
type Need struct {
	// Pool is "run:" and the run's id for a run limit.
	Pool  string `json:"pool"`
	Limit string `json:"limit"`
	// BurstOf names a profile if this is that profile's ceiling on the limit.
	BurstOf string `json:"burst_of,omitempty"`
	Unit    Unit   `json:"unit"`
	// Needs is what the call takes, and Room what is there for it, out of Of.
	Needs json.Number `json:"needs"`
	Room  json.Number `json:"room"`
	Of    json.Number `json:"of"`
	// KeptForOthers and CriticalReserve are unused, but no part of Room.
	KeptForOthers   json.Number `json:"kept_for_others"`
	CriticalReserve json.Number `json:"critical_reserve"`
	Standing        Standing    `json:"standing"`
	// Short says that the call does not fit now, and Hopeless that waiting cannot help.
	Short    bool `json:"short"`
	Hopeless bool `json:"hopeless"`
	// WaitMillis is until it fits if nothing happens. It is 0 if that depends on other calls.
	WaitMillis int64 `json:"wait_ms,omitempty"`
}

// Holder is what one agent's open calls have of a limit. An agent's key sees all other agents as one without a name.
type Holder struct {
	Agent  string      `json:"agent"`
	Calls  int         `json:"calls"`
	Amount json.Number `json:"amount"`
}

// Waiting is one profile's waiters at one priority. An agent's key sees other profiles as one without a name.
type Waiting struct {
	Profile  string   `json:"profile"`
	Priority Priority `json:"priority"`
	Calls    int      `json:"calls"`
	// Amount is about what they need of the limit, in all.
	Amount json.Number `json:"amount"`
}
