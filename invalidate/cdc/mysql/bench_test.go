package mysql_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/mysqltest"
	"github.com/tiercache/tiercache/internal/redistest"
)

// BenchmarkFollow times a follower as another client's L1 sees it. Both are in
// this process, so the heap includes that client's.
func BenchmarkFollow(b *testing.B) {
	const rows = 500_000
	db, cacheServer := open(b, mysqltest.Start(b)), redistest.Start(b)
	db.exec(b, fmt.Sprintf(`CREATE TABLE items (id INT PRIMARY KEY, n INT, name VARCHAR(40));
		INSERT INTO items SELECT seq, 0, CONCAT('the name of item ', seq) FROM seq_1_to_%d`, rows))
	cache := newCache(b, db, cacheServer.Addr())

	ctx, stop := context.WithCancel(b.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		if err := runFollower(ctx, db.url, cacheServer.Addr(), slog.New(slog.DiscardHandler)); ctx.Err() == nil {
			b.Error(err)
		}
	})
	await(b, "the first checkpoint", func() bool { return cacheServer.Client().Exists(ctx, checkpointKey).Val() == 1 })

	// update returns the time from sending COMMIT until the last row's old value has left L1.
	update := func(b *testing.B, first int, poll func()) time.Duration {
		old, err := cache.Get(ctx, rows)
		check(b, err)
		tx, err := db.Begin()
		check(b, err)
		_, err = tx.Exec("UPDATE items SET n = n + 1 WHERE id >= ? ORDER BY id", first)
		check(b, err)
		began := time.Now()
		check(b, tx.Commit())
		for ; time.Since(began) < patience; poll() {
			if n, ok, err := cache.Peek(ctx, rows); err == nil && (!ok || n != old) {
				return time.Since(began)
			}
		}
		b.Fatal("the key was not evicted")
		return 0
	}

	b.Run("commit", func(b *testing.B) {
		var lags []time.Duration
		for b.Loop() {
			lags = append(lags, update(b, rows, func() { time.Sleep(50 * time.Microsecond) }))
		}
		slices.Sort(lags)
		b.ReportMetric(lags[len(lags)/2].Seconds()*1e3, "p50-ms")
		b.ReportMetric(lags[len(lags)*99/100].Seconds()*1e3, "p99-ms")
	})

	b.Run("bulk", func(b *testing.B) {
		var (
			spent time.Duration
			peak  uint64
			heap  = []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		)
		runtime.GC()
		for b.Loop() {
			spent += update(b, 1, func() {
				metrics.Read(heap)
				peak = max(peak, heap[0].Value.Uint64())
				time.Sleep(2 * time.Millisecond)
			})
		}
		b.ReportMetric(float64(b.N*rows)/spent.Seconds(), "rows/s")
		b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
	})
}
