package metrics

import "github.com/prometheus/client_golang/prometheus"

// family is one metric, whatever the values of its labels.
type family struct {
	name, help string
	labels     []string
	desc       *prometheus.Desc
	kind       prometheus.ValueType
}

var families []*family

func declarer(kind prometheus.ValueType) func(name, help string, labels ...string) *family {
	return func(name, help string, labels ...string) *family {
		f := &family{name: name, help: help, labels: labels, desc: prometheus.NewDesc(name, help, labels, nil), kind: kind}
		families = append(families, f)
		return f
	}
}

var (
	counter   = declarer(prometheus.CounterValue)
	gauge     = declarer(prometheus.GaugeValue)
	histogram = declarer(prometheus.UntypedValue)
)

// These are the upper bounds of buckets, in seconds. The first bucket of waits holds the calls that did not queue.
var (
	waitBuckets = []float64{0, .01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}
	logBuckets  = []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5}
)

// newHistogram returns the series of a histogram family that has these label values.
func (f *family) newHistogram(buckets []float64, labels ...string) prometheus.Histogram {
	vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: f.name, Help: f.help, Buckets: buckets}, f.labels)
	return vec.WithLabelValues(labels...).(prometheus.Histogram)
}

// These count calls. A target's counters exist on every node, from 0.
var (
	grants = counter("quorate_grants_total",
		"Calls granted, by the target that was chosen.", "target")
	fallbacks = counter("quorate_fallbacks_total",
		"Grants on a target beyond the first tier of their route.", "target")
	stallsPrevented = counter("quorate_stalls_prevented_total",
		"Grants on this target because the first choice was full or halted.", "target")
	refusals = counter("quorate_refusals_total",
		"Reserves and starts refused, by the limit that refused them.", "code", "pool", "limit")
	tokens = counter("quorate_tokens_total",
		"Input and output tokens of settled calls.", "target", "type")
	spend = counter("quorate_spend_dollars_total",
		"Cost of settled calls.", "target")
	outcomes = counter("quorate_provider_outcomes_total",
		"Calls that ended, by the class of the reply or failure.", "target", "class")
	acceptedTokens = counter("quorate_accepted_tokens_total",
		"Tokens of the calls that succeeded.", "target")
	countedTokens = counter("quorate_counted_tokens_total",
		"What all settled calls cost the token limits.", "target")
	assumedCalls = counter("quorate_assumed_calls_total",
		"Calls that stayed unknown for a day and settled at their estimates.", "target")
	breakerTransitions = counter("quorate_breaker_transitions_total",
		"Changes of a breaker to closed, half_open or open.", "target", "to")
	reallocations = counter("quorate_reallocations_total",
		"New divisions of a contended limit.", "pool", "limit")
	queuedCalls = counter("quorate_queued_calls_total",
		"Calls that queued, counted when they are answered.", "priority")
	waits = histogram("quorate_wait_seconds",
		"Time in the queue before a grant, which is 0 for one made at once.", "priority")
)

// These measure the load that requests put on this node.
var (
	busyAnswers = counter("quorate_node_busy_total",
		"Requests that this node answered with node_busy.")
	keyMemoryFill = gauge("quorate_key_memory_fill_ratio",
		"The part of --key-memory that the key with the most has taken on this node.")
)

// These measure prompt caches. Only the leader exports the gauges.
var (
	cacheReads = counter("quorate_cache_read_tokens_total",
		"Input tokens of settled calls that were read from a prompt cache.", "target")
	cacheWrites = counter("quorate_cache_write_tokens_total",
		"Input tokens of settled calls that were written to a prompt cache.", "target")
	cacheRewrites = counter("quorate_cache_rewritten_tokens_total",
		"Input tokens that the target had cached within the last hours, and that had to be sent again.", "target")
	cachePredictions = counter("quorate_cache_predictions_total",
		"Settled calls with a cache prediction, by how it turned out.", "target", "outcome")
	cacheDistrusted = gauge("quorate_cache_hints_distrusted",
		"1 while so many predictions have failed in a row that the target's calls count as cold.", "target")
	cacheTTLSaving = gauge("quorate_cache_ttl_saving_ratio",
		"The part of the last 15 minutes' uncached input that cache_ttl would have saved, or 0 if it would not pay.",
		"target")
)

// These count calls by agent.
var (
	agentGrants = counter("quorate_agent_grants_total",
		"Calls granted.", "agent")
	agentRetries = counter("quorate_agent_retries_total",
		"Grants for a second or later attempt.", "agent")
	agentTokens = counter("quorate_agent_tokens_total",
		"Input and output tokens of settled calls.", "agent", "type")
	agentSpend = counter("quorate_agent_spend_dollars_total",
		"Cost of settled calls.", "agent")
	agentEstimated = counter("quorate_agent_estimated_tokens_total",
		"Tokens that were estimated for the calls that succeeded and reported usage.", "agent")
	agentError = counter("quorate_agent_estimate_error_tokens_total",
		"Tokens by which those estimates were over or under.", "agent", "direction")
)

