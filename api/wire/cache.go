package wire

// CacheFigures say how well providers' prompt caches served some settled calls.
type CacheFigures struct {
	// HitRate is the part of the input that was read from a cache, from 0 to 1.
	HitRate float64 `json:"cache_hit_rate"`
	// Predictions counts the calls for which a hit or a miss was predicted, and RightPredictions those
	// of them for which the provider's count agreed.
	Predictions      int64 `json:"predictions"`
	RightPredictions int64 `json:"right_predictions"`
	// RewrittenTokens is input that its target had cached within the last hours, and that had to be sent
	// again. RewriteShare is its part of the uncached input, which is the input quota where reads are free.
	RewrittenTokens int64   `json:"rewritten_tokens"`
	RewriteShare    float64 `json:"rewrite_share"`
}

// RecentCache is one target's use of its prompt cache in the last 15 minutes, as one node has seen it.
type RecentCache struct {
	CacheFigures
	// Hint is set if cache_ttl would pay.
	Hint *CacheHint `json:"hint,omitempty"`
}

// CacheHint says what a target's cache_ttl would have saved, if an hour had kept every prompt that expired.
type CacheHint struct {
	Target string `json:"target"`
	// CacheTTL is the value to set: "1h" if that also saves money, and otherwise "auto".
	CacheTTL string `json:"cache_ttl"`
	// SavedTokens would have been read instead of written. SavedShare is their part of the uncached input.
	SavedTokens int64   `json:"saved_tokens"`
	SavedShare  float64 `json:"saved_share"`
	// SavedCostShare is the part of the input's cost that would have been saved, and Saved that amount if
	// the target has a price. Both are negative if the dearer writes cost more than they save.
	SavedCostShare float64 `json:"saved_cost_share"`
	Saved          *USD    `json:"saved_usd,omitempty"`
	// Text says the same in a sentence, without the target's name.
	Text string `json:"text"`
}
