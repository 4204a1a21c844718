package redistest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

const (
	envServer  = "TIERCACHE_REDIS_SERVER"
	envRequire = "TIERCACHE_REQUIRE_SERVERS"
)

var (
	errPortTaken = errors.New("port is taken")

	// Readiness is read from the log, not by PING, which a stranger that
	// took the port might answer.
	readyLine = regexp.MustCompile(`Ready to accept connections|\+monitor `)
)

// findProgram returns the server's absolute path, or ends the test.
func findProgram(tb TB) string {
	tb.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(envServer), "redis-server"))
	if err != nil {
		if os.Getenv(envRequire) == "1" {
			tb.Fatalf("redistest: %s=1, but there is no Redis server: %v", envRequire, err)
		}
		tb.Skipf("redistest: install redis-server or set %s: %v", envServer, err)
	}
	path, err = filepath.Abs(path)
	must(tb, "find the server", err)
	return path
}

// A process is one run of a server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// spawn runs program in dir and returns once it accepts connections.
func spawn(program, dir string, args []string) (*process, error) {
	log, err := os.Create(filepath.Join(dir, "redis.log"))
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

func (p *process) awaitReady(logPath string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		alive := p.alive() // Asked first, so that a dead server's log is complete.
		log, err := os.ReadFile(logPath)
		switch {
		case err != nil:
			return err
		case !alive && strings.Contains(string(log), "Address already in use"):
			return errPortTaken
		case !alive:
			return fmt.Errorf("%v:\n%s", p.cmd.ProcessState, log)
		case readyLine.Match(log):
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
