package mock

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

// The tests in e2e/sdk check signatures, tokens and event streams against the clouds' own libraries.

const (
	cloudKey   = "made-up-key"
	vertexPath = "/v1/projects/acme/locations/global/publishers/anthropic/models/claude-sonnet-4-6:rawPredict"
	invokePath = "/model/us.anthropic.claude-sonnet-4-6/invoke"
)

// inCloud returns a handler of Claude in a cloud, whose requests get a key and any betas.
func inCloud(cloud Cloud, betas string) http.Handler {
	handler := Handler(New(Config{Cloud: cloud, Dialect: Anthropic, Strict: true, Account: NewAccount(cloudKey)}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+cloudKey)
		r.Header.Set("Anthropic-Beta", betas)
		handler.ServeHTTP(w, r)
	})
}

func TestEachCloudHasItsOwnEnvelopeAndBetas(t *testing.T) {
	with := func(fields string) string {
		return strings.Replace(claudeToolLoop, `"model":"claude-sonnet-4-6"`, fields, 1)
	}
	const bedrock, vertex = `"anthropic_version":"bedrock-2023-05-31"`, `"anthropic_version":"vertex-2023-10-16"`
	const directOnly = "files-api-2025-04-14"
	count := `{"input":{"invokeModel":{"body":"` + base64.StdEncoding.EncodeToString([]byte(with(bedrock))) + `"}}}`
	for _, c := range []struct {
		cloud                   Cloud
		path, betas, body, want string
	}{
		{BedrockMantle, "/anthropic/v1/messages", "", claudeToolLoop, "end_turn"},
		{BedrockMantle, "/anthropic/v1/messages", directOnly, claudeToolLoop, "invalid beta flag"},
		{BedrockMantle, "/v1/messages", "", claudeToolLoop, "404"},
		{BedrockMantle, invokePath, "", with(bedrock), "404"},
		{BedrockRuntime, invokePath, directOnly, with(bedrock), "end_turn"},
		{BedrockRuntime, invokePath, "", with(bedrock + `,"anthropic_beta":["` + directOnly + `"]`), "invalid beta flag"},
		{BedrockRuntime, invokePath, "", with(bedrock + `,"stream":false`), "stream: Extra inputs"},
		{BedrockRuntime, invokePath, "", with(bedrock + `,"cache_control":{"type":"ephemeral"}`), "cache_control: Extra"},
		{BedrockRuntime, invokePath, "", with(vertex), "Invalid API version"},
		{BedrockRuntime, invokePath, "", with(`"anthropic_version":"2026-10-21"`), "Invalid API version"},
		{Vertex, vertexPath, "", with(`"anthropic_version":"2026-10-21","top_k":5`), "top_k: Extra inputs"},
		{BedrockRuntime, "/model/anthropic.claude-sonnet-4-6/count-tokens", "", count, "inputTokens"},
		{BedrockRuntime, "/model/us.anthropic.claude-sonnet-4-6/count-tokens", "", count, "not a profile"},
		{Vertex, vertexPath, "", with(vertex), "end_turn"},
		{Vertex, vertexPath, "", claudeToolLoop, "model: Extra inputs"},
		{Vertex, vertexPath, directOnly, with(vertex), "Unexpected value(s)"},
		{Vertex, vertexPath, "", with(vertex + `,"inference_geo":"us"`), "inference_geo: Extra inputs"},
	} {
		reply := send(t.Context(), inCloud(c.cloud, c.betas), c.path, c.body, Script{})
		if !strings.Contains(reply.Body.String(), c.want) {
			t.Errorf("%s at %s: got %s, want %q", c.cloud, c.path, reply.Body, c.want)
		}
	}
}

// The request and its signature are the case get-vanilla of AWS's test suite for Signature Version 4.
func TestTheSignatureIsThatOfAWSsExample(t *testing.T) {
	const date = "20150830T123600Z"
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Host = "example.amazonaws.com"
	r.Header.Set("X-Amz-Date", date)
	s, err := readSignature("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, " +
		"SignedHeaders=host;x-amz-date, Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31")
	check(t, err)
	request := canonicalRequest(r, s.headers, hexHash(""))
	equal(t, s.calculate("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", date, request), s.value)
}

func TestTheRuntimeWeighsOutputByModel(t *testing.T) {
	for model, weight := range map[string]int64{
		"us.anthropic.claude-sonnet-4-6": 5, "global.anthropic.claude-opus-4-8": 15, "us.anthropic.claude-sonnet-5": 10,
		"us.openai.gpt-5.6-terra": 10, "openai.gpt-oss-120b-1:0": 1,
	} {
		p := New(Config{Cloud: BedrockRuntime, Model: model})
		mustServe(t, p, Call{Input: 100, Cached: 60, Output: 10, MaxOutput: 500})
		equal(t, p.Stats().Tokens, 40+10*weight)
	}
}

func TestMantleHoldsTheOutputLimitAsInputAndCutsAReplyShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Cloud: BedrockMantle, Dialect: Anthropic, InputTPM: 1000, OutputTPM: 80})
		do := func(maxOutput int64) string {
			reply, err := p.Do(t.Context(), Call{Input: 100, Output: 50, MaxOutput: maxOutput})
			check(t, err)
			equal(t, len(reply.Header), 2) // Only the date and the content type are sent.
			return gjson.GetBytes(reply.Body, "[error.type,stop_reason,usage.output_tokens]").Raw
		}
		equal(t, do(900), `["end_turn",50]`)
		equal(t, do(751), `["rate_limit_error"]`)
		equal(t, do(750), `["max_tokens",30]`)
	})
}

func TestAnAccessTokenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account, now := NewAccount(), time.Now().Unix()
		reply, err := account.issueToken(gjson.ParseBytes(encode(object{"scope": cloudScope, "iat": now, "exp": now + 60})))
		check(t, err)
		isValid := func() bool {
			_, err := account.tokenHolder(reply["access_token"].(string))
			return err == nil
		}
		time.Sleep(time.Hour - time.Second)
		equal(t, isValid(), true)
		time.Sleep(time.Second)
		equal(t, isValid(), false)
	})
}

func TestRegionalRoutingCostsATenthMore(t *testing.T) {
	million := Call{Output: 1_000_000}
	equal(t, ListedOn(BedrockRuntime, "us-east-1", "global.anthropic."+Sonnet46).cost(million), 1500*cent)
	equal(t, ListedOn(BedrockRuntime, "us-east-1", "us.anthropic."+Sonnet46).cost(million), 1650*cent)
	equal(t, ListedOn(Vertex, "global", Sonnet46).cost(million), 1500*cent)
	equal(t, ListedOn(Vertex, "us-east5", Sonnet46).cost(million), 1650*cent)
	equal(t, ListedOn(Vertex, "us-east5", GeminiFlash).cost(million), 250*cent)
}
