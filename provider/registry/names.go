package registry

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// otherPrefixes maps what LiteLLM, OpenRouter and Google put before a model's name to the provider that it stands for.
var otherPrefixes = map[string]string{
	"google": "gemini", "models": "gemini", "vertex_ai": "vertex", "mistralai": "mistral",
}

// CutProvider splits a name such as "openai/gpt-5" into a provider and a model. It reports false unless the name begins
// with a provider, since any other text before a slash tells one model from another, as at Hugging Face.
func CutProvider(name string) (providerName, model string, found bool) {
	prefix, model, _ := strings.Cut(name, "/")
	other := otherPrefixes[prefix]
	return cmp.Or(other, prefix), model, model != "" && (other != "" || Lookup(prefix).Name == prefix)
}

// These list the collections that the providers have below /v1. Quorate's own API must use none of these names.
var (
	anthropicCollections = []string{"messages", "complete"}
	sharedCollections    = []string{"models", "files", "skills"}
	openAICollections    = []string{
		"chat", "completions", "responses", "conversations", "embeddings", "uploads", "batches",
		"images", "audio", "videos", "moderations", "rerank", "ocr", "realtime",
		"vector_stores", "containers", "fine_tuning", "evals", "assistants", "threads",
	}
)

// Qualify puts a format's prefix before a path that an SDK makes if its base URL has none, such as /v1/messages. It
// returns any other address as it is. The headers say which SDK is calling, where several formats have the path.
func Qualify(address *url.URL, header http.Header) *url.URL {
	prefix := prefixOf(address.Path, header)
	if prefix == "" {
		return address
	}
	qualified := *address
	qualified.Path, qualified.RawPath = prefix+address.Path, ""
	if address.Path == "/v1" {
		qualified.Path += "/"
	}
	return &qualified
}

func prefixOf(path string, header http.Header) string {
	version, below, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	collection, _, _ := strings.Cut(below, "/")
	isShared := slices.Contains(sharedCollections, collection)
	switch {
	case path == "/api/hello": // Claude Code probes its base URL here.
		return "/anthropic"
	case version == "v1beta", version == "v1alpha":
		return "/gemini"
	case path == "/v2/rerank":
		return "/openai"
	case version != "v1":
		return ""
	case isShared && header.Get("X-Goog-Api-Key") != "":
		return "/gemini"
	case isShared && header.Get("Anthropic-Version") != "", slices.Contains(anthropicCollections, collection):
		return "/anthropic"
	case isShared, below == "", slices.Contains(openAICollections, collection):
		return "/openai"
	default:
		return ""
	}
}
