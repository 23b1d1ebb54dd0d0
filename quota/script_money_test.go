package quota_test

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

// testPrices adds the models of the scripts, so that they do not depend on any real price. A token of "plain" costs
// $0.001 to read and $0.01 to write.
var testPrices = must(catalog.Parse([]byte(`{"date": "2999-01-01", "source": "the scripts"}
{"provider": "mistral", "model": "plain", "context": 2000, "max_output": 500,
 "prices": [{"input": 1000, "output": 10000}]}
{"provider": "mistral", "model": "plain-mini", "max_output": 500, "prices": [{"input": 1, "output": 10}]}
{"provider": "mistral", "model": "by-the-second", "prices": [{"audio_per_hour": 36}]}
{"provider": "openai", "model": "bulk", "names": ["bulk-v2"], "context": 4000, "max_output": 500,
 "prices": [{"input": 1000, "cached_input": 100, "cache_write": 1000, "output": 10000}]}
{"provider": "openai", "model": "vectors", "prices": [{"input": 1000, "cache_write": 1000, "output": 0}]}
{"provider": "openai", "model": "lengthy", "prices": [{"input": 10, "cached_input": 1, "cache_write": 10, ` +
	`"output": 100, "web_search_per_1000": 1000, "above": {"input_tokens": 200000, "input": 20, "output": 150}}]}
{"provider": "openai", "model": "tiered", "max_output": 500, "prices": [{"input": 0, "output": 10000}, ` +
	`{"tier": "priority", "input": 0, "output": 20000}, {"tier": "flex", "input": 0, "output": 5000}]}
`)))

func useTestPrices(l *quota.Ledger) { l.UseCatalog(func() *catalog.Catalog { return testPrices }) }

// addBounds reads what a reserve says about its cost. A request that is "open" or "adjustable" obeys its grant.
func addBounds(r *quota.Request, fields map[string]string) {
	r.Model, r.ServiceTier, r.USD = fields["model"], fields["tier"], parseDollars(fields["usd"])
	_, adjustable := fields["adjustable"]
	_, unseen := fields["unseen"]
	bounds := billing.Bounds{
		Adjustable: adjustable || r.Gateway != nil && r.Gateway.OpenEnded, UnseenInput: unseen,
		Items: parseItems(fields["items"]),
	}
	if once := fields["once"]; once != "" {
		bounds.ToolsOnce = &billing.Extras{Items: parseItems(once)}
	}
	bounds.MostInput, _ = strconv.ParseInt(fields["most"], 10, 64)
	bounds.Choices, _ = strconv.ParseInt(fields["choices"], 10, 64)
	if bounds.Adjustable || unseen || bounds.MostInput > 0 || bounds.Items != nil {
		r.Bounds = &bounds
	}
}

// addDetails reads what a settle says about its bill.
func addDetails(r *quota.Report, fields map[string]string) {
	_, r.OutputUnseen = fields["unseen"]
	_, waived := fields["waived"]
	if waived || fields["model"]+fields["tier"]+fields["usd"]+fields["items"] != "" {
		r.Details = &billing.Details{
			Model: fields["model"], Service: billing.Service{Tier: fields["tier"]}, Waived: waived,
			Stated: parseDollars(fields["usd"]), Items: parseItems(fields["items"]),
		}
	}
}

func parseDollars(text string) *quota.Money {
	if text == "" {
		return nil
	}
	return new(quota.Money(must(strconv.ParseFloat(text, 64))*1e9 + 0.5))
}

// parseItems reads UNIT:QUANTITY, with commas between several.
func parseItems(text string) (items []billing.Item) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		unit, quantity, _ := strings.Cut(item, ":")
		items = append(items, billing.Item{Unit: billing.Unit(unit), Quantity: must(strconv.ParseInt(quantity, 10, 64))})
	}
	return items
}

func (h *harness) showHold(id string) string {
	r := h.Reservation(id).Reservation
	shown := "$" + r.Ceiling.String()
	if r.Estimate.Shortened {
		shown += fmt.Sprintf(" max=%d", r.Estimate.MaxOutputTokens)
	}
	if r.Estimate.StandardTier {
		shown += " standard"
	}
	if r.Estimate.ToolsOnce {
		shown += " once"
	}
	return shown
}

func (h *harness) showItems(id string) string {
	var shown []string
	for _, item := range h.Reservation(id).Reservation.Items() {
		cost := "$" + item.Cost.String()
		if item.Unpriced {
			cost = "unpriced"
		}
		shown = append(shown, fmt.Sprintf("%d %s %s", item.Quantity, item.Unit, cost))
	}
	return strings.Join(shown, ", ")
}
