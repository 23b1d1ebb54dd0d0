package compiled

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/objects"
	"github.com/quorate/quorate/quota/internal/varint"
)

// AccountOf returns a hash of a target's provider, its address, and the name of its credential. Writing out a default
// changes nothing. The defaults are this release's, so applying an entry must not depend on the result.
func AccountOf(t *config.Target) objects.Account {
	u, p := &t.Upstream, registry.Lookup(t.Provider)
	keyEnv := u.KeyEnv
	if u.BaseURL == "" && u.KeyFile == "" {
		keyEnv = cmp.Or(keyEnv, p.KeyEnv)
	}
	address := strings.TrimRight(cmp.Or(u.BaseURL, p.BaseURL), "/")
	sum := sha256.Sum256(varint.AppendText(nil, t.Provider+t.CloudAccount(), address, keyEnv, u.KeyFile))
	return objects.Account(hex.EncodeToString(sum[:8]))
}

// TargetOf returns the first target on an account that the gateway reaches in a format, or nil. An empty format is any.
func (p *Policy) TargetOf(account objects.Account, format config.Format) *config.Target {
	for _, t := range p.Targets {
		if t.Account == account && t.Upstream.Format != "" && (format == "" || format == t.Upstream.Format) {
			return t.Target
		}
	}
	return nil
}
