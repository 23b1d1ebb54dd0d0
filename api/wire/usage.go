package wire

import "time"

// Dimension is something that usage can be told apart by.
type Dimension string

// The dimensions.
const (
	ByAgent  Dimension = "agent"
	ByTarget Dimension = "target"
	ByRun    Dimension = "run"
	ByDay    Dimension = "day"
)

// UsageReport is what settled calls have used, as of one log index.
type UsageReport struct {
	Index uint64 `json:"index"`
	// At is the ledger's time.
	At time.Time   `json:"at"`
	By []Dimension `json:"by"`
	// Rows are in order of day, agent, target and run.
	Rows []UsageRow `json:"rows"`
	// NextCursor is empty on the last.
	NextCursor string `json:"next_cursor,omitempty"`
	// Total and TotalRows cover all that passed the filters, on every page.
	Total     UsageTotals `json:"total"`
	TotalRows int         `json:"total_rows"`
	// FoldedCalls counts the calls of those days that a filter left out only because their agent or
	// target is no longer known. It is always 0 for an agent's key.
	FoldedCalls int64     `json:"folded_calls,omitempty"`
	Retention   Retention `json:"retention"`
	// CacheHints has one for each target on which cache_ttl would have paid, for all that passed the filters.
	CacheHints []CacheHint `json:"cache_hints,omitempty"`
}

// UsageRow is the calls that agree in each dimension that was asked for. The others are empty.
type UsageRow struct {
	// Day is that of the settle in UTC, such as "2026-03-01".
	Day    string `json:"day,omitempty"`
	Agent  string `json:"agent,omitempty"`
	Target string `json:"target,omitempty"`
	// Run is also empty for calls that named none, and for those whose run is no longer kept.
	Run string `json:"run,omitempty"`
	// Folded means that the agent or target was asked for, and is empty because the ledger ran out of rows.
	Folded bool `json:"folded,omitempty"`
	UsageTotals
}

// UsageTotals add up settled calls.
type UsageTotals struct {
	// Of Calls, Failed had no complete, successful reply, Assumed settled themselves at their
	// estimates, and Unpriced are missing from Cost.
	Calls    int64 `json:"calls"`
	Failed   int64 `json:"failed"`
	Assumed  int64 `json:"assumed"`
	Unpriced int64 `json:"unpriced"`
	// InputTokens includes the two cache counts.
	InputTokens       int64 `json:"input_tokens"`
	OutputTokens      int64 `json:"output_tokens"`
	CachedInputTokens int64 `json:"cached_input_tokens"`
	CacheWriteTokens  int64 `json:"cache_write_tokens"`
	Cost              USD   `json:"cost_usd"`
	CacheFigures
}

// Retention says for how many days usage is kept.
type Retention struct {
	Days int `json:"days"`
	// After RunDays, a run's usage stays only as its agent's.
	RunDays int `json:"run_days"`
}
