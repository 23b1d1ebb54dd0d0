package policy

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// maxLocationBytes bounds a URL, a path or the name of a variable.
const maxLocationBytes = 1024

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
	urlSegment   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	keyPrefix    = regexp.MustCompile(
		`^(Bearer |sk-|bedrock-api-key-|ya29\.|(sk|gsk)_[A-Za-z0-9]{12}|AIza|(AKIA|ASIA)[A-Z0-9]{16}$)`)
	longWord = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
)

// readUpstream reads how the gateway reaches a target of provider p. No message repeats a value that may be a secret.
func readUpstream(target *definition, p provider.Provider, unmetered unmeteredLists) quota.Upstream {
	if target.has("api_key_file") && target.has("api_key_env") {
		target.errorf(target.entries["api_key_file"].Key,
			"api_key_env and api_key_file both say where the key is; keep one")
	}
	u := quota.Upstream{
		BaseURL:    readBaseURL(target),
		Unmetered:  unmetered.read(target),
		KeyEnv:     readKeyEnv(target),
		KeyFile:    readSecretFile(target, "api_key_file"),
		APIVersion: readDeploymentSetting(target, "api_version", p),
		Bearer:     target.choice("auth", "api_key", "bearer") == "bearer",
	}
	if !cloudTakes(p, "deployment") {
		u.Deployment = readDeploymentSetting(target, "deployment", p)
	}
	if target.has("auth") && p.Cloud != nil {
		target.errorf(target.entries["auth"].Key, "auth does not apply to provider: %s, which has its own ways to sign; "+
			"remove it", p.Name)
	}
	// The format stays empty if the gateway could not meter a call, or would not know where to send it.
	if p.Format != nil && cmp.Or(u.BaseURL, p.BaseURL) != "" {
		u.Format = quota.Format(p.Format.Name())
	}
	return u
}

// unmeteredLists caches the paths read from each "unmetered" key, since many targets may inherit one list.
type unmeteredLists map[*tree.Node][]string

func (lists unmeteredLists) read(target *definition) []string {
	n := target.node("unmetered")
	paths, ok := lists[n]
	if ok && target.countNames(n, len(paths)) {
		return slices.Clone(paths)
	}
	for _, item := range readList(target.diagnostics, n, "unmetered") {
		path := "/" + strings.TrimPrefix(readPattern(target.diagnostics, item, "an unmetered path"), "/")
		if strings.HasPrefix(path, "/v1") || strings.ContainsAny(path, "?, ") {
			target.errorf(item, "%q is not one path below the API's version; write them like [/batches*, /files*]",
				path)
		}
		paths = append(paths, path)
	}
	lists[n] = paths
	return paths
}

// readLocation returns the text under key and its node. The node is nil if the key is absent or invalid.
func readLocation(o object, key string) (string, *tree.Node) {
	n := o.node(key)
	if n == nil {
		return "", nil
	}
	text := strings.TrimSpace(n.Text)
	switch {
	case n.Shape != tree.Text || text == "":
		o.errorf(n, needsOneValue, key, describe(n))
	case len(text) > maxLocationBytes:
		o.errorf(n, "%s is longer than %d bytes; shorten it", key, maxLocationBytes)
	case strings.ContainsFunc(text, isUnprintable):
		o.errorf(n, "%s has a character that cannot be printed; delete it", key)
	case strings.HasSuffix(text, ","):
		o.errorf(n, "%s ends with a comma; delete it", key)
	default:
		return text, n
	}
	return "", nil
}

func readBaseURL(target *definition) string {
	text, at := readLocation(target.object, "base_url")
	u, err := url.Parse(text)
	switch {
	case at == nil:
	case hasBracedVariable(text):
		target.errorf(at, "base_url has a variable, and none is ever expanded; write its value")
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "", strings.Contains(text, " "):
		target.errorf(at, "base_url is not an http or https URL; write it like https://api.openai.com/v1")
	case u.User != nil:
		target.errorf(at, "base_url has credentials, and every node stores the policy; "+
			"remove them, and use api_key_env or api_key_file")
	case strings.ContainsAny(text, "?#"):
		target.errorf(at, "base_url has a query or a fragment; "+
			"end it before the ? or #, and give Azure's version as api_version")
	default:
		checkBareVariable(target.diagnostics, at, "base_url")
		u.Host = strings.ToLower(u.Host)
		if u.Scheme == "http" && !isLoopback(u.Hostname()) {
			target.warnf(at, "base_url is plain http, so keys and prompts travel to %s unencrypted; use https", u.Hostname())
		}
		return strings.TrimRight(u.String(), "/")
	}
	return ""
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || host == "localhost"
}

func readKeyEnv(target *definition) string {
	name, at := readLocation(target.object, "api_key_env")
	switch {
	case at == nil:
	case looksLikeKey(name):
		target.errorf(at, "api_key_env looks like a key itself, and every node stores the policy; "+
			"put the key in an environment variable, and write its name, as in OPENAI_API_KEY")
	case isOwnSecret(name):
		target.errorf(at, "api_key_env names a secret of Quorate's own, which must never go to a provider; "+
			"name the provider's key")
	case !variableName.MatchString(name):
		target.errorf(at, "api_key_env is not the name of an environment variable; "+
			"write the name alone, without $ or braces, as in OPENAI_API_KEY")
	default:
		return name
	}
	return ""
}

func isOwnSecret(variable string) bool {
	return variable == "QUORATE_ADMIN_KEY" || variable == "QUORATE_CLUSTER_SECRET"
}

// readSecretFile reads the path of a file that holds a secret.
func readSecretFile(target *definition, key string) string {
	path, at := readLocation(target.object, key)
	switch {
	case at == nil:
	case !strings.ContainsAny(path, `/\.`) && looksLikeKey(path), strings.HasPrefix(path, `{"`):
		target.errorf(at, "%s looks like a key itself, and every node stores the policy; "+
			"put the key in a file, and write its path, as in /run/secrets/openai", key)
	case hasBracedVariable(path), strings.HasPrefix(path, "$"), strings.HasPrefix(path, "~"):
		target.errorf(at, "%s has a variable or a ~, and neither is ever expanded; write the whole path", key)
	default:
		checkBareVariable(target.diagnostics, at, key)
		return path
	}
	return ""
}

// looksLikeKey reports whether text has a provider's key prefix, or a run of characters that is too long or too
// random to be a word in a name.
func looksLikeKey(text string) bool {
	for _, word := range longWord.FindAllString(text, -1) {
		if len(word) >= 32 || strings.ContainsFunc(word, unicode.IsDigit) {
			return true
		}
	}
	return keyPrefix.MatchString(text)
}

func readDeploymentSetting(target *definition, key string, p provider.Provider) string {
	text := target.label(key)
	switch {
	case text == "":
	case !p.HasDeployments:
		target.errorf(target.node(key), "%s is only for Azure, but target %q does not have provider: azure; "+
			"add that, or remove %[1]s", key, target.name)
	case !urlSegment.MatchString(text):
		target.errorf(target.node(key), "the %s %q cannot be part of a URL; "+
			"use only letters, digits, dots, dashes and underscores", key, text)
	}
	return text
}
