package policycmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/quota"
)

// This file shows what the routes match, for "policy check" and "policy diff".

// checkedMatch says what one target of a route with a match is sent.
type checkedMatch struct {
	Route  string   `json:"route"`
	Match  []string `json:"match"`
	Target string   `json:"target"`
	// PassedOn lists the names and patterns for which the target is sent the caller's name, and Model is for any other.
	PassedOn []string `json:"passed_on"`
	Model    string   `json:"model"`
}

func matchesOf(p quota.Policy) []checkedMatch {
	targets := map[string]*quota.Target{}
	for i, t := range p.Targets {
		targets[t.Name] = &p.Targets[i]
	}
	matches := []checkedMatch{}
	for _, route := range p.Routes {
		if len(route.Match) == 0 {
			continue
		}
		known := route.KnownModels(func(name string) *quota.Target { return targets[name] })
		for _, name := range slices.Concat(route.Tiers...) {
			t := targets[name]
			matches = append(matches, checkedMatch{
				Route: route.Name, Match: route.Match, Target: name,
				PassedOn: commonPatterns(route.Match, t.Match), Model: cmp.Or(route.StandIn(t, known), t.Model),
			})
		}
	}
	return matches
}

// commonPatterns returns the names and patterns for what both lists match.
func commonPatterns(some, others []string) []string {
	common := []string{}
	for _, a := range some {
		for _, b := range others {
			if quota.Covers(a, b) {
				common = append(common, b)
			} else if quota.Covers(b, a) {
				common = append(common, a)
			}
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

func matchesText(matches []checkedMatch) string {
	table := human.NewTable("ROUTE", "MATCH", "TARGET", "IS SENT THE CALLER'S NAME FOR", "OTHERWISE")
	for _, m := range matches {
		table.Add(m.Route, strings.Join(m.Match, ", "), m.Target, strings.Join(m.PassedOn, ", "), m.Model)
	}
	return table.String()
}

// compareMatches adds the effects of the edits to what routes match.
func (e *effects) compareMatches(before, after quota.Policy) {
	old := map[string][]string{}
	for _, route := range before.Routes {
		old[route.Name] = route.Match
	}
	current := map[string][]string{}
	for _, route := range after.Routes {
		current[route.Name] = route.Match
		if added := without(route.Match, old[route.Name]); len(added) > 0 {
			takeover := takeoverText(before, after, route, added)
			e.addf("route "+route.Name, "now matches %s%s", strings.Join(added, ", "), takeover)
		}
	}
	for _, route := range before.Routes {
		if removed := without(route.Match, current[route.Name]); len(removed) > 0 {
			e.addf("route "+route.Name, "no longer matches %s; such calls go to another match, or are refused",
				strings.Join(removed, ", "))
		}
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// takeoverText names the targets from which a route's new patterns take calls, and the agents that lose those calls.
func takeoverText(before, after quota.Policy, route quota.Route, patterns []string) string {
	var targets, agents []string
	for _, t := range before.Targets {
		names := t.Match
		if t.Model != t.Name {
			names = append(slices.Clip(names), t.Model)
		}
		if len(commonPatterns(patterns, names)) > 0 {
			targets = append(targets, t.Name)
		}
	}
	if len(targets) == 0 {
		return ""
	}
	for _, profile := range after.Profiles {
		usesTarget := len(without(profile.Routes, targets)) < len(profile.Routes)
		if usesTarget && !slices.Contains(profile.Routes, route.Name) {
			agents = append(agents, profile.Name)
		}
	}
	text := ", ahead of target " + strings.Join(targets, ", ")
	if len(agents) > 0 {
		text += fmt.Sprintf("; such calls of agent %s are refused, because its routes lack this one",
			strings.Join(agents, ", "))
	}
	return text
}
