package agents

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/quorate/quorate/provider/mock"
)

// prices and policyPrices are the same prices, as the mock and the policy take them.
var prices = mock.Prices{
	Input: 2 * mock.Dollar, Cached: 0.2 * mock.Dollar, CacheWrite: 2.5 * mock.Dollar, CacheWrite1h: 4 * mock.Dollar,
	Output: 10 * mock.Dollar,
}

const policyPrices = "{input: 2, cached_input: 0.2, cache_write: 2.5, cache_write_1h: 4, output: 10}"

var accountNames = []string{"a", "b"}

// A conversation is the part of a task that one model does with one history.
type conversation struct {
	// prompt is a text that is in every request of the conversation. A request belongs to the first conversation whose
	// prompt it holds.
	prompt string
	mock.Task
	// internal says that the client uses the answer itself, and does not print it.
	internal bool
}

// A provider is two accounts at the mock, "a" and "b", each with its own cache, limit and bill.
type provider struct {
	conversations []conversation
	accounts      map[string]*mock.Provider
	policy        string
	keys          []string // for the nodes' environment

	mu    sync.Mutex
	turns []turn
}

// A turn is one call of a conversation, as an account served it.
type turn struct {
	conversation int // or -1 if it belongs to none
	account      string
	status       int
	// input and cached are the tokens that the call added to the bill.
	input, cached int64
}

// startProvider also writes a policy, in which each of the client's models is a route with both accounts in one tier.
func startProvider(t *testing.T, s scenario, conversations []conversation) *provider {
	t.Helper()
	p := &provider{conversations: conversations, accounts: map[string]*mock.Provider{}}
	var pools, targets, routes strings.Builder
	for _, name := range accountNames {
		url := p.startAccount(t, name, s)
		fmt.Fprintf(&pools, "  %s: {limits: {itpm: %d}}\n", name, s.inputTPM())
		for _, model := range s.client.models {
			fmt.Fprintf(&targets, "  %s-%s: {provider: %s, model: %s, ", name, model, s.client.dialect, model)
			fmt.Fprintf(&targets, "base_url: %q, pools: [%s], api_key_env: KEY_%s, ", url, name, name)
			fmt.Fprintf(&targets, "price: %s%s}\n", policyPrices, s.targetKeys)
		}
	}
	for _, model := range s.client.models {
		fmt.Fprintf(&routes, "  %s: {tiers: [[a-%s, b-%s]]}\n", model, model, model)
	}
	// Only the named agent is admitted, which proves that the client sends its header. Its wait is the shortest
	// after which a call keeps its place in the queue.
	p.policy = fmt.Sprintf("pools:\n%stargets:\n%sroutes:\n%sagents:\n  %s: {defaults: {wait_ms: 10000}}\n",
		&pools, &targets, &routes, s.client.agent)
	return p
}

func (p *provider) startAccount(t *testing.T, name string, s scenario) (baseURL string) {
	key := "made-up-key-" + name
	var billed mock.Bill
	p.keys = append(p.keys, "KEY_"+name+"="+key)
	p.accounts[name] = mock.New(mock.Config{
		Dialect: s.client.dialect, Account: mock.NewAccount(key), InputTPM: s.inputTPM(), Prices: prices,
		Caching: &mock.Caching{}, Script: p.script, Strict: true,
		// A client makes one call at a time, so the bill has grown by this one alone.
		Observe: func(x mock.Exchange) {
			p.mu.Lock()
			defer p.mu.Unlock()
			bill := p.accounts[name].Bill()
			p.turns = append(p.turns, turn{
				conversation: p.conversationOf(x.Request), account: name, status: x.Reply.Status,
				input: bill.Input - billed.Input, cached: bill.Cached - billed.Cached,
			})
			billed = bill
		},
	})
	server := httptest.NewServer(mock.Handler(p.accounts[name]))
	t.Cleanup(server.Close)
	if s.client.dialect == mock.OpenAI {
		return server.URL + "/v1"
	}
	return server.URL
}

func (p *provider) conversationOf(r mock.Request) int {
	return slices.IndexFunc(p.conversations, func(c conversation) bool {
		return bytes.Contains(r.Body, []byte(c.prompt))
	})
}

func (p *provider) script(r mock.Request) mock.Script {
	index := p.conversationOf(r)
	if index < 0 {
		return mock.Script{Fail: mock.Invalid}
	}
	script := p.conversations[index].Script(r)
	script.Output, script.Reasoning = 40, 10
	script.Gzip = true
	return script
}

func (p *provider) served() []turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.turns)
}

// bill is the sum of both accounts' bills.
func (p *provider) bill() mock.Bill {
	var bills []mock.Bill
	for _, account := range p.accounts {
		bills = append(bills, account.Bill())
	}
	return sumOf(bills)
}

// sumOf adds up the parts of bills that a usage report can show.
func sumOf(bills []mock.Bill) (sum mock.Bill) {
	for _, bill := range bills {
		sum.Calls += bill.Calls
		sum.Input += bill.Input
		sum.Cached += bill.Cached
		sum.CacheWrite += bill.CacheWrite
		sum.CacheWrite1h += bill.CacheWrite1h
		sum.Output += bill.Output
		sum.NanoDollars += bill.NanoDollars
	}
	return sum
}
