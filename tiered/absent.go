package tiered

import (
	"context"

	"github.com/tiercache/tiercache/internal/keyfilter"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

// validName returns the name of a key that passes Validate.
func (c *Cache[K, V]) validName(key K) (string, error) {
	if c.cfg.Validate != nil {
		if err := c.cfg.Validate(key); err != nil {
			return "", c.errorf("invalid key: %w", err)
		}
	}
	name, err := c.nameOf(key)
	if err != nil {
		return "", c.errorf("%w", err)
	}
	return name, nil
}

func (c *Cache[K, V]) newFilter() *keyfilter.Filter {
	return keyfilter.New(c.store, c.stream, keyfilter.Config{
		Cache: c.cfg.Name, Interval: c.cfg.KeysInterval, Lag: c.cfg.ReplicaLag, Scan: c.scanKeys,
	})
}

func (c *Cache[K, V]) scanKeys(ctx context.Context, add func(name string) error) error {
	// The queue first: a write that has left it by then is in the origin.
	if c.behind != nil {
		if err := c.behind.queue.EachKey(ctx, add); err != nil {
			return err
		}
	}
	for key, err := range c.cfg.Keys(ctx) {
		if err != nil {
			return err
		}
		if name, err := c.nameOf(key); err != nil {
			continue // it cannot be read either
		} else if err := add(name); err != nil {
			return err
		}
	}
	return nil
}

// fromFilter answers the wants whose keys the origin is known not to have. It
// puts nothing in memory, so a flood of them pushes nothing out.
func (r *read[K, V]) fromFilter(wants []want[K, V]) {
	if r.filter == nil || r.link != invalidate.Trusted {
		return
	}
	for i := range wants {
		w := &wants[i]
		if !w.open() {
			continue
		}
		epoch, seq, lacks := r.filter.Lacks(w.name)
		if !lacks || r.stream.Undelivered(r.cfg.Name, w.name) {
			continue
		}
		// The filter's word is a not-found as old as its scan, and is invalidated like one.
		tags, err := r.tagsOf(w.key, nil)
		if err == nil && r.stream.Admits(r.cfg.Name, &l2.Record{Epoch: epoch, Seq: seq, Tags: string(tags)}) {
			w.answer, w.tier = r.absent, inFilter
		} else if err == nil {
			r.filter.Outdated()
		}
	}
}
