package mock

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	openAIFields = `model stream stream_options temperature top_p top_logprobs tools tool_choice parallel_tool_calls store
		metadata moderation user safety_identifier service_tier prompt_cache_key prompt_cache_options
		prompt_cache_retention `
	chatFields = openAIFields + `messages max_tokens max_completion_tokens n stop seed frequency_penalty presence_penalty
		logprobs logit_bias audio modalities prediction reasoning_effort response_format verbosity web_search_options
		function_call functions`
	maxChatID = 40
)

var (
	openAIName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	mistralID  = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
	// chatRoles holds the fields of each role's messages, and the types of their parts. OpenAI's SDKs add "parsed".
	chatRoles = map[string]struct{ fields, parts string }{
		"system":    {"name", "text"},
		"developer": {"name", "text"},
		"user":      {"name", "text image_url input_audio file"},
		"assistant": {"name tool_calls refusal audio function_call annotations parsed", "text refusal"},
		"tool":      {"name tool_call_id", "text"},
	}
)

// isOpenAI reports whether the provider runs OpenAI's own models, and does not just copy its API.
func (config Config) isOpenAI(d Dialect) bool { return (d == OpenAI || d == Azure) && !config.ChatOnly }

// validateChat checks a request for a chat completion.
func validateChat(v *validator) {
	v.unknownField = "Unknown parameter: '%s'."
	v.only("", v.body, chatFields)
	v.only("stream_options", v.body.Get("stream_options"), "include_usage include_obfuscation")
	v.between("temperature", 0, 2)
	v.between("top_p", 0, 1)
	v.require(len(elements(v.body.Get("stop"))) <= 4, "Invalid 'stop': array too long. Expected at most 4 elements.")
	if v.config.isOpenAI(v.dialect) && generation(gptVersion, v.request.Model) >= 50 {
		v.require(!v.has("max_tokens"),
			"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	}
	v.only("response_format", v.body.Get("response_format"), "type json_schema")
	if v.body.Get("response_format.type").Str == "json_schema" {
		format := v.body.Get("response_format.json_schema")
		v.only("response_format.json_schema", format, "name description schema strict")
		v.checkNamedSchema("response_format.json_schema", format, "schema")
	}
	v.checkChatTools()
	v.checkChatMessages()
}

func (v *validator) checkChatTools() {
	tools := elements(v.body.Get("tools"))
	v.require(len(tools) > 0 || !v.has("tools"), "Invalid 'tools': empty array.")
	v.require(len(tools) <= 128, "Invalid 'tools': array too long. Expected at most 128 elements.")
	for _, name := range []string{"tool_choice", "parallel_tool_calls"} {
		v.require(len(tools) > 0 || !v.has(name), "'%s' is only allowed when 'tools' are specified.", name)
	}
	choice := v.body.Get("tool_choice")
	named := choice.Get(choice.Get("type").Str).IsObject()
	v.require(!choice.Exists() || named || among(choice.Str, "none auto required"), "Invalid value for 'tool_choice'.")
	for i, tool := range tools {
		path, kind := at("tools", i), tool.Get("type").Str
		v.require(kind == "function" || kind == "custom" && v.config.isOpenAI(v.dialect),
			"Invalid value: '%s' for '%s.type'.", kind, path)
		v.only(path, tool, "type "+kind)
		if kind == "function" {
			v.only(path+".function", tool.Get(kind), "name description parameters strict")
			v.checkNamedSchema(path+".function", tool.Get(kind), "parameters")
		}
	}
}

// checkNamedSchema checks a function or an output format of OpenAI's, whose JSON Schema is in a field.
func (v *validator) checkNamedSchema(path string, named gjson.Result, field string) {
	v.require(openAIName.MatchString(named.Get("name").Str),
		"Invalid '%s.name': string does not match pattern '%s'.", path, openAIName)
	if named.Get("strict").Bool() {
		v.checkStrictSchema(path+"."+field, named.Get(field), 0)
	}
}

func (v *validator) checkStrictSchema(path string, schema gjson.Result, depth int) {
	if !schema.IsObject() || depth == maxDepth {
		return
	}
	v.require(schema.Get("type").Str != "object" || schema.Get("additionalProperties").Type == gjson.False,
		"Invalid schema at '%s': 'additionalProperties' is required to be supplied and to be false.", path)
	required := elements(schema.Get("required"))
	for name, property := range schema.Get("properties").Map() {
		v.require(slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name }),
			"Invalid schema at '%s': 'required' must include every key in properties. Missing '%s'.", path, name)
		v.checkStrictSchema(path+"."+name, property, depth+1)
	}
	for _, inner := range append(elements(schema.Get("anyOf")), schema.Get("items")) {
		v.checkStrictSchema(path, inner, depth+1)
	}
}

func (v *validator) checkChatMessages() {
	const unanswered = "An assistant message with 'tool_calls' must be followed by tool messages responding to each " +
		"'tool_call_id'. The following tool_call_ids did not have response messages: %s"
	var open []string
	for i, message := range elements(v.body.Get("messages")) {
		path, id := at("messages", i), message.Get("tool_call_id").Str
		v.checkChatMessage(path, message)
		if message.Get("role").Str == "tool" {
			v.require(slices.Contains(open, id),
				"Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
			open = slices.DeleteFunc(open, func(other string) bool { return other == id })
			continue
		}
		v.require(len(open) == 0, unanswered, strings.Join(open, ", "))
		for j, call := range elements(message.Get("tool_calls")) {
			v.checkChatCall(at(path+".tool_calls", j), call)
			v.require(!slices.Contains(open, call.Get("id").Str), "Invalid '%s.tool_calls': duplicate id.", path)
			open = append(open, call.Get("id").Str)
		}
	}
	v.require(len(open) == 0, unanswered, strings.Join(open, ", "))
}

func (v *validator) checkChatMessage(path string, message gjson.Result) {
	role, content, calls := message.Get("role").Str, message.Get("content"), message.Get("tool_calls")
	allowed, known := chatRoles[role]
	v.require(known, "Invalid value: '%s' for '%s.role'.", role, path)
	if role == "assistant" {
		allowed.fields += " " + v.config.chatThoughtField(v.dialect)
	}
	v.only(path, message, "role content "+allowed.fields)
	v.require(content.Type == gjson.String || len(elements(content)) > 0 || content.Type == gjson.Null && calls.IsArray(),
		"Invalid value for '%s.content': expected a string or an array of parts.", path)
	v.require(!calls.IsArray() || len(calls.Array()) > 0, "Invalid '%s.tool_calls': empty array.", path)
	for i, part := range elements(content) {
		kind := part.Get("type").Str
		v.require(among(kind, allowed.parts), "Invalid '%s': a message with role '%s' cannot hold '%s'.", path, role, kind)
		v.require(part.Get(kind).Exists(), "Missing required parameter: '%s.%s'.", at(path+".content", i), kind)
		v.only(at(path+".content", i), part, "type prompt_cache_breakpoint "+kind)
	}
}

func (v *validator) checkChatCall(path string, call gjson.Result) {
	id := call.Get("id").Str
	v.only(path, call, "id type index function custom")
	v.require(id != "" && len(id) <= maxChatID,
		"Invalid '%s.id': expected a string with maximum length %d, but got length %d.", path, maxChatID, len(id))
	v.require(v.dialect != Mistral || mistralID.MatchString(id),
		"Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", id)
	v.require(call.Get("type").Str == "custom" || call.Get("function.arguments").Type == gjson.String,
		"Invalid type for '%s.function.arguments': expected a string.", path)
}
