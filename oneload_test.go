package tiercache_test

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/l2"
	"github.com/tiercache/tiercache/tiered"
)

// crowd has 50 reads on each of 8 nodes wait for one stalled load, for a while.
func crowd(f *fleet, hold time.Duration) {
	o := newOrigin()
	load := o.stallNext(f.T)
	var reads []<-chan answer
	for range 8 {
		n := f.node()
		reads = append(reads, goMiss(f.T, n.cache(o), "k", 50)...)
		eventually(f.T, "the node claims", func() bool { return n.tap.count("claim") > 0 })
	}
	time.Sleep(hold)
	load.release()
	wantAnswers(f.T, 1, reads...)
	equal(f.T, "loads", o.loadsOf("k"), 1)
}

func stampede(f *fleet)   { crowd(f, 0) }
func slowHolder(f *fleet) { crowd(f, l2.LeaseLife*7/4) }

func wokenByMessage(f *fleet) {
	o, waiter := newOrigin(), f.node()
	wake := f.admin.Subscribe(f.Context(), "tc::wake:0")
	defer wake.Close()
	_, err := wake.Receive(f.Context())
	must(f.T, err)

	holder := f.node().cache(o)
	wantGet(f.T, holder, "unawaited", 1)
	load := o.stallNext(f.T)
	first := goGet(f.Context(), holder, "k")
	load.await()
	second := goGet(f.Context(), waiter.cache(o), "k")
	eventually(f.T, "the waiter claims", func() bool { return waiter.tap.count("claim") > 0 })
	load.release()
	wantAnswers(f.T, 1, first, second)

	message, err := wake.ReceiveMessage(f.Context())
	must(f.T, err)
	equal(f.T, "first announcement", message.Payload, "rtc:c:k")
}

func deadHolder(f *fleet) {
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	load := o.stallNext(f.T)
	goGet(f.Context(), f.nodeAt(proxy.Addr(), tiered.ClientConfig{RedisTimeout: time.Second}).cache(o), "k")
	load.await()
	var reads []<-chan answer
	for range 4 {
		reads = append(reads, goMiss(f.T, f.node().cache(o), "k", 5)...)
	}
	proxy.Refuse()
	if left := f.admin.PTTL(f.Context(), "tc:c:k").Val(); left > l2.LeaseLife {
		f.Fatalf("the lease has %v left", left)
	}
	wantAnswers(f.T, 1, reads...)
	equal(f.T, "loads", o.loadsOf("k"), 2)
}

func overlappingBatches(f *fleet) {
	o := newOrigin()
	a, b := f.node().cache(o), f.node().cache(o)

	// Each of the two batches holds leases that the other needs.
	keys := keyRange(0, 30)
	first := o.stallNext(f.T)
	var batches sync.WaitGroup
	batch := func(c *cache, keys []string) {
		batches.Go(func() {
			if found, err := c.GetMany(f.Context(), keys); err != nil || len(found) != len(keys) {
				f.Errorf("got %d of %d keys, and %v", len(found), len(keys), err)
			}
		})
	}
	batch(a, keys[:20])
	first.await()
	second := o.stallNext(f.T)
	reversed := slices.Clone(keys[10:])
	slices.Reverse(reversed)
	batch(b, reversed)
	second.await()
	batch(a, keys)
	batch(b, keys)
	second.release()
	first.release()
	batches.Wait()

	for i := range 6 {
		batch(f.node().cache(o), keyRange(30+50*i, 230+50*i))
	}
	batches.Wait()
	for _, key := range keyRange(0, 480) {
		equal(f.T, "loads of "+key, o.loadsOf(key), 1)
	}
}

func tripsAfterInvalidation(f *fleet) {
	o, n := newOrigin(), f.node()
	here, there := n.cache(o), f.node().cache(o)
	wantGet(f.T, here, "k", 1)
	for i, first := range []*cache{here, there} {
		o.set("k", i+2)
		must(f.T, there.Invalidate(f.Context(), "k"))
		n.sync()
		wantGet(f.T, first, "k", i+2)
		wantGet(f.T, here, "k", i+2)
	}
	equal(f.T, "loads", o.loadsOf("k"), 3)
	equal(f.T, "reads of Redis", n.tap.count(reads), 1)
	equal(f.T, "misses", here.Stats().Misses, 2)
	equal(f.T, "hits in Redis", here.Stats().RedisHits, 1)
}

// justInvalidated leaves the next read of "k" to start with its claim.
func justInvalidated(f *fleet, c *cache) {
	wantGet(f.T, c, "k", 1)
	must(f.T, c.Invalidate(f.Context(), "k"))
}

func hitByClaim(f *fleet) {
	o, n := newOrigin(), f.node()
	due := func(c *config) { c.RefreshAfter = time.Millisecond }
	here := n.cache(o, due)
	justInvalidated(f, here)
	wantGet(f.T, f.node().cache(o, due), "k", 1)
	var asked atomic.Int64
	n.Observe(tiered.Hooks{Start: func(ctx context.Context, op tiered.Operation) (context.Context, func(error)) {
		if op.Kind == tiered.OpRedisRead {
			asked.Add(1)
		}
		return ctx, nil
	}})
	time.Sleep(10 * time.Millisecond)
	wantGet(f.T, here, "k", 1)
	equal(f.T, "reads of Redis observed", asked.Load(), 1)
	eventually(f.T, "it is refreshed", func() bool { return o.loadsOf("k") == 3 })
}

