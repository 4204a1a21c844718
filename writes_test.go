package tiercache_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/l2"
	"github.com/tiercache/tiercache/tiered"
)

func TestWrites(t *testing.T) {
	group{
		"refs of several caches":        severalRefs,
		"Update, however it ends":       updateInvalidates,
		"Update, killed after a commit": updateKilled,
		"Update, slower than a lease":   slowUpdate,
		"Set races a load":              setRacesLoads,
		"Set and Refresh leave no miss": noMissInBetween,
		"Set after an unheard Clear":    setAfterClear,
		"racing Sets":                   racingSets,
		"racing Refreshes":              racingRefreshes,
		"a failed Refresh":              failedRefresh,
		"Forever, and a missed message": foreverIsCorrected,
		"Write, in either order":        writeOrders,
		"Write, many at once":           racingWrites,
		"Write, with a failing Store":   failingStore,
		"ReplicaLag":                    replicaLag,
		"ReplicaLag, unheard":           replicaLagUnheard,
	}.run(t)
}

func (o *origin) store(_ context.Context, values map[string]int) error {
	for key, version := range values {
		o.set(key, version)
	}
	return nil
}

func severalRefs(f *fleet) {
	o, writer, reader := newOrigin(), f.node(), f.node()
	named := func(name string) *cache { return reader.cache(o, func(c *config) { c.Name = name }) }
	a, b, c := named("a"), named("b"), named("c")
	for _, c := range []*cache{a, b, c} {
		wantAll(f.T, c, []string{"x", "y"}, 1)
	}
	o.set("x", 2)
	o.set("y", 2)
	err := writer.Invalidate(f.Context(), a.Ref("x"), tiered.Ref{Keys: []string{"x"}}, tiered.All("b"), c.Ref())
	mentions(f.T, err, "not the name of a cache")
	reader.sync()
	wantGet(f.T, a, "x", 2)
	wantGet(f.T, a, "y", 1)
	wantAll(f.T, b, []string{"x", "y"}, 2)
	wantAll(f.T, c, []string{"x", "y"}, 1)

	mentions(f.T, writer.Update(f.Context(), nil, tiered.All("a:b")), "not the name of a cache")
}

func intents(f *fleet) (n int) {
	for _, field := range f.admin.HKeys(f.Context(), "tc::stream").Val() {
		if strings.HasPrefix(field, "intent:") {
			n++
		}
	}
	return n
}

func updateInvalidates(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o)
	for i, test := range []struct {
		end  func(cancel func()) error
		want error
	}{
		{func(func()) error { return nil }, nil},
		{func(func()) error { return errOrigin }, errOrigin},
		{func(cancel func()) error { cancel(); return nil }, nil},
		{func(func()) error { panic("oops") }, nil},
		{func(func()) error { runtime.Goexit(); return nil }, nil},
	} {
		wantGet(f.T, c, "k", i+1)
		var err error
		var updater sync.WaitGroup
		updater.Go(func() {
			defer func() { _ = recover() }()
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			err = n.Update(ctx, func(context.Context) error {
				o.set("k", i+2)
				return test.end(cancel)
			}, c.Ref("k"))
		})
		updater.Wait()
		equal(f.T, "error", err, test.want)
		wantGet(f.T, f.node().cache(o), "k", i+2)
	}
	eventually(f.T, "the records are removed", func() bool { return intents(f) == 0 })
}

func updateKilled(f *fleet) {
	o := newOrigin()
	caches := []*cache{f.node().cache(o), f.node().cache(o)}
	writer := startChild(f, "update")
	o.set("other", 1)
	for _, c := range caches {
		wantAll(f.T, c, []string{"k", "other"}, 1)
	}
	o.set("k", 2) // the writer's commit
	writer.kill()

	killed := time.Now()
	for _, c := range caches {
		eventually(f.T, "the node is right", func() bool { return receive(f.T, goGet(f.Context(), c, "k")).version == 2 })
	}
	f.Logf("every node was right %v after the kill", time.Since(killed))
	eventually(f.T, "the record is removed", func() bool { return intents(f) == 0 })
	equal(f.T, "loads of another key", o.loadsOf("other"), 1)
}

