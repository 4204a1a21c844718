package tiercache_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func wantNoLease(f *fleet, key string) {
	f.Helper()
	equal(f.T, "what Redis holds", f.admin.Get(f.Context(), "tc:c:"+key).Val(), "")
}

func firstCallerCancels(f *fleet) {
	type tenant struct{}
	o := newOrigin()
	c := f.node().cache(o, func(c *config) {
		c.Load = func(ctx context.Context, key string) (int, error) {
			if ctx.Value(tenant{}) != "first" {
				return 0, errors.New("the first caller's values are missing")
			}
			return o.load(ctx, key)
		}
	})
	load := o.stallNext(f.T)
	ctx, cancel := context.WithCancel(context.WithValue(f.Context(), tenant{}, "first"))
	first := goGet(ctx, c, "k")
	load.await()
	waiters := append(goMiss(f.T, c, "k", 20), goMiss(f.T, f.node().cache(o), "k", 5)...)
	cancel()
	isError(f.T, receive(f.T, first).err, context.Canceled)
	load.release()
	wantAnswers(f.T, 1, waiters...)
	equal(f.T, "loads", o.loadsOf("k"), 1)
}

func waiterDeadline(f *fleet) {
	o, n := newOrigin(), f.node()
	here, there := n.cache(o), f.node().cache(o)
	load := o.stallNext(f.T)
	first := goGet(f.Context(), here, "k")
	load.await()
	giveUp := func(c *cache, key string) {
		ctx, cancel := context.WithTimeout(f.Context(), 50*time.Millisecond)
		defer cancel()
		isError(f.T, receive(f.T, goGet(ctx, c, key)).err, context.DeadlineExceeded)
	}
	giveUp(here, "k")
	giveUp(there, "k")
	load.release()
	wantAnswers(f.T, 1, first)

	defer n.stallReply(reads).release()
	giveUp(here, "waiting for Redis")
}

type chain struct{ Next *chain }

func loadGoesWrong(f *fleet) {
	failure := errors.New("the database is away")
	for cause, fault := range map[string]func() (*chain, error){
		failure.Error(): func() (*chain, error) { return nil, failure },
		"panic: oops":   func() (*chain, error) { panic("oops") },
		"Goexit":        func() (*chain, error) { runtime.Goexit(); return nil, nil },
		"encoding": func() (*chain, error) {
			cycle := new(chain)
			cycle.Next = cycle
			return cycle, nil
		},
	} {
		load := newStall(f.T)
		c := newCache(f.node(), tiered.Config[string, *chain]{MaxLoads: 1})
		errs := make(chan error)
		var once sync.Once
		for range 20 {
			go func() {
				_, err := c.GetOrLoad(f.Context(), cause, func(ctx context.Context) (*chain, error) {
					once.Do(func() { load.hold(ctx) })
					return fault()
				})
				errs <- err
			}()
		}
		eventually(f.T, "the reads miss", func() bool { return c.Stats().Misses == 20 })
		load.release()
		for range 20 {
			mentions(f.T, receive(f.T, errs), cause)
		}
		wantNoLease(f, cause)
		_, err := c.GetOrLoad(f.Context(), cause, func(context.Context) (*chain, error) { return new(chain), nil })
		must(f.T, err)
	}
}

func loadTimeout(f *fleet) {
	stuck := make(chan struct{})
	defer close(stuck)
	c := newCache(f.node(), config{LoadTimeout: 50 * time.Millisecond})
	_, err := c.GetOrLoad(f.Context(), "k", func(context.Context) (int, error) {
		<-stuck // deaf to its context
		return 1, nil
	})
	isError(f.T, err, context.DeadlineExceeded)
	mentions(f.T, err, "LoadTimeout")
	wantNoLease(f, "k")

	partial := newCache(f.node(), config{LoadTimeout: 15 * time.Millisecond, LoadMany: func(ctx context.Context, _ []string) (map[string]int, error) {
		<-ctx.Done()
		return nil, nil // the rows so far
	}})
	for _, key := range keyRange(0, 5) {
		_, err := partial.Get(f.Context(), key)
		isError(f.T, err, context.DeadlineExceeded)
	}
}

// nesting returns a cache with one load slot, whose loader of a key reads the
// key that needs gives for it.
func nesting(f *fleet, o *origin, needs map[string]string) (c *cache) {
	c = newCache(f.node(), config{MaxLoads: 1, Load: func(ctx context.Context, key string) (int, error) {
		version, err := o.load(ctx, key)
		if other, ok := needs[key]; ok {
			more, err := c.Get(ctx, other)
			return version + more, err
		}
		return version, err
	}})
	return c
}

