// Package counter counts events that every core causes at once.
package counter

import (
	"sync/atomic"
	"unsafe"
)

const stripeBits = 6

// A Striped counter spreads its additions over cache lines. The zero value is ready.
type Striped struct {
	stripes [1 << stripeBits]struct {
		n atomic.Uint64
		_ [56]byte
	}
}

// Add adds n, and returns the count of the stripe that it chose.
func (c *Striped) Add(n uint64) uint64 {
	// The address of a local tells goroutines apart for free; picking a stripe
	// through a sync.Pool would cost a third of a cache hit.
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local)) >> 11)
	return c.stripes[stack*0x9e3779b97f4a7c15>>(64-stripeBits)].n.Add(n)
}

// Load returns the sum.
func (c *Striped) Load() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}
