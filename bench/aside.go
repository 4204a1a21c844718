package main

import (
	"context"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// A store is a Redis client, with or without a cache of replies.
type store interface {
	// Get and MGet give an empty string for a missing key.
	Get(ctx context.Context, key string) (string, error)
	MGet(ctx context.Context, keys []string) ([]string, error)
	Set(ctx context.Context, key string, data []byte) error
	invalidator[string]
	Close()
}

// aside is the usual cache-aside over a store: msgpack, and no lock on a miss.
type aside[V any] struct {
	store
	load func(context.Context, string) (V, error)
}

func (a *aside[V]) Get(ctx context.Context, key string, dst *V) error {
	data, err := a.store.Get(ctx, key)
	if err != nil {
		return err
	}
	return a.resolve(ctx, key, data, dst)
}

func (a *aside[V]) GetMany(ctx context.Context, keys []string) (map[string]V, error) {
	replies, err := a.MGet(ctx, keys)
	if err != nil {
		return nil, err
	}
	values := make(map[string]V, len(keys))
	var v V
	for i, key := range keys {
		if err := a.resolve(ctx, key, replies[i], &v); err != nil {
			return nil, err
		}
		values[key] = v
	}
	return values, nil
}

// resolve decodes a reply or, if it is empty, loads the value and stores it.
func (a *aside[V]) resolve(ctx context.Context, key, reply string, dst *V) (err error) {
	if reply != "" {
		*dst = *new(V) // or msgpack would overwrite the last reader's slices and maps
		return msgpack.Unmarshal(unsafe.Slice(unsafe.StringData(reply), len(reply)), dst)
	}
	if *dst, err = a.load(ctx, key); err != nil {
		return err
	}
	return a.Put(ctx, key, dst)
}

func (a *aside[V]) Put(ctx context.Context, key string, v *V) error {
	data, err := msgpack.Marshal(v)
	if err != nil {
		return err
	}
	return a.Set(ctx, key, data)
}

// collect reads a pipeline's replies, and stops at the first error.
func collect[R any](replies []R, read func(R) (string, error)) (data []string, err error) {
	data = make([]string, len(replies))
	for i, reply := range replies {
		if data[i], err = read(reply); err != nil {
			return nil, err
		}
	}
	return data, nil
}
