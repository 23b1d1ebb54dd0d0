package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/provider/billing"
)

const (
	// A catalog remembers maxSheets sheets, and a sheet the rates of maxServices services.
	maxSheets   = 4096
	maxServices = 16
	// maxModelBytes is the longest name of a model that is looked up. It leaves room for an ARN of Bedrock.
	maxModelBytes = 512
)

// Target is a model at a provider, with what a policy says about its price.
type Target struct {
	// Provider is a name from the registry, or is empty. BaseURL is empty for the provider's own address.
	Provider, BaseURL, Model string
	// Terms is nil if the policy gives no price. Sheets are remembered by its address, so it must not change.
	Terms *billing.Terms
}

// Sheet holds the rates and the limits of one target's model.
type Sheet struct {
	// MaxInput is the model's context window, and MaxOutput the most that it writes in one answer. 0 is unknown.
	MaxInput, MaxOutput int64
	// ListsModel says that the catalog has the model for this provider.
	ListsModel bool
	// RepeatsPriceOf names the matched model whose list price the written rates only repeat. They then do not apply to a
	// listed model. It is set on the sheet of such a model, and on that of the empty name.
	RepeatsPriceOf string
	// LacksTokenRates says that the price is only a fee for each request, at a provider that also bills tokens.
	LacksTokenRates bool

	key sheetKey
	// seller bills the target, in the region hostRegion if its address implies one.
	seller     *seller
	hostRegion string
	// own has the list prices. Its model is nil if the target cannot be priced.
	own   offer
	terms terms
	// writtenFor is the model for which the terms were written. It differs from own on the sheet of a related model.
	writtenFor offer

	services memo[billing.Service, *serviceRates]
	ceilings memo[ceilingKey, card]
}

type sheetKey struct {
	Target
	at slot
	// related names another model than the target's. It answered if isReply, and otherwise ran within the call.
	related string
	isReply bool
}

type ceilingKey struct {
	asked   billing.Service
	inBatch bool
}

type serviceRates struct {
	card  card
	price *billing.Price
}

// Sheet returns the prices of a target at an instant. It is cheap to call again, and never returns nil.
func (c *Catalog) Sheet(target Target, at time.Time) *Sheet {
	if len(target.Model) > maxModelBytes {
		target.Model = ""
	}
	key := sheetKey{Target: target, at: slotAt(at)}
	s, ok := c.sheets.get(key)
	if !ok {
		key.Model = strings.Clone(key.Model) // It may be a part of a large request.
		s = c.newSheet(key.Target, key.at)
		c.sheets.put(key, s, maxSheets)
	}
	return s
}

func (c *Catalog) newSheet(target Target, at slot) *Sheet {
	s := &Sheet{key: sheetKey{Target: target, at: at}, terms: c.units.readTerms(target.Terms)}
	s.seller, s.hostRegion = c.sellerOf(target)
	s.own = c.find(s.seller, target.Model)
	if s.own.isListed() && s.seller.name != anySeller {
		s.ListsModel, s.MaxInput, s.MaxOutput = true, s.own.model.context, s.own.model.maxOutput
	}
	if target.Terms != nil && s.seller.name != anySeller && (s.ListsModel || target.Model == "") {
		s.RepeatsPriceOf = c.repeatedModel(s.seller, &s.terms, target.Terms.Patterns)
	}
	if s.ListsModel && s.RepeatsPriceOf != "" {
		s.terms = terms{discount: s.terms.discount}
	}

	// At an unknown seller, a maker's model of the same name lends its ratios, or its prices to a mere discount.
	isOnlyDiscount := target.Terms != nil && len(s.terms.rates) == 0
	switch {
	case s.terms.isFree:
		s.own = offer{c, s.seller, meteredModel}
	case s.terms.pricesTokens():
		if !s.own.isListed() || s.own.lacksRatios(at) {
			s.own = offer{c, s.seller, usualModel}
		}
	case s.ListsModel || isOnlyDiscount:
	case c.units.areAllMeters(s.terms.rates):
		s.own = offer{c, s.seller, meteredModel}
		s.LacksTokenRates = s.seller.name != anySeller && len(s.terms.rates) == 1 && s.terms.rates[0].unit == requests
	default:
		s.own.model = nil
	}
	s.writtenFor = s.own
	return s
}

func (s *Sheet) isPriced() bool { return s != nil && s.own.model != nil }

// OtherModel returns the model that a reply names, if Bill prices it in place of the sheet's own, and otherwise "".
func (s *Sheet) OtherModel(answering string) string {
	related := s.related(answering, true)
	if related == s || !related.isPriced() {
		return ""
	}
	return answering
}

// IsAnsweredBy reports whether the model that a reply names is the sheet's own, perhaps under a longer name.
func (s *Sheet) IsAnsweredBy(answering string) bool {
	if answering == s.key.Model || strings.HasPrefix(answering, s.key.Model+"-20") { // The rest is a date.
		return true
	}
	c := s.own.catalog
	return s.ListsModel && len(answering) <= maxModelBytes &&
		c.find(s.seller, answering).model == c.find(s.seller, s.key.Model).model
}

