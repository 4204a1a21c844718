package tiered

import (
	"context"
	"slices"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

const fillChunk = 1024

// fillAll keeps the last leases of a large batch alive while it fills the first.
func (f *flight[K, V]) fillAll(calls []*call[K, V], results []loaded[K, V]) {
	for renewed := clock.Now(); len(calls) > 0; {
		n := min(len(calls), fillChunk)
		f.fill(calls[:n], results[:n])
		if calls, results = calls[n:], results[n:]; clock.Now()-renewed > l2.RenewInterval {
			f.withLeases(calls, l2.Renew)
			renewed = clock.Now()
		}
	}
}

// fill stores the results under the leases that are still held, and settles the calls.
func (f *flight[K, V]) fill(calls []*call[K, V], results []loaded[K, V]) {
	ops := slices.Grow(make([]l2.Op, 0, 1), len(calls))
	now := clock.Now()
	for i, c := range calls {
		switch out := &results[i]; {
		case c.lease.Token == 0:
		case out.err != nil:
			ops = append(ops, l2.Fail(c.name, c.lease))
		case out.sealed == nil:
			ops = append(ops, l2.Erase(c.name, c.lease))
		default:
			ops = append(ops, l2.Fill(c.name, c.lease, out.sealed, f.keepFor(&out.entry.Value, now)).Beside(c.seen))
		}
	}
	f.store.Run(context.Background(), ops)

	for i, c := range calls {
		out, refused := &results[i], false
		if c.lease.Token != 0 {
			refused, ops = !ops[0].Done && ops[0].Err == nil, ops[1:]
		}
		switch {
		case out.err != nil:
			f.counters.loadErrors.Add(1)
		case f.loader.dry:
		case out.sealed == nil && c.spare != nil:
			f.local.Drop(c.name)
		case out.sealed != nil && !refused:
			out.entry.Value.offline = c.alone
			f.rememberResult(c, out.entry)
		}
		// A refused result is still good for those waiting: they began before the
		// invalidation, or within MaxLag of it.
		c.sealed = out.sealed
		f.settle(c, out.entry, out.err)
	}
}

// keepFor returns how long Redis should keep the record of an item.
func (c *Cache[K, V]) keepFor(it *item[V], now clock.Instant) time.Duration {
	if until := c.usableUntil(it); until < clock.Never {
		return until - now
	}
	return clock.Never
}
