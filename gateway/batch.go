package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// This file makes a batch: it holds the money, sends the batch, and binds the hold to the provider's id. From then on
// the job is the poller's.

const (
	// The owner of a batch is kept for batchLife, and that of a background response for responseLife. Providers keep
	// results and responses for 30 days.
	batchLife    = 90 * quota.Day
	responseLife = 31 * quota.Day
	// overloadedStatus is the one server error which says that nothing was done.
	overloadedStatus = 529
)

// jobNote is what the gateway keeps in the Note of a job, for the poller.
type jobNote struct {
	requestScope
	// Path is the operation of the job's requests.
	Path string `json:"path"`
	// SendTime is the longest that a batch can be on its way.
	SendTime time.Duration `json:"send_time,omitempty"`

	// The rest recognizes a batch whose id has been lost. OwnsFile says that InputFile belongs to the job's owner.
	InputFile string   `json:"input_file,omitempty"`
	OwnsFile  bool     `json:"owns_file,omitempty"`
	Requests  int64    `json:"requests,omitempty"`
	CustomIDs idDigest `json:"custom_ids,omitempty"`
}

// jobObject returns the row of a job whose provider has given it an id.
func jobObject(job *quota.Job, id string) *quota.Object {
	object := quota.Object{ID: id, ExpiresAt: job.GrantedAt.Add(batchLife), Note: encodeNote(objectNote{Job: job.ID})}
	return job.Bind(object).Object
}

func (s *storageCall) createBatch() error {
	if s.options.reservation != "" {
		return handler.Problemf(wire.Invalid, "a batch holds its own money; leave the header %s out", reservationHeader)
	}
	if s.upload != nil {
		return s.createBatchFromBody()
	}
	member := s.storage.BatchLayout().FileMember
	members, err := provider.UniqueMembers([]byte(s.caller.request.Body), member)
	if err != nil {
		return handler.Problemf(wire.Invalid, "the body cannot be used: %v", err)
	}
	for name := range s.caller.request.Root.ForEach {
		if name.Str != member && strings.HasPrefix(strings.ToLower(name.Str), "input") {
			return handler.Problemf(wire.Invalid, "%q would name requests that cannot be priced; give only %s",
				handler.Clip(name.Str), member)
		}
	}
	if !isObjectID(members[member].Str) {
		return handler.Problemf(wire.Invalid, "%s is missing: give the id of a file of requests", member)
	}
	return s.createBatchFromFile(members[member].Str)
}

// createBatchFromBody sends a batch whose requests are in its body to the first account whose budgets can hold it.
func (s *storageCall) createBatchFromBody() error {
	whole, err := s.spoolFrom(s.upload, maxBatchBytes)
	if err != nil {
		return err
	}
	defer whole.Close()
	batch := &batchReader{storageCall: s, open: func() (io.Reader, error) { return whole.Reader(), nil }}
	if err := batch.survey(); err != nil {
		return err
	}
	for _, name := range batch.names {
		s.askForLongContext(name)
	}
	plans, err := batch.plans()
	for _, plan := range plans[:min(len(plans), maxAttempts)] {
		planErr := s.sendRewritten(batch, plan)
		refusal, refused := errors.AsType[*quota.Refusal](planErr)
		if !refused || s.attempts > 0 || refusal.Pool == "" {
			return planErr
		}
		err = cmp.Or(err, planErr)
	}
	return err
}

func (s *storageCall) sendRewritten(batch *batchReader, plan batchPlan) error {
	rewritten, err := s.newSpool()
	if err != nil {
		return err
	}
	defer rewritten.Close()
	if err := batch.rewrite(plan, rewritten); err != nil {
		return err
	}
	request := s.callersRequest()
	request.setBody(rewritten)
	note := jobNote{Path: batch.path, Requests: batch.requests, CustomIDs: batch.customIDs}
	return s.holdAndSend(plan, note, request)
}

// createBatchFromFile holds for the workload that was recorded at a file's upload. If the file has none, its requests
// are read back from its provider.
func (s *storageCall) createBatchFromFile(id string) error {
	file, target, err := s.findObject(provider.File, id)
	if err != nil {
		return err
	}
	note := jobNote{InputFile: id, OwnsFile: file != nil}
	if file != nil && file.Summary != nil {
		summary := file.Summary
		note.Path = summary.Endpoint
		part := &batchPart{
			Offer:    quota.Offer{Route: summary.Route, Model: summary.Model, Target: target},
			workload: &summary.Workload, deployment: decodeNote[objectNote](file.Note).Deployment,
		}
		return s.holdAndSend(batchPlan{part}, note, s.callersRequest())
	}

	s.account = quota.AccountOf(target)
	content := provider.Access{Kind: provider.File, Action: provider.Download, ID: id}
	reply, err := s.clientFor(target).open(s.ctx(), content, nil)
	if err != nil {
		return err
	}
	whole, err := s.spoolFrom(reply, maxBatchBytes)
	reply.Close()
	if err != nil {
		return err
	}
	defer whole.Close()
	batch := &batchReader{storageCall: s, isStored: true, open: func() (io.Reader, error) { return whole.Reader(), nil }}
	if err := batch.survey(); err != nil {
		return err
	}
	plans, err := batch.plans()
	if err == nil {
		err = batch.rewrite(plans[0], io.Discard)
	}
	if err != nil {
		return err
	}
	note.Path, note.CustomIDs = batch.path, batch.customIDs
	return s.holdAndSend(plans[0], note, s.callersRequest())
}

