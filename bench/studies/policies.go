package studies

import (
	"container/list"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"

	"github.com/tiercache/tiercache/l1"
)

// A policy reads key from a cache, and stores it after a miss.
type policy func(key string) (hit bool)

func newLRU(entries int) policy {
	order, index := list.New(), make(map[string]*list.Element)
	return func(key string) bool {
		if e, ok := index[key]; ok {
			order.MoveToFront(e)
			return true
		}
		if index[key] = order.PushFront(key); order.Len() > entries {
			delete(index, order.Remove(order.Back()).(string))
		}
		return false
	}
}

func newOtter(l *lab, entries int) policy {
	cache, err := otter.New(&otter.Options[string, struct{}]{
		MaximumSize: entries,
		Executor:    func(maintain func()) { maintain() },
	})
	l.must(err)
	l.Cleanup(func() { cache.StopAllGoroutines() })
	return func(key string) bool {
		_, hit := cache.GetIfPresent(key)
		if !hit {
			cache.Set(key, struct{}{})
		}
		return hit
	}
}

func newRistretto(l *lab, entries int) policy {
	cache, err := ristretto.NewCache(&ristretto.Config[string, struct{}]{
		MaxCost:            int64(entries),
		NumCounters:        10 * int64(entries),
		BufferItems:        64,
		IgnoreInternalCost: true,
	})
	l.must(err)
	l.Cleanup(cache.Close)
	return func(key string) bool {
		_, hit := cache.Get(key)
		if !hit {
			cache.Set(key, struct{}{}, 1)
			cache.Wait()
		}
		return hit
	}
}

// A localTier is the library's table, with entries of equal cost.
type localTier struct {
	*l1.Table[string, struct{}]
	held []int // the number of entries after each miss
}

func newLocalTier(l *lab, budget int64) *localTier {
	table := l1.New[string, struct{}](budget)
	l.Cleanup(table.Close)
	return &localTier{Table: table}
}

func (t *localTier) read(key string) (hit bool) {
	const valueBytes = 250 // the table sizes its sketch for realistic entries
	if t.Get(key) != nil {
		return true
	}
	t.Put(new(l1.Entry[string, struct{}]), key, key, l1.Now(), valueBytes)
	entries, _ := t.Size()
	t.held = append(t.held, entries)
	return false
}

// usuallyHeld is the mean number of entries once the table has had time to fill.
func (t *localTier) usuallyHeld() int {
	late, sum := t.held[len(t.held)/2:], 0
	for _, entries := range late {
		sum += entries
	}
	return sum / len(late)
}

// budgetFor returns the budget at which the table usually holds that many
// entries of the trace. It takes a rehearsal, since the bound is approximate.
func budgetFor(l *lab, entries int, trace []string) int64 {
	probe := newLocalTier(l, 1<<20)
	probe.read("")
	_, cost := probe.Size()

	budget := cost * int64(entries)
	rehearsal := newLocalTier(l, budget)
	for _, key := range trace {
		rehearsal.read(key)
	}
	return budget * int64(entries) / int64(max(rehearsal.usuallyHeld(), 1))
}
