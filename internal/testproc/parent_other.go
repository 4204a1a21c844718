//go:build !linux

package testproc

import "syscall"

// dieWithParent does nothing here: only cleanup stops a server.
func dieWithParent() *syscall.SysProcAttr { return nil }
