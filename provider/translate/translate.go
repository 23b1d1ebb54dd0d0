// Package translate carries a request from its caller's API to a target's, and the reply back.
package translate

import (
	"net/http"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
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

// APIOf returns the API of an operation, or "" if its calls are never translated.
func APIOf(op provider.Operation) API {
	if op.Format == nil || op.Kind != provider.Metered {
		return ""
	}
	return map[string]API{
		"anthropic messages": Messages, "openai chat/completions": Chat, "openai responses": Responses,
	}[op.Format.Name()+" "+op.Path]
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

// Unsupported says that a request uses something that cannot be carried to a target.
type Unsupported struct {
	// Feature is a short, fixed phrase, such as "server tools". It holds none of the request's text.
	Feature string
}

func (u *Unsupported) Error() string { return u.Feature + " cannot be translated" }

// Request is a request in the neutral form.
type Request struct{}

// Parse reads a request into the neutral form. An error is an [*Unsupported], or says what is malformed.
func Parse(*provider.Request) (*Request, error) { return &Request{}, nil }

// To translates the request. The same request and target always give the same bytes.
func (*Request) To(Target) (*Translation, error) { return nil, &Unsupported{Feature: "this request"} }

// Translation is a request in a target's API.
type Translation struct {
	// Operation has the Format of the target's provider. Give it and Body to [provider.ParseRequest].
	Operation provider.Operation
	Body      []byte
	// Header holds the headers that the target's API requires, and Query its escaped "name=value" pairs. They replace
	// the caller's.
	Header http.Header
	Query  []string
	// Omitted names the hints that were left out, in order. The names are fixed words that are safe in a header.
	Omitted []string
}

// Reply translates a whole reply.
func (*Translation) Reply(whole []byte) ([]byte, error) { return whole, nil }

// Error translates a provider's error.
func (*Translation) Error(status int, body []byte) (int, []byte) { return status, body }

// Stream returns the translator of one streamed reply.
func (*Translation) Stream(int64) *Stream { return &Stream{} }

// Stream translates server-sent events.
type Stream struct{}

// Write takes the next bytes of the target's stream, cut anywhere, and returns whole events for the caller. With an
// error, they end in the caller's own error event, and the stream is over: later calls return nothing but that error.
func (*Stream) Write(chunk []byte) ([]byte, error) { return chunk, nil }

// End returns the last events, once the target's stream has ended. If that was too early, it is like a failed Write.
func (*Stream) End() ([]byte, error) { return nil, nil }

// Fail ends the stream with an error of the gateway's own. It returns nothing if the stream is already over.
func (*Stream) Fail(provider.Error) []byte { return nil }

// Ping returns bytes that keep the caller's connection alive, and may be sent between any two results of Write.
func (*Stream) Ping() []byte { return nil }

// DropForeignState removes the reasoning that earlier translations gave the caller from a request that is not
// translated, since its target would refuse it.
func DropForeignState(*provider.Request, Target, *jsonedit.Body) {}
