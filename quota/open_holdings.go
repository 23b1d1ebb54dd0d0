package quota

import "github.com/quorate/quorate/internal/keyshare"

// These are about what each takes in memory, without its names. They decide what Apply returns.
const (
	openCallBytes  = 520
	claimBytes     = 64
	cachePlanBytes = 280
	termsBytes     = 400
)

// openHoldings counts what each key has of the open calls.
type openHoldings struct {
	keyshare.Holdings
	terms map[termsID]sharedTerms
}

type termsID struct{ key, packed string }

// sharedTerms is the one copy of some terms that all of a key's open calls with them refer to.
type sharedTerms struct {
	*terms
	calls int
}

// add counts a call that is about to be stored, and has it share its terms.
func (h *openHoldings) add(c *call) {
	h.Add(c.Key, c.bytes(), 1)
	if c.Key == "" {
		return
	}
	id := termsID{c.Key, c.terms.packed}
	shared := h.terms[id]
	if shared.calls == 0 {
		shared.terms = c.terms
		h.Bytes.Add(c.Key, c.terms.bytes())
	}
	shared.calls++
	h.terms[id], c.terms = shared, shared.terms
}

func (h *openHoldings) remove(c *call) {
	h.Add(c.Key, c.bytes(), -1)
	if c.Key == "" {
		return
	}
	id := termsID{c.Key, c.terms.packed}
	shared := h.terms[id]
	shared.calls--
	h.terms[id] = shared
	if shared.calls == 0 {
		delete(h.terms, id)
		h.Bytes.Add(c.Key, -c.terms.bytes())
	}
}

func (c *call) bytes() int {
	bytes := openCallBytes + claimBytes*len(c.Claims) + len(c.ID) + len(c.Agent) + len(c.Run)
	if c.Cache != nil {
		bytes += cachePlanBytes
	}
	return bytes
}

// bytes counts the fields, and their encoding in each format.
func (t *terms) bytes() int { return termsBytes + 3*len(t.packed) }
