package tiered

import (
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l1"
)

// MaxTags is the greatest number of tags on one value.
const MaxTags = 10_000

// tagMarks remember when each tag was last invalidated, for all of a client's caches.
type tagMarks struct {
	all     l1.Mark
	buckets atomic.Pointer[[invalidate.TagBuckets]l1.Mark] // nil until a cache has Tags
}

func (m *tagMarks) enable() {
	if m.buckets.Load() == nil {
		m.buckets.CompareAndSwap(nil, new([invalidate.TagBuckets]l1.Mark))
	}
}

func (m *tagMarks) touch(tag invalidate.Tags) {
	if buckets := m.buckets.Load(); buckets != nil {
		for _, b := range tag.Buckets() {
			buckets[b].Touch()
		}
	}
}

// since reports whether one of the tags was invalidated after s was taken.
func (m *tagMarks) since(tags invalidate.Tags, s l1.Stamp) bool {
	if tags == "" {
		return false
	}
	buckets := m.buckets.Load()
	return m.all.Since(s) || tags.Any(func(tag invalidate.Tags) bool {
		b := tag.Buckets()
		return buckets[b[0]].Since(s) && buckets[b[1]].Since(s)
	})
}

// lookup returns key's entry in memory, or nil if it has none or a tag has voided it.
func (c *Cache[K, V]) lookup(key K) *entry[K, V] {
	e := c.local.Get(key)
	if e != nil && e.Value.tags != "" && c.client.tags.since(e.Value.tags, e.Stamp()) {
		return nil
	}
	return e
}

// tagsOf returns the tags of a value or, if it is nil, of a missing key.
func (c *Cache[K, V]) tagsOf(key K, value *V) (invalidate.Tags, error) {
	if c.cfg.Tags == nil {
		return "", nil
	}
	if value == nil {
		value = new(V)
		if v := reflect.ValueOf(value).Elem(); v.Kind() == reflect.Pointer { // spares Tags a check for nil
			v.Set(reflect.New(v.Type().Elem()))
		}
	}
	names := c.cfg.Tags(key, *value)
	if len(names) > MaxTags {
		return "", c.errorf("a value has %d tags, over the limit of %d", len(names), MaxTags)
	}
	if err := (Ref{Tags: names}).Check(); err != nil {
		return "", fmt.Errorf("%w (cache %q)", err, c.cfg.Name)
	}
	return invalidate.HashTags(names...), nil
}
