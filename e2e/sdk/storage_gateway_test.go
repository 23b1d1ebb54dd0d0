package sdk

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/conversations"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/mock"
)

// storagePolicy has two accounts at each vendor. Each route prefers the first, and prices come from the catalog.
const storagePolicy = `
pools:
  money: {rules: plain, limits: {usd_per_month: 1000}}
targets:
  gpt-a: {provider: openai, model: gpt-5.6-terra, base_url: "%s/v1", api_key_env: PROVIDER_KEY, pools: [money]}
  gpt-b: {extends: gpt-a, base_url: "%s/v1"}
  sonnet-a: {provider: anthropic, model: claude-sonnet-4-6, base_url: "%s", api_key_env: PROVIDER_KEY, pools: [money]}
  sonnet-b: {extends: sonnet-a, base_url: "%s"}
  opus: {extends: sonnet-a, model: claude-opus-5}
routes:
  gpt: {tiers: [[gpt-a], [gpt-b]]}
  sonnet: {tiers: [[sonnet-a], [sonnet-b]]}
`

// A storageCluster is three nodes with keys on, behind a load balancer that takes them in turn. So each request finds
// an object that another node has just recorded.
type storageCluster struct {
	*testCluster
	url                   string
	atOpenAI, atAnthropic [2]*vendor
	keys                  []string
}

func startStorageCluster(t *testing.T) *storageCluster {
	s := &storageCluster{}
	for i := range 2 {
		s.atOpenAI[i], s.atAnthropic[i] = serveVendor(t, mock.GPTTerra), serveVendor(t, mock.Sonnet46, mock.Opus5)
	}
	text := fmt.Sprintf(storagePolicy, s.atOpenAI[0].url, s.atOpenAI[1].url, s.atAnthropic[0].url, s.atAnthropic[1].url)
	s.testCluster = startClusterWithKeys(t, 3, text, "the-admin-key-of-this-test")
	var turn atomic.Uint32
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(must(url.Parse(s.urls[int(turn.Add(1))%len(s.urls)])))
		r.SetXForwarded()
	}})
	t.Cleanup(balancer.Close)
	s.url = balancer.URL
	return s
}

// customer returns the holder of a new key.
func (s *storageCluster) customer(t *testing.T, agent string, labels map[string]string) customer {
	key := must(s.client.CreateKey(t.Context(), wire.KeyRequest{Agent: agent, Labels: labels, GatewayOnly: true})).Secret
	s.keys = append(s.keys, key)
	c := customer{atOpenAI: s.atOpenAI[0], atAnthropic: s.atAnthropic[0], gpt: "gpt", sonnet: "sonnet", opus: "opus"}
	return c.connect(s.url+"/openai/v1", s.url+"/anthropic", key)
}

// charged waits until nothing is held, and returns the nano-dollars of one agent, or of all if that is empty.
func (s *storageCluster) charged(agent string) (sum int64) {
	for _, call := range s.ended() {
		if call.Usage != nil && call.Usage.USD != nil && (agent == "" || agent == call.Agent) {
			sum += int64(*call.Usage.USD)
		}
	}
	return sum
}

func TestSDKsUseStoredObjectsThroughThreeNodes(t *testing.T) {
	t.Parallel()
	s := startStorageCluster(t)
	// The agents share accounts, so the lists of each also show that it sees no other's objects.
	for name, live := range lives {
		t.Run(name, func(t *testing.T) {
			agent := strings.ReplaceAll(name, " ", "-")
			billed := live(t, s.customer(t, agent, nil))
			wantEqual(t, "the charge", s.charged(agent), billed)
		})
	}
	t.Run("another owner's objects are not found", s.keepOwnersApart)
	t.Run("a call goes to the account of its objects", s.followObjects)

	var billed int64
	for _, v := range append(s.atOpenAI[:], s.atAnthropic[:]...) {
		billed += v.Bill().NanoDollars
		for _, r := range v.requests() {
			for _, key := range s.keys {
				if strings.Contains(fmt.Sprint(r.Header, r.Query, string(r.Body)), key) {
					t.Errorf("%s %s brought a key of Quorate's to the provider", r.Method, r.Path)
				}
			}
		}
	}
	wantEqual(t, "all charges", s.charged(""), billed)
}

// belongings has one object of each kind.
type belongings struct {
	file, upload, conversation, response, background, anthropicFile, anthropicBatch string
	batch                                                                           *openai.Batch
}

