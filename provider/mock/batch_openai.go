package mock

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxOpenAILines    = 50_000
	maxOpenAICustomID = 512
)

// openAIBatch is what only a batch of OpenAI's has.
type openAIBatch struct {
	endpoint, model                  string
	inputFile, outputFile, errorFile string
	outputLifetime                   time.Duration
	metadata                         any
	invalid                          object // why the input file failed validation, or nil
	failures                         spool  // the lines of the error file
}

var openAIBatchRoutes = map[string]storeRoute{
	"POST /batches": {
		jsonBody("input_file_id", "endpoint", "completion_window", "metadata", "output_expires_after"), createOpenAIBatch,
	},
	"GET /batches":              {serve: listOpenAIBatches},
	"GET /batches/{id}":         {serve: onBatch(getOpenAIBatch)},
	"POST /batches/{id}/cancel": {serve: onBatch(cancelOpenAIBatch)},
}

// createOpenAIBatch accepts a batch whatever its file holds, as OpenAI does. The reply says that it is being validated,
// and the next look at it shows whether it has failed.
func createOpenAIBatch(c *storeCall) (object, *refusal) {
	fileID, endpoint := c.body.Get("input_file_id").Str, c.body.Get("endpoint").Str
	path, hasVersion := strings.CutPrefix(endpoint, "/v1")
	input, expiry := c.store.files.byID[fileID], c.body.Get("output_expires_after")
	lifetime, refused := openAILifetime(expiry.Get("anchor").Str, expiry.Get("seconds").Raw)
	refused = cmp.Or(refused, c.checkCredit())
	switch {
	case refused != nil:
		return nil, refused
	case fileID == "":
		return nil, badRequest("Missing required parameter: 'input_file_id'.")
	case openAIEndpoints[path] == nil || !hasVersion && c.dialect != Azure:
		return nil, badRequest("Invalid value for 'endpoint': '%s'.", endpoint)
	case c.body.Get("completion_window").Str != "24h":
		return nil, badRequest("Invalid value for 'completion_window'. Supported values are: '24h'.")
	case input == nil:
		return nil, noSuch("file", fileID)
	case input.purpose != "batch":
		return nil, badRequest("The file '%s' was not uploaded with the purpose 'batch'.", fileID)
	}
	details := openAIBatch{
		endpoint: endpoint, inputFile: fileID, outputLifetime: lifetime, metadata: c.body.Get("metadata").Value(),
	}
	b := c.newBatch("batch_", path, details.validate(input.content, c.models))
	b.openAI = details
	reply := b.describeForOpenAI()
	reply["status"], reply["in_progress_at"], reply["model"] = "validating", nil, nil
	reply["request_counts"] = object{"total": 0, "completed": 0, "failed": 0}
	if details.invalid != nil {
		b.ending, b.ended = lineErrored, b.created
	}
	return reply, nil
}

// validate returns the requests in an input file, or sets o.invalid and returns none.
func (o *openAIBatch) validate(file *spool, models router) batchContent {
	content, seen := batchContent{bodies: file}, map[string]bool{}
	reader := bufio.NewReaderSize(file.reader(), 64<<10)
	for offset, number := int64(0), 1; offset < file.size; number++ {
		text, _ := reader.ReadBytes('\n') // a line that could not be read whole is not valid JSON
		if len(text) > 0 && len(bytes.TrimSpace(text)) == 0 {
			offset += int64(len(text))
			continue
		}
		code, message := o.checkLine(text, seen, models)
		if code != "" {
			o.invalid = object{"code": code, "message": message, "param": nil, "line": number}
			return batchContent{}
		}
		body := gjson.GetBytes(text, "body")
		customID := gjson.GetBytes(text, "custom_id").Str
		content.lines = append(content.lines, batchLine{customID, offset + int64(body.Index), int64(len(body.Raw))})
		seen[customID] = true
		offset += int64(len(text))
	}
	if len(content.lines) == 0 {
		o.invalid = object{"code": "empty_file", "message": "The input file is empty.", "param": nil, "line": nil}
	}
	return content
}

// checkLine returns the code and the text of what is wrong with a line. seen holds the earlier lines' custom ids.
func (o *openAIBatch) checkLine(text []byte, seen map[string]bool, models router) (code, message string) {
	line := gjson.ParseBytes(text)
	if !json.Valid(text) || !line.IsObject() {
		return "invalid_json_line", "This line is not parseable as valid JSON."
	}
	for _, name := range []string{"custom_id", "method", "url", "body.model"} {
		if line.Get(name).Str == "" {
			return "missing_required_parameter", fmt.Sprintf("Missing required parameter: '%s'.", name)
		}
	}
	customID, model := line.Get("custom_id").Str, line.Get("body.model").Str
	o.model = cmp.Or(o.model, model)
	switch {
	case line.Get("@keys.#").Int() != 4:
		return "unknown_parameter", "A line has only custom_id, method, url and body."
	case len(seen) == maxOpenAILines:
		return "too_many_tasks", fmt.Sprintf("A batch may have at most %d requests.", maxOpenAILines)
	case len(customID) > maxOpenAICustomID:
		return "string_above_max_length", fmt.Sprintf("custom_id may have at most %d characters.", maxOpenAICustomID)
	case seen[customID]:
		return "duplicate_custom_id", "The custom_id for this request is a duplicate of another request."
	case line.Get("method").Str != http.MethodPost:
		return "invalid_value", "Invalid value for 'method'. Supported values are: 'POST'."
	case line.Get("url").Str != o.endpoint:
		return "mismatched_endpoint", "The URL provided for this request does not match the batch endpoint."
	case model != o.model:
		return "mismatched_model", "The model for this request does not match the first request in the batch."
	case models.serving(model) == nil:
		return "model_not_found", fmt.Sprintf("The provided model '%s' is not supported by the Batch API.", model)
	}
	return "", ""
}

