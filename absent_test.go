package tiercache_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func TestAbsentKeys(t *testing.T) {
	group{
		"Validate":                    validate,
		"one scan for the fleet":      func(f *fleet) { filterShared(f.T, f.node) },
		"a row added during a scan":   rowAddedDuringScan,
		"Clear and tags":              filterAndMarks,
		"an outage, and a gap":        filterInOutage,
		"a failing scan":              failingScan,
		"a queued write":              filterAndQueue,
		"rebuilt periodically, sized": filterRebuilt,
	}.run(t)
}

// A table is an origin that has only the rows given to it.
type table struct {
	mu      sync.Mutex
	rows    map[string]int
	scans   int
	scanErr error
	stall   *stall
}

func newTable(keys ...string) *table {
	t := &table{rows: make(map[string]int)}
	t.insert(keys...)
	return t
}

func (t *table) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

func (t *table) insert(keys ...string) {
	t.change(func() {
		for _, key := range keys {
			t.rows[key] = 1
		}
	})
}

func (t *table) scanCount() (n int) {
	t.change(func() { n = t.scans })
	return n
}

func (t *table) cache(n *node, adjust ...func(*config)) *cache {
	return n.cache(nil, append([]func(*config){func(c *config) { c.Load, c.LoadMany, c.Keys = nil, t.load, t.keys }}, adjust...)...)
}

func (t *table) load(_ context.Context, keys []string) (map[string]int, error) {
	found := make(map[string]int)
	t.change(func() {
		for _, key := range keys {
			if version, ok := t.rows[key]; ok {
				found[key] = version
			}
		}
	})
	return found, nil
}

func (t *table) keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		t.mu.Lock()
		keys, stall, err := slices.Collect(maps.Keys(t.rows)), t.stall, t.scanErr
		t.scans, t.stall = t.scans+1, nil
		t.mu.Unlock()
		if stall != nil {
			stall.hold(ctx)
		}
		for _, key := range keys {
			if !yield(key, err) {
				return
			}
		}
	}
}

func awaitFilter(t *testing.T, caches ...*cache) {
	t.Helper()
	for _, c := range caches {
		eventually(t, "the filter is in use", func() bool { return c.Stats().FilterReady })
	}
}

func wantFiltered(t *testing.T, c *cache, key string) {
	t.Helper()
	before := c.Stats().Filtered
	_, err := c.Get(t.Context(), key)
	isError(t, err, tiered.ErrNotFound)
	in, _ := c.Inspect(t.Context(), key)
	equal(t, "Inspect's Filtered", in.Filtered, true)
	equal(t, "reads filtered", c.Stats().Filtered-before, 1)
}

func validate(f *fleet) {
	malformed := errors.New("not a number")
	o, n := newOrigin(), f.node()
	c := n.cache(o, func(c *config) {
		c.Store, c.Fallback = o.store, func(string, error) (int, error) { return -1, nil }
		c.Validate = func(key string) error {
			if _, err := strconv.Atoi(key); err != nil {
				return malformed
			}
			return nil
		}
	})
	_, err := c.Get(f.Context(), "x")
	_, _, peekErr := c.Peek(f.Context(), "x")
	for _, err := range []error{err, peekErr, c.Set(f.Context(), "x", 1), c.Write(f.Context(), "x", 1), c.Refresh(f.Context(), "x")} {
		isError(f.T, err, malformed)
	}
	equal(f.T, "questions to any tier", n.tap.count(reads)+len(o.calls()), 0)
	found, err := c.GetMany(f.Context(), []string{"x", "1"})
	isError(f.T, err, malformed)
	equal(f.T, "the good key", found["1"], 1)
}

func filterShared(t *testing.T, connect func() *node) {
	db, named := newTable(keyRange(0, 1000)...), func(c *config) { c.Name = "filtered" }
	nodes := []*node{connect(), connect(), connect()}
	var caches []*cache
	for _, n := range nodes {
		caches = append(caches, db.cache(n, named))
	}
	awaitFilter(t, caches...)
	wantFiltered(t, caches[0], "new")
	db.insert("new")
	must(t, caches[0].Invalidate(t.Context(), "new"))

	// This one starts after the insert, which the stored filter lacks.
	nodes = append(nodes, connect())
	caches = append(caches, db.cache(nodes[3], named))
	wantGet(t, caches[3], "new", 1)
	awaitFilter(t, caches[3])
	for i, c := range caches {
		nodes[i].sync()
		must(t, c.Invalidate(t.Context(), "unrelated"))
		wantAll(t, c, append(keyRange(0, 1000), "new"), 1)
		wantFiltered(t, c, "absent")
	}
	late := db.cache(connect(), named, func(c *config) { c.LocalBytes = 1 })
	awaitFilter(t, late)
	wantGet(t, late, "new", 1)
	equal(t, "scans", db.scanCount(), 1)
}

