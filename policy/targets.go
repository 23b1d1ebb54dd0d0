package policy

import (
	"cmp"
	"slices"
	"strings"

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

func resolveTargets(doc document) (resolved []quota.Target) {
	matchedBy := map[string]string{}
	unmetered, prices := unmeteredLists{}, writtenPrices{}
	for _, d := range doc.targets.all {
		target := quota.Target{
			Name:     d.name,
			Provider: d.choice("provider", providerNames...),
			Model:    cmp.Or(d.label("model"), d.name),
			Region:   d.label("region"),
			Match:    readMatch(doc, d, matchedBy, bothTargetsMatch),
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

const bothTargetsMatch = "targets %q and %q both match %q; keep it on one, or make a route of that name"

// readMatch returns the patterns under the "match" key of a target or a route. matchedBy maps the patterns read so far
// to their owners, and readMatch adds to it. ifTaken is the message for a pattern that is there already.
func readMatch(doc document, d *definition, matchedBy map[string]string, ifTaken string) (patterns []string) {
	for _, item := range readList(doc.diagnostics, d.node("match"), "match") {
		pattern := readPattern(doc.diagnostics, item, "a name to match")
		if strings.Contains(pattern, ",") {
			doc.errorf(item, "match %q has a comma; to name several, write [%s]", pattern, pattern)
		}
		if other, taken := matchedBy[pattern]; taken {
			doc.errorf(item, ifTaken, other, d.name, pattern)
		}
		if pattern != d.name && (doc.targets.byName[pattern] != nil || doc.routes.byName[pattern] != nil) {
			doc.warnf(item, "match %q never applies, because a route or target has that name; remove it", pattern)
		}
		matchedBy[pattern] = d.name
		patterns = append(patterns, pattern)
	}
	slices.Sort(patterns)
	return patterns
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
