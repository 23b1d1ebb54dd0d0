package vertex

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
)

// google is Gemini, whose requests and replies are nearly those of the Gemini API.
type google struct{ endpoint }

// verbs are the operations that take the same requests as at the Gemini API. Embeddings and images do not.
var verbs = []string{":generateContent", ":streamGenerateContent", ":countTokens"}

// URL implements [provider.Endpoint].
func (g google) URL(op provider.Operation, to provider.Destination) string {
	version := "v1beta1"
	if op.Version == "v1" {
		version = op.Version
	}
	address := g.modelURL(to.BaseURL, version, "google", to.Model) + op.Path
	return strings.TrimSuffix(address+"?"+strings.Join(to.Query, "&"), "?")
}

// Lacks implements [provider.Adapter].
func (google) Lacks(r *provider.Request) string {
	request := generation(r)
	tools := request.Members["tools"]
	switch tier := provider.TierName(request.Members["service_tier"].Str); {
	case !r.Operation.NeedsModel() || !slices.Contains(verbs, r.Operation.Path):
		return provider.FeatureOperation
	case strings.HasPrefix(request.Members["cached_content"].Str, "cachedContents/"):
		return "cached contents of the Gemini API"
	case tier != "" && tier != provider.StandardTier:
		return provider.FeatureServiceTier
	case request.Get("store").Bool():
		return "stored requests"
	case tools.Get("#.fileSearch|0").Exists(), tools.Get("#.file_search|0").Exists():
		return "file search"
	case strings.Contains(r.Body, filesHost) && namesFile(request):
		return provider.FeatureFiles
	}
	return ""
}

// generation returns the object that has a request's contents. A request to count tokens may wrap it.
func generation(r *provider.Request) jsonedit.Object {
	if wrapped, _ := jsonedit.ParseObject(r.Root.Members["generate_content_request"]); wrapped.IsObject() {
		return wrapped
	}
	return r.Root
}

// filesHost serves the files that were uploaded to the Gemini API, which Vertex cannot read.
const filesHost = "generativelanguage.googleapis.com"

func namesFile(request jsonedit.Object) bool {
	for content := range request.Get("contents").Values() {
		for part := range content.Get("parts").Values() {
			if strings.Contains(part.Get("fileData").Raw+part.Get("file_data").Raw, filesHost) {
				return true
			}
		}
	}
	return false
}

// directOnly are the members that only the Gemini API has. Lacks admits them only with their defaults.
var directOnly = []string{"serviceTier", "service_tier", "store"}

// uncounted are the members of a request that Vertex refuses when it only counts the tokens.
var uncounted = []string{"toolConfig", "tool_config", "safetySettings", "safety_settings"}

// AdaptRequest implements [provider.Adapter].
func (google) AdaptRequest(r *provider.Request, _ provider.Changes, h http.Header, body *jsonedit.Body) []string {
	request, omitted := generation(r), removeHeaders(h)
	if request.Index != r.Root.Index { // Vertex takes the members of a wrapped request at the top.
		body.Splice(0, request.Index, "")
		body.Splice(request.Index+len(request.Raw), len(body.Text), "")
	}
	if contents := request.Get("contents"); contents.IsArray() {
		for content := range contents.Values() {
			addRole(body, content)
		}
	}
	body.Remove(request.Result, func(name string) bool {
		isHint := slices.Contains(directOnly, name)
		if isHint && !slices.Contains(omitted, name) {
			omitted = append(omitted, name)
		}
		return isHint || name == "model" || r.Operation.Kind == provider.TokenCount && slices.Contains(uncounted, name)
	})
	return omitted
}

// addRole gives a turn the role that the Gemini API assumes, and that Vertex requires.
func addRole(body *jsonedit.Body, content gjson.Result) {
	if content.IsObject() && !content.Get("role").Exists() {
		body.Set(jsonedit.Object{Result: content}, "role", `"user"`)
	}
}

// AdaptReply implements [provider.Adapter].
func (google) AdaptReply(provider.Operation, *http.Response) {}
