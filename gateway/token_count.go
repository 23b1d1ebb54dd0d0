package gateway

import (
	"encoding/json"
	"slices"

	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/tokenizer"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// estimatedHeader marks a count of tokens that is Quorate's estimate, and no provider's.
const estimatedHeader = "Quorate-Estimated"

// untranslated returns the offers that take a free call as it is. A count of tokens keeps the others if none of those
// is up, and is then answered by answerCount.
func (c *call) untranslated(offers []quota.Offer) []quota.Offer {
	isTranslated := func(o quota.Offer) bool { return o.Translated }
	own := slices.DeleteFunc(slices.Clone(offers), isTranslated)
	other := slices.IndexFunc(offers, isTranslated)
	if c.op.Kind == provider.TokenCount && other >= 0 && (len(own) == 0 || own[0].Blocked) {
		return offers[other : other+1]
	}
	return own
}

// answerCount answers a request to count tokens with the estimate that a reserve for it would have.
func (c *call) answerCount() error {
	defer c.caller.held.ReleaseCPU()
	if err := c.caller.takeTurn(len(c.caller.request.Body)); err != nil {
		return err
	}
	count := struct {
		Object      string `json:"object,omitempty"`
		InputTokens int64  `json:"input_tokens"`
	}{InputTokens: c.caller.request.Estimate(new(tokenizer.Sample)).Tokens}
	if reach.FamilyOf(c.op) == translate.Responses {
		count.Object = "response.input_tokens"
	}
	c.caller.w.Header().Set("Content-Type", "application/json")
	c.caller.w.Header().Set(estimatedHeader, "true")
	return json.NewEncoder(c.caller.w).Encode(count)
}
