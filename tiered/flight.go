package tiered

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

const (
	// leasePoll is how often a waiter looks at a lease, in case its holder died
	// or the message of its end was lost.
	leasePoll = 200 * time.Millisecond
	// maxLosses is how many loads a call may wait for in vain before it loads
	// alone, so that a key invalidated faster than it loads starves nobody.
	maxLosses = 3
)

// A flight is the goroutine that settles some calls with at most one call of the
// loader. It belongs to no caller, so none can fail the others by leaving.
type flight[K comparable, V any] struct {
	*Cache[K, V]
	mission[K, V]

	inbox atomic.Pointer[inbox] // nil until needed, since most flights never wait
	slot  slots                 // held

	onFinish func() // if set, frees the place that it has among flights of its kind
	finished atomic.Bool
}

// A mission is what a flight knows of the read that started it.
type mission[K comparable, V any] struct {
	callerCtx context.Context // for its values only
	parent    *loading        // the load that waits for it, if any
	loader    loader[K, V]
	reuse     bool // a value that has reached memory meanwhile will do
	merge     bool // its calls may join those of other reads
	unasked   bool // its first claim stands for the read's question to Redis
	started   clock.Instant
}

// An inbox is how other goroutines end a flight's wait.
type inbox struct {
	woken chan struct{}
	loans chan slots // from loaders that wait for this flight
}

func (r *read[K, V]) newFlight(load loader[K, V]) *flight[K, V] {
	m := mission[K, V]{callerCtx: r.ctx, parent: r.nested, loader: load, reuse: r.coherent(), unasked: r.unasked, started: r.start}
	m.merge = r.cfg.MergeLoads && load.many != nil && !load.warming && r.nested == nil && m.reuse
	return &flight[K, V]{Cache: r.Cache, mission: m}
}

func (f *flight[K, V]) openInbox() *inbox {
	if f.inbox.Load() == nil {
		f.inbox.CompareAndSwap(nil, &inbox{make(chan struct{}, 1), make(chan slots, 1)})
	}
	return f.inbox.Load()
}

// finish is called when the flight ends, or sooner if its loader is given up on.
func (f *flight[K, V]) finish() {
	if !f.finished.Swap(true) && f.onFinish != nil {
		f.onFinish()
	}
}

func (f *flight[K, V]) start(calls []*call[K, V]) {
	if !f.client.tasks.Go(func() { f.run(calls) }) {
		f.abandon(calls, ErrClosed)
	}
}

// run is the whole protocol: claim the leases, load what we got, and wait for the
// rest. It overwrites calls.
func (f *flight[K, V]) run(calls []*call[K, V]) {
	defer f.vacate()
	calls = slices.DeleteFunc(calls, f.settleFromMemory)
	for len(calls) > 0 {
		if f.client.tasks.Stopped() {
			f.abandon(calls, ErrClosed)
			return
		}
		ours, theirs := f.claim(calls)
		if len(ours) == 0 {
			f.vacate()
			if calls = theirs; len(calls) > 0 {
				f.wait()
			}
			continue
		}
		// Nobody waits for a lease while holding one, so batches cannot deadlock.
		f.handOff(theirs)

		queuedAt := clock.Now()
		// The queue renews no lease, lest a busy process keep a key from an idle one.
		if ours = f.takeSlot(ours); clock.Now()-queuedAt < l2.RenewInterval || f.withLeases(ours, l2.Renew) {
			f.load(ours)
			return
		}
		f.release(ours, l2.Release)
		calls = ours
	}
}

// settleFromMemory prevents a second load in this order: a read misses memory,
// a call stores the value and leaves, the read starts a call of its own.
func (f *flight[K, V]) settleFromMemory(c *call[K, V]) bool {
	if !f.reuse || c.refresh != nil {
		return false
	}
	e := f.lookup(c.key)
	if e == nil || e.Suspect() || clock.Now() >= e.Value.localUntil {
		return false
	}
	c.found = true
	f.settle(c, e, nil)
	return true
}

// claim settles the calls that Redis has a value for, and sorts the others into
// those to load here and those being loaded elsewhere.
func (f *flight[K, V]) claim(calls []*call[K, V]) (ours, theirs []*call[K, V]) {
	for try := 0; len(calls) > 0; try++ {
		lease := f.store.NewLease(f.stream.View().Seq())
		ops := slices.Grow(make([]l2.Op, 0, 1), len(calls))
		calls = slices.DeleteFunc(calls, func(c *call[K, V]) bool {
			if c.alone = c.alone || f.stream.Undelivered(f.cfg.Name, c.name); c.alone {
				ours = f.appendAlone(ours, c)
				return true
			}
			expected := c.seen
			if f.held(expected.Lease) {
				expected = l2.Sighting{} // take the key only if that lease is gone
			}
			ops = append(ops, l2.Claim(c.name, expected, lease, int(f.storedSize.Load())))
			return false
		})
		f.sendClaims(calls, ops, lease)

		var again []*call[K, V]
		for i, c := range calls {
			switch op := &ops[i]; {
			case op.Done:
				c.lease, ours = lease, append(ours, c)
				if len(calls) == 1 && c.refresh == nil {
					f.forecast.noteMiss()
				}
			case op.Err != nil:
				c.alone, ours = true, f.appendAlone(ours, c)
			case f.settleFromRedis(c, op.Stored):
			case !f.held(c.seen.Lease):
				c.alone = try == maxLosses
				again = append(again, c)
			case c.refresh != nil:
				f.postpone(c)
			case f.givesUp(c):
				c.alone, ours = true, append(ours, c)
			default:
				theirs = append(theirs, c)
			}
		}
		calls = again
	}
	return ours, theirs
}

