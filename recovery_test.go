package tiercache_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// A pair is a writer whose link can be cut, and a reader. Both hold "k" and "other".
type pair struct {
	*fleet
	origin                 *origin
	link                   *redistest.Proxy
	writerNode, readerNode *node
	writer, reader         *cache
}

func newPair(f *fleet, adjust ...func(*config)) *pair {
	p := &pair{fleet: f, origin: newOrigin(), link: redistest.NewProxy(f, f.addr)}
	p.writerNode, p.readerNode = f.nodeAt(p.link.Addr(), brisk), f.nodeAt(f.addr, brisk)
	p.writer, p.reader = p.writerNode.cache(p.origin, adjust...), p.readerNode.cache(p.origin, adjust...)
	wantAll(f.T, p.writer, []string{"k", "other"}, 1)
	wantAll(f.T, p.reader, []string{"k", "other"}, 1)
	return p
}

func (p *pair) write(version int) error {
	p.origin.set("k", version)
	return p.writer.Invalidate(p.Context(), "k")
}

// wantEverywhere checks both nodes and a new one, once they have caught up.
func (p *pair) wantEverywhere(version int) {
	p.Helper()
	p.writerNode.sync()
	p.readerNode.sync()
	for _, c := range []*cache{p.reader, p.writer, p.node().cache(p.origin)} {
		wantGet(p.T, c, "k", version)
	}
}

func deferredInvalidation(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	p.link.Refuse()
	for version := 2; version <= 4; version++ {
		isError(f.T, p.write(version), tiered.ErrDeferred)
		wantGet(f.T, p.writer, "k", version)
	}
	p.writerNode.awaitOutage()
	eventually(f.T, "the three are merged", func() bool { return p.writerNode.Stats().Deferred == 1 })
	ctx, cancel := context.WithTimeout(f.Context(), 50*time.Millisecond)
	defer cancel()
	isError(f.T, p.writerNode.Sync(ctx), context.DeadlineExceeded)

	p.link.Heal()
	eventually(f.T, "it arrives unasked", func() bool { return receive(f.T, goGet(f.Context(), p.reader, "k")).version == 4 })
	p.wantEverywhere(4)
	equal(f.T, "loads of another key", p.origin.loadsOf("other"), 1)
}

func cancelledInvalidation(f *fleet, _ *redistest.Server) {
	o, n := newOrigin(), f.node()
	c := n.cache(o)
	wantGet(f.T, c, "k", 1)

	release := n.holdInvalidations()
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	o.set("k", 2)
	err := c.Invalidate(ctx, "k")
	isError(f.T, err, tiered.ErrDeferred)
	isError(f.T, err, context.Canceled)
	if version, ok, _ := c.Peek(f.Context(), "k"); ok {
		f.Fatalf("Peek found version %d", version)
	}
	wantGet(f.T, c, "k", 2)

	release()
	n.sync()
	wantGet(f.T, f.node().cache(o), "k", 2)
}

func deferredOverflow(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	spared := p.readerNode.cache(p.origin, func(c *config) { c.Name = "spared" })
	wantGet(f.T, spared, "s", 1)
	p.link.Refuse()
	p.writerNode.awaitOutage()

	isError(f.T, p.write(2), tiered.ErrDeferred)
	isError(f.T, p.writer.Invalidate(f.Context(), keyRange(0, 300_000)...), tiered.ErrDeferred)
	equal(f.T, "deferred", p.writerNode.Stats().Deferred, 1)
	p.link.Heal()
	p.writerNode.sync()
	wantGet(f.T, f.node().cache(p.origin), "k", 2) // though nobody deleted it from Redis
	p.wantEverywhere(2)
	wantGet(f.T, spared, "s", 1)
	equal(f.T, "loads in another cache", p.origin.loadsOf("s"), 1)
}

func closeDelivers(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	p.link.Blackhole()
	p.writerNode.awaitOutage()
	isError(f.T, p.write(2), tiered.ErrDeferred)
	p.link.Heal()
	must(f.T, p.writerNode.Close())
	p.readerNode.sync()
	wantGet(f.T, p.reader, "k", 2)
}

func olderSnapshot(f *fleet, server *redistest.Server) {
	p := newPair(f)
	must(f.T, f.admin.Save(f.Context()).Err())
	must(f.T, p.write(2))
	p.readerNode.sync()
	must(f.T, p.writerNode.Close()) // so nobody resends it

	// The reader gets the old value from the restarted server before its poll can tell.
	poll := p.readerNode.stallReply(polls)
	poll.await()
	server.Restart()
	_, _, _ = p.reader.Peek(f.Context(), "k")
	poll.release()
	p.readerNode.sync()
	wantGet(f.T, p.reader, "k", 2)
}

func snapshotUnseen(f *fleet, server *redistest.Server) {
	p := newPair(f)
	must(f.T, f.admin.Save(f.Context()).Err())
	must(f.T, p.write(2))
	must(f.T, p.writerNode.Close())
	must(f.T, p.readerNode.Close())
	server.Restart()
	equal(f.T, "keys brought back", f.admin.Exists(f.Context(), "tc:c:k").Val(), 1)
	wantGet(f.T, f.node().cache(p.origin), "k", 2)
}

func counterSetBack(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	must(f.T, f.admin.Save(f.Context()).Err())
	must(f.T, p.write(2))
	p.writerNode.sync()
	must(f.T, f.admin.Do(f.Context(), "debug", "reload", "nosave").Err()) // the same server, with older data
	p.wantEverywhere(2)
}

