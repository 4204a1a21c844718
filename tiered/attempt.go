package tiered

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/l2"
)

// quickLoad is how long a loader runs before a second goroutine watches it, and
// so how long Close may take to cancel it.
const quickLoad = 10 * time.Millisecond

var errGoexit = errors.New("the loader called runtime.Goexit")

// An attempt is one call of the loader. The loader ends it by returning or by
// exiting its goroutine; its watcher ends it if that takes too long.
type attempt[K comparable, V any] struct {
	*flight[K, V]
	loading loading
	batch   []*call[K, V]

	cancel      context.CancelFunc
	end, report func(error) // to the hooks, and to the breaker

	mu   sync.Mutex // held to renew and to conclude, since both use the leases
	over bool
}

// load asks the origin about the calls' keys, and settles them.
func (f *flight[K, V]) load(calls []*call[K, V]) {
	if len(calls) == 0 {
		return
	}
	a := &attempt[K, V]{flight: f, loading: loading{parent: f.parent, gate: f.gate}, batch: calls}
	ctx, err := a.begin()
	if err != nil {
		f.abandon(calls, f.refusal(err))
		return
	}
	watcher := time.AfterFunc(min(quickLoad, f.cfg.LoadTimeout, f.store.Timeout), func() { a.watch(ctx) })

	var results []loaded[K, V]
	err = errGoexit
	defer func() {
		watcher.Stop()
		f.vacate() // only now, so that a loader past its timeout still counts
		// The deadline wakes the loader as well as the watcher. One that then returns
		// the rows it has so far would have the others cached as not found.
		a.conclude(results, cmp.Or(a.timeout(ctx), err))
	}()
	defer recoverInto(&err)
	results, err = f.fetch(ctx, calls)
}

// begin returns the loader's context, or the reason not to call it.
func (a *attempt[K, V]) begin() (ctx context.Context, err error) {
	if a.client.tasks.Stopped() {
		return nil, ErrClosed
	}
	a.loading.names = make([]string, len(a.batch))
	for i, c := range a.batch {
		c.loading.Store(true)
		a.loading.names[i] = c.name
	}
	slices.Sort(a.loading.names)

	breaker := a.gate.breaker
	if a.loader.dry {
		breaker = nil
	}
	if a.report, err = breaker.allow(a.loading.names); err != nil {
		return nil, err
	}
	op := Operation{OpLoad, a.cfg.Name, len(a.batch)}
	if a.counters.loads.Add(1); a.batch[0].refresh != nil {
		op.Kind = OpRefresh
		a.counters.refreshes.Add(1)
	}
	ctx, a.end = a.client.hooks.start(detachInto(a.callerCtx, &a.loading), op)
	ctx, a.cancel = context.WithTimeout(ctx, a.cfg.LoadTimeout)
	return ctx, nil
}

// watch renews the leases while the loader runs, and gives up on one that may never return.
func (a *attempt[K, V]) watch(ctx context.Context) {
	for renew := time.Tick(l2.RenewInterval); ; {
		select {
		case <-renew:
			a.renew()
		case <-a.client.tasks.Context().Done():
			a.giveUp(ErrClosed)
			return
		case <-ctx.Done():
			a.giveUp(a.timeout(ctx))
			return
		}
	}
}

// timeout returns the error of a loader whose context has ended, or nil.
func (a *attempt[K, V]) timeout(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return fmt.Errorf("no result within the LoadTimeout of %v: %w", a.cfg.LoadTimeout, ctx.Err())
}

func (a *attempt[K, V]) renew() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		a.withLeases(a.batch, l2.Renew)
	}
}

func (a *attempt[K, V]) giveUp(err error) {
	if a.conclude(nil, err) {
		a.finish()
	}
}

// conclude settles the calls, unless that has been done, and reports whether it did.
func (a *attempt[K, V]) conclude(results []loaded[K, V], err error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over {
		return false
	}
	a.over = true
	a.cancel()
	a.end(err)
	a.report(err)

	switch {
	case err == nil:
		a.fillAll(a.batch, results)
	case errors.Is(err, ErrClosed):
		a.abandon(a.batch, err)
	default:
		a.counters.loadErrors.Add(1)
		a.release(a.batch, l2.Fail)
		err = a.errorf("loading: %w", err)
		for _, c := range a.batch {
			a.settle(c, nil, err)
		}
	}
	return true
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
