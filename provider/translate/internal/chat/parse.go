// Package chat reads and writes OpenAI's Chat Completions API, which many other servers speak too.
package chat

import (
	"cmp"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

const oldFunctions = "the deprecated form of function calls"

type parser struct{ neutral.Parser }

// Parse reads the body of a request.
func Parse(root neutral.Value) (*neutral.Request, error) {
	var p parser
	body := p.Object(root, "the request")
	gpt.ReadCommon(&p.Parser, body)
	p.Style.HideReasoning, p.Style.SignCalls = true, true // The API has no place for reasoning.
	p.MaxOutput = cmp.Or(body.Count("max_completion_tokens"), body.Count("max_tokens"))
	p.ReadSampling(body, "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
	p.ReadStop(body.Take("stop"))
	p.ReadEffort(body, "reasoning_effort")
	p.Verbosity = body.String("verbosity")
	body.Hints("store", "prediction")
	body.Refuse(neutral.Logprobs, "logprobs")
	body.Refuse("logit bias", "logit_bias")
	body.Refuse(oldFunctions, "functions", "function_call")
	body.Refuse(neutral.Audio, "audio")
	p.RefuseIf(body.Take("web_search_options") != "", neutral.ServerTools)
	p.RefuseIf(body.Count("n") > 1, "more than one choice")
	for modality := range body.List("modalities") {
		p.RefuseIf(modality != `"text"`, "output other than text")
	}

	options := body.Object("stream_options")
	p.Style.StreamUsage = options.Flag("include_usage", false)
	options.Hints("include_obfuscation")
	options.Done()

	format := body.Object("response_format")
	gpt.ReadFormat(&p.Parser, format, func() neutral.Object { return format.Object("json_schema") })
	gpt.ReadChoice(&p.Parser, body.Take("tool_choice"), func(choice neutral.Object, kind string) neutral.ToolName {
		return neutral.ToolName{Name: choice.Object(kind).Required("name")}
	})
	for tool := range body.List("tools") {
		p.readTool(p.Object(tool, "a tool"))
	}
	for message := range body.List("messages") {
		p.readMessage(p.Object(message, "a message"))
	}
	body.Done()
	return p.Finish()
}

// readKind returns the member that holds the details of a tool or of a call, and whether that is a custom tool.
func (p *parser) readKind(o neutral.Object) (details neutral.Object, isCustom bool) {
	if kind := o.String("type"); kind != "function" && kind != "" {
		p.RefuseIf(kind != "custom", neutral.ServerTools)
		return o.Object("custom"), true
	}
	return o.Object("function"), false
}

func (p *parser) readTool(o neutral.Object) {
	details, isCustom := p.readKind(o)
	tool := neutral.Tool{
		ToolName: neutral.ToolName{Name: details.Required("name"), Custom: isCustom}, Marked: gpt.ReadMark(o),
		Description: details.Text("description"), Schema: details.Data("parameters"), Strict: details.Flag("strict", false),
	}
	// A chunk of a stream can hold only the call of a function.
	p.RefuseIf(isCustom && p.Stream, "custom tools in a streamed chat")
	if format := details.Object("format"); format.String("type") == "grammar" {
		p.DescribeGrammar(&tool, format.Object("grammar"))
	}
	details.Done()
	o.Done()
	p.AddTool(tool)
}

func (p *parser) readMessage(message neutral.Object) {
	defer message.Done()
	roleName, speaker := message.String("role"), message.Text("name")
	parts := p.Content(message.Take("content"), p.readPart)
	role, isKnown := gpt.Roles[roleName]
	switch {
	case roleName == "tool":
		parts = []neutral.Part{neutral.NewResult(message.String("tool_call_id"), parts)}
	case roleName == "function":
		p.Refuse(oldFunctions)
	case !isKnown:
		p.Malformed("the role of a message must be system, developer, user, assistant or tool")
	case role == neutral.Assistant:
		parts = append(parts, p.readAnswer(message)...)
		p.OmitIf(speaker != "", "name")
	case speaker != "" && len(parts) > 0: // It tells the model who is speaking.
		parts = append([]neutral.Part{{Text: speaker + ":"}}, parts...)
	}
	if gpt.ReadMark(message) && len(parts) > 0 {
		parts[len(parts)-1].Marked = true
	}
	p.Add(role, parts...)
}

// readAnswer returns the parts that an assistant's message has beside its content.
func (p *parser) readAnswer(message neutral.Object) (parts []neutral.Part) {
	if refusal := message.Text("refusal"); refusal != "" {
		parts = append(parts, neutral.Part{Text: refusal})
	}
	for _, name := range []string{"reasoning_content", "reasoning", "reasoning_details"} {
		p.OmitIf(message.Take(name) != "", "past_reasoning")
	}
	message.Hints("annotations")
	message.Refuse(neutral.Audio, "audio")
	message.Refuse(oldFunctions, "function_call")
	message.Skip("parsed") // The SDKs add it to a reply, as they do index and parsed_arguments.
	for item := range message.List("tool_calls") {
		call := p.Object(item, "a tool call")
		details, isCustom := p.readKind(call)
		tool := neutral.ToolName{Name: details.Required("name"), Custom: isCustom}
		parts = append(parts, p.readSignature(call)...)
		parts = append(parts, neutral.NewCall(call.String("id"), tool, details.Text("arguments")+details.Text("input")))
		details.Skip("parsed_arguments")
		details.Done()
		call.Skip("index")
		call.Done()
	}
	return parts
}

// readSignature returns the state that putSignature has given to a call, as the reasoning before it.
func (p *parser) readSignature(call neutral.Object) []neutral.Part {
	signature := call.Peek("extra_content").Get("google").Get("thought_signature")
	state := neutral.Unwrap(neutral.Text(signature.Escaped()))
	if state.Issuer == "" {
		call.Hints("extra_content")
		return nil
	}
	call.Skip("extra_content")
	return []neutral.Part{{Kind: neutral.Thought, State: state}}
}

func (p *parser) readPart(o neutral.Object) []neutral.Part {
	var part neutral.Part
	switch kind := o.Required("type"); kind {
	case "text", "refusal":
		part.Text = o.Text(kind)
	case "image_url":
		image := o.Object(kind)
		part = gpt.ReadImage(&p.Parser, image, image.Text("url"))
		image.Done()
	case "file":
		file := o.Object(kind)
		part = gpt.ReadFile(&p.Parser, file)
		file.Done()
	case "input_audio":
		p.Refuse(neutral.Audio)
	default:
		p.Refuse(neutral.OtherContent)
	}
	part.Marked = gpt.ReadMark(o)
	return []neutral.Part{part}
}
