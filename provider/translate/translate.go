// Package translate carries a request from its caller's API to a target's, and the reply back. [Parse] reads a request
// into a neutral form, and [Request.To] writes that for one target, so each API is written once, in a package below
// this one.
//
// Each member of a request is carried; or is a hint, which is left out and named in [Translation.Omitted]; or makes the
// request [Unsupported]. Nothing here keeps state between calls, does I/O or reads a clock.
package translate

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	geminiformat "github.com/quorate/quorate/provider/gemini"
	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/provider/translate/internal/chat"
	"github.com/quorate/quorate/provider/translate/internal/gemini"
	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/messages"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
	"github.com/quorate/quorate/provider/translate/internal/responses"
)

// API is one way of asking a model for an answer.
type API string

// The APIs. Gemini is only ever a target.
const (
	Messages  API = "messages"
	Chat      API = "chat"
	Responses API = "responses"
	Gemini    API = "gemini"
)

// callerSide is what is needed to serve the callers of an API.
type callerSide struct {
	format     provider.Format
	path, ping string
	parse      func(neutral.Value) (*neutral.Request, error)
	encoder    func(*neutral.Writer, neutral.Style) neutral.Encoder
	failure    func(*neutral.Failure) provider.Error
}

// targetSide is what is needed to call a target in an API. path is as the gateway serves it.
type targetSide struct {
	format  provider.Format
	path    string
	write   func(*neutral.Draft)
	decoder func(*neutral.Builder) neutral.Decoder
}

var (
	callers = map[API]callerSide{
		Messages:  {anthropic.Format{}, "messages", messages.Ping, messages.Parse, messages.NewEncoder, messages.Error},
		Chat:      {openai.Format{}, "chat/completions", chat.Ping, chat.Parse, chat.NewEncoder, gpt.Error},
		Responses: {openai.Format{}, "responses", responses.Ping, responses.Parse, responses.NewEncoder, gpt.Error},
	}
	targets = map[API]targetSide{
		Messages:  {anthropic.Format{}, "/anthropic/v1/messages", messages.Write, messages.NewDecoder},
		Chat:      {openai.Format{}, "/openai/v1/chat/completions", chat.Write, chat.NewDecoder},
		Responses: {openai.Format{}, "/openai/v1/responses", responses.Write, responses.NewDecoder},
		Gemini:    {geminiformat.Format{}, "/gemini/v1beta/models/", gemini.Write, gemini.NewDecoder},
	}
)

// APIOf returns the API of an operation, or "" if its calls are never translated.
func APIOf(op provider.Operation) API {
	for api, side := range callers {
		if op.Kind == provider.Metered && op.Path == side.path && op.Format.Name() == side.format.Name() {
			return api
		}
	}
	return ""
}

// Target is all that a translation depends on, beside the request.
type Target struct {
	API API
	// Provider is a name in the registry, and Model is the name that the provider is sent.
	Provider, Model string
	// MaxOutput is the model's limit on output tokens, or 0 if it is unknown.
	MaxOutput int64
	// Issuer is any text that differs between accounts, and is the same on every node. Only a hash of it is shown.
	Issuer string
}

// IsClaude reports whether a target is Claude itself, at Anthropic or in a cloud, and not a server that copies its API.
func IsClaude(t Target) bool { return t.API == Messages && messages.IsClaude(t.Provider, t.Model) }

// stateIssuer returns a name that targets share if they can read each other's reasoning state.
func (t Target) stateIssuer() string {
	switch {
	case IsClaude(t):
		return "claude"
	case t.API == Gemini: // Vertex and the Gemini API refuse each other's.
		return "gemini-" + neutral.Hash(t.Provider, 8)
	}
	return string(t.API) + "-" + neutral.Hash(t.Provider+"\n"+t.Issuer, 12)
}

// operation returns the operation that asks the target for an answer, and its query.
func (t Target) operation(stream bool) (op provider.Operation, query []string) {
	side := targets[t.API]
	if own := registry.Lookup(t.Provider).Format; own != nil && own.Name() == side.format.Name() {
		side.format = own
	}
	address := &url.URL{Path: side.path}
	switch {
	case t.API != Gemini:
	case stream:
		address.Path, address.RawQuery, query = side.path+t.Model+":streamGenerateContent", "alt=sse", []string{"alt=sse"}
	default:
		address.Path += t.Model + ":generateContent"
	}
	op, _ = side.format.Route(http.MethodPost, address)
	return op, query
}

// Unsupported says that a request uses something that cannot be carried to a target. Its Feature is a short, fixed
// phrase, such as "server tools", with none of the request's text.
type Unsupported = neutral.Unsupported

// Request is a request in the neutral form. It shares the memory of the body that it was read from, and is safe for
// concurrent use.
type Request struct {
	caller  API
	neutral *neutral.Request
	// size and hash are those of the caller's request.
	size int
	hash uint64
}

// Parse reads a request that [provider.ParseRequest] has accepted. An error is an [*Unsupported], or says what is
// malformed.
func Parse(r *provider.Request) (*Request, error) {
	api := APIOf(r.Operation)
	if api == "" {
		return nil, &Unsupported{Feature: "this operation"}
	}
	parsed, err := callers[api].parse(neutral.Value(r.Root.Raw))
	if err != nil {
		return nil, err
	}
	return &Request{caller: api, neutral: parsed, size: len(r.Body), hash: r.Hash()}, nil
}

// To translates the request. The same request and target always give the same bytes. An error is an [*Unsupported].
func (r *Request) To(t Target) (*Translation, error) {
	side, isKnown := targets[t.API]
	if !isKnown {
		return nil, &Unsupported{Feature: "a call to this API"}
	}
	op, query := t.operation(r.neutral.Stream)
	format, _ := op.Format.(openai.Format)
	draft := &neutral.Draft{Request: r.neutral, Target: neutral.Target{
		Provider: t.Provider, Model: t.Model, ModelLimit: t.MaxOutput, Issuer: t.stateIssuer(),
		MaxCompletionTokens: format.MaxCompletionTokens,
	}}
	const headroom = 1024
	draft.Bytes, draft.Hints = make([]byte, 0, r.size+r.size/16+headroom), slices.Clone(r.neutral.Omitted)
	side.write(draft)
	if draft.Err != nil {
		return nil, draft.Err
	}

	header := http.Header{"Content-Type": {"application/json"}}
	if t.API == Messages {
		header.Set("Anthropic-Version", messages.Version)
	}
	if draft.Beta != "" {
		header.Set("Anthropic-Beta", draft.Beta)
	}
	slices.Sort(draft.Hints)
	return &Translation{
		Operation: op, Body: draft.Bytes, Header: header, Query: query, Omitted: draft.Hints,
		caller: callers[r.caller], target: side, model: t.Model, issuer: draft.Issuer, requestHash: r.hash,
		style: r.neutral.Style, tools: r.neutral.ToolNames(), callIDs: r.neutral.CallIDs(),
	}, nil
}
