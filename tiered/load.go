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

var errGoexit = errors.New("the loader called runtime.Goexit")

// load asks the origin about the calls' keys, and settles them.
func (f *flight[K, V]) load(calls []*call[K, V]) {
	if len(calls) == 0 {
		return
	}
	loading := f.newLoading(calls)
	breaker := f.gate.breaker
	if f.loader.dry {
		breaker = nil
	}
	report, err := breaker.allow(loading.names)
	if err != nil {
		f.abandon(calls, f.refusal(err))
		return
	}
	op := Operation{OpLoad, f.cfg.Name, len(calls)}
	if f.counters.loads.Add(1); calls[0].refresh != nil {
		op.Kind = OpRefresh
		f.counters.refreshes.Add(1)
	}
	ctx, end := f.client.hooks.start(withLoading(f.ctx, loading), op)
	results, err := f.supervise(ctx, calls)
	end(err)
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
func (f *flight[K, V]) supervise(ctx context.Context, calls []*call[K, V]) ([]loaded[K, V], error) {
	ctx, cancel := context.WithTimeout(ctx, f.cfg.LoadTimeout)
	defer cancel()

	var results []loaded[K, V]
	done, slot := make(chan error, 1), f.slot
	started := f.client.tasks.Go(func() {
		err := errGoexit
		defer func() {
			<-slot // only now, so that a loader past its timeout still counts
			done <- err
		}()
		defer recoverInto(&err)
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

// recoverInto, when deferred, turns a panic into an error.
func recoverInto(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	wrapped, ok := cause.(error)
	if !ok {
		wrapped = fmt.Errorf("%v", cause)
	}
	*err = fmt.Errorf("panic: %w\n\n%s", wrapped, debug.Stack())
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
	keys := make([]K, 0, len(calls))
	for i, c := range calls {
		if results[i].empty() {
			keys = append(keys, c.key)
		}
	}
	valueOf, err := f.callLoader(ctx, keys)
	if err != nil {
		return nil, err
	}
	t.born = clock.Now()
	t.until = min(t.until, f.hearOfLag(ctx, t.asked))

	for i, c := range calls {
		if results[i].empty() {
			results[i] = f.seal(c.key, c.name, valueOf(c.key), t)
		}
	}
	return results, nil
}

// callLoader returns a function that gives each key's value, or nil if it has none.
func (f *flight[K, V]) callLoader(ctx context.Context, keys []K) (func(K) *V, error) {
	var (
		value  V
		values map[K]V
		err    error
	)
	switch {
	case len(keys) == 0:
	case f.loader.one != nil:
		value, err = f.loader.one(ctx, keys[0])
	default:
		values, err = f.loader.many(ctx, keys)
	}

	switch missing := errors.Is(err, ErrNotFound) || f.cfg.NotFoundErr != nil && errors.Is(err, f.cfg.NotFoundErr); {
	case missing && len(keys) > 1:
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