// openAIResultLine returns a line's result, and the file that it belongs in.
func (b *batch) openAIResultLine(line batchLine, result lineResult) (*spool, object) {
	id := b.account.newID()
	text := object{"id": "batch_req_" + id, "custom_id": line.customID, "response": nil, "error": nil}
	switch result.outcome {
	case lineCancelled:
		text["error"] = object{"code": "batch_cancelled", "message": "The batch was cancelled before this request ran."}
	case lineExpired:
		text["error"] = object{
			"code": "batch_expired", "message": "This request could not be executed before the completion window expired.",
		}
	default:
		text["response"] = object{"status_code": result.status, "request_id": "req_" + id, "body": result.body}
	}
	if result.outcome == lineSucceeded {
		return b.results, text
	}
	return &b.openAI.failures, text
}

// publishFiles stores the output file and the error file, unless they are empty.
func (b *batch) publishFiles() {
	publish := func(name string, content *spool) string {
		if content.size == 0 {
			return ""
		}
		return b.account.addOpenAIFile(b.id+name, "batch_output", b.openAI.outputLifetime, content).id
	}
	b.openAI.outputFile = publish("_output.jsonl", b.results)
	b.openAI.errorFile = publish("_error.jsonl", &b.openAI.failures)
}

func (b *batch) openAIStatus() string {
	if b.ending == "" && !b.cancelled.IsZero() {
		return "cancelling"
	}
	return map[outcome]string{
		"": "in_progress", lineSucceeded: "completed", lineErrored: "failed", lineCancelled: "cancelled",
		lineExpired: "expired",
	}[b.ending]
}

func (b *batch) describeForOpenAI() object {
	o, status := &b.openAI, b.openAIStatus()
	reply := object{
		"object": "batch", "id": b.id, "endpoint": o.endpoint, "model": orNull(o.model), "completion_window": "24h",
		"status": status, "errors": nil, "metadata": o.metadata,
		"input_file_id": o.inputFile, "output_file_id": orNull(o.outputFile), "error_file_id": orNull(o.errorFile),
		"created_at": b.created.Unix(), "in_progress_at": b.created.Unix(), "expires_at": b.created.Add(batchWindow).Unix(),
		"finalizing_at": nil, "completed_at": nil, "failed_at": nil, "expired_at": nil, "cancelled_at": nil,
		"cancelling_at": unixTime(b.cancelled),
		"request_counts": object{
			"total": b.total, "completed": b.counts[lineSucceeded],
			"failed": b.counts[lineErrored] + b.counts[lineExpired] + b.counts[lineCancelled],
		},
	}
	var used Bill // The totals show only when the batch has ended.
	if b.ending != "" {
		reply[status+"_at"], used = b.ended.Unix(), b.bill
	}
	reply["usage"] = object{
		"input_tokens": used.Input, "input_tokens_details": object{"cached_tokens": used.Cached},
		"output_tokens": used.Output, "output_tokens_details": object{"reasoning_tokens": used.Reasoning},
		"total_tokens": used.Input + used.Output,
	}
	switch b.ending {
	case lineSucceeded:
		reply["finalizing_at"] = b.ended.Unix()
	case lineErrored:
		reply["in_progress_at"], reply["errors"] = nil, object{"object": "list", "data": []object{o.invalid}}
	}
	return reply
}

func listOpenAIBatches(c *storeCall) (object, *refusal) {
	describe := func(id string) object { return c.store.batches.byID[id].describeForOpenAI() }
	return openAIPage(c.http.URL.Query(), c.store.batches.idsWhere(c.sees), defaultPageSize, openAIPageSize, describe)
}

func getOpenAIBatch(_ *storeCall, b *batch) (object, *refusal) { return b.describeForOpenAI(), nil }

func cancelOpenAIBatch(_ *storeCall, b *batch) (object, *refusal) {
	if b.ending != "" && b.ending != lineCancelled {
		return nil, badRequest("Cannot cancel a batch with status '%s'.", b.openAIStatus())
	}
	b.cancelled = cmp.Or(b.cancelled, time.Now())
	return b.describeForOpenAI(), nil
}
