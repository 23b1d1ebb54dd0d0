package bedrock

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/promptcache"
)

// This file holds what follows from a model's id. An id is a vendor and a name, as in anthropic.claude-sonnet-5. That
// of an inference profile has a geography before them, and an ARN may end with either. An id may be a pattern, which
// ends with a star.

const geography = `(?:global|apac|us-gov|[a-z]{2})\.`

var (
	modelID       = regexp.MustCompile(`^(?:` + geography + `)?[a-z][a-z0-9]{2,}\.[^.]`)
	profilePrefix = regexp.MustCompile(`^` + geography)
	// runtimeID matches the ids that only the runtime endpoint takes: profiles, and those with a version such as -v1:0.
	runtimeID = regexp.MustCompile(`^` + geography + `|:|^anthropic\..*-v\d$`)

	claudeVersion = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d+)(?:-(\d)\b)?`)
	gptVersion    = regexp.MustCompile(`openai\.gpt-(?:[a-z]+-)*(\d+)(?:\.(\d))?`)
)

func isARN(model string) bool { return strings.HasPrefix(model, "arn:") }

// isOpaque reports whether a model is an ARN that names no model, as that of an application inference profile.
func isOpaque(model string) bool {
	return isARN(model) && !strings.Contains(model[strings.LastIndexByte(model, '/')+1:], ".")
}

// plainID returns a model's id without an ARN or a geography. It returns "" if the model is opaque.
func plainID(model string) string {
	if isOpaque(model) {
		return ""
	}
	return profilePrefix.ReplaceAllString(model[strings.LastIndexByte(model, '/')+1:], "")
}

func isClaude(model string) bool { return strings.Contains(model, "anthropic.") || isOpaque(model) }

func isOpenAIs(model string) bool { return strings.Contains(model, "openai.") }

// isGPT reports whether a model is one of those that OpenAI also serves itself.
func isGPT(model string) bool { return isOpenAIs(model) && !strings.Contains(model, "gpt-oss") }

// endpointOf returns the endpoint that takes ids of this form.
func endpointOf(model string) string {
	if runtimeID.MatchString(model) {
		return runtime
	}
	return mantle
}

// outputWeight returns how many tokens of the runtime's quota one token of output uses up, which AWS calls the burndown
// rate. A model that is newer than AWS's table gets the rate of the latest before it, and a pattern the highest that it
// may stand for.
func outputWeight(model string) int64 {
	isPattern := strings.HasSuffix(model, "*")
	if isGPT(model) {
		if version := versionOf(gptVersion, model); version >= 56 || isPattern && version%10 == 0 {
			return 10
		}
	}
	if !isClaude(model) {
		return 1
	}
	switch version := versionOf(claudeVersion, model); {
	case version == 48, isPattern && (version == 0 || version == 40):
		return 15
	case version == 0, version > 48:
		return 10
	case version >= 37, isPattern && version == 30:
		return 5
	}
	return 1
}

// versionOf returns ten times a model's version, or 0 if its id has none.
func versionOf(pattern *regexp.Regexp, model string) int {
	m := pattern.FindStringSubmatch(model)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2]) // It may be empty.
	return 10*major + minor
}

// Rules are the [provider.Rules] of one of Bedrock's endpoints.
type Rules struct{ provider.LimitRules }

var (
	// RuntimeRules count input and max_tokens at a call's start, and uncached input and weighted output at its end.
	RuntimeRules = Rules{provider.LimitRules{
		Name: Name, CountCeiling: true, FreeCacheReads: true, HoldCacheReads: true, Refund: true,
	}}
	// MantleRules count input and output apart. A call is admitted only if the input quota also has room for its
	// max_tokens.
	MantleRules = Rules{provider.LimitRules{
		Name: "bedrock-mantle", CeilingOnInput: true, FreeCacheReads: true, HoldOutput: true, Refund: true,
	}}
)

// Cache returns the rules of the model's vendor.
func (Rules) Cache(model string) promptcache.Rules {
	if isClaude(model) {
		return anthropic.Rules{}.Cache(model)
	}
	if _, name, found := strings.Cut(model, "openai."); found {
		return openai.Rules{}.Cache(name)
	}
	return promptcache.DefaultRules
}
