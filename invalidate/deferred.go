package invalidate

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/l2"
)

// The pause between failed deliveries doubles, but stays short: other processes
// serve old values until one succeeds.
const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = 400 * time.Millisecond
)

// deferred holds the invalidations that Redis has not acknowledged.
type deferred struct {
	count   atomic.Int64 // lets reads skip the lock
	backoff time.Duration

	delivering sync.Mutex
	mu         sync.RWMutex
	// A target deferred again while it is being sent must be sent again, so the
	// two are kept apart.
	waiting, sending backlog
}

// Deferred returns the number of targets yet to be delivered.
func (s *Stream) Deferred() int { return int(s.deferred.count.Load()) }

// Undelivered reports whether Redis may still hold a value for key that this
// process has invalidated. Reads of it must then leave Redis alone. Ask after
// taking the read's stamp, which a target deferred later will outdate.
func (s *Stream) Undelivered(cache, key string) bool { return s.deferred.has(cache, key) }

func (d *deferred) hasTag(tags Tags) bool {
	return tags.Any(func(tag Tags) bool { return d.has(tagGroup, string(tag)) })
}

func (d *deferred) has(cache, key string) bool {
	if d.count.Load() == 0 {
		return false
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.waiting.hasKey(cache, key) || d.sending.hasKey(cache, key)
}

func (d *deferred) add(store *l2.Store, targets []Target) {
	if len(targets) > 0 {
		d.update(func() { d.waiting.add(store, targets) })
	}
}

func (d *deferred) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.count.Store(int64(d.waiting.count + d.sending.count))
}

// postpone invalidates the targets here at once, and elsewhere in the background.
func (s *Stream) postpone(targets []Target) {
	s.deferred.add(s.store, targets)
	s.drop(targets)
	s.deliveries.request()
}

func (s *Stream) deliverAndPause(ctx context.Context) (time.Duration, error) {
	d := &s.deferred
	err := s.deliver(ctx)
	if err == nil {
		d.backoff = 0
		return 0, nil
	}
	d.backoff = min(max(2*d.backoff, firstBackoff), maxBackoff)
	return d.backoff/2 + rand.N(d.backoff/2), err
}

// deliver makes one attempt to send everything deferred.
func (s *Stream) deliver(ctx context.Context) error {
	d := &s.deferred
	d.delivering.Lock()
	defer d.delivering.Unlock()
	if d.count.Load() == 0 {
		return nil
	}
	if _, err := s.store.ShardFor(s.store.MetaKey); err != nil {
		return err
	}

	d.update(func() { d.sending, d.waiting = d.waiting, backlog{} })
	targets := d.sending.appendTo(nil)
	s.journal.add(s.store, targets)
	failed, err := s.send(ctx, targets, false)
	d.update(func() {
		d.waiting.add(s.store, failed)
		d.sending = backlog{}
	})
	return err
}
