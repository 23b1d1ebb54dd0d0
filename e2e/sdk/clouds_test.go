//go:build clouds

package sdk

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/mock"
)

const (
	awsRegion = "us-east-1"
	project   = "acme"
	thought   = "Two things are needed."
	preamble  = "I will look."
	answer    = "Both are found."
)

// lookUps scripts a conversation in which the model thinks, speaks and calls two tools, and then answers. Its calls
// have fixed ids, so that two conversations make the same requests.
var lookUps = mock.Task{
	Steps: []mock.Step{{
		Thought: thought, Text: preamble, Result: "it is found",
		Call:     mock.ToolCall{Name: toolName, Input: `{"n":1}`, ID: "first"},
		Parallel: []mock.ToolCall{{Name: toolName, Input: `{"n":2}`, ID: "second"}},
	}},
	Answer: answer,
}

// A cloud is the mock of one model in a cloud, on a loopback socket.
type cloud struct {
	*upstream
	config mock.Config
	// keyFile is that of a service account, on Vertex.
	keyFile string
}

func serveCloud(t *testing.T, endpoint mock.Cloud, location, model string) *cloud {
	c := &cloud{upstream: &upstream{}, config: mock.ListedOn(endpoint, location, model)}
	c.config.Account, c.config.Project, c.config.Observe = mock.NewAccount(providerKey), project, c.record
	c.config.Account.AddAWSKey(awsKey)
	c.config.Script = func(r mock.Request) mock.Script {
		script := lookUps.Script(r)
		script.Input, script.Cached, script.Output, script.Reasoning, script.SplitSeed = 100, 30, 20, 8, 1
		return script
	}
	c.Provider = mock.New(c.config)
	server := httptest.NewServer(mock.Handler(c.Provider))
	t.Cleanup(server.Close)
	c.URL = server.URL
	if endpoint == mock.Vertex {
		c.keyFile = filepath.Join(t.TempDir(), "gcp.json")
		check(t, os.WriteFile(c.keyFile, c.config.Account.ServiceAccount(project, c.URL+mock.TokenPath), 0o600))
	}
	return c
}

// target returns the line of a policy that defines a target for c, which the catalog prices.
func (c *cloud) target(name string, withKey bool) string {
	keys := "provider: bedrock"
	if c.config.Cloud == mock.Vertex {
		keys = fmt.Sprintf("provider: vertex, project: %s, credentials_file: %q", project, c.keyFile)
	}
	if withKey {
		keys += ", api_key_env: " + keyVariable
	}
	return fmt.Sprintf("  %s: {model: %q, location: %s, base_url: %q, %s}\n",
		name, c.config.Model, c.config.Location, c.URL, keys)
}

var (
	// matteringHeaders change how a cloud reads a request.
	matteringHeaders = []string{
		"Authorization", "X-Api-Key", "X-Amz-Security-Token", "Anthropic-Version", "Anthropic-Beta", "Content-Type",
	}
	// perRequest matches the parts of a credential that differ between two requests, and that the mock has checked.
	perRequest = regexp.MustCompile(`/\d{8}/|, ?SignedHeaders=.*|ya29\..*`)
)

// take returns the requests since the last take, each as its address, the headers that matter and its body with
// sorted members.
func (c *cloud) take(t *testing.T) (requests []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.requests {
		lines := []string{r.Method + " " + r.Path + "?" + r.Query}
		for _, name := range matteringHeaders {
			lines = append(lines, name+": "+perRequest.ReplaceAllString(strings.Join(r.Header.Values(name), ","), "…"))
		}
		var body object
		check(t, json.Unmarshal(r.Body, &body))
		requests = append(requests, strings.Join(append(lines, string(encode(t, body))), "\n"))
	}
	c.requests = nil
	return requests
}

