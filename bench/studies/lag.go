package studies

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

func invalidationLag(l *lab) {
	const rounds = 3000
	var version atomic.Int64
	cfg := config(func(int) int64 { return version.Load() })
	addr := redistest.Start(l).Addr()
	writer, reader := newNode(l, addr, cfg), newNode(l, addr, cfg)

	var lags latencies
	for range rounds {
		old := reader.get(0)
		l.sleep(time.Millisecond) // for everything to go idle
		version.Add(1)
		start := time.Now()
		writer.invalidate(0)
		gone := l.await("an invalidation", func() bool { return reader.get(0) != old })
		lags = append(lags, gone.Sub(start))
	}
	l.table("Invalidation lag",
		"From the call of Invalidate until another client's Get no longer returns the old value. "+
			"The reader starts looking when Invalidate returns, so these are upper bounds.",
		"Rounds", "p50", "p99")
	l.row(rounds, lags.percentile(50), lags.percentile(99))
}

func stampedeLag(l *lab) {
	l.table("The end of a stampede", "From the loader's return until the last waiter's.",
		"Clients x goroutines", "Rounds", "p50", "p99", "Loads")
	l.scope(func(l *lab) { stampede(l, 8, 50) })
	l.scope(func(l *lab) { stampede(l, 3, 10) })
}

func stampede(l *lab, clients, goroutines int) {
	const rounds, loadTime = 200, 15 * time.Millisecond // long enough for all to be waiting
	var loads atomic.Int64
	var loadedAt atomic.Pointer[time.Time]
	cfg := config(func(id int) record {
		loads.Add(1)
		time.Sleep(loadTime)
		loadedAt.Store(new(time.Now()))
		return newRecord(id)
	})
	addr := redistest.Start(l).Addr()
	nodes := make([]node[record], clients)
	for i := range nodes {
		nodes[i] = newNode(l, addr, cfg)
	}

	var lags latencies
	returned := make([]time.Time, clients*goroutines)
	for id := range rounds {
		l.together(len(returned), func(i int) {
			nodes[i%clients].get(id)
			returned[i] = time.Now()
		})
		lags = append(lags, slices.MaxFunc(returned, time.Time.Compare).Sub(*loadedAt.Load()))
	}
	l.row(fmt.Sprintf("%d x %d", clients, goroutines), rounds, lags.percentile(50), lags.percentile(99), int(loads.Load()))
}
