// Package model is the ledger as its documentation describes it, for limits in which time plays
// no part within a run: slots, an hour's tokens and a month's money, and the profiles' shares of
// them, with cache predictions and early corrections. It has no code in common with the product,
// and knows only the keys of a policy that the workload uses.
//
// The caller must make a [Ledger] with [New], and offer it each [Event] in the order to be tried.
// A Ledger is a value that no event changes, so a search may keep any of them and come back to it.
//
// [Halts] is a second, smaller model, for what does depend on time: pauses, breakers and probes.
package model
