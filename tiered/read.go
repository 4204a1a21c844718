package tiered

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l1"
	"github.com/tiercache/tiercache/l2"
)

// A want is one key of a read. It is open until it has an answer or an error.
type want[K comparable, V any] struct {
	key    K
	name   string
	answer *entry[K, V]
	err    error
	tier   tier // that answered, unless it was the origin

	spare     *entry[K, V] // no answer as it is, but of use if Redis or the origin fails
	seen      l2.Sighting  // what Redis held instead of an answer
	noRedis   error        // why Redis is not to be asked, or asked again
	call      *call[K, V]
	leads     bool // this read started the call
	batchMate bool // the loader that is reading it was asked for it too
}

type tier uint8

const (
	inMemory tier = iota + 1
	inRedis
	inFilter
)

func (w *want[K, V]) open() bool { return w.answer == nil && w.err == nil }

// A read is one caller's pass through the tiers, for one key or for many.
type read[K comparable, V any] struct {
	*Cache[K, V]
	ctx     context.Context
	start   clock.Instant
	link    invalidate.Link
	stamp   l1.Stamp
	nested  *loading // the load whose loader made this read
	unasked bool     // it leaves the asking of Redis to its claim
	lonely  bool     // it has given up on other loaders
}

var (
	errNoLink      = errors.New("redis does not answer")
	errUndelivered = errors.New("an invalidation has yet to reach Redis")
)

// firstSizeGuess stands for the size of an envelope until some have been seen.
const firstSizeGuess = 32 << 10

func (c *Cache[K, V]) readOne(ctx context.Context, key K, load loader[K, V]) (value V, err error) {
	wants := []want[K, V]{{key: key}}
	c.read(ctx, wants, load)
	if err := wants[0].err; err != nil {
		return value, err
	}
	return c.result(&wants[0].answer.Value)
}

// read is the path of every read that is not a plain hit. It closes each want.
func (c *Cache[K, V]) read(ctx context.Context, wants []want[K, V], load loader[K, V]) {
	r := c.begin(ctx, wants)
	r.refuseOwnKeys(wants)
	r.fromMemory(wants)
	r.fromFilter(wants)
	if r.claimsFirst(wants, load) {
		r.fromClaim(wants, load)
	} else {
		r.fromRedis(wants)
		r.refreshDue(wants, load)
		r.fromOrigin(wants, load)
	}
	r.count(wants, load.warming)
}

// peek is read without the origin. An unseen one is nobody's read.
func (c *Cache[K, V]) peek(ctx context.Context, key K, unseen bool) (*item[V], error) {
	wants := []want[K, V]{{key: key}}
	r := c.begin(ctx, wants)
	r.fromMemory(wants)
	r.fromFilter(wants)
	r.fromRedis(wants)
	r.count(wants, unseen)

	w := &wants[0]
	if errors.Is(w.noRedis, errUndelivered) {
		_, w.noRedis = c.store.ShardFor(w.name)
	}
	switch {
	case w.answer != nil:
		return &w.answer.Value, nil
	case w.err == nil && w.noRedis != nil:
		return nil, c.errorf("peeking: %w", cmp.Or(ctx.Err(), w.noRedis))
	}
	return nil, w.err
}

// count adds the read's hits to the Stats, unless it is nobody's.
func (r *read[K, V]) count(wants []want[K, V], unseen bool) {
	if unseen {
		return
	}
	var by [inFilter + 1]uint64
	for i := range wants {
		w := &wants[i]
		if by[w.tier]++; w.answer != nil && r.counters.sampled(rand.Uint64()) {
			r.sample(r.ctx, w.key)
		}
	}
	if by[inMemory] > 0 {
		r.counters.localHits.Add(by[inMemory])
	}
	if by[inRedis] > 0 {
		r.counters.redisHits.Add(by[inRedis])
	}
	if by[inFilter] > 0 {
		r.counters.filtered.Add(by[inFilter])
	}
}

