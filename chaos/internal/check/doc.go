// Package check judges the saved history of a chaos run. It knows the product only from its documentation, and a test
// keeps the server out of its imports.
//
// The caller must give Run a complete history, including the audit that ends it. There are three kinds of check:
//
//   - Two searches use Porcupine to find an order of events that a model allows: linearizability and
//     providerBlocksHold.
//   - The invariants, listed in check.go, each test one guarantee against the whole history. The comment of each
//     function states its rule and its tolerance.
//     Those in spenders.go compare a greedy provider's own bill with the budget, and with the ledger. Those in
//     batches.go do the same for batches, and check who can see them.
//   - The checks of the nodes cover state hashes, unexpected exits, recovery after each fault, and whether each fault
//     took effect.
//
// A run is undecided if a search runs out of time, the audit is missing, a fault had no effect, or there was too
// little traffic (see minimums).
//
// # What is not checked
//
//   - That a refusal in the workloads window, bucket, contest or refund was necessary, and that retry_after_ms is true.
//   - The order of the queue, that a waiter is woken as soon as there is room, and backpressure.
//   - That a decision's demand is true or its weights fair, and that allowances or a bucket's bursts are enforced.
//   - Shares that a change of policy adds or removes, profiles that are patterns, critical_reserve and run_limits.
//   - The score within a tier, max_tier, region, rate-limit headers, adaptive concurrency and calibration.
//   - How gradually waiters leave after a pause, a 429 without a wait, two causes on one target, that the intervals
//     between a key's probes double, and a probe that expires or is an atomic batch.
//   - Predictions from a prompt's prefixes, calls that predict and wait, how far an agent is distrusted after a miss,
//     and a settle that states less uncached input than an extend did.
//   - Rules other than plain and anthropic, the calendar resets of pools, agents' pools, generated ids and stale reads.
//   - Of a name: limits by the second, minute, hour, week or month, labels that a key binds, and the end of a run.
//   - That a call of the workload names, whose profiles get allowances, had to pass over its better tier.
//   - Prices of audio and images, tools that no field of a request bounds, and steps of another model.
//   - In the gateway: failover between targets, compression, follow-ups, and the text of a reply.
//   - Background responses, conversations, lists of stored objects, and a batch under the budget of a name.
//   - An admin's steps on a gateway call, the renewal of its lease, and its slot's return when the lease passes.
//   - The bound on stated usage for limits on tokens and requests, for an extend, for a released call, and for a key
//     that has spent four times a budget.
//   - A slot's return after max_call, and anything that takes longer than a run, such as forgetting an id,
//     or that the ledger settles an unknown call after a day.
package check
