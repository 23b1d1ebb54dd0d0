package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// cloudKeys are the keys that only a cloud takes. Of those, credentialKeys stand in place of an API key.
var (
	credentialKeys = []string{"credentials_file", "profile", "role_arn"}
	cloudKeys      = append([]string{"location", "project", "endpoint"}, credentialKeys...)
)

var roleARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+$`)

func cloudTakes(p provider.Provider, key string) bool {
	return p.Cloud != nil && slices.Contains(p.Cloud.Keys(), key)
}

// servedModels returns the models that a target sends, some of which may be patterns. The name of a target that has
// patterns and no model stands for its account.
func servedModels(target *quota.Target) []string {
	if len(target.Match) > 0 && target.Model == target.Name {
		return target.Match
	}
	return append([]string{target.Model}, target.Match...)
}

// readCloud completes the Upstream of a target at a cloud, and refuses the clouds' keys on any other.
func readCloud(d *definition, target *quota.Target) {
	p := registry.Lookup(target.Provider)
	if !checkCloudKeys(d, p) || p.Cloud == nil {
		return
	}
	u := &target.Upstream
	stated := provider.Site{BaseURL: u.BaseURL, Location: d.label("location"), Project: d.label("project")}
	stated.HasKey = d.has("api_key_env") || d.has("api_key_file")
	stated.Endpoint, _ = readLocation(d.object, "endpoint")
	if cloudTakes(p, "deployment") {
		stated.Deployment, _ = readLocation(d.object, "deployment")
	}
	site, ok := completeSite(d, p.Cloud, stated, servedModels(target))
	if !ok {
		return
	}
	if site.Format == "" {
		refuseUnusedKeys(d)
		return
	}
	if d.has("unmetered") {
		d.waivablef(d.entries["unmetered"].Key, "unmetered does nothing at provider: %s, where the gateway reaches only "+
			"models; remove it", p.Name)
	}
	cloud := quota.Cloud{Location: site.Location, Project: site.Project, Endpoint: site.Endpoint}
	readCredentials(d, &cloud)
	u.Format, u.Deployment, u.Cloud = quota.Format(site.Format), site.Deployment, cloud
}

// checkCloudKeys reports whether the target has only those of the clouds' keys that its provider takes.
func checkCloudKeys(d *definition, p provider.Provider) (ok bool) {
	ok = true
	for _, key := range cloudKeys {
		if !d.has(key) || cloudTakes(p, key) {
			continue
		}
		var takers []string
		for _, other := range registry.Providers() {
			if cloudTakes(other, key) {
				takers = append(takers, other.Name)
			}
		}
		hint := map[string]string{
			"location": "; Quorate's own filter is region", "endpoint": "; a server's address is base_url",
		}[key]
		d.errorf(d.entries[key].Key, "%s is only for provider: %s, which target %q does not have; remove it%s",
			key, strings.Join(takers, " or "), d.name, hint)
		ok = false
	}
	return ok
}

// completeSite returns the site that all of a target's models share. It reports an error if they share none.
func completeSite(d *definition, cloud provider.Cloud, stated provider.Site, models []string) (provider.Site, bool) {
	var first provider.Site
	for i, model := range models {
		stated.Model = model
		site, problem := cloud.Complete(stated)
		if problem != nil {
			reportSite(d, problem)
		}
		switch {
		case problem != nil && !problem.IsWarning:
			return site, false
		case i == 0:
			first = site
		case site.Format != first.Format || site.Endpoint != first.Endpoint:
			d.waivablef(d.node("match"), "%q and %q differ in their format or their endpoint, so target %q cannot serve "+
				"both; give each a target of its own", first.Model, model, d.name)
			return site, false
		}
	}
	return first, true
}

func reportSite(d *definition, problem *provider.SiteError) {
	at := d.at
	if d.has(problem.Key) {
		at = d.node(problem.Key)
	}
	if problem.IsWarning {
		d.warnf(at, "target %q %s", d.name, problem.Message)
	} else {
		d.waivablef(at, "target %q %s", d.name, problem.Message)
	}
}

// refuseUnusedKeys refuses the keys that would do nothing, on a target that the gateway does not reach.
func refuseUnusedKeys(d *definition) {
	for _, key := range append([]string{"deployment"}, cloudKeys...) {
		if d.has(key) {
			d.errorf(d.entries[key].Key, "%s does nothing, because the gateway does not reach target %q; "+
				"add its location, as in location: us-east-1", key, d.name)
		}
	}
}

func readCredentials(d *definition, cloud *quota.Cloud) {
	cloud.CredentialsFile = readSecretFile(d, "credentials_file")
	cloud.Profile = d.label("profile")
	role, at := readLocation(d.object, "role_arn")
	if at != nil && !roleARN.MatchString(role) {
		d.errorf(at, "role_arn is not the ARN of a role; write it like arn:aws:iam::123456789012:role/quorate")
	}
	cloud.Role = role
	for _, key := range credentialKeys {
		if d.has(key) && (d.has("api_key_env") || d.has("api_key_file")) {
			d.errorf(d.entries[key].Key, "%s and an API key both say whose account pays; keep one", key)
		}
	}
}
