package redistest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"
)

const (
	sentinelCount = 3
	masterName    = "main"
)

// Sentinel is a primary and its replica, watched by three sentinels that
// declare a server down after one second.
type Sentinel struct {
	tb        TB
	servers   [2]*Server
	sentinels []*Server
}

// StartSentinel returns once the group is able to fail over.
func StartSentinel(tb TB) *Sentinel {
	tb.Helper()
	primary := Start(tb)
	replica := start(tb, func(s *Server) string {
		return s.baseConfig() + fmt.Sprintf("replicaof %s %d\n", loopback, primary.port)
	}, nil)
	g := &Sentinel{tb: tb, servers: [2]*Server{primary, replica}}

	config := func(s *Server) string {
		return fmt.Sprintf(`bind %[1]s
port %[2]d
sentinel monitor %[3]s %[1]s %[4]d 2
sentinel down-after-milliseconds %[3]s 1000
sentinel failover-timeout %[3]s 2000
`, loopback, s.port, masterName, primary.port)
	}
	for range sentinelCount {
		s := start(tb, config, nil, "--sentinel")
		// By default, discovery takes up to 10 s, and a sentinel that was
		// starved of CPU does nothing for 30.
		s.do("sentinel", "debug", "info-period", 200, "publish-period", 200,
			"ask-period", 100, "tilt-period", 1000)
		g.sentinels = append(g.sentinels, s)
	}
	g.AwaitReplication()
	return g
}

// Options returns new options for [redis.NewFailoverClient], with nothing set
// but how to find the group.
func (g *Sentinel) Options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: masterName, SentinelAddrs: addrs(g.sentinels)}
}

// Primary returns the server that all sentinels name as the primary, which
// may be one that has just died.
func (g *Sentinel) Primary() *Server {
	g.tb.Helper()
	var primary *Server
	await(g.tb, "the sentinels to agree", func(ctx context.Context) (err error) {
		primary, err = g.announced(ctx)
		return err
	})
	return primary
}

// Replica returns the server that is not the [Sentinel.Primary].
func (g *Sentinel) Replica() *Server {
	g.tb.Helper()
	return g.other(g.Primary())
}

// Failover waits for replication, asks for a failover, and returns once the
// replica is promoted and announced. As in production, the old primary takes
// writes a little longer, and loses them.
func (g *Sentinel) Failover() {
	g.tb.Helper()
	g.AwaitReplication()
	old := g.Primary()
	// On a busy machine, the sentinels may abandon a failover, or undo it by another.
	await(g.tb, "the failover", func(ctx context.Context) error {
		primary, err := g.announced(ctx)
		if err != nil {
			return err
		}
		if primary != old {
			return primary.leads(ctx)
		}
		return errors.Join(errors.New("it is under way"), g.sentinels[0].client.Do(ctx, "sentinel", "failover", masterName).Err())
	})
}

// AwaitPrimary waits until all sentinels name a running primary other than
// not, and returns it. With nil, either server will do.
func (g *Sentinel) AwaitPrimary(not *Server) *Server {
	g.tb.Helper()
	var primary *Server
	await(g.tb, "a new primary", func(ctx context.Context) (err error) {
		if primary, err = g.announced(ctx); err != nil {
			return err
		}
		if primary == not || !primary.running() {
			return fmt.Errorf("the sentinels still name %s", primary.Addr())
		}
		return primary.leads(ctx)
	})
	return primary
}

// AwaitReplication waits until the replica has every write made before the
// call, and the sentinels are ready to promote it.
func (g *Sentinel) AwaitReplication() {
	g.tb.Helper()
	await(g.tb, "replication", func(ctx context.Context) error {
		primary, err := g.announced(ctx)
		if err != nil {
			return err
		}
		if err := g.other(primary).follows(ctx, primary); err != nil {
			return err
		}
		for _, s := range g.sentinels {
			if err := canPromote(ctx, s); err != nil {
				return err
			}
		}
		return flushToReplica(ctx, primary)
	})
}

func (g *Sentinel) other(s *Server) *Server {
	if s == g.servers[0] {
		return g.servers[1]
	}
	return g.servers[0]
}

// announced returns the primary, if the sentinels agree on one.
func (g *Sentinel) announced(ctx context.Context) (*Server, error) {
	var primary *Server
	for _, s := range g.sentinels {
		addr, err := s.client.Do(ctx, "sentinel", "get-master-addr-by-name", masterName).StringSlice()
		if err != nil {
			return nil, err
		}
		named, err := find(g.servers[:], net.JoinHostPort(addr[0], addr[1]))
		if err != nil {
			return nil, err
		}
		if primary != nil && named != primary {
			return nil, errors.New("the sentinels disagree")
		}
		primary = named
	}
	return primary, nil
}

// canPromote checks that a sentinel knows its peers and a healthy replica.
func canPromote(ctx context.Context, sentinel *Server) error {
	primary := redis.NewMapStringStringCmd(ctx, "sentinel", "master", masterName)
	replicas := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", masterName)
	if err := errors.Join(sentinel.client.Process(ctx, primary), sentinel.client.Process(ctx, replicas)); err != nil {
		return err
	}
	if p := primary.Val(); p["flags"] != "master" || p["num-other-sentinels"] != strconv.Itoa(sentinelCount-1) {
		return fmt.Errorf("sentinel %s sees the primary as %v", sentinel.Addr(), p)
	}
	if r := replicas.Val(); len(r) != 1 || r[0]["flags"] != "slave" || r[0]["master-link-status"] != "ok" {
		return fmt.Errorf("sentinel %s sees the replicas as %v", sentinel.Addr(), r)
	}
	return nil
}

// flushToReplica returns once a replica has all that primary has now.
func flushToReplica(ctx context.Context, primary *Server) error {
	// WAIT covers the stream up to its own connection's last write. A message
	// is replicated like a write, and leaves no key behind.
	pipe := primary.client.Pipeline()
	pipe.Publish(ctx, "redistest", "")
	wait := pipe.Do(ctx, "wait", 1, 500)
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	if wait.Val() == int64(0) {
		return errors.New("the replica is behind")
	}
	return nil
}
