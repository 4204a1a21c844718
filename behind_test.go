package tiercache_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func TestWriteBehind(t *testing.T) {
	group{
		"reads see a queued write":     queuedWritesAreSeen,
		"racing writes":                func(f *fleet) { raceWrites(f.T, []*node{f.node(), f.node()}, behind(nil)) },
		"a failing Store is retried":   storeIsRetried,
		"a bad write is set aside":     badWrites,
		"a lagging replica":            behindAndLag,
		"a reader without the setting": unawareReader,
		"a full queue":                 fullQueue,
		"a release with another type":  queueOfTwoShapes,
	}.run(t)
}

func TestWriteBehindFaults(t *testing.T) {
	realGroup{
		"a hot bad key":         hotBadKey,
		"large values":          largeWrites,
		"a cancelled Write":     cancelledWrite,
		"an evicting Redis":     evictingRedis,
		"an unreachable Redis":  behindInOutage,
		"a write that ran late": lateWrite,
		"out of memory":         behindOutOfMemory,
	}.run(t)
}

type storeFunc = func(context.Context, map[string]int) error

func behind(store storeFunc) func(*config) {
	return func(c *config) { c.Store, c.WriteBehind = store, &tiered.WriteBehind{Delay: 5 * time.Millisecond} }
}

// gated returns a Store that waits for open.
func gated(o *origin) (store storeFunc, open func()) {
	opened := make(chan struct{})
	return func(ctx context.Context, values map[string]int) error {
		select {
		case <-opened:
			return o.store(ctx, values)
		case <-ctx.Done():
			return ctx.Err()
		}
	}, func() { close(opened) }
}

func flush(t *testing.T, c interface{ Flush(context.Context) error }) error {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	return c.Flush(ctx)
}

func wantStored(t *testing.T, o *origin, key string, want int) {
	t.Helper()
	got, _ := o.load(t.Context(), key)
	equal(t, "the origin's "+key, got, want)
}

func queuedWritesAreSeen(f *fleet) {
	o, n := newOrigin(), f.node()
	store, open := gated(o)
	a, b := f.node().cache(o, behind(store), noRefresh(shortTTL)), n.cache(o, behind(store), noRefresh(shortTTL))
	o.set("new", 0)
	must(f.T, a.Write(f.Context(), "k", 2))
	must(f.T, a.Write(f.Context(), "k", 3))
	must(f.T, a.Write(f.Context(), "new", 3))
	for _, lose := range []func() error{
		func() error { return nil },
		func() error { return a.Invalidate(f.Context(), "k", "new") },
		func() error { return a.Clear(f.Context()) },
		func() error { return a.Refresh(f.Context(), "k") },
		func() error { time.Sleep(shortTTL); return nil },
	} {
		must(f.T, lose())
		n.sync()
		wantGet(f.T, b, "k", 3)
		found, err := b.GetMany(f.Context(), []string{"k", "other", "new"})
		equal(f.T, "batch", fmt.Sprint(found, err), "map[k:3 new:3 other:1] <nil>")
	}
	equal(f.T, "loads", o.loadsOf("k"), 0)

	open()
	must(f.T, flush(f.T, b))
	wantStored(f.T, o, "k", 3)
	equal(f.T, "keys left pending", f.admin.Exists(f.Context(), "tc::{queue:c}:latest").Val(), 0)
}

func storeIsRetried(f *fleet) {
	o := newOrigin()
	var calls atomic.Int64
	c := f.node().cache(o, behind(func(ctx context.Context, values map[string]int) error {
		if n := calls.Add(1); n == 1 {
			panic("oops")
		} else if n < 40 {
			return errOrigin
		}
		return o.store(ctx, values)
	}))
	for _, key := range keyRange(0, 50) {
		must(f.T, c.Write(f.Context(), key, 2))
	}
	must(f.T, flush(f.T, c))
	for _, key := range keyRange(0, 50) {
		wantStored(f.T, o, key, 2)
	}
}

