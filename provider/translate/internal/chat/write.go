package chat

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

const (
	maxStops = 4
	// maxOpenAITools is the most tools that OpenAI takes in a chat.
	maxOpenAITools = 128
	// mistralIDBytes is the one length that Mistral takes for the id of a tool call.
	mistralIDBytes = 9
	claudeMark     = `"cache_control":{"type":"ephemeral"}`
	// From these versions on, a chat at OpenAI takes tools only without an effort; then only with the effort none; and
	// then not at all, since a model may refuse none.
	firstToolsWithoutEffort, firstToolsWithNone, firstWithoutTools = 504, 506, 600
)

type writer struct{ *gpt.Draft }

// Write writes the body of a request. It leaves stream_options to the gateway, since some servers refuse it.
func Write(d *neutral.Draft) {
	w := writer{gpt.NewDraft(d)}
	w.Put(`{"model":$`, w.Model)
	if w.Stream {
		w.Put(`"stream":true`)
	}
	if w.Provider == "openrouter" && strings.Contains(w.Model, "claude") { // Claude caches only what is marked.
		w.Mark = claudeMark
		if w.IsConversation() && !w.OnlyMarks {
			w.Put(claudeMark)
		}
	}
	w.limitEffort()
	w.putSettings()
	w.putTools()
	w.Put(`"messages":[`)
	w.putMessages()
	w.Put(`]`)
	w.PutCacheKey()
	w.Put(`}`)
}

// limitEffort lowers the effort to what OpenAI allows in a chat, which is less than in a response.
func (w writer) limitEffort() {
	if !w.AtOpenAI() || !w.Reasons {
		return
	}
	w.Effort = min(w.Effort, neutral.ExtraHigh)
	if len(w.Tools) == 0 || w.Version < firstToolsWithoutEffort || w.Effort == neutral.NoEffort {
		return
	}
	w.RefuseIf(w.Version >= firstWithoutTools, "tools in a chat with this model")
	w.OmitIf(w.Reasoning.IsStated(), "reasoning")
	w.Effort = 0
	if w.Version >= firstToolsWithNone {
		w.Effort = neutral.NoEffort
	}
}

func (w writer) putSettings() {
	switch {
	case w.MaxOutput == 0:
	case w.MaxCompletionTokens || w.Reasons:
		w.Put(`"max_completion_tokens":$`, w.Ceiling())
	default:
		w.Put(`"max_tokens":$`, w.Ceiling())
	}
	w.Optional("reasoning_effort", neutral.Text(w.Effort.String()))
	w.Optional("verbosity", w.TakenVerbosity())
	sampling := map[string]string{
		"temperature": "temperature", "top_p": "top_p", "seed": "seed",
		"frequency_penalty": "frequency_penalty", "presence_penalty": "presence_penalty",
	}
	if w.Provider == "mistral" {
		delete(sampling, "seed")
	}
	w.PutSampling(sampling)
	if len(w.Stop) > 0 {
		w.RefuseIf(w.Reasons, "stop sequences")
		w.RefuseIf(len(w.Stop) > maxStops, "so many stop sequences")
		w.Put(`"stop":$`, w.Stop)
	}
	switch {
	case w.Format == nil:
	case w.Format.Schema == "":
		w.Put(`"response_format":{"type":"json_object"}`)
	default:
		w.Put(`"response_format":{"type":"json_schema","json_schema":{`)
		w.PutSchema()
		w.Put(`}}`)
	}
}

func (w writer) putTools() {
	if len(w.Tools) == 0 {
		return
	}
	w.RefuseIf(w.IsOpenAIs() && len(w.Tools) > maxOpenAITools, "so many tools")
	w.Put(`"tools":[`)
	for i := range w.Tools {
		w.Put(`{"type":"function","function":{`)
		if isStrict := w.PutFunction(&w.Tools[i]); isStrict {
			w.Put(`"strict":true`)
		}
		w.Put(`}}`)
	}
	w.Put(`]`)
	if w.Chosen != "" {
		w.Put(`"tool_choice":{"type":"function","function":{"name":$}}`, w.Chosen)
	}
	w.PutToolUse()
}

// conversation returns the messages as they are sent.
func (w writer) conversation() []neutral.Message {
	// The chat templates of many open models refuse a system message that is not the first.
	stays := func(int) bool { return w.IsOpenAIs() || w.Provider == "azure" }
	return neutral.AttachMedia(neutral.SystemAsUser(w.Readable(w.Messages), stays))
}

