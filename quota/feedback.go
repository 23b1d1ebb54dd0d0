package quota

import (
	"slices"

	"github.com/quorate/quorate/quota/internal/health"
)

const (
	// timedOut stands beside the classes for a call that got no reply in time.
	timedOut Class = "timeout"
	// longestOutageWait bounds the wait that a server error may ask for. Any proxy can send one.
	longestOutageWait = 5 * Minute
)

// verdict says what the end of a call shows of its provider, or is empty if it shows nothing.
func (r *Report) verdict(took, usual Millis) Class {
	switch {
	case r.Reply != nil && r.Reply.Class != ClassOK:
		return r.Reply.Class
	case r.Failure == "":
		return ClassOK
	case r.Failure == Connection, r.Failure == Unreachable:
		return ClassServerError
	case r.Failure == Timeout && (usual < Second || took >= usual): // Any sooner, the caller was only impatient.
		return timedOut
	default:
		return ""
	}
}

// learn takes what a call's end says of its provider. The call is as it stood before its settle.
func (l *Ledger) learn(c *call, report *Report, usage *Usage) {
	t := l.plan.targetByName[c.terms.Target]
	if t == nil {
		return
	}
	var reply Reply
	if report.Reply != nil {
		reply = *report.Reply
	}
	if reply.Class != ClassRateLimited {
		reply.Wait = min(reply.Wait, longestOutageWait)
	}
	took := l.now.Sub(c.SentAt)
	verdict := report.verdict(took, t.latency.usual(l.now))
	for _, g := range l.toldGates(t, c, report, verdict, reply) {
		if g.id.cause == BreakerOpen && verdict.cause(reply) == BreakerOpen {
			l.noteSuspect(g, c, c.suspectedOrigin(report, verdict), t.Breaker.Failures)
		}
		l.tell(g, c, verdict, reply, t.Breaker.Failures)
	}
	l.endProbes(t, c, verdict, report.Reply != nil || report.InputTokens != nil || report.OutputTokens != nil)
	if !c.open() {
		return // When it was sent is no longer known.
	}
	if verdict == ClassOK {
		t.latency.record(l.now, took)
		l.calibrate(c, report)
	}
	l.adapt(t, c, verdict, took)
	for _, gauge := range reply.Gauges {
		if m := t.tightest(gauge.Kind); m != nil && t.describes(m, gauge, reply.Class) {
			l.reconcile(m, gauge, sighting{call: c, class: reply.Class, size: m.sizeOf(c, usage), lag: max(took, t.latency.usual(l.now))})
		}
	}
}

// tell moves a gate by a verdict, if that is its cause or a success.
func (l *Ledger) tell(g *gate, c *call, verdict Class, reply Reply, threshold int64) {
	switch {
	case g.id.cause == ProviderWait && reply.asksToWait():
		l.move(g, func() { g.Pause(int64(l.now), int64(reply.Wait), c.Serial, l.grants) })
	case !g.Heeds(c.Serial):
	case verdict == ClassOK && !g.needsProbe():
		g.Succeed(c.Serial)
	case g.id.cause != verdict.cause(reply):
	case g.id.cause != BreakerOpen || g.needsProbe():
		g.Strike()
		l.trip(g)
	case threshold > 0:
		// Errors are fast and successes slow, so the order of settles misleads: old successes hide an
		// outage, and the stray errors of a burst look like one. It counts only when few calls are out.
		row := g.Fail(health.Link{Call: c.Serial, Previous: c.Previous, Retry: c.Retry})
		if row >= threshold || g.Strikes >= max(threshold, l.open.awaitedBeside(c)) {
			l.trip(g)
		}
	}
}

func (l *Ledger) trip(g *gate) {
	l.move(g, func() { g.Trip(int64(l.now), int64(g.probeInterval()), l.grants) })
}

// asksToWait is also true of an overloaded provider that says when to come back.
func (r Reply) asksToWait() bool {
	return r.Class == ClassRateLimited || r.Wait > 0 && (r.Class == ClassOverloaded || r.Class == ClassServerError)
}

// cause returns what would make a gate wait for a probe, or is empty.
func (c Class) cause(reply Reply) Cause {
	switch {
	case c == ClassServerError, c == ClassOverloaded, c == timedOut:
		return BreakerOpen
	case c == ClassAuth:
		return BadKey
	case c == ClassQuotaExhausted && reply.Daily:
		return DailyQuota
	case c == ClassQuotaExhausted:
		return NoCredit
	default:
		return ""
	}
}

