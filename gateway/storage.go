package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// expiryMargin keeps an object's owner for longer than its provider says that it keeps the object.
const expiryMargin = 24 * time.Hour

// storageCall is a call that makes, reads or deletes something that a provider stores. It is never retried.
type storageCall struct {
	*call
	storage storageFormat
	access  provider.Access
	// upload is the caller's body if that may be too large for memory, and is otherwise nil.
	upload *uploadBody
}

// objectNote is what the gateway keeps in the Note of an object.
type objectNote struct {
	// Job is the id of the job that must be settled before the object may be deleted.
	Job string `json:"job,omitempty"`
	// Purpose is that of a file.
	Purpose string `json:"purpose,omitempty"`
	// Deployment is what the requests in a batch's file name in place of their model.
	Deployment string `json:"deployment,omitempty"`
	// Missing says that the object expires only because its provider did not have it when it was last asked.
	Missing bool `json:"missing,omitempty"`
}

func encodeNote(note any) string {
	text, _ := json.Marshal(note) // A note has only strings and numbers.
	return string(text)
}

func decodeNote[T any](text string) (note T) {
	_ = json.Unmarshal([]byte(text), &note) // An empty note is the zero value.
	return note
}

// asStorageCall returns nil if the call is not about a stored object, or if the ledger cannot record owners yet.
func (c *call) asStorageCall() (*storageCall, error) {
	storage, stores := c.op.Format.(storageFormat)
	if !stores || c.op.NeedsModel() {
		return nil, nil
	}
	access, found := storage.Paths().Find(c.caller.r.Method, c.op.Path)
	if !found {
		return nil, nil
	}
	knows, err := c.knowsOwners()
	if knows {
		return &storageCall{call: c, storage: storage, access: access}, nil
	}
	if err == nil && c.op.Kind == provider.Unmetered {
		offers, _ := c.offersOnAccount("")
		if len(offers) > 0 && !slices.ContainsFunc(offers, c.isListedBy) {
			c.caller.discardBody(maxFileBytes)
			err = unmetered("%v", quota.NeedsVersion2())
		}
	}
	return nil, err
}

func (s *storageCall) serve() error {
	if err := s.readBody(); err != nil {
		return err
	}
	if s.upload != nil {
		defer s.upload.close()
	}
	switch {
	case s.access.Action == provider.Enumerate:
		return s.list()
	case s.access.Action != provider.Create:
		return s.useObject()
	case s.access.Kind == provider.Batch:
		return s.createBatch()
	}
	if err := s.gateway.node.Objects.CheckRoom(s.ctx()); err != nil {
		return err
	}
	if s.upload != nil {
		return s.uploadFile()
	}
	return s.createObject(s.callersRequest())
}

// readBody reads a body of the usual size, and checks the ids in it. It leaves a larger one to s.upload.
func (s *storageCall) readBody() (err error) {
	isNew := s.access.Action == provider.Create
	switch {
	case isNew && s.access.Kind == provider.File, s.access.Action == provider.Append:
		s.upload, err = newUploadBody(s.caller, maxFileBytes)
	case isNew && s.access.Kind == provider.Batch && s.storage.BatchLayout().FileMember == "":
		s.upload, err = newUploadBody(s.caller, maxBatchBytes)
	default:
		err = s.caller.readRequest(s.op, s.gateway.bodies, s.gateway.cfg.MaxBodyBytes)
		if err == nil && s.access.Kind == provider.Conversation {
			err = s.checkReferences()
		}
		s.caller.held.ReleaseCPU()
	}
	return err
}

// callersRequest returns the caller's request as it came, but asks for a reply that is not compressed.
func (s *storageCall) callersRequest() accountRequest {
	r := s.caller.r
	request := accountRequest{method: r.Method, path: s.op.Path, query: r.URL.RawQuery, header: r.Header.Clone()}
	request.header.Del("Accept-Encoding")
	request.header.Del("Idempotency-Key") // With it, a provider could give one object to two owners, or to two holds.
	if s.upload != nil {
		request.body, request.length = s.upload, s.upload.plain.Length
	} else {
		text := s.caller.request.Body
		request.reopen = func() io.Reader { return strings.NewReader(text) }
		request.body, request.length = request.reopen(), int64(len(text))
	}
	return request
}

func (c *call) scope(storage provider.Storage) requestScope {
	r := c.caller.r
	return requestScope{Header: storage.StorageHeader(r.Header), APIVersion: r.URL.Query().Get("api-version")}
}

func (s *storageCall) clientFor(target *quota.Target) *accountClient {
	return &accountClient{
		gateway: s.gateway, format: s.storage, target: target, agent: s.options.request.Agent, scope: s.scope(s.storage),
	}
}

// send sends the call's own request. One that changes something runs on if the caller hangs up, so that the ledger
// learns of the change.
func (s *storageCall) send(client *accountClient, request accountRequest) (*accountReply, error) {
	s.attempts++
	s.caller.w.Header().Set(targetHeader, client.target.Name)
	ctx := s.ctx()
	if request.method != http.MethodGet {
		ctx = context.WithoutCancel(ctx)
	}
	reply, err := client.send(ctx, request)
	if err != nil && s.upload != nil {
		err = cmp.Or(s.upload.failure(), err)
	}
	return reply, err
}

// createObject has the default account make an object.
func (s *storageCall) createObject(request accountRequest) error {
	target, err := s.targetForNewObject()
	if err != nil {
		return err
	}
	return s.createObjectAt(s.clientFor(target), request, nil)
}

