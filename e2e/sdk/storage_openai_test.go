package sdk

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/conversations"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"
)

func textFile(name, content string) io.Reader {
	return openai.File(strings.NewReader(content), name, "text/plain")
}

func (c customer) uploadToOpenAI(t *testing.T, name, content string, purpose openai.FilePurpose) *openai.FileObject {
	t.Helper()
	file, err := c.openAI.Files.New(t.Context(), openai.FileNewParams{File: textFile(name, content), Purpose: purpose})
	check(t, err)
	return file
}

func (c customer) openAIFiles(t *testing.T, query openai.FileListParams) []string {
	t.Helper()
	return listAll(t, c.openAI.Files.ListAutoPaging(t.Context(), query), func(f openai.FileObject) string { return f.ID })
}

func (c customer) openAIContent(t *testing.T, fileID string) string {
	return bodyOf(c.openAI.Files.Content(t.Context(), fileID))
}

// aboutFile returns a request for a response that reads a stored file.
func aboutFile(model, fileID string) responses.ResponseNewParams {
	file := responses.ResponseInputContentUnionParam{
		OfInputFile: &responses.ResponseInputFileParam{FileID: openai.String(fileID)},
	}
	message := responses.ResponseInputItemParamOfMessage(responses.ResponseInputMessageContentListParam{file}, "user")
	params := responseParams(model)
	params.Input = responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{message}}
	return params
}

func useOpenAIFiles(t *testing.T, c customer) int64 {
	ctx, files := t.Context(), c.openAI.Files
	var ids []string
	for i := range 4 {
		ids = append(ids, c.uploadToOpenAI(t, "notes é.txt", fmt.Sprint("text\r\n--", i), openai.FilePurposeUserData).ID)
	}
	image := must(files.New(ctx, openai.FileNewParams{
		File: openai.File(strings.NewReader("\x89PNG\x00"), "a.png", "image/png"), Purpose: openai.FilePurposeVision,
		ExpiresAfter: openai.FileNewParamsExpiresAfter{Seconds: 7200},
	}))
	equal(t, image.ExpiresAt-image.CreatedAt, 7200)
	ids = append(ids, image.ID)

	first := must(files.Get(ctx, ids[0]))
	equal(t, fmt.Sprintf("%s %s %d", first.Filename, first.Purpose, first.Bytes), "notes é.txt user_data 9")
	equal(t, c.openAIContent(t, ids[1]), "text\r\n--1")
	two := openai.Int(2)
	wantEqual(t, "the files", c.openAIFiles(t, openai.FileListParams{Limit: two}), reversed(ids))
	wantEqual(t, "oldest first", c.openAIFiles(t, openai.FileListParams{Limit: two, Order: "asc"}), ids)
	wantEqual(t, "the images", c.openAIFiles(t, openai.FileListParams{Purpose: openai.String("vision")}), ids[4:])
	equal(t, must(c.openAI.Responses.New(ctx, aboutFile(c.gpt, ids[0]))).OutputText(), said)

	equal(t, must(files.Delete(ctx, ids[0])).Deleted, true)
	equal(t, statusOf(files.Get(ctx, ids[0])), http.StatusNotFound)
	equal(t, statusOf(files.Delete(ctx, ids[0])), http.StatusNotFound)
	equal(t, statusOf(c.openAI.Responses.New(ctx, aboutFile(c.gpt, ids[0]))), http.StatusNotFound)
	wantEqual(t, "what is left", c.openAIFiles(t, openai.FileListParams{}), reversed(ids[1:]))
	equal(t, statusOf(files.New(ctx, openai.FileNewParams{File: strings.NewReader("a"), Purpose: "fun"})), 400)
	return gptCall
}

func (c customer) beginUpload(t *testing.T, size int) string {
	return must(c.openAI.Uploads.New(t.Context(), openai.UploadNewParams{
		Bytes: int64(size), Filename: "large.txt", MimeType: "text/plain", Purpose: openai.FilePurposeUserData,
	})).ID
}

