package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// crowd shares the visits 0 to n-1, in order, among some concurrent shoppers,
// and sums what they saw.
func crowd(ctx context.Context, shoppers, n int, visit func(i int) tally) (sum tally) {
	var (
		wg   sync.WaitGroup
		next atomic.Int64
		seen = make([]tally, shoppers)
	)
	for s := range seen {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				seen[s].add(visit(i))
			}
		})
	}
	wg.Wait()
	for _, t := range seen {
		sum.add(t)
	}
	return sum
}

// rush starts n visits at once. The channel yields their sum when all have ended.
func rush(ctx context.Context, n int, visit func(i int) tally) <-chan tally {
	done := make(chan tally, 1)
	go func() { done <- crowd(ctx, n, n, visit) }()
	return done
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func until(ctx context.Context, done func() bool) {
	for ctx.Err() == nil && !done() {
		sleep(ctx, 5*time.Millisecond)
	}
}
