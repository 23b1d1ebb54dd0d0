package workload

import (
	"time"

	"github.com/quorate/quorate/chaos/internal/model"
)

// callersPerLane reaches every node of the largest cluster, and keeps the search for a
// linearization small.
const callersPerLane = 5

// span is the least and the most of something.
type span struct{ low, high int64 }

// outlastsRun is the TTL of a call that must not expire.
var outlastsRun = span{time.Hour.Milliseconds(), time.Hour.Milliseconds()}

// giant is the output of a call that may be more than its profile can ever have.
var giant = span{500, 20_000}

// habit is how the callers of one lane behave.
type habit struct {
	lane   string
	routes []string
	// agents are those that it calls as, if not the one without shares.
	agents    []string
	pace      time.Duration
	ttlMillis span
	// estimate and actual are output tokens.
	estimate, actual span
	// In percent: reserves that also start, steps that a headroom read follows at once, and steps
	// in place of which the call is left to expire.
	starts, reads, abandons int
	// In percent: requests that wait if they can, rounds that fan out, and calls that are giant.
	waits, fanOuts, giants int
	// In percent: calls that belong to a session, and settles that pass on a provider's reply.
	sessions, replies int
	// caches says that its prompts are mostly cached, and that it predicts and states how much.
	caches bool
}

func habits() []habit {
	const ms = time.Millisecond
	estimate, actual := span{10, 50}, span{1, 70}
	return []habit{
		{
			lane: model.SlotsLane, routes: []string{model.SlotsLane}, pace: 200 * ms,
			ttlMillis: outlastsRun, estimate: estimate, actual: actual, starts: 40, reads: 20,
		},
		{
			lane: model.BudgetLane, routes: []string{model.BudgetLane, model.BudgetLane, model.Large, model.Small}, pace: 160 * ms,
			ttlMillis: outlastsRun, estimate: estimate, actual: actual, starts: 40, reads: 20, replies: 30,
		},
		{
			lane: model.RouteLane, routes: []string{model.RouteLane}, pace: 200 * ms,
			ttlMillis: outlastsRun, estimate: estimate, actual: actual, starts: 60, reads: 10, sessions: 50, replies: 50,
		},
		{
			lane: model.SharesLane, routes: []string{model.SharesLane}, agents: []string{owner, lender, borrower, anybody}, pace: 130 * ms,
			ttlMillis: outlastsRun, estimate: estimate, actual: actual, starts: 40, reads: 10, waits: 60, fanOuts: 15, giants: 4,
		},
		{
			lane: model.WindowLane, routes: []string{model.WindowLane}, pace: 300 * ms,
			ttlMillis: span{500, 1500}, estimate: estimate, actual: actual, starts: 70, abandons: 30,
		},
		{
			lane: model.BucketLane, routes: []string{model.BucketLane}, pace: 300 * ms,
			ttlMillis: span{500, 1500}, estimate: estimate, actual: actual, starts: 70, abandons: 30,
		},
		{
			lane: model.RefundLane, routes: []string{model.RefundLane}, pace: 300 * ms,
			ttlMillis: outlastsRun, estimate: span{1000, 2500}, actual: span{1, 300}, starts: 100, reads: 30,
		},
		{
			lane: model.LeaseLane, routes: []string{model.LeaseLane}, pace: 250 * ms,
			ttlMillis: span{150, 700}, estimate: estimate, actual: actual, starts: 40, reads: 10, abandons: 25,
		},
	}
}
