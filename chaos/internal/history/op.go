package history

// Op is one HTTP request, and what became of it. A retry is another Op.
type Op struct {
	Client int    `json:"client"`
	Lane   string `json:"lane"`
	Node   string `json:"node"`
	Kind   string `json:"kind"`
	// Call is just before the request was sent, and Return just after the client stopped waiting.
	Call    Time    `json:"call"`
	Return  Time    `json:"return"`
	Outcome Outcome `json:"outcome"`
}

// Outcome is what a client learned.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Refused Outcome = "refused"
	// NoEffect is no_quorum, or a request that never left the client.
	NoEffect Outcome = "no_effect"
	// Unknown is outcome_unknown, or no reply.
	Unknown Outcome = "unknown"
)

// SteadyLane sends reserves to every node at a fixed rate, against a limit that always has room.
// Its grants show whether the cluster is alive.
const SteadyLane = "steady"
