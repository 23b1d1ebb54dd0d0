package mock

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Cloud names an endpoint that resells models. It decides a provider's paths, credentials, counting and errors, and
// the provider's Dialect (Anthropic, OpenAI or Gemini) only names the format of the bodies. No cloud sends
// rate-limit headers. The zero Cloud is the model's own vendor.
type Cloud string

// These are the clouds' endpoints. Bedrock's two have separate quotas, so each needs a Provider of its own.
const (
	BedrockMantle  Cloud = "bedrock-mantle"
	BedrockRuntime Cloud = "bedrock-runtime"
	Vertex         Cloud = "vertex"
)

// These are the dialects in which the clouds answer.
const (
	bedrockMessages Dialect = "bedrock messages"
	bedrockInvoke   Dialect = "bedrock invoke"
	bedrockOpenAI   Dialect = "bedrock openai"
	vertexClaude    Dialect = "vertex claude"
	vertexGemini    Dialect = "vertex gemini"
)

// ListedOn returns the strict Config of a real model in a cloud. id is the cloud's name for the model, such as
// us.anthropic.claude-sonnet-4-6, and must contain a name that Listed knows. Claude and GPT cost a tenth more than at
// their vendors unless the call is routed globally.
func ListedOn(cloud Cloud, location, id string) Config {
	known := slices.IndexFunc(listedModels, func(name string) bool { return strings.Contains(id, name) })
	if known < 0 {
		panic(fmt.Sprintf("mock: unknown model %q", id))
	}
	config := Listed(listedModels[known])
	config.Model, config.Cloud, config.Location, config.Strict = id, cloud, location, true
	l := config.Listing
	l.Regions = nil
	if location != anyRegion && !strings.HasPrefix(id, "global.") && config.Dialect != Gemini {
		l.Prices, l.LongPrices = l.Prices.Scaled(110), l.LongPrices.Scaled(110)
	}
	return config
}

func (c Cloud) isBedrock() bool { return c == BedrockMantle || c == BedrockRuntime }

// serves reports whether the endpoint has a path that Handler knows.
func (c Cloud) serves(path string) bool {
	switch {
	case strings.HasPrefix(path, "/v1/projects/") || strings.HasPrefix(path, "/v1beta1/projects/"):
		return c == Vertex
	case strings.HasPrefix(path, "/model/"):
		return c == BedrockRuntime
	case path == "/anthropic/v1/messages":
		return c.isBedrock()
	case path == "/anthropic/v1/messages/count_tokens":
		return c == BedrockMantle
	case c.isBedrock():
		path = strings.TrimPrefix(path, "/openai")
		return path == "/v1/chat/completions" || path == "/v1/responses"
	}
	return c == ""
}

// serves reports whether the provider has a path that Handler knows.
func (config Config) serves(path string) bool {
	return config.Cloud.serves(path) && (!config.ChatOnly || !strings.HasSuffix(path, "/responses"))
}

// dialect returns the dialect in which the provider answers at a path, or to Do if path is empty. ofPath applies if
// the Config names no Dialect.
func (config Config) dialect(ofPath Dialect, path string) Dialect {
	d := cmp.Or(config.Dialect, ofPath)
	switch {
	case config.Cloud == "":
		return d
	case config.Cloud == Vertex && d == Gemini:
		return vertexGemini
	case config.Cloud == Vertex:
		return vertexClaude
	case d != Anthropic:
		return bedrockOpenAI
	case config.Cloud == BedrockMantle || strings.HasPrefix(path, "/anthropic/"):
		return bedrockMessages
	}
	return bedrockInvoke
}

// counting returns the endpoint's rule, or "" if that of the model's vendor applies.
func (c Cloud) counting() Counting {
	return map[Cloud]Counting{BedrockMantle: MantleCounting, BedrockRuntime: BedrockCounting}[c]
}

var tenfoldOutput = regexp.MustCompile(`claude-(sonnet|opus|fable)-5|gpt-5\.6`)

// runtimeOutputWeight returns how many tokens of quota an output token of a model takes at Bedrock's runtime endpoint.
func runtimeOutputWeight(model string) int64 {
	switch {
	case strings.Contains(model, "claude-opus-4-8"):
		return 15
	case tenfoldOutput.MatchString(model):
		return 10
	case strings.Contains(model, "claude-"):
		return 5
	}
	return 1
}

// authenticate checks a cloud's credentials, and sets x.key to the name under which the account knows them.
func (x *exchange) authenticate(r *http.Request) (err error) {
	config := x.provider.config
	switch {
	case config.Cloud.isBedrock():
		x.key, err = config.bedrockCaller(r, x.request.Body)
	case config.Cloud == Vertex:
		x.key, err = config.vertexCaller(r)
	}
	return err
}

// laterVersion is the version of Anthropic's API without parameters for sampling. Bedrock has it from Claude 4.7 on.
const laterVersion = "2026-10-21"

// checkVersionInBody checks a request for Claude whose path names the model. Anthropic's older SDKs send the cloud's
// own version, and its newer ones send that of the direct API.
func checkVersionInBody(body gjson.Result, cloudVersion string, forbidden ...string) error {
	for _, name := range forbidden {
		if body.Get(name).Exists() {
			return errors.New(name + ": Extra inputs are not permitted")
		}
	}
	switch version := body.Get("anthropic_version").Str; version {
	case "":
		return errors.New("anthropic_version: Field required")
	case cloudVersion, "2023-06-01", laterVersion:
		return nil
	default:
		return errors.New("Invalid API version: " + version)
	}
}
