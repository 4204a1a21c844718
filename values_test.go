package tiercache_test

import (
	"context"
	"database/sql"
	"math"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/tiered"
)

type order struct {
	ID      uuid.UUID
	Placed  time.Time
	Note    sql.NullString
	Total   decimal.Decimal
	Lines   [][]int
	Labels  map[string]string
	Gift    *order
	Invoice string
}

func newOrder() order {
	return order{
		ID:      uuid.MustParse("7b1f0a52-3c0e-4f55-9d0a-0e8f6f1c2a11"),
		Placed:  time.Date(2026, 3, 1, 12, 0, 0, 5, time.FixedZone("", 5*3600+1800)),
		Note:    sql.NullString{String: "ring twice", Valid: true},
		Total:   decimal.RequireFromString("19.99"),
		Lines:   [][]int{{1, 2}, {}, nil},
		Labels:  map[string]string{"a": "b"},
		Gift:    &order{Lines: [][]int{{3}}, Total: decimal.New(1, 0)},
		Invoice: strings.Repeat("large enough to be compressed ", 200),
	}
}

func loadOrder(context.Context, string) (order, error) { return newOrder(), nil }

func wantOrder(f *fleet, got order, err error) {
	f.Helper()
	must(f.T, err)
	want := newOrder()
	equal(f.T, "time", got.Placed.Format(time.RFC3339Nano), want.Placed.Format(time.RFC3339Nano))
	got.Placed = want.Placed
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("got %+v\nwant %+v", got, want)
	}
}

func richValues(f *fleet) {
	for name, format := range map[string]codec.Codec[order]{"default": nil, "json": codec.JSON[order]()} {
		cfg := tiered.Config[string, order]{Name: name, Load: loadOrder, Codec: format}
		a, b := newCache(f.node(), cfg), newCache(f.node(), cfg)
		for _, c := range []*tiered.Cache[string, order]{a, a, b, b} {
			got, err := c.Get(f.Context(), "k")
			wantOrder(f, got, err)
		}
		equal(f.T, "Redis hits", b.Stats().RedisHits, 1)
		if size := f.admin.StrLen(f.Context(), "tc:"+name+":k").Val(); size > 1000 {
			f.Fatalf("%d bytes are stored", size)
		}
	}
}

func resultsArePrivate(f *fleet) {
	spoil := func(o order) { o.Lines[0][0], o.Labels["a"], o.Gift.Lines[0][0] = -1, "spoilt", -1 }
	var loaded order
	cfg := tiered.Config[string, order]{Load: func(context.Context, string) (order, error) {
		loaded = newOrder()
		return loaded, nil
	}}
	a, b := newCache(f.node(), cfg), newCache(f.node(), cfg)
	for key, read := range map[string]func(*tiered.Cache[string, order], string) (order, error){
		"get": func(c *tiered.Cache[string, order], key string) (order, error) { return c.Get(f.Context(), key) },
		"batch": func(c *tiered.Cache[string, order], key string) (order, error) {
			found, err := c.GetMany(f.Context(), []string{key})
			return found[key], err
		},
	} {
		for _, c := range []*tiered.Cache[string, order]{a, a, a, b, b, b} {
			got, err := read(c, key)
			wantOrder(f, got, err)
			spoil(got)
			spoil(loaded)
			got, _, err = c.Peek(f.Context(), key)
			wantOrder(f, got, err)
			spoil(got)
		}
	}

	cfg.ShareValues = true
	shared := newCache(f.node(), cfg)
	first, _ := shared.Get(f.Context(), "get")
	second, _ := shared.Get(f.Context(), "get")
	equal(f.T, "a shared pointer", first.Gift, second.Gift)
}

func twoShapes(f *fleet) {
	type before struct{ Version int }
	type after struct {
		Name    string
		Version int
	}
	o, oldNode, newNode := newOrigin(), f.node(), f.node()
	oldCache := newCache(oldNode, tiered.Config[string, before]{Load: func(ctx context.Context, key string) (before, error) {
		version, err := o.load(ctx, key)
		return before{version}, err
	}})
	newerCache := newCache(newNode, tiered.Config[string, after]{Load: func(ctx context.Context, key string) (after, error) {
		version, err := o.load(ctx, key)
		return after{"name", version}, err
	}})

	for version := 1; version <= 6; version++ {
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				if got, err := oldCache.Get(f.Context(), "k"); err != nil || got != (before{version}) {
					f.Errorf("got %v, %v; want version %d", got, err, version)
				}
			})
			readers.Go(func() {
				if got, err := newerCache.Get(f.Context(), "k"); err != nil || got != (after{"name", version}) {
					f.Errorf("got %v, %v; want version %d", got, err, version)
				}
			})
		}
		readers.Wait()
		equal(f.T, "loads", o.loadsOf("k"), 2*version)

		o.set("k", version+1)
		invalidate := []func(context.Context, ...string) error{oldCache.Invalidate, newerCache.Invalidate}[version%2]
		must(f.T, invalidate(f.Context(), "k"))
		oldNode.sync()
		newNode.sync()
	}
}

func newVersion(f *fleet) {
	o := newOrigin()
	wantGet(f.T, f.node().cache(o), "k", 1)
	o.set("k", 2)
	wantGet(f.T, f.node().cache(o, func(c *config) { c.Version = "2" }), "k", 2)
}

