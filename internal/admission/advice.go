package admission

import (
	"cmp"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/quota"
)

const (
	// Jitter adds up to a fifth to a retry hint, and no more than maxJitter.
	jitterPart  = 5
	maxJitter   = 10 * quota.Second
	shownAgents = 10
)

func jittered(wait quota.Millis) quota.Millis {
	return wait + rand.N(min(wait/jitterPart, maxJitter)+1)
}

// advise counts a batch's refusals as demand, and adds to each what only the leader knows.
func (l *Leader) advise(batch quota.Batch, results []quota.Result, at moment) {
	for i, result := range results {
		refusal := result.Refusal
		if refusal == nil || refusal.RetryAfter == 0 {
			continue
		}
		call := batch
		if !batch.Atomic {
			call.Ops = batch.Ops[i : i+1]
		}
		p := at.Ledger.Prospect(call, at.now, &l.pending)
		if need := bindingOf(refusal, p); need != nil {
			l.demands.refused(*need, p.Profile)
			l.inform(refusal, *need, p)
		}
		if refusal.RetryAfter = jittered(refusal.RetryAfter); batch.Atomic {
			return // They are all one refusal.
		}
	}
}

func bindingOf(refusal *quota.Refusal, p quota.Prospect) (binding *quota.Need) {
	for i, need := range p.Needs {
		if need.Pool == refusal.Pool && need.Kind == refusal.Limit && (binding == nil || need.Short && !binding.Short) {
			binding = &p.Needs[i]
		}
	}
	return binding
}

func (l *Leader) inform(refusal *quota.Refusal, need quota.Need, p quota.Prospect) {
	if ahead := l.blocks.ahead(need, rankOf(p)); ahead != nil {
		refusal.QueuePosition = max(1, ahead.calls(p.Priority)) + 1
	}
	refusal.RetryAfter = max(refusal.RetryAfter, l.expectedWait(need, p))
}

// expectedWait estimates how long a call that queued now would wait for one limit. While its own
// profile's waiters and then it are served, each other profile gets its weight's worth.
func (l *Leader) expectedWait(need quota.Need, p quota.Prospect) quota.Millis {
	found := l.blocks[need.LimitID]
	if found == nil || need.Standing == quota.Guaranteed || !need.Short && l.blocks.ahead(need, rankOf(p)) == nil {
		return need.Wait
	}
	own, others := float64(need.Amount), 0.0
	for _, w := range found.waiting {
		if w.Profile == p.Profile && w.Priority.Weight() >= p.Priority.Weight() {
			own += float64(w.Amount)
		}
	}
	for _, w := range found.waiting {
		if w.Profile != p.Profile {
			others += min(float64(w.Amount), own*float64(w.Priority.Weight())/float64(p.Priority.Weight()))
		}
	}
	var perMilli float64
	if period := need.Kind.Period(); period > 0 {
		perMilli = float64(need.Limit) / float64(period)
	} else if c := l.demands.limits[need.LimitID]; c != nil {
		perMilli = c.grantRate / float64(quota.Second)
	}
	if perMilli == 0 {
		return need.Wait
	}
	return max(need.Wait, quota.Millis(min((own+others-float64(need.Room))/perMilli, float64(quota.MaxWait))))
}

// explain changes nothing.
func (l *Leader) explain(request *quota.Request, at moment) (Explanation, *quota.Refusal) {
	batch := quota.Batch{Ops: []quota.Op{{Verb: quota.Reserve, ID: "explain." + cryptorand.Text(), Request: request}}}
	p := at.Ledger.Prospect(batch, at.now, &l.pending)
	e := Explanation{Now: at.now, Profile: p.Profile, Priority: p.Priority, Standing: p.Standing}
	batch.Ops[0].Behind = l.blocks.behind(p, rankOf(p))
	if e.Target, e.Refusal = at.Ledger.Choice(batch.Ops[0], at.now, &l.pending); e.Refusal != nil {
		if e.Refusal.ID = ""; len(p.Needs) == 0 {
			return e, e.Refusal
		}
		if need := bindingOf(e.Refusal, p); need != nil && e.Refusal.RetryAfter > 0 {
			l.inform(e.Refusal, *need, p)
		}
	}
	for _, target := range p.Targets {
		c := l.candidate(target, p, at)
		if e.Candidates = append(e.Candidates, c); e.Refusal != nil {
			e.ExpectedWait = soonest(e.ExpectedWait, c.ExpectedWait)
		}
	}
	return e, nil
}

func (l *Leader) candidate(target string, p quota.Prospect, at moment) Candidate {
	c := Candidate{Target: target, Fits: true, Needs: slices.DeleteFunc(slices.Clone(p.Needs), func(n quota.Need) bool { return n.Target != target })}
	if len(c.Needs) == 0 {
		return c
	}
	wait := func(n quota.Need) quota.Millis {
		switch {
		case n.Hopeless:
			return 1 << 62
		case n.Short || l.blocks.ahead(n, rankOf(p)) != nil:
			return cmp.Or(l.expectedWait(n, p), quota.Second) // Nobody knows when an open call will end.
		default:
			return 0
		}
	}
	fill := func(n quota.Need) float64 { return 1 - float64(n.Room-n.Amount)/float64(max(1, n.Limit)) }
	c.Binding = new(slices.MaxFunc(c.Needs, func(a, b quota.Need) int { return cmp.Or(cmp.Compare(wait(a), wait(b)), cmp.Compare(fill(a), fill(b))) }))
	if c.Fits = wait(*c.Binding) == 0; !c.Binding.Hopeless {
		c.ExpectedWait = wait(*c.Binding)
	}
	c.Holders = at.Ledger.Holders(c.Binding.LimitID, shownAgents)
	if ahead := l.blocks.ahead(*c.Binding, rankOf(p)); ahead != nil {
		c.Ahead = slices.Clone(ahead.waiting[:min(len(ahead.waiting), shownAgents)])
	}
	return c
}