func nestedLoad(f *fleet) {
	c := nesting(f, newOrigin(), map[string]string{"child": "parent", "parent": "root"})
	wantAnswers(f.T, 3, goGet(f.Context(), c, "child"))
}

func nestedQueuedLoad(f *fleet) {
	o := newOrigin()
	c := nesting(f, o, map[string]string{"child": "parent"})
	load := o.stallNext(f.T)
	child := goGet(f.Context(), c, "child")
	load.await()
	parent := goGet(f.Context(), c, "parent")
	eventually(f.T, "the parent queues", func() bool { return c.Stats().QueuedLoads == 1 })
	load.release()
	wantAnswers(f.T, 2, child)
	wantAnswers(f.T, 1, parent)
	equal(f.T, "loads of the parent", o.loadsOf("parent"), 1)
}

func ownKey(f *fleet) {
	c := nesting(f, newOrigin(), map[string]string{"self": "self", "a": "b", "b": "a"})
	for _, key := range []string{"self", "a"} {
		mentions(f.T, receive(f.T, goGet(f.Context(), c, key)).err, "read a key that it is loading")
		wantNoLease(f, key)
	}
}

func mutualLoaders(f *fleet) {
	o, needs := newOrigin(), map[string]string{"a": "b", "b": "a"}
	var reads []<-chan answer
	loads := []*stall{o.stallNext(f.T), o.stallNext(f.T)}
	for i, key := range []string{"a", "b"} {
		reads = append(reads, goGet(f.Context(), nesting(f, o, needs), key))
		loads[i].await()
	}
	loads[0].release()
	loads[1].release()
	for _, read := range reads {
		mentions(f.T, receive(f.T, read).err, "read a key that it is loading")
	}
}

func sizeLimits(f *fleet) {
	o, n := newOrigin(), f.node()
	c, longest := n.cache(o), strings.Repeat("k", tiered.MaxKeySize)
	wantGet(f.T, c, longest, 1)
	_, err := c.Get(f.Context(), longest+"k")
	mentions(f.T, err, "4097 bytes")
	found, err := c.GetMany(f.Context(), []string{longest + "k", "k"})
	mentions(f.T, err, "4097 bytes")
	equal(f.T, "the other key of the batch", found["k"], 1)
	o.set("k", 2)
	mentions(f.T, c.Invalidate(f.Context(), longest+"k", "k"), "4097 bytes")
	wantGet(f.T, c, "k", 2)
	_, err = c.GetMany(f.Context(), make([]string, tiered.MaxBatch+1))
	mentions(f.T, err, "100001 keys")

	blobs := newCache(n, tiered.Config[int, []byte]{Name: "blob", Load: func(_ context.Context, size int) ([]byte, error) {
		return make([]byte, size), nil
	}})
	for _, size := range []int{16<<20 + 1, 16<<20 + 1, 15 << 20, 15 << 20} {
		blob, err := blobs.Get(f.Context(), size)
		must(f.T, err)
		equal(f.T, "size", len(blob), size)
	}
	equal(f.T, "loads", blobs.Stats().Loads, 3)
	equal(f.T, "keys stored", len(f.admin.Keys(f.Context(), "tc:blob:*").Val()), 1)
	equal(f.T, "warnings", strings.Count(n.logs.String(), "16 MiB"), 1)
}

func closeDuringTraffic(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o, func(c *config) { c.LocalBytes, c.RefreshAfter = 16<<10, time.Millisecond })
	keys := keyRange(0, 200)
	key := func() string { return keys[rand.IntN(len(keys))] }
	calls := []func() error{
		func() error { _, err := c.Get(f.Context(), key()); return err },
		func() error { _, err := c.GetMany(f.Context(), []string{key(), key()}); return err },
		func() error { _, _, err := c.Peek(f.Context(), key()); return err },
		func() error { return c.Invalidate(f.Context(), key()) },
		func() error { return n.Sync(f.Context()) },
	}
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			var err error
			for err == nil {
				err = calls[i%len(calls)]()
			}
			if !errors.Is(err, tiered.ErrClosed) {
				f.Error(err)
			}
		})
	}
	eventually(f.T, "there is traffic", func() bool { return c.Stats().Loads > 100 })
	must(f.T, n.Close())
	for _, call := range calls {
		isError(f.T, call(), tiered.ErrClosed)
	}
	callers.Wait()
	must(f.T, n.Close())
	_, err := tiered.New(n.Client, config{Name: "late", TTL: time.Hour})
	isError(f.T, err, tiered.ErrClosed)
}

