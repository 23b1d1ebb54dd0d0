package mock

import (
	"fmt"
	"maps"
	"strings"
)

// responseEncoder writes replies of OpenAI's Responses API.
var responseEncoder = encoder{plain: responseReply, stream: responseStream, failure: responseFailure}

func responseStatus(c completion) string {
	return c.finishReason("completed", "incomplete", "completed")
}

func textPart(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

func responseItem(p answerPart, status string) object {
	content, parts := "", []object{}
	if status != "in_progress" {
		content = p.content()
		if p.hasFreeformInput() {
			content = p.tool.Input
		}
		parts = append(parts, textPart(content))
	}
	if p.isText() {
		return object{"type": "message", "id": p.itemID("msg_"), "role": "assistant", "content": parts, "status": status}
	}
	item := object{"call_id": p.callID("call_"), "name": p.tool.Name, "status": status}
	if p.hasFreeformInput() {
		item["type"], item["id"], item["input"] = "custom_tool_call", p.itemID("ctc_"), content
	} else {
		item["type"], item["id"], item["arguments"] = "function_call", p.itemID("fc_"), content
	}
	return item
}

func summaryPart(text string) object { return object{"type": "summary_text", "text": text} }

// shownSummary returns the completion's reasoning, if the request asks for a summary of it.
func shownSummary(c completion) string {
	if c.request.body.Get("reasoning.summary").Str == "" {
		return ""
	}
	return c.thought
}

// itemsBeforeAnswer returns the items for the call's searches and its reasoning.
func itemsBeforeAnswer(c completion) (items []object) {
	for i := range c.Searches {
		items = append(items, object{
			"type": "web_search_call", "id": fmt.Sprintf("ws_%s_%d", c.id, i), "status": "completed",
			"action": object{"type": "search", "query": word},
		})
	}
	if c.Reasoning == 0 && c.thought == "" {
		return items
	}
	item := object{"type": "reasoning", "id": "rs_" + c.id, "summary": []object{}}
	if shownSummary(c) != "" {
		item["summary"] = []object{summaryPart(c.thought)}
	}
	if strings.Contains(c.request.body.Get("include").Raw, "reasoning.encrypted_content") {
		item["encrypted_content"] = "gAAAA" + c.id
	}
	return append(items, item)
}

func responseBegun(c completion) object {
	return withStoredFields(c, object{
		"id": "resp_" + c.id, "object": "response", "created_at": c.created, "model": c.model, "status": "in_progress",
		"previous_response_id": orNull(c.request.previous), "error": nil, "incomplete_details": nil, "output": []object{},
		"usage": nil,
	})
}

func responseReply(c completion) object {
	reply, status := responseBegun(c), responseStatus(c)
	output := itemsBeforeAnswer(c)
	for _, p := range c.parts() {
		output = append(output, responseItem(p, status))
	}
	reply["status"], reply["output"] = status, output
	reply["usage"] = object{
		"input_tokens":         c.Input,
		"input_tokens_details": openAIInputDetails(c.Call),
		"output_tokens":        c.Output, "output_tokens_details": object{"reasoning_tokens": c.Reasoning},
		"total_tokens": c.Input + c.Output,
	}
	if status == "incomplete" {
		reply["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	if c.Searches > 0 {
		reply["tool_usage"] = object{"web_search": object{"num_requests": c.Searches}}
	}
	return withServiceTier(c.Call, reply)
}

// responseEvents collects the frames of a stream, and numbers its events and items.
type responseEvents struct {
	frames []frame
	index  int // of the current item
	itemID any
}

func (e *responseEvents) add(name string, generated int64, data object) {
	data["sequence_number"] = len(e.frames)
	e.frames = append(e.frames, frame{namedEvent("response."+name, data), generated})
}

func (e *responseEvents) begin(item object) {
	e.itemID = item["id"]
	e.add("output_item.added", 0, object{"output_index": e.index, "item": item})
}

func (e *responseEvents) addToItem(name string, generated int64, data object) {
	data["item_id"], data["output_index"] = e.itemID, e.index
	e.add(name, generated, data)
}

func (e *responseEvents) end(item object) {
	e.add("output_item.done", 0, object{"output_index": e.index, "item": item})
	e.index++
}

func (e *responseEvents) summarize(c completion, item object) {
	begun := maps.Clone(item)
	begun["summary"] = []object{}
	e.begin(begun)
	e.addToItem("reasoning_summary_part.added", 0, object{"summary_index": 0, "part": summaryPart("")})
	for piece, generated := range c.thoughtPieces(c.thought) {
		e.addToItem("reasoning_summary_text.delta", generated, object{"summary_index": 0, "delta": piece})
	}
	e.addToItem("reasoning_summary_text.done", 0, object{"summary_index": 0, "text": c.thought})
	e.addToItem("reasoning_summary_part.done", 0, object{"summary_index": 0, "part": summaryPart(c.thought)})
}

func (e *responseEvents) answer(p answerPart) {
	e.begin(responseItem(p, "in_progress"))
	switch {
	case p.hasFreeformInput():
		e.addToItem("custom_tool_call_input.delta", p.Output, object{"delta": p.tool.Input})
		e.addToItem("custom_tool_call_input.done", 0, object{"input": p.tool.Input})
	case !p.isText():
		for piece, generated := range p.pieces() {
			e.addToItem("function_call_arguments.delta", generated, object{"delta": piece})
		}
		e.addToItem("function_call_arguments.done", 0, object{"name": p.tool.Name, "arguments": p.content()})
	default:
		e.addToItem("content_part.added", 0, object{"content_index": 0, "part": textPart("")})
		for piece, generated := range p.pieces() {
			e.addToItem("output_text.delta", generated, object{"content_index": 0, "delta": piece})
		}
		e.addToItem("output_text.done", 0, object{"content_index": 0, "text": p.text()})
		e.addToItem("content_part.done", 0, object{"content_index": 0, "part": textPart(p.text())})
	}
	e.end(responseItem(p, responseStatus(p.completion)))
}

func responseStream(c completion) []frame {
	var e responseEvents
	e.add("created", 0, object{"response": responseBegun(c)})
	e.add("in_progress", 0, object{"response": responseBegun(c)})
	for _, item := range itemsBeforeAnswer(c) {
		if item["type"] == "reasoning" && shownSummary(c) != "" {
			e.summarize(c, item)
		} else {
			e.begin(item)
		}
		e.end(item)
	}
	for _, p := range c.parts() {
		e.answer(p)
	}
	e.add(responseStatus(c), 0, object{"response": responseReply(c)})
	return e.frames
}

func responseFailure(_ completion, reply errorReply, sent int) string {
	return namedEvent("error", object{"sequence_number": sent, "error": reply.detail()})
}