func (c *Cache[K, V]) begin(ctx context.Context, wants []want[K, V]) read[K, V] {
	r := read[K, V]{Cache: c, ctx: ctx, start: clock.Now(), nested: loadingOf(ctx)}
	r.link = c.stream.AwaitLink(ctx, r.start)
	r.stamp = l1.Now()
	closed := c.client.tasks.Stopped()
	for i := range wants {
		if w := &wants[i]; closed {
			w.err = ErrClosed
		} else {
			w.name, w.err = c.validName(w.key)
		}
	}
	return r
}

// coherent reports whether the read may use what this process learned earlier.
func (r *read[K, V]) coherent() bool {
	return r.link == invalidate.Trusted || r.link == invalidate.Offline && !r.cfg.Strict
}

func (r *read[K, V]) fromMemory(wants []want[K, V]) {
	for i := range wants {
		w := &wants[i]
		if !w.open() {
			continue
		}
		if !r.coherent() {
			w.noRedis = errNoLink // its records may be behind marks that we have not heard of
			continue
		}
		e := r.lookup(w.key)
		if e != nil && r.start < e.Value.localUntil && !e.Suspect() {
			w.answer, w.tier = e, inMemory
		} else {
			w.spare = e
		}
	}
}

func (r *read[K, V]) fromRedis(wants []want[K, V]) {
	var one [1]l2.Op
	ops := one[:0]
	size := int(r.storedSize.Load())
	for i := range wants {
		w := &wants[i]
		if !w.open() || w.noRedis != nil {
			continue
		}
		if r.stream.Undelivered(r.cfg.Name, w.name) {
			w.noRedis = errUndelivered
			r.makeDo(w)
			continue
		}
		ops = append(slices.Grow(ops, len(wants)-i), l2.Get(w.name, size))
	}
	if len(ops) == 0 {
		return
	}
	r.askRedis(r.ctx, ops)

	now, hit := clock.Now(), false
	for i := range wants {
		w := &wants[i]
		if !w.open() || w.noRedis != nil {
			continue
		}
		reply := &ops[0].Reply
		ops = ops[1:]
		if w.noRedis = reply.Err; w.noRedis != nil {
			r.makeDo(w)
		} else if r.adopt(w, reply.Stored, now) {
			hit = true
		}
	}
	if hit {
		r.forecast.noteHit()
	}
}

// askRedis runs a read's ops, and tells the hooks.
func (c *Cache[K, V]) askRedis(ctx context.Context, ops []l2.Op) {
	_, end := c.client.hooks.start(ctx, Operation{OpRedisRead, c.cfg.Name, len(ops)})
	c.store.Run(ctx, ops)
	end(ops[max(slices.IndexFunc(ops, func(op l2.Op) bool { return op.Err != nil }), 0)].Err)
}

// adopt takes in what Redis holds for w, and reports whether that answers it.
func (r *read[K, V]) adopt(w *want[K, V], stored string, now clock.Instant) bool {
	env := l2.Parse(w.name, stored)
	w.seen = env.Sighting
	e := r.fromRecord(w.name, &env.Record, w.spare, now)
	if e == nil {
		if w.spare != nil && w.spare.Suspect() { // it may be gone because it was invalidated
			w.spare = nil
		}
		return false
	}
	r.noteSize(len(stored))
	r.remember(e, w.key, w.name, r.stamp)
	if now >= e.Value.expires {
		w.spare = e
		return false
	}
	w.answer, w.tier = e, inRedis
	return true
}

// makeDo answers from memory, if it can, a want that Redis cannot help with.
func (r *read[K, V]) makeDo(w *want[K, V]) {
	if w.spare == nil {
		return
	}
	outage := errors.Is(w.noRedis, l2.ErrDown) || r.link == invalidate.Offline
	switch {
	case w.spare.Suspect() && (!outage || r.cfg.Strict):
		w.spare = nil
	case r.start < w.spare.Value.expires && !r.cfg.Strict:
		w.answer, w.tier = w.spare, inMemory
	}
}

// noteSize follows the size of envelopes, so that a batch of reads can be capped in bytes.
func (c *Cache[K, V]) noteSize(size int) {
	if typical := c.storedSize.Load(); int64(size) > 2*typical || int64(size) < typical/2 {
		c.storedSize.Store(typical + (int64(size)-typical)/8)
	}
}
