//go:build linux

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tiercache/tiercache/tiered"
)

// The library's defaults, which every node runs with.
const (
	maxLag       = time.Second
	redisTimeout = 250 * time.Millisecond
)

// A key's cache is its remainder by caches.
const (
	lasting  = iota // nothing expires or is checked, so a stale value stays to be found
	brief           // everything expires and refreshes all the time
	featured        // tags, a Bloom filter, a lagging replica, merged loads, keys kept fresh
	written         // Set and Write
	caches
)

const (
	keyCount = 2000
	tags     = 100
	shortTTL = 2 * time.Second
	// The featured cache's replica lags by half its ReplicaLag.
	replicaLag = 100 * time.Millisecond

	workers      = 8
	readDeadline = 10 * time.Second
	specVariable = "TIERCACHE_CHAOS_NODE"
)

// missing tells which versions of a row are its absence.
func missing(version uint32) bool { return version%8 == 7 }

type row struct {
	Key, Version uint32
	Ticket       uint32 // stands for the version of a value that was written
	LoadedAt     instant
	Echo         []uint32 // the two again; each reader spoils its copy
}

// A spec tells a new process what node to be.
type spec struct {
	World, History string
	Seed           uint64
	Behind         bool // Write queues
	Addrs          []string
	MasterName     string
	Detours        map[string]string // the proxy in front of each server
}

func TestMain(m *testing.M) {
	logging.Disable()
	if text := os.Getenv(specVariable); text != "" {
		var s spec
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			log.Fatal(err)
		}
		if err := runNode(s); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

type node struct {
	*world
	history *history
	client  *tiered.Client
	caches  [caches]*tiered.Cache[uint32, row]
	behind  bool
}

func runNode(s spec) (err error) {
	n := &node{behind: s.Behind}
	if n.world, _, err = share[world](s.World); err != nil {
		return err
	}
	if n.history, _, err = share[history](s.History); err != nil {
		return err
	}
	go n.watchScheduler()
	if n.client, err = tiered.NewClient(n.connect(s), tiered.ClientConfig{Logger: slog.New(slog.NewTextHandler(n, nil))}); err != nil {
		return err
	}
	for i, cfg := range n.configs() {
		if n.caches[i], err = tiered.New(n.client, cfg); err != nil {
			return err
		}
	}
	n.history.ready.Store(true)

	var running sync.WaitGroup
	for i := range uint64(workers) {
		running.Go(func() { n.work(rand.New(rand.NewPCG(s.Seed, i))) })
	}
	running.Go(n.spin)
	running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return n.caches[written].Flush(ctx)
}

func (n *node) connect(s spec) redis.UniversalClient {
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: s.Addrs, MasterName: s.MasterName,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, cmp.Or(s.Detours[addr], addr))
		},
	})
	if cluster, ok := rdb.(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(c *redis.Client) { c.AddHook(n) })
	}
	rdb.AddHook(n)
	return rdb
}

func tagOf(key uint32) string { return fmt.Sprint(key / caches % tags) }

func (n *node) configs() [caches]tiered.Config[uint32, row] {
	var all [caches]tiered.Config[uint32, row]
	for i, name := range []string{"lasting", "brief", "featured", "written"} {
		all[i] = tiered.Config[uint32, row]{Name: name, TTL: time.Hour, LocalTTL: time.Hour, NotFoundTTL: time.Hour, LoadMany: n.load}
	}
	all[brief] = tiered.Config[uint32, row]{Name: "brief", TTL: shortTTL, LocalBytes: 256 << 10, LoadMany: n.load}

	f := &all[featured]
	f.Tags = func(key uint32, _ row) []string { return []string{tagOf(key)} }
	f.Keys, f.KeysInterval = n.scan, time.Second
	f.ReplicaLag, f.MergeLoads = replicaLag, true
	f.KeepFresh = slices.Values([]uint32{featured, featured + caches})

	if all[written].Store = n.store; n.behind {
		all[written].WriteBehind = &tiered.WriteBehind{Delay: 20 * time.Millisecond}
	}
	return all
}

// visible returns the version of a key that a query gets.
func (n *node) visible(key uint32) uint32 {
	version := n.versions[key].Load()
	switch {
	case key%caches == written && n.behind:
		return n.stored[key].Load()
	case key%caches == featured && now()-instant(n.changedAt[key].Load()) < replicaLag/2:
		return max(version, 1) - 1
	}
	return version
}

func (n *node) scan(context.Context) iter.Seq2[uint32, error] {
	return func(yield func(uint32, error) bool) {
		for key := uint32(featured); key < keyCount; key += caches {
			if !missing(n.visible(key)) && !yield(key, nil) {
				return
			}
		}
	}
}

