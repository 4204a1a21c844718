package tiered

import (
	"context"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
)

// MaxBatch is the greatest number of keys in one call of [Cache.GetMany].
const MaxBatch = 100_000

// Get returns the value of key from memory, from Redis or from the loader. It
// returns ErrNotFound if the origin has none.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if it := c.hit(key, clock.Now()); it != nil {
		if c.counters.countHit() {
			c.sample(ctx, key)
		}
		if !it.missing && !c.copies { // spares the commonest hit a call, and a copy of V
			return it.value, nil
		}
		return c.result(it)
	}
	return c.readOne(ctx, key, c.loaderFor(1))
}

// GetOrLoad is Get with the loader given at the call. The loader is not kept
// for later calls, but if the value is due for a refresh, it runs in the
// background and may outlast this one.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if it := c.hit(key, clock.Now()); it != nil {
		if c.counters.countHit() {
			c.sample(ctx, key)
		}
		return c.result(it)
	}
	var l loader[K, V]
	if load != nil {
		l.one = func(ctx context.Context, _ K) (V, error) { return load(ctx) }
	}
	return c.readOne(ctx, key, l)
}

// GetMany returns the values of the keys that exist, with one round trip to
// Redis and one call of LoadMany. With an error, it still returns those it has.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	if len(keys) > MaxBatch {
		return nil, c.errorf("a batch of %d keys is over the limit of %d", len(keys), MaxBatch)
	}
	if c.client.tasks.Stopped() {
		return nil, ErrClosed
	}
	found := make(map[K]V, len(keys))
	var wants []want[K, V]
	now := clock.Now()
	for i, key := range keys {
		it := c.hit(key, now)
		if it == nil {
			wants = append(slices.Grow(wants, len(keys)-i), want[K, V]{key: key})
			continue
		}
		if c.counters.countHit() {
			c.sample(ctx, key)
		}
		if !it.missing {
			found[key], _ = c.result(it)
		}
	}
	if len(wants) == 0 {
		return found, nil
	}

	c.read(ctx, wants, c.loaderFor(MaxBatch))
	var err error
	for i := range wants {
		switch w := &wants[i]; {
		case w.err != nil && err == nil:
			err = w.err
		case w.err == nil && !w.answer.Value.missing:
			found[w.key], _ = c.result(&w.answer.Value)
		}
	}
	return found, err
}

// Peek returns the value of key if memory or Redis has one. It never loads. If
// it needs Redis and gets no answer, that is an error, not a miss.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (value V, ok bool, err error) {
	it := c.hit(key, clock.Now())
	if it != nil {
		if c.counters.countHit() {
			c.sample(ctx, key)
		}
	} else if it, err = c.peek(ctx, key, false); it == nil {
		return value, false, err
	}
	value, err = c.result(it)
	return value, err == nil, nil
}

// hit is the fast path: it returns key's item if there is nothing to do but use it.
func (c *Cache[K, V]) hit(key K, now clock.Instant) *item[V] {
	if !c.stream.Trusts(now) {
		return nil
	}
	e := c.local.Get(key)
	if e == nil || now >= e.Value.dueAt || e.Suspect() || e.Value.tags != "" && c.client.tags.since(e.Value.tags, e.Stamp()) {
		return nil
	}
	return &e.Value
}

// result returns what a caller gets for an item.
func (c *Cache[K, V]) result(it *item[V]) (V, error) {
	switch {
	case it.missing:
		return it.value, c.notFound
	case c.copies:
		return c.values.Copy(&it.value), nil
	}
	return it.value, nil
}
