package main

import (
	"context"

	"github.com/redis/rueidis"
)

// rueidisStore reads with DoCache, or with Do when the local tier is off.
// rueidis pipelines concurrent calls by itself.
type rueidisStore struct {
	client rueidis.Client
	settings
}

func openRueidis[V any](s setup[string, V]) (cache[string, V], error) { return dialRueidis(s, 0) }

// One connection makes deeper pipelines than the default few, but also leaves
// one lock on the local tier. Which is faster depends on workload and machine.
func openRueidisOneConn[V any](s setup[string, V]) (cache[string, V], error) {
	return dialRueidis(s, -1)
}

func dialRueidis[V any](s setup[string, V], multiplex int) (cache[string, V], error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       s.addrs,
		ForceSingleClient: !s.cluster(),
		CacheSizeEachConn: s.bytes,
		DisableCache:      !s.local,
		PipelineMultiplex: multiplex,
	})
	if err != nil {
		return nil, err
	}
	return &aside[V]{&rueidisStore{client, s.settings}, s.load}, nil
}

func (r *rueidisStore) Get(ctx context.Context, key string) (string, error) {
	cmd := r.client.B().Get().Key(key)
	if r.local {
		return rueidisString(r.client.DoCache(ctx, cmd.Cache(), ttl))
	}
	return rueidisString(r.client.Do(ctx, cmd.Build()))
}

func rueidisString(reply rueidis.RedisResult) (string, error) {
	data, err := reply.ToString()
	if rueidis.IsRedisNil(err) {
		return "", nil
	}
	return data, err
}

func (r *rueidisStore) MGet(ctx context.Context, keys []string) ([]string, error) {
	if !r.cluster() {
		return r.client.Do(ctx, r.client.B().Mget().Key(keys...).Build()).AsStrSlice()
	}
	// MGET cannot cross slots. DoMulti sends one pipeline to each shard.
	cmds := make(rueidis.Commands, len(keys))
	for i, key := range keys {
		cmds[i] = r.client.B().Get().Key(key).Build()
	}
	return collect(r.client.DoMulti(ctx, cmds...), rueidisString)
}

func (r *rueidisStore) Set(ctx context.Context, key string, data []byte) error {
	return r.client.Do(ctx, r.client.B().Set().Key(key).Value(rueidis.BinaryString(data)).Ex(ttl).Build()).Error()
}

func (r *rueidisStore) Invalidate(ctx context.Context, key string) error {
	return r.client.Do(ctx, r.client.B().Del().Key(key).Build()).Error()
}

func (r *rueidisStore) Close() { r.client.Close() }
