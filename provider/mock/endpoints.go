package mock

import "github.com/tidwall/gjson"

// An endpoint describes one POST route of a provider's API. These fields hold gjson paths into the request: required
// for the mandatory fields, prompt for those that count as input, and ceilings for the cap on output tokens.
type endpoint struct {
	format   Dialect
	required []string
	prompt   []string
	ceilings []string
	toolName string // the gjson path of the offered tools' names
	streams  bool   // it always streams, whatever the body says
	free     bool   // it counts against no limit and costs nothing
	encoder  encoder
	// unwrap, if set, checks what a cloud adds to the vendor's body, and returns that body.
	unwrap func(body gjson.Result, model string) (gjson.Result, error)
	// validate, if set, checks a body for a provider with Config.Strict.
	validate func(*validator)
}

var openAIEndpoints = map[string]*endpoint{
	"/chat/completions": {
		format: OpenAI, required: []string{"messages"}, prompt: []string{"messages"},
		ceilings: []string{"max_completion_tokens", "max_tokens"}, toolName: "tools.#.function.name", encoder: chatEncoder,
		validate: validateChat,
	},
	"/responses": {
		format: OpenAI, required: []string{"input or previous_response_id"}, prompt: []string{"instructions", "input"},
		ceilings: []string{"max_output_tokens"}, toolName: "tools.#.name", encoder: responseEncoder,
		validate: validateResponses,
	},
	"/completions": {
		format: OpenAI, required: []string{"prompt"}, prompt: []string{"prompt"}, ceilings: []string{"max_tokens"},
		encoder: completionEncoder,
	},
	"/embeddings": {
		format: OpenAI, required: []string{"input"}, prompt: []string{"input"}, encoder: encoder{plain: embeddingsReply},
	},
}

var anthropicEndpoints = map[string]*endpoint{
	"/v1/messages": {
		format: Anthropic, required: []string{"messages", "max_tokens"}, prompt: []string{"system", "messages"},
		ceilings: []string{"max_tokens"}, toolName: "tools.#.name", encoder: messageEncoder, validate: validateMessages,
	},
	"/v1/messages/count_tokens": {
		format: Anthropic, required: []string{"messages"}, prompt: []string{"system", "messages"}, free: true,
		encoder:  encoder{plain: func(c completion) object { return object{"input_tokens": c.Input} }},
		validate: validateMessages,
	},
}

// geminiEndpoints are keyed by what follows the model's name and a colon.
var geminiEndpoints = map[string]*endpoint{
	"generateContent":       generateContent(false, geminiEncoder),
	"streamGenerateContent": generateContent(true, geminiArrayEncoder),
	"countTokens": {
		format: Gemini, required: []string{"contents or generateContentRequest"},
		prompt: []string{"contents", "generateContentRequest"}, free: true,
		encoder: encoder{plain: func(c completion) object { return object{"totalTokens": c.Input} }},
	},
	"embedContent": {
		format: Gemini, required: []string{"content"}, prompt: []string{"content"},
		encoder: encoder{plain: geminiEmbedding},
	},
	"batchEmbedContents": {
		format: Gemini, required: []string{"requests"}, prompt: []string{"requests.#.content"},
		encoder: encoder{plain: geminiEmbeddings},
	},
}

// geminiEvents is streamGenerateContent with alt=sse.
var geminiEvents = generateContent(true, geminiEncoder)

func generateContent(streams bool, s encoder) *endpoint {
	return &endpoint{
		format: Gemini, required: []string{"contents"},
		prompt:   []string{"systemInstruction", "system_instruction", "contents"},
		ceilings: []string{"generationConfig.maxOutputTokens", "generation_config.max_output_tokens"},
		toolName: "tools.#.functionDeclarations.#.name", streams: streams, encoder: s, validate: validateGemini,
	}
}

func modelList(format Dialect, names []string) object {
	models := []object{}
	for _, name := range names {
		switch format {
		case Anthropic:
			models = append(models, object{
				"type": "model", "id": name, "display_name": name, "created_at": "2026-01-01T00:00:00Z",
			})
		case Gemini:
			models = append(models, object{"name": "models/" + name, "displayName": name})
		default:
			models = append(models, object{"object": "model", "id": name, "created": 1767225600, "owned_by": "mock"})
		}
	}
	switch format {
	case Anthropic:
		return object{"data": models, "has_more": false, "first_id": names[0], "last_id": names[len(names)-1]}
	case Gemini:
		return object{"models": models}
	default:
		return object{"object": "list", "data": models}
	}
}
