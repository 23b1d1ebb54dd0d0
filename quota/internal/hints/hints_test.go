package hints

import (
	"slices"
	"testing"
)

func TestTheOldestMakesWayAndASnapshotKeepsIt(t *testing.T) {
	table := New[int](2)
	put := func(name string, at int64) { table.Put(Hint[Key, int]{Key: Key{Name: name}, At: at, Value: int(at)}) }
	expect := func(want ...int) {
		t.Helper()
		var got []int
		for _, name := range []string{"a", "b", "c"} {
			got = append(got, table.Get(Key{Name: name}).Value)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	put("a", 1)
	put("b", 2)
	put("a", 3)
	frozen := table.Freeze()
	put("c", 4)
	expect(3, 0, 4)
	table.Forget(3)
	expect(0, 0, 4)
	if oldest, _ := frozen.Min(); frozen.Len() != 2 || oldest.Key.Name != "b" {
		t.Errorf("the snapshot has %d hints, from %v", frozen.Len(), oldest)
	}
}
