package tiered

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
)

// A lagWindow knows, for ReplicaLag, until when the replica may lack the change
// behind an invalidation. It is the reader's, not the writer's, so it holds for
// writers that exit at once or know nothing of the setting. A nil window is always over.
type lagWindow struct {
	lag  time.Duration
	seed maphash.Seed
	// The ends of the windows, as clock.Instants. Sharing one shortens a value's life.
	all     atomic.Int64
	stripes [1 << 16]atomic.Int64
}

func newLagWindow(lag time.Duration) *lagWindow {
	if lag == 0 {
		return nil
	}
	return &lagWindow{lag: lag, seed: maphash.MakeSeed()}
}

func (w *lagWindow) stripe(name string) *atomic.Int64 {
	return &w.stripes[uint16(maphash.String(w.seed, name))]
}

// note opens the window of a key's name, or of a tag.
func (w *lagWindow) note(name string) {
	if w != nil {
		w.stripe(name).Store(int64(clock.Now() + w.lag))
	}
}

func (w *lagWindow) noteAll() {
	if w != nil {
		w.all.Store(int64(clock.Now() + w.lag))
	}
}

func (w *lagWindow) end(name string, tags invalidate.Tags) clock.Instant {
	if w == nil {
		return 0
	}
	end := max(w.all.Load(), w.stripe(name).Load())
	tags.Any(func(tag invalidate.Tags) bool {
		end = max(end, w.stripe(string(tag)).Load())
		return false
	})
	return clock.Instant(end)
}

// hearOfLag makes sure that the window knows of every invalidation that preceded
// the calls' leases; a later one revokes them. If it cannot, it returns when a
// load that began at start must be over and done with.
func (f *flight[K, V]) hearOfLag(ctx context.Context, start clock.Instant) (until clock.Instant) {
	if f.lag == nil || f.catchUp(ctx) {
		return clock.Never
	}
	return start + f.lag.lag
}

// catchUp gives the stream one timeout to apply every message so far, and reports
// whether it has heard all that it can.
func (c *Cache[K, V]) catchUp(ctx context.Context) bool {
	if c.stream.LinkAt(clock.Now()) == invalidate.Offline {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, c.store.Timeout)
	defer cancel()
	return c.stream.CatchUp(ctx) == nil
}
