package quota

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/meter"
)

// Restore builds a ledger from a Snapshot's pages. It checks all that later steps rely on, so
// bad bytes give an error now rather than a panic then. The caller guards against missing pages.
func Restore(pages iter.Seq2[[]byte, error]) (*Ledger, error) {
	r := restorer{terms: map[string]*terms{}}
	for data, err := range pages {
		if err != nil {
			return nil, err
		}
		p, err := r.decode(data)
		if err != nil {
			return nil, err
		}
		if err := r.add(p); err != nil {
			return nil, err
		}
	}
	if r.ledger == nil || len(r.awaited) > 0 {
		return nil, errors.New("the ledger lacks its first pages")
	}
	return r.ledger, nil
}

type restorer struct {
	ledger  *Ledger
	terms   map[string]*terms
	awaited []*limit // those whose pages have yet to come
}

func (r *restorer) decode(data []byte) (p page, err error) {
	if isFormat2(data) {
		err = pageCodec.Decode(data[1:], &p)
		return p, err
	}
	var now Instant
	if r.ledger != nil {
		now = r.ledger.now
	}
	return readFormat1Page(data, now)
}

func (r *restorer) add(p page) error {
	switch {
	case r.ledger == nil && p.Head != nil:
		return r.begin(p.Head)
	case len(p.Limits) > 0 && len(p.Limits) <= len(r.awaited):
		return r.addLimits(p.Limits)
	case r.ledger == nil || len(r.awaited) > 0:
		return errMisplacedPage
	case p.Calls != nil:
		return r.addCalls(p.Calls)
	case p.Runs != nil:
		return r.addRuns(p.Runs)
	case p.Hints != nil:
		return r.ledger.loadHints(p.Hints)
	case p.Usage != nil:
		return r.ledger.usage.load(p.Usage)
	case p.Spent != nil:
		return r.ledger.spent.Load(p.Spent)
	case p.History != nil:
		return r.ledger.loadHistory(p.History)
	case p.Ended != nil:
		return r.ledger.ended.Load(*p.Ended, r.checkEnded)
	default:
		return errMisplacedPage
	}
}

func (r *restorer) begin(h *head) error {
	if err := CheckVersion(h.Version); err != nil {
		return err
	}
	if err := h.Policy.Validate(); err != nil {
		return err
	}
	l := New()
	l.index, l.now, l.plan, l.grants, l.reviewAt = h.Index, h.Now, newPlan(h.Policy), h.Grants, h.Now
	l.version, l.basis, l.pauses, l.doubted = h.Version, h.Basis, newPauses(h.Pauses), h.Doubted
	if len(h.Gates) != len(l.plan.gates) || len(h.Latencies) != len(l.plan.targets) ||
		len(h.LastGrants) != len(l.plan.targets) || h.Now < 0 || h.Now > endOfTime ||
		slices.ContainsFunc(h.Pauses, func(p Pause) bool { return p.check() != nil }) {
		return errDamagedHead
	}
	for i, g := range l.plan.gates {
		if g.Circuit = h.Gates[i]; !g.Valid() {
			return errDamagedHead
		}
	}
	if !l.plan.loadModelGates(h.ModelGates) || !l.plan.loadKeyGates(h.KeyGates) || !l.reporters.load(h.Reporters) {
		return errDamagedHead
	}
	for i, t := range l.plan.targets {
		t.lastGrant = h.LastGrants[i]
		if t.latency = h.Latencies[i]; t.latency.Smoothed < 0 || t.latency.Smoothed > Millis(endOfTime) {
			return errDamagedHead
		}
	}
	r.ledger, r.awaited = l, l.plan.limits
	return nil
}

var (
	errDamagedHead   = errors.New("the ledger's head is damaged")
	errMisplacedPage = errors.New("a page of the ledger is out of place")
)

func (r *restorer) addLimits(page []storedLimit) error {
	for i, stored := range page {
		if m := r.awaited[i]; m.restore(stored) != nil {
			return fmt.Errorf("the state of pool %q, %s, is damaged", m.pool.Name, m.Kind)
		}
	}
	r.awaited = r.awaited[len(page):]
	return nil
}

func (m *limit) restore(s storedLimit) error {
	if s.Unsettled < 0 || s.Unsettled > meter.Ceiling || !m.accepts(s.Allowances) || !s.Heard.valid() || !s.Trail.Valid() {
		return errDamagedHead
	}
	m.unsettled, m.allowances, m.heard, m.slots, m.trail = s.Unsettled, s.Allowances, s.Heard, s.Slots, s.Trail
	if slices.ContainsFunc(s.Readings, func(r reading) bool { return !r.valid() }) ||
		slices.ContainsFunc(s.Overruns, func(o overrun) bool { return !o.Debt.valid() }) {
		return errDamagedHead
	}
	m.readings, m.overruns = s.Readings, s.Overruns
	m.follow()
	return m.load(s.Meter)
}

func (r *restorer) addCalls(p *callPage) error {
	l := r.ledger
	for i, t := range p.Terms {
		shared, err := r.termsOf(t.sealed().packed)
		if err != nil {
			return err
		}
		p.Terms[i] = shared
	}
	for _, stored := range p.Calls {
		c := stored.Call
		if c == nil || !c.open() || !c.valid(true) || !c.Priority.valid() || l.open.byID[c.ID] != nil ||
			stored.Terms < 0 || stored.Terms >= len(p.Terms) {
			return errDamagedCall
		}
		c.terms = p.Terms[stored.Terms]
		for j := range c.Claims {
			if !l.plan.recount(&c.Claims[j], c.State) {
				return fmt.Errorf("a claim of the open call %q is damaged", c.ID)
			}
		}
		l.plan.countSlots(c, 1)
		l.open.put(c)
	}
	return nil
}

func (r *restorer) addRuns(runs []*run) error {
	for _, added := range runs {
		if added == nil || added.TTL <= 0 || added.TTL > MaxRunTTL {
			return errors.New("a page of runs is damaged")
		}
		r.ledger.runs.put(*added)
	}
	return nil
}

// recount adds a stored claim to its limit's totals, and reports whether it could be true.
func (p *plan) recount(c *claim, state State) bool {
	if c.Limit < 0 || int(c.Limit) >= len(p.limits) ||
		min(c.Amount, c.Charged) < 0 || max(c.Amount, c.Charged, c.Drawn, c.Beyond) > meter.Ceiling {
		return false
	}
	m := p.limits[c.Limit]
	if c.Resource != m.resource && (m.resource != Tokens || !c.Resource.isTokens()) {
		return false
	}
	switch c.Phase {
	case nowhere:
		return m.resource == Slots
	case onHold:
		m.held += c.Amount
		return state == Reserved && m.held <= meter.Ceiling
	case running:
		m.running += c.Amount
		return state != Reserved && m.running <= meter.Ceiling
	case charged:
		return state != Reserved && m.resource != Slots
	default:
		return false
	}
}

func (r *restorer) checkEnded(record ids.Record) error {
	if c, err := unpack(record); err != nil || c.open() || Instant(record.Since) > r.ledger.now {
		return errDamagedCall
	}
	if record.Shared == "" {
		return nil
	}
	_, err := r.termsOf(record.Shared)
	return err
}

func (r *restorer) termsOf(packed string) (t *terms, err error) {
	if t = r.terms[packed]; t == nil {
		t, err = unpackTerms(packed)
		r.terms[packed] = t
	}
	return t, err
}