func slowUpdate(f *fleet) {
	o, n := newOrigin(), f.node()
	c := f.node().cache(o)
	wantGet(f.T, c, "k", 1)
	must(f.T, n.Update(f.Context(), func(context.Context) error {
		time.Sleep(l2.LeaseLife * 3 / 2)
		equal(f.T, "entries, while the update lives", c.Stats().LocalEntries, 1)
		return nil
	}, c.Ref("k")))
}

func setRacesLoads(f *fleet) {
	o, n := newOrigin(), f.node()
	loading, setting := n.cache(o), f.node().cache(o)
	for key, c := range map[string]*cache{"here": loading, "there": setting} {
		load := o.stallNext(f.T)
		read := goGet(f.Context(), loading, key)
		load.await()
		waiter := goMiss(f.T, f.node().cache(o), key, 1)
		must(f.T, c.Set(f.Context(), key, 2))
		wantAnswers(f.T, 2, waiter...)
		load.release()
		wantAnswers(f.T, 1, read)
		n.sync()
		wantGet(f.T, loading, key, 2)
		wantGet(f.T, setting, key, 2)
	}
}

func endless(c *config) { c.TTL = tiered.Forever }

func noMissInBetween(f *fleet) {
	o, n := newOrigin(), f.node()
	writer, reader := f.node().cache(o, endless), n.cache(o, endless)
	must(f.T, writer.Set(f.Context(), "k", 1))

	ctx, stop := context.WithCancel(f.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	readers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			_, _ = reader.Get(f.Context(), "k")
		}
	})
	for version := 2; version < 40; version++ {
		if o.set("k", version); version%2 == 0 {
			must(f.T, writer.Set(f.Context(), "k", version))
		} else {
			must(f.T, writer.Refresh(f.Context(), "k"))
		}
		wantGet(f.T, writer, "k", version)
		n.sync()
		wantGet(f.T, reader, "k", version)
	}
	equal(f.T, "misses", reader.Stats().Misses+writer.Stats().Misses, 0)
	equal(f.T, "TTL in Redis", f.admin.PTTL(f.Context(), "tc:c:k").Val(), -1)
}

func racingSets(f *fleet) {
	nodes := []*node{f.node(), f.node()}
	caches := []*cache{newCache(nodes[0], config{}), newCache(nodes[1], config{})}
	must(f.T, caches[0].Set(f.Context(), "k", -1))
	var setters sync.WaitGroup
	for i := range 16 {
		setters.Go(func() {
			for range 5 {
				err := caches[i%2].Set(f.Context(), "k", i)
				if got, ok, _ := caches[i%2].Peek(f.Context(), "k"); err != nil || !ok || got < 0 {
					f.Errorf("after Set gave %v, Peek gave %v, %v", err, got, ok)
				}
			}
		})
	}
	setters.Wait()
	nodes[0].sync()
	nodes[1].sync()
	first, _, _ := caches[0].Peek(f.Context(), "k")
	wantGet(f.T, caches[1], "k", first)
}

func racingRefreshes(f *fleet) {
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		o, key := newOrigin(), fmt.Sprint(order)
		reader := f.node().cache(o)
		wantGet(f.T, reader, key, 1)
		var loads [2]*stall
		done := make(chan error)
		for i := range loads {
			o.set(key, i+2)
			loads[i] = o.stallNext(f.T)
			c := f.node().cache(o)
			go func() { done <- c.Refresh(f.Context(), key) }()
			loads[i].await()
		}
		loads[order[0]].release()
		time.Sleep(20 * time.Millisecond) // for the first to try its fill; either way must do
		loads[order[1]].release()
		must(f.T, errors.Join(receive(f.T, done), receive(f.T, done)))
		fresh := f.node().cache(o)
		wantGet(f.T, fresh, key, 3)
		equal(f.T, "misses", fresh.Stats().Misses, 0)
	}
}

func failedRefresh(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, endless)
	wantGet(f.T, c, "k", 1)
	o.set("k", 2)
	o.fail(errOrigin)
	isError(f.T, c.Refresh(f.Context(), "k"), errOrigin)
	o.fail(nil)
	wantGet(f.T, f.node().cache(o), "k", 2)

	o.set("k", 0)
	must(f.T, c.Refresh(f.Context(), "k"))
	_, err := c.Get(f.Context(), "k")
	isError(f.T, err, tiered.ErrNotFound)
}