func (c customer) acquire(t *testing.T) (b belongings) {
	ctx := t.Context()
	b.file, b.upload = c.uploadToOpenAI(t, "a.txt", "secret", openai.FilePurposeUserData).ID, c.beginUpload(t, 1)
	b.conversation = must(c.openAI.Conversations.New(ctx, conversations.ConversationNewParams{})).ID
	b.response = must(c.openAI.Responses.New(ctx, responseParams(c.gpt))).ID
	b.background = must(c.openAI.Responses.New(ctx, inBackground(c.gpt))).ID
	b.batch = c.submitToOpenAI(t, chatLines(t, c.gpt, prompt, failingPrompt))
	b.anthropicFile, b.anthropicBatch = c.uploadToAnthropic(t, "secret"), c.submitToAnthropic(t, c.sonnet, prompt)
	check(t, c.atOpenAI.EndBatch(b.batch.ID))
	check(t, c.atAnthropic.EndBatch(b.anthropicBatch))
	b.batch = must(c.openAI.Batches.Get(ctx, b.batch.ID))
	return b
}

// tryOn makes every kind of request for the objects, and returns the status of each.
//
//nolint:bodyclose // The downloads are expected to fail.
func (c customer) tryOn(t *testing.T, b belongings) map[string]int {
	ctx, o, a := t.Context(), c.openAI, c.anthropic
	withFile := conversations.ConversationNewParams{Items: aboutFile("", b.file).Input.OfInputItemList}
	line := fmt.Sprintf(`{"custom_id":"r","method":"POST","url":"/v1/responses","body":%s}`,
		must(aboutFile(c.gpt, b.file).MarshalJSON()))
	batchFile := openai.FileNewParams{File: textFile("a.jsonl", line), Purpose: "batch"}
	inBatch := anthropicoption.WithJSONSet("requests.0.params.messages.0.content.1", storedDocument(b.anthropicFile))
	return map[string]int{
		"read a file":            statusOf(o.Files.Get(ctx, b.file)),
		"download a file":        statusOf(o.Files.Content(ctx, b.file)),
		"ask about a file":       statusOf(o.Responses.New(ctx, aboutFile(c.gpt, b.file))),
		"name a file in an item": statusOf(o.Conversations.New(ctx, withFile)),
		"name a file in a batch": statusOf(o.Files.New(ctx, batchFile)),
		"delete a file":          statusOf(o.Files.Delete(ctx, b.file)),
		"add to an upload":       statusOf(o.Uploads.Parts.New(ctx, b.upload, part("a"))),
		"cancel an upload":       statusOf(o.Uploads.Cancel(ctx, b.upload)),

		"read a batch":          statusOf(o.Batches.Get(ctx, b.batch.ID)),
		"cancel a batch":        statusOf(o.Batches.Cancel(ctx, b.batch.ID)),
		"run a batch's file":    statusOf(o.Batches.New(ctx, batchOf(b.batch.InputFileID, "/v1/chat/completions"))),
		"download the output":   statusOf(o.Files.Content(ctx, b.batch.OutputFileID)),
		"download the failures": statusOf(o.Files.Content(ctx, b.batch.ErrorFileID)),

		"list the items":        statusOf(o.Conversations.Items.List(ctx, b.conversation, conversations.ItemListParams{})),
		"join a conversation":   statusOf(o.Responses.New(ctx, inConversation(c.gpt, b.conversation))),
		"delete a conversation": statusOf(o.Conversations.Delete(ctx, b.conversation)),
		"read a response":       statusOf(c.response(t, b.response)),
		"list the input":        statusOf(o.Responses.InputItems.List(ctx, b.response, responses.InputItemListParams{})),
		"follow up a response":  statusOf(o.Responses.New(ctx, followUp(c.gpt, b.response))),
		"delete a response":     statusOf(o.Responses.Delete(ctx, b.response)),
		"cancel a response":     statusOf(o.Responses.Cancel(ctx, b.background)),

		"read Anthropic's file":    statusOf(a.Files.GetMetadata(ctx, b.anthropicFile, anthropic.FileGetMetadataParams{})),
		"use Anthropic's file":     statusOf(c.askAboutFile(t, c.sonnet, b.anthropicFile)),
		"batch Anthropic's file":   statusOf(a.Messages.Batches.New(ctx, messageBatch(c.sonnet, prompt), inBatch)),
		"delete Anthropic's file":  statusOf(a.Files.Delete(ctx, b.anthropicFile, anthropic.FileDeleteParams{})),
		"read Anthropic's batch":   statusOf(c.anthropicBatch(t, b.anthropicBatch)),
		"read Anthropic's results": statusOf(c.anthropicResults(t, b.anthropicBatch)),
		"delete Anthropic's batch": statusOf(
			a.Messages.Batches.Delete(ctx, b.anthropicBatch, anthropic.MessageBatchDeleteParams{})),
	}
}

