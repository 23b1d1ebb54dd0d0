package quota

import (
	"cmp"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota/internal/base"
)

// This file holds what is particular to the reserve of a job.

// quoteBatchMoney is quoteMoney for the requests of a batch, which cannot be adjusted to a budget.
func (rt *router) quoteBatchMoney(r *Request, who *principal, o *option) {
	q := &o.quote
	sheet := sheetOf(rt.prices, o.Target, q.Model, rt.checker.view.At)
	window := cmp.Or(o.MaxInputTokens, sheet.MaxInput, billing.AssumedMaxInput)
	// A request that is still open-ended was stored before the target had its max_output_tokens, which cannot lower it.
	modelOutput := cmp.Or(sheet.MaxOutput, max(o.MaxOutputTokens, billing.AssumedMaxOutput))
	times := func(requests, each int64) int64 { return min(each, MaxTokens/requests) * requests }

	var hold catalog.Hold
	var advice Advice
	e := Estimate{}
	for _, g := range r.Job.Workload.Groups {
		e.InputTokens, e.OutputTokens = e.InputTokens+g.Input, e.OutputTokens+g.Output
		if g.Bounds.UnseenInput {
			g.Bounds.MostInput = max(g.Bounds.MostInput, window)
			g.Input, advice.AssumedInput = times(g.Requests, g.Bounds.MostInput), g.Bounds.MostInput
		}
		if g.Bounds.OpenEnded {
			g.MostOutput = forChoices(modelOutput, max(1, g.Bounds.Choices))
			g.Output, advice.AssumedOutput = times(g.Requests, g.MostOutput), g.MostOutput
		}
		e.MaxOutputTokens = min(e.MaxOutputTokens+g.Output, MaxTokens)
		hold = hold.Plus(sheet.HoldBatch(&g))
	}

	q.Service = billing.Service{Tier: billing.BatchTier}
	q.Price = sheet.Price(q.Service)
	if q.Price.Free() && hold.Total() > 0 { // No token costs anything, but the requests have fees.
		q.Price = &Price{PerRequest: hold.Total()}
	}
	_, unspent, limited := rt.checker.budgetsLeft(who, o.pools)
	e.Budgeted = limited && (!q.Price.Free() || hold.Missing != "")
	advice.Missing = hold.Missing
	if e.Budgeted && (hold.Missing != "" || hold.Total() > Money(unspent)) {
		q.Advice = &advice
	}
	q.Estimate, q.Ceiling, q.Held = e, hold.Total(), Held{Input: hold.Input, Output: hold.Output}
}

// checkJobRoom refuses the reserve of a job for which the ledger has no room. earlier counts the grants before it in
// its atomic batch.
func (d *decider) checkJobRoom(op *Op, earlier int) *Refusal {
	if op.Request.Job == nil {
		return nil
	}
	jobs := &d.calls.jobs.held
	if !keyshare.Fits(op.Key, jobs.Of(op.Key), earlier+1, d.calls.caps.jobs-jobs.Total()) {
		refusal := refuse(LedgerFull, op.ID, "the ledger has room for %d holds of batches and background responses, and "+
			"has %d, of which this key has %d; let some end", d.calls.caps.jobs, jobs.Total(), jobs.Of(op.Key))
		refusal.RetryAfter = base.OpenEndedWait
		return refusal
	}
	return checkObjectRoom(d.objects, op.Key)
}

// checkDistinctModels refuses the last of some grants if it sends a model of its batch to a second target. A result
// names only its model, so it could then be charged to the wrong budgets.
func checkDistinctModels(grants []decision) *Refusal {
	last := &grants[len(grants)-1]
	modelOf := func(dec *decision) string { return cmp.Or(dec.grant.quote.Model, dec.grant.candidate.Model) }
	if !last.op.Request.isBatch() {
		return nil
	}
	for i := range grants {
		other := &grants[i]
		if other.effect == granting && modelOf(other) == modelOf(last) && other.target() != last.target() {
			return refuse(Invalid, last.op.ID, "the batch reaches the model %q both as %q and as %q; use one name for it",
				modelOf(last), other.op.Request.Route, last.op.Request.Route)
		}
	}
	return nil
}
