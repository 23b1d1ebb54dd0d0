package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/limits"
)

// This file holds how the life of a job's reservation differs from that of other calls. Its money is never charged in
// advance. It stays held, whatever period begins, and is charged to the period of its settle.

// These say how long a job may go unsettled before it becomes unknown. A day after that it is charged its hold.
const (
	unboundJobTTL = Hour    // from its grant
	responseTTL   = Day     // from when it was bound
	batchTTL      = 2 * Day // likewise; providers end a batch within one
)

// The ledger remembers the last maxLostJobs reservations that were charged their holds, each for lostJobKeep.
const (
	maxLostJobs = 10
	lostJobKeep = Day
)

// JobPart says which job a reservation belongs to.
type JobPart struct {
	// ID is that of the job's first reservation.
	ID   string     `codec:"1"`
	Kind ObjectKind `codec:"2"`
	// ObjectID is the provider's id of the job. It is empty until the job is bound.
	ObjectID string `codec:"3"`
	// Requests counts the job's requests that the reservation is for.
	Requests int64 `codec:"4"`
}

func (p *JobPart) valid() bool {
	return p == nil || (p.Kind == BatchObject || p.Kind == ResponseObject) && len(p.ID) <= MaxNameBytes &&
		len(p.ObjectID) <= MaxObjectIDBytes && base.Within(billing.MaxRequests, p.Requests)
}

// jobOrigin is what the poller needs of an open job, and what a change of policy must not take away.
type jobOrigin struct {
	// Bound holds the labels of the caller's key.
	Bound    Labels   `codec:"1"`
	Upstream Upstream `codec:"2"`
	Note     string   `codec:"3"`
}

// jobIndex finds the open calls of each job. It follows from those calls.
type jobIndex struct {
	parts map[string][]string // the ids of a job's calls, by the job's id
	held  keyshare.Tally      // counts each agent key's calls
}

// count adds an open call, or with a sign of -1 takes it out. A call that is being replaced is briefly there twice.
func (x *jobIndex) count(c *call, sign int) {
	x.held.Add(c.Key, sign)
	ids := x.parts[c.Job.ID]
	switch {
	case sign > 0:
		x.parts[c.Job.ID] = append(ids, c.ID)
	case len(ids) == 1:
		delete(x.parts, c.Job.ID)
	default:
		i := slices.Index(ids, c.ID)
		x.parts[c.Job.ID] = slices.Delete(ids, i, i+1)
	}
}

// partsOf returns the open calls of a job, oldest first.
func (t *callTable) partsOf(id string) (parts []*call) {
	for _, part := range t.jobs.parts[id] {
		parts = append(parts, t.open[part])
	}
	slices.SortFunc(parts, func(a, b *call) int { return cmp.Compare(a.Serial, b.Serial) })
	return parts
}

func (c *call) isBatch() bool { return c.Job != nil && c.Job.Kind == BatchObject }

// makeJob turns a new call into one of a job.
func (c *call) makeJob(op *Op, target *Target) {
	j := op.Request.Job
	requests, _, _ := j.Workload.Totals()
	c.Job = &JobPart{ID: cmp.Or(j.ID, c.ID), Kind: j.Kind, Requests: max(1, requests)}
	c.JobOrigin = &jobOrigin{Bound: op.Bound, Upstream: target.Upstream, Note: j.Note}
	c.JobOrigin.Upstream.Unmetered = nil
	c.TTL, c.HoldsOnlyMoney = unboundJobTTL, c.isBatch()
}

// keepsHeld reports whether a claim stays held once its call has started.
func (c *call) keepsHeld(claim limits.Claim) bool { return c.Job != nil && claim.Resource == Spend }

// startClaims charges those of a call's claims that do not stay held.
func (c *call) startClaims(all *limits.Set, claims []limits.Claim, now Instant) {
	for i := range claims {
		if !c.keepsHeld(claims[i]) {
			all.Start(claims[i:i+1], now)
		}
	}
}

// jobDue returns when a job's call next times out.
func (c *call) jobDue() Instant {
	due := c.expiresAt()
	if c.State == Unknown {
		due = c.givenUpAt()
	}
	if c.HoldsOnlyMoney {
		return due
	}
	return min(due, c.presumedOver())
}

// checkJobStep refuses what would undo the binding of an open job. Only an admin may still give such a job back.
func checkJobStep(c *call, op *Op, does effect) *Refusal {
	switch {
	case c.Job == nil || c.Job.ObjectID == "" || !op.FromGateway:
		return nil
	case does == releasing, op.Object != nil && op.Object.ID != c.Job.ObjectID:
		return wrongState(c, "its provider has taken it as "+c.Job.ObjectID)
	default:
		return nil
	}
}

