package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// goRedisStore is go-redis with its built-in client-side cache.
type goRedisStore struct {
	rdb           redis.UniversalClient
	reads, writes redis.Cmdable
	cluster       bool
}

func openGoRedis[V any](s setup[string, V]) (cache[string, V], error) {
	var local *redis.ClientSideCacheConfig
	if s.local {
		local = &redis.ClientSideCacheConfig{MaxEntries: s.entries}
	}
	rdb, direct, err := dialGoRedis(s.settings, local)
	if err != nil {
		return nil, err
	}
	g := &goRedisStore{rdb: rdb, reads: direct, writes: direct, cluster: s.cluster()}
	if s.local {
		g.reads = rdb // a pipeline would pass the cache by
	}
	return &aside[V]{g, s.load}, nil
}

// newGoRedis returns a default client, with a client-side cache if local is set.
func newGoRedis(s settings, local *redis.ClientSideCacheConfig) redis.UniversalClient {
	if s.cluster() {
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs:                         s.addrs,
			Protocol:                      3,
			ClientSideCacheConfig:         local,
			ClientSideCacheCoalesceMisses: local != nil,
		})
	}
	return redis.NewClient(&redis.Options{
		Addr:                          s.addrs[0],
		Protocol:                      3,
		ClientSideCacheConfig:         local,
		ClientSideCacheCoalesceMisses: local != nil,
	})
}

// dialGoRedis returns a client and its fastest way to Redis: automatic
// pipelining, which go-redis advises for concurrent callers only.
func dialGoRedis(s settings, local *redis.ClientSideCacheConfig) (redis.UniversalClient, redis.Cmdable, error) {
	rdb := newGoRedis(s, local)
	if !s.concurrent {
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
	return emptyIfMissing(g.reads.Get(ctx, key).Result())
}

func emptyIfMissing(data string, err error) (string, error) {
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return data, err
}

// MGet is a batch already, and on the pool several are parsed at once.
func (g *goRedisStore) MGet(ctx context.Context, keys []string) ([]string, error) {
	if g.cluster {
		return g.getEach(ctx, keys)
	}
	replies, err := g.rdb.MGet(ctx, keys...).Result()
	data := make([]string, len(replies))
	for i, reply := range replies {
		data[i], _ = reply.(string)
	}
	return data, err
}

// getEach sends one pipeline to each shard, since MGET cannot cross slots.
func (g *goRedisStore) getEach(ctx context.Context, keys []string) ([]string, error) {
	pipe := g.rdb.Pipeline()
	replies := make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.Get(ctx, key)
	}
	_, _ = pipe.Exec(ctx) // each reply has its own error
	return collect(replies, func(r *redis.StringCmd) (string, error) { return emptyIfMissing(r.Result()) })
}

func (g *goRedisStore) Set(ctx context.Context, key string, data []byte) error {
	return g.writes.Set(ctx, key, data, ttl).Err()
}

func (g *goRedisStore) Invalidate(ctx context.Context, key string) error {
	return g.writes.Del(ctx, key).Err()
}

func (g *goRedisStore) Close() { g.rdb.Close() }
