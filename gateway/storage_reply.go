package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/quota"
)

// This file passes a provider's reply about a stored object on to the caller, and learns from it on the way.

// describedBytes is the start of a response in which its status is looked for.
const describedBytes = 16 << 10

// present returns a provider's JSON about an object as the caller is to have it. Before that, it gives the files that
// the JSON names to the object's owner. object is nil if it has none.
func (s *storageCall) present(
	ctx context.Context, client *accountClient, object *quota.Object, text string,
) (string, error) {
	if object != nil {
		described := s.storage.Describe(provider.ObjectKind(object.Kind), text)
		if err := client.recordFiles(ctx, object, described.Files); err != nil {
			return "", err
		}
		s.hurrySettle(object, described)
	}
	body := &jsonedit.Body{Text: text}
	s.storage.Relink(body, s.apiRoot())
	edited, _ := body.Open()
	relinked, err := io.ReadAll(edited)
	return string(relinked), err
}

// hurrySettle frees the hold of a job that the caller has seen end, without waiting for the leader's next poll.
func (s *storageCall) hurrySettle(object *quota.Object, described provider.Description) {
	var job *quota.Job
	if id := decodeNote[objectNote](object.Note).Job; id != "" && described.Ended {
		s.gateway.node.Reads.Stale(func(state *fsm.State) { job = state.Ledger.Job(id) })
	}
	if job != nil {
		s.gateway.poller.pollNow(job)
	}
}

// recordFiles gives the owner of a batch or an upload the files that it has brought about.
func (c *accountClient) recordFiles(ctx context.Context, maker *quota.Object, ids []string) error {
	objects := c.gateway.node.Objects
	for _, id := range ids {
		known, isForeign, err := objects.Find(ctx, maker.Owner, id)
		if err != nil {
			return err
		}
		if known != nil || isForeign || !isObjectID(id) {
			continue
		}
		text, err := c.retrieve(ctx, provider.File, id) // After any other error, the file is recorded without an expiry.
		if statusOf(err) == http.StatusNotFound {
			continue
		}
		file := quota.Object{
			ID: id, Kind: quota.FileObject, Owner: maker.Owner, Account: maker.Account, Format: maker.Format, Key: maker.Key,
		}
		note := objectNote{Job: decodeNote[objectNote](maker.Note).Job}
		file = describedAs(file, c.format.Describe(provider.File, text), note)
		if err := objects.Record(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

// apiRoot returns the address that the caller has put before the operation's path. A proxy's X-Forwarded headers are
// believed, since they affect only the reply to whoever sent them.
func (s *storageCall) apiRoot() string {
	r := s.caller.r
	forwarded := func(name string) string {
		first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-"+name), ",")
		return strings.TrimSpace(first)
	}
	scheme := "http://"
	if r.TLS != nil || forwarded("Proto") == "https" {
		scheme = "https://"
	}
	return scheme + cmp.Or(forwarded("Host"), r.Host) + strings.TrimSuffix(forwarded("Prefix"), "/") +
		strings.TrimSuffix(r.URL.Path, s.op.Path)
}

// reply answers with the provider's status and headers, and a body that is at hand.
func (s *storageCall) reply(head *http.Response, body string) error {
	held := &heldReply{status: head.StatusCode, header: head.Header}
	held.setPlainBody([]byte(body))
	_ = http.NewResponseController(s.caller.w).SetWriteDeadline(time.Now().Add(s.caller.timeout))
	_ = held.writeTo(s.caller.w)
	return nil
}

// relay passes a reply of any size on as it comes. object may be nil.
func (s *storageCall) relay(reply *accountReply, object *quota.Object) error {
	defer reply.Close()
	out := newReplyWriter(s.caller, &heldReply{status: reply.StatusCode, header: reply.Header}, false)
	out.stopTimer()
	out.release()
	var start []byte
	for buffer := make([]byte, plainBufferBytes); ; {
		n, err := reply.Read(buffer)
		if s.access.Kind == provider.Response {
			start = append(start, buffer[:min(n, describedBytes-len(start))]...)
		}
		hasEnded := errors.Is(err, io.EOF)
		if out.write(buffer[:n]) != nil || err != nil && !hasEnded {
			panic(http.ErrAbortHandler) // Only a broken connection tells the caller that the reply is incomplete.
		}
		if hasEnded {
			break
		}
	}
	if object != nil {
		s.hurrySettle(object, s.storage.Describe(s.access.Kind, string(start)))
	}
	return nil
}
