// Package batch merges concurrent requests into round trips without delaying
// any: what queues up during one trip leaves with the next.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/tasks"
)

// MaxQueued is how many full batches may wait in one Lane.
const MaxQueued = 2048

// heavy is the size from which searching a batch for an equal item costs less
// than sending the item twice.
const heavy = 8 << 10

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
}

// A Lane sends batches one after another. Callers wait on their batch, never
// on the send, so their deadlines hold even if it ignores its context.
type Lane[In comparable, Out any] struct {
	send   func(context.Context, []In) ([]Out, error)
	limits Limits
	group  *tasks.Group
	idle   chan *batch[In, Out] // hands a batch to a parked sender

	mu      sync.Mutex
	queue   []*batch[In, Out] // not yet sent; only the last takes new items
	sending *batch[In, Out]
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
	return &Lane[In, Out]{send: send, limits: limits, group: group, idle: make(chan *batch[In, Out])}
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
		l.queue = append(l.queue, &batch[In, Out]{lane: l, done: make(chan struct{})})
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
	var b *batch[In, Out]
	l.mu.Lock()
	if l.sending == nil {
		b = l.takeLocked()
	}
	l.mu.Unlock()
	if b == nil {
		return
	}
	select {
	case l.idle <- b:
	default:
		if !l.group.Go(func() { l.work(b) }) {
			l.abort(b, ErrStopped)
		}
	}
}

// Wait sends the item and returns its result.
func (t Ticket[In, Out]) Wait(ctx context.Context) (out Out, err error) {
	t.Send()
	select {
	case <-t.batch.done:
	case <-ctx.Done():
		return out, ctx.Err()
	}
	if t.batch.err != nil {
		return out, t.batch.err
	}
	return t.batch.out[t.index], nil
}

// takeLocked makes the oldest queued batch, if any, the one being sent.
func (l *Lane[In, Out]) takeLocked() *batch[In, Out] {
	l.sending = nil
	if len(l.queue) > 0 {
		l.sending = l.queue[0]
		l.sending.left.Store(true)
		l.queue = slices.Delete(l.queue, 0, 1)
	}
	return l.sending
}

// work sends b and those behind it. It then parks rather than exits, since a
// new goroutine would have to grow its stack again.
func (l *Lane[In, Out]) work(b *batch[In, Out]) {
	for {
		for b != nil {
			b = l.trip(b)
		}
		select {
		case b = <-l.idle:
		case <-l.group.Context().Done():
			return
		}
	}
}

// trip sends b and returns the batch to send next.
func (l *Lane[In, Out]) trip(b *batch[In, Out]) (next *batch[In, Out]) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	timer := time.AfterFunc(l.limits.Timeout, func() {
		l.abort(b, ErrTimeout)
		cancel()
	})
	out, err := l.send(ctx, b.in)
	if !timer.Stop() {
		return nil
	}

	l.mu.Lock()
	next = l.takeLocked()
	l.mu.Unlock()
	b.out, b.err = out, err
	close(b.done)
	return next
}

// abort fails b and all behind it, who would otherwise wait one timeout each.
func (l *Lane[In, Out]) abort(b *batch[In, Out], err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; b != nil; b = l.takeLocked() {
		b.err = err
		close(b.done)
	}
}
