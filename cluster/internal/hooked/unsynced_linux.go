//go:build chaos

package hooked

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasUnsyncedPages asks the kernel. One older than 6.5 cannot tell, and the node is then trusted.
func hasUnsyncedPages(file *os.File) bool {
	var stat unix.Cachestat_t
	err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &stat, 0)
	return err == nil && stat.Dirty+stat.Writeback > 0
}