func part(text string) openai.UploadPartNewParams {
	return openai.UploadPartNewParams{Data: strings.NewReader(text)}
}

func useOpenAIUploads(t *testing.T, c customer) int64 {
	ctx, uploads := t.Context(), c.openAI.Uploads
	id := c.beginUpload(t, len("one two"))
	second, first := must(uploads.Parts.New(ctx, id, part("two"))), must(uploads.Parts.New(ctx, id, part("one ")))
	equal(t, statusOf(uploads.Complete(ctx, id, openai.UploadCompleteParams{PartIDs: []string{first.ID}})), 400)
	done := must(uploads.Complete(ctx, id, openai.UploadCompleteParams{PartIDs: []string{first.ID, second.ID}}))
	equal(t, done.Status, openai.UploadStatusCompleted)
	equal(t, c.openAIContent(t, done.File.ID), "one two")
	wantEqual(t, "the files", c.openAIFiles(t, openai.FileListParams{}), []string{done.File.ID})

	abandoned := c.beginUpload(t, 1)
	equal(t, must(uploads.Cancel(ctx, abandoned)).Status, openai.UploadStatusCancelled)
	equal(t, statusOf(uploads.Parts.New(ctx, abandoned, part("a")))/100, 4)
	return 0
}

// chatLines returns a batch file with one request for each prompt. Their custom ids are r0, r1 and so on.
func chatLines(t *testing.T, model string, prompts ...string) string {
	var file strings.Builder
	for i, text := range prompts {
		body := object{"model": model, "max_completion_tokens": 50, "messages": []object{{"role": "user", "content": text}}}
		line := object{"custom_id": fmt.Sprint("r", i), "method": "POST", "url": "/v1/chat/completions", "body": body}
		fmt.Fprintf(&file, "%s\n", encode(t, line))
	}
	return file.String()
}

func batchOf(fileID string, endpoint openai.BatchNewParamsEndpoint) openai.BatchNewParams {
	return openai.BatchNewParams{
		InputFileID: fileID, Endpoint: endpoint, CompletionWindow: "24h", Metadata: map[string]string{"job": "nightly"},
	}
}

func (c customer) submitToOpenAI(t *testing.T, lines string) *openai.Batch {
	t.Helper()
	file := c.uploadToOpenAI(t, "requests.jsonl", lines, openai.FilePurposeBatch)
	endpoint := openai.BatchNewParamsEndpoint(gjson.Get(lines, "url").Str)
	batch, err := c.openAI.Batches.New(t.Context(), batchOf(file.ID, endpoint))
	check(t, err)
	return batch
}

func (c customer) openAIBatches(t *testing.T) []string {
	pages := c.openAI.Batches.ListAutoPaging(t.Context(), openai.BatchListParams{Limit: openai.Int(2)})
	return listAll(t, pages, func(b openai.Batch) string { return b.ID })
}

// openAIOutcome returns a batch's status, and then the result of each line in its output file and its error file.
func (c customer) openAIOutcome(t *testing.T, id string) string {
	batch := must(c.openAI.Batches.Get(t.Context(), id))
	outcome := string(batch.Status)
	for _, fileID := range []string{batch.OutputFileID, batch.ErrorFileID} {
		if fileID == "" {
			continue
		}
		for line := range strings.Lines(c.openAIContent(t, fileID)) {
			fields := gjson.GetMany(line, "custom_id", "response.status_code", "error.code")
			outcome += fmt.Sprintf(" %s:%s%s", fields[0], fields[1], fields[2])
		}
	}
	return outcome
}

