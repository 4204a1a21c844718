// Package l2 is the tier in Redis: the envelope that a key holds, the lease
// that guards it, the batching of commands and the health of each primary. It
// deals in bytes and knows no Go values.
//
// Programs use package tiered; this package's API may change.
package l2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/tasks"
)

// Options configure a Store. All are required.
type Options struct {
	// Prefix starts the name of every key and channel.
	Prefix string
	// Timeout bounds one round trip.
	Timeout time.Duration
	// Interval is the time between two probes of a primary.
	Interval time.Duration
	// Logger hears of changes of state.
	Logger *slog.Logger
}

// A Store reaches the keys under one prefix, on whichever primaries hold them.
type Store struct {
	Options
	// Clock follows the clock of the home shard.
	Clock Clock
	// MetaKey holds the stream's state. Its shard is the home shard.
	MetaKey string
	// StreamChannel carries invalidations, and WakeChannel the ends of leases.
	StreamChannel, WakeChannel string

	single  *Shard        // nil on a Cluster
	cluster clusterClient // nil otherwise
	group   *tasks.Group

	shards   *xsync.Map[*redis.Client, *Shard]
	home     atomic.Pointer[Shard]
	homeless atomic.Pointer[error] // why there is no home yet
	surveyed atomic.Bool           // the Cluster has listed its primaries
	reroute  chan struct{}         // asks for a fresh look at the topology
	refusals rate.Sometimes

	mu         sync.Mutex // guards changes to shards, and attendants
	attendants []func(context.Context, *Shard)
}

// These are interfaces so that a type embedding a go-redis client works too.
type (
	singleClient interface {
		WithTimeout(time.Duration) *redis.Client
	}
	clusterClient interface {
		MasterForKey(context.Context, string) (*redis.Client, error)
		ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
		Pipeline() redis.Pipeliner
	}
)

// New returns a Store on rdb, without waiting for Redis.
func New(rdb redis.UniversalClient, opt Options) (*Store, error) {
	s := &Store{
		Options:  opt,
		MetaKey:  opt.Prefix + "::stream",
		group:    tasks.NewGroup(),
		shards:   xsync.NewMap[*redis.Client, *Shard](),
		reroute:  make(chan struct{}, 1),
		refusals: rate.Sometimes{Interval: time.Minute},
	}
	if v := reflect.ValueOf(rdb); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the Redis client is nil")
	}
	db := 0
	switch rdb := rdb.(type) {
	case *redis.Ring:
		return nil, errors.New("redis.Ring is not supported: it moves keys to another server while one is away, " +
			"so an invalidated value can come back; use Redis Cluster")
	case clusterClient:
		s.cluster = rdb
	case singleClient:
		node := rdb.WithTimeout(opt.Timeout)
		db = node.Options().DB
		s.single = s.shardAt(node)
	default:
		return nil, fmt.Errorf("need a *redis.Client or a *redis.ClusterClient, got %T", rdb)
	}
	// Channels are shared by all databases of a server.
	s.StreamChannel = opt.Prefix + "::stream:" + strconv.Itoa(db)
	s.WakeChannel = opt.Prefix + "::wake:" + strconv.Itoa(db)
	if s.cluster != nil {
		s.group.Go(s.followTopology)
	}
	return s, nil
}

// KeyPrefix returns what the Redis keys of the named cache start with.
func (s *Store) KeyPrefix(cache string) string { return s.Prefix + ":" + cache + ":" }

// CacheOf returns the name of the cache that a Redis key belongs to, or "".
func (s *Store) CacheOf(key string) string {
	rest, ours := strings.CutPrefix(key, s.Prefix)
	if !ours || !strings.HasPrefix(rest, ":") {
		return ""
	}
	cache, _, _ := strings.Cut(rest[1:], ":")
	return cache
}

// Sharded reports whether one command can name only one key.
func (s *Store) Sharded() bool { return s.cluster != nil }

// FindHome returns the shard that holds MetaKey. Until it has succeeded once,
// Redis counts as down.
func (s *Store) FindHome(ctx context.Context) (*Shard, error) {
	home, err := s.route(ctx, s.MetaKey)
	if err == nil {
		s.home.Store(home)
	} else if s.home.Load() == nil && ctx.Err() == nil {
		s.declareDown(&s.homeless, "cluster", err)
	}
	return home, err
}

// ShardFor returns the shard that holds key, or why it cannot be asked. It
// never waits for the network.
func (s *Store) ShardFor(key string) (*Shard, error) {
	if s.home.Load() == nil { // routing would have to fetch the slot map
		return nil, *cmp.Or(s.homeless.Load(), &ErrDown)
	}
	shard, err := s.route(context.Background(), key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, err)
	}
	return shard, shard.Down()
}

func (s *Store) route(ctx context.Context, key string) (*Shard, error) {
	if s.single != nil {
		return s.single, nil
	}
	node, err := s.cluster.MasterForKey(ctx, key)
	if err != nil {
		s.askForReroute()
		return nil, err
	}
	if shard := s.shardAt(node); shard != nil {
		return shard, nil
	}
	return nil, batch.ErrStopped
}

// Patience is how long it can take go-redis to give up on a silent server: one
// Timeout each to get a connection, greet, write and read.
func (s *Store) Patience() time.Duration { return 4 * s.Timeout }

// Close ends the Store's goroutines. It leaves the go-redis client open.
func (s *Store) Close() {
	s.group.Stop(s.Patience())
	s.retireExcept(nil)
}
