// Package simulation measures how well quota is shared. It holds only tests.
//
// Each scenario puts one seeded load on the mock provider four times: through Quorate's own
// leader, queue and ledger, and through three baselines. All run on the clock of a synctest
// bubble, so half an hour takes seconds and no figure depends on the machine's speed. Goroutines
// that wake at one instant still run in any order, so figures differ a little between runs.
//
// With -v the tests print the figures of docs/sharing-results.md.
package simulation
