//go:build linux

package chaos

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

const (
	forever instant = math.MaxInt64 / 2
	// recovery is the time that promise 5 allows after Redis answers again.
	recovery = 2 * time.Second
	// longestWait allows a read a dead holder's lease, and a timeout at each step.
	longestWait = 4 * time.Second
	// calm is how long a round runs before its first fault.
	calm = time.Second
)

// A tally counts what a round did.
type tally struct {
	operations, faults int
	reads, strictReads int // strict ones had no fault to excuse them
	unplannedOutages   int
}

type span struct{ start, end instant }

type spans []span

func (s spans) touch(start, end instant) bool {
	return slices.ContainsFunc(s, func(s span) bool { return s.start <= end && start <= s.end })
}

// within returns how much of the time from start to end is in the spans, which do not overlap.
func (s spans) within(start, end instant) (total time.Duration) {
	for _, span := range s {
		total += max(min(span.end, end)-max(span.start, start), 0)
	}
	return total
}

// clearFrom returns the first instant from t on that is in no span.
func (s spans) clearFrom(t instant) instant {
	for _, span := range s {
		if span.start <= t && t <= span.end {
			return s.clearFrom(span.end + 1)
		}
	}
	return t
}

// A floor is the least version of a key that reads may return, over time.
type floor []step

type step struct {
	from    instant
	version uint32
}

