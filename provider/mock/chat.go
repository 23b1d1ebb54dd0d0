package mock

// chatEncoder writes replies of OpenAI's chat completions, which most other providers have copied.
var chatEncoder = encoder{plain: chatReply, stream: chatStream, failure: chatFailure}

func chatUsage(c completion) object {
	usage := object{
		"prompt_tokens": c.Input, "completion_tokens": c.Output, "total_tokens": c.Input + c.Output,
		"prompt_tokens_details":     openAIInputDetails(c.Call),
		"completion_tokens_details": object{"reasoning_tokens": c.Reasoning},
	}
	if c.dialect == OpenRouter {
		usage["cost"] = float64(c.cost) / Dollar
	}
	return usage
}

func openAIInputDetails(c Call) object {
	details := object{"cached_tokens": c.Cached, "cache_write_tokens": c.CacheWrite}
	if c.CacheWrite1h > 0 {
		details["cache_write_tokens_details"] = object{
			"ttl_30m_tokens": c.CacheWrite - c.CacheWrite1h, "ttl_12h_tokens": c.CacheWrite1h,
		}
	}
	return details
}

// withServiceTier adds the call's tier, if it has one, to a reply of OpenAI's.
func withServiceTier(c Call, reply object) object {
	if c.Tier != "" {
		reply["service_tier"] = c.Tier
	}
	return reply
}

func chatEnvelope(c completion, kind string, choices ...object) object {
	for i, choice := range choices {
		choice["index"] = i
	}
	return withServiceTier(c.Call, object{
		"id": "chatcmpl-" + c.id, "object": kind, "created": c.created, "model": c.model,
		"choices": append([]object{}, choices...),
	})
}

func chatFinishReason(c completion) string { return c.finishReason("stop", "length", "tool_calls") }

// chatThoughtField returns the field of a message that holds its reasoning, or "" if the provider shows none.
func (config Config) chatThoughtField(d Dialect) string {
	switch {
	case config.isOpenAI(d):
		return ""
	case d == Groq || d == OpenRouter:
		return "reasoning"
	}
	return "reasoning_content"
}

// chatCallIndex returns the place of a part among the tool calls.
func chatCallIndex(p answerPart) int64 { return p.index - (p.count - int64(len(p.calls))) }

func chatCall(p answerPart, arguments string) object {
	return object{
		"index": chatCallIndex(p), "id": p.callID("call_"), "type": "function",
		"function": object{"name": p.tool.Name, "arguments": arguments},
	}
}

func chatMessageOf(c completion) object {
	message := object{"role": "assistant", "content": nil}
	field := c.config.chatThoughtField(c.dialect)
	if field != "" && c.thought != "" {
		message[field] = c.thought
	}
	var calls []object
	for _, p := range c.parts() {
		if p.isText() {
			message["content"] = p.content()
		} else {
			calls = append(calls, chatCall(p, p.content()))
			message["tool_calls"] = calls
		}
	}
	return message
}

func chatReply(c completion) object {
	choice := object{"message": chatMessageOf(c), "finish_reason": chatFinishReason(c)}
	reply := chatEnvelope(c, "chat.completion", choice)
	reply["usage"] = chatUsage(c)
	return reply
}

const chatChunk = "chat.completion.chunk"

func chatStream(c completion) []frame {
	var frames []frame
	if c.dialect == OpenRouter {
		frames = append(frames, frame{text: ": OPENROUTER PROCESSING\n\n"})
	}
	add := func(delta object, generated int64) {
		frames = append(frames, frame{chunkEvent(c, chatChunk, object{"delta": delta, "finish_reason": nil}), generated})
	}
	parts, field := c.parts(), c.config.chatThoughtField(c.dialect)
	thinks := field != "" && c.thought != ""
	opensWithCall := !thinks && !parts[0].isText()
	if opensWithCall {
		add(object{"role": "assistant", "content": nil, "tool_calls": []object{chatCall(parts[0], "")}}, 0)
	} else {
		add(object{"role": "assistant", "content": ""}, 0)
	}
	if thinks {
		for piece, generated := range c.thoughtPieces(c.thought) {
			add(object{field: piece}, generated)
		}
	}
	for i, p := range parts {
		if !p.isText() && (i > 0 || !opensWithCall) {
			add(object{"tool_calls": []object{chatCall(p, "")}}, 0)
		}
		for piece, generated := range p.pieces() {
			if p.isText() {
				add(object{"content": piece}, generated)
			} else {
				call := object{"index": chatCallIndex(p), "function": object{"arguments": piece}}
				add(object{"tool_calls": []object{call}}, generated)
			}
		}
	}
	return append(frames, lastChunks(c, chatChunk, object{"delta": object{}, "finish_reason": chatFinishReason(c)})...)
}

func chunkEvent(c completion, kind string, choice object) string {
	chunk := chatEnvelope(c, kind, choice)
	if c.wantsUsage {
		chunk["usage"] = nil
	}
	return dataEvent(chunk)
}

// lastChunks returns a stream's final frames. Which of them carries the usage depends on the dialect.
func lastChunks(c completion, kind string, choice object) []frame {
	done := frame{text: "data: [DONE]\n\n"}
	last := chatEnvelope(c, kind, choice)
	switch {
	case c.dialect == Mistral:
		last["usage"] = chatUsage(c)
		return []frame{{text: dataEvent(last)}, done}
	case c.dialect == Groq:
		last["x_groq"] = object{"id": "req_" + c.id, "usage": chatUsage(c)}
	case c.wantsUsage:
		last["usage"] = nil
	}
	if !c.wantsUsage {
		return []frame{{text: dataEvent(last)}, done}
	}
	usage := chatEnvelope(c, kind)
	usage["usage"] = chatUsage(c)
	return []frame{{text: dataEvent(last)}, {text: dataEvent(usage)}, done}
}

func chatFailure(c completion, reply errorReply, _ int) string {
	switch c.dialect {
	case Groq:
		return "event: error\n" + dataEvent(reply.body)
	case OpenRouter:
		chunk := chatEnvelope(c, chatChunk, object{"delta": object{"content": ""}, "finish_reason": "error"})
		chunk["error"] = reply.detail()
		return dataEvent(chunk)
	}
	return dataEvent(object{"error": reply.detail()})
}

// completionEncoder writes replies of OpenAI's older completions API, which takes a bare prompt.
var completionEncoder = encoder{plain: completionReply, stream: completionStream, failure: chatFailure}

const textCompletion = "text_completion"

func completionReply(c completion) object {
	reply := chatEnvelope(c, textCompletion, object{"text": c.text(), "finish_reason": chatFinishReason(c)})
	reply["usage"] = chatUsage(c)
	return reply
}

func completionStream(c completion) []frame {
	var frames []frame
	for piece, generated := range c.parts()[0].pieces() {
		frames = append(frames, frame{
			chunkEvent(c, textCompletion, object{"text": piece, "finish_reason": nil}), generated,
		})
	}
	return append(frames, lastChunks(c, textCompletion, object{"text": "", "finish_reason": chatFinishReason(c)})...)
}
