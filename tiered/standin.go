package tiered

import (
	"context"
	"errors"
	"sync"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
)

// A Report tells whether reads were answered with something other than the
// origin's current value. It is safe for concurrent use.
type Report struct {
	mu              sync.Mutex
	stale, fallback bool
	cause           error
}

type reportKey struct{}

// WithReport returns a context whose reads, on any cache, are recorded in the Report.
func WithReport(ctx context.Context) (context.Context, *Report) {
	r := new(Report)
	return context.WithValue(ctx, reportKey{}, r), r
}

// Stale reports whether a read returned an old value under [Config.StaleIfError].
func (r *Report) Stale() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stale
}

// Fallback reports whether a read returned the result of [Config.Fallback].
func (r *Report) Fallback() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fallback
}

// Cause returns the last error that such an answer stood in for, or nil.
func (r *Report) Cause() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cause
}

func record(ctx context.Context, stale bool, cause error) {
	if r, ok := ctx.Value(reportKey{}).(*Report); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stale, r.fallback, r.cause = r.stale || stale, r.fallback || !stale, cause
	}
}

// standIn replaces the origin's failure by a stale value or a fallback, if there is one.
func (r *read[K, V]) standIn(w *want[K, V]) {
	// What a loader is given gets cached as current, so it is given no stand-in.
	if w.err == nil || r.nested != nil || errors.Is(w.err, ErrClosed) || errors.Is(r.ctx.Err(), context.Canceled) {
		return
	}
	cause, now := w.err, clock.Now()
	if r.hasStale(w, now) {
		// A caller's own deadline says nothing of the load, which may yet succeed.
		if retry := w.spare.Value.retries(); r.ctx.Err() == nil && retry.begin(now) {
			retry.finish(cause)
		}
		w.answer, w.err = w.spare, nil
		r.counters.stale.Add(1)
		record(r.ctx, true, cause)
		return
	}
	if r.cfg.Fallback == nil {
		return
	}
	value, err := r.cfg.Fallback(w.key, cause)
	if w.err = err; err != nil {
		return
	}
	e := new(entry[K, V])
	if _, err := r.isolate(&value, &e.Value); err != nil && !errors.Is(err, codec.ErrTooLarge) {
		w.err = err
		return
	}
	w.answer = e
	r.counters.fallbacks.Add(1)
	record(r.ctx, false, cause)
}

func (r *read[K, V]) hasStale(w *want[K, V], now clock.Instant) bool {
	if r.cfg.StaleIfError == 0 || r.nested != nil || w.spare == nil || now >= r.usableUntil(&w.spare.Value) {
		return false
	}
	// The key may have been invalidated while its load was failing.
	e := r.lookup(w.key)
	return e != nil && !e.Suspect() && e.Value.checksum == w.spare.Value.checksum ||
		r.local.Unchanged(w.name, r.stamp) && !r.client.tags.since(w.spare.Value.tags, r.stamp)
}

// backingOff returns the origin's last failure, if it is too soon to try again
// and a stale value can stand in.
func (r *read[K, V]) backingOff(w *want[K, V]) error {
	if !r.hasStale(w, clock.Now()) {
		return nil
	}
	if retry := w.spare.Value.retry.Load(); !retry.ready(r.start) {
		if last := retry.failure.Load(); last != nil {
			return last.cause
		}
	}
	return nil
}
