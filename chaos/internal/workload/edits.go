package workload

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

const (
	editsPace = time.Second / 6
	// nameVariants is how many names each pool and target of the lane goes through, so that names come back.
	nameVariants = 4
	// rollbackDepth is how many versions a rollback goes back at most. The cluster keeps their files.
	rollbackDepth = 3
)

// edits is what the clients of the lane edits share with the client that changes the policy.
type edits struct {
	// always and onRequest each turn the edits on. Without them only the budget's figure moves.
	always    bool
	onRequest atomic.Bool
	// made counts the edits that were answered.
	made atomic.Int64
	// spent is the cost of the lane's calls that are known to be granted, in nano-dollars.
	spent atomic.Int64
}

// SetEditing has the budget of the lane edits renamed, moved, dropped and rolled back. Where no node runs
// the last release, that goes on all the time.
func (w *Workload) SetEditing(on bool) { w.edits.onRequest.Store(on) }

// PolicyEdits counts the edits that have taken effect so far.
func (w *Workload) PolicyEdits() int { return int(w.edits.made.Load()) }

// budgetLayout says how the lane's two targets reach its one budget. Every call of the lane belongs to that
// budget, whatever it is called.
type budgetLayout struct {
	targets [2]int // the variants of their names
	pool    int
	// nested puts a pool for each target between it and the budget. uncapped drops the limit.
	nested, uncapped bool
}

// writeTo replaces the lane's part of a policy.
func (l budgetLayout) writeTo(p *model.Policy, limit wire.USD, timezone string) {
	isOfLane := func(name string) bool { return strings.HasPrefix(name, model.EditsLane+"-") }
	maps.DeleteFunc(p.Pools, func(name string, _ model.Pool) bool { return isOfLane(name) })
	maps.DeleteFunc(p.Targets, func(name string, _ model.Target) bool { return isOfLane(name) })

	budget := model.Pool{Limits: model.Limits{TPH: roomy, USDPerMonth: limit}, Timezone: timezone}
	if l.uncapped {
		budget.Limits.USDPerMonth = 0
	}
	budgetName := fmt.Sprintf("%s-budget-%d", model.EditsLane, l.pool)
	p.Pools[budgetName] = budget
	var tier []string
	for i, variant := range l.targets {
		name, pool := fmt.Sprintf("%s-target-%d-%d", model.EditsLane, i, variant), budgetName
		if l.nested {
			pool = fmt.Sprintf("%s-part-%d", model.EditsLane, i)
			p.Pools[pool] = model.Pool{Parent: budgetName, Limits: model.Limits{TPH: roomy}}
		}
		p.Targets[name], tier = model.Target{Pools: [1]string{pool}, Price: model.EditsPrice}, append(tier, name)
	}
	p.Routes[model.EditsLane] = model.Route{Tiers: [][]string{tier}}
}

// editor makes the changes of policy for the lane edits.
type editor struct {
	*client
	layout budgetLayout
	// recent are the last versions that it saw take effect.
	recent []wire.Policy
}

// put applies a policy, after setting the lane's budget a little above what is spent. While edits are on it
// also changes the lane's layout, or else rolls back to a recent version.
func (e *editor) put(ctx context.Context, policy *model.Policy) {
	editing := e.edits.always || e.edits.onRequest.Load()
	if editing {
		e.changeLayout()
	}
	// The odd nano-dollar keeps a figure such as 1.250 from being refused as ambiguous.
	e.layout.writeTo(policy, wire.USD(e.edits.spent.Load())+wire.USD(e.between(200, 500))*microDollar+1, e.timezone)
	request := history.Op{Kind: history.KindPutPolicy, Source: policy.Source()}
	if editing && len(e.recent) > 0 && e.chance(15) {
		earlier := oneOf(e.client, e.recent...)
		request.Source, request.RollbackTo = earlier.Source, earlier.Version
	}
	op, _ := e.insist(ctx, e.anyDoor(), request)
	if op.Outcome != history.OK {
		return
	}
	e.recent = append(e.recent[max(0, len(e.recent)+1-rollbackDepth):], *op.Policy)
	if editing {
		e.edits.made.Add(1)
	}
}

// changeLayout makes one edit, or several at once.
func (e *editor) changeLayout() {
	for more := true; more; more = e.chance(40) {
		switch l := &e.layout; e.rand.IntN(4) {
		case 0:
			l.targets[e.rand.IntN(len(l.targets))] = e.rand.IntN(nameVariants)
		case 1:
			l.pool = e.rand.IntN(nameVariants)
		case 2:
			l.nested = !l.nested
		default:
			l.uncapped = !l.uncapped && e.chance(50)
		}
	}
}

// spendUnderEdits makes calls that cost just what they reserve, and settles each a few calls later, so that
// some are open across an edit.
func (c *client) spendUnderEdits(ctx context.Context) {
	var open []history.Request
	for c.pause(ctx, c.pace) {
		reserve := c.lastingReserve()
		reserve.Start = true
		if op, _ := c.insist(ctx, c.anyDoor(), opOf(reserve)); op.Outcome == history.OK {
			c.edits.spent.Add(model.CostInEditsLane(reserve))
			open = append(open, reserve)
		}
		for len(open) > 0 && c.chance(60) {
			settle := history.Request{Verb: wire.Settle, ID: open[0].ID, Input: open[0].Input, Output: open[0].Output}
			c.insist(ctx, c.anyDoor(), opOf(settle))
			open = open[1:]
		}
	}
}
