package metrics

import (
	"slices"
	"strings"
	"sync"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/quota"
)

// recorder counts what a node does. It runs while the state machine applies an entry, so it only adds to plain numbers
// under one lock, and leaves all work on labels to the scrape.
type recorder struct {
	mu sync.Mutex
	counts
	// labelsOfKey counts, for each API key, the agents that are exported by name and not as others.
	labelsOfKey keyshare.Tally
	// lastPools and lastTargets are the rosters of the last scrape.
	lastPools, lastTargets roster
}

func newRecorder() *recorder {
	r := &recorder{counts: counts{
		targets: table[string, targetCounts]{}, agents: table[string, agentCounts]{others: {}},
		refusals: table[refusalKey, float64]{}, reallocations: table[quota.LimitID, float64]{},
	}}
	for i, priority := range priorities {
		r.waits[i] = waits.newHistogram(waitBuckets, string(priority))
	}
	return r
}

func (r *recorder) applied(entry node.Applied) {
	if !entry.Led && len(entry.Notices) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, notice := range entry.Notices {
		switch {
		case notice.Block != nil && notice.Block.Cause == quota.BreakerOpen && notice.Block.BlamesProvider():
			r.breakerChanged(notice.Block, entry.Led)
		case notice.Assumed != nil && entry.Led:
			target, _ := r.addUsage(notice.Assumed, "", entry.At)
			target.assumed++
		}
	}
	if !entry.Led {
		return
	}
	for _, reallocation := range entry.Reallocations {
		*r.reallocations.row(quota.LimitID{Pool: reallocation.Limit.Pool, Kind: reallocation.Limit.Kind})++
	}
	for op, result := range entry.Results() {
		switch {
		case result.Transition.Granted:
			r.granted(op, result, entry.At)
		case result.Transition.Settled:
			r.settled(result.Reservation, result.Transition.Key, op.Report, entry.At)
		case result.Transition.WasCharged && op.Report != nil && op.Report.Failure == quota.Unreachable:
			// A started call whose provider was unreachable is released and not settled, but it is still an outcome.
			r.targets.row(result.Reservation.Target).outcomes[outcomeIndex(op.Report)]++
		}
	}
}

// breakerChanged runs on followers too, so that a new leader knows each breaker's last state. It can then tell a
// transition from a notice that only reschedules the probe.
func (r *recorder) breakerChanged(block *quota.ProviderBlock, led bool) {
	to := breakerStates[block.State]
	for _, name := range block.Targets {
		target := r.targets.row(name)
		target.breakerTransitions[to] += oneIf(led && target.breakerState != to)
		target.breakerState = to
	}
}

func (r *recorder) granted(op *quota.Op, result *quota.Result, at quota.Instant) {
	call := result.Reservation
	target, agent := r.targets.row(call.Target), r.agent(call.Agent, result.Transition.Key, at)
	target.grants++
	target.fallbacks += oneIf(call.Tier > 1)
	target.diverted += oneIf(result.Transition.Diverted)
	agent.grants++
	agent.retries += oneIf(op.Request.Attempt > 1)
	r.waits[priorityIndex(result.Transition.Priority)].Observe(op.Waited.Duration().Seconds())
}

func (r *recorder) settled(call *quota.Reservation, key string, report *quota.Report, at quota.Instant) {
	target, agent := r.addUsage(call, key, at)
	target.outcomes[outcomeIndex(report)]++
	target.assumed += oneIf(call.Usage.Assumed)
	// A batch takes none of the provider's limits on tokens, and its estimate is only an upper bound.
	if call.Usage.Failure != "" || call.Job != nil && call.Job.Kind == quota.BatchObject {
		return
	}
	used := float64(call.Usage.InputTokens + call.Usage.OutputTokens)
	target.accepted += used
	// A call that reported no usage is charged its estimate, which would then look exact.
	if report != nil && (report.InputTokens != nil || report.OutputTokens != nil) {
		estimated := float64(call.Estimate.InputTokens + call.Estimate.OutputTokens)
		agent.estimated += estimated
		agent.over += max(0, estimated-used)
		agent.under += max(0, used-estimated)
	}
}

