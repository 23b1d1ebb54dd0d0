package reach

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/modelrefs"
)

// apiHeaders begin the names of the request headers that belong to one API or its clients, or that describe the body.
var apiHeaders = []string{
	"Anthropic-", "X-Claude-", "X-App", "Openai-", "X-Openai-", "X-Codex-", "Chatgpt-", "Originator", "Session-Id",
	"Session_id", "Thread-Id", "Conversation_id", "X-Stainless-", "X-Goog-", "X-Amz", "X-Ms-", "Content-", "Digest",
	"Repr-Digest",
}

// RequestHeader returns the headers of a translated request. They are those that its API requires, and those of the
// caller that mean the same to any API, such as a trace's.
func RequestHeader(caller, required http.Header) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	for name, values := range caller {
		begins := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if name != "Accept" && !slices.ContainsFunc(apiHeaders, begins) && !modelrefs.IsHeader(name) {
			header[name] = values
		}
	}
	maps.Copy(header, required)
	return header
}

// requestIDHeaders are where the SDKs of the callers' APIs look for the provider's id of a request.
var requestIDHeaders = []string{"Request-Id", "X-Request-Id"}

// AdaptReplyHeader edits the headers of a reply whose body is translated.
func AdaptReplyHeader(header http.Header) {
	for _, name := range []string{"Etag", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
		header.Del(name)
	}
	for _, from := range requestIDHeaders {
		for _, to := range requestIDHeaders {
			if header[to] == nil && header[from] != nil {
				header[to] = slices.Clone(header[from])
			}
		}
	}
}
