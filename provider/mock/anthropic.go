package mock

// messageEncoder writes replies of Anthropic's Messages API.
var messageEncoder = encoder{plain: messageReply, stream: messageStream, failure: messageFailure}

func messageUsage(c Call) object {
	usage := object{
		"input_tokens": c.Input - c.Cached - c.CacheWrite, "cache_read_input_tokens": c.Cached,
		"cache_creation_input_tokens": c.CacheWrite,
		"output_tokens":               c.Output, "output_tokens_details": object{"thinking_tokens": c.Reasoning},
		"cache_creation": object{
			"ephemeral_5m_input_tokens": c.CacheWrite - c.CacheWrite1h, "ephemeral_1h_input_tokens": c.CacheWrite1h,
		},
	}
	if c.Region != "" {
		usage["service_tier"], usage["inference_geo"] = "standard", c.Region
	}
	if c.Tier == "fast" {
		usage["speed"] = c.Tier
	}
	if c.Searches > 0 {
		usage["server_tool_use"] = object{"web_search_requests": c.Searches, "web_fetch_requests": 0}
	}
	return usage
}

// usageAtStart returns the usage in a stream's first event, which is sent before any search.
func usageAtStart(c Call) object {
	c = c.upTo(min(1, c.Output))
	c.Input, c.Searches = c.Input-c.SearchInput, 0
	return messageUsage(c)
}

func messageStopReason(c completion) string {
	return c.finishReason("end_turn", "max_tokens", "tool_use")
}

func messageBlock(p answerPart, text string, arguments any) object {
	if p.isText() {
		return object{"type": "text", "text": text}
	}
	return object{"type": "tool_use", "id": p.callID("toolu_"), "name": p.tool.Name, "input": arguments}
}

// shownThinking returns the text of the completion's thinking, which a request may ask to have left out.
func shownThinking(c completion) string {
	if c.request.body.Get("thinking.display").Str == "omitted" {
		return ""
	}
	return c.thought
}

func thinkingBlock(thinking, signature string) object {
	return object{"type": "thinking", "thinking": thinking, "signature": signature}
}

func messageReply(c completion) object {
	var content []object
	if c.thought != "" {
		content = append(content, thinkingBlock(shownThinking(c), c.config.thinkingSignature(shownThinking(c))))
	}
	for _, p := range c.parts() {
		content = append(content, messageBlock(p, c.text(), p.arguments()))
	}
	return object{
		"id": "msg_" + c.id, "type": "message", "role": "assistant", "model": c.model, "content": content,
		"stop_reason": messageStopReason(c), "stop_sequence": nil, "usage": messageUsage(c.Call),
	}
}

func messageStream(c completion) []frame {
	start := messageReply(c)
	start["content"], start["stop_reason"], start["usage"] = []object{}, nil, usageAtStart(c.Call)
	frames, index := []frame{{text: namedEvent("message_start", object{"message": start})}}, 0
	begin := func(block object) {
		data := object{"index": index, "content_block": block}
		frames = append(frames, frame{text: namedEvent("content_block_start", data)})
		if index == 0 {
			frames = append(frames, frame{text: namedEvent("ping", object{})})
		}
	}
	add := func(kind, field, piece string, generated int64) {
		data := object{"index": index, "delta": object{"type": kind, field: piece}}
		frames = append(frames, frame{namedEvent("content_block_delta", data), generated})
	}
	end := func() {
		frames = append(frames, frame{text: namedEvent("content_block_stop", object{"index": index})})
		index++
	}
	if c.thought != "" {
		begin(thinkingBlock("", ""))
		for piece, generated := range c.thoughtPieces(shownThinking(c)) {
			add("thinking_delta", "thinking", piece, generated)
		}
		add("signature_delta", "signature", c.config.thinkingSignature(shownThinking(c)), 0)
		end()
	}
	for _, p := range c.parts() {
		begin(messageBlock(p, "", object{}))
		for piece, generated := range p.pieces() {
			if p.isText() {
				add("text_delta", "text", piece, generated)
			} else {
				add("input_json_delta", "partial_json", piece, generated)
			}
		}
		end()
	}
	ending := object{"stop_reason": messageStopReason(c), "stop_sequence": nil}
	return append(frames,
		frame{text: namedEvent("message_delta", object{"delta": ending, "usage": messageUsage(c.Call)})},
		frame{text: namedEvent("message_stop", object{})})
}

func messageFailure(_ completion, reply errorReply, _ int) string {
	return namedEvent("error", reply.body)
}

// converseReply writes a reply of Bedrock's Converse API. As at Anthropic, its input count excludes cached tokens.
func converseReply(c completion) object {
	return object{
		"output":     object{"message": object{"role": "assistant", "content": []object{{"text": c.text()}}}},
		"stopReason": messageStopReason(c),
		"usage": object{
			"inputTokens": c.Input - c.Cached - c.CacheWrite, "cacheReadInputTokens": c.Cached,
			"cacheWriteInputTokens": c.CacheWrite,
			"outputTokens":          c.Output, "totalTokens": c.Input + c.Output,
		},
	}
}
