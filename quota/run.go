package quota

import (
	"cmp"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota/internal/meter"
)

// The kinds of a run's limits. No pool can have them.
const (
	runTokens Kind = "tokens"
	runUSD    Kind = "usd"
)

type runID struct {
	Profile string `codec:"1" msgpack:"p"`
	Name    string `codec:"2" msgpack:"n"`
}

// run is what one profile has used under one run id. Like a call, it is replaced and never changed.
type run struct {
	ID runID `codec:"1" msgpack:"i"`
	// Open is what its Calls hold at their ceilings, and Settled what ended ones used.
	Open    runTally `codec:"2" msgpack:"o"`
	Settled runTally `codec:"3" msgpack:"s"`
	Calls   int      `codec:"4" msgpack:"c,omitempty"`
	TTL     Millis   `codec:"5" msgpack:"t"`
	Due     Instant  `codec:"6" msgpack:"d"`
	// Key is the id of the agent's key whose call began it, or is empty.
	Key string `codec:"7" msgpack:"-"`
	// Day is set in a daily run. It is the midnight that began its day.
	Day Instant `codec:"12" msgpack:"-"`
}

// bytes returns about how much memory it takes.
func (r *run) bytes() int { return 280 + len(r.ID.Profile) + len(r.ID.Name) }

type runTally struct {
	Tokens int64 `codec:"1" msgpack:"t,omitempty"`
	Spend  int64 `codec:"2" msgpack:"s,omitempty"`
}

func (t runTally) of(what Resource) int64 {
	if what == Spend {
		return t.Spend
	}
	return t.Tokens
}

func (t runTally) plus(other runTally, sign int64) runTally {
	add := func(a, b int64) int64 { return max(0, min(a+sign*b, meter.Ceiling)) }
	return runTally{Tokens: add(t.Tokens, other.Tokens), Spend: add(t.Spend, other.Spend)}
}

func ceilingOf(e Estimate, money Money) runTally {
	return runTally{Tokens: e.InputTokens + e.MaxOutputTokens, Spend: int64(money)}
}

type runs struct {
	byID  map[runID]*run
	byDue *btree.BTreeG[*run]
	held  *keyshare.Holdings
}

func newRuns() runs {
	byDue := btree.NewG(treeDegree, func(a, b *run) bool {
		return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.ID.Profile, b.ID.Profile), cmp.Compare(a.ID.Name, b.ID.Name)) < 0
	})
	return runs{byID: map[runID]*run{}, byDue: byDue, held: new(keyshare.Holdings)}
}

// get returns a copy, which is zero but for its id if the run is not known.
func (rs runs) get(id runID) run {
	if r := rs.byID[id]; r != nil {
		return *r
	}
	return run{ID: id}
}

// put stores a run. One that is known keeps its key.
func (rs runs) put(r run) {
	if old := rs.byID[r.ID]; old != nil {
		r.Key = old.Key
		rs.byDue.Delete(old)
	} else {
		rs.held.Add(r.Key, r.bytes(), 1)
	}
	rs.byID[r.ID] = &r
	rs.byDue.ReplaceOrInsert(&r)
}

func (rs runs) remove(id runID) {
	r := rs.byID[id]
	rs.byDue.Delete(r)
	rs.held.Add(r.Key, r.bytes(), -1)
	delete(rs.byID, id)
}

// forget drops the runs that have had no call for their TTL.
func (rs runs) forget(now Instant) {
	for r, ok := rs.byDue.Min(); ok && r.Due <= now; r, ok = rs.byDue.Min() {
		if kept := *r; kept.Calls > 0 {
			kept.Due = now.Add(kept.TTL)
			rs.put(kept)
		} else {
			rs.remove(r.ID)
		}
	}
}

// shortenRuns applies a shorter run_ttl to the runs that are known, so that it makes room in a full table.
func (l *Ledger) shortenRuns() {
	ttls := map[string]Millis{}
	for _, p := range l.plan.policy.Profiles {
		if p.RunLimits != nil {
			ttls[p.Name] = p.RunLimits.TTL
		}
	}
	var shortened []run
	l.runs.byDue.Ascend(func(r *run) bool {
		if ttl := ttls[r.ID.Profile]; ttl > 0 && ttl < r.TTL && r.Day == 0 {
			next := *r
			next.TTL, next.Due = ttl, r.Due-Instant(r.TTL-ttl)
			shortened = append(shortened, next)
		}
		return true
	})
	for _, r := range shortened {
		l.runs.put(r)
	}
}

