// Package routing holds what the ledger has learned that helps to choose a call's target and to estimate its size, and
// scores the targets that have room.
//
// Sessions remembers where conversations went, Calibrations how wrong each agent's estimates are, and Caches which
// prompts each target has cached. All of it is hints: losing a row costs a worse choice and nothing else. Responses,
// which says who owns a stored response, may forget in the same way. The ledger must call Forget for each log entry.
//
// Only the leader predicts and scores, and it logs the result as a quote. Entries of format 1 are the exception, since
// Apply routes those itself. So scoring and calibration must not change for them.
package routing

import (
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/routing/hints"
)

// Hints holds all that routing remembers.
type Hints struct {
	Sessions     Sessions
	Calibrations Calibrations
	Caches       Caches
	Responses    Responses
	// Tables lists every table of the above. A snapshot stores a table under its position, so add new ones at the end.
	Tables []hints.AnyTable
}

// These are the positions in Tables of the three that format 1 has.
const (
	SessionsTable = iota
	CalibrationsTable
	OriginsTable
)

// New returns empty hints.
func New() *Hints {
	s := Sessions{sessionSchema.New(), originSchema.New(), homeSchema.New()}
	c := Calibrations{calibrationSchema.New()}
	caches := Caches{prefixSchema.New(), supersededSchema.New(), accuracySchema.New()}
	responses := Responses{responseSchema.New()}
	return &Hints{s, c, caches, responses, []hints.AnyTable{
		s.sessions, c.table, s.origins, caches.prefixes, caches.superseded, s.Homes, caches.accuracies,
		responses.table,
	}}
}

// Forget drops the hints that are too old to matter.
func (h *Hints) Forget(now base.Instant) {
	for _, table := range h.Tables {
		table.Forget(now)
	}
}

// Len counts the hints.
func (h *Hints) Len() (rows int) {
	for _, table := range h.Tables {
		rows += table.Len()
	}
	return rows
}

// BytesOf returns about how much memory an agent key's hints take.
func (h *Hints) BytesOf(key string) (bytes int) {
	for _, table := range h.Tables {
		bytes += table.BytesOf(key)
	}
	return bytes
}
