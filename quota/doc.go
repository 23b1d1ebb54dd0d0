// Package quota is the budget ledger: it decides which call may start, and keeps the account.
//
// The ledger only computes. It has no clock, I/O, goroutine or randomness and uses only integers, so the same inputs
// always give the same ledger on every replica. The caller must, in order:
//
//  1. Make a Ledger with New or Restore.
//  2. For each log entry call Advance once, with the entry's index, its time, and a Calendar for every time zone of the
//     policy in which an hour has ended.
//  3. Apply the entry's contents with Apply, SetPolicy, SetAllowances, Pause, Resume, Adjust, SetBudget, Credit,
//     ChangeObjects or RaiseVersion.
//  4. Make sure that an entry comes by NextDue, so that what has expired is returned.
//
// Those methods, AssumeLostGrants, Budgets, Snapshot and UsageSnapshot need the ledger to themselves. The other
// methods change nothing, and may run concurrently.
//
// # A reserve
//
// A call takes every limit of its target's pools, of its agent's pools and of all their ancestors, or it takes none.
// What it takes of one limit is a claim. A claim is held from the reserve, charged to the limit's meter at the start,
// and corrected at the settle.
//
// The leader first calls ForecastAndHold, which routes the call and works out its claims (route.go, quote.go) and its
// money (hold.go). It logs the result as a Quote. Apply then checks the quote for room (decide.go, check.go) and grants
// the call (lifecycle.go). If the quote has gone stale, Apply answers Requote and changes nothing. A settle is quoted
// too, with its bill (charge.go).
//
// A batch or a background response is a job, whose money stays held until its results are read (job.go).
//
// # Packages
//
// This package holds the life cycle of a reservation, the admission check, quoting and snapshots. The state that those
// work on is in packages under internal, of which each imports only those that are listed after it:
//
//   - named: the budgets of names, such as customers and runs
//   - budgets: the journal of spend, and what a change of policy carries over
//   - routing: sessions, calibration, cache prediction and the scoring of targets
//   - health: circuit breakers, latency, and how far an agent's key is believed
//   - compiled: the policy, indexed for lookups
//   - limits: holds and charges, shares, allowances, and what rate-limit headers say
//   - usage, ids, meter: the usage table, the ids of ended calls, and buckets, windows and calendars
//   - objects: who owns what providers store, and on which account
//   - config: the resolved policy, and how its limits count a call
//   - base, varint: units, kinds and token counts, and a row encoding
package quota
