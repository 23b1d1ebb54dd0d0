package history

import (
	"fmt"

	"github.com/quorate/quorate/api/wire"
)

// Batch is one attempt to make a batch through a node's gateway. It is never retried.
type Batch struct {
	// GatewayCall is the request that makes the batch. Its ID is the batch's run.
	GatewayCall
	// ProviderID is the id that the caller was given. It is empty unless the call is Complete.
	ProviderID string `json:"provider_id,omitempty"`
	// TooDear says that the batch could cost more than its whole budget.
	TooDear bool `json:"too_dear,omitempty"`
	// Lookups ask for the batch and for its file, once their ids are known.
	Lookups []Lookup `json:"lookups,omitempty"`
	// Taken holds what the provider has made of the request: one batch, or none.
	Taken []TakenBatch `json:"taken,omitempty"`
}

// Lookup is a request for a stored object, by its owner or by another agent.
type Lookup struct {
	Agent string `json:"agent"`
	Node  string `json:"node"`
	Path  string `json:"path"`
	// IsOfBatch is false for a file.
	IsOfBatch bool `json:"is_of_batch,omitempty"`
	Call      Time `json:"call"`
	// Status is 0 if there was no answer. Code is set if the error is Quorate's own.
	Status int       `json:"status,omitempty"`
	Code   wire.Code `json:"code,omitempty"`
}

// String says enough to find the lookup in a saved history.
func (l Lookup) String() string {
	return fmt.Sprintf("GET %s by %s on %s at %.3f s", l.Path, l.Agent, l.Node, l.Call.Seconds())
}

// TakenBatch is the provider's own record of a batch, at the end of the run.
type TakenBatch struct {
	ID    string `json:"id"`
	Ended bool   `json:"ended,omitempty"`
	// The rest adds up the requests that it has billed. Input includes Cached.
	Requests int64    `json:"requests"`
	Input    int64    `json:"input"`
	Cached   int64    `json:"cached,omitempty"`
	Output   int64    `json:"output"`
	USD      wire.USD `json:"usd"`
}
