package l1

import "sync/atomic"

// A Stamp is a point in the order of this process's invalidations. Take one
// before asking Redis or the origin: the answer is good for as long as nothing
// that concerns it has been invalidated since.
type Stamp uint64

var invalidations atomic.Uint64

// Now returns the current Stamp.
func Now() Stamp { return Stamp(invalidations.Load()) }

// A Mark remembers when something was last invalidated. The zero Mark never was.
type Mark struct{ at atomic.Uint64 }

// Touch outdates every Stamp taken so far.
func (m *Mark) Touch() {
	now := invalidations.Add(1)
	// Two Touches may store out of order; the later one must stay.
	for at := m.at.Load(); at < now && !m.at.CompareAndSwap(at, now); {
		at = m.at.Load()
	}
}

// Since reports whether m was touched after s was taken.
func (m *Mark) Since(s Stamp) bool { return m.at.Load() > uint64(s) }
