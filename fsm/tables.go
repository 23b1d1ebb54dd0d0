package fsm

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/quorate/quorate/internal/cowmap"
)

// tableNumber names one of the machine's large tables. The numbers are stored, so add new ones at the end.
type tableNumber byte

const (
	keysTable tableNumber = iota
	alertsTable
	routineActionsTable
	tableCount
)

// tablePrefix begins each page of a table, and is followed by the table's number. No page of the ledger begins with it.
const tablePrefix = 0xc2

// tables holds the replicated state outside the ledger that is too large for storedState. A snapshot of format 1
// has no tables, and lists the keys in its first page.
type tables [tableCount]*cowmap.Map

func newTables() (t tables) {
	for i := range t {
		t[i] = cowmap.New()
	}
	return t
}

func (t tables) clone() tables {
	for i := range t {
		t[i] = t[i].Clone()
	}
	return t
}

// pages yields the tables as pages of a snapshot.
func (t tables) pages(yield func([]byte) bool) {
	var buf []byte
	for number, table := range t {
		for page := range table.Pages {
			buf = append(append(buf[:0], tablePrefix, byte(number)), page...)
			if !yield(buf) {
				return
			}
		}
	}
}

// sums is like pages, but yields only the checksum of each table that has rows.
func (t tables) sums(yield func([]byte) bool) {
	for number, table := range t {
		if table.Len() > 0 && !yield(binary.BigEndian.AppendUint64([]byte{tablePrefix, byte(number)}, table.Sum())) {
			return
		}
	}
}

// loadFrom loads the tables' pages among those of a snapshot, and yields the others.
func (t tables) loadFrom(pages iter.Seq2[[]byte, error]) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for page, err := range pages {
			isTable := err == nil && len(page) > 1 && page[0] == tablePrefix
			if isTable {
				err = t.load(page)
			}
			if (!isTable || err != nil) && !yield(page, err) {
				return
			}
		}
	}
}

func (t tables) load(page []byte) error {
	number := tableNumber(page[1])
	if number >= tableCount {
		return fmt.Errorf("this release knows no table %d", number)
	}
	return t[number].Load(page[2:], func(_, _ string) error { return nil })
}
