package provider

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/quorate/quorate/provider/jsonedit"
)

// Site is where a target's model is served.
type Site struct {
	// Model may end with a star, for a target that serves many. Deployment is what is sent in its place, or is empty.
	Model, Deployment string
	// BaseURL is empty for the cloud's own address.
	BaseURL string
	// Location is the cloud's region, and Project the account in it, if the address names one.
	Location, Project string
	// HasKey says that the target names an API key.
	HasKey bool
	// Format and Endpoint name the format that the model speaks, and which of the cloud's endpoints serves it. Format
	// is empty if the gateway cannot reach the site.
	Format, Endpoint string
}

// Cloud is a provider that sells other vendors' models, so that its format, address and rules depend on the [Site].
type Cloud interface {
	// Keys lists the keys of a target that only this cloud, or only clouds, take.
	Keys() []string
	// Complete fills in the defaults of a site that a policy states, and its Format.
	Complete(Site) (Site, *SiteError)
	// At returns the provider that serves a site which Complete has given a Format.
	At(Site) Provider
}

// SiteError says what is wrong with a site, and how to mend it.
type SiteError struct {
	// Key is the key of the target that is wrong or missing.
	Key, Message string
	// IsWarning says that the site is usable all the same.
	IsWarning bool
}

// SiteErrorf returns an error about one key.
func SiteErrorf(key, format string, args ...any) *SiteError {
	return &SiteError{Key: key, Message: fmt.Sprintf(format, args...)}
}

// Adapter fits the requests and replies of a format to an endpoint that speaks a variant of it.
type Adapter interface {
	// Lacks names a feature of a request that the endpoint does not have, in a short phrase that has none of the
	// request's text. It returns "" if the endpoint can serve the request.
	Lacks(*Request) string
	// AdaptRequest makes the last edits to a request that lacks nothing, after those of [Format.Rewrite]. It returns the
	// names of the hints that it has left out, which change neither the question nor the shape of the answer.
	AdaptRequest(r *Request, changes Changes, header http.Header, body *jsonedit.Body) (omitted []string)
	// AdaptReply makes a reply read as the format's own. It does not wait for the body of a stream.
	AdaptReply(Operation, *http.Response)
}

// Lacks is [Adapter.Lacks]. A provider without an Adapter lacks nothing.
func (p Provider) Lacks(r *Request) string {
	if p.Adapter == nil {
		return ""
	}
	return p.Adapter.Lacks(r)
}

// These are the features that more than one cloud lacks.
const (
	FeatureOperation   = "this operation"
	FeatureServerTools = "server tools"
	FeatureFiles       = "stored files"
	FeatureURLs        = "images and documents by URL"
	FeatureServiceTier = "a service tier"
)

// Signing says how requests to a cloud are signed if their target names no API key.
type Signing struct {
	Scheme Scheme
	// Service and Region are the scope of a SigV4 signature.
	Service, Region string
	// KeyEnv names a variable whose API key, if it is set, comes before the cloud's other usual credentials.
	KeyEnv string
}

// Scheme is a way to sign with a cloud's credentials.
type Scheme string

// The schemes. Each is named after whose credentials it needs.
const (
	SigV4       Scheme = "AWS"
	GoogleOAuth Scheme = "Google"
)

// maxAdaptedBytes bounds a reply that [ReplaceBody] edits.
const maxAdaptedBytes = 64 << 10

// ReplaceBody passes a small reply through edit, which returns JSON, or nil to leave the reply as it is. A larger or a
// broken reply is left too.
func ReplaceBody(response *http.Response, edit func(body []byte) []byte) {
	original := response.Body
	body, err := io.ReadAll(io.LimitReader(original, maxAdaptedBytes))
	var rest io.Reader = original
	if err == nil && len(body) < maxAdaptedBytes {
		if edited := edit(body); edited != nil {
			body, rest = edited, http.NoBody
			response.ContentLength = int64(len(body))
			response.Header.Set("Content-Length", strconv.Itoa(len(body)))
			response.Header.Set("Content-Type", "application/json")
		}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), rest), original}
}