func badWrites(f *fleet) {
	o := newOrigin()
	var mended atomic.Bool
	c := f.node().cache(o, behind(func(ctx context.Context, values map[string]int) error {
		if !mended.Load() && (values["bad"] == 2 || values["rewritten"] == 2 || values["discarded"] == 2) {
			return errors.New("violates a constraint")
		} else if !mended.Load() && values["rejected"] == 2 {
			return fmt.Errorf("too long: %w", tiered.ErrRejected)
		}
		return o.store(ctx, values)
	}))
	for _, key := range append([]string{"bad", "rejected", "rewritten", "discarded"}, keyRange(0, 30)...) {
		must(f.T, c.Write(f.Context(), key, 2))
	}
	eventually(f.T, "the others are stored", func() bool {
		found, _ := o.loadMany(f.Context(), keyRange(0, 30))
		return !slices.ContainsFunc(keyRange(0, 30), func(key string) bool { return found[key] != 2 })
	})
	must(f.T, c.Write(f.Context(), "later", 2)) // shows that the origin works
	isError(f.T, flush(f.T, c), tiered.ErrRejected)
	eventually(f.T, "reads agree with the origin", func() bool { return receive(f.T, goGet(f.Context(), c, "bad")).version == 1 })

	failed, err := c.FailedWrites(f.Context())
	must(f.T, err)
	byKey := map[string]tiered.FailedWrite[string, int]{}
	for _, w := range failed {
		byKey[w.Key] = w
	}
	bad := byKey["bad"]
	equal(f.T, "set aside", fmt.Sprintln(len(failed), bad.Value, bad.Ref.Keys, bad.Reason), "4 2 [bad] violates a constraint\n")

	must(f.T, c.Write(f.Context(), "rewritten", 3))
	must(f.T, c.DiscardWrites(f.Context(), byKey["discarded"]))
	mended.Store(true)
	must(f.T, c.RetryWrites(f.Context(), failed...))
	wantGet(f.T, c, "bad", 2)
	must(f.T, flush(f.T, c))
	for key, want := range map[string]int{"bad": 2, "rejected": 2, "rewritten": 3, "discarded": 1} {
		wantStored(f.T, o, key, want)
	}
}

func fullQueue(f *fleet) {
	o := newOrigin()
	store, open := gated(o)
	c := f.node().cache(o, behind(store), func(c *config) { c.WriteBehind.MaxWrites = 2 })
	must(f.T, c.Write(f.Context(), "k", 2))
	must(f.T, c.Write(f.Context(), "k", 3))
	isError(f.T, c.Write(f.Context(), "k", 4), tiered.ErrQueueFull)
	wantGet(f.T, c, "k", 3)
	open()
	must(f.T, flush(f.T, c))
	must(f.T, c.Write(f.Context(), "k", 5))
}

func queueOfTwoShapes(f *fleet) {
	o := newOrigin()
	older := f.node().cache(o, behind(o.store), func(c *config) { c.Version = "any" })
	newer := newCache(f.node(), tiered.Config[string, struct{ Version int }]{
		WriteBehind: &tiered.WriteBehind{Delay: 5 * time.Millisecond},
		Store: func(_ context.Context, values map[string]struct{ Version int }) error {
			for key, value := range values {
				o.set(key, value.Version)
			}
			return nil
		},
	})
	for i, key := range keyRange(0, 20) {
		must(f.T, older.Write(f.Context(), key, 2))
		if i%2 == 0 {
			must(f.T, newer.Write(f.Context(), key, struct{ Version int }{3}))
		}
	}
	must(f.T, flush(f.T, newer))
	for i, key := range keyRange(0, 20) {
		wantStored(f.T, o, key, 3-i%2)
	}
}

