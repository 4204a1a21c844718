package studies

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

func bystanders(l *lab) {
	l.table("Bystanders of invalidation",
		"A node's local hit ratio over the same Zipf reads, while another invalidates other keys of the cache.",
		"Invalidations a second", "Achieved", "While memory fills", "Once it is warm")
	for _, rate := range []int{0, 5000} {
		l.scope(func(l *lab) { standBy(l, rate) })
	}
}

func standBy(l *lab, rate int) {
	const keys, reads, warmFor = 10_000, 100_000, 2 * time.Second
	addr := redistest.Start(l).Addr()
	writer, reader := newNode(l, addr, config(newRecord)), newNode(l, addr, config(newRecord))
	writer.fill(keys)
	ids := zipfIDs(reads, keys)

	// hitRatio reads all the ids, again and again until d has passed.
	hitRatio := func(d time.Duration) share {
		before, total := reader.Stats().LocalHits, 0
		for start := time.Now(); total == 0 || time.Since(start) < d; total += reads {
			for _, id := range ids {
				reader.get(id)
			}
		}
		return share(reader.Stats().LocalHits-before) / share(total)
	}

	start, sent := time.Now(), keepInvalidating(l, writer, keys, rate)
	filling, warm := hitRatio(0), hitRatio(warmFor)
	l.row(rate, int(float64(sent.Load())/time.Since(start).Seconds()), filling, warm)
}

// keepInvalidating invalidates the ids above first, one a call, until cleanup.
// It returns their running count.
func keepInvalidating(l *lab, writer node[record], first, rate int) *atomic.Int64 {
	const ratePerSender = 250 // leaves each call time for its round trip
	var sent atomic.Int64
	var stopped atomic.Bool
	var senders sync.WaitGroup
	for range rate / ratePerSender {
		senders.Go(func() {
			for range l.pace(ratePerSender) {
				if stopped.Load() {
					return
				}
				writer.invalidate(first + int(sent.Add(1)))
			}
		})
	}
	l.Cleanup(func() {
		stopped.Store(true)
		senders.Wait()
	})
	return &sent
}
