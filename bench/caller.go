package main

import (
	"context"
	"fmt"
	"slices"
)

// A caller follows a script against one node. Its loops are the harness's whole
// cost per operation, so they read no clock and write nothing shared.
//
// Calls get a context that cannot be cancelled: rueidis is slower with one that can.
type caller[K comparable, V any] struct {
	node   cache[K, V]
	valid  func(*V, int) bool
	keys   []K
	script []step
	repeat bool
	burst  int

	next  int
	value V
	_     [128]byte // keeps the next caller off these cache lines
}

func newCaller[K comparable, V any](t *turn, node cache[K, V], m model[V], keys []K, script []step) runner {
	c := &caller[K, V]{
		node:   node,
		valid:  m.valid,
		keys:   keys,
		script: script,
		repeat: t.source != fromOrigin,
		burst:  t.burstSize(),
	}
	if a, ok := node.(*action[K, V]); ok {
		return &actionCaller[K, V]{c, a.do, max(t.width, 1)}
	}
	if t.batch > 0 {
		return &batchCaller[K, V]{c, make([]K, t.batch)}
	}
	return c
}

// take returns the next n steps, or as many as the script has left.
func (c *caller[K, V]) take(n int) []step {
	if c.next == len(c.script) && c.repeat {
		c.next = 0
	}
	steps := c.script[c.next:min(c.next+n, len(c.script))]
	c.next += len(steps)
	return steps
}

func (c *caller[K, V]) run() (int, error) {
	ctx := context.Background()
	steps := c.take(c.burst)
	for _, s := range steps {
		key := c.keys[s.id]
		if s.invalidate {
			if err := c.node.(invalidator[K]).Invalidate(ctx, key); err != nil {
				return 0, err
			}
			continue
		}
		if err := c.node.Get(ctx, key, &c.value); err != nil {
			return 0, err
		}
		if !c.valid(&c.value, int(s.id)) {
			return 0, wrongValue(key, c.value)
		}
	}
	return len(steps), nil
}

// A batchCaller reads many steps in one operation. Its script must be a whole
// number of batches.
type batchCaller[K comparable, V any] struct {
	*caller[K, V]
	batch []K
}

func (c *batchCaller[K, V]) run() (int, error) {
	steps := c.take(len(c.batch))
	for i, s := range steps {
		c.batch[i] = c.keys[s.id]
	}
	values, err := c.node.(batcher[K, V]).GetMany(context.Background(), c.batch)
	if err != nil {
		return 0, err
	}
	for i, s := range steps {
		if c.value = values[c.batch[i]]; !c.valid(&c.value, int(s.id)) {
			return 0, wrongValue(c.batch[i], c.value)
		}
	}
	return 1, nil
}

// An actionCaller makes some call other than a read, on a run of keys at a
// time, and counts each key as an operation. Its script must be disjoint.
type actionCaller[K comparable, V any] struct {
	*caller[K, V]
	do    func(context.Context, []K) error
	width int
}

func (c *actionCaller[K, V]) run() (int, error) {
	steps := c.take(max(c.burst, c.width))
	if len(steps) == 0 {
		return 0, nil
	}
	for keys := range slices.Chunk(c.keys[steps[0].id:][:len(steps)], c.width) {
		if err := c.do(context.Background(), keys); err != nil {
			return 0, err
		}
	}
	return len(steps), nil
}

func wrongValue(key, got any) error {
	return fmt.Errorf("wrong value for %v: %+.200v", key, got)
}
