package main

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

// tiercache has default settings, on a default go-redis client.
type tiercache[K comparable, V any] struct {
	rdb    redis.UniversalClient
	client *tiered.Client
	cache  *tiered.Cache[K, V]
}

func openTiercache[K comparable, V any](s setup[K, V]) (cache[K, V], error) {
	return newTiercache(s, tiered.Config[K, V]{})
}

// newTiercache opens a node with whatever cfg has beyond the defaults.
func newTiercache[K comparable, V any](s setup[K, V], cfg tiered.Config[K, V]) (*tiercache[K, V], error) {
	cfg.Name, cfg.TTL, cfg.Load, cfg.LocalBytes = "bench", ttl, s.load, int64(s.bytes)
	if !s.local {
		cfg.LocalBytes = 1 // nothing fits
	}

	c := &tiercache[K, V]{rdb: newGoRedis(s.settings, nil)}
	var err error
	if c.client, err = tiered.NewClient(c.rdb, tiered.ClientConfig{}); err != nil {
		c.rdb.Close()
		return nil, err
	}
	if c.cache, err = tiered.New(c.client, cfg); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *tiercache[K, V]) Get(ctx context.Context, key K, dst *V) (err error) {
	*dst, err = c.cache.Get(ctx, key)
	return err
}

func (c *tiercache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	return c.cache.GetMany(ctx, keys)
}

func (c *tiercache[K, V]) Invalidate(ctx context.Context, key K) error {
	return c.cache.Invalidate(ctx, key)
}

func (c *tiercache[K, V]) Stats() tiered.Stats { return c.cache.Stats() }

func (c *tiercache[K, V]) Close() {
	c.client.Close()
	c.rdb.Close()
}
