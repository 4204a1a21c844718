package tiercache_test

import (
	"context"
	"errors"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

var errOrigin = errors.New("the database is away")

func singly(c *config) { c.LoadMany = nil }

func overload(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.MaxLoads, c.MaxQueue = 2, 3 })
	wantGet(f.T, c, "warm", 1)
	loads := []*stall{o.stallNext(f.T), o.stallNext(f.T)}
	var reads []<-chan answer
	for _, key := range keyRange(0, 5) {
		reads = append(reads, goGet(f.Context(), c, key))
	}
	eventually(f.T, "the queue is full", func() bool { return c.Stats().QueuedLoads == 3 && len(o.calls()) == 3 })

	_, err := c.Get(f.Context(), "one too many")
	isError(f.T, err, tiered.ErrOverloaded)
	wantNoLease(f, "one too many")
	wantGet(f.T, c, "warm", 1)
	reads = append(reads, goMiss(f.T, c, "k4", 10)...) // sharing a load takes no place
	equal(f.T, "loads begun", len(o.calls()), 3)

	loads[0].release()
	loads[1].release()
	wantAnswers(f.T, 1, reads...)
	equal(f.T, "refused", c.Stats().Refused, 1)
}

func oneSlot(c *config) { c.MaxLoads = 1 }

func abandonedLoads(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, oneSlot)
	load := o.stallNext(f.T)
	first := goGet(f.Context(), c, "first")
	load.await()
	ctx, cancel := context.WithCancel(f.Context())
	gone := goGet(ctx, c, "gone")
	eventually(f.T, "it queues", func() bool { return c.Stats().QueuedLoads == 1 })
	cancel()
	isError(f.T, receive(f.T, gone).err, context.Canceled)
	load.release()
	wantAnswers(f.T, 1, first)
	wantGet(f.T, c, "next", 1)
	equal(f.T, "loads for nobody", o.loadsOf("gone"), 0)
}

func queuedHolder(f *fleet) {
	o := newOrigin()
	busy := f.node().cache(o, oneSlot)
	load := o.stallNext(f.T)
	first := goGet(f.Context(), busy, "first")
	load.await()
	queued := goGet(f.Context(), busy, "k")
	eventually(f.T, "it queues", func() bool { return busy.Stats().QueuedLoads == 1 })

	wantGet(f.T, f.node().cache(o), "k", 1)
	load.release()
	wantAnswers(f.T, 1, first, queued)
	equal(f.T, "loads", o.loadsOf("k"), 1)
}

func loadRate(f *fleet) {
	c := f.node().cache(newOrigin(), singly, func(c *config) { c.LoadRate = 100 })
	start := time.Now()
	wantAll(f.T, c, keyRange(0, 60), 1)
	if took := time.Since(start); took < 490*time.Millisecond {
		f.Fatalf("60 loads at 100 a second, 10 of them in a burst, took %v", took)
	}
}

func breakerTrips(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.Breaker = &tiered.Breaker{Cooldown: time.Second} })
	for i, key := range keyRange(0, 10) {
		if i == 5 {
			o.fail(errOrigin)
		}
		if _, err := c.Get(f.Context(), key); i >= 5 {
			isError(f.T, err, errOrigin)
		}
	}
	_, err := c.Get(f.Context(), "refused")
	isError(f.T, err, tiered.ErrCircuitOpen)
	equal(f.T, "loads while open", o.loadsOf("refused"), 0)
	wantGet(f.T, c, "k0", 1)

	o.fail(nil)
	eventually(f.T, "the breaker closes", func() bool { return receive(f.T, goGet(f.Context(), c, "refused")).err == nil })
	wantAll(f.T, c, keyRange(0, 20), 1)
}

func breakerSlowLoads(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o, func(c *config) {
		c.Breaker = &tiered.Breaker{MinLoads: 2, SlowLoad: 20 * time.Millisecond, Cooldown: time.Hour}
	})
	for _, key := range []string{"a", "b"} {
		load := o.stallNext(f.T)
		goGet(f.Context(), c, key)
		load.await()
	}
	eventually(f.T, "the breaker opens", func() bool { return n.logs.String() != "" })
	_, err := c.Get(f.Context(), "k")
	isError(f.T, err, tiered.ErrCircuitOpen)
}

func breakerOneBadKey(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.Breaker = &tiered.Breaker{MinLoads: 2} })
	wantGet(f.T, c, "good", 1)
	o.fail(errOrigin)
	for range 50 {
		_, err := c.Get(f.Context(), "bad")
		isError(f.T, err, errOrigin)
	}
	for _, key := range keyRange(0, 20) {
		_, err := c.GetMany(f.Context(), []string{key, "bad"})
		isError(f.T, err, errOrigin)
	}
	o.fail(nil)
	wantGet(f.T, c, "also good", 1)

	// A few keys that all fail are an origin that is down.
	few := f.node().cache(o, func(c *config) { c.Breaker = new(tiered.Breaker) })
	o.fail(errOrigin)
	var err error
	for i := range 20 {
		_, err = few.Get(f.Context(), keyRange(0, 3)[i%3])
	}
	isError(f.T, err, tiered.ErrCircuitOpen)
}

const shortTTL = 50 * time.Millisecond

