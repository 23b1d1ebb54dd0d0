package model

import (
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// refusesWhole reports whether l can refuse an atomic batch with the problem that one step has.
func (l Ledger) refusesWhole(steps []history.Step) bool {
	atFault := slices.IndexFunc(steps, func(s history.Step) bool { return s.Problem != nil })
	problem := steps[atFault].Problem
	return l.excuses(problem, steps, true) || l.refusesFrom(steps, 0, atFault)
}

// refusesFrom tries each target for each step from next on, as a refusal does not tell where the
// steps before the one at fault had found room.
func (l Ledger) refusesFrom(steps []history.Step, next, atFault int) bool {
	if next == len(steps) {
		return false
	}
	request, problem := steps[next].Request, steps[atFault].Problem
	// No target stands for a step that a shortage which the model cannot see has kept out.
	return slices.ContainsFunc(append(l.policy.candidates(request.Route), ""), func(target string) bool {
		switch a := l.decide(request, true, target); {
		case a.refusal == "":
			return l.with(a.call).refusesFrom(steps, next+1, atFault)
		case problem.Code == wire.NeverFits, problem.Code == wire.BudgetExhausted:
			return l.outgrows(steps, problem)
		default:
			return next == atFault && a.explains(problem)
		}
	})
}

// outgrows reports whether reserves, taken together, can need more of the limit that a problem
// names than any wait would free: all that their one profile can ever have for never_fits, and
// otherwise what is unspent.
func (l Ledger) outgrows(steps []history.Step, p *wire.Problem) bool {
	pool, limit := slices.Index(l.pools, p.Pool), slices.Index(limitNames[:], p.Limit)
	if pool < 0 || limit < 0 || p.Code == wire.BudgetExhausted && limit != money {
		return false
	}
	room := l.access(steps[0].Agent, p.Pool, limit).ever
	if p.Code == wire.BudgetExhausted {
		room -= l.tallies[pool].spent[limit]
	}
	for _, step := range steps {
		var most int64
		for _, target := range l.policy.candidates(step.Route) {
			if slices.Contains(l.policy.charged(target), p.Pool) {
				c := call{reserve: step.Request, state: wire.Reserved, slotless: !step.Start}
				most = max(most, c.tally(l.policy.Targets[target].Price).held[limit])
			}
		}
		room -= most
	}
	return room < 0
}
