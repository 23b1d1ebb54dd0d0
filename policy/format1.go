package policy

import (
	"strings"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// This file holds what a policy needs only while the ledger's version is 1, which has no catalog.

// format2Keys are the keys of a policy that format 1 cannot store.
var format2Keys = []string{"budgets", "alerts", "identity", "timezone"}

// refuseFormat2Keys refuses the keys that ledger version 1 could not enforce at all. Its errors are never waived,
// because no stored file of that version can have such a key.
func refuseFormat2Keys(doc document, targets []quota.Target) {
	refuse := func(key *tree.Node) {
		doc.errorf(key, "%s cannot apply until every node is upgraded; finish the upgrade first, or remove the key",
			key.Text)
	}
	for _, key := range format2Keys {
		if doc.top.has(key) {
			refuse(doc.top.entries[key].Key)
		}
	}
	for i := range targets {
		if key, d := targets[i].KeyBeyondFormat1(), doc.targets.byName[targets[i].Name]; d.has(key) {
			refuse(d.entries[key].Key)
		}
	}
	for _, route := range doc.routes.all {
		if route.has("match") {
			refuse(route.entries["match"].Key)
		}
	}
	for _, pool := range doc.pools.all {
		for _, kind := range []quota.Kind{quota.USDPerWeek, quota.USD} {
			if entry, isStated := findEntry(pool.node("limits"), string(kind)); isStated {
				refuse(entry.Key)
			}
		}
	}
}

// format1Price returns a price as the first release resolved it. It returns nil for one which that release refused,
// since a part of a price would count too little, whereas no money limit admits a call without a price.
func format1Price(base, above object) *billing.Price {
	price := new(billing.Price)
	var ok bool
	price.Base, ok = format1Rates(base, "above")
	if ok && base.has("above") {
		price.Above, ok = format1Rates(above, "input_tokens")
		price.AboveInputTokens = value(above, "input_tokens", 0, scalar.Tokens)
	}
	if !ok {
		return nil
	}
	return price
}

// format1Rates reads the rates in o, where those of the cache default to the input's. It reports false unless o has
// input and output, and nothing but format 1's rates and otherKey.
func format1Rates(o object, otherKey string) (rates billing.Rates, ok bool) {
	fields := map[string]*billing.Money{
		"input": &rates.Input, "output": &rates.Output, "cached_input": &rates.CachedInput,
		"cache_write": &rates.CacheWrite, "cache_write_1h": &rates.CacheWrite1h,
	}
	if !o.has("input") || !o.has("output") {
		return rates, false
	}
	for key := range o.entries {
		if fields[key] == nil && key != otherKey {
			return rates, false
		}
	}
	for key, field := range fields {
		written := o.node("input")
		if o.has(key) {
			written = o.node(key)
		}
		rate, err := scalar.Dollars(strings.TrimSpace(written.Text))
		if err != nil {
			return rates, false
		}
		*field = rate
	}
	return rates, true
}

// checkForFormat1 refuses the keys that ledger version 1 would drop, and warns of calls that it would refuse. budget
// describes a money limit on the target's calls, or is "".
func checkForFormat1(d *definition, target quota.Target, budget string) {
	const until = "until every node is upgraded"
	switch {
	case target.Price != nil:
	case d.has("price"):
		d.waivablef(d.entries["price"].Key, "the price of target %q cannot count %s; finish the upgrade first, or write "+
			"input and output as plain numbers, with at most cached_input, cache_write, cache_write_1h and above",
			d.name, until)
	case budget != "":
		d.warnf(d.at, "target %q has no price, and there is no catalog %s, so calls that meet %s are refused as "+
			"unpriced; finish the upgrade first, or add a price with input and output", d.name, until, budget)
	}
	for _, key := range []string{"max_input_tokens", "max_output_tokens"} {
		if d.has(key) {
			d.waivablef(d.node(key), "%s cannot apply %s; finish the upgrade first, or remove the key", key, until)
		}
	}
}
