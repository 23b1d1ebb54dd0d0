package reach

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/tokenizer"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// MaxWays bounds the translations that are made for one call. Targets that would need more are skipped.
const MaxWays = 64

// Plan says how one call gets to the foreign targets of its route. It keeps none of the call's text, so a call that
// waits takes no more memory for it. Translation is deterministic, and is done again for the target that is granted.
// The zero value is the plan of a call without foreign targets.
type Plan struct {
	translations []quota.Translation
	skipped      []quota.Skip
	steps        map[string]step // by the name of a target
}

// step is how a call is translated for one target. index is its position in Plan.translations.
type step struct {
	way   translate.Target
	index int
}

// AddTo tells the ledger about the plan, in place of any earlier one.
func (p *Plan) AddTo(request *quota.GatewayRequest) {
	request.Translations, request.Skipped = p.translations, p.skipped
}

// For returns how the call is translated for a target, and the estimate of that. The latter is nil if it is not.
func (p *Plan) For(target string) (translate.Target, *quota.Translation) {
	if s, found := p.steps[target]; found {
		return s.way, &p.translations[s.index]
	}
	return translate.Target{}, nil
}

// FeatureLackedBy returns why a target is skipped, or "".
func (p *Plan) FeatureLackedBy(target string) string {
	for _, skip := range p.skipped {
		if slices.Contains(skip.Targets, target) {
			return skip.Feature
		}
	}
	return ""
}

// Outline returns the plan of a call whose body is not known. It takes each target's first way, and has no estimates.
func Outline(targets []Foreign) *Plan {
	p := new(Plan)
	for _, target := range targets {
		if !target.IsTranslated() {
			continue
		}
		index := slices.IndexFunc(p.translations, func(t quota.Translation) bool { return t.Format == target.Format })
		if index < 0 {
			index = len(p.translations)
			p.translations = append(p.translations, quota.Translation{Format: target.Format})
		}
		p.add(target.Name, step{target.Ways[0], index})
	}
	return p.sorted()
}

// Untranslated returns the plan of a call that is not translated. It skips the targets that would need that, for a
// feature that names the call, and the clouds that lack something which it uses.
func Untranslated(request *provider.Request, targets []Foreign, feature string) *Plan {
	p := new(Plan)
	for _, target := range targets {
		if target.IsTranslated() {
			p.skip(target.Name, feature)
		}
	}
	p.skipLacking(request, targets)
	return p.sorted()
}

// NewPlan translates a request for each target that needs it, and estimates each distinct result.
func NewPlan(request *provider.Request, targets []Foreign) *Plan {
	if !slices.ContainsFunc(targets, Foreign.IsTranslated) {
		return Untranslated(request, targets, "")
	}
	// The caller may go on to name this response, and a translated one is stored nowhere.
	isResponses := translate.APIOf(request.Operation) == translate.Responses
	mayBeStored := isResponses && request.Root.Get("store").Type != gjson.False
	if mayBeStored && targets[0].hasUntranslatedPeer {
		return Untranslated(request, targets, "a response that is stored, as all are without store: false")
	}
	neutral, err := translate.Parse(request)
	if err != nil {
		return Untranslated(request, targets, featureOf(err))
	}
	p := planner{neutral: neutral, tried: map[translate.Target]trial{}, indexes: map[content]int{}}
	for _, target := range targets {
		if target.IsTranslated() {
			p.place(target)
		}
	}
	p.skipLacking(request, targets)
	return p.sorted()
}

// skipLacking skips the clouds that would get a request untranslated, and lack something which it uses.
func (p *Plan) skipLacking(request *provider.Request, targets []Foreign) {
	lacked := map[provider.Adapter]string{}
	for _, target := range targets {
		if target.IsTranslated() || string(target.Format) != request.Operation.Format.Name() {
			continue
		}
		if _, isKnown := lacked[target.Adapter]; !isKnown {
			lacked[target.Adapter] = target.Adapter.Lacks(request)
		}
		if feature := lacked[target.Adapter]; feature != "" {
			p.skip(target.Name, feature)
		}
	}
}

