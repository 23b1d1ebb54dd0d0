// Package fsm is the replicated state machine: the ledger and the policy's history behind
// raft.FSM, with the formats in which they are logged and snapshotted.
//
// The caller must:
//
//  1. Hand a Machine from New to Raft, and stop the node if Apply ever returns an error.
//  2. On the leader, put commands in an Entry, stamp it, and append its Encode to the log.
//     Apply answers with an *Applied.
//  3. Look at the state only inside Read.
//
// Every entry and snapshot begins with a format number, which is a ledger version, and carries a
// checksum. A number that this release does not know is never skipped, because the replica would
// then differ from the others.
package fsm
