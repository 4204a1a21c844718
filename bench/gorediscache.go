package main

import (
	"context"
	"errors"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"
)

// goRedisCache is go-redis/cache with its TinyLFU local tier.
type goRedisCache[V any] struct {
	rdb   redis.UniversalClient
	cache *rediscache.Cache
	load  func(context.Context, string) (V, error)
}

func openGoRedisCache[V any](s setup[string, V]) (cache[string, V], error) {
	rdb, direct, err := dialGoRedis(s.settings, nil)
	if err != nil {
		return nil, err
	}
	// The default codec adds compression, which every local hit would have to undo.
	opts := &rediscache.Options{Redis: direct, Marshal: msgpack.Marshal, Unmarshal: msgpack.Unmarshal}
	if s.local {
		opts.LocalCache = rediscache.NewTinyLFU(s.entries, ttl)
	}
	return &goRedisCache[V]{rdb, rediscache.New(opts), s.load}, nil
}

// Get avoids Once, which needs an Item for each read and takes a lock.
func (c *goRedisCache[V]) Get(ctx context.Context, key string, dst *V) error {
	*dst = *new(V) // or msgpack would overwrite the last reader's slices and maps
	err := c.cache.Get(ctx, key, dst)
	if !errors.Is(err, rediscache.ErrCacheMiss) {
		return err
	}
	if *dst, err = c.load(ctx, key); err != nil {
		return err
	}
	return c.Put(ctx, key, dst)
}

func (c *goRedisCache[V]) Put(ctx context.Context, key string, v *V) error {
	return c.cache.Set(&rediscache.Item{Ctx: ctx, Key: key, Value: v, TTL: ttl})
}

func (c *goRedisCache[V]) Close() { c.rdb.Close() }
