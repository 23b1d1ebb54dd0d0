package mock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// Dialect names the provider whose headers, errors and usage the mock imitates.
type Dialect string

// These are the dialects. With the zero Dialect, Do imitates OpenAI, and a Handler imitates the provider whose path
// was called.
const (
	OpenAI     Dialect = "openai"
	Azure      Dialect = "azure"
	Anthropic  Dialect = "anthropic"
	Gemini     Dialect = "gemini"
	Mistral    Dialect = "mistral"
	Groq       Dialect = "groq"
	OpenRouter Dialect = "openrouter"
	Bedrock    Dialect = "bedrock" // Converse, through Do alone and never streamed
	Compatible Dialect = "openai-compatible"
)

// A dialectSpec holds everything that differs between dialects.
type dialectSpec struct {
	format       Dialect // the dialect whose paths and bodies it uses
	counting     Counting
	writeHeaders func(http.Header, headerState) // nil if a success has no rate-limit headers
	headersAtEnd bool                           // unstreamed replies report the limits as of the call's end
	encodeError  func(*refusal) errorReply
	encoder      encoder // encodes the replies of Do
}

func (d Dialect) spec() dialectSpec {
	switch d {
	case OpenAI:
		return dialectSpec{OpenAI, OpenAICounting, openAIHeaders, false, openAIError, chatEncoder}
	case Azure:
		return dialectSpec{OpenAI, OpenAICounting, azureHeaders, false, azureError, chatEncoder}
	case Anthropic:
		return dialectSpec{Anthropic, AnthropicCounting, anthropicHeaders, true, anthropicError, messageEncoder}
	case Gemini:
		return dialectSpec{Gemini, GeminiCounting, nil, false, geminiError, geminiEncoder}
	case Mistral:
		return dialectSpec{OpenAI, MistralCounting, mistralHeaders, true, mistralError, chatEncoder}
	case Groq:
		return dialectSpec{OpenAI, GroqCounting, groqHeaders, false, groqError, chatEncoder}
	case OpenRouter:
		return dialectSpec{OpenAI, PlainCounting, nil, false, openRouterError, chatEncoder}
	case Bedrock:
		return dialectSpec{Bedrock, BedrockCounting, nil, false, bedrockError, encoder{plain: converseReply}}
	case Compatible:
		return dialectSpec{OpenAI, PlainCounting, nil, false, compatibleError, chatEncoder}
	case bedrockMessages:
		return dialectSpec{Anthropic, MantleCounting, nil, false, withoutHints(anthropicError), messageEncoder}
	case bedrockInvoke:
		return dialectSpec{Anthropic, BedrockCounting, nil, false, bedrockError, messageEncoder}
	case bedrockOpenAI:
		return dialectSpec{OpenAI, MantleCounting, nil, false, withoutHints(openAIError), chatEncoder}
	case vertexClaude:
		return dialectSpec{Anthropic, AnthropicCounting, nil, false, vertexClaudeError, messageEncoder}
	case vertexGemini:
		return dialectSpec{Gemini, GeminiCounting, nil, false, vertexError, geminiEncoder}
	}
	panic(fmt.Sprintf("mock: unknown dialect %q", d))
}

// Response is a whole HTTP reply.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

const defaultModel = "mock"

// Do is like Serve, and returns the reply that the provider's Dialect would send, also for a refusal. A stream is
// returned in one piece, with its usage, when it has ended. Do fails only if ctx ends.
func (p *Provider) Do(ctx context.Context, c Call) (Response, error) {
	active, err := p.arrive(ctx, c)
	if err != nil {
		return Response{}, err
	}
	dialect, model := p.config.dialect(OpenAI, ""), cmp.Or(p.config.Model, defaultModel)
	if active.refusal != nil {
		return dialect.refuse(active.refusal, model, active.atArrival), nil
	}
	if err := active.run(ctx); err != nil {
		return Response{}, err
	}
	a := newCompletion(p.config, active.call, dialect, model)
	encoder := dialect.spec().encoder
	if !c.Stream || encoder.stream == nil {
		return Response{http.StatusOK, dialect.plainHeader(active), encode(encoder.plain(a))}, nil
	}
	a.wantsUsage = true
	response := Response{Status: http.StatusOK, Header: dialect.streamHeader(active, encoder)}
	for _, f := range encoder.stream(a) {
		response.Body = append(response.Body, f.text...)
	}
	return response, nil
}

const jsonType = "application/json"

func (d Dialect) header(contentType string, sent time.Time, r headerState) http.Header {
	header := http.Header{"Content-Type": {contentType}, "Date": {sent.UTC().Format(http.TimeFormat)}}
	describe := d.spec().writeHeaders
	if describe != nil {
		describe(header, r)
	}
	return header
}

func (d Dialect) plainHeader(ended *activeCall) http.Header {
	if d.spec().headersAtEnd {
		return d.header(jsonType, time.Now(), ended.atEnd)
	}
	return d.header(jsonType, time.Now(), ended.atArrival)
}

func (d Dialect) streamHeader(active *activeCall, s encoder) http.Header {
	r := active.atArrival
	if d == Mistral {
		r = headerState{}
	}
	return d.header(s.streamType(), active.began, r)
}

func (d Dialect) refuse(r *refusal, model string, limits headerState) Response {
	r.model = model
	c := d.spec().encodeError(r)
	header := d.header(jsonType, time.Now(), limits)
	for name, value := range c.header {
		header.Set(name, value)
	}
	limit, ok := limits.readings[rpm]
	if ok && d == OpenRouter && r.limit == rpm {
		openRouterHeaders(header, limit, limits.at)
	}
	return Response{c.status, header, encode(c.body)}
}

type object = map[string]any

func encode(o object) []byte {
	text, err := json.Marshal(o)
	if err != nil {
		panic(err) // objects hold only numbers, strings and more objects
	}
	return text
}
