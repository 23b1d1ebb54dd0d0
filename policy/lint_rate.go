package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/policy/internal/scalar"
	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

// This file finds rates that were written in the wrong unit: for one token, for a thousand, or in cents.

const (
	// A rate is refused if it is maxFactor times off the catalog's, or for a pattern off the median of its models. Those
	// differ widely, so a rate that is within nearFactor of any one of them passes.
	maxFactor  = 100
	nearFactor = 2
	// The price of a minute is only 60 times below that of an hour.
	maxFactorBelowHour = 30
	// maxMatchedModels bounds the models that the patterns of one file are compared with.
	maxMatchedModels = 50_000

	// No real price of a million tokens is below minRealRate, and only a few are below minLikelyRate.
	minRealRate   = billing.Dollar / 1000
	minLikelyRate = billing.Dollar / 200
	// A figure below maxOneTokenRate is too low even for a thousand tokens.
	maxOneTokenRate = billing.Dollar / 20_000
)

// A reference is a name or a pattern, with the listed models whose rates the written ones are compared with.
type reference struct {
	name   string
	models []string
	sheets []*catalog.Sheet
}

// listedRate is the catalog's rate of one model.
type listedRate struct {
	model string
	price billing.Money
}

// referenceOf looks up a name or a pattern. A pattern that matches no exact name stands for the model of its stem.
func (l *priceLinter) referenceOf(target quota.Target, name string) reference {
	r := reference{name: name}
	var models []string
	if isPattern(name) && l.matchedModels < maxMatchedModels {
		pattern := catalog.Target{Provider: target.Provider, BaseURL: target.PricedURL(), Model: name}
		models = l.list.catalog.Matching(pattern)
		l.matchedModels += len(models)
	}
	if len(models) == 0 {
		models = []string{strings.TrimRight(name, "*-")}
	}
	for _, model := range models {
		if sheet := l.list.sheet(target, model, nil); sheet.ListsModel {
			r.models, r.sheets = append(r.models, model), append(r.sheets, sheet)
		}
	}
	return r
}

// ratesOf returns the rates above 0 that the reference's models have for a unit, the lowest first.
func (r reference) ratesOf(unit catalog.Unit) (rates []listedRate) {
	for i, sheet := range r.sheets {
		if price, _ := sheet.Rate(unit.Name); price > 0 {
			rates = append(rates, listedRate{r.models[i], price})
		}
	}
	slices.SortStableFunc(rates, func(a, b listedRate) int { return cmp.Compare(a.price, b.price) })
	return rates
}

// writtenRate is a rate above 0, with its place in the file.
type writtenRate struct {
	unit  catalog.Unit
	price billing.Money
	at    *tree.Node
}

// isFarFrom reports whether the rate is so far off a listed one that it must be in another unit.
func (r writtenRate) isFarFrom(listed billing.Money) bool {
	if scalar.Noun(r.unit) == "seconds" && r.price < listed {
		return factorBetween(r.price, listed) >= maxFactorBelowHour
	}
	return factorBetween(r.price, listed) >= maxFactor
}

// checkRates compares the target's written rates with the catalog's for its models.
func (c priceCheck) checkRates(references []reference) {
	price, terms := c.node("price"), c.target.Terms
	above, _ := findEntry(price, "above")
	for _, rate := range slices.Concat(locateRates(terms.Rates, price), locateRates(terms.Above, above.Value)) {
		if !c.compareWithCatalog(rate, references) {
			c.checkUnlistedRate(rate)
		}
	}
}

// locateRates returns those of the rates that are above 0. They must have been read from the map n.
func locateRates(rates []billing.Rate, n *tree.Node) (located []writtenRate) {
	for _, rate := range rates {
		unit := unitNamed(rate.Unit)
		entry, found := findEntry(n, unit.Key)
		if !found {
			entry, _ = findEntry(n, "usd")
		}
		if rate.Price > 0 {
			located = append(located, writtenRate{unit, rate.Price, entry.Value})
		}
	}
	return located
}

