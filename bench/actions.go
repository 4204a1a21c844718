package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// An action is a node on which callers make some call that returns no value.
type action[K comparable, V any] struct {
	cache[K, V]
	// do gets one key, unless the workload has a width.
	do func(ctx context.Context, keys []K) error
}

func (a *action[K, V]) Stats() tiered.Stats {
	if r, ok := a.cache.(reporter); ok {
		return r.Stats()
	}
	return tiered.Stats{}
}

func act(node productCache, do func(context.Context, []string) error) productCache {
	return &action[string, product]{node, do}
}

// written is the value of every write.
var written = newProduct(1)

func openSet(s productSetup) (productCache, error) {
	c, err := newTiercache(s, productConfig{})
	return act(c, func(ctx context.Context, keys []string) error { return c.cache.Set(ctx, keys[0], written) }), err
}

// putting has a peer store values as it does after a miss.
func putting(open opener[string, product]) opener[string, product] {
	type putter interface {
		Put(ctx context.Context, key string, v *product) error
	}
	return func(s productSetup) (productCache, error) {
		c, err := open(s)
		return act(c, func(ctx context.Context, keys []string) error { return c.(putter).Put(ctx, keys[0], &written) }), err
	}
}

func openUpdate(s productSetup) (productCache, error) {
	c, err := newTiercache(s, productConfig{})
	change := func(context.Context) error { return nil }
	return act(c, func(ctx context.Context, keys []string) error {
		return c.client.Update(ctx, change, c.cache.Ref(keys...))
	}), err
}

func openWrite(behind bool) opener[string, product] {
	return func(s productSetup) (productCache, error) {
		cfg := productConfig{Store: s.store}
		if behind {
			cfg.WriteBehind = &tiered.WriteBehind{}
		}
		c, err := newTiercache(s, cfg)
		return act(c, func(ctx context.Context, keys []string) error { return c.cache.Write(ctx, keys[0], written) }), err
	}
}

func openPreload(s productSetup) (productCache, error) {
	c, err := newTiercache(s, productConfig{LoadMany: func(ctx context.Context, keys []string) (_ map[string]product, err error) {
		values := make(map[string]product, len(keys))
		for _, key := range keys {
			if values[key], err = s.load(ctx, key); err != nil {
				return nil, err
			}
		}
		return values, nil
	}})
	return act(c, func(ctx context.Context, keys []string) error { return c.cache.Preload(ctx, slices.Values(keys)) }), err
}

// openFiltered opens a node whose origin has none of the keys that are read.
func openFiltered(s productSetup) (productCache, error) {
	s.load = func(context.Context, string) (product, error) { return product{}, tiered.ErrNotFound }
	c, err := newTiercache(s, productConfig{Keys: otherKeys})
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(30 * time.Second); !c.Stats().FilterReady; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Close()
			return nil, errors.New("the Bloom filter was not built")
		}
	}
	return act(c, func(ctx context.Context, keys []string) error {
		v, err := c.cache.Get(ctx, keys[0])
		switch {
		case err == nil:
			return wrongValue(keys[0], v)
		case errors.Is(err, tiered.ErrNotFound):
			return nil
		}
		return err
	}), nil
}

func otherKeys(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for id := range 100_000 {
			if !yield(fmt.Sprint("other:", id), nil) {
				return
			}
		}
	}
}
