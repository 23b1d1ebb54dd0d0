package quota

import (
	"errors"
	"fmt"
	"iter"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/quota/internal/hints"
)

// hintTables lists the tables of hints that a snapshot holds. Each line says where the ledger has
// the table, and which stored values could be true. A table is stored under its position, so the
// list only grows. Format 1 has the first three.
var hintTables = []hintTable{
	newHintTable(func(l *Ledger) *hints.Table[hints.Key, session] { return l.sessions }, validSession),
	newHintTable(func(l *Ledger) *hints.Table[hints.Key, calibration] { return l.calibrations }, validCalibration),
	newHintTable(func(l *Ledger) *hints.Table[hints.Key, origin] { return l.origins }, validOrigin),
	newHintTable(func(l *Ledger) *hints.Table[uint64, cachedPrefix] { return l.caches.prefixes }, cachedPrefix.valid),
	newHintTable(func(l *Ledger) *hints.Table[uint64, cachedPrefix] { return l.caches.superseded }, cachedPrefix.valid),
	newHintTable(func(l *Ledger) *hints.Table[uint64, string] { return l.caches.homes }, validHome),
	newHintTable(func(l *Ledger) *hints.Table[hints.Key, accuracy] { return l.caches.accuracies }, accuracy.valid),
}

func validSession(s session) bool         { return len(s) <= sessionTargets }
func validCalibration(c calibration) bool { return c.Input.valid() && c.Output.valid() }
func validHome(target string) bool        { return len(target) <= MaxNameBytes }
func validOrigin(o origin) bool           { return o.Tokens >= 0 && o.Tokens <= 3*MaxTokens }

// hintTable stores and restores one table, whatever the type of its values.
type hintTable struct {
	rows    func(*Ledger) int
	bytesOf func(l *Ledger, key string) int
	// encode is cheap. What it returns may be read while the ledger moves on.
	encode func(*Ledger) iter.Seq[[]byte]
	load   func(l *Ledger, rows []byte) error
}

// hintPage is some rows of one table.
type hintPage struct {
	Table int    `codec:"1"` // its position in hintTables
	Rows  []byte `codec:"2"` // an encoded list of hints
}

var errDamagedHints = errors.New("a page of hints is damaged")

func newHintTable[K comparable, V any](of func(*Ledger) *hints.Table[K, V], valid func(V) bool) hintTable {
	list := codec.For[[]*hints.Hint[K, V]]()
	encode := func(l *Ledger) iter.Seq[[]byte] {
		frozen := of(l).Freeze()
		return func(yield func([]byte) bool) {
			inPages(frozen, func(rows []*hints.Hint[K, V]) bool { return yield(list.Append(nil, &rows)) })
		}
	}
	load := func(l *Ledger, data []byte) error {
		var rows []*hints.Hint[K, V]
		if err := list.Decode(data, &rows); err != nil {
			return fmt.Errorf("%w: %w", errDamagedHints, err)
		}
		for _, row := range rows {
			if !valid(row.Value) {
				return errDamagedHints
			}
			of(l).Load(*row)
		}
		return nil
	}
	return hintTable{
		rows:    func(l *Ledger) int { return of(l).Len() },
		bytesOf: func(l *Ledger, key string) int { return of(l).BytesOf(key) },
		encode:  encode, load: load,
	}
}

func (l *Ledger) loadHints(p *hintPage) error {
	if p.Table < 0 || p.Table >= len(hintTables) {
		return fmt.Errorf("this release knows no table %d of hints", p.Table)
	}
	return hintTables[p.Table].load(l, p.Rows)
}
