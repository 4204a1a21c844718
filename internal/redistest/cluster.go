package redistest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	shardCount = 3
	slotCount  = 16384
)

// Cluster is a Redis Cluster of three shards. It suspects a node after 1.5 s,
// and keeps serving the other shards while one is down.
type Cluster struct {
	tb      TB
	servers []*Server
}

// StartCluster returns a healthy cluster, with one replica for each primary if
// replicas is set. That takes over two seconds, for which Redis holds back
// every newly started primary.
func StartCluster(tb TB, replicas bool) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb}
	size := shardCount
	if replicas {
		size *= 2
	}
	for i := range size {
		s := start(tb, (*Server).clusterConfig, nil)
		// Distinct epochs and direct introductions leave gossip nothing to settle.
		s.do("cluster", "set-config-epoch", i+1)
		if i < shardCount {
			s.do("cluster", "addslotsrange", i*slotCount/shardCount, (i+1)*slotCount/shardCount-1)
		}
		for _, peer := range c.servers {
			s.do("cluster", "meet", loopback, peer.port, peer.busPort)
		}
		c.servers = append(c.servers, s)
	}
	for i, replica := range c.servers[shardCount:] {
		id := c.servers[i].nodeID()
		await(tb, "a replica to meet its primary", func(ctx context.Context) error {
			return replica.client.ClusterReplicate(ctx, id).Err()
		})
	}
	c.AwaitHealthy()
	return c
}

func (s *Server) clusterConfig() string {
	return s.baseConfig() + fmt.Sprintf(`cluster-enabled yes
cluster-port %d
cluster-node-timeout 1500
cluster-require-full-coverage no
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
`, s.busPort)
}

func (s *Server) nodeID() string {
	s.tb.Helper()
	return s.do("cluster", "myid").Val().(string)
}

func (s *Server) slotMap(ctx context.Context) ([]redis.ClusterSlot, error) {
	return s.client.ClusterSlots(ctx).Result() //nolint:staticcheck // Deprecated, but it is the view that clients route by.
}

// Options returns new options for [redis.NewClusterClient], with nothing set
// but the addresses.
func (c *Cluster) Options() *redis.ClusterOptions {
	return &redis.ClusterOptions{Addrs: addrs(c.servers)}
}

// Servers returns every node: the three that began as primaries, then the
// replicas they began with, in the same order.
func (c *Cluster) Servers() []*Server { return slices.Clone(c.servers) }

// Slot returns the hash slot of key.
func (c *Cluster) Slot(key string) int {
	c.tb.Helper()
	return int(c.anyRunning().do("cluster", "keyslot", key).Val().(int64))
}

// PrimaryOf returns the owner of key's slot, which may be a server that has
// just died.
func (c *Cluster) PrimaryOf(key string) *Server {
	c.tb.Helper()
	return c.owner(c.Slot(key))
}

// ReplicaOf returns the running replica of primary, waiting for there to be one.
func (c *Cluster) ReplicaOf(primary *Server) *Server {
	c.tb.Helper()
	var replica *Server
	await(c.tb, "a replica of "+primary.Addr(), func(ctx context.Context) error {
		for _, replica = range c.running() {
			if replica.replicates(ctx, primary) == nil {
				return nil
			}
		}
		return errors.New("it has none")
	})
	return replica
}

// Failover makes a running primary swap roles with its replica, losing no
// write, and waits until the cluster is healthy again.
func (c *Cluster) Failover(primary *Server) {
	c.tb.Helper()
	c.AwaitHealthy()
	replica := c.ReplicaOf(primary)
	replica.do("cluster", "failover")
	await(c.tb, "the promotion of "+replica.Addr(), replica.leads)
	c.AwaitHealthy()
}

// MoveSlot migrates a slot and its keys to the primary to, as a resharding
// does, and waits until every node knows.
func (c *Cluster) MoveSlot(slot int, to *Server) {
	c.tb.Helper()
	from := c.owner(slot)
	if from == to {
		return
	}
	to.do("cluster", "setslot", slot, "importing", from.nodeID())
	from.do("cluster", "setslot", slot, "migrating", to.nodeID())
	for {
		keys := from.do("cluster", "getkeysinslot", slot, 100).Val().([]any)
		if len(keys) == 0 {
			break
		}
		from.do(append([]any{"migrate", loopback, to.port, "", 0, 5000, "replace", "keys"}, keys...)...)
	}
	// The target goes first, or each would redirect clients to the other.
	to.do("cluster", "setslot", slot, "node", to.nodeID())
	from.do("cluster", "setslot", slot, "node", to.nodeID())
	c.AwaitHealthy()
}

// AwaitHealthy waits until every slot has a running primary, every running
// replica is in sync, and all running nodes agree on who is which. After a
// primary is killed or paused, it therefore waits out the failover.
func (c *Cluster) AwaitHealthy() {
	c.tb.Helper()
	await(c.tb, "a healthy cluster", func(ctx context.Context) error {
		var agreed map[string]bool
		for _, s := range c.running() {
			err := s.expect(ctx, []any{"cluster", "info"},
				"cluster_state:ok", fmt.Sprint("cluster_slots_ok:", slotCount))
			if err != nil {
				return err
			}
			roles, err := c.rolesSeenBy(ctx, s)
			if err != nil {
				return err
			}
			if agreed != nil && !maps.Equal(roles, agreed) {
				return fmt.Errorf("%s sees %v, others %v", s.Addr(), roles, agreed)
			}
			agreed = roles
		}
		if agreed == nil {
			return errors.New("no node is running")
		}
		return nil
	})
}

// rolesSeenBy returns the set of roles, such as "0-5460 primary host:port", in
// the slot map of s. It fails if that map does not match the servers' state.
func (c *Cluster) rolesSeenBy(ctx context.Context, s *Server) (map[string]bool, error) {
	ranges, err := s.slotMap(ctx)
	if err != nil {
		return nil, err
	}
	roles, listed := map[string]bool{}, map[*Server]bool{}
	for _, r := range ranges {
		var primary *Server
		for i, n := range r.Nodes {
			node, err := find(c.servers, n.Addr)
			role := "replica"
			switch {
			case err != nil:
				return nil, err
			case i == 0 && !node.running():
				return nil, fmt.Errorf("primary %s is down", n.Addr)
			case i == 0:
				primary, role = node, "primary"
			case !node.running():
				continue
			case node == s:
				if err := s.follows(ctx, primary); err != nil {
					return nil, err
				}
			}
			roles[fmt.Sprintf("%d-%d %s %s", r.Start, r.End, role, n.Addr)] = true
			listed[node] = true
		}
	}
	if !listed[s] {
		return nil, fmt.Errorf("%s serves no slot", s.Addr())
	}
	return roles, nil
}

func (c *Cluster) owner(slot int) *Server {
	c.tb.Helper()
	var owner *Server
	await(c.tb, fmt.Sprint("an owner of slot ", slot), func(ctx context.Context) error {
		ranges, err := c.anyRunning().slotMap(ctx)
		if err != nil {
			return err
		}
		for _, r := range ranges {
			if r.Start <= slot && slot <= r.End {
				owner, err = find(c.servers, r.Nodes[0].Addr)
				return err
			}
		}
		return errors.New("it is unassigned")
	})
	return owner
}

func (c *Cluster) running() []*Server {
	return slices.DeleteFunc(c.Servers(), func(s *Server) bool { return !s.running() })
}

func (c *Cluster) anyRunning() *Server {
	c.tb.Helper()
	running := c.running()
	if len(running) == 0 {
		c.tb.Fatalf("redistest: no node of the cluster is running")
	}
	return running[0]
}
