// Package cowmap is a map of strings for replicated tables with millions of rows. It can be cloned in constant time,
// because its leaves are copied on write, and it keeps a running checksum. So neither a snapshot nor a state hash takes
// longer as it grows.
//
// Callers store their rows encoded, which takes little memory and leaves the garbage collector few pointers to follow.
// The part of a key before its first zero byte is its group. A group's rows can be read without passing the others.
package cowmap

import (
	"iter"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/google/btree"
)

// groupBits is how many of the leading bits of a Position come from the key's group.
const groupBits = 16

// Map maps keys to values. It is not safe for concurrent use, but a clone may be read while the original changes.
type Map struct {
	tree *btree.BTreeG[leaf]
	rows int
	sum  uint64
}

func (r row) checksum() uint64 {
	return (xxhash.Sum64String(r.key) | 1) * (xxhash.Sum64String(r.value) | 1)
}

// Position returns a hash by which the map orders a key. Comparing it saves reading the keys themselves.
func Position(key string) uint64 {
	group, _, _ := strings.Cut(key, "\x00")
	return xxhash.Sum64String(group)<<(64-groupBits) | xxhash.Sum64String(key)>>groupBits
}

// New returns an empty map.
func New() *Map { return &Map{tree: btree.NewG(32, leaf.less)} }

// Len counts the rows.
func (m *Map) Len() int { return m.rows }

// Sum returns a checksum of all keys and values, which does not depend on the order of the changes.
func (m *Map) Sum() uint64 { return m.sum }

// Clone returns a copy in constant time. It counts as a change of m.
func (m *Map) Clone() *Map { return &Map{m.tree.Clone(), m.rows, m.sum} }

// leafFor returns the leaf in which a row stands or belongs. It is the zero leaf if the map is empty.
func (m *Map) leafFor(r row) (found leaf) {
	m.tree.DescendLessOrEqual(leaf{position: r.position}, func(l leaf) bool {
		found = l
		return l.position == r.position && firstRow(l.text).key > r.key
	})
	if found.text == "" {
		found, _ = m.tree.Min()
	}
	return found
}

// Get returns the value of a key. The value shares memory with its neighbours, so copy it if it is to be kept.
func (m *Map) Get(key string) (value string, found bool) {
	wanted := row{position: Position(key), key: key}
	_, r, found := m.leafFor(wanted).find(wanted)
	if !found {
		return "", false
	}
	return r.value, true
}

// Put sets the value of a key.
func (m *Map) Put(key, value string) { m.change(row{Position(key), key, value}, true) }

// Delete removes a key, if it is there.
func (m *Map) Delete(key string) { m.change(row{position: Position(key), key: key}, false) }

// change takes out the row that has r's key and then, if add is set, puts r in.
func (m *Map) change(r row, add bool) {
	old := m.leafFor(r)
	at, existing, found := old.find(r)
	before, after := old.text[:at], old.text[at:]
	if found {
		after = after[existing.size():]
		m.rows, m.sum = m.rows-1, m.sum-existing.checksum()
	}
	var text strings.Builder
	text.Grow(len(before) + r.size() + len(after))
	text.WriteString(before)
	if add {
		r.appendTo(&text)
		m.rows, m.sum = m.rows+1, m.sum+r.checksum()
	}
	text.WriteString(after)

	if at == 0 && (!found || !add) { // The leaf may have another first row.
		m.tree.Delete(old)
	}
	m.insert(text.String())
}

// insert adds the rows of a text as one leaf or, if they are too many, as two.
func (m *Map) insert(text string) {
	if text == "" {
		return
	}
	if middle := leafOf(text).middle(); middle > 0 {
		m.tree.ReplaceOrInsert(leafOf(strings.Clone(text[middle:])))
		text = strings.Clone(text[:middle])
	}
	m.tree.ReplaceOrInsert(leafOf(text))
}

// from yields the rows from a position on.
func (m *Map) from(position uint64) iter.Seq[row] {
	return func(yield func(row) bool) {
		m.tree.AscendGreaterOrEqual(m.leafFor(row{position: position}), func(l leaf) bool {
			for _, r := range l.rows() {
				if r.position >= position && !yield(r) {
					return false
				}
			}
			return true
		})
	}
}

// All yields every key and value, in an order that depends only on the keys. Do not change m meanwhile.
func (m *Map) All(yield func(key, value string) bool) {
	m.from(0)(func(r row) bool { return yield(r.key, r.value) })
}

// Group is like All, for the keys of one group.
func (m *Map) Group(group string) iter.Seq2[string, string] { return m.GroupFrom(group, 0) }

// GroupFrom is like Group, but leaves out the keys before a Position.
func (m *Map) GroupFrom(group string, position uint64) iter.Seq2[string, string] {
	prefix, shift := group+"\x00", 64-groupBits
	first := Position(group) >> shift << shift
	return func(yield func(string, string) bool) {
		m.from(max(first, position))(func(r row) bool {
			return r.position>>shift == first>>shift && (!strings.HasPrefix(r.key, prefix) || yield(r.key, r.value))
		})
	}
}
