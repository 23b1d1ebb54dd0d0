package node

import (
	"context"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/quota"
)

// Objects keeps track of who owns what providers store. Only the gateway uses it. A refusal comes back as an error of
// the type *quota.Refusal.
type Objects struct {
	leader *leaderClient
	reads  *Reader
}

// OwnerFor returns the owner of what the caller stores as one of its agents, which AgentFor must have approved.
func (c Caller) OwnerFor(agent string) quota.Owner {
	return quota.Owner{Agent: agent, Labels: c.Viewer().Bound}
}

// NewObject returns the row for an object that a provider has made for the caller, on a target.
func (c Caller) NewObject(kind quota.ObjectKind, id, agent string, target *quota.Target) quota.Object {
	return quota.Object{
		ID: id, Kind: kind, Owner: c.OwnerFor(agent), Key: c.Viewer().Key,
		Account: quota.AccountOf(target), Format: string(target.Upstream.Format),
	}
}

// CheckRoom refuses if the caller may store no more objects, or if the ledger's version is 1. Call it before a provider
// is asked to make one. The reserve of a job checks for itself.
func (o *Objects) CheckRoom(ctx context.Context) error {
	var refusal *quota.Refusal
	err := o.reads.Cached(ctx, func(state *fsm.State) bool {
		refusal = state.Ledger.CheckObjectRoom(CallerOf(ctx).Viewer().Key)
		return refusal == nil
	})
	return errorOf(err, refusal)
}

// Find returns an owner's object, or nil. isForeign then says that the id is known to be another owner's. Only a miss
// asks the leader, so an object that has just been deleted may still be found.
func (o *Objects) Find(
	ctx context.Context, owner quota.Owner, id string,
) (found *quota.Object, isForeign bool, err error) {
	err = o.reads.Cached(ctx, func(state *fsm.State) bool {
		found, isForeign = state.Ledger.Object(owner, id)
		return found != nil
	})
	return found, isForeign, err
}

// List returns a page of an owner's objects, and whether more follow. It is linearizable. To filter a provider's own
// list instead, call quota.Ledger.Object for each id within one Reads.Linearizable.
func (o *Objects) List(ctx context.Context, q quota.ObjectQuery) (page []quota.Object, hasMore bool, err error) {
	var refusal *quota.Refusal
	err = o.reads.Linearizable(ctx, func(state *fsm.State) { page, hasMore, refusal = state.Ledger.Objects(q) })
	return page, hasMore, errorOf(err, refusal)
}

// Record commits up to quota.MaxObjectChanges objects that a provider has made or changed. It is safe to repeat, and
// fails only without a quorum: not for a full table, a revoked key, or a caller that has hung up.
func (o *Objects) Record(ctx context.Context, objects ...quota.Object) error {
	return o.commit(ctx, &quota.ObjectChange{Put: objects})
}

// Forget is like Record, for an object that its provider has deleted.
func (o *Objects) Forget(ctx context.Context, owner quota.Owner, id string) error {
	return o.commit(ctx, &quota.ObjectChange{Delete: []quota.Object{{ID: id, Owner: owner}}})
}

func (o *Objects) commit(ctx context.Context, change *quota.ObjectChange) error {
	if refusal := change.Check(); refusal != nil {
		return refusal
	}
	if err := o.reads.requireVersion2(ctx); err != nil {
		return err
	}
	_, err := o.leader.commit(asNode(ctx), fsm.Command{Objects: change})
	return err
}

// requireVersion2 refuses while the ledger's version is 1, whose entries have no place for objects and jobs.
func (r *Reader) requireVersion2(ctx context.Context) error {
	if r.machine.Version() > quota.FirstVersion {
		return nil
	}
	err := r.barrier(ctx)
	if err == nil && r.machine.Version() == quota.FirstVersion {
		return quota.NeedsVersion2()
	}
	return err
}

// asNode returns a context that acts for the node itself, and that does not end with its caller's request.
func asNode(ctx context.Context) context.Context {
	return WithCaller(context.WithoutCancel(ctx), Caller{})
}

func errorOf(err error, refusal *quota.Refusal) error {
	if err == nil && refusal != nil {
		return refusal
	}
	return err
}
