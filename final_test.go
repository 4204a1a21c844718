package tiercache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// A race starts a load of key that stalls having read version 1. It returns a
// function that waits for the end of that load.
type race func(t *testing.T, o *origin, n *node, c *cache, key string) (load *stall, ended func())

var races = map[string]race{
	"miss": func(t *testing.T, o *origin, _ *node, c *cache, key string) (*stall, func()) {
		load := o.stallNext(t)
		read := goGet(t.Context(), c, key)
		return load, func() { wantAnswers(t, 1, read) }
	},
	"batch": func(t *testing.T, o *origin, _ *node, c *cache, key string) (*stall, func()) {
		load, done := o.stallNext(t), make(chan error, 1)
		go func() {
			_, err := c.GetMany(t.Context(), []string{key + "-before", key, key + "-after"})
			done <- err
		}()
		return load, func() { must(t, receive(t, done)) }
	},
	"preload": func(t *testing.T, o *origin, _ *node, c *cache, key string) (*stall, func()) {
		load, done := o.stallNext(t), make(chan error, 1)
		go func() { done <- c.Preload(t.Context(), slices.Values([]string{key, key + "-after"})) }()
		return load, func() { must(t, receive(t, done)) }
	},
	"refresh": func(t *testing.T, o *origin, n *node, c *cache, key string) (*stall, func()) {
		wantGet(t, c, key, 1)
		time.Sleep(2 * raceRefresh)
		load, fills := o.stallNext(t), n.tap.count("fill")
		wantGet(t, c, key, 1)
		return load, func() {
			eventually(t, "the refresh tries its fill", func() bool { return n.tap.count("fill") > fills })
		}
	},
}

const raceRefresh = 5 * time.Millisecond

// wantCached checks the key without starting a refresh, which would hide a stale value.
func wantCached(t *testing.T, c *cache, key string, version int) {
	t.Helper()
	if got, ok, err := c.Peek(t.Context(), key); err != nil || ok && got != version {
		t.Fatalf("Peek(%q) = %v, %v, %v; want version %d or nothing", key, got, ok, err, version)
	}
}

// raceInvalidation holds each kind of load against an invalidation from the
// same node and from another, with and without a second load under way.
func raceInvalidation(f *fleet, adjust func(*config), invalidate func(n *node, c *cache, key string) error, secondLoads ...string) {
	for name, start := range races {
		for _, from := range []int{0, 1} {
			for _, second := range append(secondLoads, "none") {
				f.Run(fmt.Sprintf("%s/from %d/second load %s", name, from, second), func(t *testing.T) {
					f, o, key := newFleet(t, f.addr), newOrigin(), t.Name()
					nodes := []*node{f.node(), f.node(), f.node()}
					var caches []*cache
					for _, n := range nodes {
						caches = append(caches, n.cache(o, adjust, func(c *config) { c.RefreshAfter = raceRefresh }))
					}

					stale, ended := start(t, o, nodes[0], caches[0], key)
					stale.await()
					o.set(key, 2)
					must(t, invalidate(nodes[from], caches[from], key))
					for i, n := range nodes {
						if i != from {
							n.sync()
						}
					}

					finish := func() {}
					if second != "none" {
						fresh := o.stallNext(t)
						read := goGet(t.Context(), caches[slices.Index([]string{"here", "there"}, second)], key)
						fresh.await()
						finish = func() {
							fresh.release()
							wantAnswers(t, 2, read)
						}
					}
					stale.release()
					ended()
					for _, c := range caches {
						wantCached(t, c, key, 2)
					}
					finish()
					for _, c := range caches {
						wantGet(t, c, key, 2)
					}
				})
			}
		}
	}
}

func staleLoads(f *fleet) {
	raceInvalidation(f, func(*config) {}, func(n *node, c *cache, key string) error {
		return c.Invalidate(n.t.Context(), key)
	}, "here", "there")
}

