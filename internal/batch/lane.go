// Package batch merges concurrent requests into round trips without delaying
// any: what queues up during one trip leaves with the next.
package batch

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
)

// MaxQueued is how many full batches may wait in one Lane.
const MaxQueued = 2048

// heavy is the size from which searching a batch for an equal item costs less
// than sending the item twice.
const heavy = 8 << 10

// slowTrip is the round trip from which waiting for the batch ahead costs more
// than sending a smaller one beside it.
const slowTrip = 400 * time.Microsecond

// Errors of a Lane's own.
var (
	ErrTimeout = errors.New("no answer in time")
	ErrBacklog = errors.New("too many requests are waiting")
	ErrStopped = errors.New("stopped")
)

// Limits bound one batch. An item heavier than Bytes travels alone.
type Limits struct {
	Items   int
	Bytes   int
	Timeout time.Duration
	// Depth is how many batches may be under way when round trips are slow. With
	// one, or zero, they are sent in order.
	Depth int
}

// A Lane sends batches. Callers wait on their batch, never
// on the send, so their deadlines hold even if it ignores its context.
type Lane[In comparable, Out any] struct {
	send   func(context.Context, []In) ([]Out, error)
	limits Limits
	group  *tasks.Group

	mu      sync.Mutex
	queue   []*batch[In, Out] // not yet sent; only the last takes new items
	senders int               // sending, or about to
	waking  bool              // one of them has yet to take a batch
	fastest time.Duration     // of the recent round trips
	usual   int               // the size of the last batch
}

type batch[In comparable, Out any] struct {
	lane  *Lane[In, Out]
	in    []In
	bytes int
	left  atomic.Bool // it is no longer in the queue

	done chan struct{} // closed once out and err are set
	out  []Out
	err  error
}

// NewLane returns a Lane whose senders run in group. send returns one result
// for each item, in order.
func NewLane[In comparable, Out any](group *tasks.Group, limits Limits, send func(context.Context, []In) ([]Out, error)) *Lane[In, Out] {
	return &Lane[In, Out]{send: send, limits: limits, group: group}
}

// A Ticket stands for one item in a Lane.
type Ticket[In comparable, Out any] struct {
	batch *batch[In, Out]
	index int
}

// Add queues an item of the given size. It never joins a batch already sent,
// whose answer could predate the caller. The item is sure to leave only after
// Send or Wait, so that a caller's items can travel together.
func (l *Lane[In, Out]) Add(item In, bytes int) (Ticket[In, Out], error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	n := len(l.queue)
	if n > 0 && bytes >= heavy {
		if i := slices.Index(l.queue[n-1].in, item); i >= 0 {
			return Ticket[In, Out]{l.queue[n-1], i}, nil
		}
	}
	if n == 0 || len(l.queue[n-1].in) == l.limits.Items || l.queue[n-1].bytes+bytes > l.limits.Bytes {
		if n == MaxQueued {
			return Ticket[In, Out]{}, ErrBacklog
		}
		l.queue = append(l.queue, &batch[In, Out]{lane: l, in: make([]In, 0, l.usual), done: make(chan struct{})})
		n++
	}
	b := l.queue[n-1]
	b.in = append(b.in, item)
	b.bytes += bytes
	return Ticket[In, Out]{b, len(b.in) - 1}, nil
}

// Send sets the item's lane going, if it is idle.
func (t Ticket[In, Out]) Send() {
	if t.batch.left.Load() {
		return
	}
	l := t.batch.lane
	l.mu.Lock()
	wake := l.addSenderLocked()
	l.mu.Unlock()
	if wake {
		l.wake()
	}
}

// Wait sends the item and returns its result.
func (t Ticket[In, Out]) Wait(ctx context.Context) (out Out, err error) {
	t.Send()
	if ended := ctx.Done(); ended == nil {
		<-t.batch.done
	} else {
		select {
		case <-t.batch.done:
		case <-ended:
			return out, ctx.Err()
		}
	}
	if t.batch.err != nil {
		return out, t.batch.err
	}
	return t.batch.out[t.index], nil
}

// addSenderLocked reports whether the caller must wake one more sender.
func (l *Lane[In, Out]) addSenderLocked() bool {
	if l.waking || len(l.queue) == 0 || l.senders > 0 && (l.senders >= l.limits.Depth || l.fastest < slowTrip) {
		return false
	}
	l.senders, l.waking = l.senders+1, true
	return true
}

func (l *Lane[In, Out]) wake() {
	if !l.group.Go(l.work) {
		l.abort(nil, ErrStopped)
	}
}

func (l *Lane[In, Out]) work() {
	for b := l.take(true); b != nil && l.trip(b); {
		b = l.take(false)
	}
}

// take returns the oldest queued batch. With none, its caller is a sender no more.
func (l *Lane[In, Out]) take(woken bool) *batch[In, Out] {
	l.mu.Lock()
	if l.fastest >= slowTrip && l.usual > 1 && (len(l.queue) == 0 || len(l.queue[0].in) < l.usual) {
		// The callers whom the last batch woke are about to ask again, and would wait long for the next.
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
	l.waking = l.waking && !woken
	if len(l.queue) == 0 {
		l.senders--
		l.mu.Unlock()
		return nil
	}
	b := l.queue[0]
	b.left.Store(true)
	l.queue, l.usual = slices.Delete(l.queue, 0, 1), len(b.in)
	wake := l.addSenderLocked()
	l.mu.Unlock()
	if wake {
		l.wake()
	}
	return b
}

// trip sends b, and reports whether it came back in time.
func (l *Lane[In, Out]) trip(b *batch[In, Out]) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	timer := time.AfterFunc(l.limits.Timeout, func() {
		l.abort(b, ErrTimeout)
		cancel()
	})
	sent := clock.Now()
	out, err := l.send(ctx, b.in)
	if !timer.Stop() {
		return false
	}
	took := clock.Now() - sent
	l.mu.Lock()
	l.fastest = min(took, l.fastest+took/8)
	l.mu.Unlock()

	b.out, b.err = out, err
	close(b.done)
	return true
}

// abort gives up on a sender and its batch, if it has one. It fails the queue
// too, which would otherwise wait one timeout for each batch.
func (l *Lane[In, Out]) abort(b *batch[In, Out], err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.senders--; b == nil {
		l.waking = false
	} else {
		l.queue = append(l.queue, b)
	}
	for _, b := range l.queue {
		b.left.Store(true)
		b.err = err
		close(b.done)
	}
	l.queue = nil
}
