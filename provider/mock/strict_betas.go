package mock

import (
	"slices"
	"strings"
)

// The betas that each of Claude's hosts accepts. They are from Anthropic's SDKs, Bedrock's user guide, what Claude Code
// sends, and the table that LiteLLM keeps of its users' reports.
const (
	betasEverywhere = `claude-code-20250219 compact-2026-01-12 computer-use-2024-10-22 computer-use-2025-01-24
		computer-use-2025-11-24 context-1m-2025-08-07 context-management-2025-06-27 dangerous-tool-use-2026-09-03
		fine-grained-tool-streaming-2025-05-14 interleaved-thinking-2025-05-14 output-128k-2025-02-19
		structured-outputs-2025-11-13 structured-outputs-2025-12-15 thinking-binding-controls-2026-08-01
		thinking-display-updates-2026-08-18 token-efficient-tools-2025-02-19 tool-search-tool-2025-10-19 `
	bedrockBetas = betasEverywhere + `dev-full-thinking-2025-05-14 effort-2025-11-24 tool-examples-2025-10-29
		mid-conversation-output-config-2026-07-01 mid-conversation-tool-changes-2026-07-01 `
	runtimeBetas = bedrockBetas + `compact-2026-09-04 inline-tools-2026-09-15`
	mantleBetas  = bedrockBetas + `per-turn-control-2026-07-01 web-search-2025-03-05`
	vertexBetas  = betasEverywhere + `compact-2026-09-04 per-turn-control-2026-07-01 web-search-2025-03-05
		effort-2025-11-24 inline-tools-2026-09-15 mid-conversation-output-config-2026-07-01 task-budgets-2026-03-13
		mid-conversation-system-clear-at-2026-08-21 mid-conversation-tool-changes-2026-07-01 tool-examples-2025-10-29
		model-context-window-exceeded-2025-08-26 thinking-token-count-2026-05-13 `
	directBetas = bedrockBetas + vertexBetas + `advanced-tool-use-2025-11-20 advisor-tool-2026-03-01
		code-execution-2025-05-22 code-execution-2025-08-25 extended-cache-ttl-2025-04-11 fast-mode-2026-02-01
		files-api-2025-04-14 inline-tools-2026-09-15 mcp-client-2025-04-04 mcp-client-2025-11-20 mcp-client-2026-09-15
		message-batches-2024-09-24 mid-conversation-system-clear-at-2026-08-21 model-context-window-exceeded-2025-08-26
		oauth-2025-04-20 output-300k-2026-03-24 pdfs-2024-09-25 prompt-caching-2024-07-31 prompt-caching-scope-2026-01-05
		redact-thinking-2026-02-12 server-side-fallback-2026-06-01 server-side-fallback-2026-07-01 skills-2025-10-02
		task-budgets-2026-03-13 thinking-display-titles-2026-12-01 thinking-token-count-2026-05-13
		token-counting-2024-11-01 web-fetch-2025-09-10`
)

// betas returns those that a request asks for. Bedrock's Invoke reads them from the body, and ignores the header.
func (v *validator) betas() []string {
	var betas []string
	for _, beta := range elements(v.body.Get("anthropic_beta")) {
		betas = append(betas, beta.Str)
	}
	if v.dialect == bedrockInvoke {
		return betas
	}
	header := strings.Join(v.request.Header.Values("Anthropic-Beta"), ",")
	return append(betas, strings.Fields(strings.ReplaceAll(header, ",", " "))...)
}

// hasBeta reports whether the request asks for some version of one of the betas in a list.
func (v *validator) hasBeta(list string) bool {
	return slices.ContainsFunc(v.betas(), func(beta string) bool {
		name, _, _ := strings.Cut(beta, "-20")
		return among(name, list)
	})
}

func (v *validator) checkBetas() {
	known := map[Cloud]string{
		"": directBetas, BedrockMantle: mantleBetas, BedrockRuntime: runtimeBetas, Vertex: vertexBetas,
	}[v.config.Cloud]
	message := "Unexpected value(s) `%s` for the `anthropic-beta` header."
	if v.config.Cloud.isBedrock() {
		message = "invalid beta flag: %s"
	}
	for _, beta := range v.betas() {
		v.require(among(beta, known), message, beta)
	}
	for _, gated := range []struct{ field, betas string }{
		{"context_management", "context-management compact"}, {"output_format", "structured-outputs"},
		{"speed", "fast-mode"}, {"mcp_servers", "mcp-client"}, {"fallbacks", "server-side-fallback"},
	} {
		v.require(!v.has(gated.field) || v.hasBeta(gated.betas), v.unknownField, gated.field)
	}
}
