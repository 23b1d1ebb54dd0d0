package gateway

import (
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// Some servers speak an API for a model of another vendor, and sign its thinking in a way that the API's own vendor
// refuses. The ledger remembers such signatures under their affinity keys, and no others. It keeps their conversation
// with that model if the route has it. Otherwise the gateway leaves that thinking out.

func (c *call) noteMixedSignatures(ledger *quota.Ledger) {
	c.mixesSignatures = c.op.NeedsModel() && reach.FamilyOf(c.op) == translate.Messages && reach.MayMixSignatures(ledger)
}

// followSignatures tells the ledger which signatures the request sends back.
func (m *meteredCall) followSignatures() {
	if !m.mixesSignatures {
		return
	}
	if keys := affinityKeys(reach.Signatures(m.caller.request)); len(keys) > 0 {
		m.request.Gateway.Follows, m.request.Gateway.FollowsModel = keys, true
	}
}

// findRefusedSignatures sets the signatures that an attempt at a model must leave out. grantID is empty for a
// free call, whose routing has just caught the node up.
func (c *call) findRefusedSignatures(target *quota.Target, model, grantID string) error {
	c.caller.refusedSignatures = nil
	if !c.mixesSignatures || c.caller.translated != nil || reach.IsLookAlike(target, model) {
		return nil
	}
	refused := map[string]bool{"": true} // Some of those servers sign nothing.
	c.caller.refusedSignatures = refused
	signatures := reach.Signatures(c.caller.request)
	if len(signatures) == 0 {
		return nil
	}
	signatures = signatures[:min(len(signatures), maxCheckedSignatures)]
	return c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) bool {
		for _, signature := range signatures {
			refused[signature] = state.Ledger.OriginOf(affinityKey(signature)) != ""
		}
		// A copy of the ledger that has the grant also has every signature that the caller has been given.
		return grantID == "" || state.Ledger.Reservation(grantID).Reservation != nil
	})
}

// maxCheckedSignatures bounds the time for which one call reads the ledger. No context window holds more turns.
const maxCheckedSignatures = 10_000

// trackSignatures makes an attempt at such a server record each signature of its reply before the caller has it.
func (m *meteredCall) trackSignatures(a *attempt, grant *quota.Reservation) {
	if !m.mixesSignatures || a.translation != nil || !reach.IsLookAlike(a.target, grant.Model) {
		return
	}
	scanner := newAffinityScanner(reach.SignatureMember, "")
	scanner.hasID = true // No request refers to the id of such a reply.
	a.onData = func(r *reader.Reader, data []byte) {
		if keys := scanner.read(r, data); len(keys) > 0 && !m.caller.hasLeft() {
			extend := quota.Op{Verb: quota.Extend, ID: grant.ID, AffinityKeys: keys}
			_, _ = m.gateway.node.Calls.SubmitAsGateway(m.ctx(), quota.Batch{Ops: []quota.Op{extend}})
		}
	}
}
