package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// Jobs holds and settles the money of batches and background responses, as quota/job.go describes. Only the gateway
// uses it. A refusal comes back as an error of the type *quota.Refusal.
type Jobs struct {
	calls *Submitter
	reads *Reader
}

// BatchHold asks for the hold of one batch.
type BatchHold struct {
	// Request has what the parts share: Agent, Run, Labels, Priority, Format, Region and MaxTier.
	Request quota.Request
	// Account is where the batch will be sent. Every part gets a target there, or the batch is refused as not_found.
	Account quota.Account
	// Note comes back in quota.Job.
	Note string
	// Parts has one entry for each name of a model that the requests ask for, up to quota.MaxJobParts.
	Parts []BatchPart
}

// BatchPart is the requests of a batch that ask for one route.
type BatchPart struct {
	Route string
	// Model, if set, keeps the part to the targets that serve it. Set it if the requests can no longer be changed.
	Model    string
	Workload *billing.Workload
	// Exclude names the targets that serve Model under another name than the requests have.
	Exclude []string
}

// HoldBatch holds the most that a batch can cost, for the context's caller. It takes all parts or none, and never waits
// for room. The job's Parts are in the order of hold.Parts.
//
// If it fails, the batch must not be sent. undo is then set if the hold may have been taken all the same, and must be
// submitted until it is committed.
func (j *Jobs) HoldBatch(ctx context.Context, hold BatchHold) (job *quota.Job, undo []quota.Op, err error) {
	if len(hold.Parts) == 0 || len(hold.Parts) > quota.MaxJobParts {
		return nil, nil, invalidf("the batch names %d models; it may name 1 to %d", len(hold.Parts), quota.MaxJobParts)
	}
	id := rand.Text()
	batch := quota.Batch{Ops: hold.reserves(id), Atomic: true, Wait: new(quota.Millis(0))}
	for _, op := range batch.Ops {
		undo = append(undo, quota.Op{Verb: quota.Settle, ID: op.ID, Report: &quota.Report{Failure: quota.NotSent}})
	}
	answer, err := j.calls.SubmitAsGateway(ctx, batch)
	switch {
	case errors.Is(err, ErrOutcomeUnknown) || err != nil && ctx.Err() != nil:
		return nil, undo, err
	case err != nil:
		return nil, nil, err
	case answer.Results[0].Refusal != nil:
		return nil, nil, answer.Results[0].Refusal
	}
	job, err = j.Find(ctx, id)
	if job == nil {
		return nil, undo, cmp.Or(err, ErrOutcomeUnknown)
	}
	return job, nil, nil
}

func (h *BatchHold) reserves(id string) (ops []quota.Op) {
	for i, part := range h.Parts {
		r := h.Request
		_, input, output := part.Workload.Totals()
		r.Route, r.Model, r.Start = part.Route, part.Model, true
		r.Session, r.Pin = "", false
		r.InputTokens, r.OutputTokens, r.MaxOutputTokens = &input, output, &output
		r.Gateway = &quota.GatewayRequest{Account: h.Account, Exclude: part.Exclude}
		r.Job = &quota.JobRequest{Kind: quota.BatchObject, Workload: part.Workload}
		op := quota.Op{Verb: quota.Reserve, ID: id, Request: &r}
		if i == 0 {
			r.Job.Note = h.Note
		} else {
			op.ID, r.Job.ID = fmt.Sprintf("%s.%d", id, i), id
		}
		ops = append(ops, op)
	}
	return ops
}

// Find returns an open job, or nil. It is linearizable, because a follower's copy may still have a job open, or without
// its provider's id, after that follower itself has committed the change.
func (j *Jobs) Find(ctx context.Context, id string) (job *quota.Job, err error) {
	err = j.reads.Linearizable(ctx, func(state *fsm.State) { job = state.Ledger.Job(id) })
	return job, err
}

// Open returns the open jobs in this node's copy of the ledger, oldest first. It asks no other node.
func (j *Jobs) Open() (jobs []*quota.Job) {
	j.reads.Stale(func(state *fsm.State) { jobs = state.Ledger.Jobs() })
	return jobs
}

// Meter returns an empty meter for a job, or nil if this node's copy of the ledger does not have it open.
func (j *Jobs) Meter(id string) (meter *quota.JobMeter) {
	j.reads.Stale(func(state *fsm.State) { meter = state.Ledger.JobMeter(id) })
	return meter
}

// Commit commits, in one entry, the operations that a quota.Job or a quota.JobMeter has returned. It acts for the node
// itself, so it works after the caller has hung up or its key has been revoked. It is safe to repeat.
func (j *Jobs) Commit(ctx context.Context, ops ...quota.Op) error {
	answer, err := j.calls.SubmitAsGateway(asNode(ctx), quota.Batch{Ops: slices.Clone(ops)})
	for _, result := range answer.Results {
		err = errorOf(err, result.Refusal)
	}
	return err
}

// jobAlarms tells of the jobs that are overdue, and of those that have been charged their holds within the last day.
func jobAlarms(ledger *quota.Ledger) (alarms []string) {
	totals := ledger.JobTotals()
	if overdue := totals[quota.BatchObject].Overdue + totals[quota.ResponseObject].Overdue; overdue > 0 {
		alarms = append(alarms, fmt.Sprintf("the outcome of %d batches or background responses is overdue, and each will "+
			"be charged its hold within a day; the leader's log says why, and this lists them: "+
			"quorate reservations list --jobs --state unknown", overdue))
	}
	for _, lost := range ledger.LostJobs() {
		alarms = append(alarms, fmt.Sprintf("the %s %s of agent %q on target %q was charged its hold of $%s, because its "+
			"outcome was never learnt; compare that with the provider's bill, and correct it with quorate adjust",
			lost.Job.Kind, cmp.Or(lost.Job.ObjectID, lost.Job.ID), lost.Agent, lost.Target, lost.Cost))
	}
	return alarms
}
