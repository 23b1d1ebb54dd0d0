package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// Destination is the URL that a target's calls go to, and where their credentials come from.
type Destination struct {
	// BaseURL is empty if neither the target nor its provider has one.
	BaseURL string
	// KeyEnv and KeyFile are both empty if the target names no API key.
	KeyEnv, KeyFile string
	// Scheme is set if a cloud's credentials are used: its usual ones, unless CredentialsFile, Profile or Role is set.
	Scheme                         provider.Scheme
	CredentialsFile, Profile, Role string
	// atCloud says that BaseURL is a cloud's own address.
	atCloud bool
}

// DestinationOf returns a target's Destination, with its provider's defaults filled in. The provider's default key
// variable is used only with the provider's default URL, so that the key cannot leak to a custom base_url. A cloud's
// usual credentials do go to a base_url, which may be a private endpoint.
func DestinationOf(target *quota.Target) Destination {
	u, p := target.Upstream, target.ProviderFor("")
	d := Destination{
		BaseURL: cmp.Or(u.BaseURL, p.BaseURL), KeyEnv: u.KeyEnv, KeyFile: u.KeyFile,
		CredentialsFile: u.Cloud.CredentialsFile, Profile: u.Cloud.Profile, Role: u.Cloud.Role,
	}
	d.atCloud = u.IsCloud() && d.BaseURL == p.BaseURL
	if u.BaseURL == "" && u.KeyFile == "" {
		d.KeyEnv = cmp.Or(u.KeyEnv, p.KeyEnv)
	}
	if d.KeyEnv+d.KeyFile == "" {
		d.Scheme = p.Signing.Scheme
	}
	return d
}

// IsProviderDefault reports whether d is a provider's default URL with that provider's default key variable, or a
// cloud's own address with its usual credentials.
func (d Destination) IsProviderDefault() bool {
	if d.Scheme != "" {
		return d.atCloud && d.CredentialsFile+d.Profile+d.Role == ""
	}
	return slices.ContainsFunc(registry.Providers(), func(p provider.Provider) bool {
		return p.BaseURL != "" && d == Destination{BaseURL: p.BaseURL, KeyEnv: p.KeyEnv}
	})
}

// Secret describes where the credentials come from. It returns "" if none are sent.
func (d Destination) Secret() string {
	switch {
	case d.KeyEnv != "":
		return "the variable " + d.KeyEnv
	case d.KeyFile+d.CredentialsFile != "":
		return fmt.Sprintf("the file %q", d.KeyFile+d.CredentialsFile)
	case d.Role != "" && d.Profile != "":
		return fmt.Sprintf("the role %s, from the profile %q", d.Role, d.Profile)
	case d.Role != "":
		return "the role " + d.Role
	case d.Profile != "":
		return fmt.Sprintf("the profile %q", d.Profile)
	case d.Scheme != "":
		return fmt.Sprintf("the node's %s identity", d.Scheme)
	}
	return ""
}
