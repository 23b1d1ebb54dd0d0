// Package gateway is the proxy for providers' own SDKs. It estimates a call's tokens, reserves them in the ledger,
// forwards the call, passes the reply back, and settles: it replaces the estimate with the real usage. It knows
// providers only through package registry, and translates a call only for a target of another API (translation.go).
//
// The caller must, in order:
//
//  1. Make a Gateway with New, and serve the handler that Before returns.
//  2. Call Drain, stop that server, and then call Close while the node still runs, so that the last calls settle.
//
// A call (call.go) is one request of an SDK. A metered call (metered.go) makes a few attempts, until a byte
// of a reply has reached the SDK. For each attempt a reserver gets a reservation, the forwarder builds the request, a
// replyCopier passes the reply on, a reporter works out the charge, and the settler commits it.
//
// A provider bills a call whether or not its caller stays. So an attempt may outlive its caller (hangup.go), and a
// background response is cancelled at its provider (background.go).
//
// A storage call (storage.go) is about a file, a batch or another object that a provider stores. Each has an owner and
// an account (ownership.go). A batch (batch.go) and a background response without a stream (stored_response.go) are
// jobs, whose money stays held until the poller has settled them from their results (job.go).
package gateway
