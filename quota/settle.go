package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/routing"
	"github.com/quorate/quorate/quota/internal/usage"
)

// usageOf returns the tokens of a call for a report, which may be nil. A count that the report lacks comes from
// an extend, or else from the estimate. inputKnown says that the provider itself counted the input.
func (c *call) usageOf(report *Report) (used *Usage, inputKnown bool) {
	r, e := *cmp.Or(report, noReport), c.Estimate
	if in := c.KnownInput; in != nil {
		if r.Failure.Unsent() {
			r.Failure = Cancelled // The call did reach its provider.
		}
		r.InputTokens = cmp.Or(r.InputTokens, &in.InputTokens)
		if r.CachedInputTokens+r.CacheWriteTokens == 0 && in.CachedInputTokens+in.CacheWriteTokens <= *r.InputTokens {
			r.CachedInputTokens = in.CachedInputTokens
			r.CacheWriteTokens, r.CacheWrite1hTokens = in.CacheWriteTokens, in.CacheWrite1hTokens
		}
	}
	// A provider counts the input before it answers, so that count is final even if the reply breaks off.
	if valueOr(r.InputTokens, 0) > 0 && (c.KnownInput != nil || c.Cache != nil || c.Gateway) {
		e.InputTokens = *r.InputTokens
	}
	used = r.usage(e)
	inputKnown = used.InputTokens > 0 && valueOr(r.InputTokens, r.CachedInputTokens+r.CacheWriteTokens) > 0
	return used, inputKnown
}

var noReport = new(Report)

// usage returns the report's counts, with those that it lacks taken from e. The result has no cost.
func (r *Report) usage(e Estimate) *Usage {
	if r.Failure == ErrorReply && r.InputTokens == nil && r.OutputTokens == nil {
		return &Usage{Failure: ErrorReply}
	}
	input, output := valueOr(r.InputTokens, e.InputTokens), valueOr(r.OutputTokens, e.OutputTokens)
	if r.Failure != "" && r.Failure != ErrorReply { // The reply broke off, so the counts may be incomplete.
		input, output = max(input, e.InputTokens), max(output, e.OutputTokens)
	}
	return &Usage{
		InputTokens: max(input, r.CachedInputTokens+r.CacheWriteTokens), OutputTokens: output, Failure: r.Failure,
		CachedInputTokens: r.CachedInputTokens, CacheWriteTokens: r.CacheWriteTokens,
		CacheWrite1hTokens: r.CacheWrite1hTokens,
	}
}

// settleAndLearn settles a call, and updates the cache hints, the provider's health and the calibration from it.
func (l *Ledger) settleAndLearn(c *call, op *Op) *call {
	report := cmp.Or(op.Report, noReport)
	used, inputKnown := c.charge(report, op.Quote)
	if c.isBatch() || c.Job != nil && c.Job.ObjectID != "" { // What a poller finds says nothing about the provider now.
		return l.settle(c, used, inputKnown, op)
	}

	isPredicted := func(claim limits.Claim) bool { return claim.Predicted }
	switch {
	case c.KnownInput != nil:
		c.Cache.Evaluate(c.Estimate.CachedInputTokens, *c.KnownInput, used)
	case inputKnown:
		c.Cache.Evaluate(c.Estimate.CachedInputTokens, used.Input(), used)
		l.hints.Caches.LearnInput(c.forCaches(), used.Input(), l.now)
	case report.Reply != nil && report.Reply.Class == ClassRateLimited && slices.ContainsFunc(c.Claims, isPredicted):
		target := l.policy.FindTarget(c.details.Target)
		isNew := target != nil && !l.health.IsWaiting(target, c.details.Model, c.Key)
		l.hints.Caches.LearnRateLimit(c.forCaches(), report.Reply.Gauges, isNew, l.now)
	}

	settled := l.settle(c, used, inputKnown, op)
	outcome := l.calls.outcomeOf(c, op, used)
	succeeded := l.health.Learn(&outcome)
	if succeeded && c.StatedInput+c.StatedOutput > 0 {
		name := routing.CalibrationName(c.Agent, c.details.Provider, op.reporter())
		input := routing.Sample{Stated: c.StatedInput, Used: report.InputTokens}
		output := routing.Sample{Stated: c.StatedOutput, Used: report.OutputTokens}
		l.hints.Calibrations.Learn(name, input, output, c.Key, l.now)
	}
	return settled
}

