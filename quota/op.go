package quota

import "github.com/quorate/quorate/internal/promptcache"

// Batch is operations that are applied in order, at one instant.
type Batch struct {
	Ops []Op `msgpack:"o"`
	// Atomic grants every reserve or none. Its calls take their slots as each starts.
	Atomic bool `msgpack:"a,omitempty"`
	// Wait is how long a lone reserve or start, or an atomic batch, may queue. With nil it is the
	// agent's default. The ledger never reads it, and it is not logged.
	Wait *Millis `msgpack:"-"`
}

// Verb is a step in a reservation's life.
type Verb uint8

// The verbs. Their numbers are stored, so the list only grows.
const (
	Reserve Verb = iota + 1
	Start
	Extend
	Settle
	Release
)

// Op is one step for one reservation.
type Op struct {
	Verb Verb   `msgpack:"v"`
	ID   string `msgpack:"i"`
	// Request goes with Reserve.
	Request *Request `msgpack:"r,omitempty"`
	// Report goes with Settle. Without one, the estimate stands.
	Report *Report `msgpack:"s,omitempty"`
	// TTL goes with Extend and replaces the length of the lease, unless it is 0.
	TTL Millis `msgpack:"t,omitempty"`
	// Input goes with Extend, as soon as the provider has stated it. It corrects the limits on tokens.
	Input *Input `msgpack:"-"`
	// Began goes with Extend, and says that the reply has begun. An Input says so too.
	Began bool `msgpack:"-"`
	// Owner, if set, is a name or a pattern that the call's agent must match. A reserve has none.
	Owner string `msgpack:"n,omitempty"`
	// Spender goes with Start, and Marks, those of the call's reply, with Extend and Settle.
	Spender *Spender `msgpack:"p,omitempty"`
	Marks   []Mark   `msgpack:"m,omitempty"`
	// Behind goes with Reserve and Start. Only the leader sets it.
	Behind *Behind `msgpack:"b,omitempty"`
	// Waited is how long a call has queued, and above 0 if it has at all. A provider's pause lets such
	// calls go gradually. Only the leader sets it.
	Waited Millis `msgpack:"w,omitempty"`
}

// Behind names the limits at which waiters are ahead of a call. It may have only its guarantee of them.
type Behind struct {
	Limits   []LimitID `msgpack:"l"`
	Position int       `msgpack:"p"`
}

// DefaultTTL is the life of a grant, and the lease of a started call, when the request names none.
const DefaultTTL = 30 * Second

// Request asks for a reservation. It holds the fields as the caller sent them: nil and 0 mean absent.
type Request struct {
	Agent           string   `msgpack:"a"`
	Route           string   `msgpack:"r"`
	InputTokens     *int64   `msgpack:"i,omitempty"`
	OutputTokens    int64    `msgpack:"o,omitempty"`
	MaxOutputTokens *int64   `msgpack:"m,omitempty"`
	TTL             Millis   `msgpack:"t,omitempty"`
	Start           bool     `msgpack:"s,omitempty"`
	Priority        Priority `msgpack:"p,omitempty"`
	MaxTier         int      `msgpack:"x,omitempty"`
	Region          string   `msgpack:"g,omitempty"`
	Run             string   `msgpack:"u,omitempty"`
	Attempt         int      `msgpack:"n,omitempty"`
	// Session prefers the target that it last had. With Pin it takes no other.
	Session string `msgpack:"e,omitempty"`
	Pin     bool   `msgpack:"k,omitempty"`
	// Format rules out the targets that the gateway cannot reach in it.
	Format Format `msgpack:"f,omitempty"`
	Relay  *Relay `msgpack:"y,omitempty"`
	// CachedInputTokens is the part of InputTokens that the caller expects its session's target to
	// have cached. The gateway sends a Prompt instead, from which the leader predicts that.
	CachedInputTokens *int64              `msgpack:"-"`
	Prompt            *promptcache.Prompt `msgpack:"-"`
}

// Input is a call's input as its provider has stated it. The counts nest as those of a Report do.
type Input struct {
	InputTokens        int64
	CachedInputTokens  int64
	CacheWriteTokens   int64
	CacheWrite1hTokens int64
}

// Report says how a call ended. A nil count was not reported, and its estimate stands.
type Report struct {
	// InputTokens includes the three cache counts; OutputTokens includes reasoning.
	InputTokens       *int64 `msgpack:"i,omitempty"`
	OutputTokens      *int64 `msgpack:"o,omitempty"`
	CachedInputTokens int64  `msgpack:"c,omitempty"`
	CacheWriteTokens  int64  `msgpack:"w,omitempty"`
	// CacheWrite1hTokens is the part of CacheWriteTokens that is kept for an hour.
	CacheWrite1hTokens int64   `msgpack:"h,omitempty"`
	Failure            Failure `msgpack:"f,omitempty"`
	// Reply is what the provider said, if the caller passed that on.
	Reply *Reply `msgpack:"r,omitempty"`
}

// Reply is what the ledger learns from a provider's answer.
type Reply struct {
	Class Class `msgpack:"c"`
	// Wait is the delay that the provider asked for, or 0.
	Wait Millis `msgpack:"w,omitempty"`
	// Daily says that QuotaExhausted is the model's limit for the day, not the account's credit.
	Daily  bool    `msgpack:"d,omitempty"`
	Gauges []Gauge `msgpack:"g,omitempty"`
	// RequestID is the provider's, for the log of the node that read the reply. It goes no further.
	RequestID string `msgpack:"-"`
}

// Gauge is what a reply's headers say of one of the provider's limits.
type Gauge struct {
	Kind Kind `msgpack:"k"`
	// Limit is 0 if it was not said.
	Limit     int64 `msgpack:"l,omitempty"`
	Remaining int64 `msgpack:"r,omitempty"`
	// Rounding is the most by which Remaining may be off.
	Rounding int64 `msgpack:"o,omitempty"`
}

// Class is a kind of reply.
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

var classes = []Class{
	ClassOK, ClassRateLimited, ClassTooLarge, ClassQuotaExhausted, ClassOverloaded, ClassAuth, ClassInvalid, ClassServerError,
}

// Failure is why a call has no complete, successful reply.
type Failure string

// The failures.
const (
	// NotSent returns everything, and blocks an id that the ledger has not seen.
	NotSent Failure = "not_sent"
	// Unreachable is NotSent through the provider's fault, so it counts towards the breaker.
	Unreachable Failure = "unreachable"
	// After Timeout, Connection and Cancelled, each count is the larger of its estimate and what was seen.
	Timeout    Failure = "timeout"
	Connection Failure = "connection"
	Cancelled  Failure = "cancelled"
	// ErrorReply is an error from the provider. Without usage it costs a request and no money.
	ErrorReply Failure = "error_reply"
)

func (f Failure) unsent() bool { return f == NotSent || f == Unreachable }
