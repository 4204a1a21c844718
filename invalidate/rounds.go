package invalidate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/tasks"
)

// ErrClosed reports a wait that Close cut short.
var ErrClosed = errors.New("tiercache: client is closed")

// rounds repeats a job, and lets any number of callers wait for the same run.
type rounds struct {
	wanted  chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	current *round // under way, or else the same as next
	next    *round // not begun
}

type round struct {
	done chan struct{}
	err  error
}

func newRound() *round { return &round{done: make(chan struct{})} }

func newRounds() *rounds {
	first := newRound()
	return &rounds{wanted: make(chan struct{}, 1), stopped: make(chan struct{}), current: first, next: first}
}

// run does the job when asked, and at least once in each interval. After a
// failure it tries again, but not before the pause that the job returned.
func (r *rounds) run(group *tasks.Group, interval time.Duration, job func(context.Context) (time.Duration, error)) {
	defer close(r.stopped)
	for {
		select {
		case <-r.wanted:
		case <-time.After(interval):
		case <-group.Context().Done():
			return
		}
		r.mu.Lock()
		this := r.next
		r.next = newRound()
		r.mu.Unlock()

		pause, err := job(group.Context())

		r.mu.Lock()
		r.current = r.next
		r.mu.Unlock()
		this.err = err
		close(this.done)
		if err != nil && group.Sleep(pause) {
			r.request()
		}
	}
}

func (r *rounds) request() { tasks.Signal(r.wanted) }

// await returns the outcome of a run that begins after the call.
func (r *rounds) await(ctx context.Context) error {
	r.mu.Lock()
	next := r.next
	r.mu.Unlock()
	return r.wait(ctx, next)
}

// awaitAny waits for the end of a run, even one already under way.
func (r *rounds) awaitAny(ctx context.Context) {
	r.mu.Lock()
	current := r.current
	r.mu.Unlock()
	_ = r.wait(ctx, current) // the caller looks at what the run left
}

// awaitSuccess waits for a run that begins after the call and succeeds.
func (r *rounds) awaitSuccess(ctx context.Context) error {
	var failure error
	for {
		switch err := r.await(ctx); {
		case err == nil, errors.Is(err, ErrClosed):
			return err
		case ctx.Err() == nil:
			failure = err
		case failure == nil:
			return ctx.Err()
		default:
			return fmt.Errorf("%w, after: %w", ctx.Err(), failure)
		}
	}
}

func (r *rounds) wait(ctx context.Context, round *round) error {
	r.request()
	select {
	case <-round.done:
		return round.err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.stopped:
		return ErrClosed
	}
}
