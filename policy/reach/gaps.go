package reach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// maxNamedTargets bounds the targets that one sentence of Gaps names.
const maxNamedTargets = 5

// Gaps says which of a route's targets some of the gateway's callers cannot reach, although they reach others. Such a
// caller has less of a fallback than the route seems to give. It says nothing about a route that a caller cannot use at
// all, since the first call shows that. translates is false for a ledger of version 1.
func Gaps(route string, targets []*quota.Target, translates bool) (gaps []string) {
	isOffGateway := func(t *quota.Target) bool { return t.Upstream.Format == "" }
	reachable := slices.DeleteFunc(slices.Clone(targets), isOffGateway)
	if missed := nameThose(targets, isOffGateway); missed != "" && len(reachable) > 0 {
		gaps = append(gaps, fmt.Sprintf("calls through the gateway never use %s of route %q, for lack of an address; "+
			"add provider and base_url, or a cloud's location", missed, route))
	}
	for _, api := range []translate.API{translate.Messages, translate.Chat, translate.Gemini} {
		if translates && api != translate.Gemini {
			continue
		}
		isMissed := func(t *quota.Target) bool { return t.Upstream.Format != formats[api] }
		missed := nameThose(reachable, isMissed)
		if missed == "" || !slices.ContainsFunc(reachable, func(t *quota.Target) bool { return !isMissed(t) }) {
			continue
		}
		why := "that format is never translated; call the route in another"
		if api != translate.Gemini {
			why = "nothing is translated until every node is upgraded"
		}
		gaps = append(gaps, fmt.Sprintf("calls in the %s format never use %s of route %q, because %s",
			formats[api], missed, route, why))
	}
	return gaps
}

// nameThose names the targets that pass a test, or returns "" if none does.
func nameThose(targets []*quota.Target, test func(*quota.Target) bool) string {
	var names []string
	for _, t := range targets {
		if test(t) {
			names = append(names, fmt.Sprintf("%q", t.Name))
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case len(names) == 1:
		return "target " + names[0]
	case len(names) > maxNamedTargets:
		named := strings.Join(names[:maxNamedTargets], ", ")
		return fmt.Sprintf("targets %s and %d more", named, len(names)-maxNamedTargets)
	default:
		return "targets " + strings.Join(names, ", ")
	}
}
