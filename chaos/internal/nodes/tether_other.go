//go:build !linux

package nodes

import "syscall"

// tethered leaves a child in our process group, so that the terminal's signals end it with us.
func tethered() *syscall.SysProcAttr { return nil }
