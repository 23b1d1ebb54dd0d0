package sdk

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/quorate/quorate/provider/mock"
)

func TestOfficialSDKsAreChargedTheBillThroughThreeNodes(t *testing.T) {
	t.Parallel()
	providers := map[string]*upstream{}
	policyText := targets()
	for name, dialect := range map[string]mock.Dialect{
		"gpt": mock.OpenAI, "azure": mock.Azure, "claude": mock.Anthropic, "gemini": mock.Gemini,
		"groq": mock.Groq, "mistral": mock.Mistral, "router": mock.OpenRouter,
	} {
		providers[name] = serveMock(t, dialect)
		policyText += providers[name].target(name)
	}
	nodes := startCluster(t, 3, policyText)
	for _, url := range nodes.urls {
		useEverySDK(t, url)
	}

	charged := map[string]mock.Bill{}
	for _, call := range nodes.ended() {
		equal(t, call.Usage.Failure, "")
		sum := charged[call.Target]
		sum.Calls++
		sum.Input += call.Usage.InputTokens
		sum.Cached += call.Usage.CachedInputTokens
		sum.CacheWrite += call.Usage.CacheWriteTokens
		sum.Output += call.Usage.OutputTokens
		sum.NanoDollars += int64(*call.Usage.USD)
		charged[call.Target] = sum
	}
	for name, u := range providers {
		bill := u.Bill()
		equal(t, bill.Cached > 0 && bill.Reasoning > 0, true)
		bill.Reasoning = 0 // The ledger counts reasoning only as a part of the output.
		wantEqual(t, "the ledger's usage of "+name, charged[name], bill)
	}
}

// useEverySDK calls every endpoint of every SDK through the gateway at url.
func useEverySDK(t *testing.T, url string) {
	client := openAIAt(url + "/openai/v1")
	for _, model := range []string{"gpt", "azure", "groq", "mistral", "router"} {
		useChat(t, client, model, false)
	}
	useResponses(t, client, "gpt")
	useCompletions(t, client, "gpt")
	embedWithOpenAI(t, client, "gpt")
	const everyModel = "azure claude gemini gpt groq mistral router"
	equal(t, openAIModels(t, client), everyModel)
	equal(t, must(client.Models.Get(t.Context(), "gpt")).ID, "gpt")

	deployment := openAIAt(url+"/azure/openai/deployments/azure", option.WithQuery("api-version", "2024-10-21"))
	useChat(t, deployment, "ignored", false)
	useResponses(t, openAIAt(url+"/azure/openai/v1"), "azure")
	useAnthropic(t, anthropicAt(url), "claude", strings.Fields(everyModel))
	useGemini(t, geminiAt(t, url), "gemini")
}

func TestGeminiEmbeddingsAreRenamedAndCharged(t *testing.T) {
	t.Parallel()
	u := serveMock(t, mock.Gemini, mock.Script{})
	nodes := startCluster(t, 1, targets(u.target("a")))
	embedWithGemini(t, geminiAt(t, nodes.urls[0]), "a")
	equal(t, strings.Contains(string(u.lastRequest().Body), `"model":"models/real"`), true)
	equal(t, int64(*nodes.ended()[0].Usage.USD), u.Bill().NanoDollars)
}

// errorOfEachSDK makes one failing call with each SDK, at its default retries. It returns each error's status and name.
func errorOfEachSDK(t *testing.T, url, gpt, claude, gemini string) string {
	t.Helper()
	_, openAIErr := openAIAt(url+"/openai/v1").Chat.Completions.New(t.Context(), chatParams(gpt))
	_, anthropicErr := anthropicAt(url).Messages.New(t.Context(), messageParams(claude))
	_, geminiErr := geminiAt(t, url).Models.GenerateContent(t.Context(), gemini, genai.Text(prompt), nil)
	o, isOpenAI := errors.AsType[*openai.Error](openAIErr)
	a, isAnthropic := errors.AsType[*anthropic.Error](anthropicErr)
	g, isGemini := errors.AsType[genai.APIError](geminiErr)
	if !isOpenAI || !isAnthropic || !isGemini {
		t.Fatalf("not each SDK's own error: %v; %v; %v", openAIErr, anthropicErr, geminiErr)
	}
	return fmt.Sprintf("%d %s, %d %s, %d %s", o.StatusCode, o.Type, a.StatusCode, a.Type(), g.Code, g.Status)
}

