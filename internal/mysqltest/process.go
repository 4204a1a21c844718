package mysqltest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// spawn runs program in dir and returns once it accepts connections.
func spawn(program, dir string, args []string) (*process, error) {
	log, err := os.Create(filepath.Join(dir, "mariadb.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.SysProcAttr = dieWithParent()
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

// awaitReady reads the log, since a stranger that took the port might answer on it.
func (p *process) awaitReady(logPath string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		alive := p.alive() // Asked first, so that a dead server's log is complete.
		log, err := os.ReadFile(logPath)
		switch {
		case err != nil:
			return err
		case !alive && bytes.Contains(log, []byte("Address already in use")):
			return errPortTaken
		case !alive:
			return fmt.Errorf("%v:\n%s", p.cmd.ProcessState, log)
		case bytes.Contains(log, []byte("ready for connections")):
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

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may be dead already.
	<-p.exited
}
