package quota

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/promptcache"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
)

// This file holds what the ledger knows of calls that the gateway translates to another API. Only quoting reads it, and
// none of it is logged.

const (
	// MaxTranslations bounds the distinct translations of one call.
	MaxTranslations = 32
	// MaxFeatureBytes bounds the text of a Skip.
	MaxFeatureBytes = 200
	// maxNamedSkips bounds the targets that a refusal names.
	maxNamedSkips = 8
)

// Translation is a call as the gateway would send it to some targets that do not speak the caller's API.
type Translation struct {
	// Targets is sorted. Format is theirs, as the gateway's copy of the policy has it.
	Targets []string `codec:"1"`
	Format  Format   `codec:"2"`
	// The other fields replace the request's own, unless InputTokens is nil.
	InputTokens     *int64              `codec:"3"`
	OutputTokens    int64               `codec:"4"`
	MaxOutputTokens *int64              `codec:"5"`
	Prompt          *promptcache.Prompt `codec:"6"`
	Bounds          *billing.Bounds     `codec:"7"`
}

// Skip names targets that cannot take a call, because it uses a feature which cannot be carried to their API.
type Skip struct {
	// Targets is sorted.
	Targets []string `codec:"1"`
	Feature string   `codec:"2"`
}

// AsTranslated returns the request for a call that is sent as t. With nil it returns r.
func (r *Request) AsTranslated(t *Translation) *Request {
	if t == nil {
		return r
	}
	sent := *r
	sent.Format, sent.Gateway = t.Format, new(*r.gateway())
	sent.Gateway.Translations, sent.Gateway.Skipped = nil, nil
	if t.InputTokens != nil {
		sent.InputTokens, sent.OutputTokens, sent.MaxOutputTokens = t.InputTokens, t.OutputTokens, t.MaxOutputTokens
		sent.Prompt, sent.Bounds = t.Prompt, t.Bounds
		sent.Gateway.OpenEnded = t.Bounds != nil && t.Bounds.OpenEnded
	}
	return &sent
}

// HasPrefixes reports whether some target could have a prefix of the request's prompt cached.
func (r *Request) HasPrefixes() bool {
	hasPrefixes := func(p *promptcache.Prompt) bool { return p != nil && len(p.Prefixes) > 0 }
	return hasPrefixes(r.Prompt) ||
		slices.ContainsFunc(r.gateway().Translations, func(t Translation) bool { return hasPrefixes(t.Prompt) })
}

// translationFor returns how a call would be translated for a target, or nil.
func (g *GatewayRequest) translationFor(target *compiled.Target) *Translation {
	for i := range g.Translations {
		t := &g.Translations[i]
		if _, isListed := slices.BinarySearch(t.Targets, target.Name); isListed && t.Format == target.Upstream.Format {
			return t
		}
	}
	return nil
}

// featureLackedBy returns what keeps a call from being translated for a target, or "".
func (g *GatewayRequest) featureLackedBy(target string) string {
	for _, skip := range g.Skipped {
		if _, isListed := slices.BinarySearch(skip.Targets, target); isListed {
			return skip.Feature
		}
	}
	return ""
}

// withoutTranslations returns g as it is logged.
func (g *GatewayRequest) withoutTranslations() *GatewayRequest {
	if g == nil || len(g.Translations)+len(g.Skipped) == 0 {
		return g
	}
	logged := *g
	logged.Translations, logged.Skipped = nil, nil
	return &logged
}

func (g *GatewayRequest) checkTranslations() error {
	isBadSkip := func(s Skip) bool { return s.Feature == "" || len(s.Feature) > MaxFeatureBytes }
	isBad := func(t Translation) bool {
		most := valueOr(t.MaxOutputTokens, t.OutputTokens)
		return t.Format == "" || !t.Bounds.Valid() || checkPrompt(t.Prompt) != nil || most < t.OutputTokens ||
			!base.Within(MaxTokens, valueOr(t.InputTokens, 0), t.OutputTokens, most)
	}
	if len(g.Translations) > MaxTranslations || slices.ContainsFunc(g.Translations, isBad) ||
		slices.ContainsFunc(g.Skipped, isBadSkip) {
		return errors.New("a translation of the request is out of range")
	}
	return nil
}

// describeSkips says which feature keeps a call from which targets of its route. It is empty if none is skipped.
func (sel *selection) describeSkips() string {
	var skips []string
	for _, c := range sel.route.Candidates {
		if feature := sel.gateway.featureLackedBy(c.Name); feature != "" {
			skips = append(skips, fmt.Sprintf("target %q cannot take %s", c.Name, feature))
		}
	}
	if more := len(skips) - maxNamedSkips; more > 0 {
		skips = append(skips[:maxNamedSkips], fmt.Sprintf("%d more are skipped", more))
	}
	return strings.Join(skips, "; ")
}

// statedInput returns the estimate, before calibration, of the input that a grant's target is sent.
func (g *grant) statedInput(r *Request) int64 {
	return cmp.Or(g.quote.TranslatedInput, valueOr(r.InputTokens, 0))
}
