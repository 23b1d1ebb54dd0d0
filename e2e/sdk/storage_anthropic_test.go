package sdk

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

func (c customer) uploadToAnthropic(t *testing.T, content string) string {
	t.Helper()
	file, err := c.anthropic.Files.Upload(t.Context(), anthropic.FileUploadParams{
		File: anthropic.File(strings.NewReader(content), "notes.txt", "text/plain"),
	})
	check(t, err)
	return file.ID
}

func (c customer) anthropicFiles(t *testing.T, query anthropic.FileListParams) []string {
	t.Helper()
	pages := c.anthropic.Files.ListAutoPaging(t.Context(), query)
	return listAll(t, pages, func(f anthropic.FileMetadata) string { return f.ID })
}

func storedDocument(fileID string) object {
	return object{"type": "document", "source": object{"type": "file", "file_id": fileID}}
}

// askAboutFile sends a message with a stored document.
func (c customer) askAboutFile(t *testing.T, model, fileID string) (*anthropic.Message, error) {
	withDocument := option.WithJSONSet("messages.0.content.1", storedDocument(fileID))
	return c.anthropic.Messages.New(t.Context(), messageParams(model), withDocument)
}

func useAnthropicFiles(t *testing.T, c customer) int64 {
	ctx, files := t.Context(), c.anthropic.Files
	var ids []string
	for i := range 5 {
		ids = append(ids, c.uploadToAnthropic(t, fmt.Sprint("text ", i)))
	}
	first := must(files.GetMetadata(ctx, ids[0], anthropic.FileGetMetadataParams{}))
	equal(t, fmt.Sprintf("%s %s %d", first.Filename, first.MimeType, first.SizeBytes), "notes.txt text/plain 6")
	wantEqual(t, "the files", c.anthropicFiles(t, anthropic.FileListParams{Limit: anthropic.Int(2)}), reversed(ids))
	wantEqual(t, "one by its id", c.anthropicFiles(t, anthropic.FileListParams{IDs: ids[1:2]}), ids[1:2])

	// Older SDKs send the beta, and page by ids.
	var page []byte
	beta := option.WithHeader("Anthropic-Beta", "files-api-2025-04-14")
	check(t, c.anthropic.Get(ctx, "v1/files?limit=2&after_id="+ids[3], nil, &page, beta))
	equal(t, gjson.GetBytes(page, "[first_id,last_id,has_more]").Raw, fmt.Sprintf("[%q,%q,true]", ids[2], ids[1]))

	download := func() (*http.Response, error) { return files.Download(ctx, ids[1], anthropic.FileDownloadParams{}) }
	equal(t, statusOf(download()), http.StatusBadRequest) //nolint:bodyclose // An error has no body.
	check(t, c.atAnthropic.AllowDownload(ids[1]))
	equal(t, bodyOf(download()), "text 1")
	equal(t, must(c.askAboutFile(t, c.sonnet, ids[0])).Content[0].Text, said)

	equal(t, must(files.Delete(ctx, ids[0], anthropic.FileDeleteParams{})).ID, ids[0])
	equal(t, statusOf(files.GetMetadata(ctx, ids[0], anthropic.FileGetMetadataParams{})), http.StatusNotFound)
	equal(t, statusOf(c.askAboutFile(t, c.sonnet, ids[0])), http.StatusNotFound)
	wantEqual(t, "what is left", c.anthropicFiles(t, anthropic.FileListParams{}), reversed(ids[1:]))
	return sonnetCall
}

// messageBatch returns a batch with one request for each pair of a model and a prompt. Their custom ids are r0, r1 and
// so on.
func messageBatch(modelsAndPrompts ...string) (batch anthropic.MessageBatchNewParams) {
	for i := 0; i < len(modelsAndPrompts); i += 2 {
		question := anthropic.NewUserMessage(anthropic.NewTextBlock(modelsAndPrompts[i+1]))
		batch.Requests = append(batch.Requests, anthropic.MessageBatchNewParamsRequest{
			CustomID: fmt.Sprint("r", i/2),
			Params: anthropic.MessageBatchNewParamsRequestParams{
				Model: modelsAndPrompts[i], MaxTokens: 50, Messages: []anthropic.MessageParam{question},
			},
		})
	}
	return batch
}

func (c customer) submitToAnthropic(t *testing.T, modelsAndPrompts ...string) string {
	t.Helper()
	batch, err := c.anthropic.Messages.Batches.New(t.Context(), messageBatch(modelsAndPrompts...))
	check(t, err)
	return batch.ID
}

