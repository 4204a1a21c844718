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
func (s *setup[V]) copyOut(dst, cached *V) {
	*dst = *cached
	if s.isolate != nil {
		s.isolate(dst)
	}
}

type otterCache[V any] struct {
	setup[V]
	cache *otter.Cache[string, *V]
}

func openOtter[V any](s setup[V]) (cache[V], error) {
	c, err := otter.New(&otter.Options[string, *V]{
		MaximumSize:      localEntries,
		InitialCapacity:  localEntries,
		ExpiryCalculator: otter.ExpiryWriting[string, *V](ttl),
	})
	if err != nil {
		return nil, err
	}
	return &otterCache[V]{s, c}, nil
}

func (c *otterCache[V]) Get(ctx context.Context, key string, dst *V) error {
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

func (c *otterCache[V]) Close() { c.cache.StopAllGoroutines() }

type sturdyCache[V any] struct {
	setup[V]
	cache *sturdyc.Client[*V]
}

func openSturdyc[V any](s setup[V]) (cache[V], error) {
	const shards, evictPercent = 256, 10
	// Its sweeper never exits, and would keep this cache alive through later turns.
	c := sturdyc.New[*V](localEntries, shards, ttl, evictPercent, sturdyc.WithNoContinuousEvictions())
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
	setup[V]
	cache *ristretto.Cache[string, *V]
}

func openRistretto[V any](s setup[V]) (cache[V], error) {
	c, err := ristretto.NewCache(&ristretto.Config[string, *V]{
		NumCounters:        10 * localEntries,
		MaxCost:            localEntries,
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
