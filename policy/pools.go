package policy

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

const (
	defaultSlack quota.Millis = 250

	defaultInitialSlots  = 10
	defaultMaxSlots      = 100
	defaultLatencyTarget = quota.Minute
	maxAdaptiveSlots     = 1_000_000
)

var presetNames, presets = registry.Presets()

var defaultQueue = quota.Queue{Max: 10_000, High: 50, Low: 10}

func resolvePools(doc document, targets []quota.Target) (resolved []quota.Pool) {
	// users maps a pool to the targets that list it. Their providers give the pool its default rules for counting tokens.
	users := map[string][]*quota.Target{}
	for i, target := range targets {
		for _, pool := range target.Pools {
			if target.Provider != "" {
				users[pool] = append(users[pool], &targets[i])
			}
		}
	}
	for _, d := range doc.pools.all {
		preset := readPreset(d, users[d.name])
		if window := d.choice("window", string(quota.MeterBucket), string(quota.MeterSliding)); window != "" {
			preset.TokenBucket = window == string(quota.MeterBucket)
		}
		pool := quota.Pool{
			Name: d.name,
			Rules: quota.Rules{
				Name: preset.Name, CountCeiling: preset.CountCeiling, FreeCacheReads: preset.FreeCacheReads,
				InputOnly: preset.InputOnly, HoldOutput: preset.HoldOutput,
				Refund:       value(d.object, "refund", preset.Refund, scalar.Bool),
				OutputWeight: value(d.object, "output_weight", outputWeight(preset, users[d.name]), scalar.OutputWeight),

				CeilingOnInput: preset.CeilingOnInput, HoldCacheReads: preset.HoldCacheReads,
			},
			Limits:        readLimits(d, preset),
			Slack:         value(d.object, "slack", defaultSlack, scalar.Duration(0, quota.MaxSlack)),
			Queue:         readQueue(d),
			BlocksByModel: serveDifferentModels(users[d.name]),

			NoGuaranteeDebt: true,
			PaceWindows:     true,
		}
		pool.Zone = value(d.object, "timezone", defaultZone(pool, preset, doc.zone), doc.zones.Parse)
		readAdaptive(d, &pool)
		if above := doc.pools.ancestors(d, "parent"); len(above) > 0 {
			pool.Parent = above[0].name
		}
		resolved = append(resolved, pool)
	}
	return resolved
}

// defaultZone returns the time zone of a pool that states none. A provider's daily quota resets at the provider's
// midnight, wherever the policy's author lives.
func defaultZone(pool quota.Pool, preset provider.LimitRules, ofPolicy string) string {
	isDailyQuota := func(l quota.Limit) bool { return l.Meter == quota.MeterCalendar && !isMoney(l.Kind) }
	if slices.ContainsFunc(pool.Limits, isDailyQuota) {
		return cmp.Or(preset.Timezone, ofPolicy, "UTC")
	}
	return cmp.Or(ofPolicy, preset.Timezone, "UTC")
}

// serveDifferentModels reports whether the targets cover several models. A target with match patterns may serve any
// model. One whose Model equals its Name is ignored, since that name may stand for an account or a key.
func serveDifferentModels(targets []*quota.Target) bool {
	models := map[string]bool{}
	for _, target := range targets {
		if len(target.Match) > 0 {
			return len(targets) > 1
		}
		if target.Model != target.Name {
			models[target.Model] = true
		}
	}
	return len(models) > 1
}

// readPreset returns the counting rules that the pool's "rules" key names, or else those that users' providers share.
func readPreset(pool *definition, users []*quota.Target) provider.LimitRules {
	if pool.has("rules") || len(users) == 0 {
		return presets[cmp.Or(pool.choice("rules", presetNames...), registry.PlainRules.Name)]
	}
	shared := users[0].ProviderFor("").Rules.Limits()
	for _, user := range users[1:] {
		other := user.ProviderFor("").Rules.Limits()
		switch {
		case other == shared:
		case hasOnlyBudgets(pool):
			return registry.PlainRules // Money counts alike at every provider.
		default:
			pool.errorf(pool.at, "pool %q serves targets %q and %q, whose providers count differently; "+
				"give it rules: %s, %s or another preset", pool.name, users[0].Name, user.Name, shared.Name, other.Name)
		}
	}
	return shared
}

// outputWeight returns the default output_weight of a pool: the highest of the models that count by its preset.
func outputWeight(preset provider.LimitRules, users []*quota.Target) int64 {
	times := int64(1)
	for _, user := range users {
		for _, model := range servedModels(user) {
			if p := user.ProviderFor(model); p.Rules.Limits().Name == preset.Name {
				times = max(times, p.OutputWeight)
			}
		}
	}
	return times * quota.UnitWeight
}

func hasOnlyBudgets(pool *definition) bool {
	stated := pool.nested("limits", limitsSchema)
	kinds := slices.DeleteFunc(quota.Kinds(), func(kind quota.Kind) bool { return !stated.has(string(kind)) })
	return len(kinds) > 0 && !slices.ContainsFunc(kinds, func(kind quota.Kind) bool { return !isMoney(kind) })
}

