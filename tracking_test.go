package tiercache_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

var tracking = tiered.ClientConfig{Tracking: true, RedisTimeout: brisk.RedisTimeout, MaxLag: brisk.MaxLag}

// settle reads keys until they all come from memory.
func settle(t *testing.T, c *cache, keys []string, version int) {
	t.Helper()
	eventually(t, "memory has every key", func() bool {
		before := c.Stats().LocalHits
		found, err := c.GetMany(t.Context(), keys)
		must(t, err)
		for _, key := range keys {
			if found[key] != version {
				return false
			}
		}
		return c.Stats().LocalHits == before+uint64(len(keys))
	})
}

// foreignWrites has another program overwrite and delete keys after each step.
func foreignWrites(t *testing.T, connect func() redis.UniversalClient, steps ...func()) {
	o, keys, other := newOrigin(), keyRange(0, 30), connect()
	defer other.Close()
	caches := []*cache{nodeOn(t, connect(), tracking).cache(o), nodeOn(t, connect(), tracking).cache(o)}
	for _, c := range caches {
		settle(t, c, keys, 1)
	}
	equal(t, "loads, after our own leases and fills", o.loadsOf("k0"), 1)

	for i, step := range steps {
		step()
		for n, key := range keys {
			o.set(key, i+2)
			eventually(t, "the other program has written", func() bool {
				if n%2 == 0 {
					return other.Del(t.Context(), "tc:c:"+key).Err() == nil
				}
				return other.Set(t.Context(), "tc:c:"+key, "theirs", 0).Err() == nil
			})
		}
		for _, c := range caches {
			settle(t, c, keys, i+2)
		}
	}
}

func TestTracking(t *testing.T) {
	onRealServer(t, func(f *fleet, server *redistest.Server) {
		foreignWrites(t, func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: f.addr}) },
			func() {},
			func() { f.admin.ClientKillByFilter(t.Context(), "type", "pubsub") },
			func() { f.admin.FlushAll(t.Context()) },
			server.Restart,
		)
	})
}

func TestTrackingWithSentinel(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	other := func() redis.UniversalClient { return redis.NewFailoverClient(s.Options()) }
	foreignWrites(t, other, func() {}, func() {
		s.Failover()
		s.AwaitReplication() // or the other program might write to the old primary
	})
}

func clusterTracking(t *testing.T, c cluster) {
	_, other := c.away()
	foreignWrites(t, c.connect, func() {}, func() { c.Failover(other) })
}
