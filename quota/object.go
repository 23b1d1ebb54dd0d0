package quota

import (
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/objects"
)

// This file connects the ledger to the table of stored objects, which package objects describes.

// These types are documented in package objects.
type (
	// Object is something that a provider stores for an agent, such as a file or a batch.
	Object = objects.Object
	// ObjectKind says what an Object is.
	ObjectKind = objects.Kind
	// ObjectQuery asks for one page of an owner's objects.
	ObjectQuery = objects.Query
	// FileSummary describes a file of requests, so that a later batch can hold its ceiling.
	FileSummary = objects.FileSummary
	// Owner is an agent, with the labels that its key binds. Owners are the same only if they are equal.
	Owner = objects.Owner
	// Account stands for an account at a provider. See AccountOf.
	Account = objects.Account
)

// The kinds of object.
const (
	FileObject         = objects.File
	UploadObject       = objects.Upload
	BatchObject        = objects.Batch
	ConversationObject = objects.Conversation
	ResponseObject     = objects.Response
)

// These bound an Object, and the objects of one ObjectChange.
const (
	MaxObjectIDBytes = objects.MaxIDBytes
	MaxNoteBytes     = objects.MaxNoteBytes
	MaxObjectChanges = 16
)

// AccountOf returns a hash of a target's provider, its address, and the name of its credential. So the targets that
// reach one account have one Account, whatever their names, their models and their order.
func AccountOf(t *Target) Account { return compiled.AccountOf(t) }

// TargetOf returns the policy's first target on an account that speaks a format, or nil. An empty format is any.
func (l *Ledger) TargetOf(account Account, format Format) *Target {
	return l.policy.TargetOf(account, format)
}

// allows reports whether a target is on the account that the call must have, if there is one.
func (g *GatewayRequest) allows(t *compiled.Target) bool {
	return g.Account == "" || g.Account == t.Account
}

// ObjectChange records what a provider has done. It is safe to repeat.
type ObjectChange struct {
	// Put adds objects. One that its owner has already is replaced, but keeps its place in lists and its Key.
	Put []Object `codec:"1"`
	// Delete drops objects, of which it reads only ID and Owner. It leaves the hold of a job alone.
	Delete []Object `codec:"2"`
}

// Check refuses a change that is out of range.
func (c *ObjectChange) Check() *Refusal {
	if len(c.Put)+len(c.Delete) > MaxObjectChanges {
		return refuse(Invalid, "", "a change may have at most %d objects", MaxObjectChanges)
	}
	for i := range c.Put {
		if err := c.Put[i].Check(); err != nil {
			return refuse(Invalid, "", "%v", err)
		}
	}
	return nil
}

// ChangeObjects applies a change. The provider has made the objects already, so it never refuses for lack of room.
func (l *Ledger) ChangeObjects(change *ObjectChange) *Refusal {
	if refusal := change.Check(); refusal != nil {
		return refusal
	}
	for _, object := range change.Put {
		l.objects.Put(object, l.now)
	}
	for _, object := range change.Delete {
		l.objects.Delete(object.Owner, object.ID)
		l.hints.Responses.Delete(object.Owner, object.ID)
	}
	return nil
}

// Object returns an owner's object, or nil. isForeign then says that the id is known to be another owner's.
//
// Of a response that was not a job it knows only ID, Kind, Owner, Account and CreatedAt, and it may have forgotten it.
func (l *Ledger) Object(owner Owner, id string) (object *Object, isForeign bool) {
	object, isForeign = l.objects.Find(owner, id, l.now)
	if object != nil {
		return object, false
	}
	object, isForeignResponse := l.hints.Responses.Find(owner, id)
	return object, object == nil && (isForeign || isForeignResponse)
}

// Objects returns a page of an owner's objects, and whether more follow. It refuses an After that the owner lacks.
func (l *Ledger) Objects(q ObjectQuery) (page []Object, hasMore bool, refusal *Refusal) {
	page, hasMore, found := l.objects.List(q, l.now)
	if !found {
		return nil, false, refuse(NotFound, "", "there is no %s %.128q to list from", q.Kind, q.After)
	}
	return page, hasMore, nil
}

// CountObjects counts the stored objects, without the responses that were not jobs.
func (l *Ledger) CountObjects() int { return l.objects.Len() }

// CheckObjectRoom refuses a new object of an agent's key, if the table or that key's share of it is full.
func (l *Ledger) CheckObjectRoom(key string) *Refusal {
	if l.version == FirstVersion {
		return NeedsVersion2()
	}
	return checkObjectRoom(l.objects, key)
}

func checkObjectRoom(table *objects.Table, key string) *Refusal {
	const advice = "delete files, batches and conversations that are no longer needed"
	switch {
	case !table.HasRoom(""):
		return refuse(LedgerFull, "", "the ledger remembers the owners of %d stored objects, which fill its limit of "+
			"%d MiB; %s", table.Len(), table.MaxBytes>>20, advice)
	case !table.HasRoom(key):
		return refuse(LedgerFull, "", "this key has its share of the ledger's %d MiB for stored objects; %s",
			table.MaxBytes>>20, advice)
	default:
		return nil
	}
}

// NeedsVersion2 returns the refusal of an object or a job at ledger version 1, whose entries have no place for them.
func NeedsVersion2() *Refusal {
	return refuse(Invalid, "", "files, batches, conversations and background responses need ledger version 2, "+
		"which a cluster takes once every member is upgraded")
}
