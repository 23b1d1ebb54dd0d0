// Package mockprovider is a model provider with limits of its own, for tests and the demo.
//
// Callers make a Provider with New, and either call Serve or put ChatCompletions behind an HTTP
// server and reach it with a Client. They bound how many calls they make at once, and must keep this
// package free of the ledger's code: it judges whether the ledger's grants would have drawn a 429.
//
// It reads the time from package time alone, so it also runs under testing/synctest.
package mockprovider
