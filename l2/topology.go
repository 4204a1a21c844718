package l2

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// topologyInterval is how often a Cluster that gives no trouble is asked for
// its primaries.
const topologyInterval = 5 * time.Second

// Shards returns the primaries in use.
func (s *Store) Shards() []*Shard {
	var all []*Shard
	for _, shard := range s.shards.All() {
		all = append(all, shard)
	}
	return all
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
		var mu sync.Mutex
		primaries := make(map[*Shard]bool)
		err := s.cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			primaries[s.shardAt(node)] = true
			return nil
		})
		if err == nil {
			s.retireExcept(primaries)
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

func (s *Store) askForReroute() {
	select {
	case s.reroute <- struct{}{}:
	default:
	}
}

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
