// Package messages reads and writes Anthropic's Messages API.
package messages

import (
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// billingHeader begins a block of Claude Code's system prompt that Anthropic removes before the model sees it.
const billingHeader = "x-anthropic-billing-header:"

type parser struct{ neutral.Parser }

// Parse reads the body of a request.
func Parse(root neutral.Value) (*neutral.Request, error) {
	var p parser
	body := p.Object(root, "the request")
	body.Skip("model")
	p.Stream = body.Flag("stream", false)
	p.RefuseIf(body.Peek("max_tokens") == "0", "a call that only fills the cache")
	p.MaxOutput = body.Count("max_tokens")
	p.ReadSampling(body, "temperature", "top_p", "top_k")
	p.ReadStop(body.Take("stop_sequences"))
	body.Hints("metadata", "service_tier", "speed", "diagnostics")
	body.Hints("safeguards") // Claude Code checks its tool calls itself when a reply has no verdicts.
	body.Refuse(neutral.ServerTools, "mcp_servers", "container")
	body.Refuse("the provider's own fallbacks", "fallbacks", "fallback_credit_token")
	body.Refuse("history that the provider stores", "thread")
	body.Only("inference_geo", "global", "a choice of region")
	p.readContextManagement(body)
	p.readOutputConfig(body.Object("output_config"))
	p.readFormat(body.Object("output_format"))
	for tool := range body.List("tools") {
		p.readTool(p.Object(tool, "a tool"))
	}
	p.readChoice(body.Object("tool_choice"))

	for _, part := range p.Content(body.Take("system"), p.readBlock) {
		if strings.HasPrefix(string(part.Text), billingHeader) && !strings.Contains(string(part.Text), `\n`) {
			p.Omit("billing_header")
		} else {
			p.Add(neutral.System, part)
		}
	}
	for message := range body.List("messages") {
		p.readMessage(p.Object(message, "a message"))
	}
	p.readThinking(body.Object("thinking"))
	if last := len(p.Messages) - 1; last >= 0 {
		p.Prefill = p.Messages[last].Role == neutral.Assistant
		parts := p.Messages[last].Parts
		parts[len(parts)-1].Marked = body.Take("cache_control") != "" || parts[len(parts)-1].Marked
	}
	body.Done()
	return p.Finish()
}

// readContextManagement accepts edits that only clear thinking, of which another vendor's model gets none anyway.
func (p *parser) readContextManagement(body neutral.Object) {
	const feature = "context editing or compaction"
	p.RefuseIf(body.Take("compaction") != "", feature)
	management := body.Object("context_management")
	for edit := range management.List("edits") {
		p.RefuseIf(!clearsThinking(edit), feature)
		p.Omit("context_management")
	}
	management.Done()
}

func clearsThinking(edit neutral.Value) bool {
	return strings.HasPrefix(edit.Get("type").Escaped(), "clear_thinking_")
}

func (p *parser) readOutputConfig(config neutral.Object) {
	p.ReadEffort(config, "effort")
	p.readFormat(config.Object("format"))
	config.Hints("task_budget")
	config.Done()
}

func (p *parser) readFormat(format neutral.Object) {
	format.Only("type", "json_schema", "this format of answer")
	if schema := format.Data("schema"); schema != "" {
		p.Format = &neutral.Format{Schema: schema, Strict: true}
	}
	format.Done()
}

// readThinking must run after the tools and the efforts have been read.
func (p *parser) readThinking(thinking neutral.Object) {
	kind, display := thinking.String("type"), thinking.String("display")
	switch kind {
	case "":
		// Code that has not asked for thinking may take the first block for the answer. With tools it must look at the
		// types of the blocks, and the model needs its reasoning back.
		p.Style.HideReasoning = len(p.Tools) == 0
	case "disabled", "between_tools":
		p.Reasoning.Effort, p.Style.HideReasoning = neutral.NoEffort, true
	case "adaptive":
		p.Reasoning.Adaptive = true
	case "enabled":
		p.Reasoning.Budget, p.Style.ReasonBeforeCalls = thinking.Count("budget_tokens"), true
	default:
		p.Refuse("this type of thinking")
	}
	p.Reasoning.Summary = display == "summarized" || display == "" && kind == "enabled"
	thinking.Hints("block_binding")
	thinking.Done()
}

func (p *parser) readTool(o neutral.Object) {
	o.Only("type", "custom", neutral.ServerTools)
	tool := neutral.Tool{
		ToolName: neutral.ToolName{Name: o.Required("name")}, Description: o.Text("description"),
		Schema: o.Data("input_schema"), Strict: o.Flag("strict", false), Hidden: o.Flag("defer_loading", false),
		Marked: o.Take("cache_control") != "",
	}
	for caller := range o.List("allowed_callers") {
		p.RefuseIf(caller != `"direct"`, neutral.ServerTools)
	}
	if examples := o.Take("input_examples"); examples != "" {
		tool.Description += `\n\nExamples of input: ` + neutral.Escape(string(examples))
	}
	o.Hints("eager_input_streaming")
	o.Done()
	p.AddTool(tool)
}

func (p *parser) readChoice(choice neutral.Object) {
	switch kind := choice.String("type"); kind {
	case "", "auto", "none":
		p.Choice = neutral.Choice(kind)
	case "any":
		p.Choice = neutral.Required
	case "tool":
		name := neutral.ToolName{Name: choice.Required("name")}
		p.Choice, p.Chosen = neutral.Required, name.Wire()
		p.ShowTool(name, true)
	default:
		p.Refuse(neutral.OtherChoice)
	}
	p.Serial = choice.Flag("disable_parallel_tool_use", false)
	choice.Done()
}

var roles = map[string]neutral.Role{"system": neutral.System, "user": neutral.User, "assistant": neutral.Assistant}

func (p *parser) readMessage(message neutral.Object) {
	role, isKnown := roles[message.String("role")]
	if !isKnown {
		p.Malformed("the role of a message must be user, assistant or system")
	}
	if role == neutral.System {
		p.readOutputConfig(message.Object("output_config")) // The last effort of a conversation is the one in force.
		message.Only("clear_at", "never", "a system message that expires")
	}
	p.Add(role, p.Content(message.Take("content"), p.readBlock)...)
	message.Done()
}

func (p *parser) readBlock(block neutral.Object) []neutral.Part {
	kind := block.Required("type")
	if kind != "tool_result" {
		return p.readLeaf(block, kind)
	}
	return []neutral.Part{p.readResult(block)}
}

func (p *parser) readResult(block neutral.Object) neutral.Part {
	content := p.Content(block.Take("content"), func(inner neutral.Object) []neutral.Part {
		return p.readLeaf(inner, inner.Required("type"))
	})
	result := neutral.NewResult(block.Required("tool_use_id"), content)
	result.Failed, result.Marked = block.Flag("is_error", false), block.Take("cache_control") != "" || result.Marked
	return result
}

// readLeaf reads a block that holds no other blocks.
func (p *parser) readLeaf(block neutral.Object, kind string) []neutral.Part {
	var part neutral.Part
	switch kind {
	case "text":
		part.Text = block.Text("text")
		block.Hints("citations")
		block.Skip("parsed_output") // The SDKs add it to a reply.
	case "image":
		part = neutral.Part{Kind: neutral.Image, Media: p.readSource(block.Object("source"))}
	case "document":
		part = p.readDocument(block)
	case "thinking":
		part = neutral.Part{Kind: neutral.Thought, Text: block.Text("thinking")}
		part.State = neutral.Unwrap(block.Text("signature"))
	case "redacted_thinking":
		part = neutral.Part{Kind: neutral.Thought, State: neutral.Unwrap(block.Text("data"))}
	case "tool_use":
		name := neutral.ToolName{Name: block.Required("name")}
		part = neutral.NewCall(block.Required("id"), name, neutral.Escape(string(block.Data("input"))))
		block.Object("caller").Only("type", "direct", neutral.ServerTools)
		p.ShowTool(name, true) // A deferred tool may have been loaded by a message that is gone.
	case "tool_reference":
		part = p.showTool(block.Required("tool_name"), true)
	case "tool_addition", "tool_removal":
		part = p.readToolChange(block.Object("tool"), kind == "tool_addition")
	default:
		p.RefuseIf(strings.HasSuffix(kind, "_tool_use") || strings.HasSuffix(kind, "_tool_result"), neutral.ServerTools)
		p.Refuse(neutral.OtherContent)
	}
	part.Marked = block.Take("cache_control") != ""
	return []neutral.Part{part}
}

// showTool loads or withdraws a tool, and returns the text that tells the model so.
func (p *parser) showTool(name string, isShown bool) neutral.Part {
	tool := neutral.ToolName{Name: name}
	p.ShowTool(tool, isShown)
	if isShown {
		return neutral.Part{Text: neutral.Escape("The tool " + tool.Wire() + " is now available.")}
	}
	return neutral.Part{Text: neutral.Escape("The tool " + tool.Wire() + " is no longer available.")}
}

func (p *parser) readToolChange(change neutral.Object, isAdded bool) neutral.Part {
	defer change.Done()
	switch change.String("type") {
	case "tool_reference":
		return p.showTool(change.Required("name"), isAdded)
	case "tool_definition":
		definition := change.Data("definition")
		p.readTool(p.Object(definition, "a tool"))
		return p.showTool(neutral.Text(definition.Get("name").Escaped()).Decode(), isAdded)
	}
	p.Refuse(neutral.ServerTools)
	return neutral.Part{}
}

func (p *parser) readSource(source neutral.Object) *neutral.Media {
	defer source.Done()
	switch source.Required("type") {
	case "base64":
		return &neutral.Media{Type: source.Required("media_type"), Data: source.Text("data")}
	case "url":
		return p.MediaAt(source.Text("url"))
	case "file":
		p.Refuse(neutral.StoredFiles)
	}
	p.Refuse(neutral.MediaType)
	return &neutral.Media{}
}

func (p *parser) readDocument(block neutral.Object) neutral.Part {
	block.Object("citations").Refuse("citations", "enabled")
	title, context, raw := block.Text("title"), block.Text("context"), block.Data("source")
	source := p.Object(raw, "source")
	if raw.Get("type") != `"text"` {
		p.RefuseIf(context != "", "a document's context")
		media := p.readSource(source)
		media.Name = title
		return neutral.NewDocument(media)
	}
	defer source.Done()
	source.Skip("type", "media_type")
	if context != "" {
		context = `<context>` + context + `</context>\n`
	}
	return neutral.TextDocument(title, context+source.Text("data"))
}