func (f *flight[K, V]) sendClaims(calls []*call[K, V], ops []l2.Op, lease l2.Lease) {
	if f.unasked && len(ops) > 0 {
		f.unasked = false
		f.askRedis(context.WithoutCancel(f.callerCtx), ops)
	} else {
		f.store.Run(context.Background(), ops)
	}
	var releases []l2.Op
	for i, c := range calls {
		if errors.Is(ops[i].Err, batch.ErrTimeout) {
			releases = append(releases, l2.Release(c.name, lease))
		}
	}
	if len(releases) > 0 { // Redis may have granted them late, and other processes would wait in vain
		late := releases
		f.client.tasks.Go(func() { f.store.Run(context.Background(), late) })
	}
}

// held reports whether a lease is worth waiting for.
func (f *flight[K, V]) held(l l2.Lease) bool {
	return f.store.Live(l) && !f.stream.View().ClearedSince(f.cfg.Name, l.Seq)
}

// givesUp reports whether c, having found another's lease, should not wait for it.
func (f *flight[K, V]) givesUp(c *call[K, V]) bool {
	// After a failure, waiting for each holder in turn would make the fleet queue up.
	letDown, revoked := c.letDown.Swap(false) && c.waited, c.revoked.Swap(false) && c.waited
	if c.waited = true; revoked {
		c.losses++
	}
	return letDown || c.losses >= maxLosses || clock.Now()-f.started > f.cfg.LoadTimeout+l2.LeaseLife
}

// settleFromRedis takes in what a refused claim found, and reports whether that settled c.
func (f *flight[K, V]) settleFromRedis(c *call[K, V], stored string) bool {
	env, now := l2.Parse(c.name, stored), clock.Now()
	previous := c.seen
	c.seen = env.Sighting
	e := f.fromRecord(c.name, &env.Record, c.spare, now)
	if e == nil || now >= e.Value.expires {
		if c.seen.HasNewRecord(previous) { // of another shape, or invalid on arrival
			c.revoked.Store(true)
		}
		return false
	}
	f.forecast.noteHit()
	f.rememberResult(c, e)
	if c.refresh != nil && now >= e.Value.refreshAt {
		return false
	}
	c.found = !c.waited
	f.settle(c, e, nil)
	return true
}

func (f *flight[K, V]) rememberResult(c *call[K, V], e *entry[K, V]) {
	if f.remember(e, c.key, c.name, c.stamp) {
		f.forecast.noteStored(c.name)
	}
}

// wait pauses until it is worth claiming again.
func (f *flight[K, V]) wait() {
	select {
	case <-f.openInbox().woken:
	case <-time.After(leasePoll):
	case <-f.client.tasks.Context().Done():
	}
}

// handOff gives calls to a new flight, since our loader may wait for one of them.
func (f *flight[K, V]) handOff(calls []*call[K, V]) {
	if len(calls) == 0 {
		return
	}
	other := &flight[K, V]{Cache: f.Cache, mission: f.mission}
	for _, c := range calls {
		c.flight.Store(other)
	}
	other.start(calls)
}

// takeSlot waits for a turn at the origin, and returns the calls still to load.
func (f *flight[K, V]) takeSlot(calls []*call[K, V]) []*call[K, V] {
	if f.slot != nil {
		return calls
	}
	var (
		ready bool
		err   error
	)
	if f.slot, ready, err = f.gate.try(); ready {
		return calls
	}
	if err == nil {
		f.slot, err = f.gate.await(f.client.tasks.Context(), f.slot, f.openInbox().loans)
	}
	if err != nil {
		f.abandon(calls, f.refusal(err))
		return nil
	}
	// An origin with a queue has no time for keys whose callers have all left.
	var unwanted []*call[K, V]
	calls = slices.DeleteFunc(calls, func(c *call[K, V]) bool {
		left := c.refresh == nil && f.calls.leave(c, true)
		if left {
			unwanted = append(unwanted, c)
		}
		return left
	})
	f.abandon(unwanted, context.Canceled)
	return calls
}

func (f *flight[K, V]) vacate() {
	if f.slot != nil {
		<-f.slot
		f.slot = nil
	}
}

// abandon fails calls that were not loaded, and lets another process try.
func (f *flight[K, V]) abandon(calls []*call[K, V], err error) {
	f.release(calls, l2.Release)
	for _, c := range calls {
		f.settle(c, nil, err)
	}
}

func (f *flight[K, V]) release(calls []*call[K, V], how func(string, l2.Lease) l2.Op) {
	f.withLeases(calls, how) // one that is not released lapses
	for _, c := range calls {
		c.lease, c.seen = l2.Lease{}, l2.Sighting{}
	}
}

// withLeases runs an operation on each lease that the calls took, and reports
// whether all were still held.
func (f *flight[K, V]) withLeases(calls []*call[K, V], op func(string, l2.Lease) l2.Op) bool {
	var ops []l2.Op
	for _, c := range calls {
		if c.lease.Token != 0 {
			ops = append(ops, op(c.name, f.store.Extend(c.lease)).Beside(c.seen))
		}
	}
	f.store.Run(context.Background(), ops)
	return !slices.ContainsFunc(ops, func(op l2.Op) bool { return !op.Done })
}

// settle ends a call. Its result must be in memory by now, if it ever will be.
func (f *flight[K, V]) settle(c *call[K, V], result *entry[K, V], err error) {
	c.result, c.err = result, err
	if c.refresh != nil {
		c.refresh.finish(err)
	} else {
		f.calls.leave(c, false)
	}
	close(c.done)
}
