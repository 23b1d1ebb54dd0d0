//go:build clouds

package sdk

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/vertex"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/quorate/quorate/provider/mock"
)

const cloudScope = "https://www.googleapis.com/auth/cloud-platform"

func mantleClient(t *testing.T, c *cloud, key mock.AWSKey, withKey bool) *anthropic.Client {
	config := bedrock.MantleClientConfig{AWSRegion: awsRegion, BaseURL: c.URL + "/anthropic"}
	if withKey {
		config.APIKey = providerKey
	} else {
		config.AWSAccessKey, config.AWSSecretAccessKey, config.AWSSessionToken = key.ID, key.Secret, key.SessionToken
	}
	client := must(bedrock.NewMantleClient(t.Context(), config, option.WithMaxRetries(0)))
	return &anthropic.Client{Messages: client.Messages}
}

func runtimeClient(c *cloud, key mock.AWSKey, withKey bool, more ...option.RequestOption) *anthropic.Client {
	config := aws.Config{Region: awsRegion}
	if withKey {
		config.BearerAuthTokenProvider = bedrock.NewStaticBearerTokenProvider(providerKey)
	} else {
		config.Credentials = credentials.NewStaticCredentialsProvider(key.ID, key.Secret, key.SessionToken)
	}
	more = append(more, bedrock.WithConfig(config), option.WithBaseURL(c.URL), option.WithMaxRetries(0))
	return new(anthropic.NewClient(more...))
}

func vertexClient(t *testing.T, c *cloud, more ...option.RequestOption) *anthropic.Client {
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, loopbackClient(t))
	account := must(google.JWTConfigFromJSON(must(os.ReadFile(c.keyFile)), cloudScope))
	tokens := &google.Credentials{TokenSource: account.TokenSource(ctx)}
	more = append(more, option.WithHTTPClient(loopbackClient(t)),
		vertex.WithCredentials(ctx, c.config.Location, project, tokens),
		option.WithBaseURL(c.URL), option.WithMaxRetries(0))
	return new(anthropic.NewClient(more...))
}

// version has the SDK put a cloud's own version in the body, as the clouds' manuals and the gateway do. Left alone, it
// sends the latest version of Anthropic's API, which Bedrock has only for newer models.
func version(name string) option.RequestOption { return option.WithHeader("Anthropic-Version", name) }

func claudeOnMantle(t *testing.T, c *cloud, withKey bool) {
	useClaude(t, c, mantleClient(t, c, awsKey, withKey), c.config.Model)
}

func claudeOnRuntime(t *testing.T, c *cloud, withKey bool) {
	useClaude(t, c, runtimeClient(c, awsKey, withKey, version("bedrock-2023-05-31")), c.config.Model)
}

func claudeOnVertex(t *testing.T, c *cloud, _ bool) {
	useClaude(t, c, vertexClient(t, c, version("vertex-2023-10-16")), c.config.Model)
}

func claudeThrough(t *testing.T, c *cloud, url, model string) {
	useClaude(t, c, anthropicAt(url), model)
}

// useClaude has the conversation of lookUps, whole and then streamed, and counts tokens where the SDK can.
func useClaude(t *testing.T, c *cloud, client *anthropic.Client, model string) {
	beta := option.WithHeader("Anthropic-Beta", "interleaved-thinking-2025-05-14,context-management-2025-06-27")
	client.Messages.Options = append(client.Messages.Options, beta)
	for _, streamed := range []bool{false, true} {
		params := messageParams(model)
		schema := anthropic.ToolInputSchemaParam{Properties: object{"n": object{"type": "integer"}}}
		params.Tools = []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: toolName, InputSchema: schema}}}
		first := askAnthropic(t, client, params, streamed)
		blocks := first.Content
		equal(t, blocks[0].Thinking+blocks[1].Text+string(blocks[2].Input)+string(blocks[3].Input),
			thought+preamble+`{"n":1}{"n":2}`)

		result := lookUps.Steps[0].Result
		params.Messages = append(params.Messages, first.ToParam(), anthropic.NewUserMessage(
			anthropic.NewToolResultBlock(blocks[2].ID, result, false),
			anthropic.NewToolResultBlock(blocks[3].ID, result, false)))
		second := askAnthropic(t, client, params, streamed)
		equal(t, second.Content[0].Text, answer)
		equal(t, [2]int64{second.Usage.CacheReadInputTokens, second.Usage.OutputTokens}, [2]int64{30, 20})
	}
	if c.config.Cloud != mock.BedrockRuntime {
		toCount := anthropic.MessageCountTokensParams{Model: model, Messages: messageParams(model).Messages}
		equal(t, must(client.Messages.CountTokens(t.Context(), toCount)).InputTokens, 100)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestBedrocksSDKMeetsTheMocksRefusals(t *testing.T) {
	isolateFromClouds(t)
	runtime := serveCloud(t, mock.BedrockRuntime, awsRegion, "us.anthropic."+mock.Sonnet5)
	mantle := serveCloud(t, mock.BedrockMantle, awsRegion, "anthropic."+mock.Sonnet5)
	ask := func(c *cloud, client *anthropic.Client) error {
		_, err := client.Messages.New(t.Context(), messageParams(c.config.Model))
		return err
	}
	check(t, ask(runtime, runtimeClient(runtime, awsKey, false)))

	wrongSecret, noToken := awsKey, awsKey
	wrongSecret.Secret, noToken.SessionToken = "another", ""
	failsWith(t, ask(runtime, runtimeClient(runtime, wrongSecret, false)), "does not match")
	failsWith(t, ask(runtime, runtimeClient(runtime, noToken, false)), "security token")
	failsWith(t, ask(mantle, mantleClient(t, mantle, wrongSecret, false)), "does not match")
	failsWith(t, ask(runtime, mantleClient(t, runtime, awsKey, false)), "correct service")

	throttled := option.WithHeader(mock.ScriptHeader, mock.Script{ErrorEvent: mock.Limited, After: 2}.String())
	client, events := runtimeClient(runtime, awsKey, false, throttled), 0
	err := drain(client.Messages.NewStreaming(t.Context(), messageParams(runtime.config.Model)), func() { events++ })
	failsWith(t, err, "throttlingException")
	equal(t, events, 4) // The message and a block have begun, and two pieces have come.
}

func TestVertexsSDKMeetsTheMocksRefusals(t *testing.T) {
	isolateFromClouds(t)
	c := serveCloud(t, mock.Vertex, "global", mock.Sonnet46)
	ask := func(client *anthropic.Client) error {
		_, err := client.Messages.New(t.Context(), messageParams(c.config.Model))
		return err
	}
	client, account := vertexClient(t, c), c.config.Account
	check(t, ask(client))
	account.ExpireTokens()
	failsWith(t, ask(client), "401 request had invalid authentication credentials")
	check(t, ask(vertexClient(t, c)))
	equal(t, account.TokensIssued(), 2)

	account.Revoke(account.ServiceAccountEmail())
	failsWith(t, ask(vertexClient(t, c)), "invalid_grant")
}
