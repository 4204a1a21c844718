package pgtest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// patience is long because it only ever delays a failure.
const patience = time.Minute

var errPortTaken = errors.New("port is taken")

// A process is one run of a server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// spawn runs a server and returns once it accepts connections.
func spawn(cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(filepath.Join(cmd.Dir, "postgres.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	p := &process{cmd: cmd, exited: make(chan struct{})}

	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so keep that thread
		// for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // Being killed is its normal end.
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	if err := p.awaitReady(log.Name()); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// awaitReady reads the log, because a stranger that took the port might answer
// a connection.
func (p *process) awaitReady(logPath string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		alive := p.alive() // Asked first, so that a dead server's log is complete.
		log, err := os.ReadFile(logPath)
		switch {
		case err != nil:
			return err
		case !alive && bytes.Contains(log, []byte("could not bind")):
			return errPortTaken
		case !alive:
			return fmt.Errorf("%v:\n%s", p.cmd.ProcessState, log)
		case bytes.Contains(log, []byte("ready to accept connections")):
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("not ready after %v:\n%s", patience, log)
		}
	}
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill asks for an immediate shutdown. To the data that is a crash, but unlike
// SIGKILL it leaves no backends and no shared memory behind.
func (p *process) kill() {
	if p.cmd.Process.Signal(syscall.SIGQUIT) != nil {
		_ = p.cmd.Process.Kill() // It is dead already, or the system has no such signal.
	}
	<-p.exited
}
