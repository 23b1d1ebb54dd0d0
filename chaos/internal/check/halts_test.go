package check

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// addWards gives every ward a breaker of two failures and a second. Its first two targets share a
// pool and a key, and only in the lane of credit is the third on another account.
func addWards(p *model.Policy) {
	p.Routes = map[string]model.Route{}
	for _, ward := range model.Wards() {
		trio := model.TrioOf(ward.Lane)
		p.Routes[ward.Lane] = model.Route{Tiers: [][]string{trio[:2], trio[2:]}}
		for i, pool := range []string{trio[0], trio[0], trio[2]} {
			p.Pools[pool] = model.Pool{Parent: ward.Lane}
			p.Targets[trio[i]] = model.Target{
				Pools: [1]string{pool}, KeyEnv: pool, Breaker: model.Breaker{Failures: 2, Cooldown: model.Duration(time.Second)},
			}
		}
	}
	second := p.Targets["credit-2"]
	second.KeyEnv, p.Pools["credit-3"] = "another", model.Pool{}
	p.Targets["credit-2"] = second
}

// Each entry of these histories' log has its millisecond as its index.

func routed(at int, route, target string) history.Op {
	c := held(route, fmt.Sprint("call-", at), at)
	op := c.grant()
	op.Lane = wardOf(route).Lane
	op.Steps[0].Reservation.Target, op.Steps[0].Reservation.Index = target, uint64(at)
	return op
}

func direct(at int, target string) history.Op { return routed(at, target, target) }

func halted(at int, route string, cause wire.Cause) history.Op {
	op := refused(at, held(route, fmt.Sprint("call-", at), at).Request, wire.ProviderUnavailable)
	op.Lane, op.Steps[0].Problem.Limit = wardOf(route).Lane, string(cause)
	return op
}

// ends returns a request that ends a call, in a batch with a grant that dates it.
func ends(at int, grant history.Op, request history.Request) history.Op {
	r := *grant.Steps[0].Reservation
	request.ID, r.Index, r.State = r.ID, uint64(at), wire.Settled
	if releases(request) {
		r.State = wire.Released
	}
	r.Outcome = &wire.Outcome{Class: request.Reply, RetryAfterMillis: request.PauseMillis}
	return together(history.KindBatch, told(at, request, &r), direct(at, history.SteadyLane))
}

func news(class wire.Class) history.Request { return history.Request{Verb: wire.Settle, Reply: class} }

func failure(f wire.Failure) history.Request { return history.Request{Verb: wire.Settle, Failure: f} }

func waitOf(millis int64) history.Request {
	return history.Request{Verb: wire.Settle, Reply: wire.ClassRateLimited, PauseMillis: millis}
}

// lives returns calls on a target that each take 10 ms, and begin 20 ms apart.
func lives(at int, target string, endings ...history.Request) (s script) {
	for i, ending := range endings {
		grant := direct(at+20*i, target)
		s = append(s, grant, ends(at+20*i+10, grant, ending))
	}
	return s
}

func (s script) and(ops ...history.Op) script { return slices.Concat(s, ops) }

func pinned(op history.Op) history.Op {
	op.Steps[0].Session, op.Steps[0].Pin = "s", true
	return op
}

func obeysHalts(e *evidence) (string, error) {
	e.listedAt = time.Hour
	if f := haltsHold(e, time.Minute); f.Result != Valid {
		return "", errors.New(f.Detail)
	}
	return "", nil
}

