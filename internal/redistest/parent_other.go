//go:build !linux

package redistest

import "syscall"

// dieWithParent does nothing here: only cleanup stops a server.
func dieWithParent() *syscall.SysProcAttr { return nil }
