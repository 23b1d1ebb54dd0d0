// Package hints is a table that may forget: what was not written for long, and the oldest when it is full.
package hints

import (
	"cmp"

	"github.com/google/btree"
)

const treeDegree = 16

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
}

// Table holds at most so many hints.
type Table[K comparable, V any] struct {
	most  int
	byKey map[K]*Hint[K, V]
	byAge *btree.BTreeG[*Hint[K, V]]
}

// New returns an empty table of named hints.
func New[V any](most int) *Table[Key, V] {
	return newTable[Key, V](most, func(a, b Key) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) })
}

// NewHashed returns an empty table whose keys are hashes, which take half the memory.
func NewHashed[V any](most int) *Table[uint64, V] { return newTable[uint64, V](most, cmp.Compare) }

func newTable[K comparable, V any](most int, compare func(a, b K) int) *Table[K, V] {
	older := func(a, b *Hint[K, V]) bool { return a.At < b.At || a.At == b.At && compare(a.Key, b.Key) < 0 }
	return &Table[K, V]{most: most, byKey: map[K]*Hint[K, V]{}, byAge: btree.NewG(treeDegree, older)}
}

// Len counts the hints.
func (t *Table[K, V]) Len() int { return len(t.byKey) }

// Get returns the zero Hint for a key that is not there.
func (t *Table[K, V]) Get(key K) (hint Hint[K, V]) {
	if found := t.byKey[key]; found != nil {
		return *found
	}
	return hint
}

// Put adds a hint, in the place of any with its key.
func (t *Table[K, V]) Put(hint Hint[K, V]) {
	if old := t.byKey[hint.Key]; old != nil {
		t.byAge.Delete(old)
	} else if len(t.byKey) >= t.most {
		t.dropOldest()
	}
	t.byKey[hint.Key] = &hint
	t.byAge.ReplaceOrInsert(&hint)
}

// Delete drops a hint, if it is there.
func (t *Table[K, V]) Delete(key K) {
	if old := t.byKey[key]; old != nil {
		t.byAge.Delete(old)
		delete(t.byKey, key)
	}
}

// Forget drops what was written at or before an instant.
func (t *Table[K, V]) Forget(until int64) {
	for oldest, ok := t.byAge.Min(); ok && oldest.At <= until; oldest, ok = t.byAge.Min() {
		t.dropOldest()
	}
}

// Freeze returns the hints, oldest first, in a tree that later changes leave alone.
func (t *Table[K, V]) Freeze() *btree.BTreeG[*Hint[K, V]] { return t.byAge.Clone() }

func (t *Table[K, V]) dropOldest() {
	if oldest, ok := t.byAge.DeleteMin(); ok {
		delete(t.byKey, oldest.Key)
	}
}
