package prices

import (
	"slices"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

const (
	// maxChangesPerTarget keeps a target that serves many models from crowding out the others.
	maxChangesPerTarget = 200
	maxChanges          = 2000
	// maxComparisons bounds the pairs of a target and a model that are compared.
	maxComparisons = 10_000
)

// Changes lists the rates that differ between two catalogs at an instant, for each model that a target serves.
// incomplete says that a limit was reached.
func Changes(
	before, after *catalog.Catalog, targets []quota.Target, at time.Time,
) (changes []wire.RateChange, incomplete bool) {
	changes = []wire.RateChange{}
	known, comparisons := knownModels(targets, before, after), 0
	for i := range targets {
		target := &targets[i]
		if target.Terms == nil && target.Price != nil {
			continue // The policy was resolved for ledger version 1, and states every rate itself.
		}
		isOther := func(model string) bool { return model != target.Model && !matches(target, model) }
		var own []wire.RateChange
		for _, model := range slices.DeleteFunc(slices.Clone(known), isOther) {
			comparisons++
			if comparisons > maxComparisons || len(own) > maxChangesPerTarget {
				incomplete = true
				break
			}
			own = append(own, changesOf(before, after, target, model, at)...)
		}
		room := min(maxChangesPerTarget, maxChanges-len(changes))
		incomplete = incomplete || len(own) > room
		changes = append(changes, own[:min(len(own), room)]...)
	}
	return changes, incomplete
}

// changesOf compares what a target pays for one model. It turns to the other tiers and regions only if the standard
// rates are the same, since they mostly follow those.
func changesOf(before, after *catalog.Catalog, t *quota.Target, model string, at time.Time) []wire.RateChange {
	priced := catalog.Target{Provider: t.Provider, BaseURL: t.PricedURL(), Model: model, Terms: t.Terms}
	old, next := before.Sheet(priced, at), after.Sheet(priced, at)
	changes := differences(standardRates(old), standardRates(next))
	if len(changes) == 0 && next.ListsModel {
		services := servicesOf(slices.Concat(before.List(t.Provider, model, at), after.List(t.Provider, model, at)))
		changes = differences(serviceRates(old, services), serviceRates(next, services))
	}
	for i := range changes {
		changes[i].Target, changes[i].Model = t.Name, model
	}
	return changes
}

// servicesOf returns the tiers and regions, other than the standard ones, for which the listings have rates.
func servicesOf(listings []catalog.Listing) (services []billing.Service) {
	for _, listing := range listings {
		for _, rate := range listing.Rates {
			service := billing.Service{Tier: rate.Tier, Region: rate.Region}
			if service != (billing.Service{Tier: billing.StandardTier}) && !slices.Contains(services, service) {
				services = append(services, service)
			}
		}
	}
	return services
}

func serviceRates(sheet *catalog.Sheet, services []billing.Service) (rates []wire.Rate) {
	for _, service := range services {
		if price := sheet.Price(service); price != nil {
			rates = append(rates, plainRates(price.Base, service, 0)...)
		}
	}
	return rates
}

func differences(before, after []wire.Rate) (changes []wire.RateChange) {
	find := func(rates []wire.Rate, scope wire.RateScope) *wire.USD {
		if i := slices.IndexFunc(rates, func(r wire.Rate) bool { return r.RateScope == scope }); i >= 0 {
			return &rates[i].USD
		}
		return nil
	}
	for _, rate := range after {
		if old := find(before, rate.RateScope); old == nil || *old != rate.USD {
			changes = append(changes, wire.RateChange{RateScope: rate.RateScope, Before: old, After: &rate.USD})
		}
	}
	for _, rate := range before {
		if find(after, rate.RateScope) == nil {
			changes = append(changes, wire.RateChange{RateScope: rate.RateScope, Before: &rate.USD})
		}
	}
	return changes
}
