// Package provider defines what Quorate knows about an LLM provider, as three separate things:
//
//   - A [Format] is the shape of its API: how requests are parsed, estimated and rewritten, and how replies read.
//   - An [Endpoint] is where its requests go, and how they are signed.
//   - Its [Rules] say how its limits count, and how long its prompt cache lives.
//
// The packages openai, anthropic, gemini, azure, bedrock and vertex implement them, and package registry lists the
// providers. A [Cloud] has all three only once its model and its location are known.
// To handle a call, get its [Operation] from the registry, parse its body with [ParseRequest], and give the reply to
// package reader, which returns a [Reading]. Nothing here opens a connection or reads a clock.
package provider

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/internal/estimate"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/promptcache"
)

// Provider is one entry of the registry.
type Provider struct {
	// Name is what a policy writes under "provider".
	Name string
	// Format and Endpoint are nil for a cloud, except in the result of [Cloud.At].
	Format   Format
	Endpoint Endpoint
	Rules    Rules
	// Cloud is nil unless the provider is one. Adapter, Signing, Ping and OutputWeight are set only by [Cloud.At].
	Cloud   Cloud
	Adapter Adapter
	Signing Signing
	// Ping is the event that keeps a stream alive, if its clients need one and the provider sends none.
	Ping string
	// OutputWeight is how many tokens of a limit one token of output uses up. 0 stands for 1.
	OutputWeight int64
	// Replies describes the replies of a provider that has no Format, so that clients can still report them.
	Replies Dialect
	// BaseURL and KeyEnv are the provider's public address and the usual variable for its key. They are empty if the
	// address differs by customer, as at Azure.
	BaseURL, KeyEnv string
	// OnlyAPI is set if the provider has just one of its format's APIs. PreferredAPI is the one that a translated call
	// tries before the format's usual one. Both are names of package translate.
	OnlyAPI, PreferredAPI string
	// HasDeployments says that a target may set "deployment" and "api_version".
	HasDeployments bool
	// Stores says that the provider serves the paths of its format's [Storage].
	Stores bool
	// StopsOnDisconnect says that the provider is known to stop generating, and billing, when the connection of a stream
	// closes. Any other provider may finish the answer, and bill all of it.
	StopsOnDisconnect bool
}

// Format is the shape of an API, which several providers may share.
type Format interface {
	// Name is the format's name in the API and in stored policies.
	Name() string

	// Route returns the operation that a request to the gateway asks for, or false if the path is not this format's.
	Route(method string, address *url.URL) (Operation, bool)
	// Recognize is like Route, for a POST that goes straight to the provider. The path may have any prefix.
	Recognize(address *url.URL) (Operation, bool)

	// Parse fills in the fields of a request that [ParseRequest] leaves to the format.
	Parse(*Request) error
	// EndUser returns the id by which the request tells its provider whom it is made for, or "".
	EndUser(*Request) string
	// Estimate counts the request's input tokens, and hashes the prefixes that a provider may cache.
	Estimate(*Request, estimate.TextCounter) estimate.Result
	// Bound adds what the request's tools, steps and kinds of token may incur to the bounds of [Request.Bounds].
	Bound(r *Request, input estimate.Result, bounds *billing.Bounds)
	// Rewrite records the changes in body. It reports whether it has asked for a usage event that the caller did not.
	Rewrite(r *Request, changes Changes, body *jsonedit.Body) (addedUsage bool)
	// ExtendsCache reports whether Rewrite supports [Changes.ExtendCache].
	ExtendsCache() bool

	// Dialect says where the format's replies hold their usage, their content and their end.
	Dialect() Dialect

	// ErrorBody returns the body of an error reply, as the format's SDKs read it.
	ErrorBody(Error) []byte
	// ErrorHeaders adds the headers from which the format's clients read an error, if they need any.
	ErrorHeaders(Error, http.Header)
	// ErrorEvent returns the event with which a stream of the operation reports an error.
	ErrorEvent(Operation, Error) []byte
	// Model describes one model, and ModelList wraps the descriptions of several. Both results are encoded as JSON.
	Model(name string) any
	ModelList(names []string, models []any) any
}

// Endpoint says where a provider's requests go, and how they are signed.
type Endpoint interface {
	// URL returns the address of an operation. It accepts a base URL with or without the version that SDKs append.
	URL(Operation, Destination) string
	// Sign adds an API key to a request. Package credentials signs with a cloud's own credentials.
	Sign(request *http.Request, key string)
}

// AccountHeaders are the request headers that say who is calling or whom to bill, at any provider.
var AccountHeaders = []string{
	"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Cookie",
	"Openai-Organization", "Openai-Project", "X-Goog-User-Project",
}

// Destination holds the parts of a URL that come from the target and from the caller.
type Destination struct {
	BaseURL, Model, APIVersion string
	// Query holds "name=value" pairs that are already escaped.
	Query []string
	// Stream says that the request asks for a stream.
	Stream bool
}

// WithQuery returns the destination with only the named parameters of its query. A cloud may take any other for a part
// of the credentials, and a caller could then have those refused for everybody.
func (d Destination) WithQuery(names ...string) Destination {
	d.Query = slices.DeleteFunc(slices.Clone(d.Query), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(names, name)
	})
	return d
}

// URL returns the address of an operation below root, with the destination's model and query.
func (d Destination) URL(root string, op Operation) string {
	for part := range strings.SplitSeq(op.PathFor(d.Model), "/") {
		root += "/" + url.PathEscape(part)
	}
	return strings.TrimSuffix(root+"?"+strings.Join(d.Query, "&"), "?")
}

// Rules say how a provider's limits count, and how its models cache prompts.
type Rules interface {
	Limits() LimitRules
	Cache(model string) promptcache.Rules
}

// LimitRules say how a provider counts a call against its limits. They implement [Rules], with the default cache rules.
// Each policy stores a copy, so changing them here does not change how old Raft log entries replay.
type LimitRules struct {
	// Name is what a policy writes under "rules".
	Name string

	CountCeiling   bool // A call counts with its output ceiling, not with its expected output.
	FreeCacheReads bool // Input that is read from the prompt cache does not count.
	InputOnly      bool // Output does not count against a limit on tokens.
	HoldOutput     bool // Output counts as it is generated, so it is held for as long as the call runs.
	Refund         bool // What a call did not use is given back when it ends.
	HoldCacheReads bool // Free cache reads still count for as long as the call runs.
	CeilingOnInput bool // While a call runs, its output ceiling also counts against a limit on input.

	TokenBucket    bool // Limits refill continuously. Otherwise they count over a sliding window.
	RefillsDaily   bool // Daily limits refill like the others. Otherwise they reset at midnight.
	TenSecondLimit bool // At most a sixth of the requests per minute may come in any ten seconds.
	// Timezone is where midnight falls. Empty means UTC.
	Timezone string
}

// Limits returns the rules themselves.
func (r LimitRules) Limits() LimitRules { return r }

// Cache returns the default rules for every model.
func (LimitRules) Cache(string) promptcache.Rules { return promptcache.DefaultRules }

// Error is an error that Quorate raises. A [Format] encodes it as its provider would, so that SDKs can parse it.
type Error struct {
	Status            int
	Code, Message     string
	RetryAfterSeconds int64
	// Spent says that a budget has run out, so that a client should show Message and not try again.
	Spent bool
}

// Type returns names[e.Status], or else the name for 400 or 500, whichever is in the status's range.
func (e Error) Type(names map[int]string) string {
	return cmp.Or(names[e.Status], names[e.Status/100*100])
}