// outcomeOf describes a settle for package health. c must be the call as it was before the settle.
func (t *callTable) outcomeOf(c *call, op *Op, used *Usage) health.Outcome {
	report := cmp.Or(op.Report, noReport)
	o := health.Outcome{
		ID: c.ID, Target: c.details.Target, Model: c.details.Model, Serial: c.Serial, Previous: c.Previous, Retry: c.Retry,
		Sender: health.Sender{Request: c.RequestHash, Shape: c.RequestShape, Agent: c.Agent, Key: c.Key},
		SentAt: c.SentAt, NeverStarted: c.State == Reserved, Late: !c.isOpen(),
		Reporter: op.reporter(), Failure: report.Failure,
		HasCounts: report.InputTokens != nil || report.OutputTokens != nil,
		Input:     used.InputTokens - used.CachedInputTokens,
	}
	if report.Reply != nil {
		o.Reply = *report.Reply
	}
	if used.Failure == ErrorReply {
		o.Input = c.Estimate.InputTokens - c.Estimate.CachedInputTokens
	}
	if report.Failure != "" || report.Reply != nil && report.Reply.Class != ClassOK {
		o.OthersAwaited = t.othersAwaited(c)
	}
	return o
}

// settle charges a call's usage. Unless inputKnown, the limits on tokens go by the predicted cache hit.
// The operation is empty for a call that the ledger settles by itself.
func (l *Ledger) settle(c *call, used *Usage, inputKnown bool, op *Op) *call {
	c = l.calls.cloneToEnd(c)
	if !c.isOpen() {
		l.reclaim(c)
	}
	if used.Cost > 0 && c.details.Price.Free() { // A cost was stated for a call that took none of its budgets.
		c.addEmptyClaims(l.policy, false)
	}
	reporter := op.reporter()
	if op.Report == nil || op.Report.InputTokens == nil {
		reporter = cmp.Or(reporter, c.InputReporter)
	}
	fix := l.correction(c, used, reporter, op.sender())
	if !inputKnown {
		fix.CacheHit = c.Estimate.CachedInputTokens
	}
	used.Counted = l.policy.Limits.Settle(c.Claims, &fix, l.now)

	member, shared := c.forBudgets(), fix.Bound.Clamp(*used)
	excessCost := used.Cost - shared.Cost
	l.budgets.RecordSpend(l.policy, &member, shared.Cost, l.now)
	l.budgets.RecordExcess(l.policy, &member, reporter, excessCost, l.now)
	charge := named.Charge{
		Shared: named.UsedBy(&shared), Reported: named.UsedBy(used), Reporter: reporter, OwnsProfile: fix.Bound.OwnsProfile,
	}
	if !c.isCharged() && !c.isGatewayRetry() { // The call was never started, so its request has not been counted.
		charge.Shared.Requests, charge.Reported.Requests = 1, 1
	}
	l.settleInNames(c, charge)
	excessTokens := used.InputTokens - shared.InputTokens + used.OutputTokens - shared.OutputTokens
	if excessTokens > 0 || excessCost > 0 {
		l.health.Reporters.NoteExcess(reporter, c.Agent, excessTokens, excessCost, l.now)
	}

	totals := usage.TotalsOf(used)
	totals.Unpriced = base.Bit(!c.isPriced(used) || used.Bill.LacksRate())
	if c.Job != nil {
		totals.Calls = c.requestsIn(op.Report)
		totals.Failed, totals.Assumed = totals.Failed*totals.Calls, totals.Assumed*totals.Calls
		totals.Unpriced *= totals.Calls
	}
	var items []billing.Item
	if l.version > FirstVersion {
		items = used.AppendItems(make([]billing.Item, 0, 6), c.details.Price)
	}
	l.recordUsage(c, op.Quote, totals, items)
	c.State, c.usage = Settled, used
	c.provisional = c.Gateway && !op.FromGateway
	if c.Job != nil && used.Assumed {
		l.noteLostJob(c)
	}
	return l.store(c)
}

