package main

import (
	"context"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
	"github.com/viccon/sturdyc"
)

// The caches here keep decoded values and hear no other node. Each is read by
// its plain lookup, which is cheaper than its read-through call, and holds
// pointers, so that a hit copies the value only once.

// copyOut gives the caller a value of its own, by code written for the type.
func (s *setup[K, V]) copyOut(dst, cached *V) {
	*dst = *cached
	if s.isolate != nil {
		s.isolate(dst)
	}
}

type otterCache[K comparable, V any] struct {
	setup[K, V]
	cache *otter.Cache[K, *V]
}

func openOtter[K comparable, V any](s setup[K, V]) (cache[K, V], error) {
	c, err := otter.New(&otter.Options[K, *V]{
		MaximumSize:      s.entries,
		InitialCapacity:  s.entries,
		ExpiryCalculator: otter.ExpiryWriting[K, *V](ttl),
	})
	if err != nil {
		return nil, err
	}
	return &otterCache[K, V]{s, c}, nil
}

func (c *otterCache[K, V]) Get(ctx context.Context, key K, dst *V) error {
	v, ok := c.cache.GetIfPresent(key)
	if !ok {
		loaded, err := c.load(ctx, key)
		if err != nil {
			return err
		}
		v = &loaded
		c.cache.Set(key, v)
	}
	c.copyOut(dst, v)
	return nil
}

func (c *otterCache[K, V]) Close() { c.cache.StopAllGoroutines() }

type sturdyCache[V any] struct {
	setup[string, V]
	cache *sturdyc.Client[*V]
}

func openSturdyc[V any](s setup[string, V]) (cache[string, V], error) {
	const shards, evictPercent = 256, 10
	// Its sweeper never exits, and would keep this cache alive through later turns.
	c := sturdyc.New[*V](s.entries, shards, ttl, evictPercent, sturdyc.WithNoContinuousEvictions())
	return &sturdyCache[V]{s, c}, nil
}

func (c *sturdyCache[V]) Get(ctx context.Context, key string, dst *V) error {
	v, ok := c.cache.Get(key)
	if !ok {
		loaded, err := c.load(ctx, key)
		if err != nil {
			return err
		}
		v = &loaded
		c.cache.Set(key, v)
	}
	c.copyOut(dst, v)
	return nil
}

func (c *sturdyCache[V]) Close() {}

type ristrettoCache[V any] struct {
	setup[string, V]
	cache *ristretto.Cache[string, *V]
}

func openRistretto[V any](s setup[string, V]) (cache[string, V], error) {
	c, err := ristretto.NewCache(&ristretto.Config[string, *V]{
		NumCounters:        10 * int64(s.entries),
		MaxCost:            int64(s.entries),
		BufferItems:        64,
		IgnoreInternalCost: true,
	})
	if err != nil {
		return nil, err
	}
	return &ristrettoCache[V]{s, c}, nil
}

func (c *ristrettoCache[V]) Get(ctx context.Context, key string, dst *V) error {
	v, ok := c.cache.Get(key)
	if !ok {
		loaded, err := c.load(ctx, key)
		if err != nil {
			return err
		}
		v = &loaded
		c.cache.SetWithTTL(key, v, 1, ttl)
		c.cache.Wait()
	}
	c.copyOut(dst, v)
	return nil
}

func (c *ristrettoCache[V]) Close() { c.cache.Close() }
