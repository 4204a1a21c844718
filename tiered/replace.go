package tiered

import (
	"cmp"
	"context"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

// Set replaces the cached value of key in every process, with no miss in between.
// It does not write to the origin. Of two Sets at once either may win, so where
// writers race, use Refresh or Write.
//
// With ErrDeferred, the key is invalidated instead.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	c.catchUp(ctx) // or a Clear that has completed, unheard, would void the value
	name, sealed, err := c.prepare(key, &value)
	if err != nil {
		return err
	}
	_, err = c.replace(ctx, name, true, func() (loaded[K, V], error) { return sealed, nil })
	return err
}

// Refresh loads key from the origin and replaces its cached value in every
// process, with no miss in between. Call it after the database commit.
//
// If the load fails, or with ErrDeferred, the key is invalidated instead.
func (c *Cache[K, V]) Refresh(ctx context.Context, key K) error {
	wants := []want[K, V]{{key: key}}
	r := c.begin(ctx, wants)
	w, load := &wants[0], c.loaderFor(1)
	if err := cmp.Or(w.err, c.checkLoader(load)); err != nil {
		return err
	}
	_, err := c.replace(ctx, w.name, true, func() (loaded[K, V], error) {
		c.lag.note(w.name)
		if r.loadAlone(w, load); w.err != nil { // the lease is replace's
			return loaded[K, V]{}, w.err
		}
		return loaded[K, V]{entry: w.answer, sealed: w.call.sealed}, nil
	})
	return err
}

// Write stores value in the origin through [Config.Store], and replaces the
// cached value as Set does. However Writes race, cache and origin then agree.
// With [Config.WriteBehind], it queues the write instead of waiting for Store.
//
// ErrDeferred means that the write was made, but other processes may not know yet.
func (c *Cache[K, V]) Write(ctx context.Context, key K, value V) error {
	if c.cfg.Store == nil {
		return c.errorf("Write needs the setting Store")
	}
	name, sealed, err := c.prepare(key, &value)
	if err != nil {
		return err
	}
	store := func() error { return c.cfg.Store(ctx, map[K]V{key: value}) }
	if c.behind != nil {
		data, err := c.behind.encode(&key, &value)
		if err != nil {
			return c.errorf("queueing a write: %w", err)
		}
		store = func() error { return c.behind.queue.Add(ctx, name, data) }
	}

	finish, delivered := c.stream.Intend(ctx, []invalidate.Target{keyTarget(name)}), false
	defer func() { finish(delivered) }()
	// A rival's write may have reached the origin before ours, so it cannot stand for ours.
	delivered, err = c.replace(ctx, name, false, func() (loaded[K, V], error) {
		if err := ctx.Err(); err != nil {
			return sealed, err
		}
		if err := store(); err != nil {
			return sealed, c.errorf("writing: %w", err)
		}
		return sealed, nil
	})
	return err
}

// prepare checks a key and makes the record of a value given by the caller.
func (c *Cache[K, V]) prepare(key K, value *V) (name string, out loaded[K, V], err error) {
	if c.client.tasks.Stopped() {
		return "", out, ErrClosed
	}
	if name, err = c.validName(key); err != nil {
		return "", out, err
	}
	view := c.stream.View()
	out = c.seal(key, name, value, terms{epoch: view.Epoch, seq: view.Seq(), born: clock.Now(), until: clock.Never})
	return name, out, out.err
}

// replace seizes the lease on a key, which voids any load under way, and stores
// what produce returns. Whatever goes wrong, a panic included, it invalidates
// the key instead. With yield, a rival that seized the lease later may do the storing.
func (c *Cache[K, V]) replace(ctx context.Context, name string, yield bool, produce func() (loaded[K, V], error)) (delivered bool, err error) {
	target := keyTarget(name)
	var unstored error
	defer func() {
		undelivered := c.client.invalidate(context.WithoutCancel(ctx), []invalidate.Target{target})
		delivered, err = undelivered == nil, cmp.Or(err, undelivered)
		if err == nil && yield && unstored != nil {
			err = c.errorf("the key was invalidated, but its value not stored: %w", unstored)
		}
	}()

	lease := c.store.NewLease(c.stream.View().Seq())
	seized := c.store.Do(ctx, l2.Seize(name, lease))
	if seized.Err == nil {
		defer c.store.Keep(name, lease)()
	}
	out, err := produce()
	if unstored = seized.Err; err != nil || unstored != nil || out.sealed == nil {
		return false, err
	}
	fill := c.store.Do(ctx, l2.Fill(name, lease, out.sealed, c.keepFor(&out.entry.Value, clock.Now())))
	if unstored = fill.Err; fill.Done || fill.Err == nil && yield && c.superseded(ctx, name, seized.Stored) {
		target.Kind = invalidate.Replaced
	}
	return false, nil
}

// superseded waits for the rival who took our lease, and reports whether the
// record that we found is gone. What took its place was made after we began.
func (c *Cache[K, V]) superseded(ctx context.Context, name, found string) bool {
	ctx, cancel := context.WithTimeout(ctx, l2.LeaseLife)
	defer cancel()
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, leasePoll/4) {
		reply := c.store.Do(ctx, l2.Get(name, int(c.storedSize.Load())))
		env := l2.Parse(name, reply.Stored)
		if reply.Err != nil || !env.Holds(found) || !c.store.Live(env.Lease) {
			return reply.Err == nil && !env.Holds(found)
		}
		time.Sleep(pause)
	}
}