func (r *recorder) addUsage(call *quota.Reservation, key string, at quota.Instant) (*targetCounts, *agentCounts) {
	target, agent := r.targets.row(call.Target), r.agent(call.Agent, key, at)
	target.addUsage(call.Usage)
	agent.usage.add(call.Usage)
	return target, agent
}

// agent returns the row of an agent, or that of others if key already has too many agents with a row.
func (r *recorder) agent(name, key string, at quota.Instant) *agentCounts {
	row := r.agents[name]
	switch {
	case row != nil:
	case r.labelsOfKey.IsFull(key, maxAgents):
		row = r.agents[others]
	default:
		row = r.agents.row(strings.Clone(name))
		row.key = key
		r.labelsOfKey.Add(key, 1)
	}
	row.lastSeen = at
	return row
}

func (r *recorder) dequeued(d node.Dequeued) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queued[priorityIndex(d.Priority)] += float64(d.Calls)
}

// submitted counts refusals. They cannot be counted from the Raft log, which most of them never reach.
func (r *recorder) submitted(s node.Submission) {
	for i, result := range s.Results {
		verb := s.Batch.Ops[i].Verb
		if result.Refusal == nil || verb != quota.Reserve && verb != quota.Start {
			continue
		}
		key := refusalKey{code: result.Refusal.Code, pool: poolLabelOf(result.Refusal), limit: result.Refusal.Limit}
		r.mu.Lock()
		*r.refusals.row(key)++
		r.mu.Unlock()
	}
}

// poolLabelOf returns the pool of a refusal, or what stands for all names of the budget that has caused it.
func poolLabelOf(refusal *quota.Refusal) string {
	runs := budgetLabel(quota.RunLabel)
	switch {
	case refusal.Label != "":
		return budgetLabel(refusal.Label)
	case strings.HasPrefix(refusal.Pool, runs): // A leader at ledger version 1 sends no label.
		return runs
	default:
		return refusal.Pool
	}
}

// snapshot returns a copy of the counts, in which those of pools and targets beyond maxNamed are added up. It first
// adds a row for each named target, and drops those of idle agents, and of pools and targets that have left the policy.
func (r *recorder) snapshot(policy quota.Policy, now quota.Instant) counts {
	pools, targets := poolRoster(policy), targetRoster(policy)

	r.mu.Lock()
	defer r.mu.Unlock()
	for name, isNamed := range targets {
		if isNamed {
			r.targets.row(name)
		} else {
			r.targets.row(others)
		}
	}
	c := r.counts
	c.targets = r.targets.foldAndCopy(func(name string) (string, bool) {
		return targets.labelOf(name, r.lastTargets)
	}, (*targetCounts).moveTo)
	c.refusals = r.refusals.foldAndCopy(func(key refusalKey) (_ refusalKey, isKept bool) {
		key.pool, isKept = pools.labelOf(key.pool, r.lastPools)
		return key, isKept
	}, moveCount)
	c.reallocations = r.reallocations.foldAndCopy(func(id quota.LimitID) (_ quota.LimitID, isKept bool) {
		id.Pool, isKept = pools.labelOf(id.Pool, r.lastPools)
		return id, isKept
	}, moveCount)
	r.lastPools, r.lastTargets = pools, targets
	c.agents = r.agents.pruneAndCopy(func(name string, a *agentCounts) bool {
		return name == others || now.Sub(a.lastSeen) < agentIdleTimeout
	})
	r.labelsOfKey = keyshare.Tally{}
	for name, agent := range r.agents {
		if name != others {
			r.labelsOfKey.Add(agent.key, 1)
		}
	}
	return c
}

func priorityIndex(priority quota.Priority) int { return max(0, slices.Index(priorities[:], priority)) }

// outcomeIndex returns the index in outcomeClasses for a settle's report. A failure takes precedence over a reply of
// class ok, since a stream can break after a 200.
func outcomeIndex(report *quota.Report) int {
	class := string(quota.ClassOK)
	switch {
	case report == nil:
	case report.Reply != nil && report.Reply.Class != quota.ClassOK:
		class = string(report.Reply.Class)
	case report.Failure != "":
		class = string(report.Failure)
	}
	if i := slices.Index(outcomeClasses[:], class); i >= 0 {
		return i
	}
	return len(outcomeClasses) - 1
}
