package mock

// geminiEncoder writes replies of Gemini's generateContent. The lines of a stream end in CRLF, and an error in a
// stream has no "data:" before it.
var geminiEncoder = encoder{plain: geminiReply, stream: geminiStream, failure: geminiFailure}

// geminiPart returns a part of the answer, or a piece of it if it is text.
func geminiPart(p answerPart, text string) object {
	if p.isText() {
		return object{"text": text}
	}
	call := object{"name": p.tool.Name, "args": p.arguments()}
	if p.tool.ID != "" {
		call["id"] = p.tool.ID
	}
	return object{"functionCall": call}
}

// shownThought returns the completion's reasoning, if the request asks for it.
func shownThought(c completion) string {
	asked := firstSet(c.request.body, "generationConfig.thinkingConfig.includeThoughts",
		"generationConfig.thinkingConfig.include_thoughts", "generation_config.thinking_config.include_thoughts")
	if !asked.Bool() {
		return ""
	}
	return c.thought
}

// signThought puts the thought signature on the first function call, or else on the last part. Gemini 3 signs its
// calls even if it shows no reasoning.
func signThought(c completion, parts []object) {
	if c.thought == "" && (!c.config.Strict || len(c.calls) == 0 || generation(geminiVersion, c.model) < 30) {
		return
	}
	parts[len(parts)-max(1, len(c.calls))]["thoughtSignature"] = ThoughtSignature(c.config.Cloud)
}

func geminiChunk(c completion, parts []object, generated int64, last bool) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	if last {
		candidate["finishReason"] = c.finishReason("STOP", "MAX_TOKENS", "STOP")
	}
	usage := object{"promptTokenCount": c.Input, "totalTokenCount": c.Input + generated}
	for name, n := range map[string]int64{
		"cachedContentTokenCount": c.Cached, "candidatesTokenCount": generated - c.Reasoning,
		"thoughtsTokenCount": min(generated, c.Reasoning),
	} {
		if n > 0 { // Google's JSON leaves out zeros
			usage[name] = n
		}
	}
	if c.dialect == vertexGemini {
		if !last { // Vertex counts only in the last chunk.
			usage = object{}
		}
		usage["trafficType"] = "ON_DEMAND"
	}
	return object{"candidates": []object{candidate}, "usageMetadata": usage, "modelVersion": c.model, "responseId": c.id}
}

func geminiReply(c completion) object {
	var parts []object
	if shownThought(c) != "" {
		parts = append(parts, object{"text": c.thought, "thought": true})
	}
	for _, p := range c.parts() {
		parts = append(parts, geminiPart(p, c.text()))
	}
	signThought(c, parts)
	return geminiChunk(c, parts, c.Output, true)
}

func geminiFrames(c completion) []frame {
	var parts []object
	var counts []int64
	for piece, generated := range c.thoughtPieces(shownThought(c)) {
		parts, counts = append(parts, object{"text": piece, "thought": true}), append(counts, generated)
	}
	for _, p := range c.parts() {
		if !p.isText() {
			p.chunks = 1 // a function call is never split
		}
		for piece, generated := range p.pieces() {
			parts, counts = append(parts, geminiPart(p, piece)), append(counts, generated)
		}
	}
	signThought(c, parts)
	frames := make([]frame, len(parts))
	for i, generated := range counts {
		frames[i] = frame{string(encode(geminiChunk(c, parts[i:i+1], generated, i == len(parts)-1))), generated}
	}
	return frames
}

func geminiStream(c completion) []frame {
	frames := geminiFrames(c)
	for i := range frames {
		frames[i].text = "data: " + frames[i].text + "\r\n\r\n"
	}
	return frames
}

func geminiFailure(_ completion, reply errorReply, _ int) string {
	return string(encode(reply.body)) + "\r\n\r\n"
}

// geminiArrayEncoder writes a stream without alt=sse, which is one JSON array that arrives an element at a time.
var geminiArrayEncoder = encoder{stream: geminiArray, failure: geminiArrayFailure, contentType: jsonType}

func beforeElement(i int) string {
	if i == 0 {
		return "["
	}
	return ",\r\n"
}

func geminiArray(c completion) []frame {
	frames := geminiFrames(c)
	for i := range frames {
		frames[i].text = beforeElement(i) + frames[i].text
	}
	return append(frames, frame{text: "]"})
}

func geminiArrayFailure(_ completion, reply errorReply, sent int) string {
	return beforeElement(sent) + string(encode(reply.body)) + "]"
}