func TestSDKRetriesDoNotMultiplyTheAttempts(t *testing.T) {
	t.Parallel()
	const gatewayAttempts = 12
	text, failing := targets(), map[string]*upstream{}
	routes := "routes:\n"
	for name, dialect := range map[string]mock.Dialect{"a": mock.OpenAI, "b": mock.Anthropic, "c": mock.Gemini} {
		failing[name] = serveMock(t, dialect, mock.Script{Fail: mock.ServerError})
		var names []string
		for i := range gatewayAttempts + 2 {
			names = append(names, fmt.Sprint(name, i))
			text += failing[name].target(names[i])
		}
		routes += fmt.Sprintf("  %s: {tiers: [[%s]]}\n", name, strings.Join(names, ", "))
	}
	nodes := startCluster(t, 1, text+routes)
	equal(t, errorOfEachSDK(t, nodes.urls[0], "a", "b", "c"), "500 server_error, 500 api_error, 500 INTERNAL")
	for _, u := range failing {
		equal(t, u.calls(), gatewayAttempts)
	}
	equal(t, len(nodes.ended()), 3*gatewayAttempts)
}

func TestRefusalsComeInEachSDKsOwnType(t *testing.T) {
	t.Parallel()
	const pool = "pools: [hourly]"
	nodes := startCluster(t, 1, "pools: {hourly: {rules: plain, limits: {rph: 1}}}\n"+targets(
		serveMock(t, mock.OpenAI).target("a", pool),
		serveMock(t, mock.Anthropic).target("b", pool),
		serveMock(t, mock.Gemini).target("c", pool)))
	url := nodes.urls[0]
	_, err := openAIAt(url+"/openai/v1").Chat.Completions.New(t.Context(), chatParams("a"))
	check(t, err)
	equal(t, errorOfEachSDK(t, url, "a", "b", "c"),
		"429 rate_limit_error, 429 rate_limit_error, 429 RESOURCE_EXHAUSTED")
	equal(t, errorOfEachSDK(t, url, "none", "none", "a"),
		"404 invalid_request_error, 404 not_found_error, 404 NOT_FOUND")
}

func TestOpenAISDKSeesTheCodeOfASpentBudget(t *testing.T) {
	t.Parallel()
	u := serveMock(t, mock.OpenAI, mock.Script{Output: 5000})
	nodes := startCluster(t, 1, targets(u.target("a", "limits: {usd_per_month: 0.01}")))
	chat := openAIAt(nodes.urls[0] + "/openai/v1").Chat.Completions
	_, err := chat.New(t.Context(), chatParams("a"))
	check(t, err)
	nodes.ended() // The first call must be settled before the second is made.
	_, err = chat.New(t.Context(), chatParams("a"))
	equal(t, openAICode(t, err), "budget_exhausted")
}

func TestEachSDKSeesThatAStreamWasCut(t *testing.T) {
	t.Parallel()
	cut := mock.Script{Cut: true, After: 2}
	nodes := startCluster(t, 1, targets(
		serveMock(t, mock.OpenAI, cut).target("a"),
		serveMock(t, mock.Anthropic, cut).target("b"),
		serveMock(t, mock.Gemini, cut).target("c")))
	chunks := openAIAt(nodes.urls[0]+"/openai/v1").Chat.Completions.NewStreaming(t.Context(), chatParams("a"))
	events := anthropicAt(nodes.urls[0]).Messages.NewStreaming(t.Context(), messageParams("b"))
	_, geminiErr := streamGemini(t, geminiAt(t, nodes.urls[0]), "c", genai.Text(prompt), nil)
	for _, err := range []error{drain(chunks, func() {}), drain(events, func() {}), geminiErr} {
		if err == nil || !strings.Contains(err.Error(), "closed early") {
			t.Errorf("got %v", err)
		}
	}
}
