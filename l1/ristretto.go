package l1

import (
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
)

const (
	// bytesPerCounter gives Ristretto's frequency sketch, which forgets after as
	// many reads as it has counters, about twenty for each entry of 250 bytes.
	// It takes about a tenth on top of the budget.
	bytesPerCounter = 26
	maxCounters     = 1 << 26
	// queueShare bounds the entries waiting in Ristretto's queue, which are on
	// the heap but in nobody's budget, to a sixteenth of that budget.
	queueShare = 16
	// maxQueuedBytes keeps even the smallest entries from filling that queue.
	maxQueuedBytes = 2 << 20
)

// A keeper holds the entries that have left the window. Ristretto may call evicted
// from any of its writes, so none may be made with Table.mu held.
type keeper[K comparable, T any] struct {
	budget  int64
	evicted func(*Entry[K, T])
	queued  atomic.Int64 // bytes offered since the queue was last drained

	mu    sync.RWMutex                           // Ristretto panics if Close races a write
	cache *ristretto.Cache[uint64, *Entry[K, T]] // its methods do nothing while it is nil
}

// open starts Ristretto, whose sketch is too large to make for a table that
// never outgrows its window. Table.mu must be held.
func (k *keeper[K, T]) open() {
	if k.cache != nil {
		return
	}
	// It refuses only a size that is not positive, and a table that small holds nothing.
	k.cache, _ = ristretto.NewCache(&ristretto.Config[uint64, *Entry[K, T]]{
		MaxCost:            k.budget,
		NumCounters:        min(max(k.budget/bytesPerCounter, 1024), maxCounters),
		BufferItems:        64,
		IgnoreInternalCost: true,
		OnExit: func(e *Entry[K, T]) {
			if e != nil { // Del reports absent keys too
				k.evicted(e)
			}
		},
	})
}

// count tells Ristretto of reads of e. The Table must not be closed.
func (k *keeper[K, T]) count(e *Entry[K, T], reads uint32) {
	for range reads {
		k.cache.Get(e.name)
	}
}

// offer asks Ristretto to keep e.
func (k *keeper[K, T]) offer(e *Entry[K, T]) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if !k.cache.Set(e.name, e, e.cost) {
		k.evicted(e)
	}
	if k.queued.Add(e.cost) > min(k.budget/queueShare, maxQueuedBytes) {
		k.queued.Store(0)
		k.cache.Wait()
	}
}

func (k *keeper[K, T]) forget(e *Entry[K, T]) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	k.cache.Del(e.name)
}

func (k *keeper[K, T]) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.cache.Close()
}
