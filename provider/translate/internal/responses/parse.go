// Package responses reads and writes OpenAI's Responses API, as far as it works without state at the provider.
package responses

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

const (
	storedHistory = "history that the provider stores"
	compaction    = "context editing or compaction"
	// defaultNamespace is the namespace of the tools that name none.
	defaultNamespace = "functions"
)

var toolSearch = neutral.ToolName{Name: "tool_search", Search: true}

type parser struct{ neutral.Parser }

// Parse reads the body of a request.
func Parse(root neutral.Value) (*neutral.Request, error) {
	var p parser
	body := p.Object(root, "the request")
	p.Style.Echo = echo(body)
	gpt.ReadCommon(&p.Parser, body)
	p.MaxOutput = body.Count("max_output_tokens")
	p.ReadSampling(body, "temperature", "top_p")
	p.readState(body)
	p.readReasoning(body.Object("reasoning"))
	p.readText(body.Object("text"))
	body.Hints("client_metadata", "max_tool_calls", "stream_options")
	gpt.ReadChoice(&p.Parser, body.Take("tool_choice"), func(choice neutral.Object, _ string) neutral.ToolName {
		return readToolName(choice, false)
	})
	p.readTools(body)

	if instructions := body.Text("instructions"); instructions != "" {
		p.Add(neutral.System, neutral.Part{Text: instructions})
	}
	for item := range p.Items(body.Take("input")) {
		if item.IsString() {
			p.Add(neutral.User, p.Content(item, nil)...)
		} else {
			p.readItem(p.Object(item, "an input item"))
		}
	}
	body.Done()
	return p.Finish()
}

// echo returns the members that a response repeats from its request, with the API's defaults.
func echo(body neutral.Object) neutral.Value {
	var w neutral.Writer
	for _, member := range [][2]neutral.Value{
		{"tools", "[]"}, {"tool_choice", `"auto"`}, {"parallel_tool_calls", "true"}, {"max_output_tokens", "null"},
		{"temperature", "null"}, {"top_p", "null"}, {"reasoning", "null"}, {"text", `{"format":{"type":"text"}}`},
		{"metadata", "{}"},
	} {
		var compact bytes.Buffer // An event must be one line.
		_ = json.Compact(&compact, []byte(cmp.Or(body.Peek(string(member[0])), member[1])))
		w.Put(`$:$`, string(member[0]), neutral.Value(compact.String()))
	}
	return neutral.Value(w.Bytes)
}

// readState takes the members that ask the provider to keep something, or to use what it has kept.
func (p *parser) readState(body neutral.Object) {
	body.Refuse(storedHistory, "previous_response_id", "conversation")
	body.Refuse("a background response", "background")
	body.Refuse("a stored prompt", "prompt")
	body.Refuse(compaction, "context_management")
	p.OmitIf(body.String("truncation") == "auto", "truncation")
	// Responses are stored by default, but only a caller that says so is taken to rely on it.
	p.OmitIf(body.Peek("store") == "", "store")
	body.Refuse("a stored response", "store")
	for wanted := range body.List("include") {
		p.RefuseIf(strings.HasSuffix(wanted.Escaped(), "logprobs"), neutral.Logprobs)
		p.OmitIf(wanted != `"reasoning.encrypted_content"`, "include")
	}
}

func (p *parser) readReasoning(reasoning neutral.Object) {
	p.ReadEffort(reasoning, "effort")
	summary := cmp.Or(reasoning.String("summary"), reasoning.String("generate_summary"))
	p.Reasoning.Summary = p.Reasoning.Summary || summary != "" && summary != "none"
	p.OmitIf(reasoning.Take("context") != "", "reasoning_context")
	reasoning.Only("mode", "standard", "this mode of reasoning")
	reasoning.Done()
}

func (p *parser) readText(text neutral.Object) {
	p.Verbosity = cmp.Or(text.String("verbosity"), p.Verbosity)
	if text.Peek("format") != "" {
		format := text.Object("format")
		p.Format = nil
		gpt.ReadFormat(&p.Parser, format, func() neutral.Object { return format })
	}
	text.Done()
}

func readToolName(o neutral.Object, isCustom bool) neutral.ToolName {
	return neutral.ToolName{Namespace: namespace(o.String("namespace")), Name: o.Required("name"), Custom: isCustom}
}

func namespace(name string) string {
	if name == defaultNamespace {
		return ""
	}
	return name
}

// readTools takes the tools of the body or of an item, and returns their wire names. The first tool of a namespace also
// gets its description.
func (p *parser) readTools(holder neutral.Object) (names []string) {
	add := func(tool neutral.Tool) {
		p.AddTool(tool)
		names = append(names, tool.Wire())
	}
	for item := range holder.List("tools") {
		o := p.Object(item, "a tool")
		if o.Peek("type") != `"namespace"` {
			add(p.readTool(o))
			continue
		}
		o.Skip("type")
		name, about := o.Required("name"), o.Text("description")
		for inner := range o.List("tools") {
			tool := p.readTool(p.Object(inner, "a tool"))
			tool.Namespace = namespace(name)
			if about != "" {
				tool.Description += `\n\nAbout all tools of ` + neutral.Escape(name) + ": " + about
			}
			about = ""
			add(tool)
		}
		o.Done()
	}
	return names
}

