package mock

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	messagesFields = `model messages max_tokens system stream metadata stop_sequences temperature top_p top_k thinking
		tools tool_choice output_config output_format context_management compaction `
	directFields = `cache_control service_tier inference_geo speed container mcp_servers fallbacks diagnostics`
	toolFields   = `type name description input_schema cache_control strict defer_loading eager_input_streaming
		allowed_callers input_examples`
	// otherBlocks are the types of block whose fields are not checked.
	otherBlocks = `search_result tool_reference server_tool_use web_search_tool_result web_fetch_tool_result compaction
		advisor_tool_result code_execution_tool_result bash_code_execution_tool_result tool_search_tool_result
		text_editor_code_execution_tool_result mcp_tool_use mcp_tool_result container_upload tool_addition tool_removal`
)

var (
	blockFields = map[string]string{
		"text":              "type text cache_control citations",
		"image":             "type source cache_control transformations",
		"document":          "type source cache_control title context citations",
		"thinking":          "type thinking signature",
		"redacted_thinking": "type data",
		"tool_use":          "type id name input cache_control caller toolset_name",
		"tool_result":       "type tool_use_id content is_error cache_control toolset_name",
	}
	claudeName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
	claudeID   = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	serverTool = regexp.MustCompile(`^(web_search|web_fetch|code_execution|advisor|mcp_toolset)`)
	// lateSystemModels take system messages in the middle of a conversation.
	lateSystemModels = regexp.MustCompile(`opus-(4-8|[5-9])|fable|mythos`)
)

// validateMessages checks a request to Anthropic's Messages API, at any of its hosts.
func validateMessages(v *validator) {
	v.unknownField = "%s: Extra inputs are not permitted"
	v.only("", v.body, messagesFields+map[Dialect]string{
		Anthropic: directFields, bedrockMessages: "cache_control", bedrockInvoke: "anthropic_version anthropic_beta",
		vertexClaude: "anthropic_version anthropic_beta cache_control",
	}[v.dialect])
	v.only("metadata", v.body.Get("metadata"), "user_id")
	v.only("output_config", v.body.Get("output_config"), "effort format task_budget")
	v.only("output_config.format", v.body.Get("output_config.format"), "type schema")
	v.require(v.config.Cloud != BedrockMantle || !v.has("output_config.format"), v.unknownField, "output_config.format")
	v.checkBetas()
	v.checkClaudeSampling()
	v.checkClaudeTools()
	for i, block := range elements(v.body.Get("system")) {
		v.require(block.Get("type").Str == "text", "system.%d.type: Input should be 'text'", i)
		v.checkBlock(at("system", i), "system", block)
	}
	turns := v.claudeTurns()
	v.checkClaudeRoles(turns)
	v.checkToolResults(turns)
	v.checkThinking(turns)
}

