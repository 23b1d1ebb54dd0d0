package anthropic

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonscan"
	"github.com/quorate/quorate/provider/jsonedit"
)

// Host says which part of the Messages API a cloud serves. No cloud has stored files, sources by URL or the members in
// directOnly.
type Host struct {
	// ServerTools lists the prefixes of the types of the server tools that the cloud runs.
	ServerTools []string
	// Members lists the members of a request that the cloud takes. If it is nil, the cloud judges unknown ones itself.
	Members []string
	// Betas lists the betas that the cloud takes, and RenamedBetas those that it knows by another name. It would refuse
	// a request with any other.
	Betas        []string
	RenamedBetas map[string]string
	// NoStructuredOutput says that the cloud refuses an output schema and strict tools.
	NoStructuredOutput bool
}

// CommonBetas are the betas that every cloud takes. The clouds' lists are from AWS's user guide and LiteLLM 1.115.1.
var CommonBetas = []string{
	"computer-use-2024-10-22", "computer-use-2025-01-24", "computer-use-2025-11-24", "context-1m-2025-08-07",
	"context-management-2025-06-27", "compact-2026-01-12", "interleaved-thinking-2025-05-14",
	"output-128k-2025-02-19", "token-efficient-tools-2025-02-19", ToolSearchBeta, "dangerous-tool-use-2026-09-03",
	"thinking-binding-controls-2026-08-01", "thinking-display-updates-2026-08-18",
	"fine-grained-tool-streaming-2025-05-14", "tool-examples-2025-10-29", "effort-2025-11-24",
}

// These are the betas that the clouds treat differently. A request that uses the feature of one of the last three skips
// a cloud that lacks its beta.
const (
	// ToolSearchBeta is the clouds' name for the part of AdvancedToolsBeta that they have.
	ToolSearchBeta    = "tool-search-tool-2025-10-19"
	AdvancedToolsBeta = "advanced-tool-use-2025-11-20"
	// PerTurnBeta is Claude Code's name for PerMessageBeta, which lets a message change the effort.
	PerTurnBeta    = "per-turn-control-2026-07-01"
	PerMessageBeta = "mid-conversation-output-config-2026-07-01"

	ToolChangesBeta = "mid-conversation-tool-changes-2026-07-01"
	CompactionBeta  = "compact-2026-09-04"
	TaskBudgetsBeta = "task-budgets-2026-03-13"
)

const (
	// BetaHeader lists a request's betas.
	BetaHeader = "Anthropic-Beta"

	// maxOmittedBetas and maxBetaBytes bound what is told of the betas that were left out.
	maxOmittedBetas = 16
	maxBetaBytes    = 64
)

// directOnly lists the members that only Anthropic's own API takes. With one of its plain values, or null, a member
// asks for nothing that a cloud would not do anyway, and can be left out.
var directOnly = map[string]struct {
	feature string
	plain   []string
}{
	"service_tier":  {provider.FeatureServiceTier, []string{`"auto"`, `"standard_only"`}},
	"speed":         {"fast mode", []string{`"standard"`}},
	"inference_geo": {"inference_geo", []string{`"global"`}},
	"fallbacks":     {"fallbacks", []string{"[]"}},
	"mcp_servers":   {"MCP servers", []string{"[]"}},
	"container":     {"containers", nil},
	"diagnostics":   {"diagnostics", nil},
	"thread":        {"threads", nil},
}

// Lacks implements [provider.Adapter].
func (h Host) Lacks(r *provider.Request) string {
	if !r.Operation.NeedsModel() {
		return provider.FeatureOperation
	}
	for _, tool := range r.Tools {
		if (tool.Uses > 0 || tool.Prefix == "mcp_toolset") && !slices.Contains(h.ServerTools, tool.Prefix) {
			return provider.FeatureServerTools
		}
	}
	for name, value := range jsonscan.Value(r.Root.Raw).Members {
		if feature := h.lacksMember(name, value); feature != "" {
			return feature
		}
	}
	return ""
}

func (h Host) lacksMember(name string, value jsonscan.Value) string {
	direct, isDirectOnly := directOnly[name]
	switch {
	case value == "null" || slices.Contains(direct.plain, string(value)):
		return ""
	case isDirectOnly:
		return direct.feature
	case h.Members != nil && !slices.Contains(h.Members, name):
		return "a member that it does not know"
	case name == "messages":
		return h.lacksBlock(value, 0)
	case name == "compaction" && !slices.Contains(h.Betas, CompactionBeta):
		return "compaction on request"
	case name == "output_config" && value.Get("task_budget").IsObject() && !slices.Contains(h.Betas, TaskBudgetsBeta):
		return "task budgets"
	case h.NoStructuredOutput && asksForStructure(name, gjson.Parse(string(value))):
		return "structured output"
	}
	return ""
}

func asksForStructure(name string, value gjson.Result) bool {
	return name == "output_format" || name == "output_config" && value.Get("format").IsObject() ||
		name == "tools" && value.Get("#(strict==true)").Exists()
}

