package keyshare

import (
	"slices"
	"testing"
)

func fill(t *Tally, key string, size int) int {
	for t.Fits(key, 1, size) {
		t.Add(key, 1)
	}
	return t.Of(key)
}

func TestEachKeyGetsNineTenthsOfWhatIsLeft(t *testing.T) {
	bySize := map[int][]int{10_000: {9000, 900, 90}, 5: {4, 1, 0}, 2: {1, 1, 0}, 1: {1, 0, 0}, 0: {0, 0, 0}}
	for size, want := range bySize {
		var table Tally
		got := []int{fill(&table, "a", size), fill(&table, "b", size), fill(&table, "c", size)}
		if !slices.Equal(got, want) {
			t.Errorf("of %d, three keys got %v, want %v", size, got, want)
		}
	}
}

func TestTheEmptyKeyMayFillTheTable(t *testing.T) {
	var table Tally
	if got := fill(&table, "", 1000); got != 1000 {
		t.Errorf("it got %d of 1000", got)
	}
}

func TestAKeyEvictsItsOwnRowsBeforeTheTableIsFull(t *testing.T) {
	var table Tally
	for _, key := range []string{"a", "b", "c"} {
		for !table.IsFull(key, 1000) {
			table.Add(key, 1)
		}
	}
	if got, want := []int{table.Of("a"), table.Of("b"), table.Of("c")}, []int{1000, 900, 90}; !slices.Equal(got, want) {
		t.Errorf("three keys got %v rows, want %v", got, want)
	}
}
