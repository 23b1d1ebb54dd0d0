package gatewaybench

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/provider/mock"
)

const (
	transferBytes = 200_000_000
	// Each request of a batch has a prompt of linePromptBytes, and an answer of about as many.
	linePromptBytes  = 4000
	lineOutputTokens = 1000
	// stepTimeout bounds one transfer with its settle. Only a hang reaches it.
	stepTimeout = 20 * time.Minute
)

const filesPolicy = `
pools:
  budget: {rules: plain, limits: {usd_per_month: 100k}}
targets:
  gpt: {provider: openai, model: gpt-5.6-terra, base_url: "%[1]s/v1", pools: [budget]}
  claude: {provider: anthropic, model: claude-sonnet-4-6, base_url: "%[1]s", pools: [budget]}
`

// A transfer sends large bodies through one node, and fetches what comes of them.
type transfer struct {
	node    *nodes.Node
	account *mock.Account
	random  *rand.Rand
	// up and down count the bytes of the bodies.
	up, down int64
}

// files measures the peak resident memory of the leader, while 200 MB go up through it and come down again: as a file,
// as a batch of OpenAI's and as one of Anthropic's. Each has a new cluster. The batches are under a budget and name
// their model by a route, so every request is estimated and rewritten. The leader also reads their results to settle
// them, and must charge what the mock has billed.
func (cfg Config) files(ctx context.Context) error {
	for _, step := range []struct {
		name string
		run  func(*transfer, context.Context) error
	}{
		{"A file", (*transfer).file},
		{"An OpenAI batch", (*transfer).openAIBatch},
		{"An Anthropic batch", (*transfer).anthropicBatch},
	} {
		row, err := cfg.measureTransfer(ctx, step.run)
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		fmt.Fprintf(cfg.Out, "%s: %s\n", step.name, row)
	}
	return nil
}

func (cfg Config) measureTransfer(
	ctx context.Context, run func(*transfer, context.Context) error,
) (row string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	t := &transfer{account: mock.NewAccount(), random: rand.New(rand.NewPCG(cfg.Seed, 0))}
	model := func(name string) *mock.Provider {
		config := mock.Listed(name)
		config.Account = t.account
		config.Script = func(mock.Request) mock.Script { return mock.Script{Output: lineOutputTokens} }
		return mock.New(config)
	}
	server := httptest.NewServer(mock.Handler(model(mock.GPTTerra), model(mock.Sonnet46)))
	defer server.Close()
	err = cfg.withCluster(ctx, fmt.Sprintf(filesPolicy, server.URL), func(_ *nodes.Cluster, leader *nodes.Node) error {
		t.node = leader
		idle, err := leader.PeakMemory()
		if err != nil {
			return err
		}
		began := time.Now()
		if err := run(t, ctx); err != nil {
			return err
		}
		if err := t.expectCharged(ctx); err != nil {
			return err
		}
		peak, err := leader.PeakMemory()
		row = fmt.Sprintf("%d MB up and %d MB down in %.0f s; peak memory %d MB, from %d MB; $%.6f billed and charged",
			t.up/1e6, t.down/1e6, time.Since(began).Seconds(), peak/1e6, idle/1e6,
			float64(t.account.Bill().NanoDollars)/mock.Dollar)
		return err
	})
	return row, err
}

func (t *transfer) expectCharged(ctx context.Context) error {
	return nodes.Await(ctx, func(ctx context.Context) error {
		headroom, err := t.node.Client.Headroom(ctx, client.HeadroomQuery{Pool: "budget"})
		if err != nil {
			return err
		}
		money, bill := headroom.Pools[0].Limits["usd_per_month"], t.account.Bill().NanoDollars
		if money.Held != 0 || money.Used != bill {
			return fmt.Errorf("%d nano-dollars are held and %d charged, for a bill of %d", money.Held, money.Used, bill)
		}
		return nil
	})
}

func (t *transfer) file(ctx context.Context) error {
	sent, received := sha256.New(), sha256.New()
	id, err := t.upload(ctx, "user_data", func(w io.Writer) {
		_, _ = io.CopyN(io.MultiWriter(w, sent), rand.NewChaCha8([32]byte{}), transferBytes)
	})
	if err != nil {
		return err
	}
	if err := t.download(ctx, "/openai/v1/files/"+id+"/content", received); err != nil {
		return err
	}
	if string(sent.Sum(nil)) != string(received.Sum(nil)) {
		return fmt.Errorf("the file came back changed, with %d bytes", t.down)
	}
	return nil
}