// lacksBlock looks through a message, a block, a source or a list of those.
func (h Host) lacksBlock(value jsonscan.Value, depth int) (feature string) {
	if depth > maxBreakpointDepth {
		return ""
	}
	if strings.HasPrefix(string(value), "[") {
		value.Items(func(item jsonscan.Value) bool {
			feature = h.lacksBlock(item, depth+1)
			return feature == ""
		})
		return feature
	}
	value.Members(func(name string, member jsonscan.Value) bool {
		switch name {
		case "type":
			feature = h.lacksType(member.Escaped())
		case "content", "source":
			feature = h.lacksBlock(member, depth+1)
		}
		return feature == ""
	})
	return feature
}

// lacksType judges the type of a block or of a source.
func (h Host) lacksType(kind string) string {
	tool, isServerResult := strings.CutSuffix(kind, "_tool_result")
	switch {
	case kind == "url":
		return provider.FeatureURLs
	case kind == "file" || kind == "container_upload":
		return provider.FeatureFiles
	case (kind == "tool_addition" || kind == "tool_removal") && !slices.Contains(h.Betas, ToolChangesBeta):
		return "changes of tools within a conversation"
	case isServerResult && !slices.Contains(h.ServerTools, tool):
		return provider.FeatureServerTools
	}
	return ""
}

// TakeBetas removes a request's betas from its header, and returns those that the cloud takes, under its names for
// them. Clients ask for many betas that a request does not use, and Lacks has judged what this one does use.
func (h Host) TakeBetas(header http.Header) (betas, omitted []string) {
	for beta := range strings.SplitSeq(strings.Join(header[BetaHeader], ","), ",") {
		beta = strings.TrimSpace(beta)
		renamed, isRenamed := h.RenamedBetas[beta]
		switch {
		case isRenamed || slices.Contains(h.Betas, beta):
			if beta = cmp.Or(renamed, beta); !slices.Contains(betas, beta) {
				betas = append(betas, beta)
			}
		case beta != "" && len(omitted) < maxOmittedBetas:
			omitted = append(omitted, "anthropic-beta:"+beta[:min(len(beta), maxBetaBytes)])
		}
	}
	header.Del(BetaHeader)
	return betas, omitted
}

// FilterBetas is TakeBetas for a cloud that reads the betas from the header.
func (h Host) FilterBetas(header http.Header) (omitted []string) {
	betas, omitted := h.TakeBetas(header)
	if len(betas) > 0 {
		header.Set(BetaHeader, strings.Join(betas, ","))
	}
	return omitted
}

// RemoveMembers removes the named members from a request that lacks nothing, and those that the cloud would refuse,
// which it returns. It must follow every edit that adds a member to the request.
func (h Host) RemoveMembers(r *provider.Request, body *jsonedit.Body, names ...string) (omitted []string) {
	body.Remove(r.Root.Result, func(name string) bool {
		_, isDirectOnly := directOnly[name]
		if isDirectOnly && !slices.Contains(omitted, name) {
			omitted = append(omitted, name)
		}
		return isDirectOnly || slices.Contains(names, name) || h.Members != nil && !slices.Contains(h.Members, name)
	})
	return append(omitted, removeCacheScopes(r, body)...)
}

// removeCacheScopes removes the scope of each cache breakpoint in a request's tools and system prompt. Only Anthropic's
// own API can share a prefix more widely.
func removeCacheScopes(r *provider.Request, body *jsonedit.Body) (omitted []string) {
	for name, list := range r.Root.ForEach {
		if name.Str != "tools" && name.Str != "system" || !list.IsArray() || !strings.Contains(list.Raw, `"scope"`) {
			continue
		}
		for block := range list.Values() {
			if control := block.Get("cache_control"); control.Get("scope").Exists() {
				body.Remove(control, func(member string) bool { return member == "scope" })
				omitted = []string{"cache_control.scope"}
			}
		}
	}
	return omitted
}

// MoveBreakpoint puts a request's top-level cache_control on the last block that can have one, which is what it means.
// It is for a cloud that refuses that member, which the caller must still remove.
func MoveBreakpoint(r *provider.Request, changes provider.Changes, body *jsonedit.Body) {
	control := r.Root.Get("cache_control")
	if !control.IsObject() {
		return
	}
	mark := `"cache_control":` + control.Raw
	if changes.ExtendCache {
		mark = `"cache_control":{"type":"ephemeral","ttl":"1h"}`
	}
	last := lastCacheable(r.Root.Get("messages"))
	own := last.Get("cache_control")
	switch end := last.Index + len(last.Raw); {
	case last.Type == gjson.String:
		body.Splice(last.Index, last.Index, `[{"type":"text","text":`)
		body.Splice(end, end, ","+mark+"}]")
	case own.Raw == "null":
		body.Replace(own, strings.TrimPrefix(mark, `"cache_control":`))
	case last.IsObject() && !own.Exists():
		body.Splice(end-1, end-1, ","+mark)
	}
}

// lastCacheable returns the last block, or content that is a string, on which a breakpoint may stand.
func lastCacheable(messages gjson.Result) (last gjson.Result) {
	for message := range messages.Values() {
		content := message.Get("content")
		if content.Str != "" {
			last = content
		}
		if !content.IsArray() {
			continue
		}
		for block := range content.Values() {
			kind := block.Get("type").Str
			if kind != "" && !strings.HasSuffix(kind, "thinking") && block.Get("text").Raw != `""` {
				last = block
			}
		}
	}
	return last
}
