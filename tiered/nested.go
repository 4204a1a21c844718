package tiered

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l1"
)

const (
	deadlockCheck = 50 * time.Millisecond
	// nestedPatience is how long a loader waits for another's load of a key in its
	// own cache. Two loaders can wait for each other, even in different processes.
	nestedPatience = 3 * time.Second
)

// A loading describes, in its context, a call of a loader.
type loading struct {
	parent *loading
	gate   *gate    // identifies the cache
	names  []string // sorted

	lending sync.Once
	lent    slots
}

// slot returns the loader's own turn at the origin, for a load that it waits for.
func (l *loading) slot() slots {
	l.lending.Do(func() { l.lent = make(slots, 1) })
	return l.lent
}

type loadingKey struct{}

// detachInto returns a context with only the values of ctx, in which reads are made by l.
func detachInto(ctx context.Context, l *loading) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), loadingKey{}, l)
}

func loadingOf(ctx context.Context) *loading {
	l, _ := ctx.Value(loadingKey{}).(*loading)
	return l
}

// within returns the innermost load of g's cache among l and its ancestors.
func (l *loading) within(g *gate) *loading {
	for l != nil && l.gate != g {
		l = l.parent
	}
	return l
}

// refuseOwnKeys fails the wants of a loader that would wait for itself. A key
// that merely shares its batch is loaded once more, alone.
func (r *read[K, V]) refuseOwnKeys(wants []want[K, V]) {
	for l := r.nested.within(r.gate); l != nil; l = l.parent.within(r.gate) {
		for i := range wants {
			w := &wants[i]
			if _, own := slices.BinarySearch(l.names, w.name); !own {
				continue
			}
			if len(l.names) == 1 || w.batchMate {
				w.err = r.errorf("a loader read a key that it is loading")
			}
			w.batchMate = true
		}
	}
}

// lend offers the slot of a waiting loader, if any, to the call it waits for,
// which could otherwise queue behind MaxLoads such loaders for ever.
func lend[K comparable, V any](l *loading, c *call[K, V]) {
	if l != nil {
		select {
		case c.flight.Load().openInbox().loans <- l.slot():
		default:
		}
	}
}

// breakDeadlock looks for the ways in which a loader's wait might never end.
func (r *read[K, V]) breakDeadlock(wants []*want[K, V], load loader[K, V]) {
	// Two caches whose loaders read each other can each have all their slots so held.
	if r.gate.waiting.Load() >= int64(cap(r.gate.slots)) {
		for _, w := range wants {
			lend(r.nested, w.call)
		}
	}
	if !r.lonely && r.nested.within(r.gate) != nil && clock.Now()-r.start > nestedPatience {
		r.lonely = true
		r.goAlone(wants, load)
	}
}

// goAlone gives up on other loaders, and loads the unsettled wants without a lease.
func (r *read[K, V]) goAlone(wants []*want[K, V], load loader[K, V]) {
	var (
		f   *flight[K, V]
		led []*call[K, V]
	)
	for _, w := range wants {
		if w.call != nil {
			if w.call.settled() || w.leads && w.call.loading.Load() { // only slow
				continue
			}
			w.call.waiters.Add(-1)
		}
		if f == nil || load.many == nil {
			f = r.newFlight(load)
			f.reuse, f.merge = false, false
		}
		w.call, w.leads = newCall(w, f, l1.Now()), true
		w.call.alone = true
		w.call.waiters.Add(1)
		lend(r.nested.within(r.gate), w.call)
		led = append(led, w.call)
	}
	launch(led)
}
