package tiered

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/tasks"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

// ClientConfig configures a [Client]. The zero value is right for most programs.
type ClientConfig struct {
	// Prefix starts every Redis key and channel: a value lives at
	// <Prefix>:<Name>:<key>. The default is "tc".
	Prefix string

	// Tracking makes a plain DEL or SET of such a key, by any program, reach
	// the memory of this process. It takes one more connection to each primary.
	Tracking bool

	// MaxLag bounds how long after an invalidation elsewhere this process can
	// return the old value. The default is 1 s; the usual lag is one network hop.
	MaxLag time.Duration

	// RedisTimeout is how long a call waits for one answer from Redis, whatever
	// the go-redis client's own timeouts. The default is 250 ms.
	RedisTimeout time.Duration

	// Logger hears of changes of state, never of single requests. The default
	// is slog.Default().
	Logger *slog.Logger
}

const (
	minMaxLag       = 10 * time.Millisecond
	pollsPerMaxLag  = 5
	maxPollInterval = time.Second // polls also find the start and end of an outage
)

func (cfg ClientConfig) withDefaults() (ClientConfig, error) {
	cfg.Prefix = cmp.Or(cfg.Prefix, "tc")
	cfg.MaxLag = cmp.Or(cfg.MaxLag, time.Second)
	cfg.RedisTimeout = cmp.Or(cfg.RedisTimeout, 250*time.Millisecond)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return cfg, errors.Join(
		checkText("Prefix", cfg.Prefix),
		checkRange("MaxLag", cfg.MaxLag, minMaxLag, time.Hour),
		checkRange("RedisTimeout", cfg.RedisTimeout, time.Millisecond, time.Hour),
	)
}

// A Client connects the caches of one process to Redis and to each other
// process. It is safe for concurrent use.
type Client struct {
	store  *l2.Store
	stream *invalidate.Stream
	caches registry
	tags   tagMarks
	hooks  hooks
	log    *slog.Logger
	tasks  *tasks.Group // loads, and the calls that Close must not overtake
	close  func() error
}

// NewClient returns a Client on rdb, which is a standalone, Sentinel or Cluster
// client for Redis 7.0 or later.
//
// If Redis is down, NewClient succeeds and the Client joins later. It returns
// an error for what waiting cannot mend, such as a wrong password.
func NewClient(rdb redis.UniversalClient, cfg ClientConfig) (*Client, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("tiercache: %w", err)
	}
	store, err := l2.New(rdb, l2.Options{
		Prefix:   cfg.Prefix,
		Timeout:  cfg.RedisTimeout,
		Interval: min(cfg.MaxLag/pollsPerMaxLag, maxPollInterval),
		Logger:   cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("tiercache: %w", err)
	}

	c := &Client{
		store: store,
		log:   cfg.Logger,
		tasks: tasks.NewGroup(),
	}
	c.caches = registry{store, xsync.NewMap[string, member](), &c.tags}
	c.stream = invalidate.New(store, c.caches, invalidate.Options{MaxLag: cfg.MaxLag, Tracking: cfg.Tracking, Heard: c.hooks.heard})
	c.close = sync.OnceValue(c.shutDown)
	if err := c.stream.Start(); err != nil {
		c.Close()
		return nil, fmt.Errorf("tiercache: connecting to Redis: %w", err)
	}
	return c, nil
}

// Sync returns once this process has delivered its own invalidations, and has
// applied all that completed anywhere before the call. In an outage it waits
// for Redis or for ctx.
func (c *Client) Sync(ctx context.Context) error {
	if c.tasks.Stopped() {
		return ErrClosed
	}
	return c.stream.Sync(ctx)
}

// Close cancels the loads under way, tries once more to deliver deferred
// invalidations, and ends the goroutines of the Client and its caches. It
// returns ErrDeferred if some invalidations are lost. It leaves rdb open.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	c.tasks.Stop(c.store.Patience()) // first, since loads need Redis to release their leases
	err := c.stream.Close()
	c.store.Close()
	for _, cache := range c.caches.byName.All() {
		cache.close()
	}
	if err != nil {
		return fmt.Errorf("%w: %d never delivered: %w", ErrDeferred, c.stream.Deferred(), err)
	}
	return nil
}
