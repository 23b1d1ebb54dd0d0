package translate

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// This file puts a stream together as a strict client would. It shares no code with the translation.

type object = map[string]any

func objectOf(value gjson.Result) object {
	o, _ := value.Value().(object)
	return o
}

func appendTo(o object, name string, text gjson.Result) {
	if text.Type == gjson.String {
		before, _ := o[name].(string)
		o[name] = before + text.Str
	}
}

// split returns the data of a stream's events. Each must be one line of JSON, under the name of its type if it has one.
func split(t testing.TB, stream string) (all []gjson.Result) {
	t.Helper()
	for event := range strings.SplitSeq(strings.TrimSuffix(stream, "\n\n"), "\n\n") {
		head, data, _ := strings.Cut(event, "data: ")
		parsed := gjson.Parse(data)
		if kind := parsed.Get("type").Str; kind != "" && head != "event: "+kind+"\n" || kind == "" && head != "" {
			t.Fatalf("an event has the wrong name: %q", event)
		}
		if data != "[DONE]" && (!json.Valid([]byte(data)) || strings.ContainsAny(data, "\r\n")) {
			t.Fatalf("an event is not one line of JSON: %q", event)
		}
		all = append(all, parsed)
	}
	return all
}

// assemble returns the whole reply that a stream stands for.
func assemble(t testing.TB, api API, stream string) []byte {
	t.Helper()
	check := func(ok bool, event gjson.Result) {
		t.Helper()
		if !ok {
			t.Fatalf("this event is out of place: %s\n%s", event.Raw, stream)
		}
	}
	whole, _ := json.Marshal(map[API]func([]gjson.Result, func(bool, gjson.Result)) object{
		Messages: assembleMessage, Chat: assembleCompletion, Responses: assembleResponse,
	}[api](split(t, stream), check))
	return whole
}

func assembleMessage(all []gjson.Result, check func(bool, gjson.Result)) object {
	last := len(all) - 1
	check(all[0].Get("type").Str == "message_start", all[0])
	check(all[last].Get("type").Str == "message_stop" && all[last-1].Get("type").Str == "message_delta", all[last])
	message, content := objectOf(all[0].Get("message")), []any{}
	var open object
	blockTypes := map[string]string{
		"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "thinking", "input_json_delta": "tool_use",
	}
	for _, event := range all[1 : last-1] {
		kind := event.Get("type").Str
		check(int(event.Get("index").Int()) == len(content) && (open == nil) == (kind == "content_block_start"), event)
		switch kind {
		case "content_block_start":
			open = objectOf(event.Get("content_block"))
		case "content_block_delta":
			check(open["type"] == blockTypes[event.Get("delta.type").Str], event)
			for _, name := range []string{"text", "thinking", "signature", "partial_json"} {
				appendTo(open, name, event.Get("delta."+name))
			}
		default:
			check(kind == "content_block_stop" && open["text"] != "", event)
			if arguments, isCall := open["partial_json"].(string); isCall {
				open["input"] = gjson.Parse(arguments).Value()
				delete(open, "partial_json")
			}
			content, open = append(content, open), nil
		}
	}
	check(open == nil, all[last])
	message["content"], message["usage"] = content, all[last-1].Get("usage").Value()
	for name, value := range all[last-1].Get("delta").Map() {
		message[name] = value.Value()
	}
	return message
}

func assembleCompletion(all []gjson.Result, check func(bool, gjson.Result)) object {
	last := len(all) - 1
	check(all[last].Raw == "[DONE]", all[last])
	completion, choice := objectOf(all[0]), objectOf(all[0].Get("choices.0"))
	message, calls := objectOf(all[0].Get("choices.0.delta")), []object{}
	for _, chunk := range all[1:last] {
		check(chunk.Get("id").Str == completion["id"] && chunk.Get("object").Str == "chat.completion.chunk", chunk)
		if chunk.Get("usage").Exists() {
			completion["usage"] = chunk.Get("usage").Value()
			continue
		}
		check(choice["finish_reason"] == nil, chunk)
		choice["finish_reason"] = chunk.Get("choices.0.finish_reason").Value()
		appendTo(message, "content", chunk.Get("choices.0.delta.content"))
		for _, call := range chunk.Get("choices.0.delta.tool_calls").Array() {
			index := int(call.Get("index").Int())
			check(index <= len(calls) && (index == len(calls)) == call.Get("id").Exists(), chunk)
			if index < len(calls) {
				appendTo(calls[index]["function"].(object), "arguments", call.Get("function.arguments"))
				continue
			}
			calls = append(calls, objectOf(call))
			delete(calls[index], "index")
			message["tool_calls"] = calls
		}
	}
	delete(choice, "delta")
	choice["message"], completion["choices"], completion["object"] = message, []any{choice}, "chat.completion"
	return completion
}

// assembleResponse requires that the deltas add up to each item, and the items to the last event's response.
func assembleResponse(all []gjson.Result, check func(bool, gjson.Result)) object {
	last := all[len(all)-1]
	check(all[0].Get("type").Str == "response.created", all[0])
	check(last.Get("type").Str == "response."+last.Get("response.status").Str, last)
	output, openID, text, hasPart := []any{}, "", "", false
	for i, event := range all {
		check(int(event.Get("sequence_number").Int()) == i, event)
		kind, item := event.Get("type").Str, event.Get("item")
		if event.Get("response").Exists() {
			check(openID == "", event)
			continue
		}
		check(int(event.Get("output_index").Int()) == len(output), event)
		switch kind {
		case "response.output_item.added":
			check(openID == "", event)
			openID, text, hasPart = item.Get("id").Str, "", item.Get("call_id").Exists()
		case "response.output_item.done":
			whole := item.Get("[content.0.text,summary.0.text,arguments,input].0").Str
			check(item.Get("id").Str == openID && whole == text, event)
			output, openID = append(output, item.Value()), ""
		default:
			hasPart = hasPart || strings.HasSuffix(kind, "_part.added")
			check(event.Get("item_id").Str == openID && hasPart, event)
			text += event.Get("delta").Str
		}
	}
	check(reflect.DeepEqual(output, last.Get("response.output").Value()), last)
	return objectOf(last.Get("response"))
}