func closeDuringLoad(f *fleet) {
	o, n := newOrigin(), f.node()
	load := o.stallNext(f.T)
	read := goGet(f.Context(), n.cache(o), "k")
	load.await()
	must(f.T, n.Close())
	isError(f.T, receive(f.T, read).err, tiered.ErrClosed)
	wantNoLease(f, "k")
}

// The tests below look at the whole process, so they do not run in parallel.

func TestCloseLeavesNoGoroutine(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		defer rdb.Close()
		before := goleak.IgnoreCurrent()

		client, err := tiered.NewClient(rdb, steady)
		must(t, err)
		o := newOrigin()
		c := (&node{Client: client, t: t}).cache(o)
		wantAll(t, c, keyRange(0, 100), 1)
		must(t, c.Invalidate(t.Context(), "k1"))
		load := o.stallNext(t)
		read := goGet(t.Context(), c, "k1")
		load.await()
		must(t, client.Close())
		receive(t, read)

		goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer"),
			goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer.func2"))
		must(t, rdb.Ping(t.Context()).Err())
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestLocalBytesBoundsTheHeap(t *testing.T) {
	const budget = 8 << 20
	type value struct {
		Text  string
		Words []string
		Index map[int]int
	}
	redistest.Each(t, func(t *testing.T, addr string) {
		f := newFleet(t, addr)
		n := f.node()
		before := liveHeap()
		var loaded int
		rng := rand.New(rand.NewPCG(1, 2))
		c := newCache(n, tiered.Config[int, value]{LocalBytes: budget, LoadMany: func(_ context.Context, keys []int) (map[int]value, error) {
			values := make(map[int]value)
			for _, key := range keys {
				var v value
				switch kind := rng.IntN(1000); {
				case kind < 2:
					v.Text = strings.Repeat("x", 200_000)
				case kind < 100:
					v.Words = strings.Fields(strings.Repeat("word ", 300))
				case kind < 200:
					v.Index = make(map[int]int)
					for i := range 100 {
						v.Index[i] = i
					}
				}
				values[key] = v
				loaded += 64 + len(v.Text) + 20*len(v.Words) + 16*len(v.Index)
			}
			return values, nil
		}})
		for next := 0; loaded < 10*budget; {
			keys := make([]int, 500)
			for i := range keys {
				keys[i], next = next, next+1
			}
			for range 2 { // the second read makes the entries worth keeping
				_, err := c.GetMany(t.Context(), keys)
				must(t, err)
			}
		}
		full, entries := liveHeap(), c.Stats().LocalEntries
		if strings.HasSuffix(t.Name(), "miniredis") { // it shares this heap
			must(t, n.Close())
			before = liveHeap()
		}
		used := full - before
		t.Logf("%d entries take %.2f times LocalBytes", entries, float64(used)/budget)
		if used > budget*3/2 || used < budget/2 {
			t.Errorf("the heap grew by %d bytes under a budget of %d", used, budget)
		}
	})
}

func TestHitAllocatesNothing(t *testing.T) {
	type flat struct {
		Name    string
		Created time.Time
	}
	redistest.Each(t, func(t *testing.T, addr string) {
		n := newFleet(t, addr).nodeAt(addr, tiered.ClientConfig{MaxLag: time.Hour, RedisTimeout: patience})
		c := newCache(n, tiered.Config[int64, flat]{Load: func(context.Context, int64) (flat, error) { return flat{Name: "x"}, nil }})
		ctx := t.Context()
		allocs := testing.AllocsPerRun(10_000, func() {
			if _, err := c.Get(ctx, 123456); err != nil {
				t.Error(err)
			}
		})
		equal(t, "allocations", allocs, 0)
	})
}

func mutualCaches(f *fleet) {
	o, n := newOrigin(), f.node()
	var caches [2]*cache
	var (
		loads []*stall
		reads []<-chan answer
	)
	for i, name := range []string{"users", "teams"} {
		caches[i] = newCache(n, config{Name: name, MaxLoads: 1, Load: func(ctx context.Context, key string) (int, error) {
			if key == "leaf" {
				return 1, nil
			}
			if _, err := o.load(ctx, key); err != nil {
				return 0, err
			}
			return caches[1-i].Get(ctx, "leaf")
		}})
	}
	for _, c := range caches {
		loads = append(loads, o.stallNext(f.T))
		reads = append(reads, goGet(f.Context(), c, "k"))
		loads[len(loads)-1].await()
	}
	loads[0].release()
	loads[1].release()
	wantAnswers(f.T, 1, reads...)
}
