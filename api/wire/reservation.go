package wire

import "time"

// State is where a reservation is in its life.
type State string

// The states. The first three are open, and the rest have ended. A started call becomes Unknown when its lease
// passes, and stays charged. A reservation that is not started within its TTL becomes Expired.
const (
	Reserved State = "reserved"
	Started  State = "started"
	Unknown  State = "unknown"
	Settled  State = "settled"
	Released State = "released"
	Expired  State = "expired"
)

// Open stands for Reserved, Started and Unknown in a query. No reservation has it as its state.
const Open State = "open"

// Reservation is the ledger's record of one call. An id that was released before it was ever reserved has no agent
// and no target.
type Reservation struct {
	ID       string   `json:"id"`
	State    State    `json:"state"`
	Agent    string   `json:"agent,omitempty"`
	Run      string   `json:"run,omitempty"`
	Target   string   `json:"target,omitempty"`
	Provider string   `json:"provider,omitempty"`
	Model    string   `json:"model,omitempty"`
	Tier     int      `json:"tier,omitempty"`
	Pools    []string `json:"pools,omitempty"`
	// Labels are those of the request, together with those of its key.
	Labels map[string]string `json:"labels,omitempty"`
	// Job is set if the gateway made the reservation for a batch or a background response.
	Job *Job `json:"job,omitempty"`

	// The next three counts are the estimate, after correction for past estimation errors. A settle does not change them.
	InputTokens     int64 `json:"input_tokens"`
	OutputTokens    int64 `json:"output_tokens"`
	MaxOutputTokens int64 `json:"max_output_tokens"`
	// CachedInputTokens is the part of InputTokens that the target was expected to read from its cache.
	CachedInputTokens int64 `json:"cached_input_tokens,omitempty"`
	// USD is the most that the call can cost, which is what a budget holds for it. It is nil if the call has no price.
	USD *USD `json:"usd,omitempty"`
	// Budgeted means that a money limit applies. If the call breaks off, what it never reported is charged as held.
	Budgeted bool `json:"budgeted,omitempty"`
	// OutputLowered means that MaxOutputTokens is not the request's own limit, and that the call must be sent with it.
	OutputLowered bool `json:"output_lowered,omitempty"`
	// StandardTier means that the call must ask for the standard service tier, since the budget covers no dearer one.
	StandardTier bool `json:"standard_tier,omitempty"`
	// ToolsOnce means that the call must limit its tools to one use, since the budget covers no more.
	ToolsOnce bool `json:"tools_once,omitempty"`

	GrantedAt time.Time `json:"granted_at,omitzero"`
	// ExpiresAt is when the TTL or lease passes, or passed. It is zero once the reservation is settled or released.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// ExpiresInMillis is the time left until ExpiresAt, so that the caller need not trust its own clock.
	ExpiresInMillis int64 `json:"expires_in_ms,omitempty"`
	// Index is the log index of the reservation's last change.
	Index uint64 `json:"index"`
	// Usage is set once the reservation is settled.
	Usage *Usage `json:"usage,omitempty"`
	// Outcome is set in the reply to a settle that had a Response.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Job is a batch or a background response, whose money stays held until Quorate has read its results. A batch has one
// reservation for each of its models.
type Job struct {
	// ID is that of the job's first reservation.
	ID   string  `json:"id"`
	Kind JobKind `json:"kind"`
	// ProviderID is the provider's id of the job. It is empty until the provider has taken it.
	ProviderID string `json:"provider_id,omitempty"`
	// Requests counts the job's requests that this reservation is for.
	Requests int64 `json:"requests"`
}

// JobKind says what a [Job] is.
type JobKind string

// The kinds of job.
const (
	BatchJob    JobKind = "batch"
	ResponseJob JobKind = "response"
)

// Outcome is how the server read a provider's reply.
type Outcome struct {
	Class Class `json:"class"`
	// Retryable means that the same call may succeed soon. It is false for a refusal by a service tier or a feature.
	// Such a refusal stops no other call, and the caller chooses whether to wait or to do without.
	Retryable bool `json:"retryable"`
	// RetryAfterMillis is the wait that the provider asked for, or 0.
	RetryAfterMillis int64 `json:"retry_after_ms,omitempty"`
}

// Class is the kind of a provider's reply: a success, or one of several kinds of error.
type Class string

// The classes.
const (
	ClassOK             Class = "ok"
	ClassRateLimited    Class = "rate_limited"
	ClassTooLarge       Class = "too_large"
	ClassQuotaExhausted Class = "quota_exhausted"
	ClassOverloaded     Class = "overloaded"
	ClassAuth           Class = "auth"
	ClassInvalid        Class = "invalid"
	ClassServerError    Class = "server_error"
)

// Usage is what a settled call was charged. InputTokens includes the cache counts, as in a [SettleRequest].
type Usage struct {
	InputTokens        int64 `json:"input_tokens"`
	OutputTokens       int64 `json:"output_tokens"`
	CachedInputTokens  int64 `json:"cached_input_tokens,omitempty"`
	CacheWriteTokens   int64 `json:"cache_write_tokens,omitempty"`
	CacheWrite1hTokens int64 `json:"cache_write_1h_tokens,omitempty"`
	// USD is nil if the call has no price. Items add up to it.
	USD     *USD    `json:"usd,omitempty"`
	Items   []Item  `json:"items,omitempty"`
	Failure Failure `json:"failure,omitempty"`
	// Assumed means that the call stayed unknown for a day, and that the ledger then settled it at its estimate.
	// For a job it means that its outcome was never learnt, and that it was charged its hold.
	Assumed bool `json:"assumed,omitempty"`
	// Prediction is empty if no cache hit or miss was predicted, or if the input was never stated.
	Prediction Prediction `json:"prediction,omitempty"`
	// RewrittenTokens is input that the target had cached earlier, and that had to be processed again.
	RewrittenTokens int64 `json:"rewritten_tokens,omitempty"`
}

// Prediction says what was expected of a call's cache hit, and whether the provider's count agreed.
type Prediction string

// The outcomes of a prediction.
const (
	RightWarm Prediction = "right_warm"
	WrongWarm Prediction = "wrong_warm" // less was cached than expected
	RightCold Prediction = "right_cold"
	WrongCold Prediction = "wrong_cold" // much more was cached than expected
)

// ReservationPage is one page of a list of reservations. Open ones come first, and then the ended ones that the
// ledger still remembers.
type ReservationPage struct {
	Index        uint64        `json:"index"`
	Reservations []Reservation `json:"reservations"`
	// NextCursor asks for the next page. It is empty on the last page.
	NextCursor string `json:"next_cursor,omitempty"`
}
