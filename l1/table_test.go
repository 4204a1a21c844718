package l1

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
)

type table struct{ *Table[int, int] }

func newTable(t *testing.T, budget int64) table {
	tab := New[int, int](budget)
	t.Cleanup(tab.Close)
	return table{tab}
}

func (t table) put(key, value int, s Stamp, heap int64) {
	t.Put(&Entry[int, int]{Value: value}, key, strconv.Itoa(key), s, heap)
}

func TestInvalidationVoidsAnEarlierStamp(t *testing.T) {
	for name, invalidate := range map[string]func(table){
		"Drop":      func(t table) { t.Drop("1") },
		"Clear":     func(t table) { t.Clear() },
		"Doubt":     func(t table) { t.Doubt("1") },
		"DoubtFunc": func(t table) { t.DoubtFunc(func(*int) bool { return true }) },
	} {
		tab, before := newTable(t, 1<<20), Now()
		tab.put(1, 1, before, 0)
		invalidate(tab)
		tab.put(1, 2, before, 0)
		if e := tab.Get(1); e != nil && (e.Value != 1 || !e.Suspect()) || tab.Unchanged("1", before) {
			t.Errorf("%s left %+v", name, e)
		}
		tab.put(1, 3, Now(), 0)
		if e := tab.Get(1); e == nil || e.Value != 3 || e.Suspect() {
			t.Errorf("after %s, a new entry reads %+v", name, e)
		}
	}
}

func TestScanSparesHotKeys(t *testing.T) {
	const hot = 200
	tab := newTable(t, 1<<20)
	misses := 0
	for round := range 200 {
		for key := range hot {
			if tab.Get(key) == nil {
				tab.put(key, key, Now(), 700)
				misses += min(round/20, 1) // after warming up
			}
		}
		for i := range 500 {
			tab.put(hot+round*500+i, 0, Now(), 700)
		}
	}
	if misses > 180*hot/20 {
		t.Fatalf("%d reads of hot keys missed", misses)
	}
}

// check verifies that the indexes, the window and the byte counts agree.
func (t table) check(tt *testing.T, budget int64) {
	t.keeper.cache.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	var all, inside int64
	for _, e := range t.byName {
		if indexed, _ := t.index.find(e.key); indexed != e || e.place == nowhere {
			tt.Fatalf("entry %d is out of place", e.key)
		}
		if kept, _ := t.keeper.cache.Get(e.name); e.place != inWindow && kept != e {
			tt.Fatalf("entry %d would never be evicted", e.key)
		}
		all += e.cost
	}
	for e := t.window.oldest; e != nil; e = e.next {
		inside += e.cost
	}
	if all != t.bytes || inside != t.window.bytes || len(t.byName) != t.index.size || all > budget*5/4 {
		tt.Fatalf("entries cost %d, %d of it in the window; the table counts %d and %d", all, inside, t.bytes, t.window.bytes)
	}
}

func TestRandomTrafficKeepsTheBooks(t *testing.T) {
	const budget = 256 << 10
	tab := newTable(t, budget)
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 30_000 {
				switch key := rng.IntN(1000); rng.IntN(10) {
				case 0:
					tab.Drop(strconv.Itoa(key))
				case 1, 2, 3:
					tab.put(key, key, Now(), rng.Int64N(2000))
				default:
					if e := tab.Get(key); e != nil && e.Value != key {
						t.Errorf("key %d gave %d", key, e.Value)
					}
				}
			}
		})
	}
	workers.Wait()
	tab.check(t, budget)
}

func TestLookupsSurviveGrowthAndReplacement(t *testing.T) {
	tab := newTable(t, 1<<30)
	tab.put(0, 0, Now(), 0)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for key := range 100_000 {
			tab.put(key, key, Now(), 0)
			tab.put(0, 0, Now(), 0)
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
			if tab.Get(0) == nil {
				t.Error("a lookup missed a key that was there all along")
				<-done
			}
		}
	}
}
