package openai

import (
	"encoding/json"
	"errors"
	"fmt"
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

	{Method: "POST", Pattern: "uploads", Kind: provider.Upload, Action: provider.Create},
	{Method: "POST", Pattern: "uploads/{id}/parts", Kind: provider.Upload, Action: provider.Append},
	{Method: "POST", Pattern: "uploads/{id}/complete", Kind: provider.Upload, Action: provider.Complete},
	{Method: "POST", Pattern: "uploads/{id}/cancel", Kind: provider.Upload, Action: provider.Cancel},

	{Method: "POST", Pattern: "batches", Kind: provider.Batch, Action: provider.Create},
	{Method: "GET", Pattern: "batches", Kind: provider.Batch, Action: provider.Enumerate},
	{Method: "GET", Pattern: "batches/{id}", Kind: provider.Batch, Action: provider.Retrieve},
	{Method: "POST", Pattern: "batches/{id}/cancel", Kind: provider.Batch, Action: provider.Cancel},

	{Method: "POST", Pattern: "conversations", Kind: provider.Conversation, Action: provider.Create},
	{Method: "GET", Pattern: "conversations/{id}", Kind: provider.Conversation, Action: provider.Retrieve},
	{Method: "POST", Pattern: "conversations/{id}", Kind: provider.Conversation, Action: provider.Use},
	{Method: "DELETE", Pattern: "conversations/{id}", Kind: provider.Conversation, Action: provider.Delete},
	{Method: "GET", Pattern: "conversations/{id}/items", Kind: provider.Conversation, Action: provider.Use},
	{Method: "POST", Pattern: "conversations/{id}/items", Kind: provider.Conversation, Action: provider.Use},
	{Method: "GET", Pattern: "conversations/{id}/items/*", Kind: provider.Conversation, Action: provider.Use},
	{Method: "DELETE", Pattern: "conversations/{id}/items/*", Kind: provider.Conversation, Action: provider.Use},

	{Method: "GET", Pattern: "responses/{id}", Kind: provider.Response, Action: provider.Retrieve},
	{Method: "DELETE", Pattern: "responses/{id}", Kind: provider.Response, Action: provider.Delete},
	{Method: "POST", Pattern: "responses/{id}/cancel", Kind: provider.Response, Action: provider.Cancel},
	{Method: "GET", Pattern: "responses/{id}/input_items", Kind: provider.Response, Action: provider.Use},
}

// Paths implements [provider.Storage].
func (Format) Paths() provider.StoragePaths { return storagePaths }

// StorageHeader implements [provider.Storage].
func (Format) StorageHeader(http.Header) http.Header { return http.Header{} }

// endedStatuses are those of a batch or a response that will do no more.
var endedStatuses = []string{"completed", "incomplete", "failed", "expired", "cancelled"}

// Describe implements [provider.Storage].
func (Format) Describe(kind provider.ObjectKind, object string) provider.Description {
	root := gjson.Parse(object)
	timeAt := func(name string) (at time.Time) {
		if seconds := provider.Positive(root.Get(name), 1<<36); seconds > 0 {
			at = time.Unix(seconds, 0)
		}
		return at
	}
	d := provider.Description{
		ID: root.Get("id").Str, Created: timeAt("created_at"), Purpose: root.Get("purpose").Str,
		Ended: slices.Contains(endedStatuses, root.Get("status").Str), InputFile: root.Get("input_file_id").Str,
		Requests: root.Get("request_counts.total").Int(), Succeeded: root.Get("request_counts.completed").Int(),
	}
	if kind != provider.Batch { // A batch stops at that time, but stays.
		d.Expires = timeAt("expires_at")
	}
	for _, path := range []string{"output_file_id", "error_file_id", "file.id"} {
		if id := root.Get(path).Str; id != "" {
			d.Files = append(d.Files, id)
		}
	}
	if id := root.Get("output_file_id").Str; id != "" {
		d.Results = provider.Access{Kind: provider.File, Action: provider.Download, ID: id}
	}
	return d
}

// Relink implements [provider.Storage]. No object has an address.
func (Format) Relink(*jsonedit.Body, string) {}

// ReadPage implements [provider.Storage].
func (Format) ReadPage(kind provider.ObjectKind, query url.Values) (provider.Page, error) {
	usual := 20
	if kind == provider.File {
		usual = 10_000
	}
	limit, err := provider.PageLimit(query, usual)
	order := query.Get("order")
	if order != "" && order != "asc" && order != "desc" {
		err = errors.New("order must be asc or desc")
	}
	page := provider.Page{After: query.Get("after"), Limit: limit, OldestFirst: order == "asc"}
	page.Purpose = query.Get("purpose")
	return page, err
}

// PageQuery implements [provider.Storage].
func (Format) PageQuery(after string, limit int) url.Values {
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	if after != "" {
		query.Set("after", after)
	}
	return query
}

// WritePage implements [provider.Storage].
func (Format) WritePage(objects []string, hasMore bool) []byte {
	members := provider.PageMembers(objects, hasMore)
	members["object"] = "list"
	page, _ := json.Marshal(members) // The objects are valid JSON.
	return page
}

// BatchLayout implements [provider.Storage]. The limit is Azure's, which is twice OpenAI's.
func (Format) BatchLayout() provider.BatchLayout {
	return provider.BatchLayout{
		FileMember: "input_file_id", FilePurpose: "batch", Separator: "\n", Close: "\n", MaxRequests: 100_000,
	}
}

// SplitBatch implements [provider.Storage].
func (Format) SplitBatch(batch io.Reader, maxLineBytes int) iter.Seq2[[]byte, error] {
	return provider.JSONLines(batch, maxLineBytes)
}

// ParseLine implements [provider.Storage]. Azure leaves the version out of a line's url.
func (f Format) ParseLine(line []byte) (provider.BatchLine, error) {
	members, err := provider.UniqueMembers(line, "custom_id", "url", "body")
	if err != nil {
		return provider.BatchLine{}, err
	}
	address := members["url"].Str
	op := provider.FindOperation(f, posts, http.MethodPost, strings.TrimPrefix(strings.TrimPrefix(address, "/"), "v1/"))
	if op.Kind != provider.Metered {
		return provider.BatchLine{}, fmt.Errorf("its url is %.64q, which is not a path that the gateway meters", address)
	}
	return provider.NewBatchLine(op, line, members, "body")
}

// ReadResult implements [provider.Storage].
func (Format) ReadResult(line []byte) provider.BatchResult {
	members := gjson.GetManyBytes(line, "custom_id", "response.status_code", "response.body")
	result := provider.BatchResult{CustomID: members[0].Str}
	if members[1].Int()/100 == 2 {
		result.Reply = members[2].Raw
	}
	return result
}
