package tiercache_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/tiered"
)

func TestManyKeysAtOnce(t *testing.T) {
	group{
		"tags and Clear":            func(f *fleet) { tagsAndClear(f.T, f.node) },
		"Clear races every load":    clearRaces,
		"a tag races every load":    tagRaces,
		"a tag and a shared load":   tagVoidsSharedLoad,
		"tags on a missing key":     tagsOnNotFound,
		"deferred tags":             deferredTags,
		"a release without tags":    untaggedRecords,
		"too many tags":             tooManyTags,
		"other tags stay":           otherTagsStay,
		"Clear voids a stale lease": clearVoidsLease,
	}.run(t)
}

// tagged gives each entry a tag from its key and one from its value.
func tagged(c *config) {
	c.Tags = func(key string, version int) []string { return []string{"key:" + key, fmt.Sprint("version:", version)} }
}

func tagsAndClear(t *testing.T, connect func() *node) {
	o, keys := newOrigin(), keyRange(0, 20)
	writer, reader := connect(), connect()
	other := func(c *config) { c.Name = "other" }
	a, b := reader.cache(o, tagged), reader.cache(o, tagged, other)
	wantAll(t, a, keys, 1)
	wantAll(t, b, keys, 1)
	change := func(version int, ref tiered.Ref) {
		for _, key := range keys {
			o.set(key, version)
		}
		must(t, writer.Invalidate(t.Context(), ref))
		reader.sync()
	}

	change(2, tiered.Tag("key:k0"))
	wantGet(t, connect().cache(o, tagged), "k0", 2) // a process that never heard the message
	for _, c := range []*cache{a, b} {
		wantGet(t, c, "k0", 2)
		wantAll(t, c, keys[1:], 1)
	}
	change(3, tiered.Tag("version:1"))
	wantGet(t, a, "k0", 2)
	wantAll(t, a, keys[1:], 3)
	wantAll(t, b, keys[1:], 3)

	change(4, tiered.All("other"))
	wantAll(t, connect().cache(o, tagged, other), keys, 4)
	wantAll(t, b, keys, 4)
	wantAll(t, a, keys[1:], 3)
}

func clearRaces(f *fleet) {
	raceInvalidation(f, func(*config) {}, func(n *node, c *cache, _ string) error { return c.Clear(n.t.Context()) }, "here", "there")
}

// No second load can start beside the first, whose tags nobody knows yet.
func tagRaces(f *fleet) {
	raceInvalidation(f, tagged, func(n *node, _ *cache, key string) error {
		return n.Invalidate(n.t.Context(), tiered.Tag("key:"+key))
	})
}

func tagVoidsSharedLoad(f *fleet) {
	o, n, far := newOrigin(), f.node(), f.node()
	c := n.cache(o, tagged)
	load := o.stallNext(f.T)
	early := goGet(f.Context(), c, "k")
	load.await()
	o.set("k", 2)
	must(f.T, n.Invalidate(f.Context(), tiered.Tag("version:1")))
	far.sync()
	late := append(goMiss(f.T, c, "k", 5), goMiss(f.T, far.cache(o, tagged), "k", 5)...)
	load.release()
	wantAnswers(f.T, 1, early)
	wantAnswers(f.T, 2, late...)
}

func tagsOnNotFound(f *fleet) {
	type row struct{ Shelf string }
	n, exists := f.node(), false
	c := newCache(n, tiered.Config[string, *row]{
		Tags: func(key string, r *row) []string { return []string{"tenant:" + key, "shelf:" + r.Shelf} },
		Load: func(context.Context, string) (*row, error) {
			if !exists {
				return nil, tiered.ErrNotFound
			}
			return &row{"top"}, nil
		},
	})
	_, err := c.Get(f.Context(), "acme")
	isError(f.T, err, tiered.ErrNotFound)
	exists = true
	must(f.T, n.Invalidate(f.Context(), tiered.Tag("tenant:acme")))
	_, err = c.Get(f.Context(), "acme")
	must(f.T, err)
}

func deferredTags(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o, tagged)
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	flood := tiered.Ref{Tags: append(keyRange(0, 300_000), "key:k")} // more than the queue holds
	for i, ref := range []tiered.Ref{tiered.Tag("key:k"), tiered.All("c"), flood} {
		wantGet(f.T, c, "k", i+1)
		release := n.holdInvalidations()
		o.set("k", i+2)
		isError(f.T, n.Invalidate(ctx, ref), tiered.ErrDeferred)
		wantGet(f.T, c, "k", i+2)

		release()
		n.sync()
		fresh := f.node().cache(o, tagged)
		wantGet(f.T, fresh, "k", i+2)
		equal(f.T, "misses", fresh.Stats().Misses, 1)
	}
}

func untaggedRecords(f *fleet) {
	o := newOrigin()
	wantGet(f.T, f.node().cache(o), "k", 1)
	o.set("k", 2)
	wantGet(f.T, f.node().cache(o, tagged), "k", 2)
}

func tooManyTags(f *fleet) {
	n := f.node()
	c := n.cache(newOrigin(), func(c *config) { c.Tags = func(string, int) []string { return keyRange(0, tiered.MaxTags+1) } })
	_, err := c.Get(f.Context(), "k")
	mentions(f.T, err, "10001 tags")
	mentions(f.T, n.Invalidate(f.Context(), tiered.Tag(strings.Repeat("x", 5000))), "5000 bytes")
}

func otherTagsStay(f *fleet) {
	o, n, keys := newOrigin(), f.node(), keyRange(0, 1000)
	c := n.cache(o, tagged)
	wantAll(f.T, c, keys, 1)
	must(f.T, n.Invalidate(f.Context(), tiered.Ref{Tags: keyRange(0, 1000)}))
	wantAll(f.T, c, keys, 1)
	if hits := c.Stats().LocalHits; hits < 990 {
		f.Fatalf("only %d entries survived the invalidation of 1,000 other tags", hits)
	}
}

func clearVoidsLease(f *fleet) {
	o := newOrigin()
	load := o.stallNext(f.T)
	goGet(f.Context(), f.node().cache(o), "k")
	load.await()
	c := f.node().cache(o)
	o.set("k", 2)
	must(f.T, c.Clear(f.Context()))
	wantAnswers(f.T, 2, goGet(f.Context(), c, "k"))
}
