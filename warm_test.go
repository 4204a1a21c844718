package tiercache_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

func TestWarming(t *testing.T) {
	group{
		"Preload within limits":        preloadLimits,
		"Preload fails and stops":      preloadStops,
		"Preload leaves no load":       preloadLeavesNoLoad,
		"KeepFresh":                    keepFresh,
		"MergeLoads":                   mergeLoads,
		"MergeLoads, and refreshes":    mergeRefreshes,
		"a lost loader stops no other": lostLoaders,
		"a loader reads a batchmate":   batchMate,
	}.run(t)
}

// miniredis is too slow to renew the leases of twenty nodes in time.
func TestPreloadOnTwentyNodes(t *testing.T) {
	f := newFleet(t, redistest.Start(t).Addr())
	o, keys := newOrigin(), keyRange(0, 1200)
	var preloads sync.WaitGroup
	var caches []*cache
	var progress [20][]int
	for i := range progress {
		caches = append(caches, f.node().cache(o, func(c *config) {
			c.PreloadProgress = func(done int) { progress[i] = append(progress[i], done) }
		}))
	}
	for _, c := range caches {
		preloads.Go(func() {
			if err := c.Preload(f.Context(), slices.Values(keys)); err != nil {
				f.Error(err)
			}
		})
	}
	preloads.Wait()

	var ttls []time.Duration
	for _, key := range keys {
		equal(f.T, "loads of "+key, o.loadsOf(key), 1)
		ttls = append(ttls, f.admin.PTTL(f.Context(), "tc:c:"+key).Val())
	}
	if least, most := slices.Min(ttls), slices.Max(ttls); least < 29*time.Minute || most-least < 25*time.Minute {
		f.Errorf("the TTLs run from %v to %v", least, most)
	}
	for i, c := range caches {
		if len(progress[i]) != 3 || !slices.IsSorted(progress[i]) || progress[i][2] != len(keys) {
			f.Errorf("the progress was %v", progress[i])
		}
		equal(f.T, "entries in memory", c.Stats().LocalEntries, len(keys))
	}
}

func preloadLimits(f *fleet) {
	var running, excess atomic.Int64
	c := newCache(f.node(), config{MaxLoads: 4, MaxQueue: 1, Load: func(context.Context, string) (int, error) {
		defer running.Add(-1)
		if running.Add(1) > 2 {
			excess.Add(1)
		}
		time.Sleep(time.Millisecond)
		return 1, nil
	}})
	must(f.T, c.Preload(f.Context(), slices.Values(keyRange(0, 60))))
	equal(f.T, "loads", c.Stats().Loads, 60)
	equal(f.T, "loads beyond half of MaxLoads", excess.Load(), 0)
}

func preloadStops(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.Fallback = func(string, error) (int, error) { return -1, nil } })
	endless := func(yield func(string) bool) {
		for i := 0; yield(keyRange(i, i+1)[0]); i++ {
		}
	}
	o.fail(errOrigin)
	isError(f.T, c.Preload(f.Context(), endless), errOrigin)
	o.fail(nil)
	ctx, cancel := context.WithTimeout(f.Context(), 50*time.Millisecond)
	defer cancel()
	isError(f.T, c.Preload(ctx, endless), context.DeadlineExceeded)
	ctx, stop := context.WithCancelCause(f.Context())
	stop(errOrigin)
	isError(f.T, c.Preload(ctx, endless), context.Canceled)
}

