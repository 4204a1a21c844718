package tiered

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/writequeue"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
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

	queued writequeue.Write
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
		Linger: c.cfg.ReplicaLag, Readable: b.readable, Store: c.storeQueued, Finish: c.finishQueued,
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

// split returns the two payloads in readable data.
func (b *behind[K, V]) split(data string) (key, value []byte) {
	rest := []byte(data[len(b.header):])
	size, rest := min(int(binary.BigEndian.Uint32(rest)), len(rest)-4), rest[4:]
	return rest[:size], rest[size:]
}

func (b *behind[K, V]) decode(data string) (key K, value V, err error) {
	if !b.readable(data) {
		return key, value, errors.New("it was queued with another type of key or value")
	}
	keyPayload, valuePayload := b.split(data)
	err = errors.Join(b.keys.Decode(keyPayload, &key), b.values.Decode(valuePayload, &value))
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

// finishQueued invalidates the keys whose cached values may differ from the
// origin's once their writes have left the queue.
func (c *Cache[K, V]) finishQueued(stored, setAside []writequeue.Write, remove func() error) error {
	// A process without the setting loads without looking in the queue.
	ctx, ops := context.Background(), make([]l2.Op, len(stored))
	for i, w := range stored {
		ops[i] = l2.Get(w.Key, len(w.Data))
	}
	c.store.Run(ctx, ops)
	differing := slices.Clone(setAside)
	for i, w := range stored {
		_, payload := c.behind.split(w.Data)
		env := l2.Parse(w.Key, ops[i].Stored)
		if ops[i].Err != nil || env.Lease.Token != 0 || env.Record.Kind != l2.None && !bytes.Equal(env.Record.Payload, payload) {
			differing = append(differing, w)
		}
	}
	return c.changeQueue(ctx, differing, remove)
}

func (c *Cache[K, V]) changeQueue(ctx context.Context, writes []writequeue.Write, change func() error) error {
	targets := make([]invalidate.Target, len(writes))
	for i, w := range writes {
		targets[i] = keyTarget(w.Key)
	}
	return c.client.update(ctx, func(context.Context) error { return change() }, targets)
}

// fromQueue gives their results to the calls whose values are on their way to the
// origin. Ask before the origin: a write that has left the queue by then is in it.
func (f *flight[K, V]) fromQueue(ctx context.Context, calls []*call[K, V], results []loaded[K, V], t *terms) {
	names := make([]string, len(calls))
	for i, c := range calls {
		names[i] = c.name
	}
	queued, unreachable := f.behind.queue.Latest(ctx, names, int(f.storedSize.Load()))
	written := terms{epoch: t.epoch, seq: t.seq, born: clock.Now(), until: clock.Never}
	for i, c := range calls {
		unsure := unreachable
		if unsure == nil && queued[i] != "" {
			var value V
			if _, value, unsure = f.behind.decode(queued[i]); unsure == nil {
				results[i] = f.seal(c.key, c.name, &value, written)
			}
		}
		if unsure != nil && (f.cfg.Strict || c.refresh != nil) { // what memory has may be newer than the origin
			results[i].err = f.errorf("looking for a queued write: %w", unsure)
		} else if unsure != nil {
			t.until = written.born + unsureLife
		}
	}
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
		failed[i].Reason, failed[i].queued = w.Reason, writequeue.Write{Key: w.Key, ID: w.ID}
	}
	return failed, c.queueError(err)
}

// RetryWrites queues set-aside writes again.
func (c *Cache[K, V]) RetryWrites(ctx context.Context, writes ...FailedWrite[K, V]) error {
	if c.behind == nil {
		return nil
	}
	queued := asQueued(writes)
	return c.queueError(c.changeQueue(ctx, queued, func() error { return c.behind.queue.Retry(ctx, queued) }))
}

// DiscardWrites gives set-aside writes up for good.
func (c *Cache[K, V]) DiscardWrites(ctx context.Context, writes ...FailedWrite[K, V]) error {
	if c.behind == nil {
		return nil
	}
	return c.queueError(c.behind.queue.Discard(ctx, asQueued(writes)))
}

func asQueued[K comparable, V any](writes []FailedWrite[K, V]) []writequeue.Write {
	queued := make([]writequeue.Write, len(writes))
	for i, w := range writes {
		queued[i] = w.queued
	}
	return queued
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
