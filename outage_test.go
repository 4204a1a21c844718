package tiercache_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// rideOut reads warm and cold keys on two nodes before, during and after an outage.
func rideOut(f *fleet, addr string, begin, end func()) {
	o, warm := newOrigin(), keyRange(0, 200)
	nodes := []*node{f.nodeAt(addr, brisk), f.nodeAt(addr, brisk)}
	caches := []*cache{nodes[0].cache(o), nodes[1].cache(o)}
	cold := len(warm)
	read := func() bool {
		for _, c := range caches {
			wantAll(f.T, c, warm, 1)
			wantGet(f.T, c, keyRange(cold, cold+1)[0], 1)
			cold++
		}
		return true
	}
	read()
	loads := o.loadsOf(warm[0])

	begin()
	eventually(f.T, "the outage is found", func() bool {
		return read() && nodes[0].Stats().Outage != nil && nodes[1].Stats().Outage != nil
	})
	tried := nodes[0].tap.readsTried.Load()
	for until := time.Now().Add(brisk.MaxLag); time.Now().Before(until) && read(); {
		time.Sleep(5 * time.Millisecond)
	}
	equal(f.T, "reads sent to a Redis known to be down", nodes[0].tap.readsTried.Load(), tried)
	_, _, err := caches[0].Peek(f.Context(), "cold")
	mentions(f.T, err, "redis is down")

	end()
	eventually(f.T, "the nodes recover", func() bool { return read() && nodes[0].Stats().Trusted && nodes[1].Stats().Trusted })
	read()
	for _, key := range warm {
		equal(f.T, "loads of a warm key", o.loadsOf(key), loads)
	}
	o.set(warm[0], 2)
	must(f.T, caches[0].Invalidate(f.Context(), warm[0]))
	nodes[1].sync()
	wantGet(f.T, caches[1], warm[0], 2)
	equal(f.T, "outages logged", strings.Count(nodes[0].logs.String(), "Redis is down"), 1)
}

func killed(f *fleet, server *redistest.Server) { rideOut(f, f.addr, server.Kill, server.Restart) }

func blackHoled(f *fleet, _ *redistest.Server) {
	proxy := redistest.NewProxy(f, f.addr)
	rideOut(f, proxy.Addr(), proxy.Blackhole, proxy.Heal)
}

func slowRedis(f *fleet, _ *redistest.Server) {
	proxy := redistest.NewProxy(f, f.addr)
	rideOut(f, proxy.Addr(), func() { proxy.SetDelay(2 * brisk.RedisTimeout) }, proxy.Heal)
}

func outOfMemory(f *fleet, _ *redistest.Server) {
	o, n := newOrigin(), f.node()
	a, b := f.node().cache(o), n.cache(o)
	wantGet(f.T, b, "k", 1)
	must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory", "1").Err())

	wantAll(f.T, b, keyRange(0, 10), 1)
	wantAll(f.T, b, keyRange(0, 10), 1)
	equal(f.T, "loads of a key that Redis had no room for", o.loadsOf("k0"), 1)
	for version := 2; version <= 3; version++ {
		o.set("k", version)
		must(f.T, a.Invalidate(f.Context(), "k"))
		n.sync()
		wantGet(f.T, b, "k", version)
		must(f.T, f.admin.Del(f.Context(), "tc::stream").Err()) // the stream can even start anew
	}
	wantGet(f.T, f.nodeAt(f.addr, brisk).cache(o), "k", 3) // on Redis 8, it waits in vain for its subscription
	equal(f.T, "warnings", strings.Count(n.logs.String(), "refuses writes"), 1)
}

func downAtStart(f *fleet, server *redistest.Server) {
	server.Kill()
	o, n := newOrigin(), f.nodeAt(f.addr, brisk)
	c := n.cache(o)
	wantGet(f.T, c, "k", 1)
	wantGet(f.T, c, "k", 1)
	equal(f.T, "loads", o.loadsOf("k"), 1)

	server.Restart()
	o.set("k", 2)
	must(f.T, f.node().cache(o).Invalidate(f.Context(), "k"))
	eventually(f.T, "the node joins", func() bool { return n.Stats().Trusted })
	wantGet(f.T, c, "k", 2)
	equal(f.T, "keys stored", f.admin.Exists(f.Context(), "tc:c:k").Val(), 1)
}

