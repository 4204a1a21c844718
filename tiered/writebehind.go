package tiered

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/writequeue"
	"github.com/tiercache/tiercache/invalidate"
)

// WriteBehind makes [Cache.Write] return once the write is queued in Redis. One
// process at a time passes the queue to [Config.Store]: in batches, in order for
// each key, and at least once. The zero value has the defaults.
type WriteBehind struct {
	// Delay is how long writes gather, and merge, before Store. The default is 100 ms.
	Delay time.Duration
	// BatchSize bounds the keys in one call of Store. The default is 500.
	BatchSize int
	// MaxWrites bounds the writes queued or set aside; one more fails with
	// ErrQueueFull. The default is a million.
	MaxWrites int
	// GiveUpAfter is when a write that keeps failing is set aside even though no
	// other has succeeded to show that the origin works. The default is an hour.
	GiveUpAfter time.Duration
}

func (w WriteBehind) withDefaults() (WriteBehind, error) {
	w.Delay = cmp.Or(w.Delay, 100*time.Millisecond)
	w.BatchSize = cmp.Or(w.BatchSize, 500)
	w.MaxWrites = cmp.Or(w.MaxWrites, 1_000_000)
	w.GiveUpAfter = cmp.Or(w.GiveUpAfter, time.Hour)
	return w, errors.Join(
		checkRange("WriteBehind.Delay", w.Delay, time.Millisecond, time.Hour),
		checkRange("WriteBehind.BatchSize", w.BatchSize, 1, MaxBatch),
		checkRange("WriteBehind.MaxWrites", w.MaxWrites, 1, math.MaxInt32),
		checkRange("WriteBehind.GiveUpAfter", w.GiveUpAfter, time.Millisecond, Forever),
	)
}

// A FailedWrite is a queued write that was set aside. Reads no longer see it.
type FailedWrite[K comparable, V any] struct {
	// Key and Value are zero if a release with other types queued the write.
	Key   K
	Value V
	// Ref names the key, in either case.
	Ref Ref
	// Reason is the last error of Store.
	Reason string
}

const (
	queuedFormat = 1
	// unsureLife is how long a value is kept that was loaded without knowing
	// whether a write to it is queued.
	unsureLife = time.Second
)

// A behind connects a cache to its queue.
type behind[K comparable, V any] struct {
	queue  *writequeue.Queue
	keys   *codec.Type[K]
	values *codec.Type[V] // without the cache's Version, which must not strand writes
	header string         // the format and the two fingerprints
}

func (c *Cache[K, V]) openQueue() (b *behind[K, V], err error) {
	b = new(behind[K, V])
	if b.keys, err = codec.Study[K](nil, ""); err != nil {
		return nil, fmt.Errorf("setting WriteBehind must store keys: %w", err)
	}
	if b.values, err = codec.Study(c.cfg.Codec, ""); err != nil {
		return nil, err
	}
	b.header = string(binary.BigEndian.AppendUint64([]byte{queuedFormat}, bits.RotateLeft64(b.keys.Fingerprint(), 1)^b.values.Fingerprint()))
	cfg := c.cfg.WriteBehind
	b.queue, err = writequeue.New(c.store, c.client.tasks, writequeue.Config{
		Cache: c.cfg.Name, MaxWrites: cfg.MaxWrites, BatchSize: cfg.BatchSize, Delay: cfg.Delay, GiveUpAfter: cfg.GiveUpAfter,
		Readable: b.readable, Store: c.storeQueued, Finish: c.finishQueued,
	})
	return b, err
}

func (b *behind[K, V]) encode(key *K, value *V) (string, error) {
	encodedKey, err := b.keys.Encode(nil, key)
	if err != nil {
		return "", err
	}
	data := binary.BigEndian.AppendUint32([]byte(b.header), uint32(len(encodedKey)))
	data, err = b.values.Encode(append(data, encodedKey...), value)
	return string(data), err
}

func (b *behind[K, V]) readable(data string) bool {
	return len(data) >= len(b.header)+4 && data[:len(b.header)] == b.header
}

func (b *behind[K, V]) decode(data string) (key K, value V, err error) {
	if !b.readable(data) {
		return key, value, errors.New("it was queued with another type of key or value")
	}
	rest := []byte(data[len(b.header):])
	size, rest := min(int(binary.BigEndian.Uint32(rest)), len(rest)-4), rest[4:]
	err = errors.Join(b.keys.Decode(rest[:size], &key), b.values.Decode(rest[size:], &value))
	return key, value, err
}

