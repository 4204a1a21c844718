//go:build unix

package redistest

import "syscall"

func (s *Server) pause() error  { return s.proc.Signal(syscall.SIGSTOP) }
func (s *Server) resume() error { return s.proc.Signal(syscall.SIGCONT) }