func foreverIsCorrected(f *fleet) {
	p := newPair(f, endless)
	p.link.MuteSubscribers()
	must(f.T, p.reader.Set(f.Context(), "k", 2))
	eventually(f.T, "the deaf node is right", func() bool { return receive(f.T, goGet(f.Context(), p.writer, "k")).version == 2 })

	p.link.Refuse()
	p.origin.set("k", 3)
	isError(f.T, p.writer.Set(f.Context(), "k", 3), tiered.ErrDeferred)
	isError(f.T, p.writer.Refresh(f.Context(), "k"), tiered.ErrDeferred)
	must(f.T, p.writerNode.Update(f.Context(), func(context.Context) error { return nil }, p.writer.Ref("k")))
	p.link.Heal()
	p.wantEverywhere(3)
}

// writeOrders has two Writes take the lease in one order, and commit and end in every order.
func writeOrders(f *fleet) {
	for _, steps := range []string{"aAbB", "bBaA", "abAB", "abBA", "baAB", "baBA"} {
		o := newOrigin()
		type writer struct {
			before, after *stall
			done          chan error
		}
		var writers [2]writer
		var nodes []*node
		var caches []*cache
		for i := range writers {
			w, n := writer{newStall(f.T), newStall(f.T), make(chan error, 1)}, f.node()
			c := n.cache(o, func(c *config) {
				c.Store = func(ctx context.Context, values map[string]int) error {
					w.before.hold(ctx)
					defer w.after.hold(ctx)
					return o.store(ctx, values)
				}
			})
			wantGet(f.T, c, steps, 1)
			go func() { w.done <- c.Write(f.Context(), steps, 10+i) }()
			w.before.await()
			writers[i], nodes, caches = w, append(nodes, n), append(caches, c)
		}
		for _, step := range steps {
			if step >= 'a' {
				writers[step-'a'].before.release()
				writers[step-'a'].after.await()
			} else {
				writers[step-'A'].after.release()
				must(f.T, receive(f.T, writers[step-'A'].done))
			}
		}
		want, _ := o.load(f.Context(), steps)
		for i, c := range caches {
			nodes[i].sync()
			wantGet(f.T, c, steps, want)
		}
	}
}

func raceWrites(t *testing.T, nodes []*node, adjust func(*config)) {
	o, keys := newOrigin(), keyRange(0, 4)
	var writers sync.WaitGroup
	var caches []*cache
	for i, n := range nodes {
		c := n.cache(o, adjust, func(c *config) { c.Store = o.store })
		caches = append(caches, c)
		for j := range 8 {
			writers.Go(func() {
				for round := range 10 {
					key := keys[(j+round)%len(keys)]
					if err := c.Write(t.Context(), key, 1000*(i+1)+100*j+round); err != nil {
						t.Error(err)
					}
					_, _ = c.Get(t.Context(), key)
				}
			})
		}
	}
	writers.Wait()
	must(t, caches[0].Flush(t.Context()))
	want, _ := o.loadMany(t.Context(), keys)
	for i, c := range caches {
		nodes[i].sync()
		for _, key := range keys {
			wantGet(t, c, key, want[key])
		}
	}
}

func racingWrites(f *fleet) { raceWrites(f.T, []*node{f.node(), f.node(), f.node()}, func(*config) {}) }

func failingStore(f *fleet) {
	o, failure := newOrigin(), error(nil)
	c := f.node().cache(o, func(c *config) {
		c.Store = func(ctx context.Context, values map[string]int) error {
			return errors.Join(o.store(ctx, values), failure)
		}
	})
	must(f.T, c.Write(f.Context(), "k", 2))
	wantGet(f.T, c, "k", 2)
	equal(f.T, "loads after a Write", o.loadsOf("k"), 0)

	failure = errOrigin // and yet it commits
	isError(f.T, c.Write(f.Context(), "k", 3), errOrigin)
	wantGet(f.T, c, "k", 3)
	mentions(f.T, f.node().cache(o).Write(f.Context(), "k", 4), "Store")
}

