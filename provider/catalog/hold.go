package catalog

import (
	"cmp"

	"github.com/quorate/quorate/provider/billing"
)

// Hold is the most that a call can cost, in three parts.
type Hold struct {
	// Input and Output are for the first run of the call's own model. Other is for fees and further steps.
	Input, Output, Other billing.Money
	// Missing names a thing that the call may use and that has no rate, as a policy's price would name it. For a model
	// that a step names, it is that model. It may also be [MissingQuantity], and is empty if the hold covers everything.
	Missing string
}

// Total returns the sum of the parts, up to [billing.MaxCost].
func (h Hold) Total() billing.Money { return min(h.Input+h.Output+h.Other, billing.MaxCost) }

// Plus returns the hold of two calls together.
func (h Hold) Plus(other Hold) Hold {
	add := func(a, b billing.Money) billing.Money { return min(a+b, billing.MaxCost) }
	return Hold{
		Input: add(h.Input, other.Input), Output: add(h.Output, other.Output), Other: add(h.Other, other.Other),
		Missing: cmp.Or(h.Missing, other.Missing),
	}
}

// Hold returns the most that a request can cost if it reads input tokens and writes output tokens, over all its
// choices. It takes the dearest service that bounds.Service allows, and of the other fields uses Units, Items,
// Steps and OpenEnded. Its total never falls as output rises.
func (s *Sheet) Hold(bounds *billing.Bounds, input, output int64) Hold {
	if bounds == nil {
		bounds = new(billing.Bounds)
	}
	return s.hold(bounds, input, output, false)
}

// HoldBatch returns the most that a group of a batch's requests can cost. Every token is held at the rates of the
// longest request, in whole nano-dollars, because each request's bill is rounded up by itself.
func (s *Sheet) HoldBatch(g *billing.Group) Hold {
	longest := s.hold(&g.Bounds, g.Bounds.MostInput, g.MostOutput, true)
	longest.Input = multiply(g.Input, multiply(1, longest.Input, max(1, g.Bounds.MostInput)), 1)
	longest.Output = multiply(g.Output, multiply(1, longest.Output, max(1, g.MostOutput)), 1)
	longest.Other = multiply(g.Requests, longest.Other, 1)
	return longest
}

func (s *Sheet) hold(bounds *billing.Bounds, input, output int64, inBatch bool) Hold {
	switch {
	case s == nil:
		return Hold{Missing: MissingTokens}
	case !s.isPriced():
		return Hold{Missing: cmp.Or(s.own.catalog.units.measureKey(bounds.Items), MissingTokens)}
	case s.terms.isFree:
		return Hold{}
	}
	request := request{bounds, s, s, max(input, 0), max(output, 0), inBatch}
	hold := request.hold()
	for _, name := range s.own.model.reroutedTo {
		request.answering = s.related(name, true)
		if request.answering.isPriced() {
			other := request.hold()
			hold.Input, hold.Output = max(hold.Input, other.Input), max(hold.Output, other.Output)
			hold.Other = max(hold.Other, other.Other)
		}
	}
	return hold
}

// request is a call to a target, and the model that is taken to answer it.
type request struct {
	*billing.Bounds
	target, answering *Sheet
	input, output     int64
	inBatch           bool
}

func (r *request) units() *unitTable { return r.target.own.catalog.units }

func (r *request) hold() (hold Hold) {
	own := r.ratesOf(r.answering)
	hold.Input = multiply(r.input, r.dearest(own, input), billing.TokenLot)
	hold.Output = multiply(r.output, r.dearest(own, output), billing.TokenLot)
	hold.Other = max(own[requests], 0)
	for _, name := range r.Units {
		if r.units().byName(name) == noUnit {
			hold.Missing = string(name)
		}
	}
	statesTokens := r.input > 0 || r.output > 0 && !r.OpenEnded
	if statesTokens && r.answering.leavesTokensUnpriced(r.Items) {
		hold.Missing = MissingTokens
	}
	if r.lacksQuantity(own) {
		hold.Missing = MissingQuantity
	}
	add := func(cost billing.Money, missing string) {
		hold.Other, hold.Missing = min(hold.Other+cost, billing.MaxCost), cmp.Or(hold.Missing, missing)
	}
	for _, item := range r.Items {
		if item.Quantity > 0 {
			add(r.itemCost(item))
		}
	}
	for _, step := range r.Steps {
		if step.Times > 0 {
			add(r.stepCost(step, own))
		}
	}
	return hold
}

