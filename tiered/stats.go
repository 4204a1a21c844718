package tiered

import (
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/counter"
)

// Stats describe one cache in one process. The counts start at New.
type Stats struct {
	// Each key of a read that gets an answer from a tier, or needs a load, counts
	// in one of these four. A cached not-found is a hit. A miss may share another's
	// load, and may be counted only when that ends. Filtered reads were answered by
	// the Bloom filter.
	LocalHits, RedisHits, Misses, Filtered uint64

	// Loads counts the calls of a loader, and Refreshes those made in the background.
	Loads, Refreshes uint64
	// LoadErrors counts the loads that failed, and Refused those that the queue
	// or the circuit breaker turned away.
	LoadErrors, Refused uint64
	// Stale and Fallbacks count the answers that stood in for the origin.
	Stale, Fallbacks uint64
	// Audited counts the values compared under AuditRate, and Mismatches those that stayed wrong.
	Audited, Mismatches uint64

	// LocalEntries and LocalBytes are the present size of the tier in memory.
	LocalEntries int
	LocalBytes   int64
	// QueuedLoads is the number of loads now waiting for a turn.
	QueuedLoads int
	// QueuedWrites and FailedWrites are the fleet's, under WriteBehind, as of the last second.
	QueuedWrites, FailedWrites int
	// FilterReady reports that the Bloom filter is in use.
	FilterReady bool
}

type counters struct {
	_           [56]byte // keeps what every hit reads off the lines that hits write
	sampleLimit uint64   // the sampled share of all 64-bit numbers
	_           [56]byte

	localHits                   counter.Striped
	redisHits, misses, filtered atomic.Uint64
	loads, refreshes            atomic.Uint64
	loadErrors, refused         atomic.Uint64
	audited, mismatches         atomic.Uint64
	stale, fallbacks            atomic.Uint64
}

// Stats returns the cache's counts and sizes.
func (c *Cache[K, V]) Stats() Stats {
	n := &c.counters
	s := Stats{
		LocalHits: n.localHits.Load(), RedisHits: n.redisHits.Load(), Misses: n.misses.Load(), Filtered: n.filtered.Load(),
		Loads: n.loads.Load(), Refreshes: n.refreshes.Load(),
		LoadErrors: n.loadErrors.Load(), Refused: n.refused.Load(),
		Stale: n.stale.Load(), Fallbacks: n.fallbacks.Load(),
		Audited: n.audited.Load(), Mismatches: n.mismatches.Load(),
		QueuedLoads: int(c.gate.queued.Load()),
	}
	s.LocalEntries, s.LocalBytes = c.local.Size()
	s.FilterReady = c.filter != nil && c.filter.Ready()
	if c.behind != nil {
		s.QueuedWrites, s.FailedWrites = c.behind.queue.Size()
	}
	return s
}

// ClientStats describe a process's connection to the fleet.
type ClientStats struct {
	// Outage is why Redis, or one of its shards, counts as down, or nil.
	Outage error
	// Trusted reports that every invalidation older than MaxLag has been applied.
	Trusted bool
	// Deferred is the number of invalidations waiting to be delivered.
	Deferred int
	// Lag is how long the last message of another process took to be applied here.
	Lag time.Duration
}

// Stats returns the state of the client's connection.
func (c *Client) Stats() ClientStats {
	return ClientStats{
		Outage: c.store.Outage(), Trusted: c.stream.Trusts(clock.Now()),
		Deferred: c.stream.Deferred(), Lag: time.Duration(c.hooks.lag.Load()),
	}
}
