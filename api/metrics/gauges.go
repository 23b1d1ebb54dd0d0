package metrics

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/admission"
	"github.com/quorate/quorate/quota"
)

var (
	openStates  = [...]quota.State{quota.Reserved, quota.Started, quota.Unknown}
	blockCauses = []quota.Cause{quota.ProviderWait, quota.DailyQuota, quota.BreakerOpen, quota.BadKey, quota.NoCredit}
)

// ledgerSnapshot is what a scrape copies of the node's ledger. On a follower it has only now and policy.
type ledgerSnapshot struct {
	now           quota.Instant
	policy        quota.Policy
	pools         []quota.PoolHeadroom // in the policy's order
	targets       []quota.TargetHealth
	backpressured []string // sorted names of pools
	excessKeys    int
	open          [len(openStates)]int
	jobs          map[quota.ObjectKind]quota.JobTotal
	objects       int
}

func snapshotLedger(reads *node.Reader, leads bool) (l ledgerSnapshot) {
	reads.Stale(func(state *fsm.State) {
		l.now, l.policy = state.Ledger.Now(), state.Ledger.Policy()
		if !leads {
			return
		}
		l.pools, _ = state.Ledger.Headroom("") // Without a pool's name, it cannot fail.
		l.targets = state.Ledger.Health().Targets
		l.backpressured = slices.Clone(state.BackpressuredPools())
		l.excessKeys = len(node.Excesses(state))
		l.jobs, l.objects = state.Ledger.JobTotals(), state.Ledger.CountObjects()
		for i, s := range openStates {
			l.open[i] = state.Ledger.OpenIn(s)
		}
	})
	return l
}

// collect exports the gauges of the ledger and of its queue. demand is nil if the node has just ceased to lead.
func (l ledgerSnapshot) collect(out sink, caches map[string]*wire.RecentCache, demand *admission.Demand) {
	for i, state := range openStates {
		out.put(openCalls, float64(l.open[i]), string(state))
	}
	for kind, total := range l.jobs {
		out.put(openJobs, float64(total.Jobs), string(kind))
		out.put(overdueJobs, float64(total.Overdue), string(kind))
		out.put(jobsHeld, float64(total.Held)/float64(quota.Dollar), string(kind))
	}
	out.put(storedObjects, float64(l.objects))
	out.put(excessKeys, float64(l.excessKeys))
	if demand != nil {
		collectQueues(out, demand.Queues)
	}
	l.collectPools(out, demand)
	headroom := l.headroomByTarget()
	l.collectTargets(out, headroom, caches)
	l.collectRoutes(out, headroom)
}

// collectPools prefers the pools under backpressure, then those of targets and of child pools, and then the fullest.
func (l ledgerSnapshot) collectPools(out sink, demand *admission.Demand) {
	isBackpressured := func(pool string) bool {
		_, found := slices.BinarySearch(l.backpressured, pool)
		return found
	}
	scores := poolWeights(l.policy)
	for _, pool := range l.pools {
		scores[pool.Name] = 4*oneIf(isBackpressured(pool.Name)) + 2*oneIf(scores[pool.Name] > 0) + 1 - freeOf(pool)
	}
	named := mostUseful(poolNames(l.policy), func(name string) float64 { return scores[name] })
	out.put(omitted, float64(len(l.pools)-len(named)), "pool")

	waiting := map[string]int{}
	for _, queue := range cmp.Or(demand, new(admission.Demand)).Pools {
		waiting[queue.Pool] = queue.Waiting // The leader also lists budgets' names, which must not become labels.
	}
	for i, pool := range l.pools {
		if !named[pool.Name] {
			continue
		}
		out.put(backpressure, oneIf(isBackpressured(pool.Name)), pool.Name)
		if demand != nil {
			out.put(poolQueueDepth, float64(waiting[pool.Name]), pool.Name)
		}
		for _, limit := range pool.Limits {
			collectLimit(out, pool.Name, limit)
			if limit.Kind == quota.Concurrency && l.policy.Pools[i].Adaptive != nil {
				out.put(adaptiveLimit, float64(limit.Limit), pool.Name)
			}
		}
	}
}

// collectTargets prefers the targets with the least headroom. A halted target has none.
func (l ledgerSnapshot) collectTargets(out sink, headroom map[string]float64, caches map[string]*wire.RecentCache) {
	named := mostUseful(targetNames(l.policy), func(name string) float64 { return -headroom[name] })
	out.put(omitted, float64(len(l.policy.Targets)-len(named)), "target")
	for _, target := range l.targets {
		if named[target.Name] {
			out.put(targetHeadroom, headroom[target.Name], target.Name)
			collectTargetHealth(out, target, caches[target.Name])
		}
	}
}

