package tiered

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
)

const (
	// refreshPause separates two looks at a refresh that is another process's.
	refreshPause = 50 * time.Millisecond
	// The pause after a failed load doubles from the first to the last.
	firstBackoff = 250 * time.Millisecond
	lastBackoff  = 30 * time.Second
)

// A retry paces the attempts to replace one value.
type retry struct {
	notBefore atomic.Int64 // a clock.Instant; Never during a refresh
	failure   atomic.Pointer[failure]
}

type failure struct {
	cause   error
	backoff time.Duration
}

func (it *item[V]) retries() *retry {
	if it.retry.Load() == nil {
		it.retry.CompareAndSwap(nil, new(retry))
	}
	return it.retry.Load()
}

func (r *retry) ready(now clock.Instant) bool { return r == nil || int64(now) >= r.notBefore.Load() }

// begin reports whether the caller is the one to make the next attempt.
func (r *retry) begin(now clock.Instant) bool {
	at := r.notBefore.Load()
	return int64(now) >= at && r.notBefore.CompareAndSwap(at, int64(clock.Never))
}

func (r *retry) finish(err error) {
	pause := refreshPause
	if err != nil {
		pause = firstBackoff
		if last := r.failure.Load(); last != nil {
			pause = min(2*last.backoff, lastBackoff)
		}
		r.failure.Store(&failure{err, pause})
	}
	r.notBefore.Store(int64(clock.Now() + newJitter(usualJitter).shorten(pause)))
}

// refreshDue starts a refresh, or a check against Redis, of the answers that are
// due for one. Those it has no slot for are left to a later read.
func (r *read[K, V]) refreshDue(wants []want[K, V], load loader[K, V]) {
	if !load.exists() || len(r.refreshers) == cap(r.refreshers) {
		return
	}
	var due []*call[K, V]
	for i := range wants {
		if w := &wants[i]; w.answer != nil && r.isDue(&w.answer.Value) {
			c := newCall(w, nil, r.stamp)
			c.spare, c.refresh = w.answer, w.answer.Value.retries()
			due = append(due, c)
		}
	}
	if len(due) == 0 {
		return
	}

	if f := r.newFlight(load); f.merge {
		if r.merger.hasRoom(cap(r.refreshers)) {
			if due = slices.DeleteFunc(due, f.overtaken); len(due) > 0 {
				r.merger.add(f, due)
			}
		}
		return
	}

	perLoad := len(due)
	if load.many == nil {
		perLoad = 1
	}
	loads := make(chan []*call[K, V], len(due)/perLoad)
	for calls := range slices.Chunk(due, perLoad) {
		loads <- calls
	}
	close(loads)
	for n := len(loads); n > 0 && r.refreshers.tryTake(); n-- {
		f := r.newFlight(load)
		f.parent = nil // no loader waits for a refresh
		if !r.client.tasks.Go(func() { f.refresh(loads) }) {
			<-r.refreshers
		}
	}
}

func (f *flight[K, V]) refresh(loads <-chan []*call[K, V]) {
	f.onFinish = func() { <-f.refreshers }
	defer f.finish()
	for calls := range loads {
		if f.finished.Load() { // a loader has outlasted its timeout, and the slot is another's
			return
		}
		f.started = clock.Now()
		f.run(slices.DeleteFunc(calls, f.overtaken))
	}
}

// overtaken reports whether another read's refresh got to c's key first. If none
// did, none will until c is settled.
func (f *flight[K, V]) overtaken(c *call[K, V]) bool {
	e := f.lookup(c.key)
	return e != nil && f.started < e.Value.dueAt || !c.refresh.begin(f.started)
}

func (r *read[K, V]) isDue(it *item[V]) bool {
	at := it.dueAt
	if r.link == invalidate.Offline {
		at = it.reloadAt()
	}
	return r.start >= at && it.retry.Load().ready(r.start)
}

// reloadAt is when an item that Redis cannot vouch for is loaded again.
func (it *item[V]) reloadAt() clock.Instant { return min(it.localUntil, it.refreshAt) }

// appendAlone adds to calls one that Redis cannot help with, unless it is a
// refresh that was only to check against Redis and can wait.
func (f *flight[K, V]) appendAlone(calls []*call[K, V], c *call[K, V]) []*call[K, V] {
	if c.refresh != nil && clock.Now() < c.spare.Value.reloadAt() {
		f.postpone(c)
		return calls
	}
	return append(calls, c)
}

// postpone ends a refresh that has nothing to do yet.
func (f *flight[K, V]) postpone(c *call[K, V]) { f.settle(c, c.spare, nil) }
