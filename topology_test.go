package tiercache_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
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

// underLoad changes the topology while two nodes read and invalidate. No read
// may fail, nothing may be stale afterwards, and keys nobody wrote stay warm.
func underLoad(t *testing.T, connect func() redis.UniversalClient, change func()) {
	o, busy, quiet := newOrigin(), keyRange(0, 100), keyRange(100, 200)
	nodes := []*node{nodeOn(t, connect(), brisk), nodeOn(t, connect(), brisk)}
	caches := []*cache{nodes[0].cache(o), nodes[1].cache(o)}
	wantAll(t, caches[0], quiet, 1)
	time.Sleep(200 * time.Millisecond) // replication

	var workers sync.WaitGroup
	done := make(chan struct{})
	stop := sync.OnceFunc(func() { close(done); workers.Wait() })
	defer stop()
	for i, c := range caches {
		workers.Go(func() {
			for version := 2; ; version++ {
				key := busy[i+2*rand.IntN(len(busy)/2)]
				o.set(key, version)
				if err := c.Invalidate(t.Context(), key); err != nil && !errors.Is(err, tiered.ErrDeferred) {
					t.Error(err)
				}
				if found, err := c.GetMany(t.Context(), busy); err != nil || len(found) != len(busy) {
					t.Errorf("got %d keys, and %v", len(found), err)
				}
				select {
				case <-done:
					return
				case <-time.After(2 * time.Millisecond):
				}
			}
		})
	}
	change()
	stop()

	nodes = append(nodes, nodeOn(t, connect(), steady))
	caches = append(caches, nodes[2].cache(o))
	want, _ := o.loadMany(t.Context(), busy)
	for i, c := range caches {
		eventually(t, "the node has recovered and is right", func() bool {
			found, _ := c.GetMany(t.Context(), busy)
			return nodes[i].Stats().Outage == nil && !slices.ContainsFunc(busy, func(key string) bool { return found[key] != want[key] })
		})
		nodes[i].sync()
	}
	for _, c := range caches {
		wantAll(t, c, quiet, 1)
	}
	for _, key := range quiet {
		equal(t, "loads of a key that nobody wrote", o.loadsOf(key), 1)
	}
}

