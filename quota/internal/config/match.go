package config

import (
	"slices"

	"github.com/quorate/quorate/quota/internal/base"
)

// This file says which names a target or a route answers to, and which model a target is then sent.

// MaxRouteMatches bounds the names and patterns that one route matches, and also its known models.
const MaxRouteMatches = 64

// matchesAny reports whether a name matches one of the patterns.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return base.Matches(pattern, name) })
}

// Serves reports whether a model is the target's own, or one that it matches.
func (t *Target) Serves(model string) bool { return t.Model == model || matchesAny(t.Match, model) }

// KnownModels returns the names that the route matches and that the policy spells out: as the model of one of its
// targets, best tier first, as the route's own name, or in its match. find returns the target of a name.
func (r *Route) KnownModels(find func(name string) *Target) (models []string) {
	if len(r.Match) == 0 {
		return nil
	}
	var names []string
	for _, name := range slices.Concat(r.Tiers...) {
		if t := find(name); t.Model != t.Name || len(t.Match) == 0 {
			names = append(names, t.Model)
		}
	}
	for _, name := range slices.Concat(names, []string{r.Name}, r.Match) {
		isNew := !base.IsPattern(name) && !slices.Contains(models, name)
		if isNew && len(models) < MaxRouteMatches && matchesAny(r.Match, name) {
			models = append(models, name)
		}
	}
	return models
}

// StandIn returns the model that a target is sent in place of its own name, for a call that names no model which it
// serves, or "". A target such as "claude", which only matches "claude-*", has no model of its own. So it takes the
// first that it serves of the route's known models.
func (r *Route) StandIn(t *Target, known []string) string {
	if t.Model != t.Name || len(known) == 0 || matchesAny(t.Match, t.Name) || matchesAny(r.Match, t.Name) {
		return ""
	}
	if i := slices.IndexFunc(known, t.Serves); i >= 0 {
		return known[i]
	}
	return ""
}
