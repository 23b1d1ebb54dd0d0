package policy

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

const (
	defaultMaxCall = 10 * quota.Minute

	defaultFailures = 5
	maxFailures     = 1_000_000
	defaultCooldown = 30 * quota.Second
	minCooldown     = 100
)

var providerNames = func() (names []string) {
	for _, p := range registry.Providers() {
		names = append(names, p.Name)
	}
	return names
}()

func resolveTargets(doc document, routes []quota.Route) (resolved []quota.Target) {
	matches := targetMatches(routes)
	unmetered, prices := unmeteredLists{}, writtenPrices{}
	for _, d := range doc.targets.all {
		target := quota.Target{
			Name:     d.name,
			Provider: d.choice("provider", providerNames...),
			Model:    cmp.Or(d.label("model"), d.name),
			Region:   d.label("region"),
			Match:    matches.read(doc, d),
			Pools:    d.references("pools", doc.pools),
			MaxCall:  value(d.object, "max_call", defaultMaxCall, scalar.Duration(1, quota.MaxLease)),
			Breaker:  readBreaker(d),
		}
		target.Terms, target.Price = prices.read(d)
		if len(target.Match) > 0 && target.Terms != nil && hasBothSides(target.Terms.Rates) {
			target.Terms = new(*target.Terms) // Other targets may share the terms.
			target.Terms.Patterns = target.Match[:min(len(target.Match), billing.MaxItems)]
		}
		target.MaxInputTokens = value(d.object, "max_input_tokens", 0, scalar.ModelLimit)
		target.MaxOutputTokens = value(d.object, "max_output_tokens", 0, scalar.ModelLimit)
		target.BlocksByModel = len(target.Match) > 0
		target.Upstream = readUpstream(d, registry.Lookup(target.Provider), unmetered)
		readCloud(d, &target)
		target.Upstream.API = readAPI(d, target)
		target.CacheTTL = readCacheTTL(d, target)
		if at, listed := slices.BinarySearch(target.Pools, d.name); d.hasPoolKeys() && !listed {
			target.Pools = slices.Insert(target.Pools, at, d.name)
		}
		resolved = append(resolved, target)
	}
	return resolved
}

func readBreaker(target *definition) (breaker quota.Breaker) {
	o, on := target.feature("breaker", true, breakerSchema)
	breaker.Cooldown = value(o, "cooldown", defaultCooldown, scalar.Duration(minCooldown, quota.MaxPause))
	if on {
		breaker.Failures = value(o, "failures", defaultFailures, scalar.Int[int64](0, maxFailures))
	}
	return breaker
}

// readCacheTTL reads "cache_ttl", and checks it against target.Upstream.Format, which must be set.
func readCacheTTL(d *definition, target quota.Target) quota.CacheTTL {
	ttl := value(d.object, "cache_ttl", quota.CacheAsSent, scalar.CacheTTL)
	if ttl == quota.CacheAsSent {
		return ttl
	}
	providerIsInvalid := target.Provider == "" && d.has("provider") // This has been reported already.
	if !registry.ExtendsCache(string(target.Upstream.Format)) && !providerIsInvalid {
		d.waivablef(d.node("cache_ttl"), "cache_ttl: %s needs a target that the gateway reaches in Anthropic's format, "+
			"but target %q does not have provider: anthropic; remove the key, or write as_sent", ttl, d.name)
	}
	return ttl
}