func (p *parser) readTool(o neutral.Object) neutral.Tool {
	kind := o.Required("type")
	tool := neutral.Tool{
		Description: o.Text("description"), Schema: o.Data("parameters"), Strict: o.Flag("strict", false),
	}
	if kind == "tool_search" && o.String("execution") == "client" {
		tool.ToolName = toolSearch
	} else {
		p.RefuseIf(kind != "function" && kind != "custom", neutral.ServerTools)
		tool.ToolName = readToolName(o, kind == "custom")
	}
	if format := o.Object("format"); format.String("type") == "grammar" {
		p.DescribeGrammar(&tool, format)
	}
	for caller := range o.List("allowed_callers") {
		p.RefuseIf(caller != `"direct"`, neutral.ServerTools)
	}
	o.Hints("defer_loading", "output_schema")
	o.Done()
	return tool
}

func (p *parser) readItem(item neutral.Object) {
	item.Skip("id", "status")
	item.Hints("phase", "internal_chat_message_metadata_passthrough")
	item.Object("caller").Only("type", "direct", neutral.ServerTools)
	switch kind := item.String("type"); kind {
	case "", "message":
		role, isKnown := gpt.Roles[item.String("role")]
		p.RefuseIf(kind == "" && item.Peek("content") == "", storedHistory) // A reference need not state its type.
		if !isKnown {
			p.Malformed("the role of a message must be system, developer, user or assistant")
		}
		p.Add(role, p.Content(item.Take("content"), p.readPart)...)
	case "reasoning":
		p.Add(neutral.Assistant, readThought(item))
	case "function_call", "custom_tool_call":
		tool, input := readToolName(item, kind == "custom_tool_call"), item.Text("arguments")+item.Text("input")
		item.Skip("parsed_arguments") // The SDKs add it to a reply, as they do parsed.
		item.Hints("encrypted_function_args")
		p.Add(neutral.Assistant, neutral.NewCall(item.Required("call_id"), tool, input))
	case "function_call_output", "custom_tool_call_output":
		item.Skip("name", "namespace")
		content := p.Content(item.Take("output"), p.readPart)
		p.Add(neutral.Results, neutral.NewResult(item.Required("call_id"), content))
	case "tool_search_call", "tool_search_output":
		p.readSearch(item, kind == "tool_search_call")
	case "agent_message": // Codex's agents send these to each other. The text names both.
		item.Skip("author", "recipient")
		p.Add(neutral.User, p.Content(item.Take("content"), p.readPart)...)
	case "additional_tools":
		item.Skip("role")
		p.readTools(item)
	case "configuration_update":
		p.readReasoning(item.Object("reasoning"))
		p.readText(item.Object("text"))
	case "item_reference":
		p.Refuse(storedHistory)
	default:
		p.RefuseIf(strings.Contains(kind, "compaction"), compaction)
		p.RefuseIf(strings.Contains(kind, "_call") || strings.HasPrefix(kind, "mcp_"), neutral.ServerTools)
		p.Refuse("this type of input item")
	}
	item.Done()
}

// readSearch reads a search for tools that the caller has run, or what it has found.
func (p *parser) readSearch(item neutral.Object, isCall bool) {
	p.RefuseIf(item.String("execution") != "client", neutral.ServerTools)
	id := item.Required("call_id")
	if isCall {
		p.Add(neutral.Assistant, neutral.NewCall(id, toolSearch, neutral.Escape(string(item.Data("arguments")))))
		return
	}
	found := "Tools that are now available: " + cmp.Or(strings.Join(p.readTools(item), ", "), "none")
	p.Add(neutral.Results, neutral.NewResult(id, []neutral.Part{{Text: neutral.Escape(found)}}))
}

func readThought(item neutral.Object) neutral.Part {
	var texts []neutral.Text
	for summary := range item.List("summary") {
		texts = append(texts, neutral.Text(summary.Get("text").Escaped()))
	}
	item.Skip("content")
	state := neutral.Unwrap(item.Text("encrypted_content"))
	return neutral.Part{Kind: neutral.Thought, Text: neutral.Join(texts, neutral.Paragraph), State: state}
}

func (p *parser) readPart(o neutral.Object) []neutral.Part {
	var part neutral.Part
	switch o.Required("type") {
	case "input_text", "output_text":
		part.Text = o.Text("text")
		o.Hints("annotations", "logprobs")
		o.Skip("parsed")
	case "refusal":
		part.Text = o.Text("refusal")
	case "encrypted_content": // Codex puts a task here, which is encrypted only if OpenAI's model wrote it.
		part.Text = o.Text("encrypted_content")
		p.RefuseIf(strings.HasPrefix(string(part.Text), "gAAAA"), "a message that OpenAI has encrypted")
	case "input_image":
		o.Refuse(neutral.StoredFiles, "file_id")
		part = gpt.ReadImage(&p.Parser, o, o.Text("image_url"))
	case "input_file":
		part = gpt.ReadFile(&p.Parser, o)
		o.Hints("detail")
	case "input_audio":
		p.Refuse(neutral.Audio)
	default:
		p.Refuse(neutral.OtherContent)
	}
	part.Marked = gpt.ReadMark(o)
	return []neutral.Part{part}
}
