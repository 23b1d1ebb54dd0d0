package quota

import (
	"errors"
	"fmt"
	"iter"

	"github.com/quorate/quorate/internal/pack"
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
		var p page
		if err := pack.Decode(data, &p); err != nil {
			return nil, err
		}
		if err := r.add(p); err != nil {
			return nil, err
		}
	}
	if r.ledger == nil {
		return nil, errors.New("the ledger has no pages")
	}
	return r.ledger, nil
}

type restorer struct {
	ledger *Ledger
	terms  map[string]*terms
}

func (r *restorer) add(p page) error {
	switch {
	case r.ledger == nil && p.Head != nil:
		return r.begin(p.Head)
	case r.ledger != nil && p.Calls != nil:
		return r.addCalls(p.Calls)
	case r.ledger != nil && p.Runs != nil:
		return r.addRuns(p.Runs)
	case r.ledger != nil && p.Ended != nil:
		return r.ledger.ended.Load(*p.Ended, r.checkEnded)
	default:
		return errors.New("a page of the ledger is out of place")
	}
}

func (r *restorer) begin(h *head) error {
	if h.Version != Version {
		return fmt.Errorf("the ledger has version %d, and this release knows version %d; run a newer one", h.Version, Version)
	}
	if err := h.Policy.Validate(); err != nil {
		return err
	}
	l := New()
	l.index, l.now, l.plan = h.Index, h.Now, newPlan(h.Policy)
	if len(h.Limits) != len(l.plan.limits) || h.Now < 0 || h.Now > endOfTime {
		return errors.New("the ledger's head is damaged")
	}
	for i, m := range l.plan.limits {
		m.unsettled, m.allowances = h.Limits[i].Unsettled, h.Limits[i].Allowances
		if m.unsettled < 0 || m.unsettled > meter.Ceiling || !m.accepts(m.allowances) {
			return errors.New("the ledger's head is damaged")
		}
		if err := m.load(h.Limits[i].Meter); err != nil {
			return fmt.Errorf("pool %q, %s: %w", m.pool.Name, m.Kind, err)
		}
	}
	r.ledger = l
	return nil
}

func (r *restorer) addCalls(p *callPage) error {
	l := r.ledger
	for rows := (&ids.Reader{Rest: p.Rows}); len(rows.Rest) > 0; {
		id, number := string(rows.Bytes()), rows.Int()
		c, err := readCall(rows, id, true, l.now)
		if err != nil || !c.open() || number >= int64(len(p.Terms)) || l.open.byID[id] != nil {
			return errDamagedCall
		}
		if c.terms, err = r.termsOf(string(p.Terms[number])); err != nil {
			return err
		}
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
