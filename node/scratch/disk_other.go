//go:build !linux && !darwin

package scratch

import "math"

// freeBytes assumes, for lack of a portable measure, that a disk has room.
func freeBytes(string) uint64 { return math.MaxUint64 }
