package main

import (
	"context"
	"errors"
	"fmt"
)

// counts are the evidence of where reads were answered.
type counts struct {
	loads     uint64 // by the origin's count
	redisHits uint64 // by Redis's
	localHits uint64 // by the contender's, if it keeps one
}

func (c counts) since(before counts) counts {
	return counts{c.loads - before.loads, c.redisHits - before.redisHits, c.localHits - before.localHits}
}

func (t *turn) count(ctx context.Context) (c counts, err error) {
	c.loads = t.loads.Load()
	for _, node := range t.hitCounters {
		c.localHits += node.LocalHits()
	}
	c.redisHits, err = t.server.keyspaceHits(ctx)
	return c, err
}

// audit returns an error if the operations did not do what the workload claims.
func (w *workload) audit(ops uint64, c counts) error {
	if ops == 0 {
		return errors.New("the warm-up used every key")
	}
	reads := ops * uint64(max(w.batch, 1))
	var ok bool
	switch w.source {
	case fromMemory:
		// Leaves room for a client's own polling, and for a key evicted by chance.
		ok = c.loads+c.redisHits <= 10+reads/10_000
	case fromRedis:
		ok = c.redisHits >= reads && c.loads == 0 && c.localHits == 0
	case fromOrigin:
		ok = c.loads == reads
	case fromAnywhere:
		// Invalidations took effect, and the local tier still did most of the work.
		ok = c.loads > 0 && c.redisHits < reads/2
	}
	if !ok {
		return fmt.Errorf("%d reads made %d loads, %d Redis hits and %d counted local hits",
			reads, c.loads, c.redisHits, c.localHits)
	}
	return nil
}