func flushAll(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	load := p.origin.stallNext(f.T)
	read := goGet(f.Context(), p.reader, "loading")
	load.await()
	p.origin.set("other", 2)
	must(f.T, f.admin.FlushAll(f.Context()).Err())
	must(f.T, p.write(2))
	load.release()
	wantAnswers(f.T, 1, read)
	p.wantEverywhere(2)
	wantGet(f.T, p.reader, "other", 2) // memory is flushed with it
}

func scriptFlush(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	must(f.T, f.admin.ScriptFlush(f.Context()).Err())
	must(f.T, p.write(2))
	p.wantEverywhere(2)
	equal(f.T, "loads", p.origin.loadsOf("k"), 2)
}

func eviction(f *fleet, _ *redistest.Server) {
	p, version := newPair(f), 1
	must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory", "3mb").Err())
	for _, policy := range []string{"allkeys-lru", "allkeys-random"} {
		must(f.T, f.admin.ConfigSet(f.Context(), "maxmemory-policy", policy).Err())
		for range 10 {
			for _, key := range keyRange(0, 20) {
				must(f.T, f.admin.Set(f.Context(), key+time.Now().String(), strings.Repeat("x", 50_000), 0).Err())
			}
			version++
			must(f.T, p.write(version))
			p.readerNode.sync()
			wantGet(f.T, p.reader, "k", version)
		}
	}
	if strings.Contains(f.admin.Info(f.Context(), "stats").Val(), "evicted_keys:0\r") {
		f.Fatal("nothing was evicted")
	}
}

// subscribers returns the IDs of the connections that have subscribed.
func subscribers(f *fleet) (ids []string) {
	list, err := f.admin.Do(f.Context(), "client", "list", "type", "pubsub").Text()
	must(f.T, err)
	for line := range strings.Lines(list) {
		ids = append(ids, strings.Fields(line)[0])
	}
	return ids
}

func slowSubscriber(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	before := subscribers(f)
	must(f.T, f.admin.ConfigSet(f.Context(), "client-output-buffer-limit", "pubsub 20000 0 0").Err())
	p.origin.set("k", 2)
	burst := append(slices.Repeat([]string{strings.Repeat("x", 4000)}, 15), "k")
	must(f.T, p.writer.Invalidate(f.Context(), burst...))
	eventually(f.T, "the subscribers are cut off", func() bool {
		now := subscribers(f)
		return !slices.ContainsFunc(before, func(id string) bool { return slices.Contains(now, id) })
	})
	p.wantEverywhere(2)
	wantGet(f.T, p.reader, "other", 1)
	equal(f.T, "hits in memory", p.reader.Stats().LocalHits, 1)
	eventually(f.T, "all three have subscribed", func() bool { return len(subscribers(f)) == 3 })
}

// A recorder keeps the scripts that a node runs, to run them again at a bad moment.
type recorder struct {
	mu       sync.Mutex
	commands map[string][]any
}

func record(n *node, words ...string) *recorder {
	r := &recorder{commands: make(map[string][]any)}
	for _, word := range words {
		n.tap.add(tapRule{word, true, func(cmd redis.Cmder) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.commands[word] = cmd.Args()
			if word == "claim" && !cmd.NoRetry() {
				n.t.Error("go-redis may send a claim twice")
			}
		}})
	}
	return r
}

func (r *recorder) replay(f *fleet, word string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	must(f.T, f.admin.Do(f.Context(), r.commands[word]...).Err())
}

func repeatedCommands(f *fleet, _ *redistest.Server) {
	o, n := newOrigin(), f.node()
	c, commands := n.cache(o), record(n, "claim", "renew", "fill")
	load := o.stallNext(f.T)
	read := goGet(f.Context(), c, "k")
	eventually(f.T, "the lease is renewed", func() bool { return n.tap.count("renew") > 0 })
	load.release()
	wantAnswers(f.T, 1, read)

	o.set("k", 2)
	invalidation := record(n, "tc:c:k")
	must(f.T, c.Invalidate(f.Context(), "k"))
	for _, word := range []string{"renew", "fill"} {
		commands.replay(f, word)
		wantNoLease(f, "k")
	}
	invalidation.replay(f, "tc:c:k")
	wantGet(f.T, f.node().cache(o), "k", 2)
}

// lateCommands holds a fill, and then a claim, in the network until long after they timed out.
func lateCommands(f *fleet, _ *redistest.Server) {
	p := newPair(f)
	must(f.T, p.write(2))
	load := p.origin.stallNext(f.T)
	read := goGet(f.Context(), p.writer, "k")
	load.await()
	p.link.Blackhole()
	load.release()
	wantAnswers(f.T, 2, read)
	p.origin.set("k", 3)
	must(f.T, p.reader.Invalidate(f.Context(), "k"))
	p.link.Heal()
	p.wantEverywhere(3)

	must(f.T, p.write(4))
	p.link.Blackhole() // the read after an invalidation starts with its claim
	load = p.origin.stallNext(f.T)
	read = goGet(f.Context(), p.writer, "k")
	load.await()
	p.origin.set("k", 5)
	must(f.T, p.reader.Invalidate(f.Context(), "k"))
	must(f.T, f.admin.ConfigResetStat(f.Context()).Err())
	p.link.Heal()
	eventually(f.T, "the late claim runs", func() bool {
		return strings.Contains(f.admin.Info(f.Context(), "commandstats").Val(), "cmdstat_set:")
	})
	load.release()
	wantAnswers(f.T, 4, read)
	p.wantEverywhere(5)
}