func outagePastLocalTTL(f *fleet, server *redistest.Server) {
	o, n := newOrigin(), f.nodeAt(f.addr, brisk)
	c := n.cache(o, func(c *config) { c.LocalTTL = 100 * time.Millisecond })
	wantGet(f.T, c, "k", 1)
	server.Kill()
	n.awaitOutage()

	o.set("k", 2)
	reload := o.stallNext(f.T)
	wantGet(f.T, c, "k", 1)
	reload.await()
	wantGet(f.T, c, "k", 1)
	reload.release()
	eventually(f.T, "the reload shows", func() bool { return receive(f.T, goGet(f.Context(), c, "k")).version == 2 })
	equal(f.T, "misses", c.Stats().Misses, 1)
}

func strict(f *fleet, server *redistest.Server) {
	o, n := newOrigin(), f.nodeAt(f.addr, brisk)
	c := n.cache(o, func(c *config) { c.Strict = true })
	wantGet(f.T, c, "k", 1)
	server.Kill()
	eventually(f.T, "trust runs out", func() bool { return n.Stats().Outage != nil && !n.Stats().Trusted })

	load := o.stallNext(f.T)
	early := goGet(f.Context(), c, "k")
	load.await()
	o.set("k", 2)
	wantGet(f.T, c, "k", 2) // shares no load that began before it
	load.release()
	wantAnswers(f.T, 1, early)
	o.set("k", 3)
	wantGet(f.T, c, "k", 3)
}

// slowDial makes every new connection take longer than two timeouts, and cuts
// the poll's own while batches keep theirs.
func slowDial(f *fleet, _ *redistest.Server) {
	var slow atomic.Bool
	rdb := redis.NewClient(&redis.Options{Addr: f.addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if slow.Load() {
			select {
			case <-time.After(3 * brisk.RedisTimeout):
			case <-f.Context().Done():
			}
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	o, n := newOrigin(), nodeOn(f.T, rdb, brisk)
	c := n.cache(o, func(c *config) { c.LocalBytes = 1 })
	slow.Store(true)

	var readers sync.WaitGroup
	until := time.Now().Add(4 * brisk.RedisTimeout)
	for _, key := range keyRange(0, 8) {
		readers.Go(func() {
			for time.Now().Before(until) {
				if _, err := c.Get(f.Context(), key); err != nil {
					f.Error(err)
				}
			}
		})
	}
	readers.Wait()
	equal(f.T, "log", n.logs.String(), "")
}

func oneSlowReply(f *fleet, _ *redistest.Server) {
	o, n := newOrigin(), f.nodeAt(f.addr, brisk)
	c := n.cache(o)
	defer n.stallReply(reads).release()
	wantGet(f.T, c, "k", 1)
	equal(f.T, "claims after Redis had timed out once", n.tap.count("claim"), 0)
	wantGet(f.T, c, "other", 1)
	equal(f.T, "fills afterwards", n.tap.count("fill"), 1)
	equal(f.T, "log", n.logs.String(), "")
}

func closeInBlackHole(f *fleet, _ *redistest.Server) {
	proxy := redistest.NewProxy(f, f.addr)
	n := f.nodeAt(proxy.Addr(), tiered.ClientConfig{Tracking: true})
	c := n.cache(newOrigin())
	proxy.Blackhole()
	isError(f.T, c.Invalidate(f.Context(), "k"), tiered.ErrDeferred)

	closed := make(chan error)
	go func() { closed <- n.Close() }()
	err := receive(f.T, closed)
	isError(f.T, err, tiered.ErrDeferred)
	mentions(f.T, err, "1 never delivered")
}