// joinRun counts a new call in its run, if its profile limits runs.
func (l *Ledger) joinRun(c *call, who asker) {
	if who.run == "" || who.agent.RunLimits == nil {
		return
	}
	id := runID{c.Profile, who.run}
	l.runs.put(l.runs.get(id).withCall(c, who.agent.RunLimits, l.now))
	if c.Run != "" {
		c.InRun = true
	} else {
		c.Runs = []runID{id}
	}
}

// withCall returns the run with one more open call.
func (r run) withCall(c *call, limits *RunLimits, now Instant) run {
	r.Open, r.Calls, r.TTL = r.Open.plus(ceilingOf(c.Estimate, c.ceiling()), 1), r.Calls+1, limits.TTL
	r.Key = cmp.Or(r.Key, c.Key)
	if c.Run == "" {
		r.Day = c.GrantedAt.day()
	}
	r.Due = r.forgottenAt(now)
	return r
}

// forgottenAt returns when a run that has a call now may be forgotten. A daily run lasts until its day ends.
func (r run) forgottenAt(now Instant) Instant {
	if r.Day != 0 {
		return max(r.Day.Add(Day), now+1)
	}
	return now.Add(r.TTL)
}

// runIDs returns the runs that count an open call's ceiling.
func (c *call) runIDs() []runID {
	if c.InRun {
		return []runID{{c.Profile, c.Run}}
	}
	return c.Runs
}

// leaveRun replaces a call's ceiling with its usage, which is nil if it had none.
func (l *Ledger) leaveRun(c *call, usage *Usage) {
	for _, id := range c.runIDs() {
		if r := l.runs.get(id); r.Calls > 0 {
			r.Open, r.Calls = r.Open.plus(ceilingOf(c.Estimate, c.ceiling()), -1), r.Calls-1
			l.chargeRun(r, usage)
		}
	}
	if c.InRun || c.Run == "" || usage == nil || l.plan.policy.TrackSpend {
		return
	}
	// Under a policy of format 1, a late settle or a call from before the limits finds its run only now.
	r, agent := l.runs.get(runID{c.Profile, c.Run}), l.plan.profileOf(c.Agent)
	if agent != nil && agent.RunLimits != nil && (r.TTL > 0 || len(l.runs.byID) < l.caps.runs) {
		r.TTL = agent.RunLimits.TTL
		l.chargeRun(r, usage)
	}
}

func (l *Ledger) chargeRun(r run, usage *Usage) {
	if usage != nil {
		r.Settled = r.Settled.plus(runTally{Tokens: usage.InputTokens + usage.OutputTokens, Spend: int64(usage.Cost)}, 1)
	}
	r.Due = r.forgottenAt(l.now)
	l.runs.put(r)
}

// runLack says how a run's limit falls short of a call, if it does. A run never refills.
func (v view) runLack(m *limit, who asker, q TargetQuote, price *Price) shortage {
	if m.resource == Spend && price == nil {
		return shortage{grade: noPrice, limit: m, run: who.run}
	}
	r, a := v.runs.get(runID{who.profile, who.run}), account{limit: m, name: who.run}
	s := shortage{limit: m, run: who.run, need: ceilingOf(q.Estimate, q.Ceiling).of(m.resource) + v.batch[a], together: v.batch[a] > 0}
	s.most, s.room = m.Amount, m.Amount-r.Settled.of(m.resource)-r.Open.of(m.resource)-v.ahead[a]
	switch {
	case m.resource == Spend && price.free():
	case s.need > m.Amount || m.Amount == 0:
		s.grade = tooLarge
	case s.need <= s.room || v.idle:
	case s.need > m.Amount-r.Settled.of(m.resource):
		s.grade = spent
		if r.Day != 0 {
			s.wait = max(1, r.Day.Add(Day).Sub(v.at))
			s.soonest = s.wait
		}
	default:
		s.grade, s.openEnded = busy, true
	}
	return s
}