func (c *Cache[K, V]) storeQueued(ctx context.Context, writes []writequeue.Write) (err error) {
	values := make(map[K]V, len(writes))
	for _, w := range writes {
		key, value, err := c.behind.decode(w.Data)
		if err != nil {
			return fmt.Errorf("%w: decoding it: %w", ErrRejected, err)
		}
		values[key] = value
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.LoadTimeout)
	defer cancel()
	defer recoverInto(&err)
	return c.cfg.Store(ctx, values)
}

// finishQueued invalidates the keys whose reads change when their writes leave the queue.
func (c *Cache[K, V]) finishQueued(stored, setAside []string, remove func() error) error {
	if c.cfg.ReplicaLag > 0 { // from now on, they are read from a replica that may not have them
		setAside = append(stored, setAside...)
	}
	return c.changeQueue(context.Background(), setAside, remove)
}

func (c *Cache[K, V]) changeQueue(ctx context.Context, names []string, change func() error) error {
	targets := make([]invalidate.Target, len(names))
	for i, name := range names {
		targets[i] = keyTarget(name)
	}
	return c.client.update(ctx, func(context.Context) error { return change() }, targets)
}

// queuedValues returns the values that are on their way to the origin. Ask
// before the origin: a write that has left the queue by then is in the origin.
func (f *flight[K, V]) queuedValues(ctx context.Context, calls []*call[K, V]) (values map[K]V, until clock.Instant, err error) {
	names := make([]string, len(calls))
	for i, c := range calls {
		names[i] = c.name
	}
	queued, unsure := f.behind.queue.Latest(ctx, names, int(f.storedSize.Load()))
	values = make(map[K]V)
	for i, data := range queued {
		if data == "" {
			continue
		}
		if _, value, err := f.behind.decode(data); err != nil {
			unsure = err
		} else {
			values[calls[i].key] = value
		}
	}
	switch {
	case unsure == nil:
		return values, clock.Never, nil
	case f.cfg.Strict || calls[0].refresh != nil: // what memory has may be newer than the origin
		return nil, 0, fmt.Errorf("looking for a queued write: %w", unsure)
	}
	return values, clock.Now() + unsureLife, nil
}

// Flush waits until every write queued before the call, by any process, has left
// the queue. It returns ErrRejected while there are writes set aside.
func (c *Cache[K, V]) Flush(ctx context.Context) error {
	if c.behind == nil {
		return nil
	}
	setAside, err := c.behind.queue.Flush(ctx)
	if err == nil && setAside > 0 {
		return fmt.Errorf("%w: %d set aside (cache %q)", ErrRejected, setAside, c.cfg.Name)
	}
	return c.queueError(err)
}

// FailedWrites returns the writes that were set aside. Each stays until it is
// retried or discarded, or its key is written again.
func (c *Cache[K, V]) FailedWrites(ctx context.Context) ([]FailedWrite[K, V], error) {
	if c.behind == nil {
		return nil, nil
	}
	writes, err := c.behind.queue.SetAside(ctx)
	failed := make([]FailedWrite[K, V], len(writes))
	for i, w := range writes {
		failed[i].Key, failed[i].Value, _ = c.behind.decode(w.Data) // Reason tells of a failure
		failed[i].Ref = Ref{Cache: c.cfg.Name, Keys: []string{w.Key[min(c.prefixSize, len(w.Key)):]}}
		failed[i].Reason = w.Reason
	}
	return failed, c.queueError(err)
}

// RetryWrites queues set-aside writes again.
func (c *Cache[K, V]) RetryWrites(ctx context.Context, writes ...FailedWrite[K, V]) error {
	if c.behind == nil {
		return nil
	}
	names := c.namesOf(writes)
	return c.queueError(c.changeQueue(ctx, names, func() error { return c.behind.queue.Retry(ctx, names) }))
}

// DiscardWrites gives set-aside writes up for good.
func (c *Cache[K, V]) DiscardWrites(ctx context.Context, writes ...FailedWrite[K, V]) error {
	if c.behind == nil {
		return nil
	}
	return c.queueError(c.behind.queue.Discard(ctx, c.namesOf(writes)))
}

func (c *Cache[K, V]) namesOf(writes []FailedWrite[K, V]) (names []string) {
	for _, w := range writes {
		for _, key := range w.Ref.Keys {
			names = append(names, c.store.KeyPrefix(c.cfg.Name)+key)
		}
	}
	return names
}

func (c *Cache[K, V]) queueError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, batch.ErrStopped) && c.client.tasks.Stopped():
		return ErrClosed
	}
	return c.errorf("the write queue: %w", err)
}