func staleFor(d time.Duration) func(*config) {
	return func(c *config) {
		noRefresh(shortTTL)(c)
		c.StaleIfError = d
	}
}

func wantReport(f *fleet, c *cache, key string, version int, stale, fallback bool) {
	f.Helper()
	ctx, report := tiered.WithReport(f.Context())
	wantAnswers(f.T, version, goGet(ctx, c, key))
	if report.Stale() != stale || report.Fallback() != fallback || errors.Is(report.Cause(), errOrigin) != (stale || fallback) {
		f.Fatalf("the report says stale %v, fallback %v, cause %v", report.Stale(), report.Fallback(), report.Cause())
	}
}

func staleIfError(f *fleet) {
	o, n := newOrigin(), f.node()
	a, b := f.node().cache(o, staleFor(time.Hour)), n.cache(o, staleFor(time.Hour))
	wantAll(f.T, a, []string{"k", "invalidated", "reloaded"}, 1)
	time.Sleep(shortTTL)
	o.set("reloaded", 2)
	wantReport(f, a, "reloaded", 2, false, false) // a working origin is asked

	o.fail(errOrigin)
	for _, c := range []*cache{a, b} { // from memory, and from Redis
		wantReport(f, c, "k", 1, true, false)
		wantReport(f, c, "invalidated", 1, true, false)
	}
	start, before := time.Now(), o.loadsOf("k")
	for range 100 {
		wantReport(f, a, "k", 1, true, false)
	}
	if loads := o.loadsOf("k") - before; loads > 1+int(time.Since(start)/(200*time.Millisecond)) {
		f.Fatalf("a failing origin got %d loads in %v", loads, time.Since(start))
	}

	time.Sleep(shortTTL)
	load := o.stallNext(f.T)
	read := goGet(f.Context(), a, "reloaded")
	load.await()
	must(f.T, a.Invalidate(f.Context(), "invalidated", "reloaded"))
	load.release()
	isError(f.T, receive(f.T, read).err, errOrigin)
	n.sync()
	for _, c := range []*cache{a, b} {
		_, err := c.Get(f.Context(), "invalidated")
		isError(f.T, err, errOrigin)
	}
	_, err := f.node().cache(o, staleFor(time.Nanosecond)).Get(f.Context(), "k")
	isError(f.T, err, errOrigin)
}

func staleOnDeadline(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, staleFor(time.Hour))
	wantGet(f.T, c, "k", 1)
	eventually(f.T, "memory has it", func() bool { return receive(f.T, goGet(f.Context(), c, "k")).err == nil && c.Stats().LocalEntries == 1 })
	time.Sleep(shortTTL)
	o.stallNext(f.T)
	ctx, cancel := context.WithTimeout(f.Context(), 100*time.Millisecond)
	defer cancel()
	ctx, report := tiered.WithReport(ctx)
	wantAnswers(f.T, 1, goGet(ctx, c, "k"))
	isError(f.T, report.Cause(), context.DeadlineExceeded)
}

func fallback(f *fleet) {
	o, n := newOrigin(), f.node()
	o.set("missing", 0)
	c := n.cache(o, func(c *config) {
		c.Fallback = func(key string, cause error) (int, error) {
			if key == "declined" {
				return 0, cause
			}
			return -1, nil
		}
	})
	_, err := c.Get(f.Context(), "missing")
	isError(f.T, err, tiered.ErrNotFound)

	o.fail(errOrigin)
	wantReport(f, c, "k", -1, false, true)
	wantAll(f.T, c, []string{"k", "other"}, -1)
	_, err = c.Get(f.Context(), "declined")
	isError(f.T, err, errOrigin)
	derived := newCache(n, config{Name: "derived", Load: c.Get})
	_, err = derived.Get(f.Context(), "k")
	isError(f.T, err, errOrigin) // or the fallback would be cached there

	o.fail(nil)
	wantReport(f, c, "k", 1, false, false)
}

func refreshBacksOff(f *fleet) {
	o := newOrigin()
	c := f.node().cache(o, func(c *config) { c.RefreshAfter = time.Millisecond })
	wantGet(f.T, c, "k", 1)
	o.fail(errOrigin)
	start := time.Now()
	eventually(f.T, "three refreshes fail", func() bool {
		wantGet(f.T, c, "k", 1)
		return c.Stats().LoadErrors >= 3
	})
	if took := time.Since(start); took < (250+500)*time.Millisecond*9/10 {
		f.Fatalf("three refreshes failed in %v", took)
	}
}

func waitersDoNotQueue(f *fleet) {
	o := newOrigin()
	o.fail(errOrigin)
	var (
		loads []*stall
		reads []<-chan answer
	)
	for range 6 {
		n := f.node()
		loads = append(loads, o.stallNext(f.T))
		reads = append(reads, goGet(f.Context(), n.cache(o), "k"))
		eventually(f.T, "the node claims", func() bool { return n.tap.count("claim") > 0 })
	}
	loads[0].release()
	for _, load := range loads { // all five are at the origin together
		load.await()
	}
	for _, load := range loads {
		load.release()
	}
	for _, read := range reads {
		isError(f.T, receive(f.T, read).err, errOrigin)
	}
}
