package studies

import (
	"runtime"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// growth returns the live heap and the goroutines that f leaves behind.
func growth(l *lab, f func()) (heap byteSize, goroutines int) {
	measure := func() (byteSize, int) {
		l.sleep(200 * time.Millisecond) // for background work to end
		runtime.GC()
		runtime.GC() // a sync.Pool survives one collection
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return byteSize(stats.HeapAlloc), runtime.NumGoroutine()
	}
	heapBefore, goroutinesBefore := measure()
	f()
	heap, goroutines = measure()
	return heap - heapBefore, goroutines - goroutinesBefore
}

func entryMemory(l *lab) {
	l.table("Heap per entry", "With short string keys, which are included, as is the value.",
		"Value", "Entries", "Measured", "Charged to LocalBytes")
	l.scope(func(l *lab) { weighEntries(l, "250-byte struct", newRecord) })
	l.scope(func(l *lab) { weighEntries(l, "int", newInt) })
}

func weighEntries[V any](l *lab, name string, build func(int) V) {
	n := newNode(l, redistest.Start(l).Addr(), config(build))
	heap, _ := growth(l, func() { n.fill(50_000) })
	stats := n.Stats()
	entries := byteSize(stats.LocalEntries)
	l.row(name, stats.LocalEntries, heap/entries, byteSize(stats.LocalBytes)/entries)
}

func fixedMemory(l *lab) {
	const copies = 20
	l.table("Fixed costs", "With default settings and no entries.", "Each", "Heap", "Goroutines")
	weigh := func(name string, build func(i int)) {
		heap, goroutines := growth(l, func() {
			for i := range copies {
				build(i)
			}
		})
		l.row(name, heap/copies, float64(goroutines)/copies)
	}
	addr := redistest.Start(l).Addr()
	clients := make([]*tiered.Client, copies)
	weigh("client, with its go-redis client", func(i int) { clients[i] = newClient(l, addr) })
	weigh("cache", func(i int) { nodeOn(l, clients[i], config(newRecord)) })
}
