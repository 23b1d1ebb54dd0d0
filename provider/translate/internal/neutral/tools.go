package neutral

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

const (
	maxTools = 4096
	// maxStatedNameBytes bounds a caller's name for a tool, with its namespace. A request states a namespace once, but
	// it is copied for each of its tools.
	maxStatedNameBytes = 512
	// maxNameBytes is the length of the longest name of a tool that every API takes.
	maxNameBytes = 64
	// customSchema stands in for the free text that a custom tool takes.
	customSchema Value = `{"type":"object","properties":{"input":{"type":"string","description":` +
		`"The tool's whole input, as free text."}},"required":["input"],"additionalProperties":false}`
)

// ToolName is a tool as its caller knows it.
type ToolName struct {
	Namespace, Name string
	// Custom says that the tool takes free text. Targets see a function whose one argument, input, holds that text.
	Custom bool
	// Search marks the tool with which a Responses caller finds more tools. Targets see an ordinary function.
	Search bool
}

// Wire returns the name that targets see, which every API takes.
func (n ToolName) Wire() string {
	name := n.Name
	if n.Namespace != "" {
		name = n.Namespace + "__" + name
	}
	if fits(name, maxNameBytes) && name[0] > '9' { // Gemini wants a letter or an underscore first.
		return name
	}
	readable := strings.Map(func(r rune) rune {
		if isWord(r) {
			return r
		}
		return '_'
	}, name)
	// The end of a long name tells more than its start, which is often a server's name.
	return "t" + Hash(name, 8) + "_" + readable[max(0, len(readable)-maxNameBytes+10):]
}

// Tool is a function that the caller runs.
type Tool struct {
	ToolName
	Description Text
	// Schema is that of an object, and has the members type and properties.
	Schema         Value
	Strict, Marked bool
	// Hidden says that the model is not offered the tool, because it has not been loaded yet or has been withdrawn.
	Hidden bool
}

// AddTool adds a tool, or replaces an earlier definition of it.
func (p *Parser) AddTool(tool Tool) {
	p.RefuseIf(len(tool.Namespace)+len(tool.Name) > maxStatedNameBytes, "so long a name of a tool")
	if tool.Custom {
		tool.Schema = customSchema
	}
	tool.Schema = completeSchema(tool.Schema)
	wire := tool.Wire()
	if i, exists := p.toolIndex[wire]; exists {
		p.RefuseIf(p.Tools[i].ToolName != tool.ToolName, "tools whose names collide")
		p.Tools[i] = tool
		return
	}
	if p.toolIndex == nil {
		p.toolIndex = map[string]int{}
	}
	p.toolIndex[wire] = len(p.Tools)
	p.Tools = append(p.Tools, tool)
	p.RefuseIf(len(p.Tools) > maxTools, "so many tools")
}

// ShowTool offers a tool to the model, or withdraws it.
func (p *Parser) ShowTool(name ToolName, isShown bool) {
	if i, exists := p.toolIndex[name.Wire()]; exists {
		p.Tools[i].Hidden = !isShown
	}
}

// DescribeGrammar adds the grammar of a custom tool's input to its description. Targets read it but do not enforce it.
func (p *Parser) DescribeGrammar(tool *Tool, grammar Object) {
	tool.Description += `\n\nThe input must match this ` + grammar.Text("syntax") + ` grammar:\n` +
		grammar.Text("definition")
	p.Omit("grammar")
}

func (p *Parser) finishTools() {
	p.Tools = slices.DeleteFunc(p.Tools, func(tool Tool) bool { return tool.Hidden })
	if len(p.Tools) > 0 {
		return
	}
	if p.Choice == Required {
		p.Malformed("tool_choice asks for a tool call, but the request has no tools")
	}
	p.Choice, p.Serial = "", false // Most APIs refuse these without tools.
}

// ToolNames returns the request's tools by their wire names. It shares no memory with the request's body.
func (r *Request) ToolNames() map[string]ToolName {
	names := make(map[string]ToolName, len(r.Tools))
	for _, tool := range r.Tools {
		name := tool.ToolName
		name.Namespace, name.Name = strings.Clone(name.Namespace), strings.Clone(name.Name)
		names[name.Wire()] = name
	}
	return names
}

// NewCall returns an earlier call of a tool. input is a function's arguments, or the free text of a custom tool.
func NewCall(id string, tool ToolName, input Text) Part {
	switch {
	case tool.Custom:
		input = Escape(`{"input":"` + string(input) + `"}`)
	case input.IsBlank():
		input = "{}"
	}
	return Part{Kind: Call, ID: id, ToolName: ToolName{Name: tool.Wire()}, Text: input}
}

// Arguments returns a call's arguments for an API that takes only an object. Models sometimes write something else,
// which is then kept as a string.
func (p *Part) Arguments() Value {
	arguments := []byte(cmp.Or(p.Text.Decode(), "{}"))
	var compact bytes.Buffer // An event must be one line.
	if json.Compact(&compact, arguments) == nil && compact.Bytes()[0] == '{' {
		return Value(compact.String())
	}
	return Value(`{"invalid_json":"` + p.Text + `"}`)
}
