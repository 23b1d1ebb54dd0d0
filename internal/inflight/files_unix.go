//go:build unix

package inflight

import "syscall"

// openFileLimit returns how many files the process may have open, as far as it has any use for them.
func openFileLimit() int {
	const most = 1 << 17
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return most
	}
	return int(min(limit.Cur, most))
}
