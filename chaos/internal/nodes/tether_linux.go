package nodes

import "syscall"

// tethered keeps Ctrl-C from reaching a child before we do, and has the kernel kill the child
// even if we are killed ourselves.
func tethered() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
