package tiered

import (
	"context"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
)

const (
	warmBatch = 500
	// warmers is how many batches are under way, so that Redis and the origin work at once.
	warmers = 4
)

// Preload brings keys into the cache, loading those that no tier has. It works in
// batches, takes at most half of MaxLoads, and spreads the lives of what it loads
// between half of TTL and all of it. Started in many processes at once, it loads
// each key once. At the first error it stops, once the batches under way are done.
//
// With ReplicaLag, it first waits for that long to have passed since New.
func (c *Cache[K, V]) Preload(ctx context.Context, keys iter.Seq[K]) error {
	if c.lag != nil { // or nothing it loads would last
		select {
		case <-time.After(clock.Instant(c.lag.all.Load()) - clock.Now()):
		case <-ctx.Done():
		}
	}
	var (
		mu   sync.Mutex
		done int
	)
	return c.warm(ctx, keys, true, func(n int) {
		mu.Lock()
		defer mu.Unlock()
		if done += n; c.cfg.PreloadProgress != nil {
			c.cfg.PreloadProgress(done)
		}
	})
}

// warm reads keys for nobody. With preload, it spreads lives and stops at an error.
func (c *Cache[K, V]) warm(ctx context.Context, keys iter.Seq[K], preload bool, progress func(int)) error {
	load := c.loaderFor(warmBatch)
	if err := c.checkLoader(load); err != nil {
		return err
	}
	load.warming, load.spread = true, preload
	// An error ends no other batch: its load would outlast us, and fail a retry that joined it.
	workers, stop := new(errgroup.Group), ctx
	if preload {
		workers, stop = errgroup.WithContext(ctx)
	}
	if workers.SetLimit(1); load.many != nil {
		workers.SetLimit(min(warmers, cap(c.refreshers)))
	}

	var batch []want[K, V]
	seen := 0
	send := func() {
		wants, n := batch, seen
		batch, seen = nil, 0
		workers.Go(func() (err error) {
			defer recoverInto(&err)
			if stop.Err() != nil {
				return ctx.Err() // or else another batch has the error
			}
			c.read(ctx, wants, load)
			for i := range wants {
				if err := wants[i].err; err != nil {
					return err
				}
			}
			progress(n)
			return nil
		})
	}
	for key := range keys {
		if seen++; c.hit(key, clock.Now()) == nil {
			batch = append(batch, want[K, V]{key: key})
		}
		if seen == warmBatch {
			if send(); stop.Err() != nil {
				break
			}
		}
	}
	stopped := ctx.Err()
	if seen > 0 {
		send()
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return stopped
}

// keepFresh reads the chosen keys often enough that each is refreshed in time.
func (c *Cache[K, V]) keepFresh() {
	window := c.cfg.LocalTTL / 4
	if early := c.cfg.TTL - c.refreshAfter(c.cfg.TTL); early > 0 {
		window = min(window, early)
	}
	tick := min(max(window/4, 5*time.Millisecond), time.Second)

	group, complaints := c.client.tasks, rate.Sometimes{Interval: time.Minute}
	round := func() (err error) {
		defer recoverInto(&err)
		return c.warm(group.Context(), c.cfg.KeepFresh, false, func(int) {})
	}
	for pause := time.Duration(0); group.Sleep(pause); {
		if err := round(); err == nil || group.Stopped() {
			pause = tick
		} else {
			// Not the full backoff of a refresh: one bad key must not let the others expire.
			pause = max(tick, min(2*pause, window/2, time.Second))
			complaints.Do(func() { c.client.log.Warn("tiercache: cannot keep keys fresh", "cache", c.cfg.Name, "error", err) })
		}
	}
}
