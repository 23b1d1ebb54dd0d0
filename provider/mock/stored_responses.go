package mock

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// maxResponseBytes bounds the requests of an account's stored responses. Beyond it, the oldest are forgotten.
const maxResponseBytes = 64 << 20

// A storedResponse is a reply of the Responses API that OpenAI keeps, as it does unless `store` is false.
//
// One in the background that is not streamed stays open until a test calls EndResponse or FailResponse, or its caller
// cancels it. One that is streamed runs at its script's pace, and is finished and billed even if its caller leaves.
type storedResponse struct {
	completion
	open    *activeCall // nil once it has ended
	stopped string      // "cancelled" or "failed", if it did not run to its end
	deleted bool
}

var responseRoutes = map[string]storeRoute{
	"GET /responses/{id}":             {serve: onResponse(getResponse)},
	"DELETE /responses/{id}":          {serve: onResponse(deleteResponse)},
	"POST /responses/{id}/cancel":     {serve: onResponse(cancelResponse)},
	"GET /responses/{id}/input_items": {serve: onResponse(listInputItems)},
}

// OpenResponses returns the ids of the background responses that have not ended, oldest first.
func (a *Account) OpenResponses() []string {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	return a.store.responses.idsWhere(func(r *storedResponse) bool { return r.open != nil })
}

// EndResponse finishes a background response, and bills it.
func (a *Account) EndResponse(id string) error { return a.endResponse(id, "") }

// FailResponse ends a background response with a server's error, at no cost.
func (a *Account) FailResponse(id string) error { return a.endResponse(id, "failed") }

func (a *Account) endResponse(id, stopped string) error {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	r := a.store.responses.byID[id]
	if r == nil || r.open == nil {
		return fmt.Errorf("mock: the account has no open response %q", id)
	}
	r.end(&a.store, stopped)
	return nil
}

// end bills the response. One that is cancelled has written half of its output.
func (r *storedResponse) end(s *store, stopped string) {
	switch stopped {
	case "cancelled":
		r.Call = r.upTo(r.Output / 2)
	case "failed":
		r.Call, r.open.call = Call{}, Call{}
	default:
		r.open.beginReply()
		s.extendConversation(r.completion)
	}
	r.open.end(r.Output, stopped == "cancelled")
	r.open, r.stopped = nil, stopped
}

func (q parsedRequest) isResponse() bool { return q.endpoint == openAIEndpoints["/responses"] }

func (q parsedRequest) inBackground() bool { return q.isResponse() && q.body.Get("background").Bool() }

func (q parsedRequest) conversationID() string {
	return firstSet(q.body, "conversation.id", "conversation").Str
}

// withStoredInput checks the stored objects that a request names, and adds its conversation to its input. A greedy
// model takes a conversation to be as long as it can be. The caller holds the store's mutex.
func (s *store) withStoredInput(q parsedRequest) (parsedRequest, *refusal) {
	refused := s.checkFiles(q.body, 0)
	if refused != nil || !q.isResponse() {
		return q, refused
	}
	id, previous := q.conversationID(), s.responses.byID[q.previous]
	v := s.conversations.byID[id]
	switch {
	case id != "" && q.previous != "":
		return q, badRequest("Mutually exclusive parameters: 'previous_response_id' and 'conversation'.")
	case previous != nil && previous.deleted:
		refused = badRequest("Previous response with id '%s' not found.", q.previous)
		refused.code = "previous_response_not_found"
	case v != nil:
		q.input += v.tokens()
		q.storedFiles++
	case strings.Contains(id, storedMark):
		refused = noSuch("conversation", id)
	}
	return q, refused
}

// resolveStored is withStoredInput for a live call.
func (x *exchange) resolveStored(q parsedRequest) (parsedRequest, *refusal) {
	s := &x.provider.config.Account.store
	s.mu.Lock()
	defer s.mu.Unlock()
	x.background = q.inBackground()
	return s.withStoredInput(q)
}

