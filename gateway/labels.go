package gateway

import (
	"maps"
	"strings"
	"time"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/quota"
)

// This file works out which labels a call states. The ledger adds those of its key, and decides whether it may.

// settleLag is longer than a settle usually takes to follow its reply, on any node.
const settleLag = 100 * time.Millisecond

func parseLabels(header string) (labels quota.Labels, err error) {
	pairs, err := wire.ParseLabels(header)
	if err == nil {
		labels, err = quota.NewLabels(pairs)
	}
	if err != nil {
		return "", handler.Problemf(wire.Invalid, "the header %s cannot be used: %v", wire.LabelsHeader, err)
	}
	return labels, nil
}

// statedLabels returns the labels of the call's header. Each of the policy's budgets that reads the request's end-user
// field adds its own, unless the header or the key has it. The field is not looked at otherwise.
func (c *call) statedLabels(budgets []quota.Budget) (quota.Labels, error) {
	request, bound := c.options.request, node.CallerOf(c.ctx()).Key.Labels
	pairs := map[string]string{}
	for _, budget := range budgets {
		isGiven := request.Labels.Get(budget.Label) != "" || bound.Get(budget.Label) != ""
		if budget.From != quota.FromUser || isGiven || !budget.Covers(request.Agent) {
			continue
		}
		if user := c.op.Format.EndUser(c.caller.request); user != "" {
			pairs[budget.Label] = user
		}
	}
	if len(pairs) == 0 {
		return request.Labels, nil
	}
	maps.Insert(pairs, request.Labels.All())
	labels, err := quota.NewLabels(pairs)
	if err != nil {
		return "", handler.Problemf(wire.Invalid, "the request's end-user field cannot be used as a label: %v", err)
	}
	return labels, nil
}

// reconsider reserves once more after a refusal by a budget that may be no fault of the caller's. It returns any other
// refusal as it is.
func (m *meteredCall) reconsider(r *reserver, refusal *quota.Refusal) (*quota.Reservation, error) {
	switch {
	case refusal.Code == quota.NotFound && m.planAgain():
	case refusal.Label == "":
		return nil, refusal
	case refusal.Limit == quota.Concurrency: // The slot may be that of the caller's last call, whose reply it has had.
		sleep(m.ctx(), settleLag)
	case refusal.Name == "": // The labels are wrong, and this node's copy of the policy may have been out of date.
		var budgets []quota.Budget
		err := m.gateway.node.Reads.Linearizable(m.ctx(), func(s *fsm.State) { budgets = s.Ledger.Policy().Budgets })
		labels, labelErr := m.statedLabels(budgets)
		if err != nil || labelErr != nil || labels == r.request.Labels {
			return nil, refusal
		}
		r.request.Labels = labels
	default:
		return nil, refusal
	}
	return r.first(m.ctx(), "")
}

// inheritLabels makes a request count against the same names as a reservation that its caller made earlier. bound holds
// the labels of the caller's key, which need no stating.
func inheritLabels(request *quota.Request, made *quota.Reservation, bound quota.Labels) error {
	pairs := made.Labels.Map()
	maps.DeleteFunc(pairs, func(label, _ string) bool { return bound.Get(label) != "" })
	labels, err := quota.NewLabels(pairs)
	if err != nil {
		return handler.Problemf(wire.Invalid, "the reservation %q needs the key that made it: %v", made.ID, err)
	}
	request.Labels = labels
	if made.Run != "" {
		request.Run = made.Run
	}
	return nil
}

// checkUncounted refuses a call to an unmetered path if that would let its agent get round a budget. Such a call
// must have the labels of a metered one, and may do nothing that runs a model.
func (c *call) checkUncounted() error {
	var budgets []quota.Budget
	err := c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) bool { // Routing has just caught the node up.
		budgets = state.Ledger.Policy().Budgets
		return true
	})
	if err != nil {
		return err
	}
	request, bound := c.options.request, node.CallerOf(c.ctx()).Key.Labels
	var covering []string
	for _, budget := range budgets {
		if budget.Covers(request.Agent) || bound.Get(budget.Label) != "" {
			covering = append(covering, budget.Label)
		}
	}
	if r := c.caller.r; len(covering) > 0 && c.op.MayRunModel(r.Method) {
		return unmetered("%s %s is not metered, so it would get round the budget for %s, which covers the agent %q; "+
			"call it as an agent that no budget covers",
			handler.Clip(r.Method), handler.Clip(r.URL.Path), strings.Join(covering, " and "), request.Agent)
	}
	request.Labels, err = c.statedLabels(budgets)
	if err != nil {
		return err
	}
	if refusal := quota.CheckCallLabels(budgets, &request, bound); refusal != nil {
		return refusal
	}
	return nil
}
