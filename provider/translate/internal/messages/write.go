package messages

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

const (
	// Version is the version of the API that requests are written in.
	Version = "2023-06-01"
	// bindingBeta allows the member block_binding.
	bindingBeta = "thinking-binding-controls-2026-08-01"
	// defaultMaxTokens is sent to a model of unknown limit, if the caller has set none.
	defaultMaxTokens = 8192
	leastBudget      = 1024
	maxMarks         = 4
	mark             = `"cache_control":{"type":"ephemeral"}`
)

var imageTypes = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}

type writer struct {
	*neutral.Draft
	model
	// marksLeft is how many more of the caller's cache marks are carried.
	marksLeft int
	enforced  enforced
}

// Write writes the body of a request.
func Write(d *neutral.Draft) {
	w := &writer{Draft: d, model: modelOf(d.Target), marksLeft: maxMarks}
	messages := w.conversation()
	maxTokens := cmp.Or(w.Ceiling(), w.ModelLimit, defaultMaxTokens)
	w.Put(`{"model":$,"max_tokens":$`, w.Model, maxTokens)
	if w.Stream {
		w.Put(`"stream":true`)
	}
	effort, thinks := w.putThinking(messages, maxTokens)
	w.putOutputConfig(effort)
	w.putSampling(thinks)
	w.putPrompt(messages)
	w.Put(`}`)
	w.OmitIf(w.Verbosity != "", "verbosity")
	w.OmitIf(w.CacheKey != "", "prompt_cache_key")
}

// isNotBlank rejects a text of white space, which Claude refuses.
func isNotBlank(part *neutral.Part) bool { return part.Kind != neutral.Plain || !part.Text.IsBlank() }

func withoutBlanks(parts []neutral.Part) []neutral.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(part neutral.Part) bool { return !isNotBlank(&part) })
}

// conversation returns the messages as they are sent. Results are the start of a message of the user's.
func (w *writer) conversation() (messages []neutral.Message) {
	kept := w.Readable(neutral.Filter(w.Messages, isNotBlank))
	// A system message must follow the user's turn, and come before the assistant's.
	stays := func(i int) bool {
		return w.takesLateSystem() && i > 0 && kept[i-1].Role != neutral.Assistant &&
			(i == len(kept)-1 || kept[i+1].Role == neutral.Assistant)
	}
	for _, m := range neutral.SystemAsUser(kept, stays) {
		if m.Role == neutral.Results {
			m.Role = neutral.User
		}
		m.Parts = endingInCalls(m.Parts)
		messages = neutral.AppendMessage(messages, m)
	}
	return w.OpenedByUser(messages)
}

// endingInCalls moves what another model has said after its tool calls to before them. Claude would take the calls for
// unanswered.
func endingInCalls(parts []neutral.Part) []neutral.Part {
	isCall := func(part neutral.Part) bool { return part.Kind == neutral.Call }
	first, end := slices.IndexFunc(parts, isCall), len(parts)
	if first < 0 {
		return parts
	}
	for !isCall(parts[end-1]) {
		end--
	}
	return slices.Concat(parts[:first], parts[end:], parts[first:end])
}

// putThinking returns the effort to ask for, or 0, and whether thinking is on.
func (w *writer) putThinking(messages []neutral.Message, maxTokens int64) (effort neutral.Effort, thinks bool) {
	wanted, isForced := w.Reasoning, w.Choice == neutral.Required
	w.RefuseIf(isForced && w.version >= firstNoForcing, "a forced tool call")
	switch {
	case w.bindsThinking():
		return w.putAdaptive(), true
	case !wanted.IsStated():
	case wanted.Effort == neutral.NoEffort && w.alwaysThinks():
		return neutral.Low, true
	case wanted.Effort == neutral.NoEffort:
		if w.version >= firstThinksUnasked {
			w.Put(`"thinking":{"type":"disabled"}`)
		}
	case w.isClaude && w.version < firstThinking, isForced && w.version < firstThinksUnasked:
		w.Omit("reasoning")
	case w.version >= firstAdaptive:
		return w.putAdaptive(), true
	case wanted.Tokens(maxTokens) < leastBudget, !turnBeganThinking(messages):
		w.Omit("reasoning")
	default:
		w.Put(`"thinking":{"type":"enabled","budget_tokens":$}`, wanted.Tokens(maxTokens))
		return 0, true
	}
	return 0, false
}