// keepResponse stores the response to a call that was admitted. One in the background is kept even if `store` is
// false, since its caller has to fetch it.
func (x *exchange) keepResponse(active *activeCall, c completion) {
	unwanted := c.request.body.Get("store").Type == gjson.False && !x.background
	if active.refusal != nil || !c.request.isResponse() || unwanted {
		return
	}
	s := &x.provider.config.Account.store
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &storedResponse{completion: c}
	if x.background && !c.Stream {
		r.open, x.call = active, nil // Its bill comes later, and so is not in the Exchange.
	} else {
		s.extendConversation(c)
	}
	s.responseBytes += len(c.request.body.Raw)
	for len(s.responses.ids) == maxStored || len(s.responses.ids) > 0 && s.responseBytes > maxResponseBytes {
		s.responseBytes -= len(s.responses.removeOldest().request.body.Raw)
	}
	s.responses.add("resp_"+c.id, r)
}

// replyQueued answers a background call that is not streamed.
func (x *exchange) replyQueued(active *activeCall, c completion) {
	if x.script.Cut {
		x.dropConnection()
	}
	reply := responseBegun(c)
	reply["status"], x.whole = "queued", true
	x.reply(Response{http.StatusOK, x.dialect.header(jsonType, time.Now(), active.atArrival), encode(reply)})
}

// withStoredFields adds what a response says about how it is kept.
func withStoredFields(c completion, reply object) object {
	if c.request.body.Get("background").Bool() {
		reply["background"] = true
	}
	if id := c.request.conversationID(); id != "" {
		reply["conversation"] = object{"id": id}
	}
	return reply
}

func (s *store) extendConversation(c completion) {
	v := s.conversations.byID[c.request.conversationID()]
	if v == nil {
		return
	}
	addItems(&v.items, c.request.body.Get("input"), c.id)
	addItems(&v.items, gjson.GetBytes(encode(responseReply(c)), "output"), c.id+"_output")
}

func onResponse(serve func(*storeCall, *storedResponse) (object, *refusal)) func(*storeCall) (object, *refusal) {
	return func(c *storeCall) (object, *refusal) {
		r := c.store.responses.byID[c.id()]
		if r == nil || r.deleted {
			return nil, noSuch("response", c.id())
		}
		return serve(c, r)
	}
}

func (r *storedResponse) describe() object {
	if r.open != nil {
		return responseBegun(r.completion)
	}
	reply := responseReply(r.completion)
	if r.stopped != "" {
		reply["status"], reply["output"], reply["incomplete_details"] = r.stopped, []object{}, nil
	}
	if r.stopped == "failed" {
		reply["usage"], reply["error"] = nil, object{"code": "server_error", "message": openAIErrors[ServerError].message}
	}
	return reply
}

func getResponse(c *storeCall, r *storedResponse) (object, *refusal) {
	query := c.http.URL.Query()
	if query.Get("stream") != "true" {
		return r.describe(), nil
	}
	after, err := strconv.Atoi(cmp.Or(query.Get("starting_after"), "-1"))
	if err != nil || !r.Stream || !r.request.inBackground() {
		return nil, badRequest("Only a response that was created with background and stream can be streamed again.")
	}
	c.download, c.downloadType = &spool{}, responseEncoder.streamType()
	for i, f := range responseStream(r.completion) {
		if i <= after {
			continue
		}
		if _, err := c.download.Write([]byte(f.text)); err != nil {
			return nil, &refusal{kind: ServerError, reason: err.Error()}
		}
	}
	return nil, nil
}

// deleteResponse leaves an open response running, so a test can still end it and see it billed.
func deleteResponse(c *storeCall, r *storedResponse) (object, *refusal) {
	r.deleted = true
	return object{"object": "response.deleted", "id": c.id(), "deleted": true}, nil
}

func cancelResponse(c *storeCall, r *storedResponse) (object, *refusal) {
	if !r.request.inBackground() {
		return nil, badRequest("Only a response that was created with background can be cancelled.")
	}
	if r.open != nil {
		r.end(c.store, "cancelled")
	}
	return r.describe(), nil
}

func listInputItems(c *storeCall, r *storedResponse) (object, *refusal) {
	var items table[object]
	addItems(&items, r.request.body.Get("input"), r.id)
	return openAIPage(c.http.URL.Query(), items.ids, defaultPageSize, openAIPageSize, items.get)
}