// endProbes lifts the halts that a call was let through, if it succeeded. Otherwise it gives up its
// place as their probe. A settle that says nothing at all is no proof of a key or of credit.
func (l *Ledger) endProbes(t *target, c *call, verdict Class, hasProof bool) {
	for _, g := range withModel(t.gates, c.terms.Model) {
		switch {
		case !g.needsProbe():
		case verdict == ClassOK && g.Heeds(c.Serial) && (hasProof || !g.id.cause.Lasting()):
			l.move(g, func() { g.Close(int64(l.now), l.grants) })
		case g.Probe == c.ID:
			// A target that fails on its own must not use up the probes of all that share the gate.
			own := verdict.cause(Reply{})
			blamed := own == BadKey || own == BreakerOpen && t.Breaker.Failures > 0
			blamed = blamed || c.RequestHash != 0 && (verdict == ClassInvalid || verdict == ClassTooLarge) // Nor must a request.
			l.move(g, func() { g.Abandon(int64(l.now), !blamed) })
		}
	}
}

// dropProbes gives up the place of a call that ends without a settle. One that expired may have been sent.
func (l *Ledger) dropProbes(c *call, end State) {
	if t := l.plan.targetByName[c.terms.Target]; t != nil {
		for _, g := range withModel(t.gates, c.terms.Model) {
			if g.Probe == c.ID {
				l.move(g, func() { g.Abandon(int64(l.now), end == Expired) })
			}
		}
	}
}

// adapt moves the adaptive limits of a target's pools.
func (l *Ledger) adapt(t *target, c *call, verdict Class, took Millis) {
	for _, pool := range t.pools {
		if pool.Adaptive == nil {
			continue
		}
		m := l.plan.byID[LimitID{Pool: pool.Name, Kind: Concurrency}]
		switch {
		case verdict == ClassOK && took <= pool.Adaptive.LatencyTarget:
			m.slots.Succeed(c.Serial, m.held+m.running+1, m.Amount)
		case verdict == ClassRateLimited && !t.HaltsByModel, verdict == ClassOverloaded, verdict == timedOut:
			m.slots.Halve(c.Serial, l.grants, pool.Adaptive.Min)
		}
		l.resize(m)
	}
}

// review ends the pauses, the waits and the lowered limits whose time is up.
func (l *Ledger) review() {
	if l.now < l.reviewAt {
		return
	}
	l.reviewAt = endOfTime
	l.reviewPauses()
	l.forgetModelGates()
	for _, g := range slices.Concat(l.plan.gates, l.plan.modelGates) {
		if g.State == health.Open && g.id.cause == ProviderWait {
			l.move(g, func() {
				if int64(l.now) >= g.Until {
					g.State = health.Closed
				}
			})
		}
	}
	for _, m := range l.plan.limits {
		for l.now >= m.ages() && m.ages() < endOfTime {
			if m.heard.Stale {
				m.heard.Limit = 0
			}
			m.heard.Stale = !m.heard.Stale
			l.resize(m)
		}
		l.reviewAt = min(l.reviewAt, m.ages())
	}
}

// Notices returns what has changed since Advance was last called, in order.
func (l *Ledger) Notices() []Notice { return l.notices }

// Health returns what the ledger knows of its providers.
func (l *Ledger) Health() (h Health) {
	h.Pauses = l.pauses.all
	for _, t := range l.plan.targets {
		shown := TargetHealth{Name: t.Name, Provider: t.Provider, Model: t.Model, Region: t.Region, Latency: t.latency.usual(l.now)}
		shown.Paused = l.pauses.onTarget(t) != nil || l.pauses.byScope[Scope{Kind: Everything}] != nil
		shown.DistrustsHints = l.caches.accuracyOf("", t.Name).distrusted(l.now)
		for _, g := range l.plan.gatesOfAllModels(t) {
			if g.State != health.Closed {
				shown.Halts = append(shown.Halts, *g.halt())
			}
		}
		h.Targets = append(h.Targets, shown)
	}
	for _, m := range l.plan.limits {
		if m.cut > 0 || m.adapts() {
			h.Limits = append(h.Limits, Resize{Pool: m.pool.Name, Kind: m.Kind, To: m.enforced(), Configured: m.Amount})
		}
	}
	return h
}
