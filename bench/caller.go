package main

import (
	"context"
	"fmt"
)

// A caller follows a script against one node. Its loops are the harness's whole
// cost per operation, so they read no clock and write nothing shared.
//
// Calls get a context that cannot be cancelled: rueidis is slower with one that can.
type caller[V any] struct {
	node   cache[V]
	valid  func(*V, int) bool
	keys   []string
	script []step
	repeat bool
	burst  int

	next  int
	value V
	_     [128]byte // keeps the next caller off these cache lines
}

func newCaller[V any](t *turn, node cache[V], m model[V], script []step) runner {
	c := &caller[V]{
		node:   node,
		valid:  m.valid,
		keys:   t.traffic.keys,
		script: script,
		repeat: t.source != fromOrigin,
		burst:  t.burst(),
	}
	if t.batch > 0 {
		return &batchCaller[V]{c, make([]string, t.batch)}
	}
	return c
}

// take returns the next n steps, or as many as the script has left.
func (c *caller[V]) take(n int) []step {
	if c.next == len(c.script) && c.repeat {
		c.next = 0
	}
	steps := c.script[c.next:min(c.next+n, len(c.script))]
	c.next += len(steps)
	return steps
}

func (c *caller[V]) run() (int, error) {
	ctx := context.Background()
	steps := c.take(c.burst)
	for _, s := range steps {
		key := c.keys[s.id]
		if s.invalidate {
			if err := c.node.(invalidator).Invalidate(ctx, key); err != nil {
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
type batchCaller[V any] struct {
	*caller[V]
	batch []string
}

func (c *batchCaller[V]) run() (int, error) {
	steps := c.take(len(c.batch))
	for i, s := range steps {
		c.batch[i] = c.keys[s.id]
	}
	values, err := c.node.(batcher[V]).GetMany(context.Background(), c.batch)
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

func wrongValue(key string, got any) error {
	return fmt.Errorf("wrong value for %s: %+v", key, got)
}