func oddKeys(f *fleet) {
	odd := []string{"", "*", "__NULL__", "}", "{}", "{a}", ":", ":stream", "a\r\nb", "\x00", "\xff\xfe", "\xc1\x01\x01", " ", "'\"\\"}
	suffix := ""
	cfg := tiered.Config[string, string]{Load: func(_ context.Context, key string) (string, error) { return key + suffix, nil }}
	n := f.node()
	a, b := newCache(f.node(), cfg), newCache(n, cfg)
	for _, key := range odd {
		wantGet(f.T, a, key, key)
		wantGet(f.T, b, key, key)
	}
	equal(f.T, "Redis hits", b.Stats().RedisHits, uint64(len(odd)))

	suffix = "!"
	for i, key := range odd {
		must(f.T, a.Invalidate(f.Context(), key))
		n.sync()
		wantGet(f.T, b, key, key+"!")
		for _, other := range odd[i+1:] {
			wantGet(f.T, b, other, other)
		}
	}
}

func foreignData(f *fleet) {
	o, ctx := newOrigin(), f.Context()
	a, b := f.node().cache(o), f.node().cache(o)
	o.set("sound", 9)
	wantGet(f.T, a, "sound", 9)
	sound := f.admin.Get(ctx, "tc:c:sound").Val()
	damaged := func(key string, damage func(string) string) {
		wantGet(f.T, f.node().cache(o), strings.TrimPrefix(key, "tc:c:"), 1)
		f.admin.Set(ctx, key, damage(f.admin.Get(ctx, key).Val()), 0)
	}

	for name, plant := range map[string]func(key string){
		"text":          func(key string) { f.admin.Set(ctx, key, `{"json": "of another program, longer than a head"}`, 0) },
		"empty":         func(key string) { f.admin.Set(ctx, key, "", 0) },
		"short":         func(key string) { f.admin.Set(ctx, key, "\xc1\x01\x01", 0) },
		"endless lease": func(key string) { f.admin.Set(ctx, key, "\xc1\x01\x01"+strings.Repeat("\x7f", 24), 0) },
		"later format":  func(key string) { f.admin.Set(ctx, key, "\xc1\x02"+sound[2:], 0) },
		"another key's": func(key string) { f.admin.Set(ctx, key, sound, 0) },
		"truncated":     func(key string) { damaged(key, func(s string) string { return s[:len(s)-1] }) },
		"flipped":       func(key string) { damaged(key, func(s string) string { return s[:len(s)-1] + "\x07" }) },
		"list":          func(key string) { f.admin.RPush(ctx, key, "x") },
		"hash":          func(key string) { f.admin.HSet(ctx, key, "x", "y") },
		"set":           func(key string) { f.admin.SAdd(ctx, key, "x") },
	} {
		plant("tc:c:" + name)
		wantGet(f.T, a, name, 1)
		if got, ok, err := b.Peek(ctx, name); got != 1 || !ok {
			f.Errorf("%s was not replaced: %v, %v, %v", name, got, ok, err)
		}
	}

	n := f.node()
	c := n.cache(o)
	must(f.T, f.admin.Set(ctx, "tc::stream", "not even a hash", 0).Err())
	n.sync()
	must(f.T, c.Invalidate(ctx, "sound"))
	wantGet(f.T, c, "sound", 9)
}

func wantKey[K comparable](f *fleet, key K, text func(K) string, want string) {
	f.Helper()
	c := newCache(f.node(), tiered.Config[K, int]{Key: text, Load: func(context.Context, K) (int, error) { return 1, nil }})
	wantGet(f.T, c, key, 1)
	equal(f.T, "keys named "+want, f.admin.Exists(f.Context(), "tc:c:"+want).Val(), 1)
}

func keyTypes(f *fleet) {
	type sku string
	type pair struct{ Tenant, ID string }
	wantKey(f, sku("a-1"), nil, "a-1")
	wantKey(f, int64(math.MinInt64), nil, "-9223372036854775808")
	wantKey(f, uint64(math.MaxUint64), nil, "18446744073709551615")
	wantKey(f, newOrder().ID, nil, newOrder().ID.String())
	wantKey(f, pair{"a:b", `c\`}, func(p pair) string { return tiered.JoinKey(p.Tenant, p.ID) }, `a\:b:c\\`)

	// Keys with one text are one key.
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.Key = strings.ToLower })
	wantGet(f.T, c, "Ann", 1)
	o.set("Ann", 2)
	must(f.T, c.Invalidate(f.Context(), "ANN"))
	wantGet(f.T, c, "Ann", 2)
}

func namespaces(f *fleet) {
	n, other := f.node(), f.nodeAt(f.addr, tiered.ClientConfig{Prefix: "app:prod", RedisTimeout: patience})
	var caches []*cache
	for version, place := range []struct {
		*node
		name string
	}{{n, "a"}, {n, "b"}, {other, "a"}} {
		o := newOrigin()
		o.set("k", version+1)
		caches = append(caches, place.cache(o, func(c *config) { c.Name = place.name }))
		wantGet(f.T, caches[version], "k", version+1)
	}
	must(f.T, caches[2].Invalidate(f.Context(), "k"))
	must(f.T, caches[0].Invalidate(f.Context(), "k"))
	for i, entries := range []int{0, 1, 0} {
		equal(f.T, "entries", caches[i].Stats().LocalEntries, entries)
	}
}

func peek(f *fleet) {
	o := newOrigin()
	o.set("missing", 0)
	a, b := f.node().cache(o), f.node().cache(o)
	peek := func(key string, want int) {
		f.Helper()
		got, ok, err := b.Peek(f.Context(), key)
		if err != nil || got != want || ok != (want != 0) {
			f.Fatalf("Peek(%q) = %v, %v, %v", key, got, ok, err)
		}
	}
	peek("k", 0)
	equal(f.T, "loads", o.loadsOf("k"), 0)
	_, err := a.GetMany(f.Context(), []string{"k", "missing"})
	must(f.T, err)
	peek("k", 1)
	peek("k", 1)
	peek("missing", 0)
}
