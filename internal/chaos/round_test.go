//go:build linux

package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

const places = 4

// A round is one run of a fleet on fresh servers.
type round struct {
	*testing.T
	*deployment
	dir    string
	world  *world
	seed   uint64
	places [places]*place
	began  instant

	mu        sync.Mutex
	processes []*process
	faults    []fault
}

// A place is where one node runs, and its successor after a SIGKILL.
type place struct {
	index   int
	proxies map[string]*redistest.Proxy // by the address of their server
	process *process
}

type process struct {
	place      int
	cmd        *exec.Cmd
	log        bytes.Buffer
	history    *history
	born, died instant
}

func newRound(t *testing.T, d *deployment, seed uint64) *round {
	r := &round{T: t, deployment: d, dir: t.TempDir(), seed: seed}
	r.world = mustShare[world](t, filepath.Join(r.dir, "world"))
	for i := range r.places {
		p := &place{index: i, proxies: make(map[string]*redistest.Proxy)}
		for _, server := range d.servers {
			p.proxies[server.Addr()] = redistest.NewProxy(t, server.Addr())
		}
		r.places[i] = p
		r.spawn(p)
	}
	for _, p := range r.places {
		for deadline := now() + 30*time.Second; !p.process.history.ready.Load(); time.Sleep(time.Millisecond) {
			if now() > deadline {
				t.Fatal("a node did not start")
			}
		}
	}
	r.began = now()
	return r
}

func mustShare[T any](t *testing.T, path string) *T {
	shared, unmap, err := share[T](path)
	if err != nil {
		panic(err) // may be off the test's goroutine
	}
	t.Cleanup(unmap)
	return shared
}

func (r *round) spawn(at *place) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := spec{
		World: filepath.Join(r.dir, "world"), History: filepath.Join(r.dir, fmt.Sprint("history", len(r.processes))),
		Seed: r.seed<<16 + uint64(len(r.processes)), Behind: r.durable, Addrs: r.addrs, MasterName: r.masterName, Detours: map[string]string{},
	}
	for addr, proxy := range at.proxies {
		s.Detours[addr] = proxy.Addr()
	}
	text, _ := json.Marshal(s) // strings and numbers
	p := &process{place: at.index, history: mustShare[history](r.T, s.History), born: now(), died: forever}
	p.cmd = exec.Command(os.Args[0])
	p.cmd.Env = append(os.Environ(), specVariable+"="+string(text))
	p.cmd.Stderr = &p.log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		panic(err)
	}
	r.Cleanup(p.kill)
	at.process, r.processes = p, append(r.processes, p)
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) } // finish reports an early exit

func (p *process) kill() {
	if p.cmd.ProcessState == nil {
		p.died = now()
		p.signal(syscall.SIGKILL)
		_ = p.cmd.Wait() // killed
	}
}

func (r *round) rng(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(r.seed, stream)) }

// finish stops the nodes and checks their histories.
func (r *round) finish() tally {
	r.world.stop.Store(true)
	for _, p := range r.places {
		p.process.died = now()
	}
	for _, p := range r.places {
		if err := p.process.cmd.Wait(); err != nil {
			r.Errorf("a node failed: %v", err)
		}
	}
	t := check(r)
	if r.Failed() {
		for _, f := range r.faults {
			r.Logf("%v to %v: %s at place %d", f.start-r.began, f.end-r.began, f.name, f.place)
		}
		for i, p := range r.processes {
			r.Logf("process %d at place %d logged:\n%.1500s", i, p.place, &p.log)
		}
	}
	return t
}
