package neutral

import (
	"slices"
)

// maxParts bounds the parts of a request, those within results included.
const maxParts = 200_000

// Parser builds a Request while an API's package reads a body.
type Parser struct {
	Request
	Notes
	// afterAssistant is the index in Messages that follows the assistant's last message.
	afterAssistant int
	parts          int
	// toolIndex finds a tool by its wire name.
	toolIndex map[string]int
}

// Content reads a member that is a text or a list of blocks. read returns the parts that a block stands for.
func (p *Parser) Content(content Value, read func(block Object) []Part) (parts []Part) {
	for item := range p.Items(content) {
		p.count()
		if item.IsString() {
			parts = append(parts, Part{Text: Text(item.Escaped())})
			continue
		}
		block := p.Object(item, "a block of content")
		parts = append(parts, read(block)...)
		block.Done()
	}
	return slices.DeleteFunc(parts, func(part Part) bool { return part.Kind == Plain && part.Text == "" })
}

func (p *Parser) count() {
	p.parts++
	p.RefuseIf(p.parts > maxParts, "a conversation of so many parts")
}

// allowedKinds lists the kinds of part that each role may have, beside Plain.
var allowedKinds = map[Role][]Kind{User: {Image, Document}, Assistant: {Thought, Call}}

// Add appends parts to the conversation. System messages that come before any other join the system prompt.
func (p *Parser) Add(role Role, parts ...Part) {
	p.count()
	for _, part := range parts {
		if part.Kind == Result {
			p.addResult(part)
			continue
		}
		p.RefuseIf(part.Kind != Plain && !slices.Contains(allowedKinds[role], part.Kind), OtherContent)
		if role == System && len(p.Messages) == 0 {
			p.System = append(p.System, part)
			continue
		}
		p.Messages = AppendMessage(p.Messages, Message{Role: role, Parts: []Part{part}})
		if role == Assistant {
			p.afterAssistant = len(p.Messages)
		}
	}
}

// addResult puts a result directly after the assistant's last message, where every API wants it.
func (p *Parser) addResult(result Part) {
	for _, part := range result.Content {
		p.RefuseIf(part.Kind != Plain && !slices.Contains(allowedKinds[User], part.Kind), OtherContent)
	}
	at := p.afterAssistant
	if at == len(p.Messages) || p.Messages[at].Role != Results {
		p.Messages = slices.Insert(p.Messages, at, Message{Role: Results})
	}
	p.Messages[at].Parts = append(p.Messages[at].Parts, result)
}

// ReadSampling takes the named numbers from the body.
func (p *Parser) ReadSampling(body Object, names ...string) {
	p.Sampling = map[string]Value{}
	for _, name := range names {
		number := body.Number(name)
		isNeutral := Float(number) == 0 && (name == "frequency_penalty" || name == "presence_penalty")
		if number != "" && !isNeutral {
			p.Sampling[name] = number
		}
	}
}

// ReadStop takes a stop sequence or a list of them.
func (p *Parser) ReadStop(stop Value) {
	for sequence := range p.Items(stop) {
		p.count()
		if !sequence.IsString() {
			p.Malformed("a stop sequence must be a string")
		}
		p.Stop = append(p.Stop, Text(sequence.Escaped()))
	}
}

// Finish returns the request, once all of the body has been read.
func (p *Parser) Finish() (*Request, error) {
	if len(p.Messages) == 0 && len(p.System) == 0 {
		p.Malformed("the request has no messages")
	}
	p.pairResults()
	p.finishTools()
	if p.Err != nil {
		return nil, p.Err
	}
	p.Omitted = p.Hints
	return &p.Request, nil
}

// pairResults gives each call an id that no other has, and each result the id and the name of its call. Some servers
// use the same ids in every answer, and Claude refuses that. Results are put in the order of their calls, by which
// Gemini pairs them.
func (p *Parser) pairResults() {
	used := IDs{}
	for i, m := range p.Messages {
		var results []Part
		if m.Role == Assistant && i+1 < len(p.Messages) && p.Messages[i+1].Role == Results {
			results = p.Messages[i+1].Parts
		}
		waiting := map[string][]Part{}
		for _, result := range results {
			waiting[result.ID] = append(waiting[result.ID], result)
		}
		paired := results[:0]
		for j := range m.Parts {
			call := &m.Parts[j]
			if call.Kind != Call {
				continue
			}
			stated := call.ID
			call.ID = used.Claim(stated, "")
			if len(waiting[stated]) == 0 {
				p.Malformed("a tool call has no result")
				return
			}
			result := waiting[stated][0]
			result.ID, result.Name, waiting[stated] = call.ID, call.Name, waiting[stated][1:]
			paired = append(paired, result)
		}
		if len(paired) < len(results) || i == 0 && m.Role == Results {
			p.Refuse("a tool result that does not follow its call")
		}
	}
}
