package wire

// ReserveRequest asks for room for one call.
type ReserveRequest struct {
	// ID makes the request safe to repeat. It is generated if empty.
	ID string `json:"id,omitempty"`
	// Agent may be left out if the key is an agent's.
	Agent string `json:"agent,omitempty"`
	// Route names a route, a target, or a model that a target matches.
	Route string `json:"route"`
	// InputTokens is needed wherever a token or money limit applies.
	InputTokens *int64 `json:"input_tokens,omitempty"`
	// CachedInputTokens is the part of InputTokens that the caller expects its session's target to have
	// cached. With 0 the prompt may be cached and no hit is expected; with nil nothing is predicted.
	CachedInputTokens *int64 `json:"cached_input_tokens,omitempty"`
	// OutputTokens is what the caller expects.
	OutputTokens int64 `json:"output_tokens,omitempty"`
	// MaxOutputTokens is the ceiling at which money is held. It defaults to OutputTokens.
	MaxOutputTokens *int64 `json:"max_output_tokens,omitempty"`
	// WaitMillis is how long it may queue for room, up to an hour. With nil it is the agent's
	// default, which is 0 unless the policy gives one. In a batch, set the batch's instead.
	WaitMillis *int64 `json:"wait_ms,omitempty"`
	// TTLMillis is the life of the grant, and the lease of a started call. It defaults to 30 s.
	TTLMillis int64 `json:"ttl_ms,omitempty"`
	// Start also starts the call, which saves a round trip.
	Start bool `json:"start,omitempty"`
	// Priority can only lower the agent's own.
	Priority Priority `json:"priority,omitempty"`
	// MaxTier is the last tier of the route that may be used, counted from 1.
	MaxTier int    `json:"max_tier,omitempty"`
	Region  string `json:"region,omitempty"`
	// Run groups the calls of one job.
	Run string `json:"run,omitempty"`
	// Attempt above 1 marks a retry of a call to the provider.
	Attempt int `json:"attempt,omitempty"`
	// RequestHash is any text that is the same whenever one request is sent to the provider, such as a hash
	// of its body. With it, a request that always fails opens a breaker for itself alone.
	RequestHash string `json:"request_hash,omitempty"`
	// Session prefers the target that it last had, which keeps a prompt cache warm.
	Session string `json:"session,omitempty"`
	// Pin makes a session wait for that target rather than take another.
	Pin bool `json:"pin,omitempty"`
	// Format is "openai", "anthropic" or "gemini". It rules out the targets that the gateway cannot reach in it.
	Format string `json:"format,omitempty"`
}

// Priority is a call's urgency.
type Priority string

// The priorities, most urgent first.
const (
	Critical Priority = "critical"
	High     Priority = "high"
	Normal   Priority = "normal"
	Low      Priority = "low"
)

// StartRequest starts a reserved call.
type StartRequest struct {
	// WaitMillis is how long a call of an atomic batch may queue for its slot. With nil it is the
	// agent's default.
	WaitMillis *int64 `json:"wait_ms,omitempty"`
}

// ExtendRequest renews the lease of a started call, and may state its input.
type ExtendRequest struct {
	// TTLMillis replaces the length of the lease, unless it is 0.
	TTLMillis int64 `json:"ttl_ms,omitempty"`
	// InputTokens corrects the limits on tokens before the settle. Send it as soon as the provider has
	// stated it. It includes the cache counts, which need it and nest as those of a [SettleRequest] do.
	InputTokens        *int64 `json:"input_tokens,omitempty"`
	CachedInputTokens  int64  `json:"cached_input_tokens,omitempty"`
	CacheWriteTokens   int64  `json:"cache_write_tokens,omitempty"`
	CacheWrite1hTokens int64  `json:"cache_write_1h_tokens,omitempty"`
}

// SettleRequest says how a call ended. The estimate stands for a count that is nil.
type SettleRequest struct {
	// InputTokens includes the cache counts.
	InputTokens *int64 `json:"input_tokens,omitempty"`
	// OutputTokens includes reasoning.
	OutputTokens      *int64 `json:"output_tokens,omitempty"`
	CachedInputTokens int64  `json:"cached_input_tokens,omitempty"`
	CacheWriteTokens  int64  `json:"cache_write_tokens,omitempty"`
	// CacheWrite1hTokens is the part of CacheWriteTokens that is kept for an hour.
	CacheWrite1hTokens int64   `json:"cache_write_1h_tokens,omitempty"`
	Failure            Failure `json:"failure,omitempty"`
	// Response has the server read usage, limits and the kind of error from the provider's own
	// reply. The counts above win over it. With Failure, it is what came before the call broke off.
	Response *Response `json:"response,omitempty"`
}

// Response is a provider's reply.
type Response struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers,omitempty"`
	// Body is plain or a stream, and not compressed. It needs only its usage or error part, and is never stored.
	Body string `json:"body,omitempty"`
	// ServiceTier is the tier that the request asked for, such as "flex" or "fast". Such a tier has limits
	// and capacity of its own, so its refusals stop no other call.
	ServiceTier string `json:"service_tier,omitempty"`
}

// MaxResponseBytes bounds the Body of a Response.
const MaxResponseBytes = 1 << 20

// Failure is why a call has no complete reply.
type Failure string

// The failures. NotSent returns everything, as does Unreachable, which also counts against the provider.
// After the others, each count is charged as the larger of its estimate and what was reported.
const (
	NotSent     Failure = "not_sent"
	Unreachable Failure = "unreachable"
	Timeout     Failure = "timeout"
	Connection  Failure = "connection"
	Cancelled   Failure = "cancelled"
)

// ErrorReply is the Failure of a [Usage] whose provider answered with an error. A request does not
// say it, but passes the [Response] on.
const ErrorReply Failure = "error_reply"