func useOpenAIBatches(t *testing.T, c customer) int64 {
	ctx, batches, account := t.Context(), c.openAI.Batches, c.atOpenAI
	whole := c.submitToOpenAI(t, chatLines(t, c.gpt, prompt, failingPrompt, prompt))
	equal(t, whole.Status, openai.BatchStatusValidating)
	equal(t, c.openAIOutcome(t, whole.ID), "in_progress")
	check(t, account.EndBatch(whole.ID))
	equal(t, c.openAIOutcome(t, whole.ID), "completed r2:200 r0:200 r1:400")
	whole = must(batches.Get(ctx, whole.ID))
	counts := whole.RequestCounts
	equal(t, [4]int64{counts.Total, counts.Completed, counts.Failed, whole.Usage.OutputTokens}, [4]int64{3, 2, 1, 40})
	wantEqual(t, "the metadata", map[string]string(whole.Metadata), map[string]string{"job": "nightly"})
	answer := gjson.Get(c.openAIContent(t, whole.OutputFileID), "response.body")
	equal(t, answer.Get("choices.0.message.content").Str+answer.Get("service_tier").Str, said+"default")
	files := c.openAIFiles(t, openai.FileListParams{})
	slices.Sort(files)
	want := []string{whole.InputFileID, whole.OutputFileID, whole.ErrorFileID}
	slices.Sort(want)
	wantEqual(t, "the batch's files", files, want)

	// A file serves more than one batch.
	cancelled := must(batches.New(ctx, batchOf(whole.InputFileID, "/v1/chat/completions")))
	check(t, account.RunBatch(cancelled.ID, 1))
	equal(t, must(batches.Cancel(ctx, cancelled.ID)).Status, openai.BatchStatusCancelling)
	check(t, account.EndBatch(cancelled.ID))
	equal(t, c.openAIOutcome(t, cancelled.ID), "cancelled r2:200 r1:batch_cancelled r0:batch_cancelled")

	const responseLine = `{"custom_id":"r%d","method":"POST","url":"/v1/responses","body":{"model":%q,"input":"Hi"}}`
	expired := c.submitToOpenAI(t, fmt.Sprintf(responseLine+"\r\n"+responseLine, 0, c.gpt, 1, c.gpt))
	check(t, account.RunBatch(expired.ID, 1))
	check(t, account.ExpireBatch(expired.ID))
	equal(t, c.openAIOutcome(t, expired.ID), "expired r1:200 r0:batch_expired")

	// A batch whose endpoint is not that of its lines fails in validation, and costs nothing.
	failed := must(batches.New(ctx, batchOf(whole.InputFileID, "/v1/responses")))
	equal(t, must(batches.Get(ctx, failed.ID)).Errors.Data[0].Code, "mismatched_endpoint")
	wantEqual(t, "the batches", c.openAIBatches(t), []string{failed.ID, expired.ID, cancelled.ID, whole.ID})

	// Tidying up at once must not lose the bill.
	for _, id := range c.openAIFiles(t, openai.FileListParams{}) {
		equal(t, must(c.openAI.Files.Delete(ctx, id)).Deleted, true)
	}
	return 4 * gptCall / 2
}

func userItem(text string) responses.ResponseInputItemUnionParam {
	return responses.ResponseInputItemParamOfMessage(text, "user")
}

func inConversation(model, id string) responses.ResponseNewParams {
	params := responseParams(model)
	params.Conversation.OfString = openai.String(id)
	return params
}

func useConversations(t *testing.T, c customer) int64 {
	ctx, api := t.Context(), c.openAI.Conversations
	id := must(api.New(ctx, conversations.ConversationNewParams{Items: responses.ResponseInputParam{userItem("a")}})).ID
	added := must(api.Items.New(ctx, id, conversations.ItemNewParams{Items: responses.ResponseInputParam{userItem("b")}}))
	equal(t, must(api.Items.Get(ctx, id, added.FirstID, conversations.ItemGetParams{})).AsMessage().Content[0].Text, "b")
	must(api.Update(ctx, id, conversations.ConversationUpdateParams{Metadata: map[string]string{"topic": "x"}}))
	wantEqual(t, "the metadata", must(api.Get(ctx, id)).Metadata, any(object{"topic": "x"}))

	equal(t, must(c.openAI.Responses.New(ctx, inConversation(c.gpt, id))).Conversation.ID, id)
	must(api.Items.Delete(ctx, id, added.FirstID))
	pages := api.Items.ListAutoPaging(ctx, id, conversations.ItemListParams{Limit: openai.Int(1), Order: "asc"})
	texts := listAll(t, pages, func(item conversations.ConversationItemUnion) string {
		return item.Type + ":" + gjson.Get(item.RawJSON(), "content.0.text").Str
	})
	wantEqual(t, "the items", texts, []string{"message:a", "message:" + prompt, "reasoning:", "message:" + said})

	equal(t, must(api.Delete(ctx, id)).Deleted, true)
	equal(t, statusOf(api.Get(ctx, id)), http.StatusNotFound)
	equal(t, statusOf(c.openAI.Responses.New(ctx, inConversation(c.gpt, id))), http.StatusNotFound)
	return gptCall
}

