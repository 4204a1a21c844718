package invalidate

import "github.com/tiercache/tiercache/l2"

const (
	// backlogBytes bounds a backlog: about 200,000 keys of 30 bytes.
	backlogBytes = 16 << 20
	keyOverhead  = 56
)

// A backlog is a bounded set of targets. When full, it replaces the keys of its
// largest cache by that whole cache: it may invalidate more, but never less.
// The zero backlog is empty.
type backlog struct {
	caches map[string]*cacheBacklog
	bytes  int
	count  int
}

type cacheBacklog struct {
	keys  map[string]struct{} // nil stands for the whole cache
	bytes int
}

func (b *backlog) add(store *l2.Store, targets []Target) {
	for _, t := range targets {
		if t.Kind == Cache {
			b.collapse(b.cache(t.Name))
		} else {
			b.addKey(b.cache(store.CacheOf(t.Name)), t.Name)
		}
	}
}

func (b *backlog) cache(name string) *cacheBacklog {
	if b.caches == nil {
		b.caches = make(map[string]*cacheBacklog)
	}
	c := b.caches[name]
	if c == nil {
		c = &cacheBacklog{keys: make(map[string]struct{})}
		b.caches[name] = c
	}
	return c
}

func (b *backlog) addKey(c *cacheBacklog, key string) {
	if c.has(key) {
		return
	}
	c.keys[key] = struct{}{}
	c.bytes += len(key) + keyOverhead
	b.bytes += len(key) + keyOverhead
	b.count++
	if b.bytes <= backlogBytes {
		return
	}
	for _, other := range b.caches {
		if other.bytes > c.bytes {
			c = other
		}
	}
	b.collapse(c)
}

func (b *backlog) collapse(c *cacheBacklog) {
	if c.keys != nil {
		b.bytes -= c.bytes
		b.count += 1 - len(c.keys)
		*c = cacheBacklog{}
	}
}

func (b *backlog) hasKey(cache, key string) bool {
	c := b.caches[cache]
	return c != nil && c.has(key)
}

func (c *cacheBacklog) has(key string) bool {
	_, ok := c.keys[key]
	return ok || c.keys == nil
}

func (b *backlog) appendTo(targets []Target) []Target {
	for name, c := range b.caches {
		if c.keys == nil {
			targets = append(targets, Target{Cache, name})
		}
		for key := range c.keys {
			targets = append(targets, Target{Key, key})
		}
	}
	return targets
}
