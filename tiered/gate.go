package tiered

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// slots is a semaphore: send to take one, receive to give it back.
type slots chan struct{}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// A gate protects a cache's origin from this process.
type gate struct {
	slots    slots
	queued   atomic.Int64
	waiting  atomic.Int64 // loaders that are waiting for another load
	maxQueue int64
	timeout  time.Duration
	limiter  *rate.Limiter // nil for no limit
	breaker  *breaker      // nil for none
}

func newGate[K comparable, V any](cfg Config[K, V], log *slog.Logger) *gate {
	g := &gate{slots: make(slots, cfg.MaxLoads), maxQueue: int64(cfg.MaxQueue), timeout: cfg.LoadTimeout}
	if cfg.LoadRate > 0 {
		g.limiter = rate.NewLimiter(rate.Limit(cfg.LoadRate), max(int(cfg.LoadRate/10), 1))
	}
	if cfg.Breaker != nil {
		g.breaker = newBreaker(*cfg.Breaker, cfg.Name, log)
	}
	return g
}

// try reports whether a load may start at once. If not, it may still have taken a slot.
func (g *gate) try() (slot slots, ready bool, err error) {
	switch {
	case g.breaker.open():
		return nil, false, ErrCircuitOpen
	case g.slots.tryTake():
		return g.slots, g.limiter == nil || g.limiter.Allow(), nil
	}
	return nil, false, nil
}

// await waits for the rest of a turn that try did not give: the rate limit and,
// unless it has one, a slot of the gate's or one that arrives on loans.
func (g *gate) await(ctx context.Context, slot slots, loans <-chan slots) (_ slots, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	if slot == nil {
		if slot, err = g.queue(ctx, loans); err != nil {
			return nil, err
		}
	}
	if g.limiter != nil && g.limiter.Wait(ctx) != nil {
		<-slot
		return nil, g.gaveUp(ctx)
	}
	return slot, nil
}

func (g *gate) queue(ctx context.Context, loans <-chan slots) (slots, error) {
	defer g.queued.Add(-1)
	// A load with a loan finishes one that is under way, so it is never refused.
	if g.queued.Add(1) > g.maxQueue && len(loans) == 0 {
		return nil, ErrOverloaded
	}
	var loan slots
	for {
		select {
		case g.slots <- struct{}{}:
			return g.slots, nil
		case loan <- struct{}{}:
			return loan, nil
		case loan = <-loans:
		case <-ctx.Done():
			return nil, g.gaveUp(ctx)
		}
	}
}

func (g *gate) gaveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ErrClosed
	}
	return fmt.Errorf("tiercache: no turn at the origin within the LoadTimeout of %v: %w", g.timeout, context.DeadlineExceeded)
}

// refusal counts a load that the gate turned away, and returns its callers' error.
func (c *Cache[K, V]) refusal(err error) error {
	if errors.Is(err, ErrClosed) {
		return err
	}
	c.counters.refused.Add(1)
	return fmt.Errorf("%w (cache %q)", err, c.cfg.Name)
}
