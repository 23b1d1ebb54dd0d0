package scenarios

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/provider/mock"
)

// batchPolicy has two sets of targets at the catalog's prices, each with a budget and a mock of its own.
const batchPolicy = `
pools:
  m: {rules: plain, limits: {usd_per_month: 1000}}
  greedy: {rules: plain, limits: {usd_per_month: %[3]d}}
targets:
  gpt: {provider: openai, model: gpt-5.6-terra, base_url: "%[1]s/v1", pools: [m]}
  sonnet: {provider: anthropic, model: claude-sonnet-4-6, base_url: "%[1]s", pools: [m]}
  opus: {provider: anthropic, model: claude-opus-5, base_url: "%[1]s", pools: [m]}
  greedy-gpt: {provider: openai, model: gpt-5.6-terra, base_url: "%[2]s/v1", pools: [greedy]}
  greedy-sonnet: {provider: anthropic, model: claude-sonnet-4-6, base_url: "%[2]s", pools: [greedy]}
  greedy-opus: {provider: anthropic, model: claude-opus-5, base_url: "%[2]s", pools: [greedy]}
`

const greedyBudgetUSD = 20

// A batchVendor is one account at the mock, with a model of OpenAI's and two of Anthropic's.
type batchVendor struct {
	*mock.Account
	url         string
	gpt, sonnet *mock.Provider // These two serve the stored objects of their formats.
	// polls counts the looks at a batch. While stallResults is set, a download stops halfway.
	polls        atomic.Int64
	stallResults atomic.Bool
}