// lostInvalidation makes a primary acknowledge an invalidation that its replica
// never gets, and then fail over.
func lostInvalidation(t *testing.T, connect func() redis.UniversalClient, key string, primary, replica *redistest.Server, awaitFailover func()) {
	o := newOrigin()
	writerNode, readerNode := nodeOn(t, connect(), brisk), nodeOn(t, connect(), brisk)
	writer, reader := writerNode.cache(o), readerNode.cache(o)
	wantGet(t, writer, key, 1)
	eventually(t, "the replica has the value", func() bool {
		stored, _ := replica.Client().Keys(t.Context(), "tc:c:*").Result()
		return len(stored) == 1 && primary.Client().Wait(t.Context(), 1, time.Second).Val() == 1
	})
	time.Sleep(2 * brisk.MaxLag / 5) // for every primary to be reported

	must(t, primary.Client().ACLSetUser(t.Context(), "default", "-psync", "-sync").Err())
	must(t, primary.Client().ClientKillByFilter(t.Context(), "type", "replica").Err())
	o.set(key, 2)
	must(t, writer.Invalidate(t.Context(), key))
	primary.Kill()
	equal(t, "values on the replica", len(replica.Client().Keys(t.Context(), "tc:c:*").Val()), 1)
	awaitFailover()

	eventually(t, "the invalidation is resent", func() bool { return len(replica.Client().Keys(t.Context(), "tc:c:*").Val()) == 0 })
	writerNode.sync()
	readerNode.sync()
	wantGet(t, reader, key, 2)
	wantGet(t, writer, key, 2)
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	type connect = func() redis.UniversalClient
	for name, test := range map[string]func(*testing.T, *redistest.Sentinel, connect){
		"a manual failover": func(t *testing.T, s *redistest.Sentinel, c connect) { underLoad(t, c, s.Failover) },
		"a killed primary": func(t *testing.T, s *redistest.Sentinel, c connect) {
			underLoad(t, c, func() {
				s.AwaitReplication()
				old := s.Primary()
				old.Kill()
				s.AwaitPrimary(old)
			})
		},
		"a lost invalidation": func(t *testing.T, s *redistest.Sentinel, c connect) {
			old := s.Primary()
			lostInvalidation(t, c, "k", old, s.Replica(), func() { s.AwaitPrimary(old) })
		},
		"routing to replicas": func(t *testing.T, s *redistest.Sentinel, _ connect) {
			opt := s.Options()
			opt.RouteRandomly = true
			underLoad(t, func() redis.UniversalClient { return redis.NewFailoverClusterClient(opt) }, func() {
				wantNoReads(t, s.Replica())
				s.Failover()
			})
		},
		"a mistyped name": func(t *testing.T, s *redistest.Sentinel, _ connect) {
			opt := s.Options()
			opt.MasterName += "x"
			rdb := redis.NewFailoverClient(opt)
			defer rdb.Close()
			// The timeout is shorter than go-redis's retries. On a busy machine the
			// sentinels may miss it too, which rightly passes for an outage.
			var err error
			eventually(t, "the sentinels answer in time", func() bool {
				var client *tiered.Client
				if client, err = tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: 350 * time.Millisecond}); err == nil {
					client.Close()
				}
				return err != nil
			})
			mentions(t, err, "MasterName")
		},
		"replicas only": func(t *testing.T, s *redistest.Sentinel, _ connect) {
			opt := s.Options()
			opt.ReplicaOnly = true
			rdb := redis.NewFailoverClient(opt)
			defer rdb.Close()
			_, err := tiered.NewClient(rdb, steady)
			mentions(t, err, "replica")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.StartSentinel(t)
			test(t, s, func() redis.UniversalClient { return redis.NewFailoverClient(s.Options()) })
		})
	}
}

func wantNoReads(t *testing.T, replicas ...*redistest.Server) {
	t.Helper()
	for _, replica := range replicas {
		stats := replica.Client().Info(t.Context(), "commandstats").Val()
		if strings.Contains(stats, "cmdstat_get") || strings.Contains(stats, "cmdstat_mget") {
			t.Errorf("a replica was read:\n%s", stats)
		}
	}
}

type cluster struct {
	*redistest.Cluster
	t *testing.T
}

func (c cluster) connect() redis.UniversalClient { return redis.NewClusterClient(c.Options()) }
func (c cluster) home() *redistest.Server        { return c.PrimaryOf("tc::stream") }

// away returns a key, and its primary, on another shard than the stream's.
func (c cluster) away() (string, *redistest.Server) {
	for _, key := range keyRange(0, 100) {
		if primary := c.PrimaryOf("tc:c:" + key); primary != c.home() {
			return key, primary
		}
	}
	panic("every key is on one shard")
}

func (c cluster) kill(primary *redistest.Server) func() {
	return func() {
		primary.Kill()
		c.AwaitHealthy()
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		replicas bool
		run      func(*testing.T, cluster)
	}{
		"any routing, under the documented ACL": {true, clusterRouting},
		"writes, tags and the filter":           {false, clusterFeatures},
		"ReplicaLag":                            {false, clusterLag},
		"one shard down":                        {false, oneShardDown},
		"Tracking":                              {true, clusterTracking},
		"a resharding": {false, func(t *testing.T, c cluster) {
			underLoad(t, c.connect, func() {
				_, to := c.away()
				for _, key := range append(keyRange(95, 105), "") {
					if key = "tc:c:" + key; key == "tc:c:" {
						key = "tc::stream"
					}
					if c.PrimaryOf(key) != to {
						c.MoveSlot(c.Slot(key), to)
					}
				}
			})
		}},
		"manual failovers": {true, func(t *testing.T, c cluster) {
			_, other := c.away()
			underLoad(t, c.connect, func() { c.Failover(c.home()); c.Failover(other) })
		}},
		"the stream's primary killed": {true, func(t *testing.T, c cluster) { underLoad(t, c.connect, c.kill(c.home())) }},
		"a lost invalidation": {true, func(t *testing.T, c cluster) {
			key, primary := c.away()
			lostInvalidation(t, c.connect, key, primary, c.ReplicaOf(primary), c.AwaitHealthy)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.run(t, cluster{redistest.StartCluster(t, test.replicas), t})
		})
	}
}

