package invalidate

import (
	"strings"

	"github.com/tiercache/tiercache/l2"
)

const (
	// backlogBytes bounds a backlog: about 200,000 keys of 30 bytes.
	backlogBytes = 16 << 20
	keyOverhead  = 56
	// tagGroup is the name, which no cache can have, under which tags are kept.
	tagGroup = ":"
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
		switch t.Kind {
		case Key, Replaced: // a replacement that Redis lost or never had becomes a deletion
			b.addKey(b.cache(store.CacheOf(t.Name)), t.Name)
		case Cache:
			b.collapse(b.cache(t.Name))
		case Tag:
			tag, _ := t.Tag()
			b.addKey(b.cache(tagGroup), strings.Clone(string(tag)))
		case AllTags:
			b.collapse(b.cache(tagGroup))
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
	if b.bytes > backlogBytes {
		b.collapseLargest()
	}
}

func (b *backlog) collapseLargest() {
	var largest *cacheBacklog
	for _, c := range b.caches {
		if largest == nil || c.bytes > largest.bytes {
			largest = c
		}
	}
	b.collapse(largest)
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
		whole, part := Target{Cache, name}, Key
		if name == tagGroup {
			whole, part = Target{Kind: AllTags}, Tag
		}
		if c.keys == nil {
			targets = append(targets, whole)
		}
		for key := range c.keys {
			targets = append(targets, Target{part, key})
		}
	}
	return targets
}
