package tiered

import (
	"bytes"
	"errors"
	"sync"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

// terms are what bounds the record of a value from the origin.
type terms struct {
	epoch, seq uint64        // where the stream stood before the origin was asked
	asked      clock.Instant // when that was, or 0 if no replica was asked
	born       clock.Instant // when it answered
	until      clock.Instant // the record must not outlive this
	spread     bool
}

// A loaded is what the origin gave for one key.
type loaded[K comparable, V any] struct {
	entry  *entry[K, V]
	sealed []byte // its envelope, or nil if it is not to be stored
	err    error
}

func (l *loaded[K, V]) empty() bool { return l.entry == nil && l.err == nil }

// seal makes the entry and the envelope of a value or, if that is nil, of a missing key.
func (c *Cache[K, V]) seal(key K, name string, value *V, t terms) (out loaded[K, V]) {
	out.entry = new(entry[K, V])
	it := &out.entry.Value
	r := l2.Record{Kind: l2.Value, Shape: c.shape, Epoch: t.epoch, Seq: t.seq, Born: c.store.Clock.Shared(t.born)}
	if it.missing = value == nil; it.missing {
		r.Kind = l2.NotFound
	}
	life, fits := c.maxLife(r.Kind), true
	if !it.missing {
		if c.cfg.TTLFor != nil {
			life = max(min(life, c.cfg.TTLFor(key, *value)), 0)
		}
		var err error
		if r.Payload, err = c.isolate(value, it); errors.Is(err, codec.ErrTooLarge) {
			fits = false
		} else if err != nil {
			return loaded[K, V]{err: err}
		}
	}
	if it.tags, out.err = c.tagsOf(key, value); out.err != nil {
		return loaded[K, V]{err: out.err}
	}

	j := newJitter(usualJitter)
	if t.spread {
		j = newJitter(wideJitter)
	}
	r.Tags, r.RefreshAfter, r.Life = string(it.tags), j.shorten(c.refreshAfter(life)), j.shorten(life)
	if end := c.lag.end(name, it.tags); t.asked != 0 && t.asked < end {
		t.until = min(t.until, end, t.asked+c.cfg.ReplicaLag) // we may have heard of it late
	}
	if left := max(t.until-t.born, 0); t.until < clock.Never && left < r.Life {
		r.Provisional(left)
	}
	it.provisional = r.IsProvisional()
	c.schedule(it, t.born, t.born, r.RefreshAfter, r.Life)
	if fits && r.Life >= minLife/2 {
		out.sealed = r.Seal(name)
		it.checksum = r.Checksum
		c.noteSize(len(out.sealed))
	}
	return out
}

const encodeBuffer = 4 << 10

var encodeBuffers = sync.Pool{New: func() any { return new([encodeBuffer]byte) }}

// isolate sets it.value by way of its encoding, which it returns. The process
// that loads a value thus sees just what the others will, and shares no memory
// with the loader. With codec.ErrTooLarge, it.value is still set.
func (c *Cache[K, V]) isolate(value *V, it *item[V]) ([]byte, error) {
	buffer := encodeBuffers.Get().(*[encodeBuffer]byte)
	payload, err := c.values.Encode(buffer[:0], value)
	if len(payload) <= encodeBuffer {
		payload = bytes.Clone(payload)
	}
	encodeBuffers.Put(buffer)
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

func (c *Cache[K, V]) decode(payload []byte, it *item[V]) (err error) {
	it.heap, err = c.values.Adopt(payload, &it.value)
	return err
}