// stalledReply invalidates a key while the reply to a command is on its way.
func stalledReply(f *fleet, word string, prepare func(here, there *cache, key string)) {
	o, n := newOrigin(), f.node()
	here, there := n.cache(o), f.node().cache(o)
	for name, invalidator := range map[string]*cache{"a": here, "b": there} {
		// Also with no later read, which would overwrite what the first leaves in memory.
		for key, lateReads := range map[string]int{name + "0": 0, name + "1": 1} {
			prepare(here, there, key)
			reply := n.stallReply(word)
			read := goGet(f.Context(), here, key)
			reply.await()
			o.set(key, 2)
			must(f.T, invalidator.Invalidate(f.Context(), key))
			n.sync()
			var late []<-chan answer
			for range lateReads {
				late = append(late, goGet(f.Context(), here, key))
			}
			reply.release()
			wantAnswers(f.T, 1, read)
			wantAnswers(f.T, 2, late...)
			wantGet(f.T, here, key, 2)
		}
	}
}

func staleFillReply(f *fleet) { stalledReply(f, "fill", func(_, _ *cache, _ string) {}) }

func staleRedisRead(f *fleet) {
	stalledReply(f, reads, func(_, there *cache, key string) { wantGet(f.T, there, key, 1) })
}

// The read that follows an invalidation finds the value by its claim.
func staleClaimReply(f *fleet) {
	stalledReply(f, "claim", func(here, there *cache, key string) {
		wantGet(f.T, here, key, 1)
		must(f.T, here.Invalidate(f.Context(), key))
		wantGet(f.T, there, key, 1)
	})
}

