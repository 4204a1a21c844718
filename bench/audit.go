package main

import (
	"context"
	"errors"
	"fmt"
)

// errAudit marks a turn that ran well, but did not measure what it should.
var errAudit = errors.New("the turn does not count")

// counts are the evidence of what the operations did.
type counts struct {
	loads, stores       uint64 // by the origin's count
	localHits, filtered uint64 // by the contender's, if it keeps one
	redis               usage
}

func (c counts) since(before counts) counts {
	return counts{
		loads:     c.loads - before.loads,
		stores:    c.stores - before.stores,
		localHits: c.localHits - before.localHits,
		filtered:  c.filtered - before.filtered,
		redis:     c.redis.since(before.redis),
	}
}

func (t *turn) count(ctx context.Context) (c counts, err error) {
	c.loads, c.stores = t.loads.Load(), t.stores.Load()
	for _, node := range t.reporters {
		stats := node.Stats()
		c.localHits += stats.LocalHits
		c.filtered += stats.Filtered
	}
	c.redis, err = t.server.usage(ctx)
	return c, err
}

// audit returns an error if the operations did not do what the workload claims.
func (w *workload) audit(ops uint64, c counts) error {
	if ops == 0 {
		return fmt.Errorf("%w: the warm-up used every key", errAudit)
	}
	reads := ops * uint64(max(w.batch, 1))
	var ok bool
	switch w.source {
	case fromMemory:
		// Leaves room for a client's own polling, and for a key evicted by chance.
		ok = c.loads+c.redis.hits <= 10+reads/10_000
	case fromRedis:
		ok = c.redis.hits >= reads && c.loads == 0 && c.localHits == 0
	case fromOrigin:
		ok = c.loads == reads
	case fromAnywhere:
		// Invalidations took effect, and the local tier still did most of the work.
		ok = c.loads > 0 && c.redis.hits < reads/2
	case fromFilter:
		ok = c.filtered >= reads*95/100
	case toRedis:
		ok = c.redis.commands >= ops
	case toOrigin:
		ok = c.redis.commands >= ops && c.stores == ops
	}
	if !ok {
		return fmt.Errorf("%w: %d keys gave the counts %+v", errAudit, reads, c)
	}
	return nil
}