// readLimits returns a pool's limits in the order of [quota.Kinds].
func readLimits(pool *definition, preset provider.LimitRules) (limits []quota.Limit) {
	headroom := value(pool.object, "headroom", 0, scalar.Margin)
	reserve := value(pool.object, "critical_reserve", 0, scalar.Margin)
	stated := pool.nested("limits", limitsSchema)
	for _, kind := range quota.Kinds() {
		if !stated.has(string(kind)) {
			continue
		}
		amount := value(stated, string(kind), 0, scalar.Limit(kind))
		limit := quota.Limit{Kind: kind, Meter: meterOf(kind, preset), Amount: amount, Stated: amount}
		if takesHeadroom(kind) {
			limit.Amount = fractionAtLeastOne(amount, scalar.HundredPercent-headroom, scalar.HundredPercent)
		}
		if reserve > 0 && takesReserve(kind) {
			limit.Critical = fractionAtLeastOne(limit.Amount, reserve, scalar.HundredPercent)
		}
		if kind == quota.RPM && preset.TenSecondLimit {
			limits = append(limits, quota.Limit{
				Kind: quota.RP10S, Meter: quota.MeterSliding,
				Amount: fractionAtLeastOne(limit.Amount, 1, 6), Stated: fractionAtLeastOne(limit.Stated, 1, 6),
			})
		}
		limits = append(limits, limit)
	}
	return limits
}

func meterOf(kind quota.Kind, preset provider.LimitRules) quota.Meter {
	switch {
	case kind.Resource() == quota.Slots:
		return quota.MeterSlots
	case isMoney(kind), kind.Period() == quota.Day && !preset.RefillsDaily:
		return quota.MeterCalendar
	case preset.TokenBucket:
		return quota.MeterBucket
	default:
		return quota.MeterSliding
	}
}

func isMoney(kind quota.Kind) bool { return kind.Resource() == quota.Spend }

func takesHeadroom(kind quota.Kind) bool { return !isMoney(kind) && kind.Resource() != quota.Slots }

func takesReserve(kind quota.Kind) bool { return kind.Period() >= quota.Day }

// fractionAtLeastOne is floorFraction, but never below 1 for a positive count.
func fractionAtLeastOne(count, numerator, denominator int64) int64 {
	return max(floorFraction(count, numerator, denominator), min(count, 1))
}

// floorFraction returns count × numerator ÷ denominator, rounded down. The product may exceed 64 bits.
func floorFraction(count, numerator, denominator int64) int64 {
	high, low := bits.Mul64(uint64(count), uint64(numerator))
	quotient, _ := bits.Div64(high, low, uint64(denominator))
	return int64(quotient)
}

// readQueue reads a pool's queue. An omitted "high" is lowered to fit "max", and an omitted "low" to fit "high".
func readQueue(pool *definition) (q quota.Queue) {
	o := pool.nested("queue", queueSchema)
	q.Max = value(o, "max", defaultQueue.Max, scalar.Int(0, quota.MaxWaiters))
	maxHigh := max(1, q.Max) // With a high of 0, an empty queue would be under backpressure.
	q.High = value(o, "high", min(defaultQueue.High, maxHigh), scalar.Int(1, quota.MaxWaiters))
	defaultLow := min(defaultQueue.Low, q.High*defaultQueue.Low/defaultQueue.High)
	q.Low = value(o, "low", defaultLow, scalar.Int(0, quota.MaxWaiters))
	if q.High > maxHigh {
		o.errorf(o.node("high"), "high is %d, but the queue holds at most %d, so backpressure could never turn on; "+
			"lower high, or raise max", q.High, q.Max)
	}
	if q.Low >= q.High {
		o.errorf(o.node("low"), "low is %d, but backpressure turns on at %d and must turn off below that; "+
			"lower low, or raise high", q.Low, q.High)
	}
	return q
}

// readAdaptive reads "adaptive_concurrency" into pool.Adaptive, and sets the pool's concurrency limit to the top of the
// adaptive range. The defaults of "max" and "initial" adjust to fit the bounds that the file states.
func readAdaptive(d *definition, pool *quota.Pool) {
	o, on := d.feature("adaptive_concurrency", false, adaptiveSchema)
	if !on {
		return
	}
	at := d.node("adaptive_concurrency")
	slots := func(key string, byDefault int64) int64 {
		return value(o, key, byDefault, scalar.Int[int64](1, maxAdaptiveSlots))
	}
	least := slots("min", 1)
	most := slots("max", max(defaultMaxSlots, least, slots("initial", 1)))
	mostKey := "max"

	rank := func(l quota.Limit, kind quota.Kind) int {
		return slices.Index(quota.Kinds(), l.Kind) - slices.Index(quota.Kinds(), kind)
	}
	i, isStated := slices.BinarySearchFunc(pool.Limits, quota.Concurrency, rank)
	switch {
	case !isStated:
		pool.Limits = slices.Insert(pool.Limits, i, quota.Limit{})
	case pool.Limits[i].Amount < most:
		most = pool.Limits[i].Amount
		mostKey = "concurrency"
	case pool.Limits[i].Amount > most && !o.has("max"):
		o.warnf(at, "pool %q never reaches its concurrency of %d, because adaptive_concurrency stops at %d; give it a max",
			pool.Name, pool.Limits[i].Amount, most)
	}
	pool.Limits[i] = quota.Limit{Kind: quota.Concurrency, Meter: quota.MeterSlots, Amount: most, Stated: most}
	initial := slots("initial", max(least, min(defaultInitialSlots, most)))
	latency := value(o, "latency_target", defaultLatencyTarget, scalar.Duration(1, quota.MaxPause))
	pool.Adaptive = &quota.Adaptive{Min: least, Initial: initial, LatencyTarget: latency}

	switch {
	case most == 0:
		o.errorf(at, "adaptive_concurrency needs at least one slot, but concurrency is 0; raise that, or remove this")
	case least > most:
		o.errorf(o.node("min"), "min is %d, but %s is %d; lower min, or raise %[2]s", least, mostKey, most)
	case initial > most:
		o.errorf(o.node("initial"), "initial is %d, but %s is %d; lower initial, or raise %[2]s", initial, mostKey, most)
	case initial < least:
		o.errorf(o.node("initial"), "initial is %d, but min is %d; raise initial, or lower min", initial, least)
	}
}
