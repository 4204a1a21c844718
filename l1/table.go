// Package l1 is the tier inside the process: a table of decoded values, bounded
// in bytes, whose lookups take no lock. It knows nothing of Redis or of time.
//
// An index alone decides what a lookup finds, so that a fill or an invalidation
// is visible at once. Ristretto, whose writes are asynchronous, decides which
// entries keep their place after passing through a window of recent ones.
//
// Programs use package tiered; this package's API may change.
package l1

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// stripes is the number of Marks that the names share. Sharing one costs a
	// read in flight its place in the table, and costs stored entries nothing.
	stripes = 4096
	// bookkeeping is the heap that the two indexes and Ristretto spend on an entry.
	bookkeeping = 160
)

// An Entry is a value in a Table. Value must not change once the entry is Put.
type Entry[K comparable, T any] struct {
	// What a hit reads comes first, to share a cache line.
	key     K
	hash    uint32        // of key
	hits    atomic.Uint32 // since the eviction policy last looked
	stamp   Stamp
	chain   atomic.Pointer[Entry[K, T]]
	suspect atomic.Bool
	place   place // guarded by Table.mu, as are the last three
	Value   T

	name       uint64 // hashed
	cost       int64
	leftAt     int64 // see balance.passed
	prev, next *Entry[K, T]
}

// Stamp returns the stamp that the entry was Put with.
func (e *Entry[K, T]) Stamp() Stamp { return e.stamp }

// Cost returns the heap that the entry is charged.
func (e *Entry[K, T]) Cost() int64 { return e.cost }

// Suspect reports whether the entry may have missed an invalidation.
func (e *Entry[K, T]) Suspect() bool { return e.suspect.Load() }

// A Table maps keys to entries. Each key also has a name, its text form, by
// which it is invalidated. A Table is safe for concurrent use.
type Table[K comparable, T any] struct {
	index   index[K, T]
	cleared Mark
	seed    maphash.Seed
	budget  int64

	doubted Mark
	dropped [stripes]Mark

	mu      sync.Mutex
	byName  map[uint64]*Entry[K, T]
	bytes   int64
	closed  bool
	window  window[K, T]
	balance balance
	keeper  *keeper[K, T]
}

// New returns a Table whose entries take about budget bytes of heap at most.
func New[K comparable, T any](budget int64) *Table[K, T] {
	t := &Table[K, T]{
		seed:   maphash.MakeSeed(),
		byName: make(map[uint64]*Entry[K, T]),
		budget: budget,
		window: window[K, T]{budget: budget * firstWindow / 100},
	}
	t.index.init()
	t.keeper = &keeper[K, T]{budget: budget - t.window.budget, evicted: t.evicted}
	return t
}

// Get returns the entry for key, or nil.
func (t *Table[K, T]) Get(key K) *Entry[K, T] {
	e, sure := t.index.find(key)
	if !sure {
		t.mu.Lock()
		e, _ = t.index.find(key)
		t.mu.Unlock()
	}
	if e == nil || t.cleared.Since(e.stamp) {
		return nil
	}
	// Saturating keeps a hot entry's cache line shared among the cores.
	if hits := e.hits.Load(); hits < maxHits {
		e.hits.Store(hits + 1)
	}
	return e
}

// Inspect returns the entry of that name, or nil, without counting a hit. It
// also reports whether Clear has voided it.
func (t *Table[K, T]) Inspect(name string) (e *Entry[K, T], cleared bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e = t.byName[maphash.String(t.seed, name)]
	return e, e != nil && t.cleared.Since(e.stamp)
}

// Unchanged reports whether what was learned about name after taking s is
// still good. It may report false for a name that did not change.
func (t *Table[K, T]) Unchanged(name string, s Stamp) bool {
	return t.unchanged(maphash.String(t.seed, name), s)
}

func (t *Table[K, T]) unchanged(name uint64, s Stamp) bool {
	return !t.dropped[name%stripes].Since(s) && !t.cleared.Since(s) && !t.doubted.Since(s)
}

// Put stores the new entry e, learned after taking s, if it fits. If its name has
// been invalidated since, it only reports false. heap is the memory that e's key
// and value point to.
func (t *Table[K, T]) Put(e *Entry[K, T], key K, name string, s Stamp, heap int64) (current bool) {
	e.key, e.hash, e.name, e.stamp = key, t.index.hash(key), maphash.String(t.seed, name), s
	e.cost = int64(unsafe.Sizeof(*e)) + bookkeeping + heap

	t.mu.Lock()
	// Checked under the lock: otherwise a Drop between the check and the store
	// would find nothing to remove, and e would outlive it.
	if t.closed || !t.unchanged(e.name, s) {
		t.mu.Unlock()
		return false
	}
	old, fits := t.byName[e.name], e.cost <= t.budget/2
	oldKept := false
	if old != nil {
		e.hits.Store(max(old.hits.Load(), 1))
		oldKept = t.unlinkLocked(old)
	}
	if fits {
		t.rebalanceLocked(e)
		t.keeper.count(e, 1)
		t.byName[e.name] = e
		t.bytes += e.cost
		t.window.push(e)
		t.index.put(old, e)
	} else {
		t.index.put(old, nil)
	}
	var few [4]*Entry[K, T]
	leaving := t.trimWindowLocked(few[:0])
	t.mu.Unlock()

	if oldKept {
		t.keeper.forget(old)
	}
	for _, e := range leaving {
		t.keeper.offer(e)
	}
	return true
}

// Drop removes the entry of that name, if one is held, and voids the reads of it under way.
func (t *Table[K, T]) Drop(name string) (held bool) {
	hash := maphash.String(t.seed, name)
	t.mu.Lock()
	t.dropped[hash%stripes].Touch()
	e := t.byName[hash]
	wasKept := e != nil && t.removeLocked(e)
	t.mu.Unlock()
	if wasKept {
		t.keeper.forget(e)
	}
	return e != nil
}

// Clear is Drop for every name, in constant time.
func (t *Table[K, T]) Clear() { t.cleared.Touch() }

// Doubt makes the entry of that name suspect, and voids the reads of it under way.
func (t *Table[K, T]) Doubt(name string) {
	hash := maphash.String(t.seed, name)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropped[hash%stripes].Touch()
	if e := t.byName[hash]; e != nil {
		e.suspect.Store(true)
	}
}

// DoubtFunc makes suspect the entries for which f returns true, and voids all
// reads under way.
func (t *Table[K, T]) DoubtFunc(f func(*T) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doubted.Touch()
	for _, e := range t.byName {
		if f(&e.Value) {
			e.suspect.Store(true)
		}
	}
}

// Size returns the number of entries and the heap they take.
func (t *Table[K, T]) Size() (entries int, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byName), t.bytes
}

// Close frees the entries and ends Ristretto's goroutines.
func (t *Table[K, T]) Close() {
	t.mu.Lock()
	t.closed = true
	for _, e := range t.byName {
		t.removeLocked(e)
	}
	t.mu.Unlock()
	t.keeper.close()
}

func (t *Table[K, T]) removeLocked(e *Entry[K, T]) (wasKept bool) {
	t.index.put(e, nil)
	return t.unlinkLocked(e)
}

// unlinkLocked takes e out of everything but the index and Ristretto.
func (t *Table[K, T]) unlinkLocked(e *Entry[K, T]) (wasKept bool) {
	delete(t.byName, e.name)
	t.bytes -= e.cost
	if wasKept = e.place == kept; !wasKept {
		t.window.remove(e)
	}
	e.place = nowhere
	return wasKept
}