const lag = 400 * time.Millisecond

func lagging(c *config) {
	c.StaleIfError, c.ReplicaLag, c.Tags = time.Hour, lag, func(string, int) []string { return []string{"t"} }
}

func replicaLag(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o, lagging)
	for version, ref := range []tiered.Ref{c.Ref("k"), tiered.Tag("t"), tiered.All("c"), c.Ref("k")} {
		time.Sleep(lag)
		wantGet(f.T, c, "k", version+1)
		if ttl := f.admin.PTTL(f.Context(), "tc:c:k").Val(); ttl < time.Minute {
			f.Fatalf("a value loaded outside the window has a TTL of %v", ttl)
		}

		writer := f.node()
		must(f.T, writer.Invalidate(f.Context(), ref))
		must(f.T, writer.Close())
		n.sync()
		reader := c
		if version == 3 { // a process that was not there to hear it
			reader = f.node().cache(o, lagging)
		}
		end := time.Now().Add(lag)
		wantGet(f.T, reader, "k", version+1) // the replica lags
		o.set("k", version+2)
		time.Sleep(time.Until(end))
		o.fail(errOrigin)
		isError(f.T, receive(f.T, goGet(f.Context(), reader, "k")).err, errOrigin) // it is no fallback either
		o.fail(nil)
		wantGet(f.T, reader, "k", version+2)
	}
}

// replicaLagUnheard has a process load after an invalidation that it has not yet heard of.
func replicaLagUnheard(f *fleet) {
	o := newOrigin()
	deaf := f.deafNode()
	c := deaf.cache(o, lagging)
	time.Sleep(lag)
	poll := deaf.stallReply(polls)
	poll.await()
	must(f.T, f.node().Invalidate(f.Context(), c.Ref("k")))
	load := o.stallNext(f.T)
	read := goGet(f.Context(), c, "k")
	load.await()
	load.release()
	time.AfterFunc(50*time.Millisecond, poll.release)
	wantAnswers(f.T, 1, read)
	o.set("k", 2)
	time.Sleep(lag)
	wantGet(f.T, f.node().cache(o, lagging), "k", 2)
}

// clusterLag loads between a Cluster's deletion of a key and its announcement.
func clusterLag(t *testing.T, c cluster) {
	o, reader := newOrigin(), nodeOn(t, c.connect(), steady)
	cache := reader.cache(o, lagging)
	time.Sleep(lag)
	reader.sync()

	rdb, hook := redis.NewClusterClient(c.Options()), new(tap)
	rdb.OnNewNode(func(node *redis.Client) { node.AddHook(hook) })
	hook.add(tapRule{"delete", true, func(redis.Cmder) { _, _ = cache.Get(t.Context(), "k") }})
	must(t, nodeOn(t, rdb, steady).Invalidate(t.Context(), cache.Ref("k")))
	equal(t, "loads in between", o.loadsOf("k"), 1)
	o.set("k", 2)
	time.Sleep(lag)
	reader.sync()
	wantGet(t, cache, "k", 2)
}

// clusterFeatures uses on a Cluster what keeps more than one key in Redis.
func clusterFeatures(t *testing.T, c cluster) {
	rules := documentedRules(t)
	for _, server := range c.Servers() {
		grant(t, server, append(append(rules[0], rules[2]...), rules[3]...)...)
	}
	connect := func() *node {
		opt := c.Options()
		opt.Username, opt.Password = "app", "password"
		return nodeOn(t, redis.NewClusterClient(opt), steady)
	}
	raceWrites(t, []*node{connect(), connect()}, func(c *config) { c.Name = "through" })
	raceWrites(t, []*node{connect(), connect()}, func(c *config) { c.Name, c.WriteBehind = "}behind", new(tiered.WriteBehind) })
	tagsAndClear(t, connect)
	filterShared(t, connect)
	for _, server := range c.Servers() {
		wantNoDenials(t, server)
	}
}

func setAfterClear(f *fleet) {
	deaf := newCache(f.deafNode(), config{})
	c := newCache(f.node(), config{})
	must(f.T, c.Clear(f.Context()))
	must(f.T, deaf.Set(f.Context(), "k", 5))
	wantGet(f.T, c, "k", 5)
}
