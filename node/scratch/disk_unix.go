//go:build linux || darwin

package scratch

import (
	"math"
	"syscall"
)

// freeBytes returns the free space on a folder's disk, or the largest number if that is unknown.
func freeBytes(dir string) uint64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return math.MaxUint64
	}
	return disk.Bavail * uint64(disk.Bsize)
}
