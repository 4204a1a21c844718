package tiered

import (
	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

// A member is a Cache of any type, as its Client sees it.
type member interface {
	Handle
	hear(invalidate.Target)
	drop(invalidate.Target)
	clear()
	doubt(name string)
	doubtAll(invalidate.Gap)
	wake(name string, how ending)
	close()
}

// A registry passes what the stream hears to the caches it concerns.
type registry struct {
	store  *l2.Store
	byName *xsync.Map[string, member]
	tags   *tagMarks
}

func (r registry) Drop(t invalidate.Target) {
	r.Echo(t)
	switch t.Kind {
	case invalidate.Key, invalidate.Replaced:
		if cache, ok := r.owner(t.Name); ok {
			cache.drop(t)
		}
	case invalidate.Cache:
		if cache, ok := r.byName.Load(t.Name); ok {
			cache.clear()
		}
	case invalidate.Tag:
		tag, _ := t.Tag()
		r.tags.touch(tag)
	case invalidate.AllTags:
		r.tags.all.Touch()
	}
}

func (r registry) Echo(t invalidate.Target) {
	if !t.IsKey() {
		for _, cache := range r.byName.All() {
			cache.hear(t)
		}
	} else if cache, ok := r.owner(t.Name); ok {
		cache.hear(t)
	}
}

func (r registry) Doubt(key string) {
	if cache, ok := r.owner(key); ok {
		cache.doubt(key)
	}
}

func (r registry) DoubtAll(gap invalidate.Gap) {
	for _, cache := range r.byName.All() {
		cache.doubtAll(gap)
	}
}

func (r registry) Wake(key string, fruitless bool) {
	if cache, ok := r.owner(key); ok && fruitless {
		cache.wake(key, failed)
	} else if ok {
		cache.wake(key, released)
	}
}

func (r registry) owner(key string) (member, bool) { return r.byName.Load(r.store.CacheOf(key)) }

// hear notes that the origin has changed.
func (c *Cache[K, V]) hear(t invalidate.Target) {
	switch {
	case t.IsKey():
		c.lag.note(t.Name)
		if c.filter != nil {
			c.filter.Add(t.Name)
		}
	case t.Kind == invalidate.Cache:
		if t.Name == c.cfg.Name {
			c.lag.noteAll()
		}
	case c.cfg.Tags == nil:
	case t.Kind == invalidate.Tag:
		tag, _ := t.Tag()
		c.lag.note(string(tag))
	default:
		c.lag.noteAll()
	}
}

// missed notes that the origin may have changed in any way.
func (c *Cache[K, V]) missed() {
	c.lag.noteAll()
	if c.filter != nil {
		c.filter.Reset()
	}
}

func (c *Cache[K, V]) drop(t invalidate.Target) {
	if held := c.local.Drop(t.Name); t.Kind == invalidate.Replaced {
		c.forecast.noteStored(t.Name)
	} else if held {
		c.forecast.noteDeleted(t.Name)
	}
	c.calls.wake(t.Name, revoked)
}

func (c *Cache[K, V]) clear()                       { c.local.Clear() }
func (c *Cache[K, V]) doubt(name string)            { c.local.Doubt(name) }
func (c *Cache[K, V]) wake(name string, how ending) { c.calls.wake(name, how) }
func (c *Cache[K, V]) close()                       { c.local.Close() }

func (c *Cache[K, V]) doubtAll(gap invalidate.Gap) {
	c.missed()
	c.local.DoubtFunc(func(it *item[V]) bool { return gap.Covers(it.confirmed, it.offline) })
}
