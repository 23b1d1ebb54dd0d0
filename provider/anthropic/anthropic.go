// Package anthropic is the format, endpoint and cache rules of Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/promptcache"
)

// Format implements [provider.Format].
type Format struct {
	// NoServiceTier says that the provider refuses service_tier.
	NoServiceTier bool
}

// Name implements [provider.Format].
func (Format) Name() string { return "anthropic" }

// ExtendsCache implements [provider.Format].
func (Format) ExtendsCache() bool { return true }

// Endpoint is the [provider.Endpoint] of Anthropic's own API.
type Endpoint struct{}

// URL implements [provider.Endpoint].
func (Endpoint) URL(op provider.Operation, to provider.Destination) string {
	return to.URL(strings.TrimSuffix(to.BaseURL, "/v1")+"/v1", op)
}

// Sign implements [provider.Endpoint].
func (Endpoint) Sign(request *http.Request, key string) { request.Header.Set("X-Api-Key", key) }

// Rules are the [provider.Rules] of a provider that serves Claude.
type Rules struct{ provider.LimitRules }

// shortestCached lists the models whose shortest cached prefix is not 1,024 tokens.
var shortestCached = []struct {
	name   string
	tokens int64
}{
	{"opus-5", 512}, {"fable-5", 512}, {"opus-4-7", 2048}, {"3-5-haiku", 2048},
	{"opus-4-5", 4096}, {"opus-4-6", 4096}, {"haiku-4-5", 4096},
}

// Cache implements [provider.Rules].
func (Rules) Cache(model string) promptcache.Rules {
	rules := promptcache.Rules{LeastTokens: 1024, Lifetime: 5 * time.Minute, StatesWrites: true}
	rules.ReadsCount = strings.Contains(model, "claude-3-5-haiku")
	for _, shortest := range shortestCached {
		if strings.Contains(model, shortest.name) {
			rules.LeastTokens = shortest.tokens
			break
		}
	}
	return rules
}

var posts = []provider.Operation{
	{
		Path: "messages", Kind: provider.Metered, Shape: messagesShape, StreamFraming: provider.Events,
		EarlyUsage: true, Cached: true,
	},
	{Path: "messages/count_tokens", Kind: provider.TokenCount, Shape: provider.ObjectShape},
}

// Route accepts the paths under /anthropic.
func (f Format) Route(method string, address *url.URL) (provider.Operation, bool) {
	root, path, _ := strings.Cut(strings.TrimPrefix(address.Path, "/"), "/")
	return provider.FindOperation(f, posts, method, strings.TrimPrefix(path, "v1/")), root == "anthropic"
}

var (
	// directPath does not match every path that ends in /messages, because OpenAI's threads have one too.
	directPath = regexp.MustCompile(`/(?:v1|anthropic)/(messages)$|/(messages/count_tokens)$`)
	vertexPath = regexp.MustCompile(`/models/([^/:]+)(:rawPredict|:streamRawPredict)$`)
)

// Recognize also knows Claude's paths on Vertex. They get no Shape, since other vendors' models use them too.
func (f Format) Recognize(address *url.URL) (provider.Operation, bool) {
	if m := directPath.FindStringSubmatch(address.Path); m != nil {
		return provider.FindOperation(f, posts, http.MethodPost, m[1]+m[2]), true
	}
	if m := vertexPath.FindStringSubmatch(address.Path); m != nil {
		return provider.Operation{
			Format: f, ModelPrefix: "models/", Model: m[1], Path: m[2], Cached: true, EarlyUsage: true,
		}, true
	}
	return provider.Operation{}, false
}

// EndUser reads metadata.user_id. Claude Code writes its session there, which would give each session a fresh budget,
// so its device stands for it. The field is a JSON object or, in older versions, user_DEVICE_account_ID_session_ID.
func (Format) EndUser(r *provider.Request) string {
	id := r.Field("metadata").Get("user_id").Str
	if strings.HasPrefix(id, "{") {
		return cmp.Or(gjson.Get(id, "device_id").Str, id)
	}
	user, rest, _ := strings.Cut(id, "_account_")
	if device, isUser := strings.CutPrefix(user, "user_"); isUser && strings.Contains(rest, "_session_") {
		return device
	}
	return id
}

// Parse implements [provider.Format].
func (Format) Parse(r *provider.Request) error {
	r.ReadCeiling(r.Root, "max_tokens")
	if stated := r.Root.Members["max_tokens"]; stated.Type == gjson.Number && stated.Num == 0 {
		r.Ceiling = new(int64) // A max_tokens of 0 only fills the cache.
	}
	if r.Operation.Kind == provider.TokenCount {
		r.TakesCeiling = false
	}
	thinking, err := jsonedit.ParseObject(r.Root.Members["thinking"])
	if thinking.Members["budget_tokens"].Num > 0 {
		r.LeastCeiling = leastThinking + 1
	}
	err = cmp.Or(err, r.ReadTools(toolCosts, "custom"))
	r.HidesOutput = hidesOutput(r)
	return err
}

// Rewrite implements [provider.Format].
func (f Format) Rewrite(r *provider.Request, changes provider.Changes, body *jsonedit.Body) (addedUsage bool) {
	changes.SetCeiling(r, body, "max_tokens")
	thinking, _ := jsonedit.ParseObject(r.Root.Members["thinking"]) // Parse has reported any error.
	provider.FitThinking(body, thinking.Members["budget_tokens"], changes.CeilingFor(r), leastThinking)
	changes.StandardTier = changes.StandardTier && !f.NoServiceTier
	if r.TakesCeiling {
		changes.SetStandardTier(r, body, "service_tier", "standard_only")
		boundTools(r, changes, body)
	}
	if changes.ExtendCache {
		extendBreakpoints(body, r.Root.Result, 0)
	}
	changes.SetModel(r, body)
	return false
}

// blockLists are the members that may hold cache breakpoints. Others, such as a tool's input, are the user's data.
var blockLists = []string{"tools", "system", "messages", "content", "source"}

// maxBreakpointDepth is the JSON depth of the deepest breakpoint: in a document, in a tool result, in a message.
const maxBreakpointDepth = 9

// extendBreakpoints makes every cache breakpoint within a value ask for an hour. It must change all of them, because a
// long breakpoint may not follow a short one.
func extendBreakpoints(body *jsonedit.Body, value gjson.Result, depth int) {
	for key, member := range value.ForEach {
		switch {
		case key.Str == "cache_control":
			control, _ := jsonedit.ParseObject(member) // A second ttl is for the provider to refuse.
			if control.IsObject() {
				body.Set(control, "ttl", `"1h"`)
			}
		case member.Type != gjson.JSON || depth == maxBreakpointDepth:
		case value.IsArray() || slices.Contains(blockLists, key.Str):
			extendBreakpoints(body, member, depth+1)
		}
	}
}
