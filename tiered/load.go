package tiered

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

// A loader is the way to the origin for one read. At most one field is set.
type loader[K comparable, V any] struct {
	one  func(context.Context, K) (V, error)
	many func(context.Context, []K) (map[K]V, error)
}

// A loaded is the outcome of a load for one key.
type loaded[K comparable, V any] struct {
	entry  *entry[K, V]
	sealed []byte // nil if it is not to be stored
	err    error
}

const fillChunk = 1024

var errGoexit = errors.New("the loader called runtime.Goexit")

// load asks the origin about the calls' keys, and settles them.
func (f *flight[K, V]) load(calls []*call[K, V]) {
	if len(calls) == 0 {
		return
	}
	report, err := f.gate.breaker.allow(calls[0].name)
	if err != nil {
		f.abandon(calls, f.refusal(err))
		return
	}
	results, err := f.supervise(calls)
	report(err)
	if err == nil {
		f.fillAll(calls, results)
		return
	}

	how := l2.Release
	if !errors.Is(err, ErrClosed) {
		f.counters.loadErrors.Add(1)
		how, err = l2.Fail, f.errorf("loading: %w", err)
	}
	f.release(calls, how)
	for _, c := range calls {
		f.settle(c, nil, err)
	}
}

// supervise runs the loader and renews the leases meanwhile. The loader has a
// goroutine to itself, since it may exit that goroutine or never return.
func (f *flight[K, V]) supervise(calls []*call[K, V]) ([]loaded[K, V], error) {
	ctx, cancel := context.WithTimeout(f.loadingContext(calls), f.cfg.LoadTimeout)
	defer cancel()
	f.counters.loads.Add(1)
	if calls[0].refresh != nil {
		f.counters.refreshes.Add(1)
	}

	var results []loaded[K, V]
	done, slot := make(chan error, 1), f.slot
	started := f.client.tasks.Go(func() {
		err := errGoexit
		defer func() {
			if cause := recover(); cause != nil {
				err = panicked(cause)
			}
			<-slot // only now, so that a loader past its timeout still counts
			done <- err
		}()
		results, err = f.fetch(ctx, calls)
	})
	if !started {
		return nil, ErrClosed
	}
	f.slot = nil

	for renew := time.Tick(l2.RenewInterval); ; {
		select {
		case err := <-done:
			return results, err
		case <-renew:
			f.withLeases(calls, l2.Renew)
		case <-ctx.Done():
			return nil, fmt.Errorf("no result within the LoadTimeout of %v: %w", f.cfg.LoadTimeout, ctx.Err())
		case <-f.client.tasks.Context().Done():
			return nil, ErrClosed
		}
	}
}

func panicked(cause any) error {
	err, ok := cause.(error)
	if !ok {
		err = fmt.Errorf("%v", cause)
	}
	return fmt.Errorf("panic: %w\n\n%s", err, debug.Stack())
}

// fetch calls the loader, and the other code of the user's that a value needs.
func (f *flight[K, V]) fetch(ctx context.Context, calls []*call[K, V]) ([]loaded[K, V], error) {
	// Read before the origin is, so that any later mark invalidates the result.
	view := f.stream.View()
	seq := view.Seq()

	valueOf, err := f.callLoader(ctx, calls)
	if err != nil {
		return nil, err
	}
	born := clock.Now()
	results := make([]loaded[K, V], len(calls))
	for i, c := range calls {
		out := &results[i]
		var record l2.Record
		if out.entry, record, out.err = f.fromValue(c.key, valueOf(c.key), born); record.Kind != l2.None {
			record.Epoch, record.Seq = view.Epoch, seq
			out.sealed = record.Seal(c.name)
			f.noteSize(len(out.sealed))
			out.entry.Value.checksum = record.Checksum
		}
	}
	return results, nil
}

// callLoader returns a function that gives each key's value, or nil if it has none.
func (f *flight[K, V]) callLoader(ctx context.Context, calls []*call[K, V]) (func(K) *V, error) {
	var (
		value  V
		values map[K]V
		err    error
	)
	if f.loader.one != nil {
		value, err = f.loader.one(ctx, calls[0].key)
	} else {
		keys := make([]K, len(calls))
		for i, c := range calls {
			keys[i] = c.key
		}
		values, err = f.loader.many(ctx, keys)
	}

	switch missing := errors.Is(err, ErrNotFound) || f.cfg.NotFoundErr != nil && errors.Is(err, f.cfg.NotFoundErr); {
	case missing && len(calls) > 1:
		// Not wrapped: callers would take it to mean that their own key is missing.
		return nil, fmt.Errorf("LoadMany must leave missing keys out of its result, but returned: %s", err.Error())
	case missing:
		return func(K) *V { return nil }, nil
	case err != nil:
		return nil, err
	}
	return func(key K) *V {
		found := true
		if f.loader.one == nil {
			value, found = values[key]
		}
		if !found {
			return nil
		}
		return &value
	}, nil
}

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
	ops := make([]l2.Op, 0, len(calls))
	now := clock.Now()
	for i, c := range calls {
		switch out := &results[i]; {
		case c.lease.Token == 0:
		case out.err != nil:
			ops = append(ops, l2.Fail(c.name, c.lease))
		case out.sealed == nil:
			ops = append(ops, l2.Erase(c.name, c.lease))
		default:
			ops = append(ops, l2.Fill(c.name, c.lease, out.sealed, f.keepFor(&out.entry.Value, now)))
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
		case out.sealed == nil && c.spare != nil:
			f.local.Drop(c.name)
		case out.sealed != nil && !refused:
			out.entry.Value.offline = c.alone
			f.remember(out.entry, c.key, c.name, c.stamp)
		}
		// A refused result is still good for those waiting: they began before the
		// invalidation, or within MaxLag of it.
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