func (s *storageCluster) keepOwnersApart(t *testing.T) {
	ada := map[string]string{"developer": "ada"}
	owner := s.customer(t, "coder", ada)
	b := owner.acquire(t)
	for who, other := range map[string]customer{
		"another agent":               s.customer(t, "planner", ada),
		"the agent for somebody else": s.customer(t, "coder", map[string]string{"developer": "bob"}),
		"the agent without a label":   s.customer(t, "coder", nil),
	} {
		for what, status := range other.tryOn(t, b) {
			wantEqual(t, who+" tries to "+what, status, http.StatusNotFound)
		}
		lists := [][]string{
			other.openAIFiles(t, openai.FileListParams{}), other.openAIBatches(t),
			other.openAIFiles(t, openai.FileListParams{After: openai.String(b.file), Order: "asc"}),
			other.anthropicFiles(t, anthropic.FileListParams{}),
			other.anthropicFiles(t, anthropic.FileListParams{IDs: []string{b.anthropicFile}}),
			other.anthropicBatches(t, anthropic.MessageBatchListParams{}),
		}
		wantEqual(t, "the lists of "+who, fmt.Sprint(lists), "[[] [] [] [] [] []]")
	}

	// Nothing has changed, and the objects belong to the owner's next key too.
	again := s.customer(t, "coder", ada)
	equal(t, again.openAIContent(t, b.file), "secret")
	equal(t, again.openAIOutcome(t, b.batch.ID), "completed r0:200 r1:400")
	equal(t, must(again.anthropicResults(t, b.anthropicBatch)), "r0:succeeded")
	check(t, again.atOpenAI.EndResponse(b.background))
	equal(t, must(again.response(t, b.background)).OutputText(), said)
}

// followObjects stores objects on each vendor's second account, which no route prefers.
func (s *storageCluster) followObjects(t *testing.T) {
	ctx, c := t.Context(), s.customer(t, "archivist", nil)
	openAIThere, anthropicThere := option.WithHeader("Quorate-Store", "gpt-b"), s.atAnthropic[1]
	params := openai.FileNewParams{File: textFile("a.txt", "far"), Purpose: "user_data"}
	near := c.uploadToOpenAI(t, "a.txt", "near", openai.FilePurposeUserData).ID
	far := must(c.openAI.Files.New(ctx, params, openAIThere)).ID
	wantEqual(t, "the second account's files", s.atOpenAI[1].Files(), []string{far})
	oneByOne := openai.FileListParams{Limit: openai.Int(1)}
	wantEqual(t, "both accounts' files", c.openAIFiles(t, oneByOne), []string{far, near})
	equal(t, c.openAIContent(t, far), "far")

	answer := must(c.openAI.Responses.New(ctx, aboutFile(c.gpt, far)))
	must(c.openAI.Responses.New(ctx, followUp(c.gpt, answer.ID)))
	equal(t, must(c.response(t, answer.ID)).OutputText(), said)
	conversation := must(c.openAI.Conversations.New(ctx, conversations.ConversationNewParams{}, openAIThere)).ID
	later := inConversation(c.gpt, conversation)
	later.Background = openai.Bool(true)
	background := must(c.openAI.Responses.New(ctx, later)).ID
	check(t, s.atOpenAI[1].EndResponse(background))
	equal(t, must(c.response(t, background)).OutputText(), said)

	line := `{"custom_id":"r0","method":"POST","url":"/v1/responses","body":%s}`
	batch := c.submitToOpenAI(t, fmt.Sprintf(line, must(aboutFile(c.gpt, far).MarshalJSON()))).ID
	check(t, s.atOpenAI[1].EndBatch(batch))
	equal(t, c.openAIOutcome(t, batch), "completed r0:200")
	equal(t, s.atOpenAI[1].Bill().Calls, 4)

	split := aboutFile(c.gpt, near)
	split.Conversation.OfString = openai.String(conversation)
	equal(t, statusOf(c.openAI.Responses.New(ctx, split)), http.StatusBadRequest)

	upload := anthropic.FileUploadParams{File: anthropic.File(strings.NewReader("far"), "a.txt", "text/plain")}
	document := must(c.anthropic.Files.Upload(ctx, upload, anthropicoption.WithHeader("Quorate-Store", "sonnet-b"))).ID
	must(c.askAboutFile(t, c.sonnet, document))
	inBatch := anthropicoption.WithJSONSet("requests.0.params.messages.0.content.1", storedDocument(document))
	messages := must(c.anthropic.Messages.Batches.New(ctx, messageBatch(c.sonnet, prompt), inBatch)).ID
	check(t, anthropicThere.EndBatch(messages))
	equal(t, string(must(c.anthropicBatch(t, messages)).ProcessingStatus), "ended")
	equal(t, must(c.anthropicResults(t, messages)), "r0:succeeded")
	equal(t, anthropicThere.Bill().Calls, 2)
	equal(t, statusOf(c.askAboutFile(t, c.opus, document))/100, 4) // That account has no target for this model.
}
