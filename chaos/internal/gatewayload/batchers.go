package gatewayload

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/provider/mock"
)

const (
	// batchPace is the pause between two batches of one agent, and batchTime the longest that a provider works on one.
	batchPace = 400 * time.Millisecond
	batchTime = 3 * time.Second
	// dearRequests with an output limit of dearCeiling hold more than model.BatchBudget, even on the cheapest model. The
	// gateway takes no model to write more than that, whatever a request allows.
	dearRequests = 3
	dearCeiling  = 10_000_000
	// maxBatchReplyBytes bounds what is read of a reply about a batch or a file.
	maxBatchReplyBytes = 1 << 20
	formBoundary       = "chaos-boundary"
)

// batchLog collects the batches of a run.
type batchLog struct {
	mu      sync.Mutex
	batches []history.Batch
}

// MakeBatches runs the batchers until ctx ends, and returns once their provider has ended all that it will. Each makes
// batches at Anthropic with two models, and at OpenAI from a file. The provider ends most within seconds, lets some of
// those expire, and leaves one in four open for the rest of the run. Nobody fetches any results.
func (l *Load) MakeBatches(ctx context.Context) {
	var running sync.WaitGroup
	for i, agent := range model.BatchAgents {
		random := rand.New(rand.NewPCG(l.seed, 2<<32+uint64(i)))
		running.Go(func() {
			for number := 0; nodes.Sleep(ctx, batchPace); number++ {
				b := batcher{Load: l, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
				b.Agent, b.ID = agent, fmt.Sprintf("%s-%d", agent, l.calls.Add(1))
				b.API, b.TooDear = []string{model.Messages, model.Chat}[number%2], number%7 == 2
				if b.submit(context.WithoutCancel(ctx)) {
					running.Go(func() { b.follow(ctx, (number/2+i)%4 == 0) })
				}
			}
		})
	}
	running.Wait()
}

// Batches returns the batches so far, each with what the provider has made of it by now.
func (l *Load) Batches() []history.Batch {
	l.batchLog.mu.Lock()
	defer l.batchLog.mu.Unlock()
	all := slices.Clone(l.batchLog.batches)
	for i := range all {
		all[i].Taken = l.provider.batches.recordOf(all[i].ID)
	}
	return all
}

// A batcher makes and follows one batch.
type batcher struct {
	*Load
	history.Batch
	random *rand.Rand
	// paths are those of the objects that its agent has been told of.
	paths []string
}

// submit makes the batch. It reports false if it could not even ask for it, because the upload of its file failed.
func (b *batcher) submit(ctx context.Context) bool {
	path := "/anthropic/v1/messages/batches"
	const line = `{"custom_id":"%s-%d","params":{"model":%q,"max_tokens":%d,"messages":[{"role":"user","content":%q}]}}`
	body := `{"requests":[` + b.requests(line, ",", model.BatchClaude, model.BatchDearClaude) + `]}`
	if b.API == model.Chat {
		file := b.upload(ctx)
		if file == "" {
			return false
		}
		path = "/openai/v1/batches"
		body = fmt.Sprintf(`{"input_file_id":%q,"endpoint":"/v1/chat/completions","completion_window":"24h"}`, file)
	}
	b.GatewayCall, b.ProviderID = b.send(ctx, b.Agent, http.MethodPost, path, "application/json", body)
	if b.ProviderID != "" {
		b.paths = append(b.paths, path+"/"+b.ProviderID)
	}
	return true
}

// requests returns two to six requests in a layout, each for one of the models.
func (b *batcher) requests(layout, separator string, models ...string) string {
	count, limit := 2+b.random.IntN(5), ceiling
	if b.TooDear {
		count, limit = max(count, dearRequests), dearCeiling
	}
	lines := make([]string, count)
	for i := range lines {
		prompt := strings.Repeat("Say more. ", 10+b.random.IntN(40))
		lines[i] = fmt.Sprintf(layout, b.ID, i, models[b.random.IntN(len(models))], limit, prompt)
	}
	return strings.Join(lines, separator)
}

// upload returns the id of a new file of requests, or "".
func (b *batcher) upload(ctx context.Context) string {
	const line = `{"custom_id":"%s-%d","method":"POST","url":"/v1/chat/completions",` +
		`"body":{"model":%q,"max_completion_tokens":%d,"messages":[{"role":"user","content":%q}]}}`
	const part = "--" + formBoundary + "\r\nContent-Disposition: form-data; name="
	form := part + "\"purpose\"\r\n\r\nbatch\r\n" + part + "\"file\"; filename=\"requests.jsonl\"\r\n\r\n" +
		b.requests(line, "\n", model.BatchGPT) + "\n\r\n--" + formBoundary + "--\r\n"
	const path = "/openai/v1/files"
	_, id := b.send(ctx, b.Agent, http.MethodPost, path, "multipart/form-data; boundary="+formBoundary, form)
	if id != "" {
		b.paths = append(b.paths, path+"/"+id)
	}
	return id
}

// follow has every batcher ask for the batch's objects, lets the provider end it unless it is to stay open, and records
// it. The objects of an open batch are asked for again as the run ends.
func (b *batcher) follow(ctx context.Context, staysOpen bool) {
	b.lookUp(context.WithoutCancel(ctx))
	if staysOpen {
		<-ctx.Done()
		b.lookUp(context.WithoutCancel(ctx))
	} else {
		nodes.Sleep(ctx, upTo(b.random, batchTime))
		b.provider.batches.end(b.ID, b.random.IntN(5) == 0)
	}
	b.batchLog.mu.Lock()
	defer b.batchLog.mu.Unlock()
	b.batchLog.batches = append(b.batchLog.batches, b.Batch)
}

func (b *batcher) lookUp(ctx context.Context) {
	for _, path := range b.paths {
		for _, agent := range model.BatchAgents {
			call, _ := b.send(ctx, agent, http.MethodGet, path, "", "")
			b.Lookups = append(b.Lookups, history.Lookup{
				Agent: agent, Node: call.Node, Path: path, IsOfBatch: strings.Contains(path, "/batches/"),
				Call: call.Call, Status: call.Status, Code: call.Code,
			})
		}
	}
}

// send makes one request to any node, and returns the id in its reply, or "".
func (b *batcher) send(
	ctx context.Context, agent, method, path, contentType, body string,
) (call history.GatewayCall, id string) {
	endpoints := *b.endpoints.Load()
	endpoint := endpoints[b.random.IntN(len(endpoints))]
	call = history.GatewayCall{
		ID: b.ID, Agent: agent, Node: endpoint.Name, API: b.API, Call: b.rec.Now(), Ending: history.Broken,
	}
	defer func() { call.Return = b.rec.Now() }()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, method, "http://"+endpoint.Addr+path, strings.NewReader(body))
	if err != nil {
		return call, ""
	}
	script := mock.Script{Output: 20 + b.random.Int64N(100), Cached: 10 * b.random.Int64N(3)}
	out.Header = http.Header{
		"Authorization": {"Bearer " + b.keys[agent]}, "Content-Type": {contentType},
		"Quorate-Run": {b.ID}, callHeader: {b.ID}, mock.ScriptHeader: {script.String()},
	}
	if b.API == model.Messages {
		out.Header.Set("Anthropic-Version", "2023-06-01")
	}
	response, err := b.client.Do(out)
	if err != nil {
		call.Error = err.Error()
		return call, ""
	}
	defer response.Body.Close()
	call.Status = response.StatusCode
	if response.StatusCode != http.StatusOK {
		readError(response, &call)
		return call, ""
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxBatchReplyBytes))
	if err != nil {
		return call, ""
	}
	call.Ending = history.Complete
	return call, gjson.GetBytes(text, "id").Str
}
