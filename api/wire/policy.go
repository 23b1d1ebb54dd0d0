package wire

import "time"

// Policy is the policy in force.
type Policy struct {
	// Version counts the policies applied to the cluster, from 1.
	Version uint64 `json:"version"`
	// Index is the log index at which it took effect.
	Index     uint64    `json:"index"`
	AppliedAt time.Time `json:"applied_at"`
	// Source is the file as it was written.
	Source string `json:"source"`
	// Warnings come only with the reply that applied it.
	Warnings []PolicyNote `json:"warnings,omitempty"`
}

// PolicyNote is an error or a warning about a policy file.
type PolicyNote struct {
	// Line counts from 1. It is 0 for a note on the whole file.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}
