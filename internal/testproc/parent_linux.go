package testproc

import "syscall"

// dieWithParent stops a server whose test crashed or timed out before cleanup.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
