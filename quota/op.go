package quota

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
	// Behind goes with Reserve and Start. Only the leader sets it.
	Behind *Behind `msgpack:"b,omitempty"`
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
}

// Failure is why a call has no complete, successful reply.
type Failure string

// The failures.
const (
	// NotSent returns everything, and blocks an id that the ledger has not seen.
	NotSent Failure = "not_sent"
	// After Timeout, Connection and Cancelled, each count is the larger of its estimate and what was seen.
	Timeout    Failure = "timeout"
	Connection Failure = "connection"
	Cancelled  Failure = "cancelled"
	// ErrorReply is an error from the provider. Without usage it costs a request and no money.
	ErrorReply Failure = "error_reply"
)