// createObjectAt records the new object before the caller has its id. summary is nil unless it is a batch's file.
func (s *storageCall) createObjectAt(client *accountClient, request accountRequest, summary *quota.FileSummary) error {
	reply, err := s.send(client, request)
	if err != nil {
		return err
	}
	text, err := reply.readJSON()
	if err != nil {
		return err
	}
	described := s.storage.Describe(s.access.Kind, text)
	if !isObjectID(described.ID) {
		return upstreamFailed("the reply of target %q has no id of a new %s", client.target.Name, s.access.Kind)
	}
	kind := quota.ObjectKind(s.access.Kind)
	object := node.CallerOf(s.ctx()).NewObject(kind, described.ID, s.options.request.Agent, client.target)
	var note objectNote
	if summary != nil {
		object.Summary, note.Deployment = summary, client.target.Upstream.Deployment
	}
	if err := s.gateway.node.Objects.Record(s.ctx(), describedAs(object, described, note)); err != nil {
		s.gateway.cfg.Logger.Warn("cannot record the owner of a new object, so nobody is told of it",
			"agent", client.agent, "target", client.target.Name, "id", described.ID, "error", err)
		return err
	}
	return s.reply(reply.Response, text)
}

// isObjectID reports whether an id from a provider can be stored, and can stand in a path.
func isObjectID(id string) bool {
	isOdd := func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }
	return strings.Trim(id, ".") != "" && len(id) <= quota.MaxObjectIDBytes && !strings.ContainsFunc(id, isOdd)
}

// describedAs completes an object with what its provider says of it, and with a note.
func describedAs(object quota.Object, described provider.Description, note objectNote) quota.Object {
	if described.Expires.After(time.Unix(0, 0)) {
		object.ExpiresAt = quota.Instant(described.Expires.Add(expiryMargin).UnixMilli())
	}
	note.Purpose = handler.Clip(described.Purpose)
	if note != (objectNote{}) {
		object.Note = encodeNote(note)
	}
	return object
}

// useObject serves a request for the object in the path.
func (s *storageCall) useObject() error {
	object, target, err := s.findObject(s.access.Kind, s.access.ID)
	if err != nil {
		return err
	}
	if s.access.Action == provider.Delete && object != nil {
		if err := s.settleBeforeDelete(object); err != nil {
			return err
		}
	}
	client, request := s.clientFor(target), s.callersRequest()
	if s.access.Action == provider.Download {
		request.header = s.caller.r.Header
	}
	reply, err := s.send(client, request)
	switch { // If either step fails, a later list makes the object expire.
	case s.access.Action != provider.Delete || object == nil:
	case err == nil:
		_ = s.gateway.node.Objects.Forget(s.ctx(), object.Owner, object.ID)
	case statusOf(err) == http.StatusNotFound:
		_ = s.markMissing(s.ctx(), *object, true)
	}
	if err != nil {
		return err
	}

	mayHaveFiles := s.access.Kind == provider.Batch && s.access.Action != provider.Download
	if !mayHaveFiles && s.access.Action != provider.Complete {
		return s.relay(reply, object)
	}
	text, err := reply.readJSON()
	if err == nil {
		text, err = s.present(s.ctx(), client, object, text)
	}
	if err != nil {
		return err
	}
	return s.reply(reply.Response, text)
}

// findObject returns the caller's object, and a target that reaches it. If Quorate has never seen the id, the object is
// nil, and the call goes on only at a target that lists its path under unmetered.
func (s *storageCall) findObject(kind provider.ObjectKind, id string) (*quota.Object, *quota.Target, error) {
	object, isForeign, err := s.gateway.node.Objects.Find(s.ctx(), s.owner(), id)
	switch {
	case err != nil:
		return nil, nil, err
	case isForeign || object != nil && object.Kind != quota.ObjectKind(kind):
		return nil, nil, s.noSuchObject(id)
	case object != nil:
		target, err := s.targetOf(object)
		return object, target, err
	}
	if kind == provider.Response && node.CallerOf(s.ctx()).Key.Role == fsm.RoleAdmin {
		offer, err := s.pickTarget() // The ledger may have forgotten the response, and an admin may read anybody's.
		return nil, offer.Target, err
	}
	offers, err := s.offersOnAccount("")
	offers = slices.DeleteFunc(offers, func(o quota.Offer) bool { return !s.isListedBy(o) })
	if err == nil && len(offers) == 0 {
		err = s.noSuchObject(id)
	}
	if err == nil {
		offers, err = s.keepToStores(offers)
	}
	if err != nil {
		return nil, nil, err
	}
	return nil, offers[0].Target, nil
}

// settleBeforeDelete refuses to delete the only record of what a job has cost, unless the job can be settled now.
func (s *storageCall) settleBeforeDelete(object *quota.Object) error {
	id := decodeNote[objectNote](object.Note).Job
	if id == "" {
		return nil
	}
	for polls := 0; ; polls++ {
		job, err := s.gateway.node.Jobs.Find(s.ctx(), id)
		switch {
		case job == nil:
			return err
		case polls == 2: // The first may have been under way before the job ended.
			return handler.Problemf(wire.WrongState, "%q cannot be deleted until the %s has ended and its cost is "+
				"settled; cancel that if it is still running, and try again", object.ID, job.Kind)
		}
		select {
		case <-s.gateway.poller.pollNow(job):
		case <-s.ctx().Done():
			return s.ctx().Err()
		}
	}
}
