package cowmap

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func accept(string, string) error { return nil }

func reload(t *testing.T, m *Map) *Map {
	t.Helper()
	loaded := New()
	for page := range m.Pages {
		if err := loaded.Load(page, accept); err != nil {
			t.Fatal(err)
		}
	}
	return loaded
}

func TestAMapAgreesWithABuiltInOneAndItsClonesNeverChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m, want := New(), map[string]string{}
	var clone *Map
	var cloned map[string]string
	for step := range 30_000 {
		key := fmt.Sprintf("group%d\x00%d", random.IntN(3), random.IntN(3000))
		if random.IntN(4) == 0 {
			m.Delete(key)
			delete(want, key)
		} else {
			want[key] = strings.Repeat("v", random.IntN(60))
			m.Put(key, want[key])
		}
		if step == 10_000 {
			clone, cloned = m.Clone(), maps.Clone(want)
		}
	}
	for name, c := range map[string]struct {
		m    *Map
		want map[string]string
	}{"map": {m, want}, "clone": {clone, cloned}} {
		loaded := reload(t, c.m)
		if !maps.Equal(maps.Collect(loaded.All), c.want) || loaded.Sum() != c.m.Sum() {
			t.Errorf("the %s, stored and loaded, has other rows or another sum", name)
		}
	}
	maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, "group1\x00") })
	if !maps.Equal(maps.Collect(m.Group("group1")), want) {
		t.Error("a group has other rows than those with its prefix")
	}
}

func TestTheSumNoticesSwappedValues(t *testing.T) {
	a, b := New(), New()
	a.Put("x", "1")
	a.Put("y", "2")
	b.Put("x", "2")
	b.Put("y", "1")
	if a.Sum() == b.Sum() {
		t.Error("the sums are equal")
	}
}

func TestAPageThatIsCutShortIsAnError(t *testing.T) {
	m := New()
	m.Put("key", "value")
	for page := range m.Pages {
		for end := 1; end < len(page); end++ {
			if New().Load(page[:end], accept) == nil {
				t.Errorf("the first %d bytes were read as a page", end)
			}
		}
	}
}

func TestALoadedMapRefusesARowThatItHasAndStillTakesChanges(t *testing.T) {
	m := New()
	for i := range 20_000 {
		m.Put(fmt.Sprint("group\x00", i), "value")
	}
	loaded := reload(t, m)
	for page := range m.Pages {
		if loaded.Clone().Load(page, accept) == nil {
			t.Fatal("a page was loaded twice")
		}
	}
	for i := 0; i < 40_000; i += 3 {
		for _, each := range []*Map{m, loaded} {
			each.Put(fmt.Sprint("group\x00", i), "a longer value")
			each.Delete(fmt.Sprint("group\x00", i+1))
		}
	}
	if !maps.Equal(maps.Collect(loaded.All), maps.Collect(m.All)) || loaded.Sum() != m.Sum() || loaded.Len() != m.Len() {
		t.Error("the loaded map differs from its original after the same changes")
	}
}

func TestKeysWhosePositionsCollideCanFillSeveralLeaves(t *testing.T) {
	m, value := New(), strings.Repeat("v", leafBytes/4)
	rowOf := func(i int) row { return row{position: uint64(i % 3), key: fmt.Sprint(i), value: value} }
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(300) {
		m.change(rowOf(i), true)
	}
	for i := 0; i < 300; i += 2 {
		m.change(rowOf(i), false)
	}
	for i := range 300 {
		if _, _, found := m.leafFor(rowOf(i)).find(rowOf(i)); found != (i%2 == 1) {
			t.Errorf("row %d: found is %v", i, found)
		}
	}
	if rest := slices.Collect(m.from(1)); len(rest) != 100 || !slices.IsSortedFunc(rest, row.compare) {
		t.Errorf("there are %d rows from position 1, want 100 in order", len(rest))
	}
}
