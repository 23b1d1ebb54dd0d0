package check

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// reportedCall is a call of the lane in which one key reports waits that the other never sees.
type reportedCall struct {
	id, agent string
	grantedAt history.Time // ledger time
	// It was first asked for at asked. Its report was first sent at reported, and acknowledged at taken.
	asked, reported, taken history.Time
	report                 history.Request
}

func (c reportedCall) reportsWait() bool { return c.report.Reply == wire.ClassRateLimited }

func reportedCalls(e *evidence) (calls []reportedCall) {
	for _, t := range e.trails {
		grant, ok := t.sighting(granted)
		if !ok || t.reserve.Route != model.ReportsLane {
			continue
		}
		c := reportedCall{
			id: t.id, agent: t.reserve.Agent, grantedAt: e.onRunClock(grant.GrantedAt),
			asked: t.firstAsked(reserves), reported: never, taken: never,
		}
		for _, a := range t.attempts {
			if a.Reply == "" {
				continue
			}
			c.report, c.reported = a.Request, min(c.reported, a.op.Call)
			if a.Reservation != nil {
				c.taken = min(c.taken, a.op.Return)
			}
		}
		calls = append(calls, c)
	}
	return calls
}

// reportsBindTheirKey holds a key to every wait that it has reported, and holds that those stop the other key
// no more once a call of that has succeeded.
func reportsBindTheirKey(e *evidence) (string, error) {
	calls := reportedCalls(e)
	waits := slices.DeleteFunc(slices.Clone(calls), func(c reportedCall) bool { return !c.reportsWait() })
	for _, wait := range waits {
		for _, later := range calls {
			isBound := later.agent == wait.agent && later.asked > wait.taken
			if isBound && later.grantedAt < wait.grantedAt+wait.report.Pause() {
				return "", fmt.Errorf("%s was granted within the wait that its own key had reported for %s",
					later.id, wait.id)
			}
		}
	}

	refutedAt := firstRefutation(calls, waits)
	for _, op := range e.Ops {
		if op.Lane != model.ReportsLane || op.Call <= refutedAt {
			continue
		}
		step := op.Steps[0]
		if step.Problem != nil && step.Problem.Code == wire.ProviderUnavailable && step.Agent != waits[0].agent {
			return "", fmt.Errorf("%v was held by another key's report, though a call had refuted that key at %.3f s",
				op, refutedAt.Seconds())
		}
	}
	return fmt.Sprintf("%d waits that one key alone reported", len(waits)), nil
}

// firstRefutation returns when a success was first acknowledged whose whole call came after a report of a wait,
// and overlapped no other.
func firstRefutation(calls, waits []reportedCall) history.Time {
	first := never
	for _, c := range calls {
		precedes := func(wait reportedCall) bool { return wait.taken < c.asked }
		overlaps := func(wait reportedCall) bool { return wait.reported <= c.taken && !precedes(wait) }
		succeeded := c.report.Reply == wire.ClassOK
		if succeeded && slices.ContainsFunc(waits, precedes) && !slices.ContainsFunc(waits, overlaps) {
			first = min(first, c.taken)
		}
	}
	return first
}

// canHalt reports whether the workload ever brings bad news of a route or a target.
func canHalt(route string) bool { return route == model.ReportsLane || wardOf(route) != (model.Ward{}) }