func (w writer) putMessages() {
	w.putMessage("system", w.System)
	previous := neutral.System
	for _, m := range w.conversation() {
		switch m.Role {
		case neutral.System:
			w.putMessage("system", m.Parts)
		case neutral.User:
			if previous == neutral.Results && w.Provider == "mistral" { // It refuses a user's message after a tool's.
				w.Put(`{"role":"assistant","content":"(The tools have answered.)"}`)
			}
			w.putMessage("user", m.Parts)
		case neutral.Assistant:
			w.putAnswer(m.Parts)
		case neutral.Results:
			for i := range m.Parts {
				text, _ := neutral.Split(m.Parts[i].ErrorText(), `\n`)
				w.Put(`{"role":"tool","tool_call_id":$,"content":$}`, w.callID(m.Parts[i].ID), text)
			}
		}
		previous = m.Role
	}
}

func (w writer) callID(id string) string {
	if w.Provider == "mistral" {
		return neutral.Hash(id, mistralIDBytes)
	}
	return id
}

// putMessage writes plain text as one string, which every server takes, unless a part of it might need a mark.
func (w writer) putMessage(role string, parts []neutral.Part) {
	if len(parts) == 0 {
		return
	}
	if w.Mark == "" && !slices.ContainsFunc(parts, func(part neutral.Part) bool { return part.Kind != neutral.Plain }) {
		text, _ := neutral.Split(parts, neutral.Paragraph)
		w.Put(`{"role":$,"content":$}`, role, text)
		return
	}
	w.Put(`{"role":$,"content":[`, role)
	for i := range parts {
		switch part := &parts[i]; part.Kind {
		case neutral.Image:
			w.Put(`{"type":"image_url","image_url":{"url":$`, part.Media.Address())
			w.Optional("detail", part.Media.Detail)
			w.Put(`}`)
		case neutral.Document:
			w.RefuseIf(part.Media.URL != "", "documents by URL")
			w.RefuseIf(slices.Contains([]string{"groq", "mistral", "bedrock"}, w.Provider), "documents")
			w.RefuseIf(part.Media.Type != neutral.PDF, neutral.MediaType)
			w.Put(`{"type":"file","file":{"filename":$,"file_data":$}`, gpt.FileName(part.Media), part.Media.Address())
		default:
			w.Put(`{"type":"text","text":$`, part.Text)
		}
		w.PutMark(&parts[i])
		w.Put(`}`)
	}
	w.Put(`]}`)
}

func (w writer) putAnswer(parts []neutral.Part) {
	var thoughts []neutral.Text
	var calls []neutral.Part
	for _, part := range parts {
		switch {
		case part.Kind == neutral.Thought && part.State.Payload == wantedBack:
			thoughts = append(thoughts, part.Text)
		case part.Kind == neutral.Call:
			part.ID = w.callID(part.ID)
			calls = append(calls, part)
		}
	}
	w.Put(`{"role":"assistant"`)
	if text, _ := neutral.Split(parts, neutral.Paragraph); text != "" || len(calls) == 0 {
		w.Put(`"content":$`, text)
	} else {
		w.Put(`"content":null`)
	}
	if len(thoughts) == 0 && len(calls) > 0 && w.requiresReasoning() {
		thoughts = []neutral.Text{" "} // An empty text may count as missing.
	}
	w.Optional(wantedBack, neutral.Join(thoughts, ""))
	putCalls(&w.Writer, calls)
	w.Put(`}`)
}

// requiresReasoning reports whether the server may refuse a tool call without its reasoning, even another model's. The
// providers that only host these models refuse the member instead, or do without it.
func (w writer) requiresReasoning() bool {
	model := strings.ToLower(w.Model)
	isHost := slices.Contains([]string{"azure", "bedrock", "groq", "openrouter"}, w.Provider)
	return !isHost && (strings.Contains(model, "deepseek") || strings.Contains(model, "kimi"))
}

// putSignature writes the state of a reply's call, if it has any. Google's own Chat endpoint uses the same member, so
// many clients send it back.
func putSignature(w *neutral.Writer, call *neutral.Part) {
	if call.State.Payload != "" {
		w.Put(`"extra_content":{"google":{"thought_signature":$}}`, call.State.Wrap())
	}
}

// putCalls writes the tool calls of a message, if it has any.
func putCalls(w *neutral.Writer, calls []neutral.Part) {
	if len(calls) == 0 {
		return
	}
	w.Put(`"tool_calls":[`)
	for _, call := range calls {
		if call.Custom {
			w.Put(`{"id":$,"type":"custom","custom":{"name":$,"input":$}`, call.ID, call.Name, call.Text)
		} else {
			w.Put(`{"id":$,"type":"function","function":{"name":$,"arguments":$}`, call.ID, call.Name, call.Text)
		}
		putSignature(w, &call)
		w.Put(`}`)
	}
	w.Put(`]`)
}
