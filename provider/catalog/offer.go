package catalog

import (
	"maps"
	"slices"

	"github.com/quorate/quorate/provider/billing"
)

// offer is a model with the seller that lists it. It works out the list prices, before a policy's terms.
type offer struct {
	catalog *Catalog
	seller  *seller
	model   *model
}

// These stand in for a model that the catalog lacks. The first has only the usual ratios, and the second free tokens.
var (
	usualModel   = &model{rows: []row{{tier: billing.StandardTier, rates: []rate{{input, billing.Dollar}}}}}
	meteredModel = &model{rows: []row{{tier: billing.StandardTier}}}
)

func (o offer) isListed() bool { return o.model != nil && o.model.id != "" }

// card returns the list prices in a tier.
func (o offer) card(tier string, at slot) card {
	units := o.catalog.units
	standardRow := o.model.row(billing.StandardTier, at)
	standard := units.withThresholds(o.complete(standardRow), standardRow.above)
	if tier == billing.StandardTier {
		return standard
	}
	if listed := o.model.row(tier, at); listed != nil {
		c := standard.mapped(func(r rates) rates { return units.override(r, standard[0].rates, listed.rates) })
		if listed.above != nil {
			c = units.withThresholds(c[0].rates, listed.above)
		}
		return c
	}
	by, isKnown := o.tierFactor(tier)
	if standard[0].rates[output] == 0 && (!isKnown || by > one) {
		return standard // A model that writes nothing has no faster tier.
	}
	if isKnown {
		return units.scaleTokens(standard, by)
	}
	// A tier that nobody has heard of costs as much as the dearest that is known.
	by, _ = o.tierFactor("fast")
	cards := []card{standard, units.scaleTokens(standard, by)}
	for _, r := range o.model.rows {
		if r.isInForce(at) {
			cards = append(cards, o.card(r.tier, at))
		}
	}
	return dearest(cards)
}

func (t *unitTable) withThresholds(base rates, above []threshold) card {
	c := card{{0, base}}
	for _, th := range above {
		c = append(c, step{th.inputTokens, t.override(base, base, th.rates)})
	}
	return c
}

// complete returns the rates of a row of the standard tier, with those that it leaves out filled in.
func (o offer) complete(r *row) rates {
	stated := slices.Clip(r.rates)
	for _, extra := range o.model.extras {
		stated = append(stated, extra.rates...)
	}
	all := make(rates, len(o.catalog.units.list))
	for i, u := range o.catalog.units.list {
		id := unitID(i)
		all[id] = priceOf(stated, id)
		if all[id] != noRate {
			continue
		}
		usual := o.usual(id)
		isKnownAbsent := r.isGenerated && (id == cachedInput || id == cacheWrite || id == output)
		hasFreeWrites := u.parent == cacheWrite && all[cacheWrite] <= all[input]
		switch {
		case u.side == noUnit:
			all[id] = usual
		case id != input && usual != noRate && !isKnownAbsent && !hasFreeWrites:
			all[id] = scale(all[input], usual, one)
		case u.parent != noUnit:
			all[id] = all[u.parent]
		default:
			all[id] = 0
		}
	}
	return all
}

// usual returns the seller's usual ratio to the input rate for a kind of token, or its usual rate for a fee.
func (o offer) usual(id unitID) billing.Money {
	if usual := priceOf(o.seller.usual, id); usual != noRate {
		return usual
	}
	return o.catalog.units.list[id].usual
}

// tierFactor returns what a tier usually costs, as a multiple of the standard tier.
func (o offer) tierFactor(tier string) (factor, bool) {
	by, ok := o.seller.tiers[tier]
	if !ok {
		by, ok = o.catalog.sellers[anySeller].tiers[tier]
	}
	return by, ok
}

func (o offer) regions() map[string]factor {
	regions := maps.Clone(o.seller.regions)
	extend(&regions, o.model.regions)
	return regions
}

// regionFactor returns the premium of a region. One that is not known costs as much as the dearest.
func (o offer) regionFactor(region string) factor {
	if region == "" || region == "global" || region == "not_available" {
		return one
	}
	regions := o.regions()
	if by, ok := regions[region]; ok {
		return by
	}
	return slices.Max(append(slices.Collect(maps.Values(regions)), one))
}