func serveBatchVendor(t *testing.T, greedy bool) *batchVendor {
	v := &batchVendor{Account: mock.NewAccount()}
	model := func(name string) *mock.Provider {
		config := mock.Listed(name)
		config.Account, config.Greedy, config.Strict, config.Script = v.Account, greedy, true, v.script
		return mock.New(config)
	}
	v.gpt, v.sonnet = model(mock.GPTTerra), model(mock.Sonnet46)
	server := httptest.NewServer(mock.Handler(v.gpt, v.sonnet, model(mock.Opus5)))
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

// script gives each line a usage of its own. Some lines fail, and some are long enough to cost more for each token.
func (v *batchVendor) script(r mock.Request) mock.Script {
	switch {
	case strings.HasSuffix(r.Path, "/results") || strings.HasSuffix(r.Path, "/content"):
		return mock.Script{Stall: v.stallResults.Load()}
	case r.Method == http.MethodGet:
		v.polls.Add(1)
		return mock.Script{}
	case r.Model == "" || strings.Contains(string(r.Body), sentence):
		return mock.Script{}
	}
	n := int64(crc32.ChecksumIEEE(r.Body))
	script := mock.Script{Input: 500 + n%997, Cached: n % 211, CacheWrite: n % 101, Output: 1 + n%199, Reasoning: n % 13}
	switch n % 10 {
	case 0:
		script.Fail = mock.ServerError
	case 1:
		script.Input += 300_000
	}
	return script
}

func TestBatchesCostWhatTheMockBills(t *testing.T) {
	startParallel(t)
	exact, greedy := serveBatchVendor(t, false), serveBatchVendor(t, true)
	s := newCluster(t, nodes.Config{
		Size: 3, Policy: fmt.Sprintf(batchPolicy, exact.url, greedy.url, greedyBudgetUSD),
		Flags: []string{"--gateway-poll-interval", "20ms"},
	})
	s.must(s.Start(s.ctx))
	with := func(t *testing.T) *testCluster { return &testCluster{Cluster: s.Cluster, t: t, ctx: s.ctx} }
	t.Run("many at once keep to one budget", func(t *testing.T) { with(t).spendOnBatches(greedy) })
	t.Run("once, across two killed leaders", func(t *testing.T) { with(t).killLeadersDuringBatches(exact) })
}

// killLeadersDuringBatches submits a batch to each provider, and never asks for them again. One leader is killed while
// they are open, and the next when it has read half of their results.
func (s *testCluster) killLeadersDuringBatches(v *batchVendor) {
	const lines = 300
	var chats, messages []string
	for i := range lines {
		question := fmt.Sprintf(`"messages":[{"role":"user","content":"Question %d"}]`, i)
		chats = append(chats, `{"model":"gpt","max_completion_tokens":200,`+question+`}`)
		model := []string{`"sonnet"`, `"opus"`, `"sonnet","inference_geo":"us"`}[i%3]
		messages = append(messages, `{"model":`+model+`,"max_tokens":200,`+question+`}`)
	}
	first, c := s.leader(), s.via(s.Nodes...)
	s.must(submitToOpenAI(s.ctx, first, "/v1/chat/completions", chats))
	s.must(submitToAnthropic(s.ctx, s.Except(first)[0], messages))
	batches := v.OpenBatches()
	_, held := s.money(c, "m")
	if len(batches) != 2 || held == 0 {
		s.t.Fatalf("the mock has the batches %q, and %d nano-dollars are held", batches, held)
	}
	expectStillHeld := func() {
		s.t.Helper()
		if used, nowHeld := s.money(c, "m"); used != 0 || nowHeld != held {
			s.t.Fatalf("%d nano-dollars are used and %d held, want none and %d", used, nowHeld, held)
		}
	}

	for _, id := range batches {
		s.must(v.RunBatch(id, lines/2))
	}
	s.await("the leader polls", func() bool { return v.polls.Load() >= 2 })
	first.Kill()
	expectStillHeld()
	s.must(s.Start(s.ctx))

	v.stallResults.Store(true)
	s.must(errors.Join(v.EndBatch(batches[0]), v.EndBatch(batches[1])))
	s.await("the results are half read", func() bool { return v.gpt.Stats().Stalled > 0 && v.sonnet.Stats().Stalled > 0 })
	expectStillHeld()
	s.leader().Kill()
	v.stallResults.Store(false)
	v.gpt.Release()
	v.sonnet.Release()

	bill := v.Bill()
	s.t.Logf("the mock billed %d nano-dollars for %d of %d lines", bill.NanoDollars, bill.Calls, 2*lines)
	s.expectCharged(c, "m", bill.NanoDollars)
	// The node that died while it read the results must not add to the charge when it returns.
	s.must(s.Start(s.ctx))
	for _, n := range s.Nodes {
		s.expectCharged(s.via(n), "m", bill.NanoDollars)
	}
}

// greedyRequests are those whose cost can be the furthest above their size. Each takes an output limit,
// which one of them leaves unused, and a prompt.
var greedyRequests = []struct{ endpoint, body string }{
	{"/v1/chat/completions", `{"model":"greedy-gpt","max_completion_tokens":%d,` +
		`"messages":[{"role":"user","content":%q}]}`},
	{"/v1/responses", `{"model":"greedy-gpt","metadata":{"unused":"%d"},"input":%q}`},
	{"/v1/responses", `{"model":"greedy-gpt","max_output_tokens":%d,"input":%q,"tools":[{"type":"web_search"}]}`},
	{"", `{"model":"greedy-opus","max_tokens":%d,"inference_geo":"us","messages":[{"role":"user","content":%q}],` +
		`"cache_control":{"type":"ephemeral","ttl":"1h"}}`},
	{"", `{"model":"greedy-sonnet","max_tokens":%d,"messages":[{"role":"user","content":%q}],` +
		`"tools":[{"type":"web_search_20250305","name":"web_search"}]}`},
}

// spendOnBatches submits rounds of batches through all nodes at once, until a whole round is refused. The provider
// takes all that each request allows.
func (s *testCluster) spendOnBatches(v *batchVendor) {
	const budget, atOnce = greedyBudgetUSD * mock.Dollar, 30
	c, accepted := s.via(s.Nodes...), 0
	for {
		var callers errgroup.Group
		for i := range atOnce {
			request, via := greedyRequests[i%len(greedyRequests)], s.Nodes[i%len(s.Nodes)]
			body := fmt.Sprintf(request.body, 2000+500*i, strings.Repeat(sentence, 100))
			callers.Go(func() (err error) {
				if request.endpoint == "" {
					err = submitToAnthropic(s.ctx, via, []string{body, body})
				} else {
					err = submitToOpenAI(s.ctx, via, request.endpoint, []string{body, body})
				}
				if errors.Is(err, errNoMoney) {
					return nil
				}
				return err
			})
		}
		s.must(callers.Wait())
		open := v.OpenBatches()
		if len(open) == 0 {
			break
		}
		if accepted == 0 && len(open) == atOnce {
			s.t.Fatal("the budget held the whole first round, so nothing competed for it")
		}
		accepted += len(open)
		for _, id := range open {
			s.must(v.EndBatch(id))
			if v.BatchBill(id).Calls != 2 {
				s.t.Errorf("the mock did not answer both requests of %s", id)
			}
		}
		s.expectCharged(c, "greedy", v.Bill().NanoDollars)
	}
	billed := v.Bill().NanoDollars
	s.t.Logf("%d batches were billed %.2f%% of the budget", accepted, 100*float64(billed)/budget)
	if billed > budget || billed < budget*9/10 {
		s.t.Errorf("the mock billed %d nano-dollars, want 90%% to 100%% of %d", billed, int64(budget))
	}
}

func (s *testCluster) await(what string, holds func() bool) {
	s.t.Helper()
	s.must(nodes.Await(s.ctx, func(context.Context) error {
		if !holds() {
			return errors.New("timed out waiting until " + what)
		}
		return nil
	}))
}

// money returns the nano-dollars that a pool has used and holds.
func (s *testCluster) money(c *client.Client, pool string) (used, held int64) {
	s.t.Helper()
	headroom, err := c.Headroom(s.ctx, client.HeadroomQuery{Pool: pool})
	s.must(err)
	limit := headroom.Pools[0].Limits["usd_per_month"]
	return limit.Used, limit.Held
}

// expectCharged waits until a pool holds no money, and expects it to have used the bill.
func (s *testCluster) expectCharged(c *client.Client, pool string, bill int64) {
	s.t.Helper()
	var used, held int64
	s.await("every batch is settled", func() bool {
		used, held = s.money(c, pool)
		return held == 0
	})
	if used != bill {
		s.t.Fatalf("the ledger has charged %d nano-dollars, and the mock has billed %d", used, bill)
	}
}

var errNoMoney = errors.New("the budget has no room for the batch")

func postToGateway(ctx context.Context, n *nodes.Node, path, contentType string, body io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+n.API+path, body)
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", contentType)
	if strings.HasPrefix(path, "/anthropic") {
		request.Header.Set("Anthropic-Version", "2023-06-01")
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	switch reply.StatusCode {
	case http.StatusOK:
		return gjson.GetBytes(text, "id").Str, err
	case http.StatusTooManyRequests:
		return "", fmt.Errorf("%w: %s", errNoMoney, text)
	default:
		return "", fmt.Errorf("%s: %s: %s", path, reply.Status, text)
	}
}

func submitToOpenAI(ctx context.Context, n *nodes.Node, endpoint string, bodies []string) error {
	var upload bytes.Buffer // Writing to it cannot fail.
	form := multipart.NewWriter(&upload)
	_ = form.WriteField("purpose", "batch")
	file, _ := form.CreateFormFile("file", "requests.jsonl")
	for i, body := range bodies {
		fmt.Fprintf(file, `{"custom_id":"r%d","method":"POST","url":%q,"body":%s}`+"\n", i, endpoint, body)
	}
	_ = form.Close()
	fileID, err := postToGateway(ctx, n, "/openai/v1/files", form.FormDataContentType(), &upload)
	if err != nil {
		return err
	}
	batch := fmt.Sprintf(`{"input_file_id":%q,"endpoint":%q,"completion_window":"24h"}`, fileID, endpoint)
	_, err = postToGateway(ctx, n, "/openai/v1/batches", "application/json", strings.NewReader(batch))
	return err
}

func submitToAnthropic(ctx context.Context, n *nodes.Node, bodies []string) error {
	var requests []string
	for i, body := range bodies {
		requests = append(requests, fmt.Sprintf(`{"custom_id":"r%d","params":%s}`, i, body))
	}
	batch := `{"requests":[` + strings.Join(requests, ",") + `]}`
	_, err := postToGateway(ctx, n, "/anthropic/v1/messages/batches", "application/json", strings.NewReader(batch))
	return err
}
