package tiered

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// An item is the result of a load, as memory holds it.
type item[V any] struct {
	dueAt       clock.Instant // from then on, a read starts work in the background
	missing     bool          // the origin has no such key
	offline     bool          // it was loaded without Redis
	provisional bool          // it may be wrong, and so never stands in
	tags        invalidate.Tags
	value       V

	born       clock.Instant // when its loader returned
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

// A jitter is a random share by which to shorten durations.
type jitter float64

// The greatest jitters: the usual one, and that of Preload.
const usualJitter, wideJitter = 0.1, 0.5

func newJitter(most float64) jitter { return jitter(rand.Float64() * most) }

func (j jitter) shorten(d time.Duration) time.Duration {
	if d >= clock.Never {
		return d
	}
	return d - time.Duration(float64(j)*float64(d))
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
	local := newJitter(usualJitter).shorten(c.cfg.LocalTTL)
	it.born, it.confirmed = born, now
	it.refreshAt, it.expires = born+refreshAfter, born+life
	it.localUntil = min(now+local, it.expires)
	it.dueAt = min(now+local/4*3, it.refreshAt, it.expires)
}

// usableUntil returns when an item can no longer stand in for a failing origin.
func (c *Cache[K, V]) usableUntil(it *item[V]) clock.Instant {
	if it.missing || it.provisional {
		return it.expires
	}
	return it.expires + c.cfg.StaleIfError
}

// fromRecord makes an entry from what Redis just returned, or returns nil if
// that is of no use. The entry may be expired, and fit only to stand in.
// Having previous, an earlier entry for the key, may spare the decoding.
func (c *Cache[K, V]) fromRecord(name string, r *l2.Record, previous *entry[K, V], now clock.Instant) *entry[K, V] {
	if r.Kind == l2.None || r.Shape != c.shape || !c.stream.Admits(c.cfg.Name, r) {
		return nil
	}
	born := c.store.Clock.Local(r.Born)
	refreshAfter, life := r.RefreshAfter, r.Life
	if ttl := c.maxLife(r.Kind); life > ttl { // stored by a release with a longer TTL
		refreshAfter, life = min(refreshAfter, c.refreshAfter(ttl)), ttl
	}
	e := new(entry[K, V])
	it := &e.Value
	it.missing, it.checksum, it.tags = r.Kind == l2.NotFound, r.Checksum, invalidate.Tags(r.Tags)
	it.provisional = r.IsProvisional()
	c.schedule(it, min(born, now), now, refreshAfter, life)
	if born > now+clockSlack || now >= c.usableUntil(it) {
		return nil
	}
	if end := c.lag.end(name, it.tags); now < end { // its loader may not have heard what we have
		it.localUntil, it.dueAt = min(it.localUntil, end), min(it.dueAt, end)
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
	default:
		it.heap += l2.Overhead // the value may keep the whole envelope
	}
	return e
}

// remember puts e in memory, unless key was invalidated after the stamp was taken.
func (c *Cache[K, V]) remember(e *entry[K, V], key K, name string, stamp l1.Stamp) (current bool) {
	if c.textKeys {
		// The caller's string may be a slice of something large, such as a request body.
		text := (*string)(unsafe.Pointer(&key))
		*text = name[len(name)-len(*text):]
	}
	return c.local.Put(e, key, name, stamp, e.Value.heap+int64(len(name)+len(e.Value.tags)))
}
