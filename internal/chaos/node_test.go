//go:build linux

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

const (
	// Even keys are in a cache where nothing expires or is checked, so that a
	// stale value stays to be found. Odd keys expire and refresh all the time.
	keys     = 2000
	shortTTL = 2 * time.Second

	workers      = 8
	readDeadline = 5 * time.Second
	specVariable = "TIERCACHE_CHAOS_NODE"
)

// missing tells which versions of a row are its absence.
func missing(version uint32) bool { return version%8 == 7 }

type row struct {
	Key, Version uint32
	LoadedAt     instant
	Echo         []uint32 // the two again; each reader spoils its copy
}

// A spec tells a new process what node to be.
type spec struct {
	World, History string
	Seed           uint64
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
	caches  [2]*tiered.Cache[uint32, row]
}

func runNode(s spec) (err error) {
	n := new(node)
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
	return nil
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

func (n *node) configs() [2]tiered.Config[uint32, row] {
	return [2]tiered.Config[uint32, row]{
		{Name: "lasting", TTL: time.Hour, LocalTTL: time.Hour, NotFoundTTL: time.Hour, LoadMany: n.load},
		{Name: "brief", TTL: shortTTL, LocalBytes: 256 << 10, LoadMany: n.load},
	}
}

func (n *node) load(_ context.Context, keys []uint32) (map[uint32]row, error) {
	start, versions := now(), make([]uint32, len(keys))
	for i, key := range keys {
		versions[i] = n.versions[key].Load()
	}
	// The time in which an invalidation overtakes the load.
	time.Sleep(time.Duration(rand.ExpFloat64() * float64(3*time.Millisecond)))

	rows, end := make(map[uint32]row), now()
	for i, key := range keys {
		n.history.add(loaded, func(e *event) { e.key, e.version, e.start, e.end = key, versions[i], start, end })
		if !missing(versions[i]) {
			rows[key] = row{key, versions[i], end, []uint32{key, versions[i]}}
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
	w := worker{n, rng, rand.NewZipf(rng, 1.1, 4, keys/2-1)}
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
	which, picked := w.rng.Uint32N(2), make([]uint32, n)
	for i := range picked {
		picked[i] = 2*uint32(w.zipf.Uint64()) + which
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
	got, err := w.caches[key%2].Get(ctx, key)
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
		got.Echo[0]++
	}
	w.history.add(k, func(e *event) {
		e.key, e.version, e.newest = key, got.Version, w.versions[key].Load()
		e.start, e.end, e.loadedAt = start, now(), got.LoadedAt
	})
}

func (w worker) write(ctx context.Context) {
	keys, cache := w.pick(1 + w.rng.IntN(3))
	start, versions := now(), make([]uint32, len(keys))
	for i, key := range keys {
		versions[i] = w.versions[key].Add(1)
	}
	w.noteWrite(keys, versions, start, cache.Invalidate(ctx, keys...))
}

func (w worker) noteWrite(keys, versions []uint32, start instant, err error) {
	k := invalidated
	if errors.Is(err, tiered.ErrDeferred) {
		k = deferred
	} else if err != nil {
		log.Fatal(err)
	}
	for i, key := range keys {
		w.history.add(k, func(e *event) { e.key, e.version, e.start, e.end = key, versions[i], start, now() })
	}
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
			n.history.span(hiccup, last)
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
		if now()-start > hiccupFrom {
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