// A cloudCase has the same conversation twice: with the vendor's SDK for a cloud, and with its plain SDK through the
// gateway.
type cloudCase struct {
	endpoint        mock.Cloud
	location, model string
	withKey         bool // An API key is used in place of a signature.
	direct          func(t *testing.T, c *cloud, withKey bool)
	throughGateway  func(t *testing.T, c *cloud, url, model string)
}

func TestTheGatewaySendsWhatTheCloudsSDKsSend(t *testing.T) {
	isolateFromClouds(t)
	const (
		claude, claudeProfile = "anthropic." + mock.Sonnet5, "us.anthropic." + mock.Sonnet45 + "-20250929-v1:0"
		claudeARN             = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/" + claudeProfile
		gpt, gptProfile       = "openai." + mock.GPTTerra, "us.openai." + mock.GPTTerra
	)
	cases := map[string]cloudCase{
		"claude-mantle":      {mock.BedrockMantle, awsRegion, claude, false, claudeOnMantle, claudeThrough},
		"claude-mantle-key":  {mock.BedrockMantle, awsRegion, claude, true, claudeOnMantle, claudeThrough},
		"claude-runtime":     {mock.BedrockRuntime, awsRegion, claudeProfile, false, claudeOnRuntime, claudeThrough},
		"claude-runtime-key": {mock.BedrockRuntime, awsRegion, claudeProfile, true, claudeOnRuntime, claudeThrough},
		"claude-runtime-arn": {mock.BedrockRuntime, awsRegion, claudeARN, false, claudeOnRuntime, claudeThrough},
		"claude-vertex":      {mock.Vertex, "us-east5", mock.Sonnet45 + "@20250929", false, claudeOnVertex, claudeThrough},
		"gpt-mantle":         {mock.BedrockMantle, awsRegion, gpt, false, gptOnBedrock, gptThrough},
		"gpt-mantle-key":     {mock.BedrockMantle, awsRegion, gpt, true, gptOnBedrock, gptThrough},
		"gpt-runtime":        {mock.BedrockRuntime, awsRegion, gptProfile, false, gptOnBedrock, gptThrough},
		"gemini-vertex":      {mock.Vertex, "global", mock.GeminiFlash, false, geminiOnVertex, geminiThrough},
	}
	clouds, lines := map[string]*cloud{}, []string{}
	for name, c := range cases {
		clouds[name] = serveCloud(t, c.endpoint, c.location, c.model)
		lines = append(lines, clouds[name].target(name, c.withKey))
	}
	cluster := startCluster(t, 1, targets(lines...))

	billed := map[string]int64{}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			cloud := clouds[name]
			c.direct(t, cloud, c.withKey)
			want, before := cloud.take(t), cloud.Bill()
			c.throughGateway(t, cloud, cluster.urls[0], name)
			got := cloud.take(t)
			billed[name] = cloud.Bill().NanoDollars - before.NanoDollars
			if len(got) != len(want) || len(want) < 4 {
				t.Fatalf("the gateway sent %d requests, and the SDK %d", len(got), len(want))
			}
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("request %d of the gateway:\n%s\nof the SDK:\n%s", i+1, got[i], want[i])
				}
			}
		})
	}
	charged := map[string]int64{}
	for _, r := range cluster.ended() {
		if r.Usage.USD == nil {
			t.Fatalf("the catalog has no price for %s", r.Target)
		}
		charged[r.Target] += int64(*r.Usage.USD)
	}
	wantEqual(t, "the ledger and the bills", charged, billed)
}

// isolateFromClouds keeps the clouds' libraries from this machine's settings and from any metadata address.
func isolateFromClouds(t *testing.T) {
	for _, name := range []string{"AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", "GOOGLE_API_KEY", "GEMINI_API_KEY"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("GCE_METADATA_HOST", "127.0.0.1:0")
}

// loopbackClient can reach nothing but the test's own servers.
func loopbackClient(t *testing.T) *http.Client {
	transport := &http.Transport{DialContext: dialLoopback}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}