func (n *node) load(_ context.Context, keys []uint32) (map[uint32]row, error) {
	start, versions := now(), make([]uint32, len(keys))
	for i, key := range keys {
		versions[i] = n.visible(key)
	}
	// The time in which an invalidation overtakes the load.
	time.Sleep(time.Duration(rand.ExpFloat64() * float64(3*time.Millisecond)))

	rows, end := make(map[uint32]row), now()
	for i, key := range keys {
		n.history.add(loaded, func(e *event) { e.key, e.version, e.start, e.end = key, versions[i], start, end })
		if !missing(versions[i]) {
			rows[key] = row{key, versions[i], 0, end, []uint32{key, versions[i]}}
		}
	}
	return rows, nil
}

// A worker is one goroutine of a node.
type worker struct {
	*node
	rng  *rand.Rand
	zipf *rand.Zipf
}

func (n *node) work(rng *rand.Rand) {
	w := worker{n, rng, rand.NewZipf(rng, 1.1, 4, keyCount/caches-1)}
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	for !n.stop.Load() {
		for range 100 {
			w.do(w.get)
		}
		switch chance := rng.IntN(100); {
		case chance < 40:
			w.do(w.getMany)
		case chance < 75:
			w.do(w.write)
		case chance < 77:
			w.write(cancelled)
		case chance < 79:
			w.do(w.sync)
		case chance < 80:
			w.do(w.preload)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// spin reads a few hot keys, so that some read comes at every awkward moment.
func (n *node) spin() {
	for w := (worker{node: n}); !n.stop.Load(); time.Sleep(3 * time.Millisecond) {
		for i := range uint32(200) {
			w.do(func(ctx context.Context) { w.getKey(ctx, 20+i%8) })
		}
	}
}

func (w worker) do(operation func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), readDeadline)
	defer cancel()
	operation(ctx)
}

// pick returns up to n different keys of one cache.
func (w worker) pick(n int) ([]uint32, *tiered.Cache[uint32, row]) {
	which, picked := w.rng.Uint32N(caches), make([]uint32, n)
	for i := range picked {
		picked[i] = caches*uint32(w.zipf.Uint64()) + which
	}
	slices.Sort(picked)
	return slices.Compact(picked), w.caches[which]
}

func (w worker) get(ctx context.Context) {
	keys, _ := w.pick(1)
	w.getKey(ctx, keys[0])
}

func (w worker) getKey(ctx context.Context, key uint32) {
	start := now()
	got, err := w.caches[key%caches].Get(ctx, key)
	w.noteRead(key, start, got, err)
}

func (w worker) getMany(ctx context.Context) {
	keys, cache := w.pick(20)
	start := now()
	found, batchErr := cache.GetMany(ctx, keys)
	for _, key := range keys {
		if got, ok := found[key]; ok {
			w.noteRead(key, start, got, nil)
		} else {
			w.noteRead(key, start, got, cmp.Or(batchErr, tiered.ErrNotFound))
		}
	}
}

func (w worker) noteRead(key uint32, start instant, got row, err error) {
	k := readValue
	switch {
	case errors.Is(err, tiered.ErrNotFound):
		k = readMissing
	case err != nil:
		k = readFailed
		log.Print(err)
	case got.Key != key || !slices.Equal(got.Echo, []uint32{key, got.Version}):
		k = corruption
	default:
		if got.Echo[0]++; got.Ticket != 0 {
			got.Version = w.tickets[got.Ticket].Load()
		}
	}
	w.history.add(k, func(e *event) {
		e.key, e.version, e.newest = key, got.Version, w.versions[key].Load()
		e.start, e.end, e.loadedAt = start, now(), got.LoadedAt
	})
}

func (w worker) sync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if start := now(); w.client.Sync(ctx) == nil {
		w.history.span(synced, start)
	}
}

// The rest of this file records what befalls the node.

const hiccupFrom = redisTimeout / 3

func (n *node) watchScheduler() {
	for last := now(); ; {
		time.Sleep(10 * time.Millisecond)
		woke := now()
		if woke-last > hiccupFrom {
			n.history.span(unscheduled, last)
		}
		last = woke
	}
}

func (n *node) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (n *node) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (n *node) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		start := now()
		err := next(ctx, cmds)
		if now()-start > hiccupFrom || err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "NOSCRIPT") {
			n.history.span(hiccup, start)
		}
		return err
	}
}

// Write takes the library's log.
func (n *node) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "Redis is down") {
		n.history.span(outage, now())
	} else if strings.Contains(string(line), "Redis is back") {
		n.history.span(recovered, now())
	}
	return os.Stderr.Write(line)
}
