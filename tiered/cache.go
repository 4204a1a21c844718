package tiered

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// MaxBatch is the greatest number of keys in one call of [Cache.GetMany].
const MaxBatch = 100_000

// A Cache holds values of type V by keys of type K, in this process and in
// Redis. It is safe for concurrent use, and lives until its Client is closed.
type Cache[K comparable, V any] struct {
	local  *l1.Table[K, item[V]]
	stream *invalidate.Stream
	store  *l2.Store
	client *Client

	cfg      Config[K, V]
	nameOf   namer[K]
	textKeys bool // a key is a string, and ends its own name
	values   *codec.Type[V]
	copies   bool  // a value must be copied before a caller gets it
	notFound error // matches ErrNotFound and cfg.NotFoundErr

	counters   counters
	calls      calls[K, V]
	gate       *gate
	refreshers slots // a slot for each background refresh

	storedSize  atomic.Int64 // of a typical envelope
	decodes     singleflight.Group
	logTooLarge sync.Once
}

// New returns a Cache on client. A missing or contradictory setting, or a type
// that the codec would damage, is an error that names it.
func New[K comparable, V any](client *Client, cfg Config[K, V]) (*Cache[K, V], error) {
	c, err := newCache(client, cfg)
	if err != nil {
		return nil, fmt.Errorf("tiercache: cache %q: %w", cfg.Name, err)
	}
	return c, nil
}

func newCache[K comparable, V any](client *Client, cfg Config[K, V]) (c *Cache[K, V], err error) {
	if client == nil {
		return nil, errors.New("the client is nil")
	}
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	c = &Cache[K, V]{
		stream:     client.stream,
		store:      client.store,
		client:     client,
		cfg:        cfg,
		notFound:   ErrNotFound,
		calls:      calls[K, V]{lines: make(map[string]*line[K, V])},
		gate:       newGate(cfg, client.log),
		refreshers: make(slots, max(cfg.MaxLoads/2, 1)),
	}
	if c.nameOf, err = newNamer(client.store.KeyPrefix(cfg.Name), cfg.Key); err != nil {
		return nil, err
	}
	if c.values, err = codec.Study(cfg.Codec, cfg.Version); err != nil {
		return nil, err
	}
	c.textKeys = reflect.TypeFor[K]().Kind() == reflect.String && cfg.Key == nil
	c.copies = !c.values.Flat() && !cfg.ShareValues
	c.storedSize.Store(firstSizeGuess)
	if cfg.NotFoundErr != nil {
		c.notFound = fmt.Errorf("%w: %w", ErrNotFound, cfg.NotFoundErr)
	}

	if !client.tasks.Enter() {
		return nil, ErrClosed
	}
	defer client.tasks.Leave()
	if c.local, err = l1.New[K, item[V]](cfg.LocalBytes); err != nil {
		return nil, err
	}
	if _, taken := client.caches.byName.LoadOrStore(cfg.Name, c); taken {
		c.local.Close()
		return nil, errors.New("setting Name is taken by another cache of this client")
	}
	return c, nil
}

// Get returns the value of key from memory, from Redis or from the loader. It
// returns ErrNotFound if the origin has none.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if it := c.hit(key, clock.Now()); it != nil {
		c.counters.localHits.Add(1)
		return c.result(it)
	}
	if c.cfg.Load != nil {
		return c.readOne(ctx, key, loader[K, V]{one: c.cfg.Load})
	}
	return c.readOne(ctx, key, loader[K, V]{many: c.cfg.LoadMany})
}

// GetOrLoad is Get with the loader given at the call. The loader is not kept
// for later calls, but if the value is due for a refresh, it runs in the
// background and may outlast this one.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if it := c.hit(key, clock.Now()); it != nil {
		c.counters.localHits.Add(1)
		return c.result(it)
	}
	var l loader[K, V]
	if load != nil {
		l.one = func(ctx context.Context, _ K) (V, error) { return load(ctx) }
	}
	return c.readOne(ctx, key, l)
}

// GetMany returns the values of the keys that exist, with one round trip to
// Redis and one call of LoadMany. With an error, it still returns those it has.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	if len(keys) > MaxBatch {
		return nil, c.errorf("a batch of %d keys is over the limit of %d", len(keys), MaxBatch)
	}
	if c.client.tasks.Stopped() {
		return nil, ErrClosed
	}
	found := make(map[K]V, len(keys))
	var wants []want[K, V]
	now := clock.Now()
	for i, key := range keys {
		switch it := c.hit(key, now); {
		case it == nil && wants == nil:
			wants = append(make([]want[K, V], 0, len(keys)-i), want[K, V]{key: key})
		case it == nil:
			wants = append(wants, want[K, V]{key: key})
		case !it.missing:
			found[key], _ = c.result(it)
		}
	}
	c.counters.localHits.Add(uint64(len(keys) - len(wants)))
	if len(wants) == 0 {
		return found, nil
	}

	if c.cfg.LoadMany != nil {
		c.read(ctx, wants, loader[K, V]{many: c.cfg.LoadMany})
	} else {
		c.read(ctx, wants, loader[K, V]{one: c.cfg.Load})
	}
	var err error
	for i := range wants {
		switch w := &wants[i]; {
		case w.err != nil && err == nil:
			err = w.err
		case w.err == nil && !w.answer.Value.missing:
			found[w.key], _ = c.result(&w.answer.Value)
		}
	}
	return found, err
}

// Peek returns the value of key if memory or Redis has one. It never loads. If
// it needs Redis and gets no answer, that is an error, not a miss.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (value V, ok bool, err error) {
	it := c.hit(key, clock.Now())
	if it != nil {
		c.counters.localHits.Add(1)
	} else if it, err = c.peek(ctx, key); it == nil {
		return value, false, err
	}
	value, err = c.result(it)
	return value, err == nil, nil
}

// hit is the fast path: it returns key's item if there is nothing to do but use it.
func (c *Cache[K, V]) hit(key K, now clock.Instant) *item[V] {
	if !c.stream.Trusts(now) {
		return nil
	}
	e := c.local.Get(key)
	if e == nil || now >= e.Value.dueAt || e.Suspect() {
		return nil
	}
	return &e.Value
}

// result returns what a caller gets for an item.
func (c *Cache[K, V]) result(it *item[V]) (V, error) {
	switch {
	case it.missing:
		return it.value, c.notFound
	case c.copies:
		return c.values.Copy(&it.value), nil
	}
	return it.value, nil
}

// errorf names the cache but never the key, which may be private.
func (c *Cache[K, V]) errorf(format string, args ...any) error {
	return fmt.Errorf("tiercache: cache %q: %w", c.cfg.Name, fmt.Errorf(format, args...))
}
