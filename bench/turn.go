package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A turn is one contender's go at a workload. It has new nodes and an empty
// Redis, so that no contender pays for another's heap or background work.
type turn struct {
	*workload
	traffic  *traffic
	server   *server
	duration time.Duration
	profiler *profiler // nil if the turn is not profiled

	loads       atomic.Uint64
	hitCounters []hitCounter
}

func takeTurn[V any](ctx context.Context, t *turn, c contender[V], m model[V]) (sample, error) {
	if err := t.server.flush(ctx); err != nil {
		return sample{}, err
	}
	s := setup[V]{
		addr:       t.server.addr(),
		local:      t.source != fromRedis,
		concurrent: t.callers > 1,
		isolate:    m.isolate,
		load: func(_ context.Context, key string) (V, error) {
			t.loads.Add(1)
			id, err := idOf(key)
			return m.build(id), err
		},
	}
	nodes := make([]cache[V], t.nodes)
	for i := range nodes {
		node, err := c.open(s)
		if err != nil {
			return sample{}, err
		}
		defer node.Close()
		nodes[i] = node
		if counter, ok := node.(hitCounter); ok {
			t.hitCounters = append(t.hitCounters, counter)
		}
	}

	if t.source != fromOrigin {
		// Twice, because a client-side cache keeps only what it has read from Redis.
		for range 2 {
			for _, node := range nodes {
				if err := prime(ctx, node, m, t.traffic.keys); err != nil {
					return sample{}, err
				}
			}
		}
	}

	callers := make([]runner, t.callers)
	for i := range callers {
		callers[i] = newCaller(t, nodes[i%len(nodes)], m, t.traffic.scripts[i])
	}
	return t.measure(ctx, callers)
}

// prime reads every key, and compares the whole of each value with the origin's.
func prime[V any](ctx context.Context, node cache[V], m model[V], keys []string) error {
	const readers = 64
	g, ctx := errgroup.WithContext(ctx)
	for first := range readers {
		g.Go(func() error {
			var got V
			for id := first; id < len(keys) && ctx.Err() == nil; id += readers {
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

	if err := t.audit(ops, after.since(before)); err != nil {
		return sample{}, fmt.Errorf("the turn does not count: %w", err)
	}
	return sample{
		rate:   float64(ops) / elapsed.Seconds(),
		allocs: float64(end.Mallocs-start.Mallocs) / float64(ops),
		bytes:  float64(end.TotalAlloc-start.TotalAlloc) / float64(ops),
	}, nil
}