// TestKilledWorkers makes 100,000 writes to 1,000 keys. Three workers are killed,
// each after a Store that it has not acknowledged.
func TestKilledWorkers(t *testing.T) {
	f := newFleet(t, redistest.Start(t).Addr())
	const rounds, perPhase = 100, 25
	o, keys := newOrigin(), keyRange(0, 1000)
	var calls atomic.Int64
	store := func(ctx context.Context, values map[string]int) error {
		calls.Add(1)
		return o.store(ctx, values)
	}
	for first := 1; first <= rounds; first += perPhase {
		last := first+perPhase > rounds
		n, ours := f.node(), store
		if !last {
			ours, _ = gated(o)
		}
		c := n.cache(o, behind(ours))
		var writers sync.WaitGroup
		for some := range slices.Chunk(keys, 5) {
			writers.Go(func() {
				for i := range perPhase * len(some) {
					if err := c.Write(f.Context(), some[i%len(some)], first+i/len(some)); err != nil {
						f.Error(err)
					}
				}
			})
		}
		writers.Wait()
		if last {
			must(f.T, flush(f.T, c))
			break
		}
		must(f.T, n.Close())
		worker := startChild(f, "worker")
		worker.kill()
		for _, line := range worker.lines {
			var values map[string]int
			must(f.T, json.Unmarshal([]byte(line), &values))
			must(f.T, store(f.Context(), values))
		}
	}
	for _, key := range keys {
		wantStored(f.T, o, key, rounds)
	}
	f.Logf("%d writes took %d calls of Store", rounds*len(keys), calls.Load())
	if calls.Load()*20 > int64(rounds*len(keys)) {
		f.Fail()
	}
}

func evictingRedis(f *fleet, _ *redistest.Server) {
	o := newOrigin()
	cfg := config{Name: "c", TTL: time.Hour}
	behind(o.store)(&cfg)
	must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory-policy", "allkeys-lru").Err())
	_, err := tiered.New(f.node().Client, cfg)
	mentions(f.T, err, "maxmemory-policy allkeys-lru")

	// Redis is down at the start, and turns out to evict.
	proxy := redistest.NewProxy(f, f.addr)
	proxy.Refuse()
	n := f.nodeAt(proxy.Addr(), brisk)
	c := newCache(n, cfg)
	proxy.Heal()
	n.sync()
	mentions(f.T, c.Write(f.Context(), "k", 2), "maxmemory-policy")
	must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory-policy", "volatile-lru").Err())
	must(f.T, c.Write(f.Context(), "k", 2))
}

func behindInOutage(f *fleet, _ *redistest.Server) {
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	store, _ := gated(o)
	n := f.nodeAt(proxy.Addr(), brisk)
	c := n.cache(o, behind(store), func(c *config) { c.Breaker, c.LocalTTL = &tiered.Breaker{MinLoads: 2}, shortTTL })
	must(f.T, c.Write(f.Context(), "queued", 2))
	wantAll(f.T, c, keyRange(0, 5), 1)
	proxy.Refuse()
	n.awaitOutage()

	if err := c.Write(f.Context(), "k", 2); err == nil || errors.Is(err, tiered.ErrDeferred) {
		f.Fatalf("a write that was not queued gave %v", err)
	}
	for _, key := range keyRange(0, 5) { // not reloaded, nor held against the origin
		failed := c.Stats().LoadErrors
		wantGet(f.T, c, key, 1)
		eventually(f.T, "the refresh gives up", func() bool { return c.Stats().LoadErrors > failed })
	}
	wantGet(f.T, c, "queued", 1) // no read fails, though the queue is out of reach
	proxy.Heal()
	eventually(f.T, "the queued write is seen again", func() bool { return receive(f.T, goGet(f.Context(), c, "queued")).version == 2 })
}

func lateWrite(f *fleet, _ *redistest.Server) {
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	n := f.nodeAt(proxy.Addr(), brisk)
	slow, quick := n.cache(o, behind(o.store)), f.node().cache(o, behind(o.store))
	n.tap.add(tapRule{"seize", true, func(redis.Cmder) { proxy.Blackhole() }})
	if slow.Write(f.Context(), "k", 2) == nil {
		f.Fatal("a write into a black hole succeeded")
	}
	must(f.T, quick.Write(f.Context(), "k", 3))
	proxy.Heal()
	n.sync()
	must(f.T, flush(f.T, quick))
	wantStored(f.T, o, "k", 3)
}

func behindOutOfMemory(f *fleet, _ *redistest.Server) {
	o := newOrigin()
	store, open := gated(o)
	c := f.node().cache(o, behind(store))
	must(f.T, c.Write(f.Context(), "k", 2))
	must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory", "1").Err())
	mentions(f.T, c.Write(f.Context(), "k", 3), "OOM")
	open()
	must(f.T, flush(f.T, c))
	wantStored(f.T, o, "k", 2)
}

