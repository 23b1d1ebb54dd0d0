// Package gemini writes requests for Google's generateContent, and reads their replies.
package gemini

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// noSignature is what Google tells callers to send with a function call that Gemini did not make.
const noSignature neutral.Text = "skip_thought_signature_validator"

const (
	maxStops = 5
	// firstThinking is the first version that thinks. firstSigning also wants its signatures back, takes a level in place
	// of a budget, media in a function's response, and a schema for the answer together with tools.
	firstThinking, firstSigning = 205, 300
	// leastProBudget and mostBudget bound the budgets that the models before firstSigning take.
	leastProBudget, leastLiteBudget, mostBudget = 128, 512, 24576
)

var (
	geminiVersion = regexp.MustCompile(`gemini-(\d)(?:\.(\d))?`)
	mediaTypes    = []string{"image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", neutral.PDF}
	modes         = map[neutral.Choice]string{neutral.Auto: "AUTO", neutral.None: "NONE", neutral.Required: "ANY"}
)

type writer struct {
	*neutral.Draft
	version int
}

// Write writes the body of a request. The path names the model, and says whether the reply is streamed.
func Write(d *neutral.Draft) {
	// A name without a version, such as gemini-flash-latest, stands for a current model.
	w := writer{d, cmp.Or(neutral.Version(geminiVersion, d.Model), firstSigning)}
	w.Put(`{"generationConfig":{`)
	w.putSettings()
	w.putThinking()
	w.Put(`}`)
	w.putTools()
	if len(w.System) > 0 {
		w.Put(`"systemInstruction":{"parts":[`)
		w.putParts(w.System)
		w.Put(`]}`)
	}
	w.Put(`"contents":[`)
	for _, m := range w.conversation() {
		if m.Role == neutral.Assistant {
			w.Put(`{"role":"model","parts":[`)
		} else {
			w.Put(`{"role":"user","parts":[`)
		}
		w.putParts(m.Parts)
		w.Put(`]}`)
	}
	w.Put(`]}`)
	marks, _ := w.Marks()
	w.OmitIf(marks > 0, "cache_control")
	w.OmitIf(w.OnlyMarks, "prompt_cache_options")
	w.OmitIf(w.CacheKey != "", "prompt_cache_key")
	w.OmitIf(w.Verbosity != "", "verbosity")
}

func (w writer) putSettings() {
	if w.MaxOutput > 0 {
		w.Put(`"maxOutputTokens":$`, w.Ceiling())
	}
	// Most of the models refuse the penalties.
	w.PutSampling(map[string]string{"temperature": "temperature", "top_p": "topP", "top_k": "topK", "seed": "seed"})
	if len(w.Stop) > 0 {
		w.RefuseIf(len(w.Stop) > maxStops, "so many stop sequences")
		w.Put(`"stopSequences":$`, w.Stop)
	}
	if w.Format == nil {
		return
	}
	w.RefuseIf(len(w.Tools) > 0 && w.version < firstSigning, "structured output together with tools")
	w.OmitIf(w.Format.Description != "", "format_description")
	w.Put(`"responseMimeType":"application/json"`)
	if w.Format.Schema != "" {
		w.Put(`"responseJsonSchema":$`, w.Format.Schema)
	}
}

func (w writer) putThinking() {
	level := w.Reasoning.Level()
	if w.version < firstThinking || level == 0 && !w.Reasoning.Summary {
		w.OmitIf(w.version < firstThinking && w.Reasoning.IsStated(), "reasoning")
		return
	}
	w.Put(`"thinkingConfig":{`)
	if w.Reasoning.Summary {
		w.Put(`"includeThoughts":true`)
	}
	switch {
	case level == 0:
	case w.version < firstSigning:
		w.Put(`"thinkingBudget":$`, w.budget())
	case level == neutral.Medium && strings.Contains(w.Model, "gemini-3-pro"): // It has only two levels.
		w.Put(`"thinkingLevel":"HIGH"`)
	default:
		w.Put(`"thinkingLevel":$`, strings.ToUpper(level.Within(neutral.Low, neutral.High).String()))
	}
	w.Put(`}`)
}