func (t *transfer) openAIBatch(ctx context.Context) error {
	const line = `{"custom_id":"r%d","method":"POST","url":"/v1/chat/completions",` +
		`"body":{"model":"gpt","max_completion_tokens":2000,"messages":[{"role":"user","content":%s}]}}`
	fileID, err := t.upload(ctx, "batch", func(w io.Writer) { t.writeRequests(w, line, "\n") })
	if err != nil {
		return err
	}
	id, err := t.post(ctx, "/openai/v1/batches", jsonType, func(w io.Writer) {
		fmt.Fprintf(w, `{"input_file_id":%q,"endpoint":"/v1/chat/completions","completion_window":"24h"}`, fileID)
	})
	if err != nil {
		return err
	}
	if err := t.account.EndBatch(id); err != nil {
		return err
	}
	var batch strings.Builder
	if err := t.download(ctx, "/openai/v1/batches/"+id, &batch); err != nil {
		return err
	}
	return t.download(ctx, "/openai/v1/files/"+gjson.Get(batch.String(), "output_file_id").Str+"/content", io.Discard)
}

func (t *transfer) anthropicBatch(ctx context.Context) error {
	const request = `{"custom_id":"r%d",` +
		`"params":{"model":"claude","max_tokens":2000,"messages":[{"role":"user","content":%s}]}}`
	id, err := t.post(ctx, "/anthropic/v1/messages/batches", jsonType, func(w io.Writer) {
		fmt.Fprint(w, `{"requests":[`)
		t.writeRequests(w, request, ",")
		fmt.Fprint(w, `]}`)
	})
	if err != nil {
		return err
	}
	if err := t.account.EndBatch(id); err != nil {
		return err
	}
	return t.download(ctx, "/anthropic/v1/messages/batches/"+id+"/results", io.Discard)
}

// writeRequests writes requests until they have transferBytes. The format takes a number and a prompt in JSON.
func (t *transfer) writeRequests(w io.Writer, format, separator string) {
	for i, size := 0, 0; size < transferBytes; i++ {
		if i > 0 {
			fmt.Fprint(w, separator)
		}
		written, err := fmt.Fprintf(w, format, i, gjson.AppendJSONString(nil, prompt(t.random, linePromptBytes)))
		if err != nil {
			return
		}
		size += written
	}
}

// upload sends a form with the file first, as OpenAI's SDKs for Go and TypeScript do.
func (t *transfer) upload(ctx context.Context, purpose string, content func(io.Writer)) (id string, err error) {
	blank := multipart.NewWriter(nil)
	return t.post(ctx, "/openai/v1/files", blank.FormDataContentType(), func(w io.Writer) {
		form := multipart.NewWriter(w)
		_ = form.SetBoundary(blank.Boundary())
		if file, err := form.CreateFormFile("file", "large.jsonl"); err == nil {
			content(file)
		}
		_ = form.WriteField("purpose", purpose)
		_ = form.Close()
	})
}

const jsonType = "application/json"

// post streams a body, and returns the id in the reply. write may ignore errors, since they also fail the request.
func (t *transfer) post(ctx context.Context, path, contentType string, write func(io.Writer)) (id string, err error) {
	body, pipe := io.Pipe()
	defer body.Close()
	go func() {
		buffered := bufio.NewWriterSize(pipe, 64<<10)
		write(buffered)
		pipe.CloseWithError(buffered.Flush())
	}()
	var reply strings.Builder
	sent := &io.LimitedReader{R: body, N: 2 * transferBytes}
	err = t.call(ctx, http.MethodPost, path, contentType, sent, &reply)
	if err != nil {
		return "", err
	}
	t.up += 2*transferBytes - sent.N
	return gjson.Get(reply.String(), "id").Str, nil
}

func (t *transfer) download(ctx context.Context, path string, to io.Writer) error {
	return t.call(ctx, http.MethodGet, path, jsonType, nil, to)
}

func (t *transfer) call(ctx context.Context, method, path, contentType string, body io.Reader, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+t.node.API+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	if strings.HasPrefix(path, "/anthropic") {
		request.Header.Set("Anthropic-Version", "2023-06-01")
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10))
		return fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, text)
	}
	received, err := io.Copy(to, reply.Body)
	t.down += received
	return err
}
