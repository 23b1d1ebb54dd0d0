package check

import (
	"fmt"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// errorsStayConfined holds that in the lane of confined errors a halt refuses only the calls that draw
// errors, and that a wait on one model holds for that model.
func errorsStayConfined(e *evidence) (string, error) {
	spared, stopped := 0, 0
	var limited []*trail
	for _, t := range e.trails {
		for _, a := range t.attempts {
			isHalted := a.Problem != nil && a.Problem.Code == wire.ProviderUnavailable
			switch {
			case a.op.Lane != model.ConfinedLane || !reserves(a.Request) || a.Route == history.SteadyLane:
			case isHalted && !model.StopsItself(a.Request):
				return "", fmt.Errorf("%v was refused for the errors of others: %w", a.op, a.Problem)
			case isHalted:
				stopped++
			case a.Reservation != nil && !model.StopsItself(a.Request):
				spared++
			}
		}
		if t.reserve.Route == model.LimitedModel {
			limited = append(limited, t)
		}
	}
	for _, t := range limited {
		if err := waitHolds(t, limited); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("halts refused %d calls that draw errors, and none of %d others", stopped, spared), nil
}

// waitHolds holds the calls that began after one was known to be settled to the wait that it passed on.
// That wait began no sooner than the call was granted.
func waitHolds(t *trail, others []*trail) error {
	settle, seen := t.ending()
	if settle.PauseMillis == 0 || seen.State != wire.Settled {
		return nil
	}
	until := seen.GrantedAt.Add(settle.Pause())
	for _, other := range others {
		s, ok := other.sighting(granted)
		if ok && other.firstAsked(reserves) > seen.op.Return && s.GrantedAt.Before(until) {
			return fmt.Errorf("%v saw %s granted within the wait that %s had passed on", s.op, other.id, t.id)
		}
	}
	return nil
}
