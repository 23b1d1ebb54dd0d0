package model

import "github.com/quorate/quorate/api/wire"

// The workload's lanes, beside history.SteadyLane. A lane with a target and a pool of its own gives
// them its name.
const (
	// SlotsLane contends for a few slots.
	SlotsLane = "slots"
	// BudgetLane contends for two targets' slots and hourly tokens, and their parent's money.
	BudgetLane = "budget"
	// SharesLane has profiles that wait for their shares of slots and hourly tokens.
	SharesLane = "shares"
	// RouteLane has sessions that contend for the slots of a route's targets.
	RouteLane = "route"
	// CacheLane predicts cache hits, rightly and wrongly, on a route whose hourly tokens leave them out.
	CacheLane = "cache"
	// HoldLane predicts cache hits on a bucket that refills so fast that only holds show in it.
	HoldLane = "hold"
	// PauseLane passes on its provider's waits.
	PauseLane = "pause"
	// BreakerLane passes on its provider's failures.
	BreakerLane = "breaker"
	// KeyLane passes on that a key is bad.
	KeyLane = "key"
	// CreditLane passes on that an account is empty.
	CreditLane = "credit"
	// ReportsLane has one key that reports waits, and another whose calls succeed.
	ReportsLane = "reports"
	// ContestLane has profiles whose changing demand keeps a bucket's allowances moving.
	ContestLane = "contest"
	// AllocationsLane reads the allowances, and the decisions that set them.
	AllocationsLane = "allocations"
	// WindowLane contends for a sliding window of requests a second.
	WindowLane = "window"
	// BucketLane contends for a bucket of requests a second.
	BucketLane = "bucket"
	// RefundLane overestimates its calls, on a bucket of tokens that is often full.
	RefundLane = "refund"
	// LeaseLane lets short leases pass.
	LeaseLane = "lease"
	// RepeatLane sends old reserves again, whose calls are still open.
	RepeatLane = "repeat"
	// ProbeLane draws no_quorum from nodes that have gone quiet.
	ProbeLane = "probe"
	// GoClientLane calls through the Go client, with its retries, during a drill.
	GoClientLane = "go-client"
	// PolicyLane moves the limits of SlotsLane, BudgetLane, SharesLane, RouteLane and CacheLane.
	PolicyLane = "policy"
	// AuditLane reads everything once the faults are over.
	AuditLane = "audit"
)

// The targets of BudgetLane, best first. Their route and their parent pool have the lane's name.
const (
	Large = "large"
	Small = "small"
)

// Trio is the targets of RouteLane, of CacheLane or of a Ward. The route that has the lane's name has the first
// two as its best tier, and the third as its fallback.
type Trio [3]string

// TrioOf returns the targets of a lane.
func TrioOf(lane string) Trio { return Trio{lane + "-1", lane + "-2", lane + "-3"} }

// Ward is a lane whose targets always have room, and are halted for one cause.
type Ward struct {
	Lane  string
	Cause wire.Cause
}

// Wards returns the lanes that are held to Halts.
func Wards() []Ward {
	return []Ward{{PauseLane, wire.ProviderWait}, {BreakerLane, wire.BreakerOpen}, {KeyLane, wire.BadKey}, {CreditLane, wire.NoCredit}}
}

// Partition is a lane whose every answer a Ledger predicts, and the pools that only it reaches.
type Partition struct {
	Lane  string
	Pools []string
}

// Partitions returns the lanes that are held to linearizability.
func Partitions() []Partition {
	routed, cached := TrioOf(RouteLane), TrioOf(CacheLane)
	return []Partition{
		{SlotsLane, []string{SlotsLane}},
		{BudgetLane, []string{Large, Small, BudgetLane}},
		{SharesLane, []string{SharesLane}},
		{RouteLane, routed[:]},
		{CacheLane, append(cached[:], CacheLane)},
	}
}
