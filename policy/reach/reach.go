// Package reach works out how the gateway reaches a target for a call in one API: untouched, by translation, or not at
// all. The gateway, explain and the policy's checks all ask it, so that they agree. Nothing here does I/O.
package reach

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// APIs lists every API in which a caller can ask for an answer.
var APIs = []translate.API{translate.Messages, translate.Chat, translate.Responses, translate.Gemini}

var formats = map[translate.API]quota.Format{
	translate.Messages: "anthropic", translate.Chat: "openai", translate.Responses: "openai", translate.Gemini: "gemini",
}

// FormatOf returns the format that an API belongs to, or "" for an unknown API.
func FormatOf(api translate.API) quota.Format { return formats[api] }

// MainAPI returns the API of a format that every server of that format is expected to speak.
func MainAPI(format quota.Format) translate.API {
	for _, api := range APIs {
		if formats[api] == format {
			return api
		}
	}
	return ""
}

// OperationOf returns the operation of an API. model is for an API that names it in the path.
func OperationOf(api translate.API, model string) provider.Operation {
	paths := map[translate.API]string{
		translate.Messages: "/anthropic/messages", translate.Chat: "/openai/chat/completions",
		translate.Responses: "/openai/responses", translate.Gemini: "/gemini/models/" + model + ":generateContent",
	}
	op, _ := registry.Route(http.MethodPost, &url.URL{Path: paths[api]})
	return op
}

// FamilyOf returns the API that an operation is a part of, as counting tokens is of Messages. It is empty for the
// operations that a format has beside its APIs, such as embeddings.
func FamilyOf(op provider.Operation) translate.API {
	op.Kind = provider.Metered
	if api := translate.APIOf(op); api != "" {
		return api
	}
	op.Path, _, _ = strings.Cut(op.Path, "/")
	return translate.APIOf(op)
}

// onlyAPI returns the one API of its format that a target is confined to, or "".
func onlyAPI(target *quota.Target) translate.API {
	return translate.API(cmp.Or(target.Upstream.API, registry.Lookup(target.Provider).OnlyAPI))
}

// Speaks reports whether calls in an API pass to a target untouched.
func Speaks(target *quota.Target, api translate.API) bool {
	return target.Upstream.Format == formats[api] && cmp.Or(onlyAPI(target), api) == api
}

// TranslatedTo returns the APIs into which a call in an API may be translated for a target, best first. It returns nil
// if the call passes untouched, or cannot reach the target.
func TranslatedTo(target *quota.Target, from translate.API) []translate.API {
	if target.Upstream.Format == "" || from == "" || from == translate.Gemini || Speaks(target, from) {
		return nil
	}
	if only := onlyAPI(target); only != "" {
		return []translate.API{only}
	}
	preferred := translate.API(target.ProviderFor("").PreferredAPI)
	usual := MainAPI(target.Upstream.Format)
	return slices.Compact([]translate.API{cmp.Or(preferred, usual), usual})
}

// Describe returns what a translation into an API depends on, for a model at a target. It leaves MaxOutput out.
func Describe(target *quota.Target, model string, api translate.API) translate.Target {
	u := &target.Upstream
	return translate.Target{
		API: api, Provider: target.Provider, Model: model,
		Issuer: strings.Join([]string{target.Provider + target.CloudAccount(), u.BaseURL, u.KeyEnv, u.KeyFile}, "\n"),
	}
}

// Foreign is a target that may not be able to take a call: because it must be translated, or because the target is at a
// cloud, which lacks some of its API.
type Foreign struct {
	Name   string
	Format quota.Format
	// Ways lists the translations to try, best first. It is empty if the call needs none.
	Ways []translate.Target
	// Adapter is nil unless the target is at a cloud.
	Adapter provider.Adapter
	// hasUntranslatedPeer says that some target of the same route takes the call untouched.
	hasUntranslatedPeer bool
}

// IsTranslated reports whether the call must be translated for the target.
func (f Foreign) IsTranslated() bool { return len(f.Ways) > 0 }

// FindForeign returns those of the offers that are foreign to a call in an API, which is empty for a call that is never
// translated. A ledger of version 1 has none, since it could not quote a translation.
func FindForeign(ledger *quota.Ledger, offers []quota.Offer, from translate.API) (found []Foreign) {
	if ledger.Version() == quota.FirstVersion {
		return nil
	}
	anySpeaks := slices.ContainsFunc(offers, func(o quota.Offer) bool { return Speaks(o.Target, from) })
	for _, offer := range offers {
		target := offer.Target
		foreign := Foreign{Name: target.Name, Format: target.Upstream.Format, hasUntranslatedPeer: anySpeaks}
		foreign.Adapter = target.ProviderFor(offer.Model).Adapter
		for _, api := range TranslatedTo(target, from) {
			way := Describe(target, offer.Model, api)
			listed := ledger.Sheet(target, offer.Model).MaxOutput
			way.MaxOutput = min(cmp.Or(target.MaxOutputTokens, listed), cmp.Or(listed, target.MaxOutputTokens))
			foreign.Ways = append(foreign.Ways, way)
		}
		if foreign.IsTranslated() || foreign.Adapter != nil {
			found = append(found, foreign)
		}
	}
	return found
}
