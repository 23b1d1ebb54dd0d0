package gateway

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

var awsKey = mock.AWSKey{ID: "ASIAOFTHENODE", Secret: "secret-of-the-node", SessionToken: "session/of+the=node"}

// TestMain keeps AWS's library from this machine's configuration, and from the metadata address.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// cloud is a model on one of the mock's clouds.
type cloud struct {
	*upstream
	// keys are those of a target that reaches it with the cloud's own credentials, at the catalog's prices.
	keys string
}

func listenOn(t *testing.T, config mock.Config, scripts ...mock.Script) cloud {
	u := &upstream{account: mock.NewAccount(providerKey), planned: scripts}
	config.Account, config.Script, config.Observe = u.account, u.nextScript, u.observe
	u.Provider = mock.New(config)
	u.url = serveWith(t, mock.Handler(u.Provider).ServeHTTP)
	keys := fmt.Sprintf("base_url: %q, location: %s, model: %q", u.url, config.Location, config.Model)
	if config.Cloud != mock.Vertex {
		u.account.AddAWSKey(awsKey)
		return cloud{u, "provider: bedrock, " + keys}
	}
	file := filepath.Join(t.TempDir(), "key.json")
	check(t, os.WriteFile(file, u.account.ServiceAccount("acme", u.url+mock.TokenPath), 0o600))
	return cloud{u, fmt.Sprintf("provider: vertex, project: acme, credentials_file: %q, %s", file, keys)}
}

func (c cloud) target(name string, more ...string) string {
	return fmt.Sprintf("  %s: {%s}\n", name, strings.Join(append(more, c.keys), ", "))
}

func openOnClouds(t *testing.T, policyText string) *fixture {
	t.Helper()
	return openWith(t, 1, Config{PingInterval: 20 * time.Millisecond, Getenv: variables(map[string]string{
		"AWS_ACCESS_KEY_ID": awsKey.ID, "AWS_SECRET_ACCESS_KEY": awsKey.Secret, "AWS_SESSION_TOKEN": awsKey.SessionToken,
	})}, policyText)
}

var (
	onRuntime = mock.ListedOn(mock.BedrockRuntime, "us-east-1", "us.anthropic.claude-sonnet-4-6")
	onMantle  = mock.ListedOn(mock.BedrockMantle, "us-east-1", "anthropic.claude-sonnet-5")
	onVertex  = mock.ListedOn(mock.Vertex, "us-east5", "claude-sonnet-4-6")
)

const shortAnswer = `,"max_tokens":100`

func TestEveryCloudServesEveryCallerAndIsPaidItsBill(t *testing.T) {
	t.Parallel()
	const arn = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-5"
	script := mock.Script{Input: 2000, Cached: 600, Output: 20, Text: "Marmalade", Chunks: 1, SplitSeed: 1, Gzip: true}
	clouds, text := map[string]cloud{}, "targets:\n"
	for name, config := range map[string]mock.Config{
		"runtime": onRuntime, "mantle": onMantle, "keyed": onMantle, "vertex": onVertex,
		"arn":         mock.ListedOn(mock.BedrockRuntime, "us-east-1", arn),
		"global":      mock.ListedOn(mock.BedrockRuntime, "eu-west-1", "global.anthropic.claude-sonnet-4-6"),
		"gpt":         mock.ListedOn(mock.BedrockMantle, "us-east-1", "openai.gpt-5.6-terra"),
		"gpt-runtime": mock.ListedOn(mock.BedrockRuntime, "us-east-1", "global.openai.gpt-5.6-terra"),
		"anywhere":    mock.ListedOn(mock.Vertex, "global", "claude-sonnet-4-6"),
		"gemini":      mock.ListedOn(mock.Vertex, "global", mock.GeminiPro),
	} {
		clouds[name] = listenOn(t, config, script)
		keys := []string{"limits: {usd_per_day: 100}"}
		if name == "keyed" {
			keys = append(keys, "api_key_env: KEY_A")
		}
		text += clouds[name].target(name, keys...)
	}
	r := openOnClouds(t, text)
	for name := range clouds {
		for _, more := range []string{shortAnswer, shortAnswer + streamed} {
			contains(t, r.ok(messagesURL, chat(name, more)).body, "Marmalade")
			contains(t, r.ok(chatURL, chat(name, more)).body, "Marmalade")
		}
	}
	const contents = `{"contents":[{"parts":[{"text":"Hi"}]}]}`
	contains(t, r.ok("/gemini/v1beta/models/gemini:streamGenerateContent?alt=sse", contents).body, "Marmalade")

	charged := map[string]quota.Money{}
	for _, call := range r.ended() {
		charged[call.Target] += call.Usage.Cost
	}
	for name, c := range clouds {
		if billed := quota.Money(c.account.Bill().NanoDollars); charged[name] != billed || billed == 0 {
			t.Errorf("%s is charged %v, and has billed %v", name, charged[name], billed)
		}
	}
	equal(t, clouds["vertex"].account.TokensIssued(), 1)
	equal(t, clouds["keyed"].last().Request.Header.Get("Authorization"), "Bearer "+providerKey)
	contains(t, clouds["mantle"].last().Request.Header.Get("Authorization"), "/us-east-1/bedrock-mantle/aws4_request")

	for _, name := range []string{"mantle", "vertex"} {
		count := r.ok(messagesURL+"/count_tokens", chat(name, ""))
		equal(t, count.body, string(clouds[name].last().Reply.Body))
	}
	r.ok("/gemini/v1beta/models/gemini:countTokens", `{"generateContentRequest":`+contents+`}`)
}

