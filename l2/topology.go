package l2

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/tasks"
)

const (
	// topologyInterval is how often a Cluster that gives no trouble is asked for
	// its primaries.
	topologyInterval = 5 * time.Second
	// sampleKeys find any primary with more than a few slots. The first read of
	// a key finds the others.
	sampleKeys = 2048
)

// Shards returns the primaries in use.
func (s *Store) Shards() []*Shard {
	var all []*Shard
	for _, shard := range s.shards.All() {
		all = append(all, shard)
	}
	return all
}

// Surveyed reports whether every primary has been found, and probed once.
func (s *Store) Surveyed() bool {
	return (s.surveyed.Load() || !s.Sharded()) && !slices.ContainsFunc(s.Shards(), func(sh *Shard) bool { return !sh.health.probed.Load() })
}

// Attend runs f in a goroutine for each primary, present or future. Its context
// ends when that server is no longer a primary, or the Store is closed.
func (s *Store) Attend(f func(context.Context, *Shard)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attendants = append(s.attendants, f)
	for _, shard := range s.shards.All() {
		shard.attend(f)
	}
}

// shardAt returns the Shard for a go-redis client, or nil after Close.
func (s *Store) shardAt(node *redis.Client) *Shard {
	if shard, ok := s.shards.Load(node); ok {
		return shard
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	shard, ok := s.shards.Load(node)
	if ok || s.group.Stopped() {
		return shard
	}
	shard = newShard(s, node)
	s.shards.Store(node, shard)
	if s.Sharded() {
		shard.group.Go(shard.watch)
	}
	for _, f := range s.attendants {
		shard.attend(f)
	}
	return shard
}

// followTopology keeps the shards in step with the Cluster's primaries. Batches
// go straight to each node, so go-redis would not notice a failover by itself.
func (s *Store) followTopology() {
	for ctx := s.group.Context(); ; {
		if primaries, err := s.findPrimaries(ctx); err == nil {
			s.retireExcept(primaries)
			s.surveyed.Store(true)
		}
		if !s.group.Sleep(s.Interval) {
			return
		}
		select {
		case <-s.reroute:
		case <-time.After(topologyInterval):
		case <-ctx.Done():
			return
		}
	}
}

// findPrimaries reloads the slot map, and returns the shards that serve keys.
func (s *Store) findPrimaries(ctx context.Context) (map[*Shard]bool, error) {
	listed := xsync.NewMap[*redis.Client, bool]()
	if err := s.cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		listed.Store(node, true)
		return nil
	}); err != nil {
		return nil, err
	}
	// A dead primary stays listed after its slots have gone, and go-redis tells
	// who has slots only key by key.
	primaries := make(map[*Shard]bool)
	unserved := false
	for i := range sampleKeys {
		node, err := s.cluster.MasterForKey(ctx, strconv.Itoa(i))
		if unserved = unserved || err != nil; err == nil {
			primaries[s.shardAt(node)] = true
		}
	}
	for node := range listed.All() {
		if shard, ok := s.shards.Load(node); ok && (unserved || shard.Down() == nil) {
			primaries[shard] = true
		}
	}
	return primaries, nil
}

func (s *Store) askForReroute() { tasks.Signal(s.reroute) }

func (s *Store) retireExcept(keep map[*Shard]bool) {
	var retiring sync.WaitGroup
	s.mu.Lock()
	for node, shard := range s.shards.All() {
		if !keep[shard] {
			s.shards.Delete(node)
			retiring.Go(func() { shard.group.Stop(s.Patience()) })
		}
	}
	s.mu.Unlock()
	retiring.Wait()
}
