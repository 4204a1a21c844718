package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A turn is one contender's go at a workload. It has new nodes and an empty
// Redis, so that no contender pays for another's heap or background work.
type turn struct {
	*workload
	scripts  [][]step // by caller
	server   *server
	duration time.Duration
	laps     int       // samples to take
	profiler *profiler // nil if the turn is not profiled

	loads, stores atomic.Uint64
	reporters     []reporter
}

func takeTurn[K comparable, V any](ctx context.Context, t *turn, c contender[K, V], kt keyType[K], m model[V]) ([]sample, error) {
	if err := t.server.reset(ctx); err != nil {
		return nil, err
	}
	nodes := make([]cache[K, V], t.nodes)
	for i := range nodes {
		node, err := c.open(newSetup(t, kt, m))
		if err != nil {
			return nil, err
		}
		defer node.Close()
		nodes[i] = node
		if r, ok := node.(reporter); ok {
			t.reporters = append(t.reporters, r)
		}
	}

	keys := kt.first(t.keys)
	if t.source.primed() {
		// Twice, because a client-side cache keeps only what it has read from Redis.
		for _, node := range slices.Repeat(nodes, 2) {
			if err := prime(ctx, node, m, keys); err != nil {
				return nil, err
			}
		}
	}
	t.server.addLatency()

	callers := make([]runner, t.callers)
	for i := range callers {
		callers[i] = newCaller(t, nodes[i%len(nodes)], m, keys, t.scripts[i])
	}
	samples := make([]sample, t.laps)
	for lap := range samples {
		var err error
		if samples[lap], err = t.measure(ctx, callers); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

func newSetup[K comparable, V any](t *turn, kt keyType[K], m model[V]) setup[K, V] {
	return setup[K, V]{
		settings: settings{
			addrs:      t.server.addrs,
			local:      t.source != fromRedis,
			entries:    t.localEntries(),
			bytes:      t.localBytes,
			concurrent: t.callers > 1,
		},
		keys:    kt,
		isolate: m.isolate,
		load: func(_ context.Context, key K) (V, error) {
			t.loads.Add(1)
			id, err := kt.id(key)
			return m.build(id), err
		},
		store: func(_ context.Context, values map[K]V) error {
			t.stores.Add(uint64(len(values)))
			return nil
		},
	}
}

// prime reads every key, and compares the whole of each value with the origin's.
func prime[K comparable, V any](ctx context.Context, node cache[K, V], m model[V], keys []K) error {
	const stride = 256
	g, ctx := errgroup.WithContext(ctx)
	for first := range stride {
		g.Go(func() error {
			var got V
			for id := first; id < len(keys) && ctx.Err() == nil; id += stride {
				if err := node.Get(context.Background(), keys[id], &got); err != nil {
					return err
				}
				if !m.equal(got, m.build(id)) {
					return wrongValue(keys[id], got)
				}
			}
			return ctx.Err()
		})
	}
	return g.Wait()
}

func (t *turn) measure(ctx context.Context, callers []runner) (sample, error) {
	runtime.GC()
	// The warm-up opens connections, fills pools and maps the heap's pages.
	if _, _, err := drive(ctx, callers, min(t.duration/4, 250*time.Millisecond)); err != nil {
		return sample{}, err
	}

	before, err := t.count(ctx)
	if err != nil {
		return sample{}, err
	}
	if err := t.profiler.start(); err != nil {
		return sample{}, err
	}
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	ops, elapsed, err := drive(ctx, callers, t.duration)
	runtime.ReadMemStats(&end)
	if err := errors.Join(err, t.profiler.stop()); err != nil {
		return sample{}, err
	}
	after, err := t.count(ctx)
	if err != nil {
		return sample{}, err
	}

	used := after.since(before)
	if err := t.audit(ops, used); err != nil {
		return sample{}, err
	}
	return sample{
		rate:     float64(ops) / elapsed.Seconds(),
		allocs:   float64(end.Mallocs-start.Mallocs) / float64(ops),
		bytes:    float64(end.TotalAlloc-start.TotalAlloc) / float64(ops),
		commands: float64(used.redis.commands) / float64(ops),
		redisCPU: used.redis.cpuSeconds * 1e6 / float64(ops),
	}, nil
}
