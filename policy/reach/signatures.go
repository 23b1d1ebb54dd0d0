package reach

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// A look-alike is a server that speaks Messages for another vendor's model. Claude refuses the signatures of its
// thinking, and nothing in a signature says who has made it.

// SignatureMember is the JSON member in which a block of thinking has its signature.
const SignatureMember = "signature"

// IsLookAlike reports whether a model at a target is a look-alike.
func IsLookAlike(target *quota.Target, model string) bool {
	return target.Upstream.BaseURL != "" && target.Upstream.Format == formats[translate.Messages] &&
		!translate.IsClaude(translate.Target{API: translate.Messages, Provider: target.Provider, Model: model})
}

// MayMixSignatures reports whether a conversation could get from a look-alike to another model of its API. It is false
// for a ledger of version 1.
func MayMixSignatures(ledger *quota.Ledger) bool {
	if ledger.Version() == quota.FirstVersion {
		return false
	}
	compiled := ledger.Compiled()
	hasOthers := compiled.CountTargets(formats[translate.Messages]) > 1
	for _, t := range compiled.Targets {
		servesMany := len(t.Match) > 0 && IsLookAlike(t.Target, "")
		if servesMany || hasOthers && IsLookAlike(t.Target, t.Model) {
			return true
		}
	}
	return false
}

// Signatures returns those of the thinking in a request to Messages, latest first. It leaves out the ones that a
// translation has made.
func Signatures(r *provider.Request) (signatures []string) {
	if !strings.Contains(r.Body, `"`+SignatureMember+`"`) {
		return nil
	}
	for message := range r.Root.Get("messages").Values() {
		if message.Get("role").Str != "assistant" {
			continue
		}
		for block := range message.Get("content").Values() {
			if signature := block.Get(SignatureMember).Str; signature != "" && !translate.IsWrapped(signature) {
				signatures = append(signatures, signature)
			}
		}
	}
	slices.Reverse(signatures)
	return signatures
}
