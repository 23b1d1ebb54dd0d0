package policy_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

const (
	onBedrock = "provider: bedrock, location: us-east-1, "
	onVertex  = "provider: vertex, project: acme, "
	usSonnet  = "model: us.anthropic.claude-sonnet-4-6"
	profile   = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"
	opaqueARN = "'arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3'"
)

func TestACloudsDefaultsFollowFromItsModelAndLocation(t *testing.T) {
	const (
		runtimeHost = "bedrock-runtime.us-east-1.amazonaws.com"
		runtime     = " " + runtimeHost + " bedrock"
		mantle      = " bedrock-mantle.us-east-1.api.aws bedrock-mantle"
		inOhio      = onVertex + "location: us-east5, "
	)
	catalogDay := time.Date(2026, time.December, 31, 0, 0, 0, 0, time.UTC)
	// Each case wants the format, the host, the rules, the output weight and the USD for a million tokens of input.
	for _, c := range []struct{ keys, want string }{
		{onBedrock + usSonnet, "anthropic" + runtime + " 5 3.3"},
		{onBedrock + "model: global.anthropic.claude-sonnet-4-6", "anthropic" + runtime + " 5 3"},
		{onBedrock + "model: eu.anthropic.claude-opus-4-8", "anthropic" + runtime + " 15 5.5"},
		{onBedrock + "model: 'anthropic.claude-3-5-haiku-20241022-v1:0'", "anthropic" + runtime + " 1 0.8"},
		{onBedrock + "model: 'us.anthropic.claude-3-7-sonnet-20250219-v1:0'", "anthropic" + runtime + " 5 3"},
		{onBedrock + "model: '" + profile + "us.anthropic.claude-sonnet-5'", "anthropic" + runtime + " 10 2.2"},
		{onBedrock + usSonnet + ", deployment: " + opaqueARN, "anthropic" + runtime + " 5 3.3"},
		{onBedrock + usSonnet + ", output_weight: 2", "anthropic" + runtime + " 2 3.3"},
		{onBedrock + "model: anthropic.claude-sonnet-5", "anthropic" + mantle + " 1 2.2"},
		{onBedrock + "model: anthropic.claude-sonnet-5, endpoint: runtime", "anthropic" + runtime + " 10 2.2"},
		{onBedrock + "model: openai.gpt-oss-120b", "openai" + mantle + " 1 0.15"},
		{onBedrock + "model: 'openai.gpt-oss-120b-1:0'", "openai" + runtime + " 1 0.15"},
		{onBedrock + "model: global.openai.gpt-5.6-terra", "openai" + runtime + " 10 2"},
		{onBedrock + `match: ["us.anthropic.claude-*"]`, "anthropic" + runtime + " 15 none"},
		{onBedrock + `match: ["us.anthropic.claude-sonnet-4-5*"]`, "anthropic" + runtime + " 5 none"},
		{"provider: bedrock, base_url: https://" + runtimeHost + ", " + usSonnet, "anthropic" + runtime + " 5 3.3"},
		{onVertex + "model: claude-sonnet-4-6", "anthropic aiplatform.googleapis.com vertex 1 3"},
		{onVertex + "model: claude-opus-5, location: eu", "anthropic aiplatform.eu.rep.googleapis.com vertex 1 5.5"},
		{inOhio + "model: claude-haiku-4-5@20251001", "anthropic us-east5-aiplatform.googleapis.com vertex 1 1.1"},
		{inOhio + "model: claude-opus-4-1@20250805", "anthropic us-east5-aiplatform.googleapis.com vertex 1 15"},
		{inOhio + "model: claude-opus-5@default, base_url: https://proxy", "anthropic proxy vertex 1 5.5"},
		{inOhio + "model: gemini-2.5-pro", "gemini us-east5-aiplatform.googleapis.com plain 1 1.25"},
		{inOhio + "model: gemini-3.5-flash", "gemini us-east5-aiplatform.googleapis.com plain 1 1.65"},
	} {
		keys, want := c.keys, c.want
		p := mustParse(t, target(keys+", limits: {tpm: 1M}")).Policy
		to, rules, price := &p.Targets[0], p.Pools[0].Rules, "none"
		priced := catalog.Target{Provider: to.Provider, BaseURL: to.PricedURL(), Model: to.Model}
		if rates := catalog.Builtin().Sheet(priced, catalogDay).Price(billing.Service{}); rates != nil {
			price = rates.Base.Input.String()
		}
		host := strings.TrimPrefix(policy.DestinationOf(to).BaseURL, "https://")
		got := fmt.Sprintf("%s %s %s %d %s", to.Upstream.Format, host, rules.Name, rules.OutputWeight/1000, price)
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", keys, got, want)
		}
	}
}

func TestMistakesInACloudsKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"provider: openai, location: us":                           "location is only for provider: bedrock or vertex",
		"provider: azure, endpoint: https://a.example":             "a server's address is base_url",
		onBedrock + usSonnet + ", project: acme":                   "project is only for provider: vertex",
		onVertex + "model: gemini-x, profile: p":                   "profile is only for provider: bedrock",
		onVertex + "model: gemini-x, deployment: d":                "deployment is only for",
		"provider: bedrock, profile: p, " + usSonnet:               "add its location",
		"provider: bedrock, aws_region_name: us-east-1":            "write location",
		"provider: bedrock, location: s3, " + usSonnet:             "not a region of AWS",
		"provider: bedrock, location: a.example/, " + usSonnet:     "not a region of AWS",
		onBedrock + "model: claude-sonnet-4-6":                     "not an id of Bedrock",
		onBedrock + "model: gpt-5.6-terra":                         "not an id of Bedrock",
		onBedrock + usSonnet + `, match: ["claude-*"]`:             "put other names in a route's match",
		onBedrock + `match: ["anthropic.*", "openai.*"]`:           "give each a target of its own",
		onBedrock + usSonnet + ", endpoint: converse":              "write mantle or runtime",
		onBedrock + "endpoint: mantle, model: " + opaqueARN:        "Mantle does not take",
		onBedrock + usSonnet + ", role_arn: admin":                 "not the ARN of a role",
		onBedrock + usSonnet + ", profile: p, api_key_env: K":      "keep one",
		onBedrock + usSonnet + ", auth: bearer":                    "has its own ways to sign",
		onBedrock + usSonnet + ", unmetered: /files":               "unmetered does nothing",
		"provider: vertex, model: claude-sonnet-4-6":               "lacks its Google Cloud project",
		"provider: vertex, project: a/b, model: gemini-x":          "not an id",
		onVertex + "model: gemini-x, location: a.example/":         "unknown location",
		onVertex + "model: llama-4":                                "only Claude and Gemini",
		onVertex + `model: gemini-x, credentials_file: '{"a": 1}'`: "looks like a key itself",

		onBedrock + usSonnet + ", base_url: https://bedrock-runtime.eu-west-1.amazonaws.com": "make them agree",
	} {
		wantOne(t, keys, mustRefuse(t, target(keys)), want)
	}
	for keys, want := range map[string]string{
		onBedrock + "model: " + opaqueARN:                             "the ARN as deployment",
		"provider: bedrock, base_url: https://p.example, " + usSonnet: "the gateway does not reach it",
	} {
		wantOne(t, keys, mustParse(t, target(keys+", limits: {rpm: 1}")).Warnings, want)
	}
}

func TestOnlyLedgerVersion2ReachesACloudOrSendsABearerToken(t *testing.T) {
	old := policy.Parser{LedgerVersion: quota.FirstVersion}
	for keys, want := range map[string]string{
		onBedrock + usSonnet:                "location",
		onVertex + "model: gemini-2.5-pro":  "project",
		"provider: anthropic, auth: bearer": "auth",
		"provider: bedrock, " + usSonnet:    "",

		"provider: bedrock, base_url: https://p.example, api_key_env: K, " + usSonnet: "base_url",
	} {
		wantEqual(t, mustParse(t, target(keys)).Policy.KeyBeyondFormat1(), want)
		_, err := old.Parse("q.yaml", []byte(target(keys)))
		if (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want+" cannot apply until") {
			t.Errorf("%s: version 1 says %v", keys, err)
		}
	}
}

func TestTheExampleOfThreeCloudsHasNoWarning(t *testing.T) {
	text, err := os.ReadFile("../examples/clouds.yaml")
	if err != nil {
		t.Fatal(err)
	}
	wantOne(t, "the example", mustParse(t, string(text)).Warnings, "")
}

func TestAnHeirsCredentialsReplaceItsBases(t *testing.T) {
	p := mustParse(t, `
targets:
  a: {`+onBedrock+usSonnet+`, api_key_env: KEY}
  b: {extends: a, profile: second}
  c: {extends: b, role_arn: "arn:aws:iam::123456789012:role/third"}
`).Policy
	for i, want := range []string{
		"the variable KEY", `the profile "second"`,
		`the role arn:aws:iam::123456789012:role/third, from the profile "second"`,
	} {
		wantEqual(t, policy.DestinationOf(&p.Targets[i]).Secret(), want)
	}
}