// compareWithCatalog refuses a rate that is far off that of every reference. It reports false if none has such a rate.
func (c priceCheck) compareWithCatalog(rate writtenRate, references []reference) bool {
	isNear := func(l listedRate) bool { return factorBetween(rate.price, l.price) <= nearFactor }
	var model string
	var listed billing.Money
	for _, r := range slices.Backward(references) {
		rates := r.ratesOf(rate.unit)
		if len(rates) == 0 {
			continue
		}
		median := rates[len(rates)/2]
		if !rate.isFarFrom(median.price) || slices.ContainsFunc(rates, isNear) {
			return true
		}
		model, listed = strconv.Quote(median.model), median.price
		if len(rates) > 1 {
			model += fmt.Sprintf(", the median of %q", r.name)
		}
	}
	if listed == 0 {
		return false
	}
	mend := guessUnit(rate, listed)
	if c.inheritsPrice() {
		mend = fmt.Sprintf("target %q inherits it, so give that price: catalog, or else note that %s", c.name, mend)
	}
	c.waivablef(rate.at, "%s: $%v is %s the catalog's $%v for %s of %s; %s", rate.unit.Key, rate.price,
		describeFactor(rate.price, listed), listed, scalar.Quantity(rate.unit, rate.unit.Lot), model, mend)
	return true
}

func factorBetween(a, b billing.Money) float64 { return float64(max(a, b)) / float64(min(a, b)) }

func describeFactor(written, listed billing.Money) string {
	if written < listed {
		return fmt.Sprintf("%.0f times below", factorBetween(written, listed))
	}
	return fmt.Sprintf("%.0f times", factorBetween(written, listed))
}

// guessUnit says in which unit a rate was most likely written, and what it is in the right one.
func guessUnit(rate writtenRate, listed billing.Money) string {
	const likelyFactor = 5
	guess, nearest := "", float64(likelyFactor)
	try := func(meaning string, times float64) {
		right := billing.Money(math.Round(min(float64(rate.price)*times, float64(billing.MaxRate))))
		if right > 0 && factorBetween(right, listed) < nearest {
			guess, nearest = fmt.Sprintf("it looks like %s, so write %v", meaning, right), factorBetween(right, listed)
		}
	}
	quantities := []int64{1, 1e3, 1e6}
	if scalar.Noun(rate.unit) == "seconds" {
		quantities = []int64{1}
		try("the price of a minute, and the key takes that of an hour", 60)
	}
	for _, quantity := range quantities {
		try("the price of "+scalar.Quantity(rate.unit, quantity), float64(rate.unit.Lot)/float64(quantity))
	}
	try("cents", 0.01)
	if guess == "" {
		return fmt.Sprintf("the key takes USD for %s, so write a figure like that, or remove it",
			scalar.Quantity(rate.unit, rate.unit.Lot))
	}
	return guess
}

// checkUnlistedRate checks a rate that the catalog has nothing to compare with. A server of one's own may cost almost
// nothing, so it is an error only where it would defeat a money limit.
func (c priceCheck) checkUnlistedRate(rate writtenRate) {
	doubt := c.describeDoubt(rate)
	isPart := rate.unit.IsTokens() && rate.unit.PartOf != ""
	isAtListedProvider := c.target.Upstream.BaseURL == "" && c.hasListedProvider()
	isCertain := !rate.unit.IsTokens() || rate.price < minRealRate || isAtListedProvider
	switch {
	case doubt == "":
	case c.budget != "" && isCertain && !isPart:
		c.waivablef(rate.at, "%s: $%v is so low that %s would hardly count the calls of target %q; %s",
			rate.unit.Key, rate.price, c.budget, c.name, doubt)
	default:
		c.warnf(rate.at, "%s: $%v is very low for %s; %s",
			rate.unit.Key, rate.price, scalar.Quantity(rate.unit, rate.unit.Lot), doubt)
	}
}

// describeDoubt says what a rate that is lower than any real one may have been meant as. For any other it returns "".
func (c priceCheck) describeDoubt(rate writtenRate) string {
	const (
		ofOne      = "it looks like the price of one token, and the key takes that of a million, so write %v"
		ofThousand = "it looks like the price of a thousand tokens, and the key takes that of a million, so write %v"
	)
	usual, isTool := c.list.usualFee(rate.unit)
	switch {
	case isTool && rate.price*maxFactor <= usual:
		return guessUnit(rate, usual)
	case !rate.unit.IsTokens():
		return ""
	case rate.price < maxOneTokenRate:
		return fmt.Sprintf(ofOne, rate.price*1e6)
	case rate.price < minRealRate:
		return fmt.Sprintf(ofThousand+", or %v if it is that of one token", rate.price*1e3, rate.price*1e6)
	case rate.price < minLikelyRate && rate.unit.PartOf == "":
		return fmt.Sprintf(ofThousand, rate.price*1e3)
	}
	return ""
}