// collectRoutes prefers the routes with the least headroom.
func (l ledgerSnapshot) collectRoutes(out sink, headroomOfTargets map[string]float64) {
	headroom := make(map[string]float64, len(l.policy.Routes))
	for _, route := range l.policy.Routes {
		for _, target := range slices.Concat(route.Tiers...) {
			headroom[route.Name] = max(headroom[route.Name], headroomOfTargets[target])
		}
	}
	names := convert.Map(l.policy.Routes, func(r quota.Route) string { return r.Name })
	named := mostUseful(names, func(name string) float64 { return -headroom[name] })
	out.put(omitted, float64(len(names)-len(named)), "route")
	for name := range named {
		out.put(routeHeadroom, headroom[name], name)
	}
}

func collectLimit(out sink, pool string, limit quota.LimitHeadroom) {
	kind, unit := string(limit.Kind), 1.0
	if limit.Kind.Resource() == quota.Spend {
		unit = float64(quota.Dollar)
	}
	out.put(limitEnforced, float64(limit.Limit)/unit, pool, kind)
	out.put(limitConfigured, float64(limit.Configured)/unit, pool, kind)
	out.put(limitUsed, float64(limit.Used)/unit, pool, kind)
	out.put(limitHeld, float64(limit.Held)/unit, pool, kind)
	out.put(limitAvailable, float64(limit.Available)/unit, pool, kind)
	out.put(limitDrift, float64(limit.Drift)/unit, pool, kind)
	out.put(limitFill, 1-freeFraction(limit), pool, kind)
	if limit.ResetsAt != 0 {
		out.put(limitPeriodEnd, float64(limit.ResetsAt.Time().Unix()), pool, kind)
	}
}

func freeFraction(limit quota.LimitHeadroom) float64 {
	return min(1, float64(limit.Available)/float64(max(1, limit.Limit)))
}

// freeOf returns the free fraction of a pool's tightest limit.
func freeOf(pool quota.PoolHeadroom) float64 {
	least := 1.0
	for _, limit := range pool.Limits {
		least = min(least, freeFraction(limit))
	}
	return least
}

// headroomByTarget returns the free fraction of each target's tightest limit, or 0 if its provider has blocked it.
func (l ledgerSnapshot) headroomByTarget() map[string]float64 {
	pools := make(map[string]quota.PoolHeadroom, len(l.pools))
	for _, pool := range l.pools {
		pools[pool.Name] = pool
	}
	headroom := make(map[string]float64, len(l.targets))
	for _, target := range l.policy.Targets {
		least := 1.0
		for _, name := range target.Pools {
			for ; name != ""; name = pools[name].Parent {
				least = min(least, freeOf(pools[name]))
			}
		}
		headroom[target.Name] = least
	}
	blocksAllModels := func(b quota.ProviderBlock) bool { return b.Model == "" && b.BlamesProvider() }
	for _, target := range l.targets {
		if slices.ContainsFunc(target.Blocks, blocksAllModels) {
			headroom[target.Name] = 0
		}
	}
	return headroom
}

// collectTargetHealth exports a target's provider blocks, circuit breaker and prompt cache. cache may be nil.
func collectTargetHealth(out sink, target quota.TargetHealth, cache *wire.RecentCache) {
	for _, cause := range blockCauses {
		hasCause := func(b quota.ProviderBlock) bool { return b.Cause == cause && b.BlamesProvider() }
		out.put(targetHalted, oneIf(slices.ContainsFunc(target.Blocks, hasCause)), target.Name, string(cause))
	}
	state := breakerClosed
	for _, block := range target.Blocks {
		if block.Cause == quota.BreakerOpen && block.BlamesProvider() {
			state = breakerStates[block.State]
		}
	}
	out.put(breakerState, float64(state), target.Name)

	var saving float64
	if cache != nil && cache.Hint != nil {
		saving = cache.Hint.SavedShare
	}
	out.put(cacheTTLSaving, saving, target.Name)
	out.put(cacheDistrusted, oneIf(target.DistrustsHints), target.Name)
}

func collectQueues(out sink, queues []admission.PriorityQueue) {
	for _, queue := range queues {
		out.put(queueDepth, float64(queue.Waiting), string(queue.Priority))
		out.put(queueOldest, queue.Oldest.Duration().Seconds(), string(queue.Priority))
	}
}
