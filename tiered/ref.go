package tiered

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tiercache/tiercache/invalidate"
)

// A Ref names things to invalidate. It is plain data, so a program needs no
// Cache, and no knowledge of its types, to make one.
type Ref struct {
	// Cache is the Name of the cache that Keys and All refer to.
	Cache string
	// Keys are the texts of keys.
	Keys []string
	// All stands for every key of the cache.
	All bool
	// Tags stand for the entries that have one of them, in any cache.
	Tags []string
	// AllTags stands for the entries that have any tag, in any cache.
	AllTags bool
}

// Tag returns a Ref to every entry, in any cache, that has the tag.
func Tag(name string) Ref { return Ref{Tags: []string{name}} }

// All returns a Ref to every key of the named cache.
func All(cache string) Ref { return Ref{Cache: cache, All: true} }

// Ref returns a Ref to the keys. With none, it refers to nothing.
func (c *Cache[K, V]) Ref(keys ...K) Ref {
	ref := Ref{Cache: c.cfg.Name, Keys: make([]string, 0, len(keys))}
	for _, key := range keys {
		if name, err := c.nameOf(key); err == nil { // a key without a name was never cached
			ref.Keys = append(ref.Keys, name[c.prefixSize:])
		}
	}
	return ref
}

// All returns a Ref to every key of the cache.
func (c *Cache[K, V]) All() Ref { return All(c.cfg.Name) }

// Check returns an error if the Ref cannot be what its maker meant.
func (r Ref) Check() error {
	if (r.All || len(r.Keys) > 0) && (r.Cache == "" || strings.Contains(r.Cache, ":") || checkText("", r.Cache) != nil) {
		return fmt.Errorf("tiercache: a Ref's Cache is %.50q, which is not the name of a cache", r.Cache)
	}
	for _, tag := range r.Tags {
		if len(tag) > MaxKeySize {
			return fmt.Errorf("tiercache: a tag of %d bytes is over the limit of %d", len(tag), MaxKeySize)
		}
	}
	return nil
}

// targets returns those of the good refs, and the errors of the others.
func (c *Client) targets(refs []Ref) (targets []invalidate.Target, refused error) {
	for _, ref := range refs {
		if err := ref.Check(); err != nil {
			refused = err
			continue
		}
		if ref.All {
			targets = append(targets, invalidate.Target{Kind: invalidate.Cache, Name: ref.Cache})
		}
		if ref.AllTags {
			targets = append(targets, invalidate.Target{Kind: invalidate.AllTags})
		}
		prefix := c.store.KeyPrefix(ref.Cache)
		for _, key := range ref.Keys {
			if len(key) <= MaxKeySize { // a longer one was never cached
				targets = append(targets, keyTarget(prefix+key))
			}
		}
		for _, tag := range ref.Tags {
			targets = append(targets, invalidate.TagTarget(tag))
		}
	}
	return targets, refused
}

func keyTarget(name string) invalidate.Target {
	return invalidate.Target{Kind: invalidate.Key, Name: name}
}

// Invalidate is [Cache.Invalidate] for keys of several caches, whole caches and
// tags, in one message.
func (c *Client) Invalidate(ctx context.Context, refs ...Ref) error {
	targets, refused := c.targets(refs)
	return errors.Join(c.invalidate(ctx, targets), refused)
}

// Update calls change, and then invalidates refs however it ends, since an error
// may hide a commit. If this process dies first, another invalidates them within
// 4 s.
//
// Update returns only change's error, so a committed write never looks failed.
// It does not call change if a Ref is malformed or the Client is closed.
func (c *Client) Update(ctx context.Context, change func(context.Context) error, refs ...Ref) error {
	targets, err := c.targets(refs)
	if err != nil {
		return err
	}
	if c.tasks.Stopped() {
		return ErrClosed
	}
	return c.update(ctx, change, targets)
}

func (c *Client) update(ctx context.Context, change func(context.Context) error, targets []invalidate.Target) error {
	finish := c.stream.Intend(ctx, targets)
	defer func() { finish(c.invalidate(context.WithoutCancel(ctx), targets) == nil) }()
	return change(ctx)
}
