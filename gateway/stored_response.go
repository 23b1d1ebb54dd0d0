package gateway

import (
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// This file gives an owner to the responses that providers store. One that runs in the background without a stream is a
// job: its reservation stays open when its call ends, and the poller settles it.

// storesResponse reports whether the call's operation makes a response that can be fetched later.
func (c *call) storesResponse() bool {
	storage, stores := c.op.Format.(provider.Storage)
	if !stores {
		return false
	}
	_, path := storage.Paths().Of(provider.Access{Kind: provider.Response, Action: provider.Retrieve})
	return path == c.op.Path+"/"
}

// planJob makes a job of a call that its provider will answer later, or refuses it if its usage could never be learnt.
func (c *call) planJob() error {
	if r := c.caller.request; !c.op.NeedsModel() || !r.Background || r.Stream {
		return nil
	}
	knowsOwners, err := c.knowsOwners()
	switch {
	case err != nil:
		return err
	case !knowsOwners || !c.storesResponse():
		return unmetered("a background response reports its usage to nobody; stream it, or leave background out")
	case c.options.reservation != "":
		return handler.Problemf(wire.Invalid,
			"a background response holds its own money; stream it, or leave the header %s out", reservationHeader)
	}
	note := jobNote{requestScope: c.scope(c.op.Format.(provider.Storage)), Path: c.op.Path}
	c.job = &quota.JobRequest{Kind: quota.ResponseObject, Note: encodeNote(note)}
	return nil
}

// responseObjects returns a function that makes the row of a target's response, given its id. That function returns nil
// if the response needs no row, or gets it from bindResponse.
func (m *meteredCall) responseObjects(target *quota.Target) func(id string) *quota.Object {
	r := m.caller.request
	isStored := m.job == nil && m.storesResponse() && (r.Background || r.Field("store").Type != gjson.False)
	if isStored {
		m.gateway.node.Reads.Stale(func(state *fsm.State) { isStored = state.Ledger.Version() > quota.FirstVersion })
	}
	return func(id string) *quota.Object {
		if !isStored || !isObjectID(id) {
			return nil
		}
		return new(node.CallerOf(m.ctx()).NewObject(quota.ResponseObject, id, m.options.request.Agent, target))
	}
}

// bindResponse leaves a background response to the poller, and reports whether it has. Otherwise the attempt must be
// settled: its provider has refused it, has answered it at once, or may be running it under an id that is lost.
func (m *meteredCall) bindResponse(a *attempt, grant *quota.Reservation, affinity *affinityScanner) bool {
	result := &a.result
	id := result.reading.ResponseID
	if !isObjectID(id) || result.hasError() {
		if result.connected && !result.hasError() && !result.statesOutput() && !result.defect.Unanswered() {
			result.runsOn = true
		}
		if result.runsOn && result.failure != nil {
			result.failure.retry = noRetry
		}
		return false
	}
	object := node.CallerOf(m.ctx()).NewObject(quota.ResponseObject, id, m.options.request.Agent, a.target)
	object.Note = encodeNote(objectNote{Job: grant.ID})
	m.gateway.node.Reads.Stale(func(state *fsm.State) { object.ExpiresAt = state.Ledger.Now().Add(responseLife) })
	bind := quota.Op{Verb: quota.Extend, ID: grant.ID, Object: &object}
	if affinity != nil {
		bind.AffinityKeys = affinity.keys
	}
	m.gateway.commitJob(m.ctx(), bind)
	if result.failure != nil {
		result.failure.retry = noRetry
	}
	return !result.whole || !result.statesOutput()
}
