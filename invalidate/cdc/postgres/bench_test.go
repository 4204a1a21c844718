package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/invalidate/cdc"
)

// BenchmarkCommitToEviction times from sending a one-row UPDATE, so including its
// commit, until a client in this process has lost the value. The follower is
// another process.
func BenchmarkCommitToEviction(b *testing.B) {
	db, rds := newDatabase(b, pgtest.Start(b)), redistest.Start(b)
	db.exec("INSERT INTO items VALUES (1, 0)")
	db.startFollower(rds.Addr())
	db.awaitStreaming()
	conn := db.connect()
	defer conn.Close(b.Context())
	cache := newCache(b, rds.Addr(), func(context.Context, []int64) (map[int64]int, error) { return map[int64]int{1: 0}, nil })
	inMemory := func() bool {
		hits := cache.Stats().LocalHits
		_, err := cache.Get(b.Context(), 1)
		must(b, err)
		return cache.Stats().LocalHits > hits
	}

	var lags []time.Duration
	for b.Loop() {
		for !inMemory() {
			runtime.Gosched()
		}
		start := time.Now()
		_, err := conn.Exec(b.Context(), "UPDATE items SET n = n + 1")
		must(b, err)
		for inMemory() { // The miss that ends this is timed too.
			if time.Since(start) > patience {
				b.Fatal("the value was not evicted")
			}
			time.Sleep(50 * time.Microsecond)
		}
		lags = append(lags, time.Since(start))
	}
	slices.Sort(lags)
	b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(lags[len(lags)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkBulkUpdate times from the commit of one UPDATE of every row until
// Redis has acknowledged the last. The heap is this process's, which is the follower.
func BenchmarkBulkUpdate(b *testing.B) {
	for _, rows := range []int64{100_000, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			db, rds := newDatabase(b, pgtest.Start(b)), redistest.Start(b)
			db.exec(fmt.Sprintf("INSERT INTO items SELECT generate_series(1, %d), 0", rows))
			client, sink, err := newSink(rds.Addr(), slog.New(slog.DiscardHandler))
			must(b, err)
			b.Cleanup(func() { client.Close() })
			counter := &countingSink{Sink: sink}
			db.run(counter)
			db.awaitStreaming()

			heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
			var peak uint64
			for b.Loop() {
				b.StopTimer()
				target := counter.delivered.Load() + rows
				db.exec("UPDATE items SET n = n + 1")
				b.StartTimer()
				for counter.delivered.Load() < target {
					metrics.Read(heap)
					peak = max(peak, heap[0].Value.Uint64())
					time.Sleep(2 * time.Millisecond)
				}
			}
			b.ReportMetric(float64(rows)*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

type countingSink struct {
	cdc.Sink
	delivered atomic.Int64
}

func (s *countingSink) Deliver(ctx context.Context, changes []cdc.Change) error {
	err := s.Sink.Deliver(ctx, changes)
	if err == nil {
		s.delivered.Add(int64(len(changes)))
	}
	return err
}
