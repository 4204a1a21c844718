package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/examples/shop/service"
)

var errDatabaseDown = errors.New("the database is down")

// An origin is the database as the replicas see it. It counts their queries,
// and can delay, stall or fail them.
type origin struct {
	service.Catalog
	latency time.Duration
	down    atomic.Bool
	stalled atomic.Pointer[stall]

	mu      sync.Mutex
	running int
	load    load
}

// A load is what the database was asked for in some period.
type load struct {
	queries int
	peak    int // the most that ran at once
}

// A stall holds back queries that have already read their rows.
type stall struct {
	caught   chan struct{} // yields once for each query held
	released chan struct{}
}

func (o *origin) Product(ctx context.Context, id int64) (service.Product, error) {
	o.enter()
	defer o.leave()
	if o.down.Load() {
		return service.Product{}, errDatabaseDown
	}
	product, err := o.Catalog.Product(ctx, id)
	if s := o.stalled.Load(); s != nil {
		s.hold()
	}
	time.Sleep(o.latency)
	return product, err
}

func (o *origin) enter() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running++
	o.load = load{o.load.queries + 1, max(o.load.peak, o.running)}
}

func (o *origin) leave() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running--
}

// takeLoad returns the load since the last call.
func (o *origin) takeLoad() load {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.load
	o.load = load{}
	return taken
}

// stall holds every query from now on, until the stall is released.
func (o *origin) stall() *stall {
	s := &stall{caught: make(chan struct{}), released: make(chan struct{})}
	o.stalled.Store(s)
	return s
}

func (s *stall) hold() {
	select {
	case s.caught <- struct{}{}:
		<-s.released
	case <-s.released:
	}
}

// await returns once n queries are held, or ctx ends.
func (s *stall) await(ctx context.Context, n int) {
	for range n {
		select {
		case <-s.caught:
		case <-ctx.Done():
		}
	}
}

func (s *stall) release() { close(s.released) }
