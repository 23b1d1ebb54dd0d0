package policy

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// readAPI reads "api", and checks it against target.Upstream.Format, which must be set.
func readAPI(d *definition, target quota.Target) string {
	api := d.choice("api", string(translate.Chat), string(translate.Responses))
	providerIsInvalid := target.Provider == "" && d.has("provider") // This has been reported already.
	if api != "" && target.Upstream.Format != reach.FormatOf(translate.API(api)) && !providerIsInvalid {
		d.errorf(d.node("api"), "api: %s is for a target that the gateway reaches in OpenAI's format, and target %q is "+
			"not one; remove the key, or give the target such a provider and its base_url", api, d.name)
	}
	return api
}

// checkReach warns of the routes that give some of the gateway's callers less of a fallback than they seem to.
func (l linter) checkReach(translates bool) {
	byName := map[string]*quota.Target{}
	for i := range l.policy.Targets {
		byName[l.policy.Targets[i].Name] = &l.policy.Targets[i]
	}
	for _, route := range l.policy.Routes {
		var targets []*quota.Target
		for _, name := range slices.Concat(route.Tiers...) {
			targets = append(targets, byName[name])
		}
		if gaps := reach.Gaps(route.Name, targets, translates); len(gaps) > 0 {
			l.warnf(l.routes.byName[route.Name].at, "%s", strings.Join(gaps, "; also, "))
		}
	}
}