func TestPauses(t *testing.T) {
	const lane, cause = model.PauseLane, wire.ProviderWait
	early := direct(1, "pause-2")
	paused := lives(0, "pause-1", waitOf(1000))
	lost := noReply(10, paused[1].Steps[0].Request)
	paced := halted(1100, lane, cause)
	paced.Steps[0].Problem.QueuePosition = 1
	judgePairs(t, obeysHalts,
		after("nothing is granted before the wait ends", paused, direct(1010, "pause-1"), direct(1009, "pause-1")),
		after("it stops the pool and not the account", paused, direct(500, "pause-3"), direct(500, "pause-2")),
		after("a shorter wait does not shorten it", paused.and(early, ends(100, early, waitOf(100))), halted(500, "pause-1", cause), direct(500, "pause-1")),
		after("a longer one lengthens it", paused.and(early, ends(100, early, waitOf(2000))), direct(2100, "pause-1"), direct(2000, "pause-1")),
		after("only the first settle counts", paused.and(ends(100, paused[0], waitOf(2000)), direct(1400, "pause-3")),
			direct(1500, "pause-1"), halted(1500, "pause-1", cause)),
		after("a lost settle counts if it is seen", script{paused[0], lost, direct(500, "pause-1"), direct(10, history.SteadyLane)},
			listing(900, paused[0].Steps[0].Reservation), listing(900, paused[1].Steps[0].Reservation)),
		after("a refusal needs a pause", paused, halted(500, "pause-1", cause), halted(5, "pause-3", cause)),
		after("on every target of its route", paused, halted(500, "pause-2", cause), halted(500, lane, cause)),
		after("and names it", paused, halted(500, "pause-1", cause), halted(500, "pause-1", wire.BreakerOpen)),
		after("after it only the queue refuses", paused.and(direct(1050, "pause-3")), paced, halted(1100, "pause-1", cause)),
		after("a fallback needs a pause", paused, routed(1009, lane, "pause-3"), routed(1010, lane, "pause-3")),
		after("or waiters ahead", paused.and(routed(1020, lane, "pause-3")), waiting(direct(1015, "pause-1"), 900, 1030), direct(1015, "pause-1")),
		after("a pin has no fallback", paused.and(pinned(routed(2, lane, "pause-1"))), pinned(halted(500, lane, cause)), halted(500, lane, cause)),
	)
}

func TestBreakers(t *testing.T) {
	const lane, cause, target = model.BreakerLane, wire.BreakerOpen, "breaker-1"
	ok, bad := news(wire.ClassOK), news(wire.ClassServerError)
	open := lives(0, target, bad, failure(wire.Connection)) // at 30 ms
	old, probe := direct(1, target), direct(1100, target)
	probing, applied := open.and(probe), open.and(direct(40, history.SteadyLane))
	stopped := func(at int) history.Op { return halted(at, target, cause) }
	a, b, c := direct(10, target), direct(20, target), direct(30, target)
	burst := script{old, a, b, c, direct(35, target), ends(40, a, bad), ends(50, c, bad)}
	parted := script{old, a, b, c, ends(40, c, bad), ends(50, old, ok)}
	judgePairs(t, obeysHalts,
		after("one failure is too few", lives(0, target, bad), direct(100, target), stopped(100)),
		after("two open it", open, stopped(100), direct(100, target)),
		after("for one target", open, direct(100, "breaker-2"), halted(100, "breaker-2", cause)),
		after("a success resets the count", lives(0, target, bad, ok, bad), direct(100, target), stopped(100)),
		after("but not of calls granted in a row", parted.and(ends(60, b, bad)), stopped(100), direct(100, target)),
		after("which a running call parts", parted.and(ends(60, a, bad)), direct(100, target), stopped(100)),
		after("and one that did not fail", parted.and(ends(55, b, failure(wire.Cancelled)), ends(60, a, bad)), direct(100, target), stopped(100)),
		after("failures that only end in a row must match the calls still out", burst, direct(100, target), stopped(100)),
		after("and then open it", burst.and(lives(80, target, bad)...), stopped(100), direct(100, target)),
		after("a caller's fault resets no count", lives(0, target, bad, news(wire.ClassInvalid), failure(wire.Cancelled), bad), stopped(100), direct(100, target)),
		pair{"a timeout may count", lives(0, target, bad, failure(wire.Timeout)).and(stopped(100)), lives(0, target, bad, failure(wire.Cancelled)).and(stopped(100))},
		after("a probe waits for the cooldown", open, direct(1030, target), direct(1029, target)),
		after("and no longer", open.and(direct(1040, history.SteadyLane)), direct(1100, target), stopped(1100)),
		after("it goes first in its tier", applied, routed(1100, lane, target), routed(1100, lane, "breaker-2")),
		pair{"once the failure is applied", open.and(routed(1100, lane, "breaker-2")), applied.and(routed(1100, lane, "breaker-2"))},
		after("there is one in a cooldown", probing, direct(2100, target), direct(2099, target)),
		after("counted from its failure", probing.and(ends(1500, probe, bad)), direct(2500, target), direct(2499, target)),
		after("unless it was not sent", probing.and(direct(1200, target)), ends(1150, probe, failure(wire.NotSent)), ends(1150, probe, failure(wire.Cancelled))),
		after("its success closes it", probing.and(ends(1110, probe, ok), direct(1200, target)), direct(1300, target), stopped(1300)),
		after("an older call's does not", open.and(old, ends(50, old, ok)), stopped(100), direct(100, target)),
		after("nor does its failure count later", probing.and(old, ends(1110, probe, ok), ends(1150, old, bad)).and(lives(1200, target, bad)...),
			direct(1300, target), stopped(1300)),
		after("a fallback needs the whole tier halted", open, routed(100, lane, "breaker-2"), routed(100, lane, "breaker-3")),
	)
}

