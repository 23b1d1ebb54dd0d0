package mock

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// ToolCall is a model's call of one of the caller's tools.
type ToolCall struct {
	Name string
	// Input is a JSON object. Anything else is the free-form input of a custom tool in the Responses API,
	// and is passed as the argument "text" in the others.
	Input string `json:",omitzero"`
	// ID replaces the id that the mock would give the call. Gemini's calls have none without it.
	ID string `json:",omitzero"`
}

// Step is one tool call of a Task, with the text that shows that the agent under test has run the tool.
type Step struct {
	Call ToolCall
	// Result is a part of the tool's output. It must appear nowhere else in a request, and need no escaping in JSON.
	Result string
	// Thought and Text are what the model thinks and says before the call.
	Thought, Text string
	// Parallel holds the calls that the model makes along with this one. Their results are not checked.
	Parallel []ToolCall
}

// Task scripts a conversation in any format: the model calls tools one after another, and then answers.
// It keeps no state, so it serves retries, several accounts and many conversations at once.
type Task struct {
	Steps  []Step
	Answer string
}

// Script returns the reply for the step after the last one whose Result is in r. If r has more tool results than
// completed steps, a tool has failed. Script then refuses r, since the agent would otherwise repeat the step forever.
func (t Task) Script(r Request) Script {
	done := 0
	for i, step := range t.Steps {
		if bytes.Contains(r.Body, []byte(step.Result)) {
			done = i + 1
		}
	}
	results := 0
	for _, step := range t.Steps[:done] {
		results += 1 + len(step.Parallel)
	}
	var conversation promptCounter
	conversation.walk(firstSet(gjson.ParseBytes(r.Body), "messages", "input", "contents"), 0)
	switch {
	case conversation.toolResults > results:
		return Script{Fail: Invalid}
	case done < len(t.Steps):
		step := t.Steps[done]
		return Script{Thought: step.Thought, Text: step.Text, Tool: step.Call, Parallel: step.Parallel}
	}
	return Script{Text: t.Answer}
}