func preloadLeavesNoLoad(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o)
	o.fail(errOrigin)
	slow, quick := o.stallNext(f.T), o.stallNext(f.T)
	done := make(chan error, 1)
	go func() { done <- c.Preload(f.Context(), slices.Values(keyRange(0, 1000))) }()
	slow.await()
	quick.await()
	quick.release()
	eventually(f.T, "a batch has failed", func() bool { return c.Stats().LoadErrors == 1 })
	select {
	case err := <-done:
		f.Fatalf("Preload left a load running, and returned %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	slow.release()
	isError(f.T, receive(f.T, done), errOrigin)
	o.fail(nil)
	must(f.T, c.Preload(f.Context(), slices.Values(keyRange(0, 1000))))
}

func keepFresh(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) {
		c.RefreshAfter, c.LocalTTL, c.KeepFresh = 50*time.Millisecond, 200*time.Millisecond, slices.Values([]string{"a", "b"})
	})
	eventually(f.T, "they are refreshed unread", func() bool { return o.loadsOf("a") > 3 && o.loadsOf("b") > 3 })
	equal(f.T, "misses", c.Stats().Misses, 0)
	must(f.T, c.Invalidate(f.Context(), "a"))
	eventually(f.T, "it is loaded again", func() bool {
		_, ok, _ := c.Peek(f.Context(), "a")
		return ok
	})
}

func merging(c *config) { c.MergeLoads, c.MaxLoads = true, 1 }

func mergeLoads(f *fleet) {
	o := newOrigin()
	o.set("k0", 0)
	c := f.node().cache(o, merging)
	load := o.stallNext(f.T)
	lone := goGet(f.Context(), c, "lone")
	load.await()

	var reads []<-chan answer
	for _, key := range keyRange(0, 50) {
		reads = append(reads, goMiss(f.T, c, key, 2)...)
	}
	load.release()
	wantAnswers(f.T, 1, append(reads[2:], lone)...)
	mentions(f.T, receive(f.T, reads[0]).err, "not found")
	if calls := o.calls(); len(calls) > 3 || len(calls[0]) != 1 { // the last read may have just missed the second
		f.Fatalf("LoadMany was called with %v", calls)
	}
}

// lostLoaders has the only refresh that may run exit its goroutine, or never return.
func lostLoaders(f *fleet) {
	n := f.node()
	for name, lose := range map[string]func(){"exit": runtime.Goexit, "hang": func() { <-f.Context().Done() }} {
		for _, merge := range []bool{false, true} {
			var loads atomic.Int64
			c := newCache(n, config{
				Name: fmt.Sprint(name, merge), MergeLoads: merge, MaxLoads: 2, RefreshAfter: time.Millisecond, LoadTimeout: time.Second,
				LoadMany: func(_ context.Context, keys []string) (map[string]int, error) {
					version := int(loads.Add(1))
					if version == 2 {
						lose()
					}
					return map[string]int{keys[0]: version}, nil
				},
			})
			eventually(f.T, "a later refresh succeeds", func() bool { return receive(f.T, goGet(f.Context(), c, "k")).version > 2 })
		}
	}
}

func mergeRefreshes(f *fleet) {
	o, keys := newOrigin(), keyRange(0, 50)
	c := f.node().cache(o, func(c *config) { c.MergeLoads, c.RefreshAfter = true, time.Millisecond })
	wantAll(f.T, c, keys, 1)
	time.Sleep(time.Millisecond)
	o.stallNext(f.T)
	eventually(f.T, "refreshes share a load", func() bool {
		for _, key := range keys {
			wantGet(f.T, c, key, 1)
		}
		return slices.ContainsFunc(o.calls()[1:], func(keys []string) bool { return len(keys) > 1 })
	})
	equal(f.T, "misses", c.Stats().Misses, 50)
}

func batchMate(f *fleet) {
	var c *cache
	c = newCache(f.node(), config{MaxLoads: 1, LoadMany: func(ctx context.Context, keys []string) (map[string]int, error) {
		if slices.Contains(keys, "self") {
			return c.GetMany(ctx, keys)
		}
		found := map[string]int{"parent": 1}
		if !slices.Contains(keys, "child") {
			return found, nil
		}
		parent, err := c.Get(ctx, "parent")
		found["child"] = parent
		return found, err
	}})
	wantAll(f.T, c, []string{"child", "parent"}, 1)
	_, err := c.GetMany(f.Context(), []string{"self", "other"})
	mentions(f.T, err, "read a key that it is loading")
}