func TestFloodOfAbsentKeys(t *testing.T) {
	f := newFleet(t, redistest.Start(t).Addr())
	const absent = 1_000_000
	hot := keyRange(0, 500)
	c := newTable(keyRange(0, 100_000)...).cache(f.node(), func(c *config) { c.LocalBytes = 1 << 20 })
	awaitFilter(f.T, c)
	wantAll(f.T, c, hot, 1)
	wantAll(f.T, c, hot, 1)

	before := c.Stats()
	for from := 100_000; from < 100_000+absent; from += 10_000 {
		found, err := c.GetMany(f.Context(), keyRange(from, from+10_000))
		must(f.T, err)
		equal(f.T, "keys found", len(found), 0)
	}
	passed := absent - (c.Stats().Filtered - before.Filtered)
	if f.Logf("%d of %d absent keys passed the filter", passed, absent); passed > absent/100 {
		f.Fail()
	}
	wantAll(f.T, c, hot, 1)
	equal(f.T, "hot keys still in memory", c.Stats().LocalHits-before.LocalHits, uint64(len(hot)))
}

func rowAddedDuringScan(f *fleet) {
	db := newTable("old")
	scan := newStall(f.T)
	db.stall = scan
	nodes := []*node{f.node(), f.node()}
	caches := []*cache{db.cache(nodes[0]), db.cache(nodes[1])}
	scan.await()
	wantGet(f.T, caches[0], "old", 1) // reads go through meanwhile
	db.insert("own", "foreign")
	must(f.T, caches[0].Invalidate(f.Context(), "own"))
	must(f.T, f.node().Invalidate(f.Context(), caches[0].Ref("foreign")))
	scan.release()
	awaitFilter(f.T, caches...)
	for i, c := range caches {
		nodes[i].sync()
		wantAll(f.T, c, []string{"old", "own", "foreign"}, 1)
		wantFiltered(f.T, c, "absent")
	}
}

func filterAndMarks(f *fleet) {
	db, n := newTable("old"), f.node()
	c := db.cache(n, tagged)
	for key, ref := range map[string]tiered.Ref{"a": tiered.Tag("key:a"), "b": tiered.All("c")} {
		awaitFilter(f.T, c)
		wantFiltered(f.T, c, key)
		db.insert(key)
		must(f.T, n.Invalidate(f.Context(), ref))
		wantGet(f.T, c, key, 1)
	}
	must(f.T, n.Invalidate(f.Context(), tiered.Tag("version:0"))) // which every missing key has
	eventually(f.T, "the filter is rebuilt", func() bool {
		before := c.Stats().Filtered
		_, _ = c.Get(f.Context(), time.Now().String())
		return c.Stats().Filtered > before
	})
}

func filterInOutage(f *fleet) {
	db, proxy := newTable("old"), redistest.NewProxy(f, f.addr)
	n, writer := f.nodeAt(proxy.Addr(), brisk), f.node()
	c := db.cache(n)
	awaitFilter(f.T, c)
	proxy.Refuse()
	eventually(f.T, "trust runs out", func() bool { return n.Stats().Outage != nil && !n.Stats().Trusted })

	db.insert("a", "b")
	must(f.T, writer.Invalidate(f.Context(), c.Ref("a", "b")))
	wantGet(f.T, c, "a", 1)
	must(f.T, writer.Invalidate(f.Context(), c.Ref(overflowOfLog()...)))
	proxy.Heal()
	n.sync()
	wantGet(f.T, c, "b", 1)
	awaitFilter(f.T, c)
}

func failingScan(f *fleet) {
	db, n := newTable("a", "b"), f.node()
	db.scanErr = errOrigin
	c := db.cache(n)
	eventually(f.T, "the failure is logged", func() bool { return n.logs.String() != "" })
	wantAll(f.T, c, []string{"a", "b"}, 1)
	equal(f.T, "a filter in use", c.Stats().FilterReady, false)
}

func filterAndQueue(f *fleet) {
	db := newTable("old")
	store, _ := gated(newOrigin())
	must(f.T, db.cache(f.node(), behind(store), func(c *config) { c.Keys = nil }).Write(f.Context(), "queued", 2))
	c := db.cache(f.node(), behind(store))
	awaitFilter(f.T, c)
	wantGet(f.T, c, "queued", 2)
}

func filterRebuilt(f *fleet) {
	db := newTable("old")
	c := db.cache(f.node(), func(c *config) { c.KeysInterval = time.Second })
	awaitFilter(f.T, c)
	db.insert(keyRange(0, 50_000)...) // behind the cache's back
	eventually(f.T, "the rows show", func() bool { return receive(f.T, goGet(f.Context(), c, "k7")).err == nil })
	before := c.Stats().Filtered
	_, err := c.GetMany(f.Context(), keyRange(50_000, 51_000))
	if filtered := c.Stats().Filtered - before; err != nil || filtered < 990 {
		f.Fatalf("%d of 1,000 absent keys were filtered: %v", filtered, err)
	}
}
