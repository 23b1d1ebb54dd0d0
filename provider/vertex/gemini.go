package vertex

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonscan"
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
	return strings.TrimSuffix(address+"?"+strings.Join(to.WithQuery("alt").Query, "&"), "?")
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
	case slices.ContainsFunc(r.Tools, func(t provider.Tool) bool { return t.Prefix == "" }):
		return "retrieval, or a tool that Quorate does not know" // It may read the project's data, at an unknown fee.
	case namesStoredFile(jsonscan.Value(request.Raw), 0):
		return provider.FeatureFiles
	}
	return ""
}

// generation returns the object that has a request's contents. Only a request to count tokens may wrap it, because any
// other is priced and bounded by its outer members.
func generation(r *provider.Request) jsonedit.Object {
	wrapped, _ := jsonedit.ParseObject(r.Root.Members["generate_content_request"])
	if wrapped.IsObject() && r.Operation.Kind == provider.TokenCount {
		return wrapped
	}
	return r.Root
}

// maxFileDepth counts the members on the way to the deepest file: one in the parts of a function's response.
const maxFileDepth = 5

// namesStoredFile looks through a request, or a part of it, for a file that is not on the public web. Vertex cannot
// read those of the Gemini API, and would read those of Cloud Storage with the node's rights, and not the caller's.
func namesStoredFile(value jsonscan.Value, depth int) bool {
	if depth > maxFileDepth {
		return false
	}
	for item := range value.Items {
		for name, member := range item.Members {
			switch strings.ToLower(strings.ReplaceAll(name, "_", "")) {
			case "fileuri":
				if !isOnTheWeb(gjson.Parse(string(member)).Str) {
					return true
				}
			case "contents", "systeminstruction", "parts", "functionresponse", "filedata":
				if namesStoredFile(member, depth+1) {
					return true
				}
			}
		}
	}
	return false
}

func isOnTheWeb(uri string) bool {
	address, err := url.Parse(uri)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
	return !strings.HasSuffix(host, ".googleapis.com") && !strings.HasSuffix(host, ".cloud.google.com")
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