func (v *validator) checkClaudeSampling() {
	v.between("temperature", 0, 1)
	v.between("top_p", 0, 1)
	version := generation(claudeVersion, v.request.Model)
	if cmp.Or(v.body.Get("anthropic_version").Str, v.request.Header.Get("Anthropic-Version")) == laterVersion {
		for _, name := range []string{"temperature", "top_p", "top_k"} {
			v.require(!v.has(name), v.unknownField, name)
		}
	}
	warm := !v.has("temperature") || v.body.Get("temperature").Num == 1
	v.require(version < 41 || !v.has("temperature") || !v.has("top_p"),
		"`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
	v.require(version < 47 || warm && !v.has("top_p") && !v.has("top_k"),
		"`temperature`, `top_p` and `top_k` are deprecated for this model.")
	v.require(warm || !among(v.body.Get("thinking.type").Str, "enabled adaptive"),
		"`temperature` may only be set to 1 when thinking is enabled.")
	for _, stop := range elements(v.body.Get("stop_sequences")) {
		v.require(strings.TrimSpace(stop.Str) != "", "stop_sequences: each stop sequence must contain non-whitespace")
	}
}

func (v *validator) checkClaudeTools() {
	var names []string
	for i, tool := range elements(v.body.Get("tools")) {
		path, kind, name := at("tools", i), tool.Get("type").Str, tool.Get("name").Str
		v.require(name == "" || !slices.Contains(names, name), "tools: Tool names must be unique.")
		names = append(names, name)
		if kind != "" && kind != "custom" {
			offered := v.config.Cloud == "" || v.config.Cloud == Vertex && strings.HasPrefix(kind, "web_search")
			v.require(kind != "function" && (offered || !serverTool.MatchString(kind)),
				"%s: Input tag '%s' found using 'type' does not match any of the expected tags", path, kind)
			continue
		}
		v.only(path+".custom", tool, toolFields)
		v.require(claudeName.MatchString(name), "%s.custom.name: String should match pattern '%s'", path, claudeName)
		schema := tool.Get("input_schema")
		v.require(schema.Get("type").Str == "object", "%s.custom.input_schema.type: Input should be 'object'", path)
		v.require(!firstSet(schema, "oneOf", "allOf", "anyOf").Exists(),
			"%s.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level", path)
	}
	choice := v.body.Get("tool_choice")
	if !choice.Exists() {
		return
	}
	kind, name := choice.Get("type").Str, choice.Get("name").Str
	fields, known := map[string]string{
		"auto": "disable_parallel_tool_use", "any": "disable_parallel_tool_use", "tool": "disable_parallel_tool_use name",
		"none": "",
	}[kind]
	v.require(known, "tool_choice: Input tag '%s' found using 'type' does not match any of the expected tags", kind)
	v.only("tool_choice."+kind, choice, "type "+fields)
	v.require(kind != "tool" || slices.Contains(names, name), "Tool '%s' not found in provided tools", name)
	v.require(kind != "any" || len(names) > 0, "tool_choice.any may only be specified while providing tools")
}

// A claudeTurn is a run of messages with one role, which the API joins into one.
type claudeTurn struct {
	path, role string
	blocks     []gjson.Result
}

// ids returns a field of each of the turn's blocks that has a type.
func (t claudeTurn) ids(kind, field string) (ids []string) {
	for _, block := range t.blocks {
		if block.Get("type").Str == kind {
			ids = append(ids, block.Get(field).Str)
		}
	}
	return ids
}

// claudeTurns checks each message by itself, and returns the turns that the messages make.
func (v *validator) claudeTurns() (turns []claudeTurn) {
	messages := elements(v.body.Get("messages"))
	for i, message := range messages {
		path, role, content := at("messages", i), message.Get("role").Str, message.Get("content")
		fields := "role content"
		if role == "system" && v.hasBeta("per-turn-control mid-conversation-output-config") {
			fields += " output_config"
		}
		v.only(path, message, fields)
		v.require(among(role, "user assistant") || role == "system" && lateSystemModels.MatchString(v.request.Model),
			"messages: Unexpected role %q. The Messages API accepts a top-level `system` parameter.", role)
		blocks := elements(content)
		if content.Str != "" {
			blocks = []gjson.Result{gjson.Parse(`{"type":"text","text":` + content.Raw + `}`)}
		}
		v.require(len(blocks) > 0 || role == "assistant" && i == len(messages)-1 || message.Get("output_config").Exists(),
			"%s: all messages must have non-empty content except for the optional final assistant message", path)
		for j, block := range blocks {
			v.checkBlock(at(path+".content", j), role, block)
		}
		if len(turns) == 0 || turns[len(turns)-1].role != role {
			turns = append(turns, claudeTurn{path: path, role: role})
		}
		last := &turns[len(turns)-1]
		last.blocks = append(last.blocks, blocks...)
	}
	return turns
}

func (v *validator) checkBlock(path, role string, block gjson.Result) {
	kind := block.Get("type").Str
	fields, checked := blockFields[kind]
	if !checked {
		v.require(among(kind, otherBlocks),
			"%s: Input tag '%s' found using 'type' does not match any of the expected tags", path, kind)
		return
	}
	v.only(path+"."+kind, block, fields)
	v.require(role == "assistant" || !among(kind, "tool_use thinking redacted_thinking"),
		"%s: `%s` blocks can only be in `assistant` messages", path, kind)
	v.require(role == "user" || !among(kind, "tool_result image document"),
		"%s: `%s` blocks can only be in `user` messages", path, kind)
	switch kind {
	case "text":
		v.require(block.Get("text").Str != "", "%s: text content blocks must be non-empty", path)
		v.require(strings.TrimSpace(block.Get("text").Str) != "",
			"%s: text content blocks must contain non-whitespace text", path)
	case "image", "document":
		v.checkSource(path+"."+kind+".source", kind, block.Get("source"))
	case "thinking":
		v.require(block.Get("thinking").Exists(), "%s.thinking.thinking: Field required", path)
		v.require(block.Get("signature").Str == v.config.thinkingSignature(block.Get("thinking").Str),
			"%s: Invalid `signature` in `thinking` block", path)
	case "redacted_thinking":
		v.require(block.Get("data").Str == v.config.thinkingSignature(""),
			"%s: Invalid `data` in `redacted_thinking` block", path)
	case "tool_use":
		v.require(claudeID.MatchString(block.Get("id").Str),
			"%s.tool_use.id: String should match pattern '%s'", path, claudeID)
		v.require(block.Get("name").Str != "", "%s.tool_use.name: String should have at least 1 character", path)
		v.require(block.Get("input").IsObject(), "%s.tool_use.input: Input should be a valid dictionary", path)
	case "tool_result":
		for i, inner := range elements(block.Get("content")) {
			v.checkBlock(at(path+".tool_result.content", i), role, inner)
		}
	}
}

func (v *validator) checkSource(path, block string, source gjson.Result) {
	kind := source.Get("type").Str
	v.only(path, source, "type media_type data url file_id content")
	v.require(among(kind, "base64 text content") || v.config.Cloud == "" && among(kind, "url file"),
		"%s: sources of type '%s' are not supported", path, kind)
	types := map[string]string{"image": "image/jpeg image/png image/gif image/webp", "document": "application/pdf"}[block]
	v.require(kind != "base64" || among(source.Get("media_type").Str, types),
		"%s.base64.media_type: Input should be one of %s", path, types)
}

func (v *validator) checkClaudeRoles(turns []claudeTurn) {
	for i, turn := range turns {
		v.require(i > 0 || turn.role == "user", `messages: first message must use the "user" role`)
		if turn.role == "system" && i > 0 {
			v.require(turns[i-1].role == "user" && (i == len(turns)-1 || turns[i+1].role == "assistant"),
				"%s: role 'system' must follow a 'user' message, and precede an 'assistant' message or be last", turn.path)
		}
		if turn.role == "assistant" && i == len(turns)-1 && len(turn.blocks) > 0 {
			text := turn.blocks[len(turn.blocks)-1].Get("text").Str
			v.require(text == "" || generation(claudeVersion, v.request.Model) < 46,
				"This model does not support assistant message prefill. The conversation must end with a user message.")
			v.require(text == strings.TrimRight(text, " \t\n"),
				"messages: final assistant content cannot end with trailing whitespace")
		}
	}
}

// checkToolResults requires that each turn begins with one result for each tool call of the turn before it.
func (v *validator) checkToolResults(turns []claudeTurn) {
	const unanswered = "%s: `tool_use` ids were found without `tool_result` blocks immediately after: %s. " +
		"Each `tool_use` block must have a corresponding `tool_result` block in the next message."
	var open []string
	used := map[string]bool{}
	for _, turn := range turns {
		for _, block := range turn.blocks {
			if block.Get("type").Str != "tool_result" {
				v.require(len(open) == 0, unanswered, turn.path, strings.Join(open, ", "))
				continue
			}
			id := block.Get("tool_use_id").Str
			v.require(slices.Contains(open, id), "%s: unexpected `tool_use_id` found in `tool_result` blocks: %s. "+
				"Each `tool_result` block must have a corresponding `tool_use` block in the previous message.", turn.path, id)
			open = slices.DeleteFunc(open, func(other string) bool { return other == id })
		}
		v.require(len(open) == 0, unanswered, turn.path, strings.Join(open, ", "))
		open = turn.ids("tool_use", "id")
		for _, id := range open {
			v.require(!used[id], "%s: `tool_use` ids must be unique", turn.path)
			used[id] = true
		}
	}
	v.require(len(open) == 0, unanswered, "messages", strings.Join(open, ", "))
}

func (v *validator) checkThinking(turns []claudeTurn) {
	kind, version := v.body.Get("thinking.type").Str, generation(claudeVersion, v.request.Model)
	fields, known := map[string]string{
		"enabled": "budget_tokens display block_binding", "adaptive": "display block_binding", "disabled": "",
	}[kind]
	v.require(known || !v.has("thinking"), "thinking: Input tag '%s' does not match any of the expected tags", kind)
	v.only("thinking."+kind, v.body.Get("thinking"), "type "+fields)
	v.require(kind != "adaptive" || version == 0 || version >= 46, "adaptive thinking is not supported on this model")
	if kind != "enabled" {
		return
	}
	budget := v.body.Get("thinking.budget_tokens").Int()
	v.require(version < 47, `"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".`)
	v.require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
	v.require(!v.has("max_tokens") || budget < v.body.Get("max_tokens").Int() || v.hasBeta("interleaved-thinking"),
		"`max_tokens` must be greater than `thinking.budget_tokens`.")
	v.require(!among(v.body.Get("tool_choice.type").Str, "any tool"),
		"Thinking may not be enabled when tool_choice forces tool use.")

	// A loop of tool calls is one turn of the assistant, which must have begun by thinking.
	var first claudeTurn
	for _, turn := range turns {
		switch {
		case turn.role == "user" && len(turn.ids("tool_result", "tool_use_id")) == 0:
			first = claudeTurn{}
		case turn.role == "assistant" && first.role == "":
			first = turn
		}
	}
	if len(first.blocks) > 0 {
		found := first.blocks[0].Get("type").Str
		v.require(among(found, "thinking redacted_thinking"), "%s.content.0.type: Expected `thinking` or "+
			"`redacted_thinking`, but found `%s`. When `thinking` is enabled, a final `assistant` message must start with a "+
			"thinking block.", first.path, found)
	}
}