// These are the state of the ledger and the queue. Only the leader exports them.
var (
	limitEnforced = gauge("quorate_limit_enforced",
		"The limit in force, in requests, tokens, slots or dollars.", "pool", "limit")
	limitConfigured = gauge("quorate_limit_configured",
		"The limit of the policy, less its headroom.", "pool", "limit")
	limitUsed = gauge("quorate_limit_used",
		"What started and settled calls still count for.", "pool", "limit")
	limitHeld = gauge("quorate_limit_held",
		"What is reserved and not started, and the money of open jobs.", "pool", "limit")
	limitAvailable = gauge("quorate_limit_available",
		"What is left.", "pool", "limit")
	limitFill = gauge("quorate_limit_fill_ratio",
		"The part that is not available, from 0 to 1.", "pool", "limit")
	limitDrift = gauge("quorate_limit_drift",
		"How much less the provider's newest header left than the ledger predicted.", "pool", "limit")
	limitPeriodEnd = gauge("quorate_limit_period_end_timestamp_seconds",
		"When a calendar limit resets.", "pool", "limit")
	adaptiveLimit = gauge("quorate_adaptive_concurrency_limit",
		"The slots that adaptive concurrency allows now.", "pool")
	targetHeadroom = gauge("quorate_target_headroom_ratio",
		"The free part of the tightest limit of its pools and their parents, or 0 while it is halted.", "target")
	routeHeadroom = gauge("quorate_route_headroom_ratio",
		"The headroom of the route's freest target.", "route")
	targetHalted = gauge("quorate_target_halted",
		"1 while the provider's replies have stopped the target.", "target", "cause")
	breakerState = gauge("quorate_breaker_state",
		"0 if closed, 1 if half open, 2 if open.", "target")
	excessKeys = gauge("quorate_keys_with_excess_usage",
		"Agents' keys that have reported more usage than their calls could have had, within the last day.")
	openCalls = gauge("quorate_open_calls",
		"Calls that are reserved, started or unknown.", "state")
	openJobs = gauge("quorate_open_jobs",
		"Batches and background responses that have not been settled.", "kind")
	overdueJobs = gauge("quorate_overdue_jobs",
		"Open jobs whose outcome is overdue, and that will be charged their holds within a day.", "kind")
	jobsHeld = gauge("quorate_jobs_held_usd",
		"Money that open jobs hold.", "kind")
	storedObjects = gauge("quorate_stored_objects",
		"Files, uploads, batches, conversations and background responses whose owners the ledger keeps.")
	queueDepth = gauge("quorate_queue_depth",
		"Waiters in the queue.", "priority")
	queueOldest = gauge("quorate_queue_oldest_age_seconds",
		"How long the oldest has waited.", "priority")
	poolQueueDepth = gauge("quorate_pool_queue_depth",
		"Calls that wait for a pool. One may wait for several.", "pool")
	backpressure = gauge("quorate_backpressure",
		"1 while backpressure is on.", "pool")
	omitted = gauge("quorate_metrics_omitted",
		"Pools, targets or routes that have no series of their own, because the policy has more than 200.", "kind")
)

// These are the state of the delivery of alerts. Only the leader exports them.
var (
	alertsWaiting = gauge("quorate_alerts_waiting",
		"Alerts that the receiver has not yet taken.", "receiver")
	alertsDelivered = gauge("quorate_alerts_delivered",
		"Alerts that it has taken since it joined the policy.", "receiver")
	alertsDropped = gauge("quorate_alerts_dropped",
		"Alerts since then that were only counted, for lack of room.", "receiver")
	alertFailures = gauge("quorate_alerts_failed_attempts",
		"Attempts to send to it that have failed in a row.", "receiver")
	alertUnreadyNodes = gauge("quorate_alerts_unready_nodes",
		"Members that lack a variable which an alert rule names, or cannot use it.")
)

// These are each node's own view of the cluster.
var (
	raftLeader = gauge("quorate_raft_leader",
		"1 if this node leads.")
	raftTerm = gauge("quorate_raft_term",
		"The term, which rises with each election.")
	raftApplied = gauge("quorate_raft_applied_index",
		"The last entry that this node has applied.")
	raftLag = gauge("quorate_raft_lag_entries",
		"Entries by which this node is behind the furthest member.")
	raftVoters = gauge("quorate_raft_voters",
		"Members that vote.")
	raftSpare = gauge("quorate_raft_spare_voters",
		"How many more voters can fail. It is negative without a quorum.")
	raftElectionTimeout = gauge("quorate_raft_election_timeout_seconds",
		"How long a leader may be silent. It rises while nodes are short of CPU or have slow disks.")
	raftCommit = histogram("quorate_raft_commit_seconds",
		"Time from submitting an entry until it is applied, on the leader.")
	raftFsync = histogram("quorate_raft_fsync_seconds",
		"Time of an append to this node's log, fsync included.")
	hashMismatches = gauge("quorate_hash_mismatches",
		"Members whose state hash differs from this node's.")
	historyFiles = gauge("quorate_history_files",
		"Files that the history of usage consists of.")
	historyMissing = gauge("quorate_history_missing_files",
		"Files of usage that this node lacks.")
	historyUnsealed = gauge("quorate_history_unsealed_bytes",
		"Memory of the closed segments of usage that a majority has yet to write to disk.")
)
