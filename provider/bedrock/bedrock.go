// Package bedrock is Amazon Bedrock, which serves Claude in Anthropic's format and other models in OpenAI's. It has two
// endpoints with separate quotas: Mantle, which speaks those formats nearly as they are, and the older runtime.
// Package credentials signs its requests.
package bedrock

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/openai"
)

const (
	// Name is the provider's name in a policy.
	Name = "bedrock"

	mantle  = "mantle"
	runtime = "runtime"

	// regionPattern must admit nothing that would make an address somebody else's, as "s3" would.
	regionPattern = `[a-z]{2,4}(?:-[a-z]+){1,2}-\d{1,2}`
)

var (
	regionName = regexp.MustCompile(`^` + regionPattern + `$`)
	// ownHost matches Bedrock's public and private addresses, and captures their endpoint and region.
	ownHost = regexp.MustCompile(`(?:^|\.)bedrock-(mantle|runtime)(?:-fips)?\.(` + regionPattern +
		`)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)$`)
)

// Cloud implements [provider.Cloud].
type Cloud struct{}

// Keys implements [provider.Cloud].
func (Cloud) Keys() []string {
	return []string{"location", "endpoint", "profile", "role_arn", "deployment"}
}

// Complete leaves a site unreachable that has no location, and no address with an API key, which needs none. Clients
// can still report their calls to it.
func (Cloud) Complete(site provider.Site) (provider.Site, *provider.SiteError) {
	hostEndpoint, hostRegion := readHost(site.BaseURL)
	site.Location = cmp.Or(site.Location, hostRegion)
	switch {
	case site.Location == "" && site.BaseURL == "":
		return site, nil
	case site.Location == "" && !site.HasKey:
		return site, &provider.SiteError{Key: "base_url", IsWarning: true, Message: "has no location to sign its calls " +
			"for, so the gateway does not reach it; add one, as in location: us-east-1"}
	}
	sent := cmp.Or(site.Deployment, site.Model)
	site.Endpoint = cmp.Or(strings.ToLower(site.Endpoint), hostEndpoint, endpointOf(sent))
	site.Format = openai.Format{}.Name()
	if isClaude(site.Model) {
		site.Format = anthropic.Format{}.Name()
	}

	switch {
	case site.Location != "" && !regionName.MatchString(site.Location):
		return site, provider.SiteErrorf("location", "has a location that is not a region of AWS; write it like us-east-1")
	case site.Endpoint != mantle && site.Endpoint != runtime:
		return site, provider.SiteErrorf("endpoint", "has an unknown endpoint; write mantle or runtime, "+
			"and give an address as base_url")
	case hostRegion != "" && (hostRegion != site.Location || hostEndpoint != site.Endpoint):
		return site, provider.SiteErrorf("base_url", "has the base_url of the %s endpoint in %s, but another endpoint "+
			"or location; make them agree", hostEndpoint, hostRegion)
	case !isARN(site.Model) && !modelID.MatchString(site.Model):
		return site, provider.SiteErrorf("model", "would send the model %q, which is not an id of Bedrock; write it like "+
			"us.anthropic.claude-sonnet-4-6, and put other names in a route's match", site.Model)
	case site.Endpoint == mantle && (isARN(sent) || strings.HasPrefix(sent, "global.")):
		return site, provider.SiteErrorf("endpoint", "names an ARN or a global profile, which Mantle does not take; "+
			"write endpoint: runtime, or an id like anthropic.claude-sonnet-5")
	case isOpaque(site.Model):
		return site, &provider.SiteError{Key: "model", IsWarning: true, Message: "has an ARN that does not name its " +
			"model, which is taken for a Claude of unknown price; write the model's id as model, and the ARN as deployment"}
	}
	return site, nil
}

// readHost returns the endpoint and the region of one of Bedrock's own addresses. Both are empty for any other.
func readHost(baseURL string) (endpoint, region string) {
	address, err := url.Parse(baseURL)
	if err != nil {
		return "", ""
	}
	if m := ownHost.FindStringSubmatch(address.Hostname()); m != nil {
		return m[1], m[2]
	}
	return "", ""
}

// At implements [provider.Cloud].
func (c Cloud) At(site provider.Site) provider.Provider {
	p := provider.Provider{
		Name: Name, Cloud: c,
		Signing: provider.Signing{Scheme: provider.SigV4, Region: site.Location, KeyEnv: "AWS_BEARER_TOKEN_BEDROCK"},
	}
	if site.Endpoint == mantle {
		p.BaseURL, p.Signing.Service = "https://bedrock-mantle."+site.Location+".api.aws", "bedrock-mantle"
		p.Rules = MantleRules
	} else {
		p.BaseURL, p.Signing.Service = "https://bedrock-runtime."+site.Location+"."+runtimeDomain(site.Location), "bedrock"
		p.Rules, p.OutputWeight = RuntimeRules, outputWeight(site.Model)
	}

	claude := anthropic.Format{NoServiceTier: true}
	switch {
	case site.Format != claude.Name():
		e := compatible{root: compatibleRoot(site)}
		p.Format, p.Endpoint, p.Adapter = openai.Format{MaxCompletionTokens: isOpenAIs(site.Model)}, e, e
		if isGPT(site.Model) { // Some of these have no other API.
			p.PreferredAPI = "responses"
		}
	case site.Endpoint == mantle:
		p.Format, p.Endpoint, p.Adapter = claude, messages{}, messages{}
	default:
		e := invoke{countedModel: plainID(site.Model)}
		p.Format, p.Endpoint, p.Adapter = claude, e, e
		p.Ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n"
	}
	return p
}

func runtimeDomain(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "amazonaws.com.cn"
	case strings.HasPrefix(region, "eusc-"):
		return "amazonaws.eu"
	}
	return "amazonaws.com"
}
