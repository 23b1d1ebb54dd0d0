package config

import (
	"cmp"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
)

// Cloud says where at a cloud a target is, and whose credentials it uses. It names them, and never holds them.
type Cloud struct {
	// Location is the cloud's region. It may be empty if the target has a BaseURL.
	Location string `codec:"1"`
	Project  string `codec:"2"`
	// Endpoint is set for a cloud that has several.
	Endpoint string `codec:"3"`
	// CredentialsFile, Profile and Role are empty for the cloud's usual credentials.
	CredentialsFile string `codec:"4"`
	Profile         string `codec:"5"`
	Role            string `codec:"6"`
}

// IsCloud reports whether the gateway reaches the target at a cloud.
func (u *Upstream) IsCloud() bool { return u.Cloud != Cloud{} }

// ProviderFor returns the target's provider, with the format, endpoint and rules that it has for a model. An empty
// model stands for the target's own.
func (t *Target) ProviderFor(model string) provider.Provider {
	u := &t.Upstream
	if !u.IsCloud() {
		return registry.Lookup(t.Provider)
	}
	return registry.At(t.Provider, provider.Site{
		Model: cmp.Or(model, t.Model), Deployment: u.Deployment, BaseURL: u.BaseURL, Format: string(u.Format),
		Location: u.Cloud.Location, Project: u.Cloud.Project, Endpoint: u.Cloud.Endpoint,
	})
}

// CloudAccount is the same for two targets only if they use the same credentials at the same place of one cloud. It is
// empty for a target that is not at a cloud.
func (t *Target) CloudAccount() string {
	u, c := &t.Upstream, &t.Upstream.Cloud
	if !u.IsCloud() {
		return ""
	}
	return strings.Join([]string{
		t.Provider, c.Location, c.Project, c.Endpoint, u.BaseURL, u.KeyEnv, u.KeyFile, c.CredentialsFile, c.Profile, c.Role,
	}, "\t")
}

// PricedURL returns the address by which the catalog prices the target. At a cloud, that is the address of its
// location, even if its calls go through a proxy.
func (t *Target) PricedURL() string {
	if t.Upstream.IsCloud() {
		return t.ProviderFor("").BaseURL
	}
	return t.Upstream.BaseURL
}

// KeyBeyondFormat1 returns a key of the target that ledger version 1 could not store, or "".
func (t *Target) KeyBeyondFormat1() string {
	switch u := &t.Upstream; {
	case u.API != "":
		return "api"
	case u.Bearer:
		return "auth"
	case u.Cloud.Project != "":
		return "project"
	case u.Cloud.Location != "":
		return "location"
	case u.IsCloud():
		return "base_url"
	}
	return ""
}
