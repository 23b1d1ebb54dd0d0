// Package openai is the format, endpoint and cache rules of OpenAI's API: chat completions, completions, responses,
// embeddings, images, audio and moderation. Many other providers speak the same format.
package openai

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/promptcache"
)

// Format implements [provider.Format]. Its fields are the ways in which compatible providers differ.
type Format struct {
	// MaxCompletionTokens says that a chat's ceiling is written as max_completion_tokens. OpenAI's reasoning models
	// refuse max_tokens, which is the only name that many other servers know.
	MaxCompletionTokens bool
	// NoStreamOptions says that the provider refuses stream_options, and streams its usage without being asked.
	NoStreamOptions bool
	// StandardTier is the service_tier that asks for list prices. It is empty if the provider may refuse that member.
	StandardTier string
}

// Name implements [provider.Format].
func (Format) Name() string { return "openai" }

// ExtendsCache implements [provider.Format].
func (Format) ExtendsCache() bool { return false }

// Endpoint is the [provider.Endpoint] of OpenAI and of most compatible providers. The base URL includes the version.
type Endpoint struct{}

// URL implements [provider.Endpoint].
func (Endpoint) URL(op provider.Operation, to provider.Destination) string {
	if op.Path == rerankV2Path { // It names its own version.
		return to.URL(strings.TrimSuffix(strings.TrimSuffix(to.BaseURL, "/v1"), "/v2"), op)
	}
	return to.URL(to.BaseURL, op)
}

// Sign implements [provider.Endpoint].
func (Endpoint) Sign(request *http.Request, key string) {
	request.Header.Set("Authorization", "Bearer "+key)
}

// Rules are the [provider.Rules] of a provider that serves OpenAI's own models.
type Rules struct{ provider.LimitRules }

// Cache implements [provider.Rules].
func (Rules) Cache(model string) promptcache.Rules {
	rules := promptcache.DefaultRules
	atBreakpoints := cachesAtBreakpoints(model)
	if atBreakpoints || strings.HasPrefix(model, "gpt-5") {
		rules.Lifetime = 30 * time.Minute
	}
	rules.StatesWrites, rules.EveryPrefix = atBreakpoints, !atBreakpoints
	return rules
}

// cachesAtBreakpoints reports whether a model is GPT-5.6 or later.
func cachesAtBreakpoints(model string) bool {
	name, isGPT := strings.CutPrefix(model, "gpt-")
	version, _, _ := strings.Cut(name, "-")
	majorText, minorText, _ := strings.Cut(version, ".")
	major, _ := strconv.Atoi(majorText) // A name without a number is an earlier model.
	minor, _ := strconv.Atoi(minorText)
	const azureGPT35 = 35 // Azure spells GPT-3.5 without its dot.
	return isGPT && major != azureGPT35 && (major > 5 || major == 5 && minor >= 6)
}

const (
	chatPath        = "chat/completions"
	completionsPath = "completions"
	responsesPath   = "responses"
	compactPath     = "responses/compact"
	embeddingsPath  = "embeddings"

	// encryptedReasoning is the member in which a response hands out reasoning for the next request to send back.
	encryptedReasoning = "encrypted_content"
	// completionsCeiling is the API's own default for max_tokens in a completions request.
	completionsCeiling = 16
	// leastResponsesCeiling is the lowest max_output_tokens that the Responses API accepts.
	leastResponsesCeiling = 16
)

// posts lists the chat path before the completions path, which is a suffix of it.
var posts = append([]provider.Operation{
	{Path: chatPath, Kind: provider.Metered, Shape: chatShape, StreamFraming: provider.Events, Cached: true},
	{Path: completionsPath, Kind: provider.Metered, Shape: chatShape, StreamFraming: provider.Events},
	responsesAt(responsesPath),
	responsesAt(compactPath),
	{Path: embeddingsPath, Kind: provider.Metered, Shape: provider.EmbeddingsShape},
	{Path: "responses/input_tokens", Kind: provider.TokenCount, Shape: provider.ObjectShape},
}, mediaPosts...)

func responsesAt(path string) provider.Operation {
	return provider.Operation{
		Path: path, Kind: provider.Metered, Shape: responsesShape, StreamFraming: provider.Events,
		Cached: true, StateMember: encryptedReasoning,
	}
}

// Route accepts the paths under /openai, and those that Azure's SDKs make under /azure.
func (f Format) Route(method string, address *url.URL) (provider.Operation, bool) {
	root, path, _ := strings.Cut(strings.TrimPrefix(address.Path, "/"), "/")
	var deployment string
	switch root {
	case "openai":
		path = strings.TrimPrefix(path, "v1/")
	case "azure":
		path = strings.TrimPrefix(strings.TrimPrefix(path, "openai/"), "v1/")
		if deployed, ok := strings.CutPrefix(path, "deployments/"); ok {
			deployment, path, _ = strings.Cut(deployed, "/")
		}
	default:
		return provider.Operation{}, false
	}
	op := provider.FindOperation(f, posts, method, path)
	if op.Kind != provider.ModelList {
		op.Model = deployment
	}
	if id := storedResponse(method, path); id != "" {
		op.Kind, op.ResponseID = provider.StoredResponse, id
	}
	return op, true
}

// storedResponse returns the id of the response that a request reads, cancels or deletes, or "".
func storedResponse(method, path string) string {
	item, isResponse := strings.CutPrefix(path, responsesPath+"/")
	id, action, _ := strings.Cut(item, "/")
	if isResponse && slices.Contains([]string{"GET ", "GET input_items", "POST cancel", "DELETE "}, method+" "+action) {
		return id
	}
	return ""
}