func followUp(model, id string) responses.ResponseNewParams {
	params := responseParams(model)
	params.PreviousResponseID = openai.String(id)
	return params
}

func (c customer) response(t *testing.T, id string) (*responses.Response, error) {
	return c.openAI.Responses.Get(t.Context(), id, responses.ResponseGetParams{})
}

func useStoredResponses(t *testing.T, c customer) int64 {
	ctx, api := t.Context(), c.openAI.Responses
	id := must(api.New(ctx, responseParams(c.gpt))).ID
	equal(t, must(c.response(t, id)).OutputText(), said)
	inputs := must(api.InputItems.List(ctx, id, responses.InputItemListParams{})).Data
	equal(t, gjson.Get(inputs[0].RawJSON(), "content.0.text").Str, prompt)

	var streamed string
	events := api.NewStreaming(ctx, followUp(c.gpt, id))
	check(t, drain(events, func() { streamed = events.Current().Response.ID }))
	equal(t, must(c.response(t, streamed)).PreviousResponseID, id)

	check(t, api.Delete(ctx, id))
	equal(t, statusOf(c.response(t, id)), http.StatusNotFound)
	unstored := responseParams(c.gpt)
	unstored.Store = openai.Bool(false)
	equal(t, statusOf(c.response(t, must(api.New(ctx, unstored)).ID)), http.StatusNotFound)
	return 3 * gptCall
}

func inBackground(model string) responses.ResponseNewParams {
	params := responseParams(model)
	params.Background, params.MaxOutputTokens = openai.Bool(true), openai.Int(1000)
	return params
}

func useBackgroundResponses(t *testing.T, c customer) int64 {
	ctx, api := t.Context(), c.openAI.Responses
	finished := must(api.New(ctx, inBackground(c.gpt)))
	equal(t, finished.Status, responses.ResponseStatusQueued)
	equal(t, must(c.response(t, finished.ID)).Status, responses.ResponseStatusInProgress)
	check(t, c.atOpenAI.EndResponse(finished.ID))
	equal(t, must(c.response(t, finished.ID)).OutputText(), said)
	check(t, api.Delete(ctx, finished.ID)) // Tidying up at once must not lose the bill.

	cancelled := must(api.Cancel(ctx, must(api.New(ctx, inBackground(c.gpt))).ID))
	equal(t, cancelled.Status, responses.ResponseStatusCancelled)
	equal(t, cancelled.Usage.OutputTokens, 10)

	failed := must(api.New(ctx, inBackground(c.gpt))).ID
	check(t, c.atOpenAI.FailResponse(failed))
	equal(t, must(c.response(t, failed)).Error.Code, responses.ResponseErrorCodeServerError)

	var sent, again []string
	var streamed string
	events := api.NewStreaming(ctx, inBackground(c.gpt))
	check(t, drain(events, func() { sent, streamed = append(sent, events.Current().Type), events.Current().Response.ID }))
	asStream := option.WithQuery("stream", "true") // The SDK puts this into a body, but the API has it in the query.
	resumed := api.GetStreaming(ctx, streamed, responses.ResponseGetParams{StartingAfter: openai.Int(2)}, asStream)
	check(t, drain(resumed, func() { again = append(again, resumed.Current().Type) }))
	wantEqual(t, "the resumed events", again, sent[3:])
	return 3*gptCall - 10*12_000
}
