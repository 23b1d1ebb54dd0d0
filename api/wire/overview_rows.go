package wire

import "time"

// AgentOverview is one agent.
type AgentOverview struct {
	Name string `json:"name"`
	// Profile is the name or pattern that admits it, and empty in a policy without profiles.
	Profile  string `json:"profile,omitempty"`
	Priority string `json:"priority"`
	// Paused means that an operator has paused it by name or pattern, or everything.
	Paused bool `json:"paused"`
	// Waiting counts its calls that wait now, and OldestMillis is how long the first has.
	Waiting      int   `json:"waiting"`
	OldestMillis int64 `json:"oldest_ms"`
	// WaitingFor holds up to 4 of the limits and halts that keep them out.
	WaitingFor []Obstacle `json:"waiting_for"`
	Waits      Waits      `json:"waits"`
	Activity
	// Shares holds up to 4 of its profile's, which all agents of that profile have together.
	Shares []ShareOverview `json:"shares"`
}

// Obstacle is a limit or a halt that keeps a call waiting.
type Obstacle struct {
	// Pool is empty for a halt that stops targets.
	Pool string `json:"pool,omitempty"`
	// Limit is the limit's name or, with Halt, a Cause.
	Limit string `json:"limit"`
	Halt  bool   `json:"halt,omitempty"`
	// Burst means the profile's own ceiling on the limit.
	Burst bool `json:"burst,omitempty"`
}

// Waits describes how long recent grants queued.
type Waits struct {
	// Count is how many queued at all. The median is of those, to within a fifth.
	Count         int64 `json:"count"`
	MedianMillis  int64 `json:"median_ms"`
	LongestMillis int64 `json:"longest_ms"`
}

// ShareOverview is a profile's part of one limit. Amounts are for one period of the limit, or slots.
type ShareOverview struct {
	Profile string `json:"profile"`
	Pool    string `json:"pool"`
	Limit   string `json:"limit"`
	Unit    Unit   `json:"unit"`
	// Of is the whole limit.
	Of         int64 `json:"of"`
	Guaranteed int64 `json:"guaranteed"`
	// Burst is nil without a ceiling. Allowance and Demand are nil unless the limit is contended.
	Burst     *int64 `json:"burst,omitempty"`
	Allowance *int64 `json:"allowance,omitempty"`
	Demand    *int64 `json:"demand,omitempty"`
}

// QueueOverview is the waiters of one priority.
type QueueOverview struct {
	Priority     string `json:"priority"`
	Waiting      int    `json:"waiting"`
	OldestMillis int64  `json:"oldest_ms"`
	Waits        Waits  `json:"waits"`
	// Series holds the most that were seen waiting in each step.
	Series []int64 `json:"series"`
}

// TargetOverview is one target.
type TargetOverview struct {
	TargetHealth
	// Limits holds the adaptive and lowered limits of its pools.
	Limits []MovedLimit `json:"limits"`
	// Grants are the recent ones, Fallbacks those of them for which it was below the first tier of
	// the route, and Failed the recent calls that had no complete, successful reply.
	Grants    int64 `json:"grants"`
	Fallbacks int64 `json:"fallbacks"`
	Failed    int64 `json:"failed"`
	// Share and FallbackShare are Grants and Fallbacks as parts of the fleet's grants, from 0 to 1.
	Share         float64 `json:"share"`
	FallbackShare float64 `json:"fallback_share"`
	Spend         USD     `json:"spend_usd"`
	// Cache is nil unless its calls have used a prompt cache lately.
	Cache *RecentCache `json:"cache,omitempty"`
}

// Budget is one limit on money.
type Budget struct {
	Pool string `json:"pool"`
	// Limit is its name, such as "usd_per_day".
	Limit     string `json:"limit"`
	Amount    USD    `json:"amount_usd"`
	Used      USD    `json:"used_usd"`
	Held      USD    `json:"held_usd"`
	Available USD    `json:"available_usd"`
	// PerHour is the rate of recent spend.
	PerHour USD `json:"per_hour_usd"`
	// RunsOutAt is when Available is gone at that rate, were there no reset. It is zero if that takes
	// more than ten years.
	RunsOutAt time.Time `json:"runs_out_at,omitzero"`
	// ResetsAt is zero for a limit that does not go by the calendar.
	ResetsAt time.Time `json:"resets_at,omitzero"`
	// Early means that it runs out before it resets or, without a reset, that it refills too slowly.
	Early bool `json:"early"`
}

// UnknownCalls are those that were started, and whose callers have gone silent.
type UnknownCalls struct {
	Count int `json:"count"`
	// Held is the money that they keep charged. It covers the Counted oldest, which is all up to 10,000.
	Held    USD `json:"held_usd"`
	Counted int `json:"counted"`
	// Oldest holds up to 10.
	Oldest []UnknownCall `json:"oldest"`
}

// UnknownCall is one of them.
type UnknownCall struct {
	ID     string `json:"id"`
	Agent  string `json:"agent"`
	Target string `json:"target"`
	Held   USD    `json:"held_usd"`
	// Since is when its lease passed.
	Since time.Time `json:"since"`
}
