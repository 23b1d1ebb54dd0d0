package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
)

var _ provider.Storage = Format{}

var storagePaths = provider.StoragePaths{
	{Method: "POST", Pattern: "files", Kind: provider.File, Action: provider.Create},
	{Method: "GET", Pattern: "files", Kind: provider.File, Action: provider.Enumerate},
	{Method: "GET", Pattern: "files/{id}", Kind: provider.File, Action: provider.Retrieve},
	{Method: "DELETE", Pattern: "files/{id}", Kind: provider.File, Action: provider.Delete},
	{Method: "GET", Pattern: "files/{id}/content", Kind: provider.File, Action: provider.Download},

	{Method: "POST", Pattern: "messages/batches", Kind: provider.Batch, Action: provider.Create},
	{Method: "GET", Pattern: "messages/batches", Kind: provider.Batch, Action: provider.Enumerate},
	{Method: "GET", Pattern: "messages/batches/{id}", Kind: provider.Batch, Action: provider.Retrieve},
	{Method: "DELETE", Pattern: "messages/batches/{id}", Kind: provider.Batch, Action: provider.Delete},
	{Method: "POST", Pattern: "messages/batches/{id}/cancel", Kind: provider.Batch, Action: provider.Cancel},
	{Method: "GET", Pattern: "messages/batches/{id}/results", Kind: provider.Batch, Action: provider.Download},
}

// Paths implements [provider.Storage].
func (Format) Paths() provider.StoragePaths { return storagePaths }

// StorageHeader implements [provider.Storage].
func (Format) StorageHeader(caller http.Header) http.Header {
	const workspace = "Anthropic-Workspace-Id"
	header := http.Header{"Anthropic-Version": {"2023-06-01"}}
	if id := caller.Get(workspace); id != "" {
		header.Set(workspace, id)
	}
	return header
}

// Describe implements [provider.Storage].
func (Format) Describe(kind provider.ObjectKind, object string) provider.Description {
	root := gjson.Parse(object)
	d := provider.Description{ID: root.Get("id").Str, Ended: root.Get("processing_status").Str == "ended"}
	d.Created, _ = time.Parse(time.RFC3339, root.Get("created_at").Str)
	if kind != provider.Batch { // A batch stops at that time, but stays.
		d.Expires, _ = time.Parse(time.RFC3339, root.Get("expires_at").Str)
		return d
	}
	for count := range root.Get("request_counts").Values() {
		d.Requests += count.Int()
	}
	d.Succeeded = root.Get("request_counts.succeeded").Int()
	if d.Ended {
		d.Results = provider.Access{Kind: provider.Batch, Action: provider.Download, ID: d.ID}
	}
	return d
}

// Relink implements [provider.Storage]. The SDKs follow results_url, and send their key there.
func (Format) Relink(object *jsonedit.Body, root string) {
	if link := gjson.Get(object.Text, "results_url"); link.Type == gjson.String {
		id := url.PathEscape(gjson.Get(object.Text, "id").Str)
		_, path := storagePaths.Of(provider.Access{Kind: provider.Batch, Action: provider.Download, ID: id})
		object.Replace(link, jsonedit.Quote(root+path))
	}
}

// pagePrefix begins the cursor with which newer SDKs go through a list of files. An id follows it.
const pagePrefix = "page_"

// ReadPage implements [provider.Storage].
func (Format) ReadPage(_ provider.ObjectKind, query url.Values) (provider.Page, error) {
	page := provider.Page{
		After:  cmp.Or(query.Get("after_id"), strings.TrimPrefix(query.Get("page"), pagePrefix)),
		Before: query.Get("before_id"), IDs: slices.Concat(query["ids"], query["ids[]"]),
	}
	var err error
	page.Limit, err = provider.PageLimit(query, max(20, len(page.IDs)))
	switch {
	case page.After != "" && page.Before != "":
		err = errors.New("after_id and before_id are both given; give one")
	case query.Has("scope_id"):
		err = errors.New("scope_id is not supported: the gateway lists only the files that were uploaded through it")
	}
	return page, err
}

// PageQuery implements [provider.Storage].
func (Format) PageQuery(after string, limit int) url.Values {
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	if after != "" {
		query.Set("after_id", after)
	}
	return query
}

// WritePage implements [provider.Storage]. The page has the cursors of both older and newer SDKs.
func (Format) WritePage(objects []string, hasMore bool) []byte {
	members := provider.PageMembers(objects, hasMore)
	members["next_page"] = nil
	if last, ok := members["last_id"].(string); ok && hasMore {
		members["next_page"] = pagePrefix + last
	}
	page, _ := json.Marshal(members) // The objects are valid JSON.
	return page
}

// BatchLayout implements [provider.Storage].
func (Format) BatchLayout() provider.BatchLayout {
	return provider.BatchLayout{Open: `{"requests":[`, Separator: ",", Close: "]}", MaxRequests: 100_000}
}

var errNotABatch = errors.New(`the body must be a JSON object whose only member is the list "requests"`)

// SplitBatch implements [provider.Storage].
func (Format) SplitBatch(batch io.Reader, maxLineBytes int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		// The decoder buffers a whole value, so it may read only a line's worth, and its comma, beyond the last one.
		const slack = 4096
		source := &io.LimitedReader{R: batch, N: slack}
		decoder := json.NewDecoder(source)
		expect := func(tokens ...json.Token) bool {
			return !slices.ContainsFunc(tokens, func(wanted json.Token) bool {
				token, _ := decoder.Token()
				return token != wanted
			})
		}
		if !expect(json.Delim('{'), "requests", json.Delim('[')) {
			yield(nil, errNotABatch)
			return
		}
		var line json.RawMessage
		for source.N = int64(maxLineBytes) + slack; decoder.More(); source.N = int64(maxLineBytes) + slack {
			err := decoder.Decode(&line)
			if len(line) > maxLineBytes || err != nil && source.N == 0 {
				err = provider.ErrLongLine
			}
			if !yield(line, err) || err != nil {
				return
			}
		}
		isClosed := expect(json.Delim(']'), json.Delim('}'))
		if _, err := decoder.Token(); !isClosed || !errors.Is(err, io.EOF) {
			yield(nil, errNotABatch)
		}
	}
}

// ParseLine implements [provider.Storage].
func (f Format) ParseLine(line []byte) (provider.BatchLine, error) {
	members, err := provider.UniqueMembers(line, "custom_id", "params")
	if err != nil {
		return provider.BatchLine{}, err
	}
	return provider.NewBatchLine(provider.FindOperation(f, posts, http.MethodPost, "messages"), line, members, "params")
}

// ReadResult implements [provider.Storage]. Only a request that has succeeded has a message.
func (Format) ReadResult(line []byte) provider.BatchResult {
	members := gjson.GetManyBytes(line, "custom_id", "result.message")
	result := provider.BatchResult{CustomID: members[0].Str}
	if members[1].IsObject() {
		result.Reply = members[1].Raw
	}
	return result
}
