package wire

import (
	"encoding/json"
	"time"
)

// Explanation says what would happen to a reserve that did not wait, and why.
type Explanation struct {
	// At is when the explanation was made, by the cluster's clock, which never goes backwards.
	At       time.Time `json:"at"`
	Profile  string    `json:"profile"`
	Priority Priority  `json:"priority"`
	Standing Standing  `json:"standing"`
	// Target is where the reserve would be granted now. If it is empty, Refusal is the error that the reserve would
	// get.
	Target  string   `json:"target,omitempty"`
	Refusal *Problem `json:"refusal,omitempty"`
	// ExpectedWaitMillis is how long the reserve would have to queue. It is 0 if it would be granted now, and also if
	// waiting cannot help.
	ExpectedWaitMillis int64       `json:"expected_wait_ms"`
	Candidates         []Candidate `json:"candidates"`
	// Warnings name the targets of the route that some of the gateway's callers cannot reach.
	Warnings []string `json:"warnings,omitempty"`
}

// ExplainRequest describes a call through the gateway.
type ExplainRequest struct {
	ReserveRequest
	// API is "messages", "chat", "responses" or "gemini". Without it, the call is a plain reserve.
	API string `json:"api,omitempty"`
	// Request is the body that the caller would send in that API. It replaces the counts of tokens and the bounds, and
	// its model is the route, unless Route is set.
	Request json.RawMessage `json:"request,omitempty"`
}

// Standing is how strong a claim a call has on a limit that several agent profiles share.
type Standing string

// The standings, strongest first.
const (
	Guaranteed Standing = "guaranteed" // the call is within its profile's guarantee
	Allowed    Standing = "allowed"    // the call is within its profile's allowance, or there is no allowance
	Borrowing  Standing = "borrowing"  // the call can have only what other profiles leave
)

// Candidate is one of the targets in the reserve's route.
type Candidate struct {
	Target string `json:"target"`
	// Model is what the target would be asked for.
	Model string `json:"model,omitempty"`
	Rating
	// TranslatedTo is the API into which the gateway would translate the call for this target. Unsupported names what
	// the request uses that the target cannot take.
	TranslatedTo string `json:"translated_to,omitempty"`
	Unsupported  string `json:"unsupported,omitempty"`
	// Cache is nil unless the target's calls have used a prompt cache lately.
	Cache *RecentCache `json:"cache,omitempty"`
	// Fits means that the target has room for the call, and that no waiting call is ahead of it.
	Fits               bool   `json:"fits"`
	ExpectedWaitMillis int64  `json:"expected_wait_ms"`
	Limits             []Need `json:"limits"`
	// Binding is the limit that blocks the call the longest or, if the call fits, the tightest limit. It is nil for a
	// target that has no limits or is ruled out, and may be nil for one that a [Halt] stops.
	Binding *Need `json:"binding,omitempty"`
	// Holders are the agents that hold the most of Binding, and Ahead are the calls that wait for it. Their amounts are
	// in Binding's unit.
	Holders []Holder  `json:"holders"`
	Ahead   []Waiting `json:"ahead"`
}

// Rating says how a target ranks among the candidates for a call.
type Rating struct {
	Tier int `json:"tier"`
	// Score is the mean of Parts under the route's weights. Both are set only for a target that could take the call.
	Score *float64    `json:"score,omitempty"`
	Parts *ScoreParts `json:"parts,omitempty"`
	// Filling means that the target's token limit would be full within 30 s at its recent rate of use.
	Filling bool `json:"filling,omitempty"`
	// PassedOver says why the target was not chosen, and is empty if it was. Why gives that reason as a sentence.
	PassedOver Reason `json:"passed_over,omitempty"`
	Why        string `json:"why,omitempty"`
	// Halt is set if a provider block or a circuit breaker keeps the call off the target.
	Halt *Halt `json:"halt,omitempty"`
	// CachedInputTokens is what the target is expected to read from its cache.
	CachedInputTokens int64 `json:"cached_input_tokens,omitempty"`
}

// ScoreParts holds the parts of a target's score. Each runs from 0 to 1, and 1 is best.
type ScoreParts struct {
	Tokens   float64 `json:"tokens"`
	Requests float64 `json:"requests"`
	Cost     float64 `json:"cost"`
	Latency  float64 `json:"latency"`
}

// Reason is why a target was passed over.
type Reason string

// The reasons. The first seven rule a target out.
const (
	Unsupported  Reason = "unsupported" // the request uses something that the target cannot take
	OtherFormat  Reason = "format"
	OtherModel   Reason = "model"
	OtherRegion  Reason = "region"
	AboveMaxTier Reason = "max_tier"
	OnPause      Reason = "paused"
	NotPinned    Reason = "pin"
	Halted       Reason = "halted"
	NoRoom       Reason = "no_room"
	NotSession   Reason = "session" // the session stays on another target
	NotCached    Reason = "cache"   // another target has more of the prompt cached
	WorseTier    Reason = "tier"
	NotOwnAPI    Reason = "translation" // another target of its tier needs no translation
	NotProbe     Reason = "probe"       // another target needs the call as its probe
	WouldFill    Reason = "filling"
	LowerScore   Reason = "score"
)

// Need compares what a call needs with what one limit has room for. Its amounts are whole numbers or, with [UnitUSD],
// exact dollars.
type Need struct {
	// Pool is the name of the limit's pool. For a limit of a name's budget, it is "LABEL:NAME".
	Pool  string `json:"pool"`
	Limit string `json:"limit"`
	// Label and Name are set for a limit of a name's budget, such as a run's.
	Label string `json:"label,omitempty"`
	Name  string `json:"name,omitempty"`
	// BurstOf names an agent profile if this entry is about that profile's burst cap on the limit.
	BurstOf string `json:"burst_of,omitempty"`
	Unit    Unit   `json:"unit"`
	// Needs is the amount that the call takes, Room the amount that is available to it, and Of the size of the limit.
	Needs json.Number `json:"needs"`
	Room  json.Number `json:"room"`
	Of    json.Number `json:"of"`
	// KeptForOthers and CriticalReserve are amounts that are unused but not available to this call.
	KeptForOthers   json.Number `json:"kept_for_others"`
	CriticalReserve json.Number `json:"critical_reserve"`
	Standing        Standing    `json:"standing"`
	// Short means that the call does not fit now. Hopeless means that waiting cannot help.
	Short    bool `json:"short"`
	Hopeless bool `json:"hopeless"`
	// WaitMillis is the time until the call fits if nothing else happens. It is 0 if that depends on other calls.
	WaitMillis int64 `json:"wait_ms,omitempty"`
}

// Holder is how much of a limit one agent's open calls hold. To an agent's key, all other agents appear as one holder
// without a name.
type Holder struct {
	Agent  string      `json:"agent"`
	Calls  int         `json:"calls"`
	Amount json.Number `json:"amount"`
}

// Waiting describes the calls of one agent profile that wait at one priority. To an agent's key, all other profiles
// appear as one without a name.
type Waiting struct {
	Profile  string   `json:"profile"`
	Priority Priority `json:"priority"`
	Calls    int      `json:"calls"`
	// Amount is roughly how much of the limit the calls need in total.
	Amount json.Number `json:"amount"`
}
