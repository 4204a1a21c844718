package tiered

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/keyfilter"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// A Cache holds values of type V by keys of type K, in this process and in
// Redis. It is safe for concurrent use, and lives until its Client is closed.
type Cache[K comparable, V any] struct {
	local  *l1.Table[K, item[V]]
	stream *invalidate.Stream
	store  *l2.Store
	client *Client

	cfg        Config[K, V]
	nameOf     namer[K]
	prefixSize int  // of the part of a name that precedes the key
	textKeys   bool // a key is a string, and ends its own name
	values     *codec.Type[V]
	shape      uint64 // of the records that it can use
	copies     bool   // a value must be copied before a caller gets it
	notFound   error  // matches ErrNotFound and cfg.NotFoundErr

	samples    samples[K]
	counters   counters
	calls      calls[K, V]
	gate       *gate
	refreshers slots // a slot for each background refresh

	// Each is nil, or unused, without its setting.
	lag     *lagWindow
	filter  *keyfilter.Filter
	absent  *entry[K, V] // the filter's answer
	behind  *behind[K, V]
	auditor *auditor[K]
	merger  merger[K, V]

	forecast    forecast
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
	if cfg.Keys != nil && client.stream.Tracking {
		return nil, errors.New("settings Keys and Tracking contradict each other: the filter could hide a row that another program inserted")
	}
	prefix := client.store.KeyPrefix(cfg.Name)
	c = &Cache[K, V]{
		stream:     client.stream,
		store:      client.store,
		client:     client,
		cfg:        cfg,
		prefixSize: len(prefix),
		textKeys:   reflect.TypeFor[K]().Kind() == reflect.String && cfg.Key == nil,
		notFound:   ErrNotFound,
		calls:      calls[K, V]{lines: make(map[string]*line[K, V])},
		gate:       newGate(cfg, client.log),
		refreshers: make(slots, max(cfg.MaxLoads/2, 1)),
		auditor:    newAuditor[K](cfg.AuditRate),
		samples:    samples[K]{counts: make(map[K]*uint64), since: clock.Now()},
		counters:   counters{sampleLimit: math.MaxUint64 / sampleEvery},
		lag:        newLagWindow(cfg.ReplicaLag),
	}
	if c.nameOf, err = newNamer(prefix, cfg.Key); err != nil {
		return nil, err
	}
	if c.values, err = codec.Study(cfg.Codec, cfg.Version); err != nil {
		return nil, err
	}
	if c.shape = c.values.Fingerprint(); cfg.Tags != nil {
		c.shape = ^c.shape // what was stored without tags would escape their invalidation
	}
	c.copies = !c.values.Flat() && !cfg.ShareValues
	if c.auditor != nil {
		c.counters.sampleLimit = math.MaxUint64 / auditSampleEvery
	}
	c.storedSize.Store(firstSizeGuess)
	if cfg.NotFoundErr != nil {
		c.notFound = fmt.Errorf("%w: %w", ErrNotFound, cfg.NotFoundErr)
	}
	if cfg.Keys != nil {
		c.filter, c.absent = c.newFilter(), &entry[K, V]{Value: item[V]{missing: true, dueAt: clock.Never, localUntil: clock.Never, refreshAt: clock.Never}}
	}
	return c, c.start()
}

// start joins the cache to its client, and begins its work in the background.
func (c *Cache[K, V]) start() (err error) {
	group := c.client.tasks
	if !group.Enter() {
		return ErrClosed
	}
	defer group.Leave()
	if c.cfg.WriteBehind != nil {
		if c.behind, err = c.openQueue(); err != nil {
			return err
		}
	}
	c.local = l1.New[K, item[V]](c.cfg.LocalBytes)
	if _, taken := c.client.caches.byName.LoadOrStore(c.cfg.Name, c); taken {
		return errors.New("setting Name is taken by another cache of this client")
	}
	c.missed() // all that came before

	if c.cfg.Tags != nil {
		c.client.tags.enable()
	}
	if c.lag != nil {
		c.stream.ExpectLag()
	}
	if c.behind != nil {
		group.Go(c.behind.queue.Run)
	}
	if c.filter != nil {
		group.Go(func() { c.filter.Run(group) })
	}
	if c.cfg.KeepFresh != nil {
		group.Go(c.keepFresh)
	}
	return nil
}

// errorf names the cache but never the key, which may be private.
func (c *Cache[K, V]) errorf(format string, args ...any) error {
	return fmt.Errorf("tiercache: cache %q: %w", c.cfg.Name, fmt.Errorf(format, args...))
}
