package tiered

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiercache/tiercache/internal/clock"
)

// A loader is the way to the origin for one read. At most one function is set.
type loader[K comparable, V any] struct {
	one  func(context.Context, K) (V, error)
	many func(context.Context, []K) (map[K]V, error)

	warming bool // no caller wants the values
	dry     bool // they are not even to be kept
	spread  bool // their lives are to differ widely
}

// loaderFor returns the configured loader that best suits up to n keys.
func (c *Cache[K, V]) loaderFor(n int) loader[K, V] {
	if c.cfg.LoadMany == nil || c.cfg.Load != nil && n == 1 && !c.cfg.MergeLoads {
		return loader[K, V]{one: c.cfg.Load}
	}
	return loader[K, V]{many: c.cfg.LoadMany}
}

func (l loader[K, V]) exists() bool { return l.one != nil || l.many != nil }

func (c *Cache[K, V]) checkLoader(l loader[K, V]) error {
	if !l.exists() {
		return c.errorf("no loader: set Load or LoadMany, or pass one to GetOrLoad")
	}
	return nil
}

// fetch calls the loader, and the other code of the user's that a value needs.
func (f *flight[K, V]) fetch(ctx context.Context, calls []*call[K, V]) ([]loaded[K, V], error) {
	// Read before the origin is, so that any later mark invalidates the result.
	view := f.stream.View()
	t := terms{epoch: view.Epoch, seq: view.Seq(), asked: clock.Now(), until: clock.Never, spread: f.loader.spread}

	results := make([]loaded[K, V], len(calls))
	if f.behind != nil {
		f.fromQueue(ctx, calls, results, &t)
	}
	found, err := f.callLoader(ctx, calls, results)
	if err != nil {
		return nil, err
	}
	t.born = clock.Now()
	t.until = min(t.until, f.hearOfLag(ctx, t.asked))

	for i, c := range calls {
		if results[i].empty() {
			results[i] = f.seal(c.key, c.name, found.of(c.key), t)
		}
	}
	return results, nil
}

// A loaderResult is what a loader returned. The zero one has no key.
type loaderResult[K comparable, V any] struct {
	one  *V
	many map[K]V
}

// of returns the value of a key that the loader was asked for, or nil if it has none.
func (out loaderResult[K, V]) of(key K) *V {
	if value, ok := out.many[key]; ok {
		return new(value)
	}
	return out.one
}

// callLoader asks about the calls that have no result yet.
func (f *flight[K, V]) callLoader(ctx context.Context, calls []*call[K, V], results []loaded[K, V]) (out loaderResult[K, V], err error) {
	var keys []K
	if f.loader.one == nil {
		keys = make([]K, 0, len(calls))
		for i, c := range calls {
			if results[i].empty() {
				keys = append(keys, c.key)
			}
		}
		if len(keys) > 0 {
			out.many, err = f.loader.many(ctx, keys)
		}
	} else if results[0].empty() { // the flight's only call
		out.one = new(V)
		*out.one, err = f.loader.one(ctx, calls[0].key)
	}

	switch missing := errors.Is(err, ErrNotFound) || f.cfg.NotFoundErr != nil && errors.Is(err, f.cfg.NotFoundErr); {
	case missing && len(keys) > 1:
		// Not wrapped: callers would take it to mean that their own key is missing.
		return out, fmt.Errorf("LoadMany must leave missing keys out of its result, but returned: %s", err.Error())
	case missing:
		return loaderResult[K, V]{}, nil
	}
	return out, err
}
