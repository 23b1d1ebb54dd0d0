// Package vertex is Google's Vertex AI, which serves Claude in Anthropic's format and Gemini in its own. Package
// credentials gets the tokens for its requests.
package vertex

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/gemini"
	"github.com/quorate/quorate/provider/promptcache"
)

const (
	// Name is the provider's name in a policy.
	Name = "vertex"

	global = "global"
)

var (
	// locationName becomes part of a host's name, so it admits only Google's forms.
	locationName = regexp.MustCompile(`^(global|us|eu|[a-z]{2,20}-[a-z]{2,20}\d{1,2})$`)
	// projectName matches an id, with the domain that an old one may have, or a number.
	projectName = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*$`)
)

// Rules are the [provider.Rules] of one vendor's models.
type Rules struct{ provider.LimitRules }

var (
	// ClaudeRules count uncached input and output apart, over a sliding window.
	ClaudeRules = Rules{provider.LimitRules{Name: Name, FreeCacheReads: true, HoldOutput: true, Refund: true}}
	// geminiRules count every token. Gemini's capacity is shared, so a limit on it is the user's own.
	geminiRules = Rules{provider.LimitRules{Name: "plain", Refund: true}}
)

// Cache returns the rules of the model's vendor.
func (Rules) Cache(model string) promptcache.Rules {
	if isClaude(model) {
		return anthropic.Rules{}.Cache(model)
	}
	return gemini.Rules{}.Cache(model)
}

func isClaude(model string) bool { return strings.HasPrefix(model, "claude") }

// Cloud implements [provider.Cloud].
type Cloud struct{}

// Keys implements [provider.Cloud].
func (Cloud) Keys() []string { return []string{"location", "project", "credentials_file"} }

// Complete implements [provider.Cloud].
func (Cloud) Complete(site provider.Site) (provider.Site, *provider.SiteError) {
	site.Location = cmp.Or(site.Location, global)
	switch {
	case site.Project == "":
		return site, provider.SiteErrorf("project", "lacks its Google Cloud project; add it, as in project: acme")
	case !projectName.MatchString(site.Project):
		return site, provider.SiteErrorf("project", "has a project that is not an id; write the id or the number, "+
			"and not the display name")
	case !locationName.MatchString(site.Location):
		return site, provider.SiteErrorf("location", "has an unknown location; write global, us, eu, "+
			"or a region like us-east5")
	case isClaude(site.Model):
		site.Format = anthropic.Format{}.Name()
	case strings.HasPrefix(site.Model, "gemini"):
		site.Format = gemini.Format{}.Name()
	default:
		return site, provider.SiteErrorf("model", "would send the model %q, but the gateway reaches only Claude and "+
			"Gemini on Vertex; write it like claude-sonnet-4-6, and put other names in a route's match", site.Model)
	}
	return site, nil
}

// At implements [provider.Cloud].
func (c Cloud) At(site provider.Site) provider.Provider {
	p := provider.Provider{
		Name: Name, Cloud: c, BaseURL: "https://" + hostOf(site.Location),
		Signing: provider.Signing{Scheme: provider.GoogleOAuth},
	}
	e := endpoint{project: site.Project, location: site.Location}
	if format := (anthropic.Format{NoServiceTier: true}); site.Format == format.Name() {
		p.Format, p.Endpoint, p.Adapter, p.Rules = format, claude{e}, claude{e}, ClaudeRules
	} else {
		p.Format, p.Endpoint, p.Adapter, p.Rules = gemini.Format{NoServiceTier: true}, google{e}, google{e}, geminiRules
	}
	return p
}

func hostOf(location string) string {
	switch location {
	case global:
		return "aiplatform.googleapis.com"
	case "us", "eu":
		return "aiplatform." + location + ".rep.googleapis.com"
	}
	return location + "-aiplatform.googleapis.com"
}

// endpoint has what the models of both publishers share.
type endpoint struct{ project, location string }

// modelURL returns the address of a model, to which a verb is to be added.
func (e endpoint) modelURL(baseURL, version, publisher, model string) string {
	root := strings.TrimSuffix(strings.TrimSuffix(baseURL, "/v1beta1"), "/v1")
	return root + "/" + version + "/projects/" + e.project + "/locations/" + e.location + "/publishers/" + publisher +
		"/models/" + url.PathEscape(model)
}

// Sign tells one of Google's API keys from an access token by its prefix.
func (endpoint) Sign(request *http.Request, key string) {
	if strings.HasPrefix(key, "AIza") || strings.HasPrefix(key, "AQ.") {
		gemini.Endpoint{}.Sign(request, key)
	} else {
		request.Header.Set("Authorization", "Bearer "+key)
	}
}

// tierHeader would choose a dearer service than the one whose price is held.
const tierHeader = "X-Vertex-Ai-Llm-Shared-Request-Type"

// removeHeaders removes those that Google may take for a part of the credentials. It also removes tierHeader, and
// returns its name if the request had it.
func removeHeaders(header http.Header) (omitted []string) {
	if header[tierHeader] != nil {
		omitted = []string{strings.ToLower(tierHeader)}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return name == tierHeader || strings.HasPrefix(name, "X-Goog-") && name != "X-Goog-Api-Client"
	})
	return omitted
}
