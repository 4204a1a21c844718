package testproc

import (
	"os"
	"os/exec"
	"regexp"
	"sync"
)

// A Server is a program that tests kill and start again. It is safe for concurrent use.
type Server struct {
	// Command returns the command of one run, which must have a Dir.
	Command func() *exec.Cmd
	// Ready matches the output of a server that has started.
	Ready *regexp.Regexp
	// StopSignal is what Kill sends, if not SIGKILL.
	StopSignal os.Signal

	mu   sync.Mutex
	proc *process
}

// Start kills the server if it is alive, runs it and waits until it is ready.
func (s *Server) Start() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.stop()
	s.proc, err = spawn(s.Command(), s.Ready, s.StopSignal)
	return err
}

// Kill ends the server at once, and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.stop()
}

// Alive reports whether the server has started, and has yet to exit.
func (s *Server) Alive() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc != nil && s.proc.alive()
}

// Signal sends sig to the server.
func (s *Server) Signal(sig os.Signal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc == nil {
		return os.ErrProcessDone
	}
	return s.proc.Signal(sig)
}
