package tiered

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// An item is the result of a load, as memory holds it.
type item[V any] struct {
	dueAt   clock.Instant // from then on, a read starts work in the background
	missing bool          // the origin has no such key
	offline bool          // it was loaded without Redis
	value   V

	confirmed  clock.Instant // when Redis or the origin last vouched for it
	localUntil clock.Instant // from then on, Redis must vouch again
	refreshAt  clock.Instant
	expires    clock.Instant

	checksum uint64 // of its record
	heap     int64  // what value points to
	retry    atomic.Pointer[retry]
}

type entry[K comparable, V any] = l1.Entry[K, item[V]]

const (
	// clockSlack is how far in the future a record may seem born before that
	// is taken for a step of Redis's clock, which would lengthen its life.
	clockSlack = time.Second
	// sharedDecode is the payload size from which concurrent readers decode once.
	sharedDecode = 16 << 10
)

// jitter returns a function that shortens durations by one random factor of up to 10%.
func jitter() func(time.Duration) time.Duration {
	share := rand.Float64() / 10
	return func(d time.Duration) time.Duration {
		if d >= clock.Never {
			return d
		}
		return d - time.Duration(share*float64(d))
	}
}

// maxLife returns the TTL of a kind of record.
func (c *Cache[K, V]) maxLife(kind l2.Kind) time.Duration {
	if kind == l2.NotFound {
		return c.cfg.NotFoundTTL
	}
	return c.cfg.TTL
}

func (c *Cache[K, V]) refreshAfter(life time.Duration) time.Duration {
	switch after := c.cfg.RefreshAfter; {
	case after == c.cfg.TTL, after == 0 && life >= clock.Never:
		return life
	case after > 0 && after < life:
		return after
	}
	return life / 4 * 3
}

// schedule sets the times of an item whose loader returned at born.
func (c *Cache[K, V]) schedule(it *item[V], born, now clock.Instant, refreshAfter, life time.Duration) {
	local := jitter()(c.cfg.LocalTTL)
	it.confirmed = now
	it.refreshAt, it.expires = born+refreshAfter, born+life
	it.localUntil = min(now+local, it.expires)
	it.dueAt = min(now+local/4*3, it.refreshAt, it.expires)
}

// usableUntil returns when an item can no longer stand in for a failing origin.
func (c *Cache[K, V]) usableUntil(it *item[V]) clock.Instant {
	if it.missing {
		return it.expires
	}
	return it.expires + c.cfg.StaleIfError
}

// fromValue makes an entry and its record from what the origin returned at
// born. A nil value is a missing key. The record's Kind is None if it is not to be stored.
func (c *Cache[K, V]) fromValue(key K, value *V, born clock.Instant) (*entry[K, V], l2.Record, error) {
	e := new(entry[K, V])
	it := &e.Value
	r := l2.Record{Kind: l2.Value, Shape: c.values.Fingerprint(), Born: c.store.Clock.Shared(born)}
	if it.missing = value == nil; it.missing {
		r.Kind = l2.NotFound
	}
	life := c.maxLife(r.Kind)
	if !it.missing {
		if c.cfg.TTLFor != nil {
			life = max(min(life, c.cfg.TTLFor(key, *value)), 0)
		}
		var err error
		if r.Payload, err = c.isolate(value, it); errors.Is(err, codec.ErrTooLarge) {
			r.Kind = l2.None
		} else if err != nil {
			return nil, l2.Record{}, err
		}
	}
	if life < minLife {
		r.Kind = l2.None
	}
	shorten := jitter()
	r.RefreshAfter, r.Life = shorten(c.refreshAfter(life)), shorten(life)
	c.schedule(it, born, born, r.RefreshAfter, r.Life)
	return e, r, nil
}

// isolate sets it.value by way of its encoding, which it returns. The process
// that loads a value thus sees just what the others will, and shares no memory
// with the loader. With codec.ErrTooLarge, it.value is still set.
func (c *Cache[K, V]) isolate(value *V, it *item[V]) ([]byte, error) {
	payload, err := c.values.Encode(nil, value)
	if errors.Is(err, codec.ErrTooLarge) {
		it.value = c.values.Copy(value)
		c.logTooLarge.Do(func() {
			c.client.log.Warn("tiercache: values over 16 MiB are returned but not cached", "cache", c.cfg.Name)
		})
		return nil, err
	}
	if err == nil {
		err = c.decode(payload, it)
	}
	if err != nil {
		return nil, c.errorf("encoding a value: %w", err)
	}
	return payload, nil
}

func (c *Cache[K, V]) decode(payload []byte, it *item[V]) error {
	if err := c.values.Decode(payload, &it.value); err != nil {
		return err
	}
	it.heap = c.values.HeapSize(&it.value)
	return nil
}

// fromRecord makes an entry from what Redis just returned, or returns nil if
// that is of no use. The entry may be expired, and fit only to stand in.
// Having previous, an earlier entry for the key, may spare the decoding.
func (c *Cache[K, V]) fromRecord(name string, r *l2.Record, previous *entry[K, V], now clock.Instant) *entry[K, V] {
	if r.Kind == l2.None || r.Shape != c.values.Fingerprint() || !c.stream.View().Admits(c.cfg.Name, r) {
		return nil
	}
	born := c.store.Clock.Local(r.Born)
	refreshAfter, life := r.RefreshAfter, r.Life
	if ttl := c.maxLife(r.Kind); life > ttl { // stored by a release with a longer TTL
		refreshAfter, life = min(refreshAfter, c.refreshAfter(ttl)), ttl
	}
	e := new(entry[K, V])
	it := &e.Value
	it.missing, it.checksum = r.Kind == l2.NotFound, r.Checksum
	c.schedule(it, min(born, now), now, refreshAfter, life)
	if born > now+clockSlack || now >= c.usableUntil(it) {
		return nil
	}

	switch {
	case previous != nil && previous.Value.checksum == r.Checksum:
		it.value, it.heap = previous.Value.value, previous.Value.heap
		it.retry.Store(previous.Value.retry.Load())
	case it.missing:
	case len(r.Payload) >= sharedDecode:
		payload := r.Payload
		shared, err, _ := c.decodes.Do(name+strconv.FormatUint(r.Checksum, 36), func() (any, error) {
			decoded := new(item[V])
			return decoded, c.decode(payload, decoded)
		})
		if err != nil {
			return nil
		}
		it.value, it.heap = shared.(*item[V]).value, shared.(*item[V]).heap
	case c.decode(r.Payload, it) != nil:
		return nil
	}
	return e
}

// remember puts e in memory, unless key was invalidated after the stamp was taken.
func (c *Cache[K, V]) remember(e *entry[K, V], key K, name string, stamp l1.Stamp) {
	if c.textKeys {
		// The caller's string may be a slice of something large, such as a request body.
		text := (*string)(unsafe.Pointer(&key))
		*text = name[len(name)-len(*text):]
	}
	c.local.Put(e, key, name, stamp, e.Value.heap+int64(len(name)))
}
