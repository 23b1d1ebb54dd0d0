// Package plant names the bugs that can be built into a node, to show that the chaos checkers
// catch them. The build tag plant_NAME sets Bug. It is a constant, so without a tag the compiler
// drops the code that each one guards.
package plant

// The bugs.
const (
	// StaleRead has a follower answer a linearizable read from its own copy.
	StaleRead = "stale_read"
	// EarlyAck has the leader count an entry as replicated as soon as it is sent.
	EarlyAck = "early_ack"
	// ForgottenIDs drops every id at a failover.
	ForgottenIDs = "forgotten_ids"
	// LostHolds leaves reserved calls out of snapshots.
	LostHolds = "lost_holds"
	// LeaseRefund returns the charges of a started call whose lease passes.
	LeaseRefund = "lease_refund"
	// LeaderClock takes ledger time from the leader's own wall clock.
	LeaderClock = "leader_clock"
	// DeposedReallocation has a leader that has lost its term send a last decision to the next.
	DeposedReallocation = "deposed_reallocation"
	// DoubleCorrection has every extend that states a call's input correct its limits, and not only the first.
	DoubleCorrection = "double_correction"
	// RefillingHold charges predicted input at the start, so that it refills before it is proven.
	RefillingHold = "refilling_hold"
)