// Recognize implements [provider.Format].
func (f Format) Recognize(address *url.URL) (provider.Operation, bool) {
	for _, op := range posts {
		if strings.HasSuffix(address.Path, "/"+op.Path) {
			return provider.FindOperation(f, posts, http.MethodPost, op.Path), true
		}
	}
	return provider.Operation{}, false
}

// Parse implements [provider.Format].
func (Format) Parse(r *provider.Request) error {
	readFollows(r)
	switch r.Operation.Path {
	case chatPath:
		r.ReadCeiling(r.Root, "max_tokens", "max_completion_tokens")
	case completionsPath:
		r.ReadCeiling(r.Root, "max_tokens")
		r.Choices = min(r.Choices*countPrompts(r.Root.Members["prompt"]), provider.MaxChoices)
		if !r.Root.Members["max_tokens"].Exists() {
			r.Ceiling = new(int64(completionsCeiling))
		}
	case responsesPath:
		r.ReadCeiling(r.Root, "max_output_tokens")
		r.LeastCeiling = leastResponsesCeiling
	case compactPath: // A compaction takes no ceiling.
	case embeddingsPath:
		r.Ceiling = new(int64)
	default:
		r.ReadCeiling(r.Root, "max_tokens", "max_completion_tokens", "max_output_tokens")
	}
	if !r.Operation.NeedsModel() {
		return nil
	}
	_, err := jsonedit.ParseObject(r.Root.Members["stream_options"])
	err = cmp.Or(err, readTools(r))
	r.HidesOutput = hidesOutput(r)
	return err
}

// EndUser reads safety_identifier, or else user, which it has replaced. Some compatible servers take a number.
func (Format) EndUser(r *provider.Request) string {
	for _, name := range []string{"safety_identifier", "user"} {
		if id := r.Field(name); id.Str != "" || id.Type == gjson.Number {
			return cmp.Or(id.Str, id.Raw)
		}
	}
	return ""
}

// countPrompts counts the prompts of a completions request. A list of numbers is one prompt, given as tokens.
func countPrompts(prompt gjson.Result) int64 {
	if !prompt.IsArray() || prompt.Get("0").Type == gjson.Number {
		return 1
	}
	return max(1, prompt.Get("#").Int())
}

// readFollows records a Responses API request's references to earlier replies and conversations.
func readFollows(r *provider.Request) {
	members := r.Root.Members
	if input := members["input"]; input.IsArray() && strings.Contains(input.Raw, `"`+encryptedReasoning+`"`) {
		for item := range input.Values() {
			if reasoning := item.Get(encryptedReasoning); reasoning.Type == gjson.String {
				r.Follows = append(r.Follows, reasoning.Str)
			}
		}
	}
	r.Conversation = members["conversation"].Str
	if members["conversation"].IsObject() {
		r.Conversation = members["conversation"].Get("id").Str
	}
	for _, id := range []string{r.Conversation, members["previous_response_id"].Str} {
		if id != "" {
			r.Follows = append(r.Follows, id)
			r.Continues = true
		}
	}
	slices.Reverse(r.Follows)
}

// Rewrite implements [provider.Format].
func (f Format) Rewrite(r *provider.Request, changes provider.Changes, body *jsonedit.Body) (addedUsage bool) {
	path := r.Operation.Path
	// A stream of chat or of completions states no usage unless it is asked to.
	if changes.StreamUsage && r.Stream && !f.NoStreamOptions && (path == chatPath || path == completionsPath) {
		options, _ := jsonedit.ParseObject(r.Root.Members["stream_options"])
		addedUsage = options.Members["include_usage"].Type != gjson.True
	}
	if addedUsage {
		body.SetWithin(r.Root, "stream_options", "include_usage", "true")
	}

	switch {
	case path == responsesPath:
		changes.SetCeiling(r, body, "max_output_tokens")
	case path == completionsPath:
		changes.SetCeiling(r, body, "max_tokens")
	case path == chatPath && f.MaxCompletionTokens != changes.OtherCeilingName:
		changes.SetCeiling(r, body, "max_completion_tokens", "max_tokens")
	case path == chatPath:
		changes.SetCeiling(r, body, "max_tokens", "max_completion_tokens")
	default:
		changes.SetCeiling(r, body, "max_tokens", "max_completion_tokens", "max_output_tokens")
	}
	if path == chatPath && changes.Translated {
		nameCeiling(r, changes, body)
	}
	if path == chatPath || path == responsesPath || path == compactPath {
		changes.SetStandardTier(r, body, "service_tier", f.StandardTier)
	}
	if path == responsesPath && r.RunsTools() {
		changes.SetUses(body, r.Root, "max_tool_calls", toolCalls(r))
	}
	changes.SetModel(r, body)
	return addedUsage
}

// nameCeiling gives the ceiling of a translated chat its other name, or else records the one that it has.
func nameCeiling(r *provider.Request, changes provider.Changes, body *jsonedit.Body) {
	name, other := "max_tokens", "max_completion_tokens"
	if !r.Root.Members[name].Exists() {
		name, other = other, name
	}
	switch stated := r.Root.Members[name]; {
	case !stated.Exists():
	case changes.OtherCeilingName:
		at := strings.LastIndex(r.Body[:stated.Index], name)
		body.Splice(at, at+len(name), other)
	default:
		body.Written = append(body.Written, name)
	}
}
