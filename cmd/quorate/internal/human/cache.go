package human

import (
	"fmt"

	"github.com/quorate/quorate/api/wire"
)

// Percent rounds a part of 1 to a whole percentage.
func Percent(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }

// RightPredictions returns how often the cache prediction was right, or "" if none was made.
func RightPredictions(f wire.CacheFigures) string {
	if f.Predictions == 0 {
		return ""
	}
	return Percent(float64(f.RightPredictions) / float64(f.Predictions))
}