func TestBadKeysAndEmptyAccounts(t *testing.T) {
	for lane, class := range map[string]wire.Class{model.KeyLane: wire.ClassAuth, model.CreditLane: wire.ClassQuotaExhausted} {
		trio, cause := model.TrioOf(lane), wardOf(lane).Cause
		stopped := lives(0, trio[0], news(class))
		older, newer := direct(1010, trio[0]), direct(2010, trio[0])
		crossed := stopped.and(older, newer, ends(2020, older, news(class)), ends(2030, newer, news(wire.ClassOK)))
		judgePairs(t, obeysHalts,
			after(lane+": it stops its scope", stopped, routed(100, lane, trio[2]), routed(100, lane, trio[1])),
			after(lane+": and nothing else", stopped, halted(100, trio[1], cause), halted(100, trio[2], cause)),
			after(lane+": the scope has one probe", stopped.and(direct(1010, trio[0])), direct(2010, trio[1]), direct(2009, trio[1])),
			after(lane+": within ten cooldowns", stopped.and(halted(10_100, trio[0], cause)), direct(10_009, trio[2]), direct(10_010, trio[2])),
			after(lane+": which brings it back", stopped.and(lives(1010, trio[0], news(wire.ClassOK))...), direct(1100, trio[1]), halted(1100, trio[1], cause)),
			after(lane+": unless another has failed since its grant", crossed, halted(2100, trio[1], cause), direct(2100, trio[1])),
		)
	}
}

func TestHaltsAreUndecidedWithoutTheFinalList(t *testing.T) {
	if f := haltsHold(script{direct(0, "pause-1")}.evidence(t), time.Minute); f.Result != Undecided {
		t.Errorf("got %s: %s", f.Result, f.Detail)
	}
}

func TestOnlyAWardIsEverUnavailable(t *testing.T) {
	judgePairs(t, repliesAllowed, after("a refusal", nil, halted(0, "key-1", wire.BadKey), halted(0, model.LeaseLane, wire.BadKey)))
}

func TestOutcomesAreRight(t *testing.T) {
	grant := direct(0, "pause-1")
	read := func(outcome *wire.Outcome) history.Op {
		op := ends(10, grant, waitOf(500))
		op.Steps[0].Reservation.Outcome = outcome
		return op
	}
	right := read(&wire.Outcome{Class: wire.ClassRateLimited, RetryAfterMillis: 500})
	judgePairs(t, outcomesAreRight,
		after("there is one", nil, right, read(nil)),
		after("with the class", nil, right, read(&wire.Outcome{Class: wire.ClassOverloaded, RetryAfterMillis: 500})),
		after("and the wait", nil, right, read(&wire.Outcome{Class: wire.ClassRateLimited})),
	)
}

func TestPinsHold(t *testing.T) {
	judgePairs(t, pinsHold, after("on one target", script{pinned(routed(0, model.PauseLane, "pause-1"))},
		pinned(routed(10, model.PauseLane, "pause-1")), pinned(routed(10, model.PauseLane, "pause-2"))))
}

func TestTargetsComeBack(t *testing.T) {
	audit := func(op history.Op) history.Op {
		op.Lane = model.AuditLane
		return op
	}
	judgePairs(t, targetsComeBack, after("for more than a probe", script{audit(direct(0, "key-1")), listing(100)},
		audit(direct(10, "key-1")), audit(halted(10, "key-1", wire.BadKey))))
}
