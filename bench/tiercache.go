package main

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

// tiercache has default settings, on a default go-redis client.
type tiercache[V any] struct {
	rdb    *redis.Client
	client *tiered.Client
	cache  *tiered.Cache[string, V]
}

func openTiercache[V any](s setup[V]) (cache[V], error) {
	cfg := tiered.Config[string, V]{Name: "bench", TTL: ttl, Load: s.load}
	if !s.local {
		cfg.LocalBytes = 1 // nothing fits
	}

	c := &tiercache[V]{rdb: redis.NewClient(&redis.Options{Addr: s.addr})}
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

func (c *tiercache[V]) Get(ctx context.Context, key string, dst *V) (err error) {
	*dst, err = c.cache.Get(ctx, key)
	return err
}

func (c *tiercache[V]) GetMany(ctx context.Context, keys []string) (map[string]V, error) {
	return c.cache.GetMany(ctx, keys)
}

func (c *tiercache[V]) Invalidate(ctx context.Context, key string) error {
	return c.cache.Invalidate(ctx, key)
}

func (c *tiercache[V]) LocalHits() uint64 { return c.cache.Stats().LocalHits }

func (c *tiercache[V]) Close() {
	c.client.Close()
	c.rdb.Close()
}