func clusterRouting(t *testing.T, c cluster) {
	rules := documentedRules(t)
	for _, server := range c.Servers() {
		grant(t, server, append(rules[0], rules[2]...)...)
	}
	connect := func(adjust func(*redis.ClusterOptions)) *node {
		opt := c.Options()
		opt.Username, opt.Password = "app", "password"
		adjust(opt)
		return nodeOn(t, redis.NewClusterClient(opt), steady)
	}
	exercise(t,
		connect(func(o *redis.ClusterOptions) { o.ReadOnly = true }),
		connect(func(o *redis.ClusterOptions) { o.RouteRandomly = true }))
	wantNoReads(t, c.Servers()[3:]...)
	for _, server := range c.Servers() {
		wantNoDenials(t, server)
	}
	mentions(t, joinError(&redis.Options{Addr: c.home().Addr()}, steady), "NewClusterClient")
}

func oneShardDown(t *testing.T, c cluster) {
	o, keys := newOrigin(), keyRange(0, 100)
	writerNode, readerNode := nodeOn(t, c.connect(), brisk), nodeOn(t, c.connect(), brisk)
	writer, reader := writerNode.cache(o), readerNode.cache(o)
	wantAll(t, writer, keys, 1)
	key, down := c.away()
	wantGet(t, reader, key, 1)
	elsewhere := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return c.PrimaryOf("tc:c:"+key) == down })
	must(t, down.Client().Save(t.Context()).Err())
	down.Pause()
	readerNode.awaitOutage()
	writerNode.awaitOutage()

	wantAll(t, reader, keys, 1)
	for _, key := range elsewhere {
		equal(t, "loads of a key on a working shard", o.loadsOf(key), 1)
	}
	must(t, writer.Invalidate(t.Context(), elsewhere...))
	o.set(key, 2)
	isError(t, writer.Invalidate(t.Context(), key, elsewhere[0]), tiered.ErrDeferred)
	readerNode.sync()
	wantGet(t, reader, key, 2) // the stream still works

	down.Resume()
	writerNode.sync()
	wantGet(t, nodeOn(t, c.connect(), steady).cache(o), key, 2)

	// The shard restarts with the value of before the invalidation, which nobody remembers.
	must(t, writerNode.Close())
	down.Restart()
	c.AwaitHealthy()
	fresh := nodeOn(t, c.connect(), steady).cache(o)
	eventually(t, "the old data is void", func() bool { return receive(t, goGet(t.Context(), fresh, key)).version == 2 })
}

// TestMovedAddress has a name or virtual address move to the new primary, while
// the old one stays up as a replica.
func TestMovedAddress(t *testing.T) {
	onRealServer(t, func(f *fleet, old *redistest.Server) {
		var target atomic.Pointer[redistest.Server]
		target.Store(old)
		n := nodeOn(t, redis.NewClient(&redis.Options{Addr: f.addr, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, target.Load().Addr())
		}}), brisk)
		c := n.cache(newOrigin())
		wantGet(t, c, "k", 1)

		target.Store(redistest.Start(t))
		host, port, _ := net.SplitHostPort(target.Load().Addr())
		must(t, old.Client().ReplicaOf(t.Context(), host, port).Err())
		n.sync()
		must(t, c.Invalidate(t.Context(), "k"))
	})
}