// holdAndSend sends a batch only once its money is held. The caller gets the provider's id even if that cannot be
// recorded yet, since it would otherwise make the batch again.
func (s *storageCall) holdAndSend(plan batchPlan, note jobNote, request accountRequest) error {
	client := s.clientFor(plan[0].Target)
	note.requestScope, note.SendTime = client.scope, client.maxSilence()
	job, err := s.hold(plan, note)
	if err != nil {
		return err
	}
	s.attempts++
	s.caller.w.Header().Set(targetHeader, job.Parts[0].Target)
	s.caller.w.Header().Set(reservationHeader, job.ID)

	// The poller may give the hold back once SendTime has passed, so no request may outlast that.
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(s.ctx()), note.SendTime, errSilent)
	defer cancel()
	reply, err := client.send(ctx, request)
	if err != nil {
		s.resolveFailedBatch(ctx, job, err)
		return err
	}
	text, err := reply.readJSON()
	id := s.storage.Describe(provider.Batch, text).ID
	if err != nil || !isObjectID(id) {
		return upstreamFailed("the reply of target %q has no id of a batch, so its money stays held", client.target.Name)
	}
	object := jobObject(job, id)
	s.gateway.commitJob(ctx, job.Bind(*object))
	if relinked, err := s.present(ctx, client, object, text); err == nil {
		text = relinked
	}
	return s.reply(reply.Response, text)
}

func (s *storageCall) hold(plan batchPlan, note jobNote) (*quota.Job, error) {
	hold := node.BatchHold{Request: s.requestFor(""), Account: quota.AccountOf(plan[0].Target), Note: encodeNote(note)}
	isOpenEnded := false
	for _, part := range plan {
		hold.Parts = append(hold.Parts, node.BatchPart{
			Route: part.Route, Model: part.Model, Workload: part.workload, Exclude: s.otherDeployments(part),
		})
		lacksLimit := func(g billing.Group) bool { return g.Bounds.OpenEnded }
		isOpenEnded = isOpenEnded || slices.ContainsFunc(part.workload.Groups, lacksLimit)
	}
	job, undo, err := s.gateway.node.Jobs.HoldBatch(s.ctx(), hold)
	for _, op := range undo {
		s.gateway.settler.later(op)
	}
	if refusal, refused := errors.AsType[*quota.Refusal](err); refused && refusal.Pool != "" {
		advised := *refusal
		advised.Detail = "the batch was not sent, because the most that it can cost does not fit: " + advised.Detail
		if isOpenEnded {
			advised.Detail += "; a request without an output limit holds all that its model can write, so give each one"
		}
		return nil, &advised
	}
	return job, err
}

// otherDeployments names the targets that serve a part's model on its account, but that would not run its requests.
func (s *storageCall) otherDeployments(part *batchPart) (names []string) {
	s.gateway.node.Reads.Stale(func(state *fsm.State) {
		for _, o := range state.Ledger.Candidates(new(s.requestFor(part.Route))) {
			isOther := o.Model == part.Model && o.Target.Upstream.Deployment != part.deployment
			if isOther && quota.AccountOf(o.Target) == quota.AccountOf(part.Target) {
				names = append(names, o.Target.Name)
			}
		}
	})
	return names
}

// resolveFailedBatch gives back the hold of a batch that its provider surely has not taken. Any other stays held, for
// the poller to look for, and the SDK is told not to send it again.
func (s *storageCall) resolveFailedBatch(ctx context.Context, job *quota.Job, err error) {
	failed, wasTried := errors.AsType[*sendFailure](err)
	status := statusOf(err)
	isRefused := !wasTried || !failed.wasSent || status/100 == 4 || status == overloadedStatus ||
		failed.reading.Class == provider.Auth
	if isRefused {
		s.gateway.commitJob(ctx, job.Release()...)
	} else {
		failed.reading.Isolated = false
	}
}

// commitJob commits a step of a job now if it can, and otherwise leaves it to the settler.
func (g *Gateway) commitJob(ctx context.Context, ops ...quota.Op) {
	if g.node.Jobs.Commit(ctx, ops...) == nil {
		return
	}
	for _, op := range ops {
		g.settler.later(op)
	}
}
