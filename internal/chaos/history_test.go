//go:build linux

package chaos

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An instant is a reading of the machine's monotonic clock, which all the processes share.
type instant = time.Duration

func now() instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return instant(ts.Nano())
}

type kind uint32

const (
	_ kind = iota // unwritten: its process was killed first

	readValue
	readMissing
	readFailed
	invalidated // the call returned nil
	deferred
	attempted // the call failed, and promises nothing
	committed // inside an Update
	synced
	loaded

	unscheduled // the process did not run
	hiccup      // Redis was slow to answer it, or failed to
	outage      // the process logged that Redis is down
	recovered   // and that it is back
	corruption  // a value was not what the loader made
)

// An event is one line of a process's history.
type event struct {
	kind       atomic.Uint32 // written last
	key        uint32
	version    uint32
	newest     uint32 // the origin's version when a read ended
	start, end instant
	loadedAt   instant
}

// A world is the memory that the processes of one round share. It outlives a
// SIGKILL, so no event is lost with its process.
type world struct {
	stop atomic.Bool

	// The origin.
	versions  [keyCount]atomic.Uint32
	changedAt [keyCount]atomic.Int64
	stored    [keyCount]atomic.Uint32 // under write-behind, versions is what was written

	// See writeValue.
	tickets    [1 << 20]atomic.Uint32
	nextTicket atomic.Uint32
	busy       [keyCount]atomic.Bool
}

// A history is the events of one process.
type history struct {
	ready  atomic.Bool
	count  atomic.Uint32
	events [8 << 20]event
}

func (h *history) add(k kind, fill func(*event)) {
	if i := h.count.Add(1) - 1; int(i) < len(h.events) {
		fill(&h.events[i])
		h.events[i].kind.Store(uint32(k))
	}
}

func (h *history) span(k kind, start instant) {
	h.add(k, func(e *event) { e.start, e.end = start, now() })
}

// each calls f for the events of the given kinds.
func (h *history) each(f func(kind, *event), kinds ...kind) {
	var wanted uint32
	for _, k := range kinds {
		wanted |= 1 << k
	}
	for i := range min(int(h.count.Load()), len(h.events)) {
		if k := h.events[i].kind.Load(); wanted&(1<<k) != 0 {
			f(kind(k), &h.events[i])
		}
	}
}

// share maps a sparse file as a T.
func share[T any](path string) (shared *T, unmap func(), err error) {
	size := int(unsafe.Sizeof(*shared))
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, err
	}
	return (*T)(unsafe.Pointer(&memory[0])), func() { _ = unix.Munmap(memory) }, nil
}
