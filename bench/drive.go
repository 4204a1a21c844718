package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A runner does one goroutine's share of a workload.
type runner interface {
	// run does a burst of operations, going on from the last, and returns how
	// many. None means that it has run out.
	run() (ops int, err error)
}

// drive runs the callers together for d, or until one fails or runs out.
func drive(ctx context.Context, callers []runner, d time.Duration) (ops uint64, elapsed time.Duration, err error) {
	var (
		g     errgroup.Group
		total atomic.Uint64
		stop  atomic.Bool
		begin = make(chan struct{})
	)
	for _, c := range callers {
		g.Go(func() error {
			defer stop.Store(true)
			<-begin
			for done := 0; ; {
				n, err := c.run()
				if done += n; n == 0 || err != nil || stop.Load() {
					total.Add(uint64(done))
					return err
				}
			}
		})
	}

	limit, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	context.AfterFunc(limit, func() { stop.Store(true) })

	start := time.Now()
	close(begin)
	err = g.Wait()
	return total.Load(), time.Since(start), errors.Join(err, ctx.Err())
}