func TestClaudeCodesRequestsPassEachCloudAndStayCached(t *testing.T) {
	t.Parallel()
	clouds, text := map[string]cloud{}, "targets:\n"
	for name, config := range map[string]mock.Config{
		"runtime": mock.ListedOn(mock.BedrockRuntime, "us-east-1", "us.anthropic.claude-opus-5"),
		"mantle":  mock.ListedOn(mock.BedrockMantle, "us-east-1", "anthropic.claude-opus-5"),
		"vertex":  mock.ListedOn(mock.Vertex, "global", "claude-opus-5"),
	} {
		config.Caching = &mock.Caching{}
		clouds[name] = listenOn(t, config)
		text += clouds[name].target(name, "limits: {itpm: 1M}")
	}
	r := openOnClouds(t, text)
	requests := readRecording(t, "testdata/clients/claude-code.jsonl")[:2]
	for name := range clouds {
		var got answer
		for _, request := range requests {
			body := strings.Replace(string(request.Body), `"`+request.model()+`"`, `"`+name+`"`, 1)
			body = regexp.MustCompile(`(id":"t\d+)[ the]*`).ReplaceAllString(body, "$1") // The filler makes no valid id.
			got = r.ok(request.Path, body, "Anthropic-Beta", request.Header["Anthropic-Beta"])
			r.ended()
		}
		equal(t, r.last().Usage.Prediction, quota.RightWarm)
		equal(t, strings.Contains(got.header.Get(omittedHeader), "thinking-token-count"), name != "vertex")
	}
}

func TestBedrocksRuntimeCountsTokensForTheModelBehindAProfile(t *testing.T) {
	t.Parallel()
	config := onRuntime
	config.Model = "anthropic.claude-sonnet-4-6"
	c := listenOn(t, config)
	r := openOnClouds(t, targets(strings.Replace(c.target("a"), "anthropic.", "us.anthropic.", 1)))
	got := r.ok(messagesURL+"/count_tokens", chat("a", ""))
	equal(t, got.body, `{"input_tokens":`+gjson.GetBytes(c.last().Reply.Body, "inputTokens").Raw+`}`)
	equal(t, r.ok(messagesURL+"/count_tokens", chat("a", `,"novel":1`)).header.Get(estimatedHeader), "true")
	equal(t, c.calls(), 1)
}

