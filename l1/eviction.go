package l1

// An entry starts in the window, a queue that favours what is recent. From its
// end the entry is offered to Ristretto, which favours what is frequent. A hit
// tells neither of them: it only counts on the entry, and the count is read
// when the entry is about to lose its place.
//
// The split of the budget follows the traffic: when a key comes back soon after
// its entry was lost, the side that lost it grows.

const (
	maxHits = 15 // as many as Ristretto's sketch can count
	// maxTurns bounds the second chances given under the lock for one fill.
	maxTurns = 64

	// The window's share of the budget, in percent.
	firstWindow, minWindow, maxWindow = 20, 5, 80
	// "Soon" is before the same side has lost a tenth of the budget more.
	soonShare = 10
	// An entry lost before an eighth of the budget has followed it out of the
	// window was refused by Ristretto, rather than kept and evicted.
	refusedShare  = 8
	bytesPerGhost = 2048
)

type place uint8

const (
	nowhere place = iota
	inWindow
	kept
)

// A graveyard remembers the entries that one side has lately lost.
type graveyard struct {
	ghosts []ghost // a newer one overwrites an older
	lost   int64   // bytes, in all
}

type ghost struct {
	name uint64
	lost int64 // the graveyard's count when it came
}

func (g *graveyard) bury(name uint64, cost, budget int64) {
	if g.ghosts == nil { // many tables never fill
		g.ghosts = make([]ghost, budget/bytesPerGhost+1)
	}
	g.lost += cost
	g.ghosts[name%uint64(len(g.ghosts))] = ghost{name, g.lost}
}

// raise reports whether name was lost within the last bytes.
func (g *graveyard) raise(name uint64, bytes int64) bool {
	if g.ghosts == nil {
		return false
	}
	found := &g.ghosts[name%uint64(len(g.ghosts))]
	if found.name != name {
		return false
	}
	found.name = 0
	return g.lost-found.lost < bytes
}

// A balance moves the border between the window and Ristretto.
type balance struct {
	passed           int64 // bytes that have left the window
	refused, evicted graveyard
}

// trimWindowLocked appends to leaving the entries that the window has no room
// for. The caller must offer them to Ristretto.
func (t *Table[K, T]) trimWindowLocked(leaving []*Entry[K, T]) []*Entry[K, T] {
	// Ristretto is slow to give up room, so the window cannot count on all of its share.
	room := min(t.window.budget, t.budget+t.budget/queueShare-(t.bytes-t.window.bytes))
	for turns := maxTurns; t.window.bytes > max(room, t.budget*minWindow/100); turns-- {
		t.keeper.open()
		e := t.window.oldest
		t.window.remove(e)
		hits := e.hits.Swap(0)
		if t.keeper.count(e, hits); hits > 0 && turns > 0 {
			t.window.push(e)
			continue
		}
		e.place, e.leftAt = kept, t.balance.passed
		t.balance.passed += e.cost
		leaving = append(leaving, e)
	}
	return leaving
}

// evicted hears that Ristretto refused or let go of e.
func (t *Table[K, T]) evicted(e *Entry[K, T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case e.place != kept: // already dropped or replaced
	case e.hits.Load() > 0: // in use, which Ristretto could not know
		t.window.push(e)
	default:
		t.removeLocked(e)
		if t.balance.passed-e.leftAt > t.budget/refusedShare {
			t.balance.evicted.bury(e.name, e.cost, t.budget)
		} else {
			t.balance.refused.bury(e.name, e.cost, t.budget)
		}
	}
}

// rebalanceLocked learns from the return of a key.
func (t *Table[K, T]) rebalanceLocked(e *Entry[K, T]) {
	switch soon := t.budget / soonShare; {
	case t.balance.refused.raise(e.name, soon):
		t.window.budget = min(t.window.budget+e.cost, t.budget*maxWindow/100)
	case t.balance.evicted.raise(e.name, soon):
		t.window.budget = max(t.window.budget-e.cost, t.budget*minWindow/100)
	default:
		return
	}
	t.keeper.cache.UpdateMaxCost(t.budget - t.window.budget)
}

// A window is a queue of entries, linked through them.
type window[K comparable, T any] struct {
	oldest, newest *Entry[K, T]
	bytes, budget  int64
}

func (w *window[K, T]) push(e *Entry[K, T]) {
	e.place, e.prev = inWindow, w.newest
	if w.newest == nil {
		w.oldest = e
	} else {
		w.newest.next = e
	}
	w.newest = e
	w.bytes += e.cost
}

func (w *window[K, T]) remove(e *Entry[K, T]) {
	if e.prev == nil {
		w.oldest = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		w.newest = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
	w.bytes -= e.cost
}
