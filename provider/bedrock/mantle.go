package bedrock

import (
	"net/http"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/jsonedit"
)

// messages is Claude on Mantle, which takes the requests of Anthropic's own API.
type messages struct{ endpoint }

var mantleHost = anthropic.Host{
	ServerTools: []string{"tool_search"},
	Betas:       slices.Concat(anthropic.CommonBetas, []string{"claude-code-20250219", anthropic.PerTurnBeta}),
	RenamedBetas: map[string]string{
		anthropic.AdvancedToolsBeta: anthropic.ToolSearchBeta, anthropic.PerMessageBeta: anthropic.PerTurnBeta,
	},
	NoStructuredOutput: true,
}

// URL implements [provider.Endpoint].
func (messages) URL(op provider.Operation, to provider.Destination) string {
	return to.WithQuery("beta").URL(rootOf(to.BaseURL)+"/anthropic/v1", op)
}

// Lacks implements [provider.Adapter].
func (messages) Lacks(r *provider.Request) string { return mantleHost.Lacks(r) }

// AdaptRequest implements [provider.Adapter].
func (messages) AdaptRequest(r *provider.Request, _ provider.Changes, h http.Header, body *jsonedit.Body) []string {
	return slices.Concat(removeHeaders(h), mantleHost.FilterBetas(h), mantleHost.RemoveMembers(r, body))
}
