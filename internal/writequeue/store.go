package writequeue

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
)

// When a batch fails, either the origin is away or a write in it is bad. The
// worker halves the batch to find out, and sets a write aside only when it has
// failed alone several times while the origin took others.

const (
	// maxFailures in a row mean that the origin is away, and end the round. It
	// takes a dozen to get from a batch down to one bad write.
	maxFailures = 16
	maxAttempts = 5
)

// A suspect is a key whose write has failed alone.
type suspect struct {
	since, retryAt clock.Instant
	attempts       int
}

// A round is one attempt at a window.
type round struct {
	*worker
	ctx      context.Context
	began    clock.Instant
	failures int // in a row
}

// storeAll marks the writes that it stores, and gives a Reason to those to set
// aside. It reports whether any failed that had not failed before.
func (w *worker) storeAll(ctx context.Context, writes []*merged) (failed bool) {
	r := round{worker: w, ctx: ctx, began: clock.Now()}
	var fresh, again []*merged
	for _, m := range writes {
		if s := w.suspects[m.Key]; s == nil {
			fresh = append(fresh, m)
		} else if r.began >= s.retryAt {
			again = append(again, m)
		}
	}

	for some := range slices.Chunk(fresh, w.BatchSize) {
		r.bisect(some, clock.Never)
	}
	for _, m := range again {
		r.bisect([]*merged{m}, clock.Never)
	}
	if w.lastSuccess < r.began {
		return slices.ContainsFunc(fresh, func(m *merged) bool { return m.Reason == "" })
	}
	return false
}

// bisect stores writes, which were in a batch that failed at failedAt, if any was.
func (r *round) bisect(writes []*merged, failedAt clock.Instant) {
	if r.failures >= maxFailures || r.ctx.Err() != nil {
		return
	}
	batch := make([]Write, len(writes))
	for i, m := range writes {
		batch[i] = m.Write
	}
	err := r.Store(r.ctx, batch)
	if err == nil {
		r.failures, r.lastSuccess = 0, clock.Now()
		r.failure.Store(nil)
		for _, m := range writes {
			m.stored = true
		}
		return
	}
	if r.ctx.Err() != nil {
		return
	}

	failedAt = min(failedAt, clock.Now())
	r.failure.Store(&err)
	r.complaints.Do(func() { r.store.Logger.Warn("tiercache: Store failed; retrying", "cache", r.Cache, "error", err) })
	if !errors.Is(err, ErrRejected) {
		r.failures++
	}
	if len(writes) == 1 {
		r.blame(writes[0], failedAt, err)
		return
	}
	// Shuffled, or a run of bad writes could end every round before it reached a good one.
	rand.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
	r.bisect(writes[:len(writes)/2], failedAt)
	r.bisect(writes[len(writes)/2:], failedAt)
}

func (r *round) blame(m *merged, failedAt clock.Instant, err error) {
	s := r.suspects[m.Key]
	if s == nil {
		s = &suspect{since: failedAt}
		r.suspects[m.Key] = s
	}
	now := clock.Now()
	s.retryAt = now + min(firstBackoff<<min(s.attempts, 10), lastBackoff)
	s.attempts++
	othersPass := r.lastSuccess > s.since
	if errors.Is(err, ErrRejected) || othersPass && s.attempts >= maxAttempts || now-s.since > r.GiveUpAfter {
		m.Reason = cmp.Or(err.Error(), "Store failed")
	}
}
