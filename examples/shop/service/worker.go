package service

import (
	"context"
	"sync"
	"time"
)

const (
	storeInterval = 100 * time.Millisecond
	sweepInterval = 5 * time.Second
	storeBatch    = 100
)

// Work stores queued orders, expires unpaid ones and reconciles the sales, until
// ctx ends. Any number of replicas may run it, and die at any point.
func (s *Shop) Work(ctx context.Context) {
	expire := func(ctx context.Context) error { return s.ExpireUnpaid(ctx, time.Now().Add(-s.payWithin)) }

	var jobs sync.WaitGroup
	jobs.Go(func() { s.repeat(ctx, "storing orders", storeInterval, s.StoreQueued) })
	jobs.Go(func() { s.repeat(ctx, "expiring orders", sweepInterval, expire) })
	jobs.Go(func() { s.repeat(ctx, "reconciling sales", sweepInterval, s.reconcileAll) })
	jobs.Wait()
}

// StoreQueued returns once every order queued before the call is in the database.
//
// An order leaves the queue only after its commit, so it is stored at least once.
// Its id is the primary key, so it is stored at most once.
func (s *Shop) StoreQueued(ctx context.Context) error {
	for {
		claims, receipts, err := s.till.queued(ctx, storeBatch)
		if err != nil || len(claims) == 0 {
			return err
		}
		if err := s.db.storeClaims(ctx, claims); err != nil {
			return err
		}
		if err := s.till.acknowledge(ctx, receipts); err != nil || len(claims) < storeBatch {
			return err
		}
	}
}

// repeat logs only the first of a run of failures.
func (s *Shop) repeat(ctx context.Context, name string, interval time.Duration, job func(context.Context) error) {
	failing := false
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		err := job(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Error("shop: a job is failing, and will be retried", "job", name, "error", err)
		}
		failing = err != nil
	}
}
