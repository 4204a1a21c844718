package l1

import (
	"hash/maphash"
	"sync/atomic"
)

// An index finds entries by key, for one writer and any number of readers. It
// chains the entries themselves, which spares a hit the cache miss, and a fill
// the allocation, that a general concurrent map spends on a node of its own.
type index[K comparable, T any] struct {
	seed    maphash.Seed
	buckets atomic.Pointer[[]atomic.Pointer[Entry[K, T]]] // a power of two
	// While the buckets grow, a reader can be led astray; this is then odd.
	growths atomic.Uint32
	size    int
}

func (x *index[K, T]) init() {
	buckets := make([]atomic.Pointer[Entry[K, T]], 16)
	x.seed = maphash.MakeSeed()
	x.buckets.Store(&buckets)
}

func (x *index[K, T]) bucket(hash uint32) *atomic.Pointer[Entry[K, T]] {
	buckets := *x.buckets.Load()
	return &buckets[int(hash)&(len(buckets)-1)]
}

func (x *index[K, T]) hash(key K) uint32 { return uint32(maphash.Comparable(x.seed, key)) }

// find returns the entry for key. If it returns none, and not sure, ask again
// while holding off the writer.
func (x *index[K, T]) find(key K) (e *Entry[K, T], sure bool) {
	hash, growths := uint32(maphash.Comparable(x.seed, key)), x.growths.Load()
	for e = x.bucket(hash).Load(); e != nil; e = e.chain.Load() {
		if e.hash == hash && e.key == key {
			return e, true
		}
	}
	return nil, growths%2 == 0 && growths == x.growths.Load()
}

// link returns the pointer to e.
func (x *index[K, T]) link(e *Entry[K, T]) *atomic.Pointer[Entry[K, T]] {
	link := x.bucket(e.hash)
	for link.Load() != e {
		link = &link.Load().chain
	}
	return link
}

// put adds e, which may be nil, and removes old, which may be too.
func (x *index[K, T]) put(old, e *Entry[K, T]) {
	switch {
	case old != nil && e != nil && old.key == e.key: // in one step, so that no lookup falls between them
		e.chain.Store(old.chain.Load())
		x.link(old).Store(e)
		return
	case old != nil: // its own link stays, for a reader that is passing through it
		x.link(old).Store(old.chain.Load())
		x.size--
	}
	if e != nil {
		if x.size++; 2*x.size > len(*x.buckets.Load()) {
			x.grow()
		}
		x.push(e)
	}
}

func (x *index[K, T]) push(e *Entry[K, T]) {
	bucket := x.bucket(e.hash)
	e.chain.Store(bucket.Load())
	bucket.Store(e)
}

func (x *index[K, T]) grow() {
	x.growths.Add(1)
	defer x.growths.Add(1)
	old := *x.buckets.Load()
	buckets := make([]atomic.Pointer[Entry[K, T]], 2*len(old))
	x.buckets.Store(&buckets)
	for i := range old {
		for e := old[i].Load(); e != nil; {
			next := e.chain.Load()
			x.push(e)
			e = next
		}
	}
}
