package ids

import "github.com/quorate/quorate/internal/keyshare"

const (
	// indexBytes is about what the index takes for one record, and sharedBytes what a chunk takes for one
	// shared part, without its text.
	indexBytes  = 40
	sharedBytes = 64
	// crowdPerHolder is how many holders must each have all their own part to make a crowd.
	crowdPerHolder = 10
)

// holders counts what each holder has of the table.
type holders struct {
	keyshare.Holdings
	// ownPart is how many records a holder may have before it must pay for a crowd itself.
	ownPart int
	// surplus counts the records of all holders beyond their own parts.
	surplus int
}

func (h *holders) count(holder string, size, sign int) {
	before := h.surplusOf(holder)
	h.Add(holder, size+indexBytes, sign)
	h.surplus += h.surplusOf(holder) - before
}

// countShared counts a part that records of one chunk share. It stays for as long as the chunk does.
func (h *holders) countShared(p part, sign int) {
	if p.holder != "" {
		h.Bytes.Add(p.holder, sign*(sharedBytes+len(p.shared)))
	}
}

func (h *holders) surplusOf(holder string) int {
	if holder == "" {
		return 0
	}
	return max(0, h.Rows.Of(holder)-h.ownPart)
}

// RecordsOf counts a holder's records.
func (t *Table) RecordsOf(holder string) int { return t.holders.Rows.Of(holder) }

// BytesOf returns about how much memory a holder's records take.
func (t *Table) BytesOf(holder string) int { return t.holders.Bytes.Of(holder) }