func (w writer) budget() int64 {
	budget := min(w.Reasoning.Tokens(w.Ceiling()), mostBudget)
	switch {
	case strings.Contains(w.Model, "pro"):
		return max(budget, leastProBudget)
	case budget > 0 && strings.Contains(w.Model, "lite"):
		return max(budget, leastLiteBudget)
	}
	return budget
}

func (w writer) putTools() {
	if len(w.Tools) == 0 {
		return
	}
	w.Put(`"tools":[{"functionDeclarations":[`)
	for _, tool := range w.Tools {
		w.Put(`{"name":$`, tool.Wire())
		w.Optional("description", tool.Description)
		w.Put(`"parametersJsonSchema":$}`, tool.Schema) // The member parameters takes only a part of JSON Schema.
		w.OmitIf(tool.Strict, "strict")
		w.OmitIf(tool.Marked, "cache_control")
	}
	w.Put(`]}]`)
	w.OmitIf(w.Serial, "parallel_tool_calls")
	if w.Choice != "" {
		w.Put(`"toolConfig":{"functionCallingConfig":{"mode":$`, modes[w.Choice])
		if w.Chosen != "" {
			w.Put(`"allowedFunctionNames":[$]`, w.Chosen)
		}
		w.Put(`}}`)
	}
}

// conversation returns the messages as they are sent.
func (w writer) conversation() []neutral.Message {
	messages := neutral.SystemAsUser(w.Readable(w.Messages), nil)
	// Gemini gets only the signatures of its reasoning back, each with the call that follows it.
	messages = neutral.Filter(signCalls(messages), func(part *neutral.Part) bool { return part.Kind != neutral.Thought })
	if w.version < firstSigning {
		messages = neutral.AttachMedia(messages)
	}
	return w.OpenedByUser(messages)
}

// signCalls moves each signature to the call that follows it. It changes the parts, which must be copies.
func signCalls(messages []neutral.Message) []neutral.Message {
	for _, m := range messages {
		var state neutral.State
		for i, part := range m.Parts {
			switch part.Kind {
			case neutral.Thought:
				state = part.State
			case neutral.Call:
				m.Parts[i].State, state = state, neutral.State{}
			}
		}
	}
	return messages
}

func (w writer) putParts(parts []neutral.Part) {
	needsSignature := w.version >= firstSigning // Of parallel calls, only the first has one.
	for i := range parts {
		switch part := &parts[i]; part.Kind {
		case neutral.Call:
			w.Put(`{"functionCall":{`)
			w.putName(part)
			w.Put(`"args":$}`, part.Arguments())
			if needsSignature || part.State.Payload != "" {
				w.Put(`"thoughtSignature":$`, cmp.Or(part.State.Payload, noSignature))
			}
			needsSignature = false
			w.Put(`}`)
		case neutral.Result:
			w.putResult(part)
		case neutral.Image, neutral.Document:
			w.RefuseIf(part.Media.URL != "", neutral.MediaByURL)
			w.RefuseIf(!slices.Contains(mediaTypes, part.Media.Type), neutral.MediaType)
			w.OmitIf(part.Media.Detail != "", "detail")
			w.OmitIf(part.Media.Name != "", "filename")
			w.Put(`{"inlineData":{"mimeType":$,"data":$}}`, part.Media.Type, part.Media.Data)
		default:
			w.Put(`{"text":$}`, part.Text)
		}
	}
}

// putName names a call or its result. Vertex and the older models pair them by name and order alone.
func (w writer) putName(part *neutral.Part) {
	if w.Provider != "vertex" && w.version >= firstSigning {
		w.Put(`"id":$`, part.ID)
	}
	w.Put(`"name":$`, part.Name)
}

func (w writer) putResult(result *neutral.Part) {
	text, media := neutral.Split(result.Content, `\n`)
	w.Put(`{"functionResponse":{`)
	w.putName(result)
	if result.Failed {
		w.Put(`"response":{"error":$}`, text)
	} else {
		w.Put(`"response":{"output":$}`, text)
	}
	if len(media) > 0 && w.version >= firstSigning {
		w.Put(`"parts":[`)
		w.putParts(media)
		w.Put(`]`)
	}
	w.Put(`}}`)
}
