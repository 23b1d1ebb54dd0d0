package base

import (
	"iter"
	"slices"
	"strings"

	"github.com/google/btree"
)

// Matches reports whether a name equals a pattern or, if the pattern ends in a star, begins with the rest of it.
func Matches(pattern, name string) bool {
	prefix, starred := strings.CutSuffix(pattern, "*")
	return name == pattern || starred && strings.HasPrefix(name, prefix)
}

// IsPattern reports whether a name ends in a star.
func IsPattern(name string) bool { return strings.HasSuffix(name, "*") }

// Covers reports whether wider matches every name that narrower does. Each is a name or a pattern.
func Covers(wider, narrower string) bool {
	return wider == narrower || IsPattern(wider) && Matches(wider, strings.TrimSuffix(narrower, "*"))
}

// Patterns maps exact names, and prefixes with a trailing star, to values. The zero value is empty.
type Patterns[T any] struct {
	exact, prefixes map[string]T
	lengths         []int // the distinct lengths of the prefixes, shortest first
}

// Add stores a value under a name or a pattern.
func (p *Patterns[T]) Add(pattern string, value T) {
	if p.exact == nil {
		p.exact, p.prefixes = map[string]T{}, map[string]T{}
	}
	prefix, starred := strings.CutSuffix(pattern, "*")
	if !starred {
		p.exact[pattern] = value
		return
	}
	p.prefixes[prefix] = value
	if i, found := slices.BinarySearch(p.lengths, len(prefix)); !found {
		p.lengths = slices.Insert(p.lengths, i, len(prefix))
	}
}

// Has reports whether a name is stored without a star.
func (p *Patterns[T]) Has(name string) bool {
	_, ok := p.exact[name]
	return ok
}

// Find returns the value of the exact name, or else of its longest prefix, or else the zero value.
func (p *Patterns[T]) Find(name string) T {
	value, ok := p.exact[name]
	for _, length := range slices.Backward(p.lengths) {
		if !ok && length <= len(name) {
			value, ok = p.prefixes[name[:length]]
		}
	}
	return value
}

// Union returns a, followed by the items that only b has. It does not change a.
func Union[T comparable](a, b []T) []T {
	all := slices.Clip(a)
	for _, item := range b {
		if !slices.Contains(a, item) {
			all = append(all, item)
		}
	}
	return all
}

// Filter returns a new slice of the items that pass a test.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// NewTree returns an empty ordered tree. The ledger's tables use one because a snapshot can clone it in constant time.
func NewTree[T any](less func(a, b T) bool) *btree.BTreeG[T] { return btree.NewG(16, less) }

// All yields the items of a tree in order.
func All[T any](tree *btree.BTreeG[T]) iter.Seq[T] {
	return func(yield func(T) bool) { tree.Ascend(yield) }
}

// Pages yields the items of a tree in order, as many at a time as one page of a snapshot holds.
func Pages[T any](tree *btree.BTreeG[T]) iter.Seq[[]T] {
	const itemsPerPage = 1024
	return func(yield func([]T) bool) {
		items := slices.AppendSeq(make([]T, 0, tree.Len()), All(tree))
		slices.Chunk(items, itemsPerPage)(yield)
	}
}

// AddCount adds n to a key's count, and removes the key once its count is 0.
func AddCount[K comparable](counts map[K]int64, key K, n int64) {
	if sum := counts[key] + n; sum != 0 {
		counts[key] = sum
	} else {
		delete(counts, key)
	}
}
