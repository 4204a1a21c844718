package tiered

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiercache/tiercache/invalidate"
)

// Invalidate removes keys from Redis and from the memory of every process, and
// voids their loads under way. Call it after the database commit.
//
// If Redis does not acknowledge in time, or ctx ends, it returns ErrDeferred:
// the keys are invalid in this process, and will be in the others.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	targets := make([]invalidate.Target, 0, len(keys))
	var refused error // a bad key was never cached, and must not save the others
	for _, key := range keys {
		if name, err := c.nameOf(key); err != nil {
			refused = c.errorf("%w", err)
		} else {
			targets = append(targets, keyTarget(name))
		}
	}
	return errors.Join(c.client.invalidate(ctx, targets), refused)
}

// Clear invalidates every key of the cache, in a time that does not depend on
// their number. Redis frees them as they expire or are replaced.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	return c.client.Invalidate(ctx, c.All())
}

func (c *Client) invalidate(ctx context.Context, targets []invalidate.Target) error {
	if !c.tasks.Enter() {
		return ErrClosed
	}
	defer c.tasks.Leave()
	if len(targets) == 0 {
		return nil
	}
	ctx, end := c.hooks.start(ctx, Operation{Kind: OpInvalidate, Keys: len(targets)})
	err := c.stream.Invalidate(ctx, targets)
	if end(err); err != nil {
		return fmt.Errorf("%w: %w", ErrDeferred, err)
	}
	return nil
}