// bindJob gives every call of a job the provider's id, and returns the call that it was given. Without an object, and
// for a job that is bound already, it changes nothing: a job has no lease to renew.
func (l *Ledger) bindJob(c *call, op *Op) *call {
	if op.Object == nil || c.Job.ObjectID != "" {
		return c
	}
	if !c.isBatch() { // The provider has answered, which ends a probe. How long that took says nothing about its speed.
		outcome := l.calls.outcomeOf(c, op, new(Usage))
		outcome.Late, outcome.Reply.Class = true, ClassOK
		l.health.Learn(&outcome)
	}
	for _, part := range l.calls.partsOf(c.Job.ID) {
		part = part.clone()
		part.Job = new(*part.Job)
		part.Job.ObjectID, part.State, part.TTL = op.Object.ID, Started, responseTTL
		if part.isBatch() {
			part.TTL = batchTTL
		}
		l.policy.Limits.ChargePredictions(part.Claims, l.now)
		part.renew(l.now)
		l.store(part)
	}
	return l.calls.open[c.ID]
}

// recordObject records the object that came with a step of a call.
func (l *Ledger) recordObject(c *call, object *Object) {
	if c.Job == nil && object.Kind == ResponseObject {
		l.hints.Responses.Put(object, l.now)
	} else {
		l.objects.Put(*object, l.now)
	}
}

// timeOutJob is timeOut for a call of a job.
func (l *Ledger) timeOutJob(c *call) *call {
	if c.State == Unknown && l.now >= c.givenUpAt() {
		return l.giveUp(c)
	}
	c = c.clone()
	if !c.HoldsOnlyMoney && l.now >= c.presumedOver() {
		l.policy.Limits.Finish(c.Claims, l.now)
		c.HoldsOnlyMoney = true
	}
	if c.State == Started && l.now >= c.expiresAt() {
		// The last day counts from now, so that a cluster which has been down for long still gets to ask the provider.
		c.State, c.RenewedAt = Unknown, l.now.Add(-c.TTL)
	}
	c.Due = c.jobDue()
	return l.store(c)
}

// chargeJob is charge for a job's results, and for a job of which nothing was learnt. It returns nil for any other
// report, which is then charged as that of an ordinary call.
func (c *call) chargeJob(report *Report) (used *Usage, inputKnown bool) {
	r := cmp.Or(report, noReport)
	saysCost := r.InputTokens != nil || r.OutputTokens != nil || r.Failure == ErrorReply ||
		r.Details != nil && (r.Details.Stated != nil || r.Details.Waived)
	var bill billing.Bill
	keepsHold := true
	switch {
	case r.Results != nil:
		used, inputKnown = r.usage(Estimate{}), true
		bill.Items = slices.Clone(r.Results.Bill.Items)
		keepsHold = r.Results.Unread || c.Estimate.Budgeted && bill.LacksRate()
	case c.Job == nil || saysCost:
		return nil, false
	case c.isBatch(): // Its estimate is only an upper bound, which has no place in a report of tokens.
		used = &Usage{Failure: r.Failure, Assumed: true}
	default:
		used, inputKnown = c.usageOf(report)
		used.Assumed = true
	}
	if rest := c.ceiling() - bill.Total(); keepsHold && rest > 0 {
		bill.Items = append(bill.Items, billing.Item{Unit: billing.Unreported, Quantity: 1, Cost: rest})
	}
	if c.details.Price != nil || len(bill.Items) > 0 {
		used.Bill, used.Cost = &bill, bill.Total()
	}
	return used, inputKnown
}

// requestsIn returns how many calls the history of usage counts for a settle.
func (c *call) requestsIn(report *Report) int64 {
	switch {
	case !c.isBatch():
		return 1
	case report != nil && report.Results != nil && !report.Results.Unread:
		return report.Results.Requests
	default:
		return c.Job.Requests
	}
}

// LostJob is a reservation of a job that was charged its hold, because its outcome was never learnt.
type LostJob struct {
	Job    JobPart `codec:"1"`
	Agent  string  `codec:"2"`
	Target string  `codec:"3"`
	Cost   Money   `codec:"4"`
	At     Instant `codec:"5"`
}

// noteLostJob remembers a settled call for LostJobs. The list is replaced, so that a snapshot can share it.
func (l *Ledger) noteLostJob(c *call) {
	kept := l.lostJobs[max(0, len(l.lostJobs)+1-maxLostJobs):]
	l.lostJobs = append(slices.Clip(kept), LostJob{*c.Job, c.Agent, c.details.Target, c.usage.Cost, l.now})
}

// LostJobs returns the latest reservations that were charged their holds within the last day, oldest first.
func (l *Ledger) LostJobs() []LostJob {
	return base.Filter(l.lostJobs, func(j LostJob) bool { return l.now.Sub(j.At) < lostJobKeep })
}

// JobTotal adds up the open jobs of one kind.
type JobTotal struct {
	Jobs int
	// Overdue counts those that are unknown, and will be charged their holds within a day.
	Overdue int
	Held    Money
}

// JobTotals adds up the open jobs by kind.
func (l *Ledger) JobTotals() map[ObjectKind]JobTotal {
	totals := map[ObjectKind]JobTotal{BatchObject: {}, ResponseObject: {}}
	for _, ids := range l.calls.jobs.parts {
		first := l.calls.open[ids[0]]
		total := totals[first.Job.Kind]
		total.Jobs++
		total.Overdue += int(base.Bit(first.State == Unknown))
		for _, id := range ids {
			total.Held = min(total.Held+l.calls.open[id].ceiling(), billing.MaxCost)
		}
		totals[first.Job.Kind] = total
	}
	return totals
}
