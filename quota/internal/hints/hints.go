// Package hints is a table that may forget: what was not written for long, and a holder's own oldest
// when it has filled its part.
package hints

import (
	"cmp"
	"math"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/keyshare"
)

const treeDegree = 16

// These are about what a row takes in memory, without its names.
const (
	namedRowBytes  = 240
	hashedRowBytes = 150
)

// Key is a name within its owner's.
type Key struct {
	Owner string `codec:"1" msgpack:"o"`
	Name  string `codec:"2" msgpack:"n"`
}

// Hint is one row. It is replaced and never changed, so a snapshot can share it.
type Hint[K comparable, V any] struct {
	Key   K     `codec:"1" msgpack:"k"`
	At    int64 `codec:"2" msgpack:"t"` // when it was written
	Value V     `codec:"3" msgpack:"v"`
	// Holder is the id of the agent's key whose call first wrote the row, or is empty.
	Holder string `codec:"4" msgpack:"-"`
}

// Table holds at most so many hints for one holder, and twice that for all.
type Table[K comparable, V any] struct {
	perHolder int
	bytesOf   func(K) int
	byKey     map[K]*Hint[K, V]
	byAge     *btree.BTreeG[*Hint[K, V]]
	byHolder  *btree.BTreeG[*Hint[K, V]] // and then by age
	held      keyshare.Holdings
}

// New returns an empty table of named hints.
func New[V any](perHolder int) *Table[Key, V] {
	compare := func(a, b Key) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) }
	return newTable[Key, V](perHolder, compare, func(k Key) int { return namedRowBytes + len(k.Owner) + len(k.Name) })
}

// NewHashed returns an empty table whose keys are hashes, which take half the memory.
func NewHashed[V any](perHolder int) *Table[uint64, V] {
	return newTable[uint64, V](perHolder, cmp.Compare, func(uint64) int { return hashedRowBytes })
}

func newTable[K comparable, V any](perHolder int, compare func(a, b K) int, bytesOf func(K) int) *Table[K, V] {
	older := func(a, b *Hint[K, V]) bool { return a.At < b.At || a.At == b.At && compare(a.Key, b.Key) < 0 }
	byHolder := func(a, b *Hint[K, V]) bool {
		if a.Holder != b.Holder {
			return a.Holder < b.Holder
		}
		return older(a, b)
	}
	return &Table[K, V]{
		perHolder: perHolder, bytesOf: bytesOf, byKey: map[K]*Hint[K, V]{},
		byAge: btree.NewG(treeDegree, older), byHolder: btree.NewG(treeDegree, byHolder),
	}
}

// Len counts the hints.
func (t *Table[K, V]) Len() int { return len(t.byKey) }

// BytesOf returns about how much memory a holder's hints take.
func (t *Table[K, V]) BytesOf(holder string) int { return t.held.Bytes.Of(holder) }

// Get returns the zero Hint for a key that is not there.
func (t *Table[K, V]) Get(key K) (hint Hint[K, V]) {
	if found := t.byKey[key]; found != nil {
		return *found
	}
	return hint
}

// Put adds a hint, in the place of any with its key. Such a row keeps its holder, or another could take it
// over and then push it out.
func (t *Table[K, V]) Put(hint Hint[K, V]) {
	if old := t.byKey[hint.Key]; old != nil {
		hint.Holder = old.Holder
	} else if t.held.Rows.IsFull(hint.Holder, t.perHolder) {
		t.Delete(t.oldestOf(hint.Holder).Key)
	}
	t.Load(hint)
}

// Load adds a stored hint, and evicts none.
func (t *Table[K, V]) Load(hint Hint[K, V]) {
	t.Delete(hint.Key)
	t.byKey[hint.Key] = &hint
	t.byAge.ReplaceOrInsert(&hint)
	t.byHolder.ReplaceOrInsert(&hint)
	t.held.Add(hint.Holder, t.bytesOf(hint.Key), 1)
}

// Delete drops a hint, if it is there.
func (t *Table[K, V]) Delete(key K) {
	if old := t.byKey[key]; old != nil {
		t.byAge.Delete(old)
		t.byHolder.Delete(old)
		t.held.Add(old.Holder, t.bytesOf(key), -1)
		delete(t.byKey, key)
	}
}

// Forget drops what was written at or before an instant.
func (t *Table[K, V]) Forget(until int64) {
	for oldest, ok := t.byAge.Min(); ok && oldest.At <= until; oldest, ok = t.byAge.Min() {
		t.Delete(oldest.Key)
	}
}

// Freeze returns the hints, oldest first, in a tree that later changes leave alone.
func (t *Table[K, V]) Freeze() *btree.BTreeG[*Hint[K, V]] { return t.byAge.Clone() }

// oldestOf returns a holder's oldest hint. For a holder that has none it is the oldest of all, which
// is asked for only once several holders have filled the table.
func (t *Table[K, V]) oldestOf(holder string) *Hint[K, V] {
	oldest, _ := t.byAge.Min()
	t.byHolder.AscendGreaterOrEqual(&Hint[K, V]{Holder: holder, At: math.MinInt64}, func(first *Hint[K, V]) bool {
		if first.Holder == holder {
			oldest = first
		}
		return false
	})
	return oldest
}
