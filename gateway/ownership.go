package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// Any key of a provider's account can reach all that the account stores. So the gateway looks up each id that a request
// names, refuses one that is another owner's, and sends the request to the account that has its objects.

func (c *call) owner() quota.Owner { return node.CallerOf(c.ctx()).OwnerFor(c.options.request.Agent) }

// knowsOwners reports whether the ledger has a table of stored objects, which one of version 1 has not.
func (c *call) knowsOwners() (knows bool, err error) {
	err = c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) bool {
		knows = state.Ledger.Version() > quota.FirstVersion
		return knows
	})
	return knows, err
}

// noSuchObject is the answer for an id that is another owner's, and for one that Quorate has never seen.
func (c *call) noSuchObject(id string) error {
	return handler.Problemf(wire.NotFound, "the agent %q has stored nothing with the id %q through the gateway",
		c.options.request.Agent, handler.Clip(id))
}

// referencesOf returns the ids that a request names, or an error if it has too many or leaves one in doubt.
func referencesOf(r *provider.Request) ([]string, error) {
	if conversation := r.Root.Members["conversation"]; conversation.IsObject() {
		if _, err := provider.UniqueMembers([]byte(conversation.Raw), "id"); err != nil {
			return nil, fmt.Errorf("its conversation is in doubt: %w", err)
		}
	}
	ids := r.References()
	if len(ids) > provider.MaxReferences {
		return nil, fmt.Errorf("it names more than %d stored objects", provider.MaxReferences)
	}
	return ids, nil
}

// checkReferences checks the ids in a request that runs a model, counts tokens or passes unmetered.
func (c *call) checkReferences() error {
	if _, stores := c.op.Format.(provider.Storage); !stores {
		return nil
	}
	ids, err := referencesOf(c.caller.request)
	if err != nil {
		return handler.Problemf(wire.Invalid, "the request cannot be used: %v", err)
	}
	if c.op.Kind == provider.Unmetered {
		ids = append(ids, strings.Split(c.op.Path, "/")...)
		for _, values := range c.caller.r.URL.Query() {
			ids = append(ids, values...)
		}
	}
	if err := c.checkContinued(); err != nil {
		return err
	}
	return c.keepToAccountOf(ids)
}

// checkContinued refuses to let an agent's key continue a response that is not known to be its own. The ledger may have
// forgotten a response's owner, and that must not open the response to every other agent.
func (c *call) checkContinued() error {
	id := c.caller.request.Root.Members["previous_response_id"].Str
	if id == "" || node.CallerOf(c.ctx()).Key.Role != fsm.RoleAgent {
		return nil
	}
	knowsOwners, err := c.knowsOwners()
	if err != nil || !knowsOwners {
		return err
	}
	own, _, err := c.gateway.node.Objects.Find(c.ctx(), c.owner(), id)
	if err == nil && own == nil {
		return c.noSuchObject(id)
	}
	return err
}

// keepToAccountOf refuses an id that is another owner's, and keeps the call to the account of the caller's own. An id
// that Quorate has never seen passes, since an operator may have stored that object for all agents to use.
func (c *call) keepToAccountOf(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	var account quota.Account
	var refusal error
	err := c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) (foundAll bool) {
		account, refusal, foundAll = c.account, nil, true
		for _, id := range ids {
			object, isForeign := state.Ledger.Object(c.owner(), id)
			switch {
			case isForeign:
				refusal = c.noSuchObject(id)
				return false
			case object == nil:
				foundAll = false
			case account != "" && account != object.Account:
				const detail = "%q is stored on another account than the request's other objects; store them " +
					"together with the header " + storeHeader
				refusal = handler.Problemf(wire.Invalid, detail, id)
			default:
				account = object.Account
			}
		}
		return foundAll
	})
	c.account = account
	return cmp.Or(err, refusal)
}

// offersOnAccount is offers for the targets of the call's own format, on one route or on all.
func (c *call) offersOnAccount(route string) ([]quota.Offer, error) {
	return c.offers(c.requestFor(route), "")
}

// targetOf returns a target that reaches one of the caller's objects. The object stays within reach if the agent loses
// the routes to its account. A paused agent may only cancel.
func (s *storageCall) targetOf(object *quota.Object) (target *quota.Target, err error) {
	s.account = object.Account
	offers, err := s.offersOnAccount("")
	refusal, refused := errors.AsType[*quota.Refusal](err)
	switch {
	case len(offers) > 0:
		return offers[0].Target, nil
	case refused && refusal.Code == quota.Paused && s.access.Action == provider.Cancel:
	case err != nil:
		return nil, err
	}
	target = s.firstTargetOf(object.Account)
	if target == nil {
		return nil, misconfigured("the policy no longer has a target on the account that stores %q", object.ID)
	}
	return target, nil
}

// targetForNewObject returns the target whose account gets an object that names no model. Of those that the agent may
// use, it is the first by name, whatever their health, so that one agent's objects stay together. Targets that list
// the path under unmetered come before all others.
func (s *storageCall) targetForNewObject() (*quota.Target, error) {
	offers, err := s.offersOnAccount("")
	if err == nil {
		offers, err = s.keepToStores(offers)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(offers, s.isListedBy) {
		offers = slices.DeleteFunc(offers, func(o quota.Offer) bool { return !s.isListedBy(o) })
	}
	byName := func(a, b quota.Offer) int { return strings.Compare(a.Target.Name, b.Target.Name) }
	return slices.MinFunc(offers, byName).Target, nil
}

// keepToStores returns the offers whose targets can store the call's object, and that its header Quorate-Store allows.
// It fails if there are none.
func (s *storageCall) keepToStores(offers []quota.Offer) ([]quota.Offer, error) {
	chosen := s.options.store
	offers = slices.DeleteFunc(slices.Clone(offers), func(o quota.Offer) bool {
		canStore := registry.Lookup(o.Target.Provider).Stores || s.isListedBy(o) && !o.Target.Upstream.IsCloud()
		return !canStore || chosen != "" && s.account == "" && chosen != o.Target.Name && chosen != o.Route
	})
	switch {
	case len(offers) > 0:
		return offers, nil
	case chosen != "" && s.account == "":
		return nil, handler.Problemf(wire.NotFound, "the header %s names %q, which is no target or route on which the "+
			"agent %q can store this %s", storeHeader, handler.Clip(chosen), s.options.request.Agent, s.access.Kind)
	default:
		return nil, unmetered("the agent %q has no target for this %s whose provider is known to store one; "+
			"if one does, list %q under its unmetered in the policy", s.options.request.Agent, s.access.Kind, s.listedPath())
	}
}
