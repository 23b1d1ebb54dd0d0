package bedrock

import (
	"net/http"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/internal/jsonscan"
	"github.com/quorate/quorate/provider/jsonedit"
)

// compatible is the Chat and the Responses API of either endpoint.
type compatible struct {
	endpoint
	// root is the path below which the model is served.
	root string
}

// compatibleRoot returns the path below which a site serves its model. Mantle has its older, open models below /v1.
func compatibleRoot(site provider.Site) string {
	isNewer := isGPT(site.Model) || strings.Contains(site.Model, "xai.") || strings.Contains(site.Model, "gemma-4")
	if site.Endpoint == mantle && !isNewer {
		return "/v1"
	}
	return "/openai/v1"
}

// URL implements [provider.Endpoint].
func (c compatible) URL(op provider.Operation, to provider.Destination) string {
	to = to.WithQuery("include", "include[]", "include%5B%5D", "stream", "starting_after", "after", "limit", "order")
	return to.URL(rootOf(to.BaseURL)+c.root, op)
}

// Lacks implements [provider.Adapter].
func (compatible) Lacks(r *provider.Request) (feature string) {
	switch path := r.Operation.Path; {
	case r.Operation.Kind == provider.StoredResponse:
		return ""
	case r.Operation.Kind != provider.Metered, path != "chat/completions" && path != "responses":
		return provider.FeatureOperation
	case r.RunsTools(), r.Root.Members["web_search_options"].IsObject():
		return provider.FeatureServerTools
	case r.Conversation != "":
		return "conversations"
	}
	return lacksSource(jsonscan.Value(r.Root.Raw), 0)
}

// maxSourceDepth is the JSON depth of the deepest URL: that of an image, in the output of a tool, in the input.
const maxSourceDepth = 7

// lacksSource looks through a request, or a part of its messages, for a file or an image that is not in the request.
// Bedrock would read one in S3 with the node's rights, which are not the caller's.
func lacksSource(value jsonscan.Value, depth int) (feature string) {
	if depth > maxSourceDepth {
		return ""
	}
	if strings.HasPrefix(string(value), "[") {
		value.Items(func(item jsonscan.Value) bool {
			feature = lacksSource(item, depth+1)
			return feature == ""
		})
		return feature
	}
	value.Members(func(name string, member jsonscan.Value) bool {
		switch name {
		case "file_id":
			if member != "null" {
				feature = provider.FeatureFiles
			}
		case "messages", "input", "content", "output", "file", "image_url", "video_url", "audio_url", "file_url", "url":
			if strings.HasSuffix(name, "url") && member.IsString() && !strings.HasPrefix(string(member), `"data:`) {
				feature = provider.FeatureURLs
			} else {
				feature = lacksSource(member, depth+1)
			}
		}
		return feature == ""
	})
	return feature
}

// AdaptRequest implements [provider.Adapter].
func (compatible) AdaptRequest(_ *provider.Request, _ provider.Changes, h http.Header, _ *jsonedit.Body) []string {
	return removeHeaders(h)
}
