package messages

import (
	"regexp"
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// claudeVersion matches claude-3-5-haiku and claude-opus-4-8 alike, and does not take a date for a minor version.
var claudeVersion = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?:\D|$))?`)

// The versions at which Claude's requests have changed.
const (
	firstThinking      = 307
	firstOneSampler    = 401 // It takes temperature or top_p, but not both.
	firstSchemas       = 405
	firstAdaptive      = 406
	firstNoSampling    = 407 // It also takes the effort xhigh, and hides its thinking unless it is asked.
	firstLateSystem    = 408 // Sonnet and Haiku still take none.
	firstThinksUnasked = 500
	firstNoForcing     = 501 // It cannot be made to call a tool, nor to stop thinking.
	firstBound         = 501 // Its thinking is valid only after exactly the prompt that it was written for.
)

// model is what a target's model takes.
type model struct {
	name string
	// isClaude is false for a server that only copies the API.
	isClaude bool
	// version is as [neutral.Version] gives it. It is 0 for a name that has none, such as an ARN.
	version int
	// isCloud says that Bedrock or Vertex serves it.
	isCloud bool
}

// IsClaude reports whether a target is Claude, whose signatures are valid at Anthropic, Bedrock and Vertex alike.
func IsClaude(provider, model string) bool {
	return strings.Contains(model, "claude") || provider == "bedrock" || provider == "vertex"
}

func modelOf(t neutral.Target) model {
	m := model{
		name: t.Model, isClaude: IsClaude(t.Provider, t.Model), version: neutral.Version(claudeVersion, t.Model),
		isCloud: t.Provider == "bedrock" || t.Provider == "vertex",
	}
	if strings.Contains(t.Model, "mythos-preview") {
		m.version = firstNoSampling
	}
	return m
}

func (m model) isFamily(families ...string) bool {
	for _, family := range families {
		if strings.Contains(m.name, family) {
			return true
		}
	}
	return false
}

func (m model) enforcesSchemas() bool { return m.version == 0 || m.version >= firstSchemas }

func (m model) takesLateSystem() bool {
	return m.version >= firstLateSystem && m.isFamily("opus", "fable", "mythos")
}

func (m model) alwaysThinks() bool {
	return m.version >= firstNoForcing || m.isFamily("fable", "mythos")
}
