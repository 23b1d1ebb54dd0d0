package wire

import "time"

// Policy is one version of the policy.
type Policy struct {
	// Version counts the policies applied to the cluster, from 1.
	Version uint64 `json:"version"`
	// Index is the log index at which it took effect.
	Index     uint64    `json:"index"`
	AppliedAt time.Time `json:"applied_at"`
	// By is empty for the policy that seeded the cluster.
	By  string `json:"by,omitempty"`
	Why string `json:"why,omitempty"`
	// Source is the file as it was written.
	Source string `json:"source"`
	// Warnings and Budgets come only with the reply that applied it.
	Warnings []PolicyNote   `json:"warnings,omitempty"`
	Budgets  []BudgetChange `json:"budgets,omitempty"`
}

// PolicyPreview is what applying a file would do now.
type PolicyPreview struct {
	// Base is the version in force, or 0 if there is none.
	Base     uint64         `json:"base"`
	Budgets  []BudgetChange `json:"budgets"`
	Warnings []PolicyNote   `json:"warnings,omitempty"`
}

// BudgetChange is what a policy does to one money limit of a pool, or to an agent profile's limit for each run.
type BudgetChange struct {
	// Exactly one of Pool and Agent is set.
	Pool  string `json:"pool,omitempty"`
	Agent string `json:"agent,omitempty"`
	// Limit is its name in the policy file, such as "usd_per_month".
	Limit string `json:"limit"`
	// Before is nil for a limit that is new, and After for one that is removed.
	Before *USD `json:"before_usd,omitempty"`
	After  *USD `json:"after_usd,omitempty"`
	// Spent is what settled calls count against it afterwards, and Open what open calls hold. For an
	// agent they are those of its fullest run.
	Spent USD `json:"spent_usd"`
	Open  USD `json:"open_usd"`
	Left  USD `json:"left_usd"`
	// Carried is the spend that it did not count before. From names the largest sources of that, up to 8.
	Carried  USD           `json:"carried_usd"`
	From     []SpendSource `json:"from,omitempty"`
	ResetsAt time.Time     `json:"resets_at,omitzero"`
	// Runs counts those that an agent profile has.
	Runs int `json:"runs,omitempty"`
}

// SpendSource is where the spend that a budget takes over comes from.
type SpendSource struct {
	// Kind is "pool", "target" or "agent". Name is empty if a full ledger has not kept it.
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
	// USD is left out for the runs of an agent.
	USD USD `json:"usd,omitempty"`
	// Guessed says that the spend may belong to another budget, and counts in case it does not.
	Guessed bool `json:"guessed,omitempty"`
}

// PolicyHistory is the versions that are remembered, newest first.
type PolicyHistory struct {
	Versions []PolicyVersion `json:"versions"`
}

// PolicyVersion is a [Policy] without its file.
type PolicyVersion struct {
	Version   uint64    `json:"version"`
	Index     uint64    `json:"index"`
	AppliedAt time.Time `json:"applied_at"`
	By        string    `json:"by,omitempty"`
	Why       string    `json:"why,omitempty"`
	// Kept means that its file can still be read, and rolled back to.
	Kept bool `json:"kept"`
}

// RollbackRequest applies an earlier version's file again, as a new version.
type RollbackRequest struct {
	// Version defaults to the one before Base.
	Version uint64 `json:"version,omitempty"`
	// Base is the version that it must replace. It defaults to the one in force.
	Base *uint64 `json:"base,omitempty"`
	Why  string  `json:"why,omitempty"`
}

// PolicyNote is an error or a warning about a policy file.
type PolicyNote struct {
	// Line counts from 1. It is 0 for a note on the whole file.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}