func massInvalidation(f *fleet) {
	o, keys := newOrigin(), keyRange(0, 5000)
	nodes := []*node{f.node(), f.node(), f.node()}
	var caches []*cache
	for _, n := range nodes {
		caches = append(caches, n.cache(o))
		wantAll(f.T, caches[len(caches)-1], keys, 1)
	}
	var writers sync.WaitGroup
	for some := range slices.Chunk(keys, len(keys)/20) {
		writers.Go(func() {
			for _, key := range some {
				o.set(key, 2)
				if err := caches[0].Invalidate(f.Context(), key); err != nil {
					f.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for i, n := range nodes {
		n.sync()
		equal(f.T, "entries left", caches[i].Stats().LocalEntries, 0)
		wantAll(f.T, caches[i], keys, 2)
	}
}

func invalidationByMessage(f *fleet) {
	o, n := newOrigin(), f.nodeAt(f.addr, tiered.ClientConfig{MaxLag: time.Hour, RedisTimeout: patience})
	c := n.cache(o)
	wantGet(f.T, c, "k", 1)
	poll := n.stallReply(polls)
	defer poll.release()
	poll.await()

	o.set("k", 2)
	must(f.T, f.node().cache(o).Invalidate(f.Context(), "k"))
	eventually(f.T, "the message arrives", func() bool { return c.Stats().LocalEntries == 0 })
	wantGet(f.T, c, "k", 2)
}

func silentSubscription(f *fleet) {
	const maxLag = 200 * time.Millisecond
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	n := f.nodeAt(proxy.Addr(), tiered.ClientConfig{MaxLag: maxLag, RedisTimeout: patience})
	deaf, writer := n.cache(o), f.node().cache(o)
	wantAll(f.T, deaf, []string{"k", "other"}, 1)
	proxy.MuteSubscribers()

	o.set("k", 2)
	must(f.T, writer.Invalidate(f.Context(), "k"))
	time.Sleep(maxLag)
	wantGet(f.T, deaf, "k", 2)

	// With the poll held up too, a read must wait for it rather than trust memory.
	poll := n.stallReply(polls)
	poll.await()
	o.set("k", 3)
	must(f.T, writer.Invalidate(f.Context(), "k"))
	time.Sleep(maxLag)
	read := goGet(f.Context(), deaf, "k")
	time.AfterFunc(maxLag/4, poll.release)
	wantAnswers(f.T, 3, read)

	before := n.tap.count(reads)
	wantGet(f.T, deaf, "other", 1)
	equal(f.T, "reads of Redis for a key that did not change", n.tap.count(reads), before)
}

// overflowOfLog returns more bytes of keys than Redis logs.
func overflowOfLog() []string {
	keys := keyRange(0, 400)
	for i := range keys {
		keys[i] += strings.Repeat("-", 4000)
	}
	return keys
}

func gapBeyondLog(f *fleet) {
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	n := f.nodeAt(proxy.Addr(), steady)
	deaf, writer := n.cache(o), f.node().cache(o)
	wantAll(f.T, deaf, []string{"k", "other"}, 1)
	proxy.MuteSubscribers()
	poll := n.stallReply(polls)
	poll.await()

	o.set("k", 2)
	must(f.T, writer.Invalidate(f.Context(), "k"))
	must(f.T, writer.Invalidate(f.Context(), overflowOfLog()...))
	poll.release()
	n.sync()

	wantGet(f.T, deaf, "k", 2)
	wantGet(f.T, deaf, "other", 1)
	equal(f.T, "loads of a key that did not change", o.loadsOf("other"), 1)
	equal(f.T, "gaps logged", strings.Count(n.logs.String(), "may have been missed"), 1)
}

func invalidatedFasterThanLoaded(f *fleet) {
	var version, running, most atomic.Int64
	writer := newCache(f.node(), config{})
	// Every load is overtaken, by its own invalidation.
	load := func(ctx context.Context, key string) (int, error) {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		return int(version.Add(1)), writer.Invalidate(ctx, key)
	}
	var readers sync.WaitGroup
	for range 3 {
		c := newCache(f.node(), config{Load: load})
		for range 20 {
			readers.Go(func() {
				for range 5 {
					if got, err := c.Get(f.Context(), "k"); err != nil || got == 0 {
						f.Errorf("got %v, %v", got, err)
					}
				}
			})
		}
	}
	readers.Wait()
	if most.Load() > 3*4 {
		f.Fatalf("%d loads of one key ran at once", most.Load())
	}
}

func alwaysLosing(f *fleet) {
	o, n := newOrigin(), f.node()
	rival := f.node().cache(o)
	overtake := func() {
		// The key is invalidated, and a third node gets the new lease first.
		lease := f.admin.Get(f.Context(), "tc:c:k").Val()
		if err := errors.Join(rival.Invalidate(f.Context(), "k"), n.Sync(f.Context())); err != nil {
			f.Error(err)
		}
		f.admin.Set(f.Context(), "tc:c:k", lease[:3]+"newtoken"+lease[11:], time.Minute)
	}
	load := o.stallNext(f.T)
	goGet(f.Context(), rival, "k")
	load.await()
	n.tap.add(tapRule{word: "claim", do: func(redis.Cmder) { overtake() }})

	wantGet(f.T, n.cache(o), "k", 1)
	equal(f.T, "fills by the loser", n.tap.count("fill"), 0)
	equal(f.T, "claims by the loser", n.tap.count("claim"), 4)
}

func opaqueMessage(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o)
	wantGet(f.T, c, "k", 1)

	o.set("k", 2)
	_, err := f.admin.TxPipelined(f.Context(), func(tx redis.Pipeliner) error {
		tx.Del(f.Context(), "tc:c:k")
		tx.HSet(f.Context(), "tc::stream", "seq", 1, "log:1", "\x02 a body of a later release")
		tx.Publish(f.Context(), "tc::stream:0", "no message at all")
		return nil
	})
	must(f.T, err)
	n.sync()
	wantGet(f.T, c, "k", 2)
}

func otherKeysStay(f *fleet) {
	o, n := newOrigin(), f.node()
	c, keys := n.cache(o), keyRange(0, 1000)
	wantAll(f.T, c, keys, 1)
	must(f.T, f.node().cache(o).Invalidate(f.Context(), keyRange(1000, 21000)...))
	n.sync()
	wantAll(f.T, c, keys, 1)
	equal(f.T, "hits in memory", c.Stats().LocalHits, 1000)
}

// unsettledLink holds the poll for longer than a read waits for it.
func unsettledLink(f *fleet) {
	const maxLag = 100 * time.Millisecond
	o, proxy := newOrigin(), redistest.NewProxy(f, f.addr)
	n := f.nodeAt(proxy.Addr(), tiered.ClientConfig{MaxLag: maxLag, RedisTimeout: 500 * time.Millisecond})
	c := n.cache(o)
	wantGet(f.T, c, "k", 1)
	proxy.MuteSubscribers()
	poll := n.stallReply(polls)
	defer poll.release()
	poll.await()

	o.set("k", 2)
	must(f.T, f.node().cache(o).Invalidate(f.Context(), "k"))
	time.Sleep(maxLag)
	wantGet(f.T, c, "k", 2)
}
