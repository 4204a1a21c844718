package tiered

import (
	"cmp"
	"slices"
	"time"
)

// fromOrigin closes the wants that no tier could answer.
func (r *read[K, V]) fromOrigin(wants []want[K, V], load loader[K, V]) {
	var missed []*want[K, V]
	for i := range wants {
		if wants[i].open() {
			// A copy, so that the wants of a Redis hit need not be on the heap.
			w := wants[i]
			missed = append(missed, &w)
		}
	}
	if len(missed) == 0 {
		return
	}
	if !load.warming {
		r.counters.misses.Add(uint64(len(missed)))
	}

	wave := len(missed)
	if load.many == nil { // each key is a load of its own, and one batch must not fill the queue
		wave = min(8*r.cfg.MaxLoads, r.cfg.MaxLoads+r.cfg.MaxQueue/2)
	}
	if load.many == nil && load.warming {
		wave = cap(r.refreshers)
	}
	for some := range slices.Chunk(missed, wave) {
		r.load(slices.Clone(some), load)
	}
	for i := range wants {
		if wants[i].open() {
			if !load.warming {
				r.standIn(missed[0])
			}
			wants[i], missed = *missed[0], missed[1:]
		}
	}
}

// fromClaim is fromRedis and fromOrigin in one, for a single want.
func (r *read[K, V]) fromClaim(wants []want[K, V], load loader[K, V]) {
	w := wants[0] // a copy, as above
	r.unasked = true
	r.load([]*want[K, V]{&w}, load)
	r.unasked = false

	if w.answer != nil && w.call.found {
		w.tier = inRedis
	} else if !load.warming {
		r.counters.misses.Add(1)
		r.standIn(&w)
	}
	if wants[0] = w; w.tier == inRedis {
		r.refreshDue(wants, load)
	}
}

// load closes the wants with the results of loads, its own or others'.
func (r *read[K, V]) load(wants []*want[K, V], load loader[K, V]) {
	for _, w := range wants {
		w.err = cmp.Or(r.checkLoader(load), r.ctx.Err(), r.backingOff(w))
	}
	// A load that began earlier is shared only once; the next is sure to do.
	for share := r.coherent(); ; share = false {
		wants = slices.DeleteFunc(wants, func(w *want[K, V]) bool { return !w.open() })
		if len(wants) == 0 {
			return
		}
		if slices.ContainsFunc(wants, func(w *want[K, V]) bool { return w.batchMate }) {
			r.goAlone(wants, load)
		} else {
			r.join(wants, load, share)
		}
		r.await(wants, load)
	}
}

// loadAlone closes w with a load that begins now, takes no lease and is shared with nobody.
func (r *read[K, V]) loadAlone(w *want[K, V], load loader[K, V]) {
	wants := []*want[K, V]{w}
	r.goAlone(wants, load)
	r.await(wants, load)
}

// await closes each want whose call gives a result that is good for this read.
func (r *read[K, V]) await(wants []*want[K, V], load loader[K, V]) {
	var ticks <-chan time.Time
	if r.nested != nil {
		r.nested.gate.waiting.Add(1)
		defer r.nested.gate.waiting.Add(-1)
		ticks = time.Tick(deadlockCheck)
	}
	for i := 0; i < len(wants); {
		w := wants[i]
		select {
		case <-w.call.done:
		case <-r.ctx.Done():
		case <-ticks:
			r.breakDeadlock(wants[i:], load)
			continue
		}
		if !w.call.settled() {
			w.err = r.ctx.Err()
			w.call.waiters.Add(-1)
		} else if w.err = w.call.err; w.err == nil && (w.leads || r.mayShare(w.call)) {
			w.answer = w.call.result
		}
		i++
	}
}

// mayShare makes the checks of a hit that had to wait for the result of a call
// that began before this read.
func (r *read[K, V]) mayShare(c *call[K, V]) bool {
	it := &c.result.Value
	return r.start <= it.expires && (r.stamp <= c.stamp || !r.client.tags.since(it.tags, c.stamp))
}
