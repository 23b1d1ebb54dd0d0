// Package gemini is the format, endpoint and cache rules of Google's Gemini API.
package gemini

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/promptcache"
)

// Format implements [provider.Format].
type Format struct {
	// NoServiceTier says that the provider refuses serviceTier.
	NoServiceTier bool
}

// Name implements [provider.Format].
func (Format) Name() string { return "gemini" }

// ExtendsCache implements [provider.Format].
func (Format) ExtendsCache() bool { return false }

// EndUser returns "", since the API has no such field.
func (Format) EndUser(*provider.Request) string { return "" }

// Endpoint is the [provider.Endpoint] of the Gemini API.
type Endpoint struct{}

// URL uses the API version from the caller's path (op.Version), in place of any version in the base URL.
func (Endpoint) URL(op provider.Operation, to provider.Destination) string {
	return to.URL(strings.TrimSuffix(strings.TrimSuffix(to.BaseURL, "/v1beta"), "/v1")+"/"+op.Version, op)
}

// Sign implements [provider.Endpoint].
func (Endpoint) Sign(request *http.Request, key string) { request.Header.Set("X-Goog-Api-Key", key) }

// Rules are the [provider.Rules] of a provider that serves Gemini.
type Rules struct{ provider.LimitRules }

// Cache implements [provider.Rules].
func (Rules) Cache(model string) promptcache.Rules {
	rules := promptcache.DefaultRules
	if strings.Contains(model, "pro") {
		rules.LeastTokens = 4096
	}
	return rules
}

// A path is modelPrefix, a model and a verb. The operations are named by their verbs.
const (
	modelPrefix  = "models/"
	generatePath = ":generateContent"
	streamPath   = ":streamGenerateContent"
)

var posts = []provider.Operation{
	{Path: generatePath, Kind: provider.Metered, Shape: generateShape, Cached: true},
	// Some compatible servers send events whatever the query says.
	{
		Path: streamPath, Kind: provider.Metered, Shape: generateShape, Cached: true,
		StreamFraming: provider.List, MayUseEvents: true,
	},
	{Path: ":embedContent", Kind: provider.Metered, Shape: provider.EmbeddingsShape},
	{Path: ":batchEmbedContents", Kind: provider.Metered, Shape: provider.EmbeddingsShape},
	{Path: ":countTokens", Kind: provider.TokenCount, Shape: provider.ObjectShape},
	predict,
}

// Route accepts the paths under /gemini.
func (f Format) Route(method string, address *url.URL) (provider.Operation, bool) {
	root, path, _ := strings.Cut(strings.TrimPrefix(address.Path, "/"), "/")
	if root != "gemini" {
		return provider.Operation{}, false
	}
	version, below, _ := strings.Cut(path, "/")
	if version != "v1" && version != "v1beta" && version != "v1alpha" {
		version, below = "v1beta", path
	}
	var model string
	if named, ok := strings.CutPrefix(below, modelPrefix); ok {
		if colon := strings.LastIndexByte(named, ':'); colon > 0 {
			model, below = named[:colon], named[colon:]
		}
	}
	op := f.operation(method, address, model, below)
	op.Version = version
	return op, true
}

var modelAndVerb = regexp.MustCompile(`(?:/models/([^/:]+))?(:[A-Za-z]+)$`)

// Recognize accepts the verbs that it knows, and any verb that follows a model.
func (f Format) Recognize(address *url.URL) (provider.Operation, bool) {
	m := modelAndVerb.FindStringSubmatch(address.Path)
	if m == nil {
		return provider.Operation{}, false
	}
	op := f.operation(http.MethodPost, address, m[1], m[2])
	return op, op.Model != "" || op.NeedsModel() && op.Media == nil
}

func (f Format) operation(method string, address *url.URL, model, path string) provider.Operation {
	op := provider.FindOperation(f, posts, method, path)
	op.ModelPrefix = modelPrefix
	op.Model = cmp.Or(model, op.Model)
	asksForEvents := (path == generatePath || path == streamPath) && address.Query().Get("alt") == "sse"
	op.MayUseEvents = op.MayUseEvents || asksForEvents
	if asksForEvents && path == streamPath {
		op.StreamFraming = provider.Events
	}
	return op
}

// Parse implements [provider.Format].
func (Format) Parse(r *provider.Request) error {
	path := r.Operation.Path
	switch {
	case path == generatePath || path == streamPath:
		r.Stream = r.Stream || path == streamPath
		readTools(r)
		settings, err := jsonedit.ParseObject(r.Root.Members["generation_config"])
		r.ReadCeiling(settings, "max_output_tokens")
		thinking, repeated := jsonedit.ParseObject(settings.Members["thinking_config"])
		budget := thinking.Members["thinking_budget"]
		if least := provider.Positive(budget, leastThinking); least > 0 {
			r.LeastCeiling = least + 1
		}
		r.HidesOutput = budget.Raw != "0" || r.RunsTools()
		return cmp.Or(err, repeated)
	case path == ":batchGenerateContent":
		r.ServiceTier = "batch"
	case r.Operation.NeedsModel():
		r.Ceiling = new(int64) // Embeddings and counts have no output.
	}
	return nil
}

// Rewrite implements [provider.Format]. The path names the model, but the body and the requests in it may repeat it.
func (f Format) Rewrite(r *provider.Request, changes provider.Changes, body *jsonedit.Body) (addedUsage bool) {
	if ceiling := changes.CeilingFor(r); ceiling > 0 {
		body.SetWithin(r.Root, "generationConfig", "maxOutputTokens", strconv.FormatInt(ceiling, 10))
		settings, _ := jsonedit.ParseObject(r.Root.Members["generation_config"]) // Parse has reported any error.
		thinking, _ := jsonedit.ParseObject(settings.Members["thinking_config"])
		provider.FitThinking(body, thinking.Members["thinking_budget"], ceiling, leastThinking)
	}
	if r.TakesCeiling && !f.NoServiceTier {
		changes.SetStandardTier(r, body, "serviceTier", "standard")
	}
	if changes.Model == "" {
		return false
	}
	rename := func(request gjson.Result) {
		named, _ := jsonedit.ParseObject(request)
		if old := named.Members["model"]; old.Exists() && old.Str != modelPrefix+changes.Model {
			body.Replace(old, jsonedit.Quote(modelPrefix+changes.Model))
		}
	}
	rename(r.Root.Result)
	rename(r.Root.Members["generate_content_request"])
	for request := range r.Root.Members["requests"].Values() {
		rename(request)
	}
	return false
}
