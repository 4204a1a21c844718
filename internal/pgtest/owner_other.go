//go:build !linux

package pgtest

import "syscall"

// runAsOwner does nothing here: the server runs as the caller, and only cleanup stops it.
func runAsOwner(...string) (*syscall.SysProcAttr, error) { return nil, nil }