// bindsThinking reports whether the model thinks unasked, will get its thinking back, and would refuse that after any
// change to the prompt before it. Callers of other APIs change their instructions and tools in mid-conversation.
func (w *writer) bindsThinking() bool { return w.version >= firstBound && !w.Style.HideReasoning }

func (w *writer) putAdaptive() neutral.Effort {
	w.Put(`"thinking":{"type":"adaptive"`)
	if w.bindsThinking() {
		w.Put(`"block_binding":{"prefix_mismatch_behavior":"drop_block"}`)
		w.Beta = bindingBeta
	}
	if w.Reasoning.Summary && w.version >= firstNoSampling {
		w.Put(`"display":"summarized"`)
	}
	w.Put(`}`)
	switch level := w.Reasoning.Level(); {
	case level == 0:
		return 0
	case w.version < firstNoSampling:
		return level.Within(neutral.Low, neutral.High)
	default:
		return max(level, neutral.Low)
	}
}

// turnBeganThinking reports whether thinking with a budget may be on. A loop of tool calls is one turn, and Claude
// refuses to think in a turn that did not begin with its own thinking.
func turnBeganThinking(messages []neutral.Message) bool {
	began := true
	for _, m := range slices.Backward(messages) {
		if m.Role == neutral.Assistant {
			began = m.Parts[0].Kind == neutral.Thought
		} else if m.Parts[0].Kind != neutral.Result {
			break
		}
	}
	return began
}

func (w *writer) putOutputConfig(effort neutral.Effort) {
	if effort == 0 && w.Format == nil {
		return
	}
	w.Put(`"output_config":{`)
	w.Optional("effort", neutral.Text(effort.String()))
	if w.Format != nil {
		w.putFormat()
	}
	w.Put(`}`)
}

func (w *writer) putSampling(thinks bool) {
	names, temperature := map[string]string{}, w.Sampling["temperature"]
	if !thinks && w.version < firstNoSampling {
		names["temperature"], names["top_k"] = "temperature", "top_k"
		if temperature == "" || w.version != 0 && w.version < firstOneSampler {
			names["top_p"] = "top_p"
		}
	}
	if names["temperature"] != "" && neutral.Float(temperature) > 1 {
		names["temperature"] = "" // Claude's highest temperature, 1, is also its default.
	}
	w.PutSampling(names)
	w.RefuseIf(slices.ContainsFunc(w.Stop, neutral.Text.IsBlank), "a stop sequence of white space")
	if len(w.Stop) > 0 {
		w.Put(`"stop_sequences":$`, w.Stop)
	}
}

// putPrompt writes the tools, the system prompt and the conversation. Claude caches only up to a mark, where the other
// APIs cache unasked. So one mark goes after the system prompt, which requests share, and one at the end of a
// conversation. A mark at the top level stands for that one, and changes no byte of the prefix.
func (w *writer) putPrompt(messages []neutral.Message) {
	system := withoutBlanks(w.System)
	marksSystem, marksEnd := !w.OnlyMarks, !w.OnlyMarks && w.IsConversation()
	if !w.OnlyMarks {
		w.marksLeft -= 2
	}
	atTopLevel := w.isClaude // A server that copies the API may not know it there.

	w.putTools(marksSystem && len(system) == 0)
	if len(system) > 0 {
		w.Put(`"system":[`)
		w.putParts(system, marksSystem)
		w.Put(`]`)
	}
	w.Put(`"messages":[`)
	for i, m := range messages {
		role := map[neutral.Role]string{neutral.System: "system", neutral.User: "user", neutral.Assistant: "assistant"}
		w.Put(`{"role":$,"content":[`, role[m.Role])
		w.putParts(m.Parts, marksEnd && !atTopLevel && i == len(messages)-1)
		w.Put(`]}`)
	}
	w.Put(`]`)
	if marksEnd && atTopLevel {
		w.Put(mark)
	}
}