// correction returns how a usage corrects a call's claims. If an agent's key has reported the usage, shared limits
// count it only up to a bound. A key with labels shares its agent with others, and so never owns the profile.
func (l *Ledger) correction(c *call, used *Usage, reporter string, sender Viewer) limits.Correction {
	fix := limits.Correction{
		Profile: c.Profile, Estimate: c.Estimate, Usage: *used, CacheHit: used.CachedInputTokens, Late: !c.isOpen(),
	}
	if c.Cache != nil && c.Cache.ReadsCount {
		fix.Usage.CachedInputTokens = 0
	}
	if reporter == "" {
		return fix
	}
	fix.Bound = limits.Bound{Key: reporter, Distrusted: l.health.Reporters.Distrusts(reporter, l.now)}
	agent := l.policy.FindProfile(c.Agent)
	if agent != nil && sender.Bound == "" && Matches(cmp.Or(sender.Agent, c.Agent), agent.ShareName(c.Agent)) {
		fix.Bound.OwnsProfile, fix.Bound.OwnPools = true, agent.OwnPools
	}
	l.policy.Limits.SetBound(&fix, c.Claims, c.details.Price, c.ceiling(), l.now)
	return fix
}

// reclaim prepares the clone of an ended call for a late settle. Its claims were returned when it ended, so it gets new
// ones that hold nothing.
func (l *Ledger) reclaim(c *call) {
	c.Profile = l.policy.ProfileOrDefault(c.Agent).ShareName(c.Agent)
	member := c.forBudgets()
	l.budgets.Reattach(l.policy, &member)
	c.CarriedTo = member.CarriedTo
	if l.policy.Config.TrackSpend {
		c.accounts = l.names.AccountsOf(c.forNames())
	}
	c.addEmptyClaims(l.policy, c.details.Price.Free())
}

// addEmptyClaims gives a clone the claims that it lacks. They hold nothing, and serve only to charge its usage.
func (c *call) addEmptyClaims(policy *compiled.Policy, isFree bool) {
	for _, claim := range c.missingClaims(policy, isFree) {
		claim.Phase = limits.Inactive
		c.Claims = append(c.Claims, claim)
	}
}

// amend raises a settled call's usage to what its gateway has now reported. It never lowers a count.
func (l *Ledger) amend(c *call, op *Op) *call {
	seen, _ := c.charge(cmp.Or(op.Report, noReport), op.Quote)
	amended := *c.usage
	more := Usage{
		InputTokens:  max(0, seen.InputTokens-amended.InputTokens),
		OutputTokens: max(0, seen.OutputTokens-amended.OutputTokens),
		Cost:         max(0, seen.Cost-amended.Cost),
	}
	more.CachedInputTokens = min(more.InputTokens, max(0, seen.CachedInputTokens-amended.CachedInputTokens))

	c = l.calls.cloneToEnd(c)
	c.State = Released // The difference then counts as a late settle does.
	l.reclaim(c)
	l.policy.Limits.Amend(c.Claims, &more, l.now)
	member := c.forBudgets()
	l.budgets.RecordSpend(l.policy, &member, more.Cost, l.now)
	l.settleInNames(c, named.Charge{Shared: named.UsedBy(&more), Reported: named.UsedBy(&more)})
	totals := usage.TotalsOf(&more)
	totals.Calls = 0
	l.recordUsage(c, op.Quote, totals, nil)

	items := c.usage.AppendItems(nil, c.details.Price)
	if more.Cost > 0 {
		items = seen.AppendItems(nil, c.details.Price)
	}
	amended.Bill = &billing.Bill{Items: items}
	amended.InputTokens += more.InputTokens
	amended.CachedInputTokens += more.CachedInputTokens
	amended.OutputTokens += more.OutputTokens
	amended.Cost += more.Cost
	c.State, c.usage = Settled, &amended
	c.provisional = false
	return l.store(c)
}
