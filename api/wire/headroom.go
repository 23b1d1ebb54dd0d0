package wire

import (
	"encoding/json"
	"time"
)

// Headroom is what is left of each pool, as of one log index.
type Headroom struct {
	Index uint64 `json:"index"`
	// At is the ledger's time.
	At time.Time `json:"at"`
	// AgeMillis is how old the node's copy of the ledger may be. It is set only by a stale read.
	AgeMillis *int64         `json:"age_ms,omitempty"`
	Pools     []PoolHeadroom `json:"pools"`
}

// PoolHeadroom is what is left of one pool.
type PoolHeadroom struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// Limits is keyed by the names in the policy file, such as "tpm".
	Limits map[string]LimitHeadroom `json:"limits"`
}

// Unit is what a limit counts.
type Unit string

// The units.
const (
	UnitRequests Unit = "requests"
	UnitTokens   Unit = "tokens"
	UnitSlots    Unit = "slots"
	UnitUSD      Unit = "usd"
)

// LimitHeadroom is what is left of one limit. With [UnitUSD] its amounts are nano-dollars, which convert to [USD],
// and JSON shows them as dollars.
type LimitHeadroom struct {
	// Limit is the amount in force: the policy's limit minus the pool's headroom margin, or less if Configured is set.
	Limit int64
	// Used is what started and settled calls still count against the limit.
	Used int64
	// Held is what is reserved for calls that have not started, and the money of batches and background responses.
	Held int64
	// Available is never below 0.
	Available int64
	Unit      Unit
	// Meter is "bucket", "sliding", "calendar" or "slots".
	Meter string
	// ResetsAt is the end of a calendar limit's period. It is zero for usd, which never resets, and for other meters.
	ResetsAt time.Time
	// Configured is the policy's limit while the provider's rate-limit headers keep Limit below it, and otherwise 0.
	Configured int64
	// Reported is the limit in the provider's newest rate-limit header, or 0. Drift is the ledger's prediction of what
	// was left minus that header's figure. Outside is the use that only headers have reported, which was added to Used.
	Reported, Drift, Outside int64
	// Guard is the part of Available that is kept unspent as a margin, because something else uses the account too.
	Guard int64
}

type limitJSON[Amount int64 | USD] struct {
	Limit      Amount    `json:"limit"`
	Used       Amount    `json:"used"`
	Held       Amount    `json:"held"`
	Available  Amount    `json:"available"`
	Unit       Unit      `json:"unit"`
	Meter      string    `json:"meter"`
	ResetsAt   time.Time `json:"resets_at,omitzero"`
	Configured Amount    `json:"configured,omitempty"`
	Reported   Amount    `json:"reported,omitempty"`
	Drift      Amount    `json:"drift,omitempty"`
	Outside    Amount    `json:"outside,omitempty"`
	Guard      Amount    `json:"guard,omitempty"`
}

// MarshalJSON writes the amounts in the limit's unit.
func (l LimitHeadroom) MarshalJSON() ([]byte, error) {
	if l.Unit == UnitUSD {
		return marshalLimit[USD](l)
	}
	return marshalLimit[int64](l)
}

// UnmarshalJSON reads the amounts in the limit's unit.
func (l *LimitHeadroom) UnmarshalJSON(data []byte) error {
	var head struct {
		Unit Unit `json:"unit"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if head.Unit == UnitUSD {
		return unmarshalLimit[USD](data, l)
	}
	return unmarshalLimit[int64](data, l)
}

func marshalLimit[A int64 | USD](l LimitHeadroom) ([]byte, error) {
	return json.Marshal(limitJSON[A]{
		A(l.Limit), A(l.Used), A(l.Held), A(l.Available), l.Unit, l.Meter, l.ResetsAt,
		A(l.Configured), A(l.Reported), A(l.Drift), A(l.Outside), A(l.Guard),
	})
}

func unmarshalLimit[A int64 | USD](data []byte, l *LimitHeadroom) error {
	var j limitJSON[A]
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	*l = LimitHeadroom{
		int64(j.Limit), int64(j.Used), int64(j.Held), int64(j.Available), j.Unit, j.Meter, j.ResetsAt,
		int64(j.Configured), int64(j.Reported), int64(j.Drift), int64(j.Outside), int64(j.Guard),
	}
	return nil
}
