package top

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

const (
	minBar, maxBar = 5, 30
	tight, full    = 0.75, 0.9
)

// bar takes a fifth of the screen's width.
func bar(fill float64, width int) span {
	size := min(max(width/5, minBar), maxBar)
	filled := min(max(int(math.Round(fill*float64(size))), 0), size)
	shade := good
	if fill >= full {
		shade = bad
	} else if fill >= tight {
		shade = warning
	}
	return shade.of(strings.Repeat("█", filled) + strings.Repeat("·", size-filled))
}

// compact keeps a count within six columns: "9,999", "12.3k", "4.5M".
func compact(n int64) string {
	if n < 10_000 {
		return human.Count(n)
	}
	size, units := float64(n)/1000, "kMBTPE"
	for size >= 999.95 {
		size, units = size/1000, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + units[:1]
}

func unlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return compact(n)
}

// money rounds to the cent, but never makes something look like nothing.
func money(amount wire.USD) string {
	const cent = wire.Dollar / 100
	if amount > 0 && amount < cent/2 {
		return "<$0.01"
	}
	return human.Dollars((amount + cent/2) / cent * cent)
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