func hitPastQueuedCall(f *fleet) {
	o := newOrigin()
	busy := f.node().cache(o, oneSlot)
	justInvalidated(f, busy)
	load := o.stallNext(f.T)
	defer load.release()
	goGet(f.Context(), busy, "first")
	load.await()
	goGet(f.Context(), busy, "k")
	eventually(f.T, "it queues", func() bool { return busy.Stats().QueuedLoads == 1 })
	wantGet(f.T, f.node().cache(o), "k", 1) // once the queued call's lease has lapsed
	wantAnswers(f.T, 1, goGet(f.Context(), busy, "k"))
}

func unansweredClaim(f *fleet) {
	n := f.nodeAt(f.addr, brisk)
	c := n.cache(newOrigin())
	defer n.stallReply("claim").release()
	wantGet(f.T, c, "k", 1)
	eventually(f.T, "its lease is released", func() bool { return n.tap.count("release") == 1 })
	wantNoLease(f, "k")
}

func batchTrips(f *fleet) {
	o, n := newOrigin(), f.node()
	keys := keyRange(0, 100)
	o.set("k99", 0)
	wantAll(f.T, f.node().cache(o), keys[:60], 1)

	c := n.cache(o)
	found, err := c.GetMany(f.Context(), append(keys, "k70", "k3"))
	must(f.T, err)
	equal(f.T, "keys found", len(found), 99)
	equal(f.T, "reads of Redis", n.tap.count(reads), 1)
	if calls := o.calls(); len(calls) != 2 || !slices.Equal(calls[1], keys[60:]) {
		f.Fatalf("LoadMany was called with %v", calls)
	}

	o.fail(sql.ErrConnDone)
	found, err = c.GetMany(f.Context(), keyRange(90, 110))
	isError(f.T, err, sql.ErrConnDone)
	equal(f.T, "keys found beside the error", len(found), 9)
}

func eitherLoader(f *fleet) {
	o := newOrigin()
	o.set("missing", 0)
	for name, adjust := range map[string]func(*config){
		"one":  func(c *config) { c.Name, c.LoadMany, c.MaxLoads, c.MaxQueue = "one", nil, 2, 4 },
		"many": func(c *config) { c.Name, c.Load = "many", nil },
	} {
		c := f.node().cache(o, adjust)
		wantGet(f.T, c, name, 1)
		wantAll(f.T, c, keyRange(0, 40), 1)
		_, err := c.Get(f.Context(), "missing")
		isError(f.T, err, tiered.ErrNotFound)
	}

	c := newCache(f.node(), config{})
	_, err := c.Get(f.Context(), "k")
	mentions(f.T, err, "no loader")
	for _, version := range []int{7, 8} {
		got, err := c.GetOrLoad(f.Context(), "k", func(context.Context) (int, error) { return version, nil })
		equal(f.T, "GetOrLoad", answer{got, err}, answer{7, nil})
	}
}

func notFoundIsCached(f *fleet) {
	o := newOrigin()
	o.set("k", 0)
	adjust := func(c *config) {
		c.NotFoundErr = sql.ErrNoRows
		c.Load = func(ctx context.Context, key string) (int, error) {
			if version, err := o.load(ctx, key); err == nil {
				return version, nil
			}
			return 0, sql.ErrNoRows
		}
	}
	a, b := f.node().cache(o, adjust), f.node().cache(o, adjust)
	for _, c := range []*cache{a, a, b, b} {
		_, err := c.Get(f.Context(), "k")
		isError(f.T, err, tiered.ErrNotFound)
		isError(f.T, err, sql.ErrNoRows)
	}
	equal(f.T, "loads", o.loadsOf("k"), 1)
	if ttl := f.admin.PTTL(f.Context(), "tc:c:k").Val(); ttl <= 0 || ttl > 30*time.Second {
		f.Fatalf("the not-found has a TTL of %v", ttl)
	}
	o.set("k", 2)
	must(f.T, a.Invalidate(f.Context(), "k"))
	wantGet(f.T, a, "k", 2)

	// One missing row must not be taken for all of them.
	o.fail(tiered.ErrNotFound)
	_, err := a.GetMany(f.Context(), []string{"x", "y"})
	mentions(f.T, err, "leave missing keys out")
	equal(f.T, "stored", f.admin.Get(f.Context(), "tc:c:x").Err(), error(redis.Nil))
}

// Leases change hands as they lapse in the nodes' queues. miniredis is too slow
// to answer all those who wait, and still renew the holders' leases in time.
func TestOneLoadWithQueuesOnEveryNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t).Addr())
	o, keys := newOrigin(), keyRange(0, 60)
	var reads []<-chan answer
	for range 6 {
		c := newCache(f.node(), config{MaxLoads: 1, Load: func(ctx context.Context, key string) (int, error) {
			time.Sleep(300 * time.Millisecond)
			return o.load(ctx, key)
		}})
		for _, key := range keys {
			reads = append(reads, goGet(f.Context(), c, key))
		}
	}
	wantAnswers(f.T, 1, reads...)
	equal(f.T, "loads", len(o.calls()), len(keys))
}
