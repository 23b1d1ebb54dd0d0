package policy

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/quota"
)

// A matchReader reads the "match" keys of all targets, or of all routes.
type matchReader struct {
	// owners maps the patterns read so far to their targets or routes, and ifTaken is the error for a second owner.
	owners  map[string]string
	ifTaken string
	// ofRoutes has the routes' patterns. What they match never goes straight to a target, so several may match it.
	ofRoutes map[string]bool
}

func routeMatches() matchReader {
	return matchReader{owners: map[string]string{}, ifTaken: "routes %q and %q both match %q; keep it on one"}
}

func targetMatches(routes []quota.Route) matchReader {
	m := matchReader{
		owners: map[string]string{}, ofRoutes: map[string]bool{},
		ifTaken: "targets %q and %q both match %q; keep it on one, or make a route that matches it",
	}
	for _, route := range routes {
		for _, pattern := range route.Match {
			m.ofRoutes[pattern] = true
		}
	}
	return m
}

func (m matchReader) read(doc document, d *definition) (patterns []string) {
	for _, item := range readList(doc.diagnostics, d.node("match"), "match") {
		pattern := readPattern(doc.diagnostics, item, "a name to match")
		if strings.Contains(pattern, ",") {
			doc.errorf(item, "match %q has a comma; to name several, write [%s]", pattern, pattern)
		}
		if other, taken := m.owners[pattern]; taken && !m.isRouted(pattern) {
			doc.errorf(item, m.ifTaken, other, d.name, pattern)
		}
		if pattern != d.name && (doc.targets.byName[pattern] != nil || doc.routes.byName[pattern] != nil) {
			doc.warnf(item, "match %q never applies, because a route or target has that name; remove it", pattern)
		}
		m.owners[pattern] = d.name
		patterns = append(patterns, pattern)
	}
	slices.Sort(patterns)
	return patterns
}

// isRouted reports whether a route matches every name that a pattern does.
func (m matchReader) isRouted(pattern string) bool {
	prefix := strings.TrimSuffix(pattern, "*")
	for end := range min(len(prefix), quota.MaxNameBytes) + 1 {
		if m.ofRoutes[prefix[:end]+"*"] {
			return true
		}
	}
	return m.ofRoutes[pattern]
}