// putMark writes a mark of our own, or else the caller's as long as there is room.
func (w *writer) putMark(isOurs, isCallers bool) {
	switch {
	case isOurs:
		w.Put(mark)
	case isCallers && w.marksLeft > 0:
		w.marksLeft--
		w.Put(mark)
	case isCallers:
		w.Omit("cache_control")
	}
}

func (w *writer) putTools(marksLast bool) {
	if len(w.Tools) == 0 {
		return
	}
	w.Put(`"tools":[`)
	for i, tool := range w.Tools {
		w.RefuseIf(len(tool.Schema.Fields("anyOf", "oneOf", "allOf")) > 0, "a tool whose schema is a union")
		w.Put(`{"name":$`, tool.Wire())
		w.Optional("description", tool.Description)
		w.putToolSchema(&tool)
		w.putMark(marksLast && i == len(w.Tools)-1, tool.Marked)
		w.Put(`}`)
	}
	w.Put(`]`)

	switch {
	case w.Chosen != "":
		w.Put(`"tool_choice":{"type":"tool","name":$`, w.Chosen)
	case w.Choice == neutral.Required:
		w.Put(`"tool_choice":{"type":"any"`)
	case w.Choice != "" || w.Serial:
		w.Put(`"tool_choice":{"type":$`, string(cmp.Or(w.Choice, neutral.Auto)))
	default:
		return
	}
	if w.Serial && w.Choice != neutral.None {
		w.Put(`"disable_parallel_tool_use":true`)
	}
	w.Put(`}`)
}

func (w *writer) putParts(parts []neutral.Part, marksLast bool) {
	for i := range parts {
		part := &parts[i]
		switch part.Kind {
		case neutral.Plain:
			w.Put(`{"type":"text","text":$`, part.Text)
		case neutral.Image, neutral.Document:
			w.putMedia(part)
		case neutral.Thought:
			putThought(&w.Writer, part.State.Payload)
			continue
		case neutral.Call:
			w.Put(`{"type":"tool_use","id":$,"name":$,"input":$`, part.ID, part.Name, part.Arguments())
		case neutral.Result:
			w.putResult(part)
		}
		w.putMark(marksLast && i == len(parts)-1, part.Marked)
		w.Put(`}`)
	}
}

func (w *writer) putResult(result *neutral.Part) {
	w.Put(`{"type":"tool_result","tool_use_id":$`, result.ID)
	if content := withoutBlanks(result.Content); len(content) > 0 {
		w.Put(`"content":[`)
		w.putParts(content, false)
		w.Put(`]`)
	}
	if result.Failed {
		w.Put(`"is_error":true`)
	}
}

func (w *writer) putMedia(part *neutral.Part) {
	media, isTaken := part.Media, part.Media.Type == neutral.PDF
	if part.Kind == neutral.Image {
		isTaken = slices.Contains(imageTypes, media.Type)
		w.Put(`{"type":"image"`)
	} else {
		w.Put(`{"type":"document"`)
	}
	w.Optional("title", media.Name)
	w.OmitIf(media.Detail != "", "detail")
	if media.URL != "" {
		w.RefuseIf(w.isCloud, neutral.MediaByURL)
		w.Put(`"source":{"type":"url","url":$}`, media.URL)
		return
	}
	w.RefuseIf(!isTaken, neutral.MediaType)
	w.Put(`"source":{"type":"base64","media_type":$,"data":$}`, media.Type, media.Data)
}
