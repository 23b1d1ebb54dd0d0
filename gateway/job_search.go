package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// A job has no id while its request is on its way, and never gets one if the reply is lost or its node dies. This file
// looks for such a batch in its account's list.
//
// A batch that reads the owner's own file is the owner's, and is bound to the job. One that only looks alike may be
// anybody's, so it is priced and shown to nobody.

const (
	// clockSkew is by how much a provider's clock may differ from the ledger's.
	clockSkew = 5 * time.Minute
	// maxSearchPages bounds the pages of an account's list that one search reads.
	maxSearchPages = 200
)

// searchResult is what a search for a job's batch has found.
type searchResult struct {
	// matches are the batches that have no owner, and that could be the job's.
	matches []provider.Description
	// rivals are the other jobs without an id that have the same file, or that look the same.
	rivals []*quota.Job
}

// isOverdue reports whether a job's request can no longer be on its way.
func (t *trackedJob) isOverdue(job *quota.Job) bool {
	var age time.Duration
	t.gateway.node.Reads.Stale(func(state *fsm.State) { age = state.Ledger.Now().Sub(job.GrantedAt).Duration() })
	sendTime := cmp.Or(decodeNote[jobNote](job.Note).SendTime, t.maxSilence())
	return age > sendTime+slowestPoll*t.gateway.cfg.PollInterval
}

// recoverLost binds, settles or releases a job that has no id, or leaves it for a later poll.
func (t *trackedJob) recoverLost(ctx context.Context) error {
	isOverdue := t.isOverdue(t.job)
	switch {
	case t.job.Kind != quota.BatchObject && isOverdue:
		return t.giveUp(ctx, "its id was lost, and responses cannot be listed")
	case !isOverdue && !t.note.OwnsFile:
		return nil
	}
	found, err := t.search(ctx)
	if err != nil {
		return err
	}
	jobs := t.gateway.node.Jobs
	if now, err := jobs.Find(ctx, t.job.ID); now == nil || now.ObjectID != "" { // Its sender has come through.
		return err
	}
	goesFirst := func(rival *quota.Job) bool { return !t.isOverdue(rival) || rival.ID < t.job.ID }
	switch {
	case len(found.matches) == 0 && isOverdue:
		return jobs.Commit(ctx, t.job.Release()...)
	case len(found.matches) == 0 || slices.ContainsFunc(found.rivals, goesFirst):
		return nil
	case t.note.OwnsFile && (isOverdue || len(found.rivals) == 0):
		return jobs.Commit(ctx, t.job.Bind(*jobObject(t.job, found.matches[0].ID)))
	case t.note.OwnsFile:
		return nil
	case len(found.matches) > 1:
		return t.giveUp(ctx, "its id was lost, and several batches look like it")
	default:
		return t.settleLookalike(ctx, found.matches[0])
	}
}

// settleLookalike settles the job from the only batch that can be its own, once that has ended.
func (t *trackedJob) settleLookalike(ctx context.Context, batch provider.Description) error {
	meter := t.gateway.node.Jobs.Meter(t.job.ID)
	if meter == nil || !batch.Ended {
		return nil
	}
	customIDs, err := t.meterResults(ctx, batch, meter)
	switch {
	case err != nil:
		return err
	case customIDs != t.note.CustomIDs:
		return t.giveUp(ctx, "its id was lost, and the batch that looks like it has other requests")
	default:
		return t.gateway.node.Jobs.Commit(ctx, meter.Settle()...)
	}
}

// search reads the account's list before the ledger. So a batch that another gateway is just making is either recorded,
// or its job is among the rivals.
func (t *trackedJob) search(ctx context.Context) (found searchResult, err error) {
	found.matches, err = t.listSimilar(ctx)
	if err != nil {
		return found, err
	}
	err = t.gateway.node.Reads.Linearizable(ctx, func(state *fsm.State) {
		found.matches = slices.DeleteFunc(found.matches, func(batch provider.Description) bool {
			object, isForeign := state.Ledger.Object(t.job.Owner, batch.ID)
			return object != nil || isForeign
		})
		if len(found.matches) > 0 {
			found.rivals = slices.DeleteFunc(state.Ledger.Jobs(), func(other *quota.Job) bool { return !t.isRival(other) })
		}
	})
	return found, err
}

func (t *trackedJob) isRival(other *quota.Job) bool {
	if other.ID == t.job.ID || other.ObjectID != "" || other.Kind != quota.BatchObject || other.Account != t.job.Account {
		return false
	}
	note := decodeNote[jobNote](other.Note)
	return note.InputFile == t.note.InputFile && note.Requests == t.note.Requests
}

// listSimilar returns the account's batches that were made while the job's request was on its way, and that have its
// file or else as many requests.
func (t *trackedJob) listSimilar(ctx context.Context) (similar []provider.Description, err error) {
	from := t.job.GrantedAt.Time().Add(-clockSkew)
	until := t.job.GrantedAt.Time().Add(t.note.SendTime + clockSkew)
	var batch provider.Description
	for range maxSearchPages {
		page, hasMore, err := t.list(ctx, provider.Batch, batch.ID)
		if err != nil {
			return nil, err
		}
		for _, text := range page {
			batch = t.format.Describe(provider.Batch, text)
			hasNoDate := batch.Created.IsZero()
			if !hasNoDate && batch.Created.Before(from) {
				return similar, nil
			}
			isAlike := batch.InputFile == t.note.InputFile && (batch.InputFile != "" || batch.Requests == t.note.Requests)
			if isAlike && isObjectID(batch.ID) && !batch.Created.After(until) {
				similar = append(similar, batch)
			}
		}
		if !hasMore || len(page) == 0 {
			return similar, nil
		}
	}
	return nil, errors.New("the account has too many newer batches to search")
}
