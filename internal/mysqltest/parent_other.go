//go:build !linux

package mysqltest

import "syscall"

// dieWithParent does nothing here: only cleanup stops a server.
func dieWithParent() *syscall.SysProcAttr { return nil }
