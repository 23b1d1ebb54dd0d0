package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
)

// This file works out what a settled call costs. The leader prices the reply by the catalog, and logs that bill unless
// the call's plain price gives the same. Apply then adds what the call held for things that were never reported.

// priceSource is what the leader needs to price a call's settle under the policy that granted it.
type priceSource struct {
	BaseURL string         `codec:"1"`
	Terms   *billing.Terms `codec:"2"`
	// Service is what the request asked for. It stands where the reply names nothing.
	Service billing.Service `codec:"3"`
}

// Cost returns what a settle with this report would charge an open call, by this copy of the ledger. It reports false
// if the call is not open here, or cannot be priced.
func (l *Ledger) Cost(id string, report *Report) (cost Money, priced bool) {
	c := l.calls.open[id]
	if c == nil {
		return 0, false
	}
	if l.version == FirstVersion {
		report = report.asFormat1()
	}
	used, _ := c.charge(report, c.quoteSettle(l.Catalog(), report))
	return used.Cost, c.isPriced(used)
}

// quoteSettle prices a report by the catalog. Only the leader calls it.
func (c *call) quoteSettle(prices *catalog.Catalog, report *Report) *Quote {
	q, d := &Quote{InputKnown: c.KnownInput != nil}, c.details
	if d.Source == nil || report != nil && report.Results != nil { // It is of format 1, or has been priced already.
		return q
	}
	r, sheet := cmp.Or(report, noReport), c.sheet(prices)
	details, isMeasured := c.detailsIn(r), c.Gateway && r.Reply != nil && r.Failure == ""
	if d.Price != nil && !d.Price.BillsTokens() && !sheet.LacksTokenRates && len(details.Items) == 0 && !isMeasured {
		return q // The call costs only fees. Unless somebody has counted them, those that it held stand.
	}
	details.Service.Tier = cmp.Or(details.Service.Tier, d.Source.Service.Tier)
	details.Service.Region = cmp.Or(details.Service.Region, d.Source.Service.Region)
	used, _ := c.usageOf(report)
	bill, priced := sheet.Bill(used.Counts(), &details)
	q.BilledModel = sheet.OtherModel(details.Model)
	var plain [6]billing.Item
	if priced && !slices.Equal(bill.Items, used.AppendItems(plain[:0], d.Price)) {
		q.Bill = &bill
	}
	return q
}

// sheet returns the prices under which a call was granted, which must have been in format 2.
func (c *call) sheet(prices *catalog.Catalog) *catalog.Sheet {
	d := c.details
	target := catalog.Target{Provider: d.Provider, BaseURL: d.Source.BaseURL, Model: d.Model, Terms: d.Source.Terms}
	return prices.Sheet(target, c.GrantedAt.Time())
}

// detailsIn returns what a report says about the bill. A server of one's own may state a cost of 0 for every call, so
// such a reply does not override rates that the policy has written.
func (c *call) detailsIn(r *Report) (details billing.Details) {
	if r.Details != nil {
		details = *r.Details
	}
	source := c.details.Source
	hasWrittenRates := source != nil && source.Terms != nil && len(source.Terms.Rates) > 0
	if hasWrittenRates && r.Reply != nil && details.Stated != nil && *details.Stated == 0 {
		details.Stated = nil
	}
	return details
}

// charge returns a call's usage and its cost. The report is nil if the ledger settles the call by itself, and quote is
// nil if the leader has not priced it. inputKnown says that the provider itself counted the input.
func (c *call) charge(report *Report, quote *Quote) (used *Usage, inputKnown bool) {
	used, inputKnown = c.chargeJob(report)
	if used != nil {
		return used, inputKnown
	}
	used, inputKnown = c.usageOf(report)
	r := cmp.Or(report, &Report{OutputUnseen: true})
	details, price := c.detailsIn(r), c.details.Price
	hasCounts := r.InputTokens != nil || r.OutputTokens != nil
	// The leader's bill is for other counts if an extend has stated the input since.
	isQuoted := quote != nil && quote.Bill.Valid() && (quote.InputKnown == (c.KnownInput != nil) || r.InputTokens != nil)

	switch {
	case details.Stated != nil:
		used.Bill = statedBill(*details.Stated)
	case details.Waived, used.Failure == ErrorReply && used.Counts() == billing.Counts{} && len(details.Items) == 0:
		if price.Cost(used.Counts()) > 0 {
			used.Bill = new(billing.Bill)
		}
	case c.StatedCost != nil && (!hasCounts || !price.BillsTokens()):
		used.Bill = statedBill(*c.StatedCost)
	default:
		if isQuoted {
			used.Bill = quote.Bill
		}
		needsCatalog := len(details.Items) > 0 && !isQuoted
		c.addUnreported(used, r, inputKnown, needsCatalog)
	}
	used.Cost = used.Total(price)
	return used, inputKnown
}

func statedBill(cost Money) *billing.Bill {
	return &billing.Bill{Items: []billing.Item{{Unit: billing.StatedCost, Quantity: 1, Cost: cost}}}
}

// addUnreported keeps charged what a call under a budget has held for things that its provider may have billed and
// that the bill leaves out. With needsCatalog, the report has items that the bill lacks.
func (c *call) addUnreported(used *Usage, r *Report, inputKnown, needsCatalog bool) {
	price, billed := c.details.Price, used.Total(c.details.Price)
	brokeOff := used.Failure != "" && used.Failure != ErrorReply
	hasNoEstimate := c.Estimate.MaxOutputTokens == 0 && c.Held.Output > 0
	outputUnseen := used.Failure != ErrorReply && (r.OutputUnseen || r.OutputTokens == nil && (brokeOff || hasNoEstimate))

	var rest Money
	switch {
	case !c.Estimate.Budgeted || price == nil:
	case needsCatalog || used.Bill.LacksRate():
		rest = c.ceiling()
	case brokeOff || outputUnseen || c.Gateway && r.InputTokens == nil && used.Failure == "":
		counts := used.Counts()
		plain := price.Cost(counts)
		counts.Output = 0
		plainOutput := plain - price.Cost(counts)
		if !inputKnown {
			rest += max(0, c.Held.Input-(plain-plainOutput-price.PerRequest))
		}
		if outputUnseen { // The fees and further steps are then unseen too.
			rest += max(0, c.ceiling()-c.Held.Input-price.PerRequest-plainOutput)
		}
	}
	if rest = min(rest, c.ceiling()-billed); rest > 0 {
		item := billing.Item{Unit: billing.Unreported, Quantity: 1, Cost: rest}
		used.Bill = &billing.Bill{Items: append(used.AppendItems(nil, price), item)}
	}
}

// isPriced reports whether a call's cost is known, so that a cost of 0 means that it was free. used may be nil.
func (c *call) isPriced(used *Usage) bool {
	return c.details.Price != nil || used != nil && used.Bill != nil
}
