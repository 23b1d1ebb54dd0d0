package node

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/quota"
)

// A policy says where a node sends its secrets and its callers' prompts, and whose tokens work as keys. This file keeps
// those parts from whoever may change the rest, but is not known to be an admin.

// checkRights refuses a change of the policy that the caller may not make.
func (p *Policies) checkRights(caller Caller, current, next quota.Policy) *quota.Refusal {
	switch {
	case !p.keysAreOn: // Any process that can connect counts as an admin.
		if what := newSecretDestination(slices.Concat(current.Targets, p.seed.Targets), next.Targets); what != "" {
			return refusef(quota.Forbidden, "%s, and while keys are off any local process could ask for that; write the "+
				"target in the node's --policy file and restart the node, or turn keys on with QUORATE_ADMIN_KEY", what)
		}
	case caller.Key.Role == fsm.RolePolicy:
		what := cmp.Or(newSecretDestination(current.Targets, next.Targets), newAddress(current.Targets, next.Targets),
			newReceiver(current.Alerts, next.Alerts), newIdentity(current.Identity, next.Identity))
		if what != "" {
			return refusef(quota.Forbidden, "%s, which a key with the role policy may not ask for; "+
				"have an admin apply this file once", what)
		}
	}
	return nil
}

// pinnedBase returns the Base for the change of a key with RolePolicy, whose rights were checked against one version.
// Without it, the change could undo what an admin has done since, such as the removal of an issuer.
func pinnedBase(asked *uint64, checked uint64) (*uint64, error) {
	if asked != nil && *asked > checked {
		return nil, refusef(quota.PolicyChanged, "the policy is at version %d, and this change was made for version %d; "+
			"see what differs with quorate policy diff", checked, *asked)
	}
	return cmp.Or(asked, &checked), nil
}

// newSecretDestination describes a target that sends a provider's key anywhere but to that provider's default address,
// or to where a known target sends it. It is empty if there is none, as are the results of the functions below.
func newSecretDestination(known, next []quota.Target) string {
	isKnown := map[policy.Destination]bool{}
	for i := range known {
		isKnown[policy.DestinationOf(&known[i])] = true
	}
	for i := range next {
		d := policy.DestinationOf(&next[i])
		if d.BaseURL != "" && d.Secret() != "" && !d.IsProviderDefault() && !isKnown[d] {
			return fmt.Sprintf("target %q would send %s to %s, where it does not go now", next[i].Name, d.Secret(), d.BaseURL)
		}
	}
	return ""
}

// newAddress describes a target with a base_url that no known target has. Even without a key, that address would get
// callers' prompts, and could answer as their model. A cloud's project is an address too, as its owner can log prompts.
func newAddress(known, next []quota.Target) string {
	isKnown, isKnownProject := map[string]bool{"": true}, map[string]bool{"": true}
	for i := range known {
		isKnown[policy.DestinationOf(&known[i]).BaseURL] = true
		isKnownProject[known[i].Upstream.Cloud.Project] = true
	}
	for i := range next {
		if address := next[i].Upstream.BaseURL; !isKnown[address] {
			return fmt.Sprintf("target %q would send calls to %s, where none go now", next[i].Name, address)
		}
		if project := next[i].Upstream.Cloud.Project; !isKnownProject[project] {
			return fmt.Sprintf("target %q would send calls to the project %s, where none go now", next[i].Name, project)
		}
	}
	return ""
}

// newReceiver describes an alert that is sent in a way that no known one is. It could have a node post to any address,
// read any variable as an address, or sign with any variable for a receiver that then guesses at it.
func newReceiver(known, next []quota.AlertRule) string {
	for i, rule := range next {
		isAlike := func(k quota.AlertRule) bool {
			return k.URL == rule.URL && k.URLEnv == rule.URLEnv && k.SecretEnv == rule.SecretEnv && k.Format == rule.Format
		}
		if rule.URL+rule.URLEnv != "" && !slices.ContainsFunc(known, isAlike) {
			return fmt.Sprintf("alert %d would have a url, url_env, secret_env or format that no alert has now", i+1)
		}
	}
	return ""
}

// newIdentity describes any change to whose tokens work, which amounts to making or revoking keys.
func newIdentity(current, next *quota.Identity) string {
	if reflect.DeepEqual(current, next) {
		return ""
	}
	return "identity would change, and with it who may call"
}
