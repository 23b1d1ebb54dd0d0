package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// A list has the caller's own objects on all accounts. The ledger says which they are and in what order, and their
// providers say what has become of each.

const (
	// maxPage bounds the objects of one page, whatever limit the caller asks for.
	maxPage = 100
	// listWorkers bounds the requests that one list has under way at providers.
	listWorkers = 4
	// maxEmptyPages bounds the pages that one list goes through if their providers lack every object.
	maxEmptyPages = 20
	// missingLife is how long an object that would never expire keeps its owner once its provider lacks it. That may be
	// only because a node has had the wrong key.
	missingLife = 30 * quota.Day
)

func (s *storageCall) list() error {
	page, err := s.storage.ReadPage(s.access.Kind, s.caller.r.URL.Query())
	if err != nil {
		return handler.Problemf(wire.Invalid, "%v", err)
	}
	if _, err := s.offersOnAccount(""); err != nil { // The agent is paused, or the policy does not admit it.
		return err
	}
	var texts []string
	hasMore, cursor, limit := true, cmp.Or(page.After, page.Before), page.Limit
	for empty := 0; len(texts) == 0 && hasMore; empty++ { // An SDK takes an empty page for the end.
		if empty == maxEmptyPages {
			return upstreamFailed("the providers lack all of the next objects of this list; check their keys")
		}
		var objects []quota.Object
		objects, hasMore, err = s.findPage(page, cursor)
		if err == nil {
			texts, err = s.describeAll(objects)
		}
		if err != nil {
			return err
		}
		if hasMore {
			cursor, page.Limit = objects[len(objects)-1].ID, maxPage
		}
	}
	if len(texts) > limit {
		texts, hasMore = texts[:limit], true
	}
	if page.Before != "" {
		slices.Reverse(texts)
	}
	head := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	return s.reply(head, string(s.storage.WritePage(texts, hasMore)))
}

// findPage returns the objects of a page, nearest to its cursor first. It leaves out those on accounts that the policy
// no longer reaches.
func (s *storageCall) findPage(page provider.Page, cursor string) (objects []quota.Object, hasMore bool, err error) {
	query := quota.ObjectQuery{
		Owner: s.owner(), Kind: quota.ObjectKind(s.access.Kind), Format: s.storage.Name(), Limit: 10 * maxPage,
		After: cursor, OldestFirst: page.OldestFirst != (page.Before != ""),
	}
	isUnwanted := func(o quota.Object) bool {
		return page.Purpose != "" && page.Purpose != decodeNote[objectNote](o.Note).Purpose ||
			len(page.IDs) > 0 && !slices.Contains(page.IDs, o.ID) || s.firstTargetOf(o.Account) == nil
	}
	limit := min(page.Limit, maxPage)
	for more := true; more && len(objects) <= limit; {
		var next []quota.Object
		next, more, err = s.gateway.node.Objects.List(s.ctx(), query)
		if refusal, refused := errors.AsType[*quota.Refusal](err); refused && refusal.Code == quota.NotFound {
			// A program that deletes each object as it goes has deleted its cursor, and wants what is left.
			objects, query.After, more = nil, "", query.After != ""
			continue
		}
		if err != nil || len(next) == 0 {
			break
		}
		query.After = next[len(next)-1].ID
		objects = append(objects, slices.DeleteFunc(next, isUnwanted)...)
	}
	return objects[:min(len(objects), limit)], len(objects) > limit, err
}

func (s *storageCall) firstTargetOf(account quota.Account) (target *quota.Target) {
	s.gateway.node.Reads.Stale(func(state *fsm.State) { target = state.Ledger.TargetOf(account, s.format()) })
	return target
}

// describeAll returns the JSON of each object that its provider still has. An account's own
// first page usually has them all, so only the others are asked for one by one.
func (s *storageCall) describeAll(objects []quota.Object) ([]string, error) {
	// The call's own context counts memory in a way that is not safe for concurrent use.
	ctx, cancel := context.WithCancel(node.WithCaller(context.Background(), node.CallerOf(s.ctx())))
	defer cancel()
	defer context.AfterFunc(s.ctx(), cancel)()

	clients, listed := map[quota.Account]*accountClient{}, map[quota.Account]map[string]string{}
	for _, object := range objects {
		if target := s.firstTargetOf(object.Account); target != nil && clients[object.Account] == nil {
			clients[object.Account], listed[object.Account] = s.clientFor(target), map[string]string{}
			newest, _, _ := clients[object.Account].list(ctx, s.access.Kind, "") // An error will come again below.
			for _, text := range newest {
				listed[object.Account][s.storage.Describe(s.access.Kind, text).ID] = text
			}
		}
	}
	texts := make([]string, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listWorkers)
	for i, object := range objects {
		if client := clients[object.Account]; client != nil {
			group.Go(func() (err error) {
				texts[i], err = s.describe(ctx, client, &object, listed[object.Account][object.ID])
				return err
			})
		}
	}
	err := group.Wait()
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" }), err
}

// describe returns the JSON of an object, or "" if it is gone. text is what a list has said of it, and may be empty.
func (s *storageCall) describe(
	ctx context.Context, client *accountClient, object *quota.Object, text string,
) (_ string, err error) {
	if text == "" {
		text, err = client.retrieve(ctx, s.access.Kind, object.ID)
	}
	isMissing := statusOf(err) == http.StatusNotFound
	if err == nil || isMissing {
		err = s.markMissing(ctx, *object, isMissing)
	}
	if err != nil || isMissing {
		return "", err
	}
	return s.present(ctx, client, object, text)
}

// markMissing makes an object that its provider lacks expire, and undoes that if the provider has it again.
func (s *storageCall) markMissing(ctx context.Context, object quota.Object, isMissing bool) error {
	note := decodeNote[objectNote](object.Note)
	if note.Missing == isMissing || isMissing && object.ExpiresAt != 0 {
		return nil
	}
	note.Missing = isMissing
	object.Note, object.ExpiresAt = encodeNote(note), 0
	if isMissing {
		s.gateway.node.Reads.Stale(func(state *fsm.State) { object.ExpiresAt = state.Ledger.Now().Add(missingLife) })
	}
	return s.gateway.node.Objects.Record(ctx, object)
}
