package tiered

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// maxOverlap bounds the calls of one key that run at once. A call that was
// overtaken by an invalidation must not hold up the next, but a key invalidated
// all the time must not take every load slot either.
const maxOverlap = 4

// A call is the fetching of one key, shared by the reads that wait for it. It is
// singleflight by key, where a batch can lead some keys and follow others.
type call[K comparable, V any] struct {
	key   K
	name  string
	stamp l1.Stamp

	waiters atomic.Int32
	flight  atomic.Pointer[flight[K, V]]
	loading atomic.Bool // its loader has been called
	letDown atomic.Bool // a holder of the lease that it waited for had nothing to store
	revoked atomic.Bool // its key was invalidated since its last claim

	// For its flight alone.
	spare   *entry[K, V]
	refresh *retry // set for a background refresh, which nobody waits for
	seen    l2.Sighting
	lease   l2.Lease // held
	alone   bool     // it loads without a lease, and stores nothing in Redis
	waited  bool     // for another's lease
	losses  int      // of loads that it waited for, to invalidations

	done   chan struct{} // closed once result or err is set
	result *entry[K, V]
	found  bool   // it had its result with no load and no wait for one
	sealed []byte // its envelope, if it was loaded here
	err    error
}

func newCall[K comparable, V any](w *want[K, V], f *flight[K, V], stamp l1.Stamp) *call[K, V] {
	c := &call[K, V]{
		key: w.key, name: w.name, stamp: stamp,
		spare: w.spare, seen: w.seen, alone: w.noRedis != nil,
		done: make(chan struct{}),
	}
	c.flight.Store(f)
	return c
}

func (c *call[K, V]) settled() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// calls are a cache's unsettled calls, by the name of their key.
type calls[K comparable, V any] struct {
	mu    sync.Mutex
	lines map[string]*line[K, V]
}

type line[K comparable, V any] struct {
	running []*call[K, V] // oldest first
	next    *call[K, V]   // starts when one of them is settled
	room    [maxOverlap]*call[K, V]
}

// join gives each want a call, and starts those that are new. With share, a
// want takes a call under way, if that is as good as a hit would be.
func (r *read[K, V]) join(wants []*want[K, V], load loader[K, V], share bool) {
	var (
		f   *flight[K, V]
		led []*call[K, V]
	)
	r.calls.mu.Lock()
	for _, w := range wants {
		l := r.calls.lines[w.name]
		if l == nil {
			l = new(line[K, V])
			l.running, r.calls.lines[w.name] = l.room[:0], l
		}
		newest := len(l.running) - 1
		w.leads = false
		switch {
		case l.next != nil: // it has yet to begin, so nothing it learns predates this read
			w.call, w.leads = l.next, !share
			if !r.coherent() {
				next := l.next.flight.Load()
				l.next.alone, next.reuse, next.merge = true, false, false
			}
		case newest >= 0 && f != nil && l.running[newest].flight.Load() == f: // a key given twice
			w.call, w.leads = l.running[newest], true
		case newest >= 0 && share && r.local.Unchanged(w.name, l.running[newest].stamp):
			w.call = l.running[newest]
		case len(l.running) == maxOverlap:
			l.next = newCall(w, r.newFlight(load), 0)
			w.call, w.leads = l.next, true
		default:
			if f == nil || load.many == nil {
				f = r.newFlight(load)
			}
			w.call, w.leads = newCall(w, f, l1.Now()), true
			l.running, led = append(l.running, w.call), append(led, w.call)
		}
		w.call.waiters.Add(1)
		lend(r.nested.within(r.gate), w.call)
	}
	r.calls.mu.Unlock()
	launch(led)
}

// launch starts the flights of new calls.
func launch[K comparable, V any](calls []*call[K, V]) {
	for len(calls) > 0 {
		f, n := calls[0].flight.Load(), 1
		for n < len(calls) && calls[n].flight.Load() == f {
			n++
		}
		if f.merge && n == 1 {
			f.merger.add(f, calls[:1])
		} else {
			f.start(calls[:n:n])
		}
		calls = calls[n:]
	}
}

// leave takes c out of its line, so that no read can join it any more. With
// ifUnwanted, it does so only if no read waits for c, and reports whether it did.
func (t *calls[K, V]) leave(c *call[K, V], ifUnwanted bool) bool {
	t.mu.Lock()
	if ifUnwanted && c.waiters.Load() > 0 {
		t.mu.Unlock()
		return false
	}
	var next *call[K, V]
	if l := t.lines[c.name]; l != nil {
		l.running = slices.DeleteFunc(l.running, func(other *call[K, V]) bool { return other == c })
		if l.next != nil && len(l.running) < maxOverlap {
			next, l.next = l.next, nil
			next.stamp = l1.Now()
			l.running = append(l.running, next)
		}
		if len(l.running) == 0 {
			delete(t.lines, c.name)
		}
	}
	t.mu.Unlock()
	if next != nil {
		launch([]*call[K, V]{next})
	}
	return true
}

func (t *calls[K, V]) has(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines[name] != nil
}

// delays reports whether a read of name could end up waiting for a call begun before then.
func (t *calls[K, V]) delays(name string, then clock.Instant) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[name]
	return l != nil && (len(l.running) == maxOverlap || l.running[len(l.running)-1].flight.Load().started < then)
}

// An ending is how a lease ended.
type ending int

const (
	released ending = iota
	failed
	revoked
)

// wake tells the calls of a key that the lease they may be waiting for has ended.
func (t *calls[K, V]) wake(name string, how ending) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.lines[name]; l != nil {
		for _, c := range l.running {
			if how == failed {
				c.letDown.Store(true)
			} else if how == revoked {
				c.revoked.Store(true)
			}
			tasks.Signal(c.flight.Load().openInbox().woken)
		}
	}
}