// sheetOf returns the sheet of the model that an item or a step names. It may be nil.
func (r *request) sheetOf(model string) *Sheet {
	if model == "" {
		return r.answering
	}
	return r.target.related(model, false)
}

// ratesOf returns a model's highest rates. A reply may add its steps up, so the long-context rates go by the sum of all
// that the call can read.
func (r *request) ratesOf(s *Sheet) rates {
	c := s.ceiling(r.Service, r.inBatch && s == r.answering) // Another model may lack a batch price.
	if len(c) == 1 {
		return c[0].rates
	}
	total := r.input
	for _, item := range r.Items {
		if id := r.units().byName(item.Unit); id != noUnit && r.units().list[id].side == input {
			total += item.Quantity
		}
	}
	for _, step := range r.Steps {
		total += times(step.Times, r.input+step.MoreInput)
	}
	return c.at(total)
}

// dearest returns the highest rate at which tokens of a unit may be billed. Plain input and output may turn out to be
// any kind that the request allows on that side, and any kind may be reported as the one that it is a part of.
func (r *request) dearest(all rates, id unitID) (price billing.Money) {
	units := r.units()
	include := func(kind unitID) {
		for ; kind != noUnit; kind = units.list[kind].parent {
			price = max(price, all[kind])
		}
	}
	include(id)
	if id == input {
		include(cachedInput)
	}
	for _, name := range r.Units {
		if kind := units.byName(name); kind != noUnit && units.list[kind].side == id {
			include(kind)
		}
	}
	return price
}

func (r *request) itemCost(item billing.Item) (cost billing.Money, missing string) {
	s, id := r.sheetOf(item.Model), r.units().byName(item.Unit)
	if !s.isPriced() {
		s, missing = r.answering, item.Model
	}
	if id == noUnit {
		return 0, string(item.Unit)
	}
	u, all := &r.units().list[id], r.ratesOf(s)
	switch {
	case u.side != noUnit:
		return multiply(item.Quantity, r.dearest(all, id), u.Lot), missing
	case s.isCovered(id, all, func(tokens unitID) bool { return r.mayUse(item.Model, tokens) }):
		return 0, missing
	case all[id] == noRate:
		return 0, cmp.Or(missing, u.Key)
	}
	return multiply(s.own.model.billed(id, item.Quantity), all[id], u.Lot), missing
}

func (r *request) stepCost(step billing.Step, own rates) (cost billing.Money, missing string) {
	s := r.sheetOf(step.Model)
	if !s.isPriced() {
		s, missing = r.answering, step.Model
	}
	all := r.ratesOf(s)
	written, outputRate := times(step.Times, max(step.Output, 0)), r.dearest(all, output)
	switch step.Output {
	case 0:
		// The call's output is held already, but this model may write all of it at a higher rate.
		written, outputRate = r.output, max(outputRate-r.dearest(own, output), 0)
	case billing.SameOutput:
		written = times(step.Times, r.output)
	case billing.ModelOutput:
		written = times(step.Times, cmp.Or(s.MaxOutput, billing.AssumedMaxOutput))
	}
	read := times(step.Times, r.input+step.MoreInput)
	cost = multiply(read, r.dearest(all, input), billing.TokenLot) + multiply(written, outputRate, billing.TokenLot)
	// If this model answers in the end, its fee for a request applies.
	return min(cost+max(all[requests]-max(own[requests], 0), 0), billing.MaxCost), missing
}

// times multiplies two counts. It stops at a bound far above what a reply can state, so that sums cannot overflow.
func times(a, b int64) int64 {
	const most = 1000 * billing.MaxQuantity
	if b > 0 && a > most/b {
		return most
	}
	return a * b
}
