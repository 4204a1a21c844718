// Package testproc runs the servers of tests as child processes.
package testproc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"
)

const (
	// patience is long because it only ever delays a failure.
	patience = time.Minute

	// Ports come from below the range that kernels hand out by themselves, so
	// that no outgoing connection takes the port of a killed server.
	firstPort, lastPort = 20000, 32000
)

// Port returns a free loopback port, which no other test gets until cleanup,
// even in another process and while its server is dead. It returns 0 if it finds none.
func Port(tb interface{ Cleanup(func()) }) int {
	for range 100 {
		port, loopback := firstPort+rand.IntN(lastPort-firstPort), net.IPv4(127, 0, 0, 1)
		reservation, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
		if err != nil {
			continue
		}
		tb.Cleanup(func() { reservation.Close() })
		if l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port}); err == nil {
			l.Close()
			return port
		}
	}
	return 0
}

// A process is one run of a Server.
type process struct {
	*os.Process
	signal os.Signal // that stops it
	exited chan struct{}
}

// spawn runs cmd, and returns once its output matches ready.
func spawn(cmd *exec.Cmd, ready *regexp.Regexp, stop os.Signal) (*process, error) {
	log, err := os.Create(filepath.Join(cmd.Dir, "server.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, dieWithParent())
	p := &process{signal: stop, exited: make(chan struct{})}

	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so keep that thread
		// for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // being killed is its normal end
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	if output, err := p.await(log.Name(), ready); err != nil {
		p.stop()
		return nil, fmt.Errorf("%w:\n%s", err, bytes.TrimSpace(output))
	}
	return p, nil
}

func (p *process) await(logPath string, ready *regexp.Regexp) (output []byte, err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(3 * time.Millisecond) {
		alive := p.alive() // asked first, so that a dead server's log is complete
		if output, err = os.ReadFile(logPath); err != nil || alive && ready.Match(output) {
			return output, err
		} else if !alive {
			return output, errors.New("the server exited")
		}
	}
	return output, fmt.Errorf("not ready after %v", patience)
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop ends the process, if there is one, and waits until it is gone.
func (p *process) stop() {
	if p == nil {
		return
	}
	if p.signal == nil || p.Signal(p.signal) != nil {
		_ = p.Kill() // it may be dead already
	}
	<-p.exited
}