func (p *Plan) add(target string, s step) {
	if p.steps == nil {
		p.steps = map[string]step{}
	}
	if _, isKnown := p.steps[target]; !isKnown { // A list of models has a target once for each of its routes.
		p.steps[target] = s
		p.translations[s.index].Targets = append(p.translations[s.index].Targets, target)
	}
}

func (p *Plan) skip(target, feature string) {
	index := slices.IndexFunc(p.skipped, func(s quota.Skip) bool { return s.Feature == feature })
	if index < 0 {
		index = len(p.skipped)
		p.skipped = append(p.skipped, quota.Skip{Feature: feature})
	}
	p.skipped[index].Targets = append(p.skipped[index].Targets, target)
}

func (p *Plan) sorted() *Plan {
	for _, t := range p.translations {
		slices.Sort(t.Targets)
	}
	for _, s := range p.skipped {
		slices.Sort(s.Targets)
	}
	return &Plan{p.translations, p.skipped, p.steps} // A copy does not keep a planner, or its request, alive.
}

// featureOf returns what an error of translation says that a target cannot take.
func featureOf(err error) string {
	feature := fmt.Sprintf("a malformed request (%v)", err)
	if unsupported, ok := errors.AsType[*translate.Unsupported](err); ok {
		feature = unsupported.Feature
	}
	return strings.ToValidUTF8(feature[:min(len(feature), quota.MaxFeatureBytes)], "")
}

// planner makes the plan of one request.
type planner struct {
	Plan
	neutral *translate.Request
	tried   map[translate.Target]trial
	// indexes has the position of each distinct translation. Most requests translate alike for a model's accounts.
	indexes map[content]int
}

// trial is the outcome of one way: its position among the translations, or else the feature that it lacks.
type trial struct {
	index   int
	feature string
}

type content struct {
	api             translate.API
	provider, model string
	adapter         provider.Adapter
	body            uint64
}

// place gives a target the first of its ways that can carry the request, or else skips it for what stopped the best.
func (p *planner) place(target Foreign) {
	for _, way := range target.Ways {
		if _, isTried := p.tried[way]; !isTried {
			p.tried[way] = p.try(way, target)
		}
		if outcome := p.tried[way]; outcome.feature == "" {
			p.add(target.Name, step{way, outcome.index})
			return
		}
	}
	p.skip(target.Name, p.tried[target.Ways[0]].feature)
}

func (p *planner) try(way translate.Target, target Foreign) trial {
	tooMany := trial{feature: "a call that has been translated for so many other targets"}
	if len(p.tried) >= MaxWays {
		return tooMany
	}
	translation, err := p.neutral.To(way)
	if err != nil {
		return trial{feature: featureOf(err)}
	}
	key := content{way.API, way.Provider, way.Model, target.Adapter, xxhash.Sum64(translation.Body)}
	if index, isKnown := p.indexes[key]; isKnown {
		return trial{index: index}
	}
	if len(p.translations) == quota.MaxTranslations {
		return tooMany
	}
	sent, err := provider.ParseRequest(translation.Operation, translation.Body)
	if err != nil {
		return trial{feature: featureOf(err)}
	}
	if target.Adapter != nil {
		if feature := target.Adapter.Lacks(sent); feature != "" {
			return trial{feature: feature}
		}
	}
	p.indexes[key] = len(p.translations)
	p.translations = append(p.translations, Estimate(sent, target.Format))
	return trial{index: p.indexes[key]}
}

// Estimate returns what the ledger needs to quote a request as it is sent to a target of a format.
func Estimate(sent *provider.Request, format quota.Format) quota.Translation {
	input := sent.Estimate(new(tokenizer.Sample))
	output, ceiling := sent.OutputTokens()
	return quota.Translation{
		Format: format, InputTokens: &input.Tokens, OutputTokens: output, MaxOutputTokens: &ceiling,
		Prompt: &input.Prompt, Bounds: sent.Bounds(input),
	}
}
