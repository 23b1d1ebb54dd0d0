package mock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxAnthropicLines = 100_000
	maxAnthropicBatch = 256 << 20
)

var anthropicCustomID = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

var anthropicBatchRoutes = map[string]storeRoute{
	"POST /messages/batches":             {readAnthropicBatch, createAnthropicBatch},
	"GET /messages/batches":              {serve: listAnthropicBatches},
	"GET /messages/batches/{id}":         {serve: onBatch(getAnthropicBatch)},
	"GET /messages/batches/{id}/results": {serve: onBatch(downloadAnthropicResults)},
	"POST /messages/batches/{id}/cancel": {serve: onBatch(cancelAnthropicBatch)},
	"DELETE /messages/batches/{id}":      {serve: onBatch(deleteAnthropicBatch)},
}

// readAnthropicBatch reads the requests one at a time. As at Anthropic, most faults in a request's params show only in
// its result.
func readAnthropicBatch(c *storeCall) *refusal {
	decoder := json.NewDecoder(http.MaxBytesReader(c.writer.to, c.http.Body, maxAnthropicBatch))
	decoder.DisallowUnknownFields()
	if err := expectTokens(decoder, json.Delim('{'), "requests", json.Delim('[')); err != nil {
		return unreadable(err)
	}
	c.batch = &batchContent{bodies: &spool{}}
	seen := map[string]bool{}
	for decoder.More() {
		var request struct {
			CustomID string          `json:"custom_id"`
			Params   json.RawMessage `json:"params"`
		}
		if err := decoder.Decode(&request); err != nil {
			return unreadable(err)
		}
		params := gjson.GetManyBytes(request.Params, "model", "max_tokens", "messages")
		switch {
		case len(seen) == maxAnthropicLines:
			return badRequest("requests: List should have at most %d items", maxAnthropicLines)
		case !anthropicCustomID.MatchString(request.CustomID):
			return badRequest("requests.%d.custom_id: String should match pattern '%s'", len(seen), anthropicCustomID)
		case seen[request.CustomID]:
			return badRequest("requests.%d.custom_id: Each custom_id must be unique within a batch", len(seen))
		case !params[0].Exists() || !params[1].Exists() || !params[2].Exists():
			return badRequest("requests.%d.params: model, max_tokens and messages are required", len(seen))
		}
		seen[request.CustomID] = true
		c.batch.lines = append(c.batch.lines, batchLine{request.CustomID, c.batch.bodies.size, int64(len(request.Params))})
		if _, err := c.batch.bodies.Write(request.Params); err != nil {
			return &refusal{kind: ServerError, reason: err.Error()}
		}
	}
	if err := expectTokens(decoder, json.Delim(']'), json.Delim('}')); err != nil {
		return unreadable(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("The body goes on after its JSON object.")
	}
	if len(seen) == 0 {
		return badRequest("requests: List should have at least 1 item")
	}
	return nil
}

func expectTokens(decoder *json.Decoder, tokens ...json.Token) error {
	for _, want := range tokens {
		got, err := decoder.Token()
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("expected %v but found %v; a batch has only a list of requests", want, got)
		}
	}
	return nil
}

func createAnthropicBatch(c *storeCall) (object, *refusal) {
	if refused := c.checkCredit(); refused != nil {
		return nil, refused
	}
	return getAnthropicBatch(c, c.newBatch("msgbatch_", "/messages", *c.batch))
}

func anthropicResultLine(line batchLine, result lineResult) object {
	text := object{"type": result.outcome}
	switch result.outcome {
	case lineSucceeded:
		result.body["usage"].(object)["service_tier"] = "batch"
		text["message"] = result.body
	case lineErrored:
		text["error"] = result.body
	}
	return object{"custom_id": line.customID, "result": text}
}

// describeForAnthropic counts every request as processing until the whole batch has ended, as Anthropic does.
func (b *batch) describeForAnthropic(r *http.Request) object {
	counts := object{"processing": b.total, "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0}
	reply := object{
		"type": "message_batch", "id": b.id, "processing_status": "in_progress", "request_counts": counts,
		"created_at": textTime(b.created), "expires_at": textTime(b.created.Add(batchWindow)), "archived_at": nil,
		"cancel_initiated_at": textTime(b.cancelled), "ended_at": textTime(b.ended), "results_url": nil,
	}
	if !b.cancelled.IsZero() {
		reply["processing_status"] = "canceling"
	}
	if b.ending == "" {
		return reply
	}
	counts["processing"] = 0
	for name, count := range b.counts {
		counts[string(name)] = count
	}
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	reply["processing_status"] = "ended"
	reply["results_url"] = scheme + "://" + r.Host + "/v1/messages/batches/" + b.id + "/results"
	return reply
}

func listAnthropicBatches(c *storeCall) (object, *refusal) {
	describe := func(id string) object { return c.store.batches.byID[id].describeForAnthropic(c.http) }
	return anthropicPage(c.http.URL.Query(), c.store.batches.idsWhere(c.sees), describe)
}

func getAnthropicBatch(c *storeCall, b *batch) (object, *refusal) {
	return b.describeForAnthropic(c.http), nil
}

func downloadAnthropicResults(c *storeCall, b *batch) (object, *refusal) {
	if b.ending == "" {
		return nil, badRequest("The batch '%s' has no results yet, because it is still processing.", b.id)
	}
	c.download, c.downloadType = b.results, "application/x-jsonl"
	return nil, nil
}

func cancelAnthropicBatch(c *storeCall, b *batch) (object, *refusal) {
	if b.ending != "" {
		return nil, badRequest("The batch '%s' cannot be canceled, because it has ended.", b.id)
	}
	b.cancelled = cmp.Or(b.cancelled, time.Now())
	return getAnthropicBatch(c, b)
}

func deleteAnthropicBatch(c *storeCall, b *batch) (object, *refusal) {
	if b.ending == "" {
		return nil, badRequest("The batch '%s' cannot be deleted while it is processing. Cancel it first.", b.id)
	}
	c.store.batches.remove(b.id)
	return object{"type": "message_batch_deleted", "id": b.id}, nil
}