func (f floor) sort() {
	slices.SortFunc(f, func(a, b step) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(f); i++ {
		f[i].version = max(f[i].version, f[i-1].version)
	}
}

func (f floor) at(t instant) uint32 {
	if i := sort.Search(len(f), func(i int) bool { return f[i].from >= t }); i > 0 {
		return f[i-1].version
	}
	return 0
}

type floors [keyCount]floor

func (f *floors) add(e *event, from instant) {
	if e.key%caches == featured { // a load until then may see the old row, and lasts ReplicaLag
		from += replicaLag/2 + replicaLag
	}
	f[e.key] = append(f[e.key], step{from, e.version})
}

func (f *floors) sort() {
	for _, f := range f {
		f.sort()
	}
}

type checker struct {
	*round
	tally
	violations int

	forgetting spans              // Redis may bring back what was invalidated
	cutOff     map[*process]spans // it may not hear of invalidations
	failures   map[*process]spans // of its commands
	asleep     map[*process]spans
	hiccups    spans  // of any process
	delivered  floors // by when each invalidation had reached Redis
}

// check holds a round's histories against the promises.
func check(r *round) tally {
	c := &checker{round: r, cutOff: make(map[*process]spans), failures: make(map[*process]spans), asleep: make(map[*process]spans)}
	c.tally.faults = len(r.faults)
	c.findExcuses()
	c.findDeliveries()
	for _, p := range r.processes {
		c.checkReads(p)
	}
	c.checkOneLoad()
	if r.durable {
		c.checkStored()
	}
	return c.tally
}

func (c *checker) violate(promise int, p *process, e *event, format string, args ...any) {
	if c.violations++; c.violations <= 10 {
		c.Errorf("promise %d is broken in process %d, key %d, %v to %v: "+format,
			append([]any{promise, slices.Index(c.processes, p), e.key, e.start - c.began, e.end - c.began}, args...)...)
	}
}

func (c *checker) findExcuses() {
	for _, f := range c.round.faults {
		excused := span{f.start, f.end + recovery}
		if f.harm == forgetful {
			c.forgetting = append(c.forgetting, excused)
		}
		for _, p := range c.processes {
			if f.harm != harmless && (f.place == everywhere || f.place == p.place) {
				c.cutOff[p] = append(c.cutOff[p], excused)
			}
		}
	}
	for _, p := range c.processes {
		p.history.each(func(k kind, e *event) {
			c.hiccups = append(c.hiccups, span{e.start, e.end})
			c.failures[p] = append(c.failures[p], span{e.start, e.end})
			if k == unscheduled {
				c.asleep[p] = append(c.asleep[p], span{e.start, e.end})
			}
		}, hiccup, unscheduled)
		p.history.each(func(_ kind, e *event) {
			if c.cutOff[p].touch(e.start, e.end) {
				return
			}
			// Unless Redis itself was starved, the library is excusing itself.
			if !c.failures[p].touch(e.start-redisTimeout, e.end) {
				c.violate(2, p, e, "an outage was declared while Redis answered")
			}
			c.unplannedOutages++
			c.cutOff[p] = append(c.cutOff[p], span{e.start - maxLag, e.end + recovery})
		}, outage)
	}
	// A process recovers, and resends, only while it runs and reaches Redis.
	for i := range c.forgetting {
		for _, p := range c.processes {
			c.forgetting[i].end = max(c.forgetting[i].end, c.settled(p, c.forgetting[i].start))
		}
	}
}

// settled returns when p has had the time to recover that promise 5 allows,
// counting from t or from the end of its last trouble.
func (c *checker) settled(p *process, t instant) instant {
	for _, f := range c.round.faults {
		if f.place == p.place || f.place == everywhere && f.harm != harmless {
			if stops := f.harm != harmless || f.stopsProcess(); stops && f.start <= t+recovery && f.end > t {
				return c.settled(p, f.end)
			}
		}
	}
	return c.cutOff[p].clearFrom(t + recovery)
}

func (f fault) stopsProcess() bool { return f.name == "SIGSTOP" || f.name == "CPU starvation" }

func (c *checker) findDeliveries() {
	for _, p := range c.processes {
		syncs := c.syncsOf(p)
		p.history.each(func(k kind, e *event) {
			c.operations++
			at := e.end
			if k == deferred {
				at = c.settled(p, e.end)
				if i := sort.Search(len(syncs), func(i int) bool { return syncs[i].start > e.end }); i < len(syncs) {
					at = min(at, syncs[i].end)
				}
			}
			// Promise 5 ends with the process: it cannot deliver, or resend what Redis forgot.
			lost := slices.ContainsFunc(c.forgetting, func(s span) bool { return p.died < s.end && at > s.start-recovery })
			if (k == invalidated || at < p.died) && !lost {
				c.delivered.add(e, at)
			}
		}, invalidated, deferred)

		// An Update that had recorded its intent is carried out even if its process dies.
		p.history.each(func(_ kind, e *event) {
			at := e.end + 4*time.Second - maxLag
			if !c.troubled(e.start-maxLag, at) {
				c.delivered.add(e, at)
			}
		}, committed)
	}
	c.delivered.sort()
}

// troubled reports whether any process or server had more than a SIGKILL to bear.
func (c *checker) troubled(from, to instant) bool {
	return c.hiccups.touch(from, to) || slices.ContainsFunc(c.round.faults, func(f fault) bool {
		return (f.harm != harmless || f.place == everywhere) && f.start <= to && from <= f.end+recovery
	})
}

// blind reports whether a command of p's may have failed in that time.
func (c *checker) blind(p *process, from, to instant) bool {
	return c.cutOff[p].touch(from, to) || c.failures[p].touch(from, to)
}

// checkStored looks, after a Flush, for a queued write that did not reach the origin.
func (c *checker) checkStored() {
	for _, p := range c.processes {
		p.history.each(func(_ kind, e *event) {
			if stored := c.world.stored[e.key].Load(); e.key%caches == written && stored < e.version {
				c.violate(5, p, e, "version %d was queued, but the origin has %d", e.version, stored)
			}
		}, invalidated, deferred)
	}
}

func (c *checker) syncsOf(p *process) (syncs spans) {
	p.history.each(func(_ kind, e *event) { syncs = append(syncs, span{e.start, e.end}) }, synced)
	slices.SortFunc(syncs, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return syncs
}

func (c *checker) checkReads(p *process) {
	var own floors
	p.history.each(func(_ kind, e *event) { own.add(e, e.end) }, invalidated, deferred)
	own.sort()
	syncs := c.syncsOf(p)

	p.history.each(func(k kind, e *event) {
		c.operations++
		c.reads++
		switch {
		case k == corruption:
			c.violate(6, p, e, "the value is not what was loaded")
			return
		case k == readFailed && e.end-e.start < readDeadline/2:
			c.violate(4, p, e, "the read failed")
			return
		case e.end-e.start > longestWait && e.end-e.start-c.asleep[p].within(e.start, e.end) > longestWait:
			c.violate(4, p, e, "the read took too long")
		case k == readValue && e.key%caches == brief && e.start > e.loadedAt+shortTTL+hiccupFrom &&
			e.start > c.hiccups.clearFrom(e.loadedAt+hiccupFrom)+shortTTL:
			c.violate(3, p, e, "the value is %v old", e.start-e.loadedAt)
		}
		if k == readFailed || c.forgetting.touch(e.start, e.end) {
			return
		}
		// Without Redis, a load cannot see a queued write, and its result is kept for a second.
		if from := e.start - 2*time.Second; c.durable && e.key%caches == written && c.blind(p, from, e.end) {
			return
		}

		least := own[e.key].at(e.start)
		if !c.cutOff[p].touch(e.start, e.end) {
			c.strictReads++
			known := e.start - maxLag
			if i := sort.Search(len(syncs), func(i int) bool { return syncs[i].start >= e.start }); i > 0 && syncs[i-1].end < e.start {
				known = max(known, syncs[i-1].start)
			}
			least = max(least, c.delivered[e.key].at(known))
		}
		got := e.version
		if k == readMissing { // of the newest absence that it can be
			for got = e.newest; got > 0 && !missing(got); got-- {
			}
		}
		if got < least || k == readMissing && !missing(got) {
			c.violate(2, p, e, "got version %d, though %d was invalidated", got, least-1)
		}
	}, readValue, readMissing, readFailed, corruption)
}

// checkOneLoad looks, before the first fault, for a version loaded twice with
// no invalidation of its key nearby to explain it.
func (c *checker) checkOneLoad() {
	var writes [keyCount]spans
	for _, p := range c.processes {
		p.history.each(func(k kind, e *event) {
			if k == deferred {
				writes[e.key] = append(writes[e.key], span{e.start, forever})
			}
			writes[e.key] = append(writes[e.key], span{e.start, e.end})
		}, invalidated, deferred, attempted)
	}
	first := make(map[[2]uint32]*event)
	for _, p := range c.processes {
		p.history.each(func(_ kind, e *event) {
			if e.key%caches != lasting || e.start < c.began || e.end > c.began+calm-redisTimeout {
				return
			}
			other, twice := first[[2]uint32{e.key, e.version}]
			if !twice {
				first[[2]uint32{e.key, e.version}] = e
				return
			}
			from, to := min(e.start, other.start)-redisTimeout, max(e.end, other.end)
			if !writes[e.key].touch(from, to) && !c.hiccups.touch(from, to) {
				c.violate(1, p, e, "version %d was loaded twice", e.version)
			}
		}, loaded)
	}
}
