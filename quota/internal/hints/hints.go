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
type Hint[V any] struct {
	Key   Key   `codec:"1" msgpack:"k"`
	At    int64 `codec:"2" msgpack:"t"` // when it was written
	Value V     `codec:"3" msgpack:"v"`
}

// Table holds at most so many hints.
type Table[V any] struct {
	most  int
	byKey map[Key]*Hint[V]
	byAge *btree.BTreeG[*Hint[V]]
}

// New returns an empty table.
func New[V any](most int) *Table[V] {
	return &Table[V]{most: most, byKey: map[Key]*Hint[V]{}, byAge: btree.NewG(treeDegree, func(a, b *Hint[V]) bool {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key.Owner, b.Key.Owner), cmp.Compare(a.Key.Name, b.Key.Name)) < 0
	})}
}

// Len counts the hints.
func (t *Table[V]) Len() int { return len(t.byKey) }

// Get returns the zero Hint for a key that is not there.
func (t *Table[V]) Get(key Key) (hint Hint[V]) {
	if found := t.byKey[key]; found != nil {
		return *found
	}
	return hint
}

// Put adds a hint, in the place of any with its key.
func (t *Table[V]) Put(hint Hint[V]) {
	if old := t.byKey[hint.Key]; old != nil {
		t.byAge.Delete(old)
	} else if len(t.byKey) >= t.most {
		t.dropOldest()
	}
	t.byKey[hint.Key] = &hint
	t.byAge.ReplaceOrInsert(&hint)
}

// Delete drops a hint, if it is there.
func (t *Table[V]) Delete(key Key) {
	if old := t.byKey[key]; old != nil {
		t.byAge.Delete(old)
		delete(t.byKey, key)
	}
}

// Forget drops what was written at or before an instant.
func (t *Table[V]) Forget(until int64) {
	for oldest, ok := t.byAge.Min(); ok && oldest.At <= until; oldest, ok = t.byAge.Min() {
		t.dropOldest()
	}
}

// Freeze returns the hints, oldest first, in a tree that later changes leave alone.
func (t *Table[V]) Freeze() *btree.BTreeG[*Hint[V]] { return t.byAge.Clone() }

func (t *Table[V]) dropOldest() {
	if oldest, ok := t.byAge.DeleteMin(); ok {
		delete(t.byKey, oldest.Key)
	}
}
