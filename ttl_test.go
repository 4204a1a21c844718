package tiercache_test

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

func noRefresh(ttl time.Duration) func(*config) {
	return func(c *config) { c.TTL, c.RefreshAfter, c.LocalTTL = ttl, ttl, ttl }
}

// wantExpiry loads a key on a, copies it to b late in its life, and checks that
// neither has it afterwards, though Redis has failed to remove it.
func wantExpiry(f *fleet, o *origin, a, b *cache, life time.Duration) {
	wantGet(f.T, a, "k", 1)
	end := time.Now().Add(life)
	f.admin.Persist(f.Context(), "tc:c:k")
	time.Sleep(life * 7 / 10)
	_, _, err := b.Peek(f.Context(), "k")
	must(f.T, err)

	o.set("k", 2)
	time.Sleep(time.Until(end))
	wantCached(f.T, a, "k", 2)
	wantGet(f.T, b, "k", 2)
}

func lateCopyExpires(f *fleet) {
	o, ttl := newOrigin(), noRefresh(time.Second)
	wantExpiry(f, o, f.node().cache(o, ttl), f.node().cache(o, ttl), time.Second)
}

func shorterTTLWins(f *fleet) {
	o := newOrigin()
	wantGet(f.T, f.node().cache(o), "k", 1)
	o.set("k", 2)
	time.Sleep(50 * time.Millisecond)
	wantGet(f.T, f.node().cache(o, noRefresh(50*time.Millisecond)), "k", 2)
}

func ttlFor(f *fleet) {
	o := newOrigin()
	lives := map[string]time.Duration{"k": time.Second, "zero": 0, "negative": -time.Hour, "long": 48 * time.Hour}
	adjust := func(c *config) { c.TTLFor = func(key string, _ int) time.Duration { return lives[key] } }
	a, b := f.node().cache(o, adjust), f.node().cache(o, adjust)
	wantExpiry(f, o, a, b, time.Second)

	for _, key := range []string{"zero", "negative"} {
		wantGet(f.T, a, key, 1)
		wantGet(f.T, a, key, 1)
		equal(f.T, "loads", o.loadsOf(key), 2)
		equal(f.T, "keys stored", f.admin.Exists(f.Context(), "tc:c:"+key).Val(), 0)
	}
	wantGet(f.T, a, "long", 1)
	if ttl := f.admin.PTTL(f.Context(), "tc:c:long").Val(); ttl > time.Hour {
		f.Fatalf("TTLFor lengthened the life to %v", ttl)
	}
}

// wrongWallClock shifts the time that Redis reports, which is the same as
// shifting the wall clock of every host the other way.
func wrongWallClock(f *fleet) {
	for _, shift := range []time.Duration{time.Hour, -time.Hour} {
		must(f.T, f.admin.Del(f.Context(), "tc:c:k").Err())
		o := newOrigin()
		var caches []*cache
		for range 2 {
			n := f.node()
			n.tap.add(tapRule{word: polls, do: func(cmd redis.Cmder) {
				if reply := cmd.(interface{ Val() any }).Val().([]any); len(reply) > 2 {
					reply[0] = reply[0].(int64) + shift.Microseconds()
				}
			}})
			n.sync()
			caches = append(caches, n.cache(o, func(c *config) {
				c.TTLFor = func(key string, _ int) time.Duration {
					return map[bool]time.Duration{true: time.Second, false: time.Hour}[key == "k"]
				}
			}))
		}
		for range 100 {
			wantGet(f.T, caches[0], shift.String(), 1)
			wantGet(f.T, caches[1], shift.String(), 1)
		}
		wantExpiry(f, o, caches[0], caches[1], time.Second)
		equal(f.T, "loads of a fresh key", o.loadsOf(shift.String()), 1)
	}
}

func refreshInBackground(f *fleet) {
	const refreshAfter = 300 * time.Millisecond
	o := newOrigin()
	var loads atomic.Int64
	adjust := func(c *config) {
		c.RefreshAfter = refreshAfter
		c.Load = func(ctx context.Context, key string) (int, error) {
			loads.Add(1)
			return o.load(ctx, key)
		}
	}
	caches := []*cache{f.node().cache(o, adjust), f.node().cache(o, adjust), f.node().cache(o, adjust)}
	wantGet(f.T, caches[0], "k", 1)
	o.set("k", 2)
	load := o.stallNext(f.T)
	time.Sleep(refreshAfter)

	for range 20 {
		for _, c := range caches {
			wantGet(f.T, c, "k", 1)
		}
		load.await()
		time.Sleep(5 * time.Millisecond)
	}
	wantGet(f.T, f.node().cache(o, adjust), "k", 1) // the old value stays in Redis beside the lease
	equal(f.T, "loads", loads.Load(), 2)

	load.release()
	for _, c := range caches {
		eventually(f.T, "the node has the new value", func() bool {
			version, _ := c.Get(f.Context(), "k")
			return version == 2
		})
	}
	equal(f.T, "misses", caches[0].Stats().Misses+caches[1].Stats().Misses+caches[2].Stats().Misses, 1)
}

func localTTL(f *fleet) {
	const ttl = 50 * time.Millisecond
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.LocalTTL = ttl })
	wantGet(f.T, c, "k", 1)
	time.Sleep(ttl)
	wantGet(f.T, c, "k", 1)
	equal(f.T, "Redis hits", c.Stats().RedisHits, 1)

	o.set("k", 2)
	must(f.T, f.admin.Del(f.Context(), "tc:c:k").Err())
	time.Sleep(ttl)
	wantGet(f.T, c, "k", 2)
}

func jitter(f *fleet) {
	keys := keyRange(0, 200)
	wantAll(f.T, f.node().cache(newOrigin()), keys, 1)
	var ttls []time.Duration
	for _, key := range keys {
		ttls = append(ttls, f.admin.PTTL(f.Context(), "tc:c:"+key).Val())
	}
	if least, most := slices.Min(ttls), slices.Max(ttls); least < 53*time.Minute || most > time.Hour || most-least < 4*time.Minute {
		f.Fatalf("the TTLs run from %v to %v", least, most)
	}
}

func forever(f *fleet) {
	o := newOrigin()
	adjust := func(c *config) { c.TTL = tiered.Forever }
	wantGet(f.T, f.node().cache(o, adjust), "k", 1)
	wantGet(f.T, f.node().cache(o, adjust), "k", 1)
	equal(f.T, "loads", o.loadsOf("k"), 1)
	equal(f.T, "TTL in Redis", f.admin.PTTL(f.Context(), "tc:c:k").Val(), -1)
}

func refreshStoresNothing(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) {
		c.RefreshAfter = time.Millisecond
		c.TTLFor = func(_ string, version int) time.Duration { return time.Duration(2-version) * time.Hour }
	})
	wantGet(f.T, c, "k", 1)
	o.set("k", 2)
	eventually(f.T, "the old value goes", func() bool { return receive(f.T, goGet(f.Context(), c, "k")).version == 2 })
	eventually(f.T, "Redis has nothing", func() bool { return f.admin.Exists(f.Context(), "tc:c:k").Val() == 0 })
}

func batchRefreshesInParallel(f *fleet) {
	o, keys := newOrigin(), keyRange(0, 8)
	c := f.node().cache(o, singly, func(c *config) { c.RefreshAfter = time.Millisecond })
	wantAll(f.T, c, keys, 1)
	var loads []*stall
	for range keys {
		loads = append(loads, o.stallNext(f.T))
	}
	time.Sleep(time.Millisecond)
	wantAll(f.T, c, keys, 1)
	for _, load := range loads {
		load.await()
	}
}