func (c customer) anthropicBatch(t *testing.T, id string) (*anthropic.MessageBatch, error) {
	return c.anthropic.Messages.Batches.Get(t.Context(), id, anthropic.MessageBatchGetParams{})
}

func (c customer) anthropicBatches(t *testing.T, query anthropic.MessageBatchListParams) []string {
	t.Helper()
	pages := c.anthropic.Messages.Batches.ListAutoPaging(t.Context(), query)
	return listAll(t, pages, func(b anthropic.MessageBatch) string {
		if b.ProcessingStatus == anthropic.MessageBatchProcessingStatusEnded {
			equal(t, b.ResultsURL, c.anthropicURL+"/v1/messages/batches/"+b.ID+"/results")
		}
		return b.ID
	})
}

// anthropicResults returns the result of each line of a batch.
func (c customer) anthropicResults(t *testing.T, id string) (string, error) {
	var all []string
	results := c.anthropic.Messages.Batches.ResultsStreaming(t.Context(), id, anthropic.MessageBatchResultsParams{})
	for results.Next() {
		line := results.Current()
		all = append(all, line.CustomID+":"+line.Result.Type)
		if line.Result.Type == "succeeded" {
			equal(t, line.Result.Message.Content[0].Text+string(line.Result.Message.Usage.ServiceTier), said+"batch")
		}
	}
	return strings.Join(all, " "), results.Err()
}

func useAnthropicBatches(t *testing.T, c customer) int64 {
	ctx, batches, account := t.Context(), c.anthropic.Messages.Batches, c.atAnthropic
	whole := c.submitToAnthropic(t, c.sonnet, prompt, c.sonnet, failingPrompt, c.opus, prompt)
	open := must(c.anthropicBatch(t, whole))
	equal(t, fmt.Sprint(open.ProcessingStatus, " ", open.RequestCounts.Processing, open.ResultsURL), "in_progress 3")
	equal(t, statusOf(c.anthropicResults(t, whole)), http.StatusBadRequest)
	equal(t, statusOf(batches.Delete(ctx, whole, anthropic.MessageBatchDeleteParams{}))/100, 4)
	check(t, account.EndBatch(whole))
	ended := must(c.anthropicBatch(t, whole))
	equal(t, ended.ResultsURL, c.anthropicURL+"/v1/messages/batches/"+whole+"/results")
	equal(t, [2]int64{ended.RequestCounts.Succeeded, ended.RequestCounts.Errored}, [2]int64{2, 1})
	equal(t, must(c.anthropicResults(t, whole)), "r2:succeeded r1:errored r0:succeeded")

	cancelled := c.submitToAnthropic(t, c.sonnet, prompt, c.sonnet, prompt)
	check(t, account.RunBatch(cancelled, 1))
	equal(t, must(batches.Cancel(ctx, cancelled, anthropic.MessageBatchCancelParams{})).ProcessingStatus, "canceling")
	check(t, account.EndBatch(cancelled))
	equal(t, must(c.anthropicResults(t, cancelled)), "r1:succeeded r0:canceled")

	expired := c.submitToAnthropic(t, c.opus, prompt)
	check(t, account.ExpireBatch(expired))
	equal(t, must(c.anthropicResults(t, expired)), "r0:expired")

	twice := messageBatch(c.sonnet, prompt, c.sonnet, prompt)
	twice.Requests[1].CustomID = "r0"
	equal(t, statusOf(batches.New(ctx, twice)), http.StatusBadRequest)

	query := anthropic.MessageBatchListParams{Limit: anthropic.Int(1)}
	wantEqual(t, "the batches", c.anthropicBatches(t, query), []string{expired, cancelled, whole})
	query.BeforeID = anthropic.String(whole)
	wantEqual(t, "the newer batches", c.anthropicBatches(t, query), []string{cancelled, expired})

	// Tidying up at once, without a look at the results, must not lose the bill.
	unread := c.submitToAnthropic(t, c.opus, prompt)
	check(t, account.EndBatch(unread))
	equal(t, must(batches.Delete(ctx, unread, anthropic.MessageBatchDeleteParams{})).ID, unread)
	equal(t, statusOf(c.anthropicBatch(t, unread)), http.StatusNotFound)
	return (2*sonnetCall + 2*opusCall) / 2
}
