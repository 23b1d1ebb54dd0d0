package sdk

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/quorate/quorate/provider/mock"
)

// failingPrompt makes the mock fail the request that has it.
const failingPrompt = "Fail this request"

// A vendor is one account at the mock, with real models at their listed prices.
type vendor struct {
	*mock.Account
	url string

	mu   sync.Mutex
	seen []mock.Request
}

func serveVendor(t *testing.T, models ...string) *vendor {
	v := &vendor{Account: mock.NewAccount(providerKey)}
	var providers []*mock.Provider
	for _, model := range models {
		config := mock.Listed(model)
		config.Account, config.Strict = v.Account, true
		config.Script = func(r mock.Request) mock.Script {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.seen = append(v.seen, r)
			if strings.Contains(string(r.Body), failingPrompt) {
				return mock.Script{Fail: mock.Invalid}
			}
			return mock.Script{Input: 100, Cached: 30, Output: 20, Reasoning: 8}
		}
		providers = append(providers, mock.New(config))
	}
	server := httptest.NewServer(mock.Handler(providers...))
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

func (v *vendor) requests() []mock.Request {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.seen)
}

// A customer uses stored objects with both SDKs, either directly or through the gateway. It starts with none.
type customer struct {
	openAI    *openai.Client
	anthropic *anthropic.Client
	// These are the accounts behind the clients, and the names by which the customer asks for their models.
	atOpenAI, atAnthropic *vendor
	gpt, sonnet, opus     string
	// anthropicURL is the base URL of the Anthropic client.
	anthropicURL string
}

func (c customer) connect(openAIURL, anthropicURL, key string) customer {
	c.openAI = new(openai.NewClient(option.WithBaseURL(openAIURL), option.WithAPIKey(key), option.WithMaxRetries(0)))
	c.anthropic = new(anthropic.NewClient(
		anthropicoption.WithBaseURL(anthropicURL), anthropicoption.WithAPIKey(key), anthropicoption.WithMaxRetries(0)))
	c.anthropicURL = anthropicURL
	return c
}

// lives take one kind of object from its creation to its end. Each returns what the mock has billed for it.
var lives = map[string]func(*testing.T, customer) (nanoDollars int64){
	"OpenAI files":         useOpenAIFiles,
	"OpenAI uploads":       useOpenAIUploads,
	"OpenAI batches":       useOpenAIBatches,
	"conversations":        useConversations,
	"stored responses":     useStoredResponses,
	"background responses": useBackgroundResponses,
	"Anthropic files":      useAnthropicFiles,
	"Anthropic batches":    useAnthropicBatches,
}

func TestSDKsAcceptTheMocksStoredObjects(t *testing.T) {
	t.Parallel()
	for name, live := range lives {
		t.Run(name, func(t *testing.T) {
			c := customer{
				atOpenAI: serveVendor(t, mock.GPTTerra), atAnthropic: serveVendor(t, mock.Sonnet46, mock.Opus5),
				gpt: mock.GPTTerra, sonnet: mock.Sonnet46, opus: mock.Opus5,
			}
			billed := live(t, c.connect(c.atOpenAI.url+"/v1", c.atAnthropic.url, providerKey))
			equal(t, c.atOpenAI.Bill().NanoDollars+c.atAnthropic.Bill().NanoDollars, billed)
		})
	}
}

// These are the nano-dollars of one call by serveVendor's script, at list prices. The Claude models' tokenizers make
// 120 and 160 tokens of its input.
const (
	gptCall    = 70*2000 + 30*200 + 20*12_000
	sonnetCall = 90*3000 + 30*300 + 20*15_000
	opusCall   = 130*5000 + 30*500 + 20*25_000
)

// statusOf returns the HTTP status of either SDK's call. It takes the call's results as they are.
func statusOf(results ...any) int {
	err, _ := results[len(results)-1].(error)
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		return refusal.StatusCode
	}
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		return refusal.StatusCode
	}
	if err != nil {
		panic(fmt.Sprint("not an error of the API: ", err))
	}
	return http.StatusOK
}

// bodyOf returns the content of a download.
func bodyOf(reply *http.Response, err error) string {
	defer must(reply, err).Body.Close()
	return string(must(io.ReadAll(reply.Body)))
}

type pager[T any] interface {
	Next() bool
	Current() T
	Err() error
}

// listAll follows a list to its end, and returns one text for each object.
func listAll[T any](t *testing.T, pages pager[T], text func(T) string) []string {
	t.Helper()
	all := []string{}
	for pages.Next() {
		all = append(all, text(pages.Current()))
	}
	check(t, pages.Err())
	return all
}

func reversed(ids []string) []string {
	ids = slices.Clone(ids)
	slices.Reverse(ids)
	return ids
}
