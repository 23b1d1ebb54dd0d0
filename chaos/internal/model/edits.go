package model

import "github.com/quorate/quorate/chaos/internal/history"

// EditsLane spends one budget that keeps being renamed, moved, dropped and rolled back. The names of its pools
// and targets begin with the lane's, and all its calls belong to whichever of those pools limits money.
const EditsLane = "edits"

// EditsPrice is that of every target of EditsLane.
var EditsPrice = Price{Input: 1, Output: 2}

// CostInEditsLane returns what a reserve of that lane holds, in nano-dollars. Its settle charges the same.
func CostInEditsLane(reserve history.Request) int64 {
	return EditsPrice.of(reserve.Input, reserve.Output)
}