// related returns the sheet of another model that took part in a call, or nil if nothing is known about it.
func (s *Sheet) related(name string, isReply bool) *Sheet {
	if name == "" || name == s.key.Model || s.terms.isFree {
		return s
	}
	if len(name) > maxModelBytes {
		return nil
	}
	sheets := &s.own.catalog.sheets
	key := sheetKey{s.key.Target, s.key.at, name, isReply}
	related, ok := sheets.get(key)
	if !ok {
		key.related = strings.Clone(name)
		related = s.newRelated(key.related, isReply)
		sheets.put(key, related, maxSheets)
	}
	return related
}

func (s *Sheet) newRelated(name string, isReply bool) *Sheet {
	c := s.own.catalog
	found := c.find(s.seller, name)
	switch {
	case found.model == s.own.model || s.ListsModel && isShortFor(name, s.key.Model):
		return s
	case found.model == nil:
		return nil
	}
	target := s.key.Target
	target.Model = name
	if !s.own.isListed() && !isReply && target.Terms != nil {
		// Rates that were written for an unknown model say nothing about this one.
		target.Terms = &billing.Terms{Discount: target.Terms.Discount}
	}
	related := c.newSheet(target, s.key.at)
	if s.own.isListed() {
		related.own, related.writtenFor = found, s.own
	}
	return related
}

// Price returns the plain rates for a service, or nil if the model cannot be priced. Do not change the result.
// A service that states nothing gets the standard rates. Of a model with several long-context steps, it has the first
// threshold and the last rates.
func (s *Sheet) Price(service billing.Service) *billing.Price {
	if !s.isPriced() {
		return nil
	}
	return s.ratesOf(service).price
}

// Rate returns the standard price of one lot of a unit, or false if it has none.
func (s *Sheet) Rate(name billing.Unit) (billing.Money, bool) {
	id := s.own.catalog.units.byName(name)
	if !s.isPriced() || id == noUnit {
		return 0, false
	}
	price := s.ratesOf(billing.Service{}).card[0].rates[id]
	return max(price, 0), price != noRate
}

func (s *Sheet) ratesOf(service billing.Service) *serviceRates {
	known, ok := s.services.get(service)
	if !ok {
		c := s.card(service, s.key.at)
		known = &serviceRates{c, c.price()}
		s.services.put(service, known, maxServices)
	}
	return known
}

// isOpen reports whether a request leaves the choice of its tier to the account.
func isOpen(tier string) bool { return tier == "" || tier == "auto" }

// card returns what the target pays for a service.
func (s *Sheet) card(service billing.Service, at slot) card {
	units := s.own.catalog.units
	if s.terms.isFree {
		return card{{0, make(rates, len(units.list))}}
	}
	if isOpen(service.Tier) {
		service.Tier = billing.StandardTier
	}
	// Terms are written for the target's own address, so that address's premium is already in them.
	atHost := func(o offer, tier string) card {
		return units.scaleTokens(o.card(tier, at), o.regionFactor(s.hostRegion))
	}
	c := s.terms.apply(units, atHost(s.own, service.Tier), atHost(s.writtenFor, billing.StandardTier)[0].rates)
	if s.hostRegion == "" {
		c = units.scaleTokens(c, s.own.regionFactor(service.Region))
	}
	return c
}

// ceiling returns the highest rates that a request for a service can be billed at within the next day.
func (s *Sheet) ceiling(asked billing.Service, inBatch bool) card {
	c, ok := s.ceilings.get(ceilingKey{asked, inBatch})
	if ok {
		return c
	}
	// A provider may serve any request in the standard tier, and may call one fast tier by the name of another.
	tiers, regions := []string{billing.StandardTier, asked.Tier}, []string{"", asked.Region}
	by, isKnown := s.own.tierFactor(asked.Tier)
	isFaster := asked.Tier != billing.StandardTier && (!isKnown || by > one)
	if isOpen(asked.Tier) || isFaster { // A name that the catalog lacks may be a deployment of a model that it has.
		tiers = append(tiers, s.seller.unaskedTiers...)
	}
	if inBatch { // A live request that only names this tier is not sure to get it.
		tiers = []string{billing.BatchTier}
	}
	if s.ListsModel && asked.Region == "" {
		regions = append(regions, s.seller.unaskedRegions...)
	}
	now := s.key.at
	var cards []card
	for _, at := range slices.Concat([]slot{now}, s.own.model.changes(now), s.writtenFor.model.changes(now)) {
		for _, tier := range tiers {
			for _, region := range slices.Compact(slices.Clone(regions)) {
				cards = append(cards, s.card(billing.Service{Tier: tier, Region: region}, at))
			}
		}
	}
	c = dearest(cards)
	s.ceilings.put(ceilingKey{asked, inBatch}, c, maxServices)
	return c
}
