package l1

// An entry starts in the window, a queue that favours what is recent. From its
// end the entry is offered to Ristretto, which favours what is frequent. A hit
// tells neither of them: it only counts on the entry, and the count is read
// when the entry is about to lose its place.

const (
	windowShare = 5 // the window has a fifth of the budget
	maxHits     = 3
)

type place uint8

const (
	nowhere place = iota
	inWindow
	kept
)

// trimWindowLocked appends to leaving the entries that the window has no room
// for. The caller must offer them to Ristretto.
func (t *Table[K, T]) trimWindowLocked(leaving []*Entry[K, T]) []*Entry[K, T] {
	for t.window.bytes > t.window.budget {
		e := t.window.oldest
		t.window.remove(e)
		e.place = kept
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
	}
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
