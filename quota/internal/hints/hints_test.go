package hints

import "testing"

func TestAHolderEvictsOnlyItsOwnHints(t *testing.T) {
	table := NewHashed[string](100)
	put := func(holder string, from, until uint64) {
		for key := from; key < until; key++ {
			table.Put(Hint[uint64, string]{Key: key, At: int64(key), Value: holder, Holder: holder})
		}
	}
	put("honest", 0, 80)
	put("flood", 0, 10) // Writing another's rows does not make them its own.
	put("flood", 1000, 5000)
	put("late", 5000, 5010)

	for key, want := range map[uint64]string{0: "honest", 79: "honest", 4899: "", 4900: "flood", 5000: "late"} {
		if got := table.Get(key).Holder; got != want {
			t.Errorf("the holder of %d is %q, want %q", key, got, want)
		}
	}
}

func TestManyHoldersStayWithinTwiceOnesPart(t *testing.T) {
	table := NewHashed[bool](10)
	for key := range uint64(1000) {
		table.Put(Hint[uint64, bool]{Key: key, At: int64(key), Value: true, Holder: string(rune('a' + key%50))})
		if table.Len() > 20 || !table.Get(key).Value {
			t.Fatalf("after %d the table has %d rows, and the newest is there: %v", key, table.Len(), table.Get(key).Value)
		}
	}
}