func TestAThrottledStreamMovesOnUnlessItHasBegun(t *testing.T) {
	t.Parallel()
	early := listenOn(t, onRuntime, mock.Script{ErrorEvent: mock.Limited})
	late := listenOn(t, onRuntime, mock.Script{ErrorEvent: mock.Limited, After: 2})
	refusing := listenOn(t, onVertex, mock.Script{Fail: mock.Limited})
	slow := listenOn(t, onRuntime, mock.Script{Stall: true, After: 1})
	r := openOnClouds(t, targets(
		early.target("a"), refusing.target("b"), listenOn(t, onMantle).target("c"), late.target("d"), slow.target("e"),
	)+"routes: {first: {tiers: [[a], [b], [c]]}, second: {tiers: [[d], [c]]}}\n")

	got := r.ok(messagesURL, chat("first", shortAnswer+streamed))
	equal(t, strings.Count(got.body, "event: message_start")+strings.Count(got.body, "event: error"), 1)
	equal(t, got.header.Get(targetHeader), "c")
	got = r.ok(messagesURL, chat("second", shortAnswer+streamed))
	contains(t, got.body, "event: content_block_delta")
	contains(t, got.body, "event: error\n"+`data: {"type":"error","error":{"type":"rate_limit_error"`)
	r.ended()
	for _, name := range []string{"a", "b", "d"} {
		if blocks := r.blocks(name); len(blocks) != 1 || blocks[0].Cause != quota.ProviderWait {
			t.Errorf("the ledger has %+v for %s", blocks, name)
		}
	}

	// The runtime sends no pings, without which Claude Code gives up on a model that thinks.
	response := r.begin(http.MethodPost, messagesURL, chat("e", shortAnswer+streamed))
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Text() != "event: ping"; {
		if !lines.Scan() {
			t.Fatal("the stream has ended without a ping")
		}
	}
	slow.Release()
}

func TestACallSkipsTheCloudsThatLackWhatItUses(t *testing.T) {
	t.Parallel()
	mantle, runtime, vertex := listenOn(t, onMantle), listenOn(t, onRuntime), listenOn(t, onVertex)
	r := openOnClouds(t, targets(mantle.target("a"), runtime.target("b"), vertex.target("c"))+
		"routes: {all: {tiers: [[a], [b], [c]]}}\n")
	const schema = `"schema":{"type":"object","properties":{},"additionalProperties":false}`
	r.ok(messagesURL, chat("all", shortAnswer+`,"output_config":{"format":{"type":"json_schema",`+schema+`}}`))
	r.ended()
	r.ok(chatURL, chat("all", `,"response_format":{"type":"json_schema","json_schema":{"name":"n",`+schema+`}}`))
	r.ended()
	r.ok(messagesURL, chat("all", shortAnswer+`,"tools":[{"type":"web_search_20250305","name":"web_search"}]`))
	r.expectRefusal(r.post(messagesURL, chat("all", shortAnswer+`,"speed":"fast"`)),
		http.StatusBadRequest, "invalid", `target \"b\" cannot take fast mode`)
	equal(t, r.history(), "b:ok b:ok c:ok")
	equal(t, mantle.calls(), 0)

	runtime.planned = []mock.Script{{Fail: mock.TooLong}}
	got := r.post(messagesURL, chat("b", shortAnswer))
	equal(t, got.status, http.StatusBadRequest)
	contains(t, got.body, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long`)
}

func TestCredentialsThatFailStopOnlyTheirOwnAccountAndAreNeverShown(t *testing.T) {
	t.Parallel()
	revoked, unknown := listenOn(t, onRuntime), listenOn(t, onVertex)
	revoked.account.Revoke(awsKey.ID)
	unknown.keys = strings.Replace(unknown.keys, "key.json", "none.json", 1)
	abroad := listenOn(t, mock.ListedOn(mock.BedrockRuntime, "eu-west-1", "eu.anthropic.claude-sonnet-4-6"))
	r := openOnClouds(t, targets(revoked.target("a"), revoked.target("twin"), unknown.target("b"), abroad.target("c"))+
		"routes: {all: {tiers: [[a], [twin], [b], [c]]}}\n")

	r.ok(messagesURL, chat("all", shortAnswer))
	equal(t, r.history(), "a:error_reply b:released c:ok")
	refusal := r.post(messagesURL, chat("b", shortAnswer))
	r.expectRefusal(refusal, http.StatusInternalServerError, "target_misconfigured", "cannot get a token from Google")
	for _, secret := range []string{awsKey.Secret, awsKey.SessionToken} {
		equal(t, strings.Contains(fmt.Sprint(refusal, r.log.String(), r.ended()), secret), false)
	}
}

func TestAuthBearerSendsTheKeyAsABearerToken(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.Anthropic)
	r := open(t, targets(u.target("a", "auth: bearer")))
	r.ok(messagesURL, chat("a", shortAnswer))
	sent := u.last().Request.Header
	equal(t, sent.Get("Authorization")+sent.Get("X-Api-Key"), "Bearer "+providerKey)
}
