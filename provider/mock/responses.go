package mock

import (
	"fmt"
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

func responseItem(c completion, status, content string) object {
	if c.hasFreeformInput() {
		input := c.scripted
		if status == "in_progress" {
			input = ""
		}
		return object{
			"type": "custom_tool_call", "id": "ctc_" + c.id, "call_id": "call_" + c.id, "name": c.tool, "input": input,
			"status": status,
		}
	}
	if c.tool != "" {
		return object{
			"type": "function_call", "id": "fc_" + c.id, "call_id": "call_" + c.id, "name": c.tool, "arguments": content,
			"status": status,
		}
	}
	parts := []object{}
	if status != "in_progress" {
		parts = append(parts, textPart(content))
	}
	return object{"type": "message", "id": "msg_" + c.id, "role": "assistant", "content": parts, "status": status}
}

// itemsBeforeAnswer returns the items for the call's searches and its reasoning.
func itemsBeforeAnswer(c completion) (items []object) {
	for i := range c.Searches {
		items = append(items, object{
			"type": "web_search_call", "id": fmt.Sprintf("ws_%s_%d", c.id, i), "status": "completed",
			"action": object{"type": "search", "query": word},
		})
	}
	if c.Reasoning == 0 {
		return items
	}
	item := object{"type": "reasoning", "id": "rs_" + c.id, "summary": []object{}}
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
	reply["status"], reply["output"] = status, append(itemsBeforeAnswer(c), responseItem(c, status, c.content()))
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

func responseStream(c completion) []frame {
	var frames []frame
	add := func(name string, generated int64, data object) {
		data["sequence_number"] = len(frames)
		frames = append(frames, frame{namedEvent("response."+name, data), generated})
	}
	add("created", 0, object{"response": responseBegun(c)})
	add("in_progress", 0, object{"response": responseBegun(c)})
	earlier := itemsBeforeAnswer(c)
	for i, item := range earlier {
		add("output_item.added", 0, object{"output_index": i, "item": item})
		add("output_item.done", 0, object{"output_index": i, "item": item})
	}
	index, item := len(earlier), responseItem(c, "in_progress", "")
	addToItem := func(name string, generated int64, data object) {
		data["item_id"], data["output_index"] = item["id"], index
		add(name, generated, data)
	}
	add("output_item.added", 0, object{"output_index": index, "item": item})
	switch {
	case c.hasFreeformInput():
		addToItem("custom_tool_call_input.delta", c.Output, object{"delta": c.scripted})
		addToItem("custom_tool_call_input.done", 0, object{"input": c.scripted})
	case c.tool != "":
		for piece, generated := range c.pieces() {
			addToItem("function_call_arguments.delta", generated, object{"delta": piece})
		}
		addToItem("function_call_arguments.done", 0, object{"name": c.tool, "arguments": c.content()})
	default:
		addToItem("content_part.added", 0, object{"content_index": 0, "part": textPart("")})
		for piece, generated := range c.pieces() {
			addToItem("output_text.delta", generated, object{"content_index": 0, "delta": piece})
		}
		addToItem("output_text.done", 0, object{"content_index": 0, "text": c.text()})
		addToItem("content_part.done", 0, object{"content_index": 0, "part": textPart(c.text())})
	}
	add("output_item.done", 0, object{"output_index": index, "item": responseItem(c, responseStatus(c), c.content())})
	add(responseStatus(c), 0, object{"response": responseReply(c)})
	return frames
}

func responseFailure(_ completion, reply errorReply, sent int) string {
	return namedEvent("error", object{"sequence_number": sent, "error": reply.detail()})
}
