package mock

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	responsesFields = openAIFields + `input instructions max_output_tokens max_tool_calls previous_response_id
		conversation background background_options include prompt reasoning text truncation context_management
		access_programs client_metadata`
	// otherItems are the types of item whose fields are not checked.
	otherItems = `item_reference additional_tools configuration_update compaction compaction_trigger web_search_call
		file_search_call computer_call computer_call_output tool_search_call tool_search_output image_generation_call
		code_interpreter_call local_shell_call local_shell_call_output shell_call shell_call_output apply_patch_call
		apply_patch_call_output mcp_list_tools mcp_approval_request mcp_approval_response mcp_call program program_output`
	inputParts     = "input_text input_image input_file"
	maxResponsesID = 64
)

// responseItems holds, for each type of item, the start of its id and its required and optional fields.
var responseItems = map[string]struct{ idPrefix, required, optional string }{
	"message":                 {"msg", "role content", "phase"},
	"reasoning":               {"rs", "summary", "content encrypted_content"},
	"function_call":           {"fc", "call_id name arguments", "namespace caller async encrypted_function_args"},
	"function_call_output":    {"fc", "call_id output", "name namespace caller"},
	"custom_tool_call":        {"ctc", "call_id name input", "namespace caller async"},
	"custom_tool_call_output": {"ctc", "call_id output", "name caller"},
}

// validateResponses checks a request to OpenAI's Responses API.
func validateResponses(v *validator) {
	v.unknownField = "Unknown parameter: '%s'."
	v.only("", v.body, responsesFields)
	v.only("stream_options", v.body.Get("stream_options"), "include_obfuscation")
	v.only("reasoning", v.body.Get("reasoning"), "effort summary generate_summary context mode")
	v.only("text", v.body.Get("text"), "format verbosity")
	v.only("text.format", v.body.Get("text.format"), "type name description schema strict")
	v.between("temperature", 0, 2)
	v.between("top_p", 0, 1)
	v.between("max_output_tokens", 16, maxOutput)
	if v.body.Get("text.format.type").Str == "json_schema" {
		v.checkNamedSchema("text.format", v.body.Get("text.format"), "schema")
	}
	for i, tool := range elements(v.body.Get("tools")) {
		v.require(tool.Get("type").Str != "", "Missing required parameter: 'tools.%d.type'.", i)
		if tool.Get("type").Str == "function" {
			v.only(at("tools", i), tool,
				"type name description parameters strict async defer_loading allowed_callers output_schema")
			v.checkNamedSchema(at("tools", i), tool, "parameters")
		}
	}
	var called, open []string
	for i, item := range elements(v.body.Get("input")) {
		kind, id := cmp.Or(item.Get("type").Str, "message"), item.Get("call_id").Str
		v.checkItem(at("input", i), kind, item)
		switch kind {
		case "function_call", "custom_tool_call":
			called, open = append(called, id), append(open, id)
		case "function_call_output", "custom_tool_call_output":
			v.require(slices.Contains(called, id) || v.has("previous_response_id") || v.has("conversation"),
				"No tool call found for function call output with call_id %s.", id)
			open = slices.DeleteFunc(open, func(other string) bool { return other == id })
		}
	}
	v.require(len(open) == 0, "No tool output found for function call %s.", strings.Join(open, ", "))
}

func (v *validator) checkItem(path, kind string, item gjson.Result) {
	rules, checked := responseItems[kind]
	if !checked {
		v.require(among(kind, otherItems), "Invalid value: '%s' for '%s.type'.", kind, path)
		return
	}
	v.only(path, item, "type id status "+rules.required+" "+rules.optional)
	for name := range strings.FieldsSeq(rules.required) {
		v.require(item.Get(name).Type != gjson.Null, "Missing required parameter: '%s.%s'.", path, name)
	}
	id := item.Get("id").Str
	v.require(id == "" || strings.HasPrefix(id, rules.idPrefix),
		"Invalid '%s.id': '%s'. Expected an ID that begins with '%s'.", path, id, rules.idPrefix)
	v.require(max(len(id), len(item.Get("call_id").Str)) <= maxResponsesID,
		"Invalid '%s': id too long. Expected a string with maximum length %d.", path, maxResponsesID)
	switch kind {
	case "message":
		role, parts := item.Get("role").Str, inputParts
		v.require(among(role, "user assistant system developer"), "Invalid value: '%s' for '%s.role'.", role, path)
		if role == "assistant" {
			parts = "output_text refusal"
		}
		v.checkPartTypes(path+".content", item.Get("content"), parts)
	case "reasoning":
		stored := v.body.Get("store").Type != gjson.False && v.config.Account.owns(id)
		v.require(stored || item.Get("encrypted_content").Str != "",
			"Item with id '%s' not found. Items are not persisted when `store` is set to false.", id)
		v.checkPartTypes(path+".summary", item.Get("summary"), "summary_text")
	case "function_call":
		v.require(item.Get("arguments").Type == gjson.String, "Invalid type for '%s.arguments': expected a string.", path)
	case "function_call_output", "custom_tool_call_output":
		v.checkPartTypes(path+".output", item.Get("output"), inputParts)
	}
}

func (v *validator) checkPartTypes(path string, content gjson.Result, types string) {
	v.require(content.Type == gjson.String || content.IsArray(),
		"Invalid type for '%s': expected a string or an array.", path)
	for i, part := range elements(content) {
		kind := part.Get("type").Str
		v.require(among(kind, types), "Invalid value: '%s' for '%s'. Supported values are: %s.", kind, at(path, i), types)
		v.only(at(path, i), part, `type text annotations logprobs refusal image_url detail file_id file_url file_data
			filename prompt_cache_breakpoint`)
	}
}