func behindAndLag(f *fleet) {
	primary, replica := newOrigin(), newOrigin()
	c := f.node().cache(replica, behind(primary.store), func(c *config) { c.ReplicaLag = 2 * time.Second })
	must(f.T, c.Write(f.Context(), "k", 2))
	must(f.T, flush(f.T, c))
	must(f.T, c.Invalidate(f.Context(), "k"))
	wantGet(f.T, c, "k", 2)
	eventually(f.T, "the write is forgotten", func() bool { return f.admin.Exists(f.Context(), "tc::{queue:c}:latest").Val() == 0 })
}

func unawareReader(f *fleet) {
	o, n := newOrigin(), f.node()
	store, open := gated(o)
	writer, reader := f.node().cache(o, behind(store)), n.cache(o)
	must(f.T, writer.Write(f.Context(), "k", 2))
	must(f.T, writer.Write(f.Context(), "kept", 2))
	must(f.T, writer.Invalidate(f.Context(), "k"))
	wantGet(f.T, reader, "k", 1)
	open()
	eventually(f.T, "the reader is right", func() bool { return receive(f.T, goGet(f.Context(), reader, "k")).version == 2 })
	must(f.T, flush(f.T, writer))
	wantGet(f.T, reader, "kept", 2)
	equal(f.T, "loads of a value that was right", o.loadsOf("kept"), 0)
}

func hotBadKey(f *fleet, _ *redistest.Server) {
	o := newOrigin()
	store, open := gated(o)
	c := f.node().cache(o, behind(func(ctx context.Context, values map[string]int) error {
		if _, bad := values["bad"]; bad {
			return errOrigin
		}
		return store(ctx, values)
	}))
	must(f.T, c.Write(f.Context(), "bad", 2))
	_, err := f.admin.Pipelined(f.Context(), func(pipe redis.Pipeliner) error {
		for range 10_000 { // as that many earlier writes would leave it
			pipe.XAdd(f.Context(), &redis.XAddArgs{Stream: "tc::{queue:c}", Values: []string{"k", "tc:c:bad"}})
		}
		return nil
	})
	must(f.T, err)
	must(f.T, c.Write(f.Context(), "good", 2))
	open()
	isError(f.T, flush(f.T, c), tiered.ErrRejected)
	wantStored(f.T, o, "good", 2)
}

func largeWrites(f *fleet, _ *redistest.Server) {
	var stored, largest atomic.Int64
	opened := make(chan struct{})
	c := newCache(f.node(), tiered.Config[int, []byte]{WriteBehind: new(tiered.WriteBehind), Store: func(_ context.Context, values map[int][]byte) error {
		<-opened
		stored.Add(int64(len(values)))
		largest.Store(max(largest.Load(), int64(len(values))))
		return nil
	}})
	value := make([]byte, 3<<20)
	rand.Read(value)
	for key := range 6 {
		if err := c.Write(f.Context(), key, value); err != nil {
			f.Error(err)
		}
	}
	close(opened)
	must(f.T, flush(f.T, c))
	if stored.Load() != 6 || largest.Load() > 2 {
		f.Fatalf("%d were stored, up to %d at once", stored.Load(), largest.Load())
	}
}

func cancelledWrite(f *fleet, _ *redistest.Server) {
	o, n := newOrigin(), f.node()
	store, _ := gated(o)
	c := n.cache(o, behind(store))
	ahead := n.stallReply("add")
	go func() { _ = c.Write(f.Context(), "ahead", 2) }()
	ahead.await()

	ctx, cancel := context.WithTimeout(f.Context(), 200*time.Millisecond)
	defer cancel()
	time.AfterFunc(300*time.Millisecond, ahead.release)
	want := 2
	if c.Write(ctx, "k", 2) != nil { // it was cancelled before it was sent
		want = 1
	}
	wantGet(f.T, c, "k", want)
	must(f.T, c.Write(f.Context(), "behind", 2))
	must(f.T, c.Invalidate(f.Context(), "k"))
	wantGet(f.T, c, "k", want)
}
