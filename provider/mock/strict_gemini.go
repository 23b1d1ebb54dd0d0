package mock

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	geminiFields = `model contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent
		serviceTier labels`
	generationFields = `maxOutputTokens candidateCount stopSequences temperature topP topK seed presencePenalty
		frequencyPenalty logprobs responseLogprobs responseMimeType responseSchema responseJsonSchema responseFormat
		responseModalities mediaResolution speechConfig imageConfig thinkingConfig`
	partData = "text inlineData fileData functionCall functionResponse executableCode codeExecutionResult"
	// schemaFields are the part of JSON Schema that parameters and responseSchema take.
	schemaFields = `type format title description nullable enum items minItems maxItems properties required minProperties
		maxProperties minLength maxLength pattern example anyOf propertyOrdering default minimum maximum`
)

var (
	geminiName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}$`)
	snakeCase  = regexp.MustCompile(`_[a-z]`)
	// standInSignatures are what Google tells callers to send for a function call that Gemini did not make.
	standInSignatures = []string{"skip_thought_signature_validator", "context_engineering_is_the_way_to_go"}
)

// protoFields checks an object of Google's, whose fields may also be spelled in snake case, and returns the fields by
// their names in camel case.
func (v *validator) protoFields(path string, value gjson.Result, list string) map[string]gjson.Result {
	v.require(value.IsObject() || value.Type == gjson.Null, "Invalid value at '%s': expected an object.", path)
	fields := map[string]gjson.Result{}
	for name, field := range value.Map() {
		camel := snakeCase.ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
		v.require(among(camel, list), "Invalid JSON payload received. Unknown name %q at '%s': Cannot find field.",
			name, path)
		if field.Type != gjson.Null {
			fields[camel] = field
		}
	}
	return fields
}

// validateGemini checks a request to generateContent, in the Gemini API or on Vertex.
func validateGemini(v *validator) {
	body := v.protoFields("", v.body, geminiFields)
	system := v.protoFields("system_instruction", body["systemInstruction"], "role parts")
	for i, part := range elements(system["parts"]) {
		v.protoFields(at("system_instruction.parts", i), part, "text")
	}
	declared := v.checkGeminiTools(body["tools"])
	choice := v.protoFields("tool_config", body["toolConfig"],
		"functionCallingConfig retrievalConfig includeServerSideToolInvocations")
	calling := v.protoFields("function_calling_config", choice["functionCallingConfig"], "mode allowedFunctionNames")
	v.require(declared || len(calling) == 0, "Function calling config is set without function_declarations.")

	version := generation(geminiVersion, v.request.Model)
	config := v.protoFields("generation_config", body["generationConfig"], generationFields)
	v.between("generationConfig.temperature", 0, 2)
	v.require(len(elements(config["stopSequences"])) <= 5, "The number of stop_sequences must not exceed 5.")
	v.checkGeminiSchema("generation_config.response_schema", config["responseSchema"], 0)
	v.require(!declared || config["responseMimeType"].Str != jsonType || version == 0 || version >= 30,
		"Function calling with a response mime type: 'application/json' is unsupported")
	thinking := v.protoFields("thinking_config", config["thinkingConfig"], "includeThoughts thinkingBudget thinkingLevel")
	if thinking["thinkingLevel"].Exists() {
		v.require(version == 0 || version >= 30, "Thinking level is not supported for this model.")
		v.require(!thinking["thinkingBudget"].Exists(), "You can only set only one of thinking budget and thinking level.")
	}
	v.checkContents(elements(body["contents"]))
}

// checkGeminiTools reports whether the tools declare a function.
func (v *validator) checkGeminiTools(tools gjson.Result) bool {
	var names []string
	for i, tool := range elements(tools) {
		fields := v.protoFields(at("tools", i), tool, `functionDeclarations googleSearch googleSearchRetrieval googleMaps
			codeExecution urlContext fileSearch computerUse retrieval`)
		for j, declaration := range elements(fields["functionDeclarations"]) {
			path := at(at("tools", i)+".function_declarations", j)
			function := v.protoFields(path, declaration,
				"name description parameters parametersJsonSchema response responseJsonSchema behavior")
			name := function["name"].Str
			v.require(geminiName.MatchString(name), "%s.name: Invalid function name.", path)
			v.require(!slices.Contains(names, name), "Duplicate function declaration found: %s", name)
			v.require(!function["parameters"].Exists() || !function["parametersJsonSchema"].Exists(),
				"%s: parameters_json_schema must not be set when parameters is set.", path)
			v.checkGeminiSchema(path+".parameters", function["parameters"], 0)
			names = append(names, name)
		}
	}
	return len(names) > 0
}

func (v *validator) checkGeminiSchema(path string, schema gjson.Result, depth int) {
	if !schema.Exists() || depth == maxDepth {
		return
	}
	fields := v.protoFields(path, schema, schemaFields)
	kind := strings.ToLower(fields["type"].Str)
	v.require(!fields["type"].Exists() || among(kind, "string number integer boolean array object null"),
		"Invalid value at '%s.type': %s", path, fields["type"].Raw)
	v.require(kind != "array" || fields["items"].Exists(), "%s.items: missing field.", path)
	for _, value := range elements(fields["enum"]) {
		v.require(value.Type == gjson.String, "Invalid value at '%s.enum' (TYPE_STRING), %s", path, value.Raw)
	}
	for name, property := range fields["properties"].Map() {
		v.checkGeminiSchema(path+".properties."+name, property, depth+1)
	}
	for _, inner := range append(elements(fields["anyOf"]), fields["items"]) {
		v.checkGeminiSchema(path, inner, depth+1)
	}
}

// A geminiTurn is what one entry of contents says about function calls.
type geminiTurn struct {
	calls, responses []string // the functions' names
	unsigned         bool     // its first call has no thought signature
}

func (v *validator) checkContents(contents []gjson.Result) {
	const mismatch = "Please ensure that the function response parts match the function call parts of the function " +
		"call turn, in number and in order."
	var previous geminiTurn
	var previousRole, unsigned string
	for i, content := range contents {
		fields := v.protoFields(at("contents", i), content, "role parts")
		role := fields["role"].Str
		v.require(among(role, "user model") || role == "" && v.config.Cloud == "", "Please use a valid role: user, model.")
		turn := v.checkParts(at("contents", i)+".parts", elements(fields["parts"]))
		v.require(slices.Equal(turn.responses, previous.calls), mismatch)
		v.require(len(turn.calls) == 0 || role == "model" && i > 0 && previousRole != "model",
			"Please ensure that function call turn comes immediately after a user turn or after a function response turn.")
		switch {
		case role != "model" && len(turn.responses) == 0: // Only the calls since the user last spoke need signatures.
			unsigned = ""
		case turn.unsigned:
			unsigned = turn.calls[0]
		}
		previous, previousRole = turn, role
	}
	v.require(len(previous.calls) == 0, mismatch)
	v.require(unsigned == "" || generation(geminiVersion, v.request.Model) < 30,
		"Function call `%s` is missing a thought_signature in functionCall parts.", unsigned)
}

func (v *validator) checkParts(path string, parts []gjson.Result) (turn geminiTurn) {
	v.require(len(parts) > 0, "%s must not be empty.", path)
	for i, part := range parts {
		path := at(path, i)
		fields := v.protoFields(path, part, partData+" thought thoughtSignature videoMetadata mediaResolution partMetadata")
		signature := fields["thoughtSignature"].Str
		data := slices.DeleteFunc(strings.Fields(partData), func(name string) bool { return !fields[name].Exists() })
		v.require(len(data) == 1 && (fields["text"].Raw != `""` || signature != ""),
			"%s.data: required oneof field 'data' must have one initialized field", path)
		v.require(signature == "" || signature == ThoughtSignature(v.config.Cloud) || isStandIn(signature),
			"%s: Corrupted thought signature.", path)
		v.protoFields(path+".inline_data", fields["inlineData"], "mimeType data displayName")
		v.protoFields(path+".file_data", fields["fileData"], "mimeType fileUri displayName")
		if fields["functionCall"].Exists() {
			call := v.protoFields(path+".function_call", fields["functionCall"], "id name args")
			v.require(!call["args"].Exists() || call["args"].IsObject(), "Invalid value at '%s.function_call.args'", path)
			turn.unsigned = turn.unsigned || len(turn.calls) == 0 && signature == ""
			turn.calls = append(turn.calls, call["name"].Str)
		}
		if fields["functionResponse"].Exists() {
			result := v.protoFields(path+".function_response", fields["functionResponse"], "id name response parts")
			v.require(result["response"].IsObject(), "Invalid value at '%s.function_response.response'", path)
			v.require(!result["parts"].Exists() || generation(geminiVersion, v.request.Model) >= 30,
				"Multimodal function responses are not supported for this model.")
			turn.responses = append(turn.responses, result["name"].Str)
		}
	}
	return turn
}

// isStandIn reports whether signature is a stand-in, as it is or in the base64 that the SDKs make of it.
func isStandIn(signature string) bool {
	decoded, _ := base64.StdEncoding.DecodeString(signature) // Text that is not base64 matches nothing.
	return slices.Contains(standInSignatures, signature) || slices.Contains(standInSignatures, string(decoded))
}
