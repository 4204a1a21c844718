//go:build linux

package chaos

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// A change is a commit to the origin, and what was made of it.
type change struct {
	keys, versions []uint32
	start          instant
}

func (w worker) commit(keys ...uint32) change {
	c := change{keys, make([]uint32, len(keys)), now()}
	for i, key := range keys {
		w.changedAt[key].Store(int64(c.start))
		c.versions[i] = w.versions[key].Add(1)
	}
	return c
}

func (w worker) note(k kind, c change) {
	for i, key := range c.keys {
		w.history.add(k, func(e *event) { e.key, e.version, e.start, e.end = key, c.versions[i], c.start, now() })
	}
}

// noteOutcome records what a call promised about a change. After any other
// error, such as a Redis out of memory, it promised nothing.
func (w worker) noteOutcome(c change, err error) {
	switch {
	case err == nil:
		w.note(invalidated, c)
	case errors.Is(err, tiered.ErrDeferred):
		w.note(deferred, c)
	default:
		w.note(attempted, c)
	}
}

// write changes the origin, and tells the cache in one of the ways there are.
func (w worker) write(ctx context.Context) {
	keys, cache := w.pick(1 + w.rng.IntN(3))
	key, chance := keys[0], w.rng.IntN(100)
	switch which := key % caches; {
	case which == written:
		w.writeValue(ctx, key)
	case chance < 15:
		var c change
		if err := w.client.Update(ctx, func(context.Context) error {
			c = w.commit(keys...)
			w.note(committed, c)
			time.Sleep(5 * time.Millisecond) // for a SIGKILL to find
			return nil
		}, cache.Ref(keys...)); err != nil {
			log.Fatal(err)
		}
		w.note(deferred, c) // Update does not say whether it was
	case chance < 30:
		c := w.commit(key)
		w.noteOutcome(c, cache.Refresh(ctx, key))
	case chance < 50 && which == featured:
		c := w.commit(key, (key+tags*caches)%keyCount)
		w.noteOutcome(c, w.client.Invalidate(ctx, tiered.Tag(tagOf(key))))
	case chance == 50 && which != lasting:
		c := w.commit(keys...)
		w.noteOutcome(c, cache.Clear(ctx))
	default:
		c := w.commit(keys...)
		w.noteOutcome(c, cache.Invalidate(ctx, keys...))
	}
}

// writeValue gives the cache a value. Versions follow the order of commits, so
// the value names a ticket, which gets its version when it is committed.
func (w worker) writeValue(ctx context.Context, key uint32) {
	ticket := w.nextTicket.Add(1) % uint32(len(w.tickets))
	value, c := row{Key: key, Ticket: ticket, Echo: []uint32{key, 0}}, change{keys: []uint32{key}, start: now()}
	cache := w.caches[written]

	if key%(2*caches) == written && !w.behind { // Writes may race
		err := cache.Write(ctx, key, value)
		c.versions = []uint32{w.tickets[ticket].Load()}
		w.noteOutcome(c, err)
		return
	}
	// Sets and queued writes are in the order in which they reach Redis.
	if !w.busy[key].CompareAndSwap(false, true) {
		return
	}
	defer w.busy[key].Store(false)
	c.versions = []uint32{w.issue(key, ticket)}
	if !w.behind {
		w.noteOutcome(c, cache.Set(ctx, key, value))
	} else if err := cache.Write(ctx, key, value); err == nil || errors.Is(err, tiered.ErrDeferred) {
		w.noteOutcome(c, err)
	} else {
		time.Sleep(redisTimeout) // until it can no longer reach the queue
	}
}

// issue gives a ticket the key's next version that is not an absence.
func (n *node) issue(key, ticket uint32) uint32 {
	for {
		old := n.versions[key].Load()
		version := old + 1
		if missing(version) {
			version++
		}
		if n.tickets[ticket].Store(version); n.versions[key].CompareAndSwap(old, version) {
			return version
		}
	}
}

func (n *node) store(ctx context.Context, values map[uint32]row) error {
	time.Sleep(time.Millisecond)
	for key, value := range values {
		if !n.behind {
			n.issue(key, value.Ticket)
		} else if ctx.Err() == nil {
			n.stored[key].Store(n.tickets[value.Ticket].Load())
		} else {
			return ctx.Err()
		}
	}
	return nil
}

func (w worker) preload(ctx context.Context) {
	keys, cache := w.pick(50)
	_ = cache.Preload(ctx, slices.Values(keys)) // the reads show what it left
}
