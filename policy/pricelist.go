package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

// PriceList says what targets pay under one catalog, at one time.
type PriceList struct {
	catalog *catalog.Catalog
	at      time.Time
}

// PriceList returns the prices against which p checks a file.
func (p Parser) PriceList() PriceList {
	list := PriceList{p.Catalog, p.Now}
	if list.catalog == nil {
		list.catalog = catalog.Builtin()
	}
	if list.at.IsZero() {
		list.at, _ = time.Parse(time.DateOnly, list.catalog.Date()) // The catalog has checked its dates.
	}
	return list
}

// ModelPrice is what a target pays for one model, in the standard service tier.
type ModelPrice struct {
	// Model may be a pattern. Its rates are then only those that were written, since the others vary with the model.
	Model string
	// Listed says that the catalog has the model, and Priced that its calls have a price, which may be 0.
	Listed, Priced bool
	// RepeatsPriceOf names the matched model whose list price the written rates only repeat. They then apply only to
	// models that the catalog lacks.
	RepeatsPriceOf string
	// Rates has the plain kinds of token, the fees that measure a call in their place, and all that was written.
	Rates []Rate
	// The model's limits are 0 where they are unknown.
	MaxInputTokens, MaxOutputTokens int64
}

// IsPattern reports whether the price stands for many models.
func (m ModelPrice) IsPattern() bool { return isPattern(m.Model) }

// Rate is the price of one lot of a unit, after any discount.
type Rate struct {
	// Key is the unit's key in a policy.
	Key   string
	Price billing.Money
	// AboveInputTokens, if not 0, is the input beyond which the rate applies.
	AboveInputTokens int64
	// Written says that the policy names the rate. Any other is the catalog's, or keeps its ratio to a written one.
	Written bool
}

// Of returns the prices of a target's own model, and then of each name that it matches.
func (l PriceList) Of(target quota.Target) (prices []ModelPrice) {
	for _, model := range l.modelsOf(target) {
		prices = append(prices, l.priceOf(target, model))
	}
	return prices
}

// modelsOf returns the names and patterns of the models that a target serves. It leaves out a target's own name, if
// that names no model and only stands for what the target matches.
func (l PriceList) modelsOf(target quota.Target) []string {
	isLabel := len(target.Match) > 0 && target.Model == target.Name && !l.sheet(target, target.Model, nil).ListsModel
	if isLabel || slices.Contains(target.Match, target.Model) {
		return target.Match
	}
	return append([]string{target.Model}, target.Match...)
}

func isPattern(model string) bool { return strings.HasSuffix(model, "*") }

func (l PriceList) sheet(target quota.Target, model string, terms *billing.Terms) *catalog.Sheet {
	if isPattern(model) {
		model = ""
	}
	priced := catalog.Target{Provider: target.Provider, BaseURL: target.PricedURL(), Model: model, Terms: terms}
	return l.catalog.Sheet(priced, l.at)
}

func (l PriceList) priceOf(target quota.Target, model string) ModelPrice {
	sheet, terms := l.sheet(target, model, target.Terms), cmp.Or(target.Terms, new(billing.Terms))
	plain := sheet.Price(billing.Service{})
	price := ModelPrice{
		Model: model, Listed: sheet.ListsModel, Priced: plain != nil, RepeatsPriceOf: sheet.RepeatsPriceOf,
		MaxInputTokens:  cmp.Or(target.MaxInputTokens, sheet.MaxInput),
		MaxOutputTokens: cmp.Or(target.MaxOutputTokens, sheet.MaxOutput),
	}
	if terms.Free {
		return price
	}
	if sheet.ListsModel && sheet.RepeatsPriceOf != "" {
		terms = &billing.Terms{Discount: terms.Discount}
	}
	addWritten := func(rates []billing.Rate, unit catalog.Unit, above int64) bool {
		rate, isWritten := findRate(rates, unit.Name)
		if isWritten {
			price.Rates = append(price.Rates, Rate{unit.Key, discounted(rate, terms.Discount), above, true})
		}
		return isWritten
	}
	showsAll := plain != nil && !isPattern(model)
	for _, unit := range units {
		if addWritten(terms.Rates, unit, 0) || !showsAll {
			continue
		}
		rate, _ := sheet.Rate(unit.Name)
		_, isPlain := plainRate(plain.Base, unit.Name)
		if isPlain && plain.BillsTokens() || rate > 0 && l.isMeter(unit) {
			price.Rates = append(price.Rates, Rate{unit.Key, rate, 0, false})
		}
	}
	for _, unit := range units {
		if addWritten(terms.Above, unit, terms.AboveInputTokens) || !showsAll {
			continue
		}
		if rate, isPlain := plainRate(plain.Above, unit.Name); isPlain && plain.AboveInputTokens > 0 {
			price.Rates = append(price.Rates, Rate{unit.Key, rate, plain.AboveInputTokens, false})
		}
	}
	return price
}

// discounted takes a discount off a rate, and rounds up. It works in two parts, since the whole product may overflow.
func discounted(rate billing.Money, discount int64) billing.Money {
	const whole = billing.WholeDiscount
	return rate - rate/whole*billing.Money(discount) - rate%whole*billing.Money(discount)/whole
}

// anyRates are terms that give a price to any model.
var anyRates = &billing.Terms{Rates: []billing.Rate{{Unit: billing.Input, Price: billing.Dollar}}}

// usualFee returns what a tool costs for a model that the catalog lacks, or false for a unit that is not a tool's fee.
func (l PriceList) usualFee(unit catalog.Unit) (billing.Money, bool) {
	rate, ok := l.sheet(quota.Target{}, "", anyRates).Rate(unit.Name)
	return rate, ok && !unit.IsTokens()
}

// isMeter reports whether a unit measures a call in place of its tokens, as requests and seconds of audio do.
func (l PriceList) isMeter(unit catalog.Unit) bool {
	_, isTool := l.usualFee(unit)
	return !unit.IsTokens() && !isTool
}

func plainRate(rates billing.Rates, name billing.Unit) (rate billing.Money, isPlain bool) {
	rate, isPlain = map[billing.Unit]billing.Money{
		billing.Input: rates.Input, billing.CachedInput: rates.CachedInput, billing.CacheWrite: rates.CacheWrite,
		billing.CacheWrite1h: rates.CacheWrite1h, billing.Output: rates.Output,
	}[name]
	return rate, isPlain
}
