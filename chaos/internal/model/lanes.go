package model

// The workload's lanes, beside history.SteadyLane. A lane with a target and a pool of its own gives
// them its name.
const (
	// SlotsLane contends for a few slots.
	SlotsLane = "slots"
	// BudgetLane contends for two targets' slots and hourly tokens, and their parent's money.
	BudgetLane = "budget"
	// SharesLane has profiles that wait for their shares of slots and hourly tokens.
	SharesLane = "shares"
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
	// PolicyLane moves the limits of SlotsLane, BudgetLane and SharesLane.
	PolicyLane = "policy"
	// AuditLane reads everything once the faults are over.
	AuditLane = "audit"
)

// The targets of BudgetLane, best first. Their route and their parent pool have the lane's name.
const (
	Large = "large"
	Small = "small"
)

// Partition is a lane whose every answer a Ledger predicts, and the pools that only it reaches.
type Partition struct {
	Lane  string
	Pools []string
}

// Partitions returns the lanes that are held to linearizability.
func Partitions() []Partition {
	return []Partition{
		{SlotsLane, []string{SlotsLane}},
		{BudgetLane, []string{Large, Small, BudgetLane}},
		{SharesLane, []string{SharesLane}},
	}
}
