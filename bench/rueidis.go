package main

import (
	"context"

	"github.com/redis/rueidis"
)

// rueidisStore reads with DoCache, or with Do when the local tier is off.
// rueidis pipelines concurrent calls by itself.
type rueidisStore struct {
	client rueidis.Client
	local  bool
}

func openRueidis[V any](s setup[V]) (cache[V], error) { return dialRueidis(s, 0) }

// One connection makes deeper pipelines than the default few, but also leaves
// one lock on the local tier. Which is faster depends on workload and machine.
func openRueidisOneConn[V any](s setup[V]) (cache[V], error) { return dialRueidis(s, -1) }

func dialRueidis[V any](s setup[V], multiplex int) (cache[V], error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{s.addr},
		ForceSingleClient: true,
		DisableCache:      !s.local,
		PipelineMultiplex: multiplex,
	})
	if err != nil {
		return nil, err
	}
	return &aside[V]{&rueidisStore{client, s.local}, s.load}, nil
}

func (r *rueidisStore) Get(ctx context.Context, key string) (data string, err error) {
	if cmd := r.client.B().Get().Key(key); r.local {
		data, err = r.client.DoCache(ctx, cmd.Cache(), ttl).ToString()
	} else {
		data, err = r.client.Do(ctx, cmd.Build()).ToString()
	}
	if rueidis.IsRedisNil(err) {
		return "", nil
	}
	return data, err
}

func (r *rueidisStore) MGet(ctx context.Context, keys []string) ([]string, error) {
	return r.client.Do(ctx, r.client.B().Mget().Key(keys...).Build()).AsStrSlice()
}

func (r *rueidisStore) Set(ctx context.Context, key string, data []byte) error {
	return r.client.Do(ctx, r.client.B().Set().Key(key).Value(rueidis.BinaryString(data)).Ex(ttl).Build()).Error()
}

func (r *rueidisStore) Invalidate(ctx context.Context, key string) error {
	return r.client.Do(ctx, r.client.B().Del().Key(key).Build()).Error()
}

func (r *rueidisStore) Close() { r.client.Close() }
