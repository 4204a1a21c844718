package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// goRedisStore is go-redis with its built-in client-side cache.
type goRedisStore struct {
	rdb           *redis.Client
	reads, writes redis.Cmdable
}

func openGoRedis[V any](s setup[V]) (cache[V], error) {
	opts := &redis.Options{Addr: s.addr, Protocol: 3}
	if s.local {
		opts.ClientSideCacheConfig = &redis.ClientSideCacheConfig{MaxEntries: localEntries}
		opts.ClientSideCacheCoalesceMisses = true
	}
	rdb, direct, err := dialGoRedis(opts, s.concurrent)
	if err != nil {
		return nil, err
	}
	g := &goRedisStore{rdb: rdb, reads: direct, writes: direct}
	if s.local {
		g.reads = rdb // a pipeline would pass the cache by
	}
	return &aside[V]{g, s.load}, nil
}

// dialGoRedis returns a client and its fastest way to Redis: automatic
// pipelining, which go-redis advises for concurrent callers only.
func dialGoRedis(opts *redis.Options, concurrent bool) (*redis.Client, redis.Cmdable, error) {
	rdb := redis.NewClient(opts)
	if !concurrent {
		return rdb, rdb, nil
	}
	pipelined, err := rdb.AutoPipeline()
	if err != nil {
		rdb.Close()
		return nil, nil, err
	}
	return rdb, pipelined, nil
}

func (g *goRedisStore) Get(ctx context.Context, key string) (string, error) {
	data, err := g.reads.Get(ctx, key).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return data, err
}

// MGet is a batch already, and on the pool several are parsed at once.
func (g *goRedisStore) MGet(ctx context.Context, keys []string) ([]string, error) {
	replies, err := g.rdb.MGet(ctx, keys...).Result()
	data := make([]string, len(replies))
	for i, reply := range replies {
		data[i], _ = reply.(string)
	}
	return data, err
}

func (g *goRedisStore) Set(ctx context.Context, key string, data []byte) error {
	return g.writes.Set(ctx, key, data, ttl).Err()
}

func (g *goRedisStore) Invalidate(ctx context.Context, key string) error {
	return g.writes.Del(ctx, key).Err()
}

func (g *goRedisStore) Close() { g.rdb.Close() }
