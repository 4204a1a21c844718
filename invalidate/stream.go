// Package invalidate carries invalidations to every process, in one numbered
// stream, and tells each process whether it may trust what it holds.
//
// Messages normally arrive by pub/sub, but nothing depends on that: a poll,
// several times in each MaxLag, fetches those that did not. A process that has
// applied every message up to a poll trusts its memory until MaxLag after that
// poll was sent.
//
// Programs use package tiered; this package's API may change.
package invalidate

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
	"github.com/tiercache/tiercache/l2"
)

// A Sink is the memory that a Stream keeps coherent.
type Sink interface {
	// Drop forgets a target.
	Drop(Target)
	// Echo tells of a target from this process, which has been dropped or is about to be.
	Echo(Target)
	// Doubt makes the entry of a Redis key be checked before its next use.
	Doubt(key string)
	// DoubtAll does so for every entry that the gap covers.
	DoubtAll(Gap)
	// Wake announces the end of the lease on a Redis key.
	Wake(key string, failed bool)
}

// Options configure a Stream.
type Options struct {
	// MaxLag is how long one poll is trusted.
	MaxLag time.Duration
	// Tracking makes the Stream hear of every write under the prefix.
	Tracking bool
	// Heard, if set, is told how long each message of another process took to be applied.
	Heard func(lag time.Duration)
}

// A Stream is one process's end of the stream. It is safe for concurrent use.
type Stream struct {
	Options
	store  *l2.Store
	sink   Sink
	sender uint64

	trustedUntil atomic.Int64 // a clock.Instant
	offlineUntil atomic.Int64 // a clock.Instant
	view         atomic.Pointer[View]
	lagging      atomic.Bool // this process loads from a lagging replica
	fleetLagging atomic.Bool // some process does

	loops      *tasks.Group
	polls      *rounds
	deliveries *rounds
	senders    *tasks.Group
	publisher  *batch.Lane[Target, struct{}]
	intents    *batch.Lane[intentChange, struct{}]
	deferred   deferred
	journal    journal
	listener   listener
	tracked    chan error // the outcome of the first attempt to track

	polling  sync.Mutex        // one poll at a time; guards the next two
	enrolled map[string]uint64 // the epoch in which each primary's history was reported
	promoted bool              // a primary that was a replica has been seen, and nothing resent yet

	mu      sync.Mutex // orders the messages
	applied uint64     // every message up to this one has been applied
}

// New returns a Stream on store that feeds sink, once started.
func New(store *l2.Store, sink Sink, opt Options) *Stream {
	s := &Stream{
		Options:    opt,
		store:      store,
		sink:       sink,
		sender:     rand.Uint64(),
		loops:      tasks.NewGroup(),
		polls:      newRounds(),
		deliveries: newRounds(),
		senders:    tasks.NewGroup(),
		listener:   listener{redial: make(chan struct{}, 1), confirmed: make(chan struct{}, 1)},
		tracked:    make(chan error, 1),
		enrolled:   make(map[string]uint64),
	}
	s.view.Store(newView(0))
	limits := batch.Limits{Items: messageTargets, Bytes: messageBytes, Timeout: store.Timeout}
	s.intents = batch.NewLane(s.senders, limits, s.sendIntents) // in order
	limits.Depth = l2.BatchDepth
	s.publisher = batch.NewLane(s.senders, limits, s.publish)
	return s
}

// Start joins the stream. If Redis does not answer, it returns nil and the
// Stream joins later; it returns an error only if waiting cannot help.
func (s *Stream) Start() error {
	s.loops.Go(func() { s.polls.run(s.loops, s.store.Interval, s.pollAndPause) })
	s.loops.Go(func() { s.deliveries.run(s.loops, clock.Never, s.deliverAndPause) })
	s.loops.Go(s.listen)

	ctx, cancel := context.WithTimeout(context.Background(), s.store.Patience())
	defer cancel()
	err := s.polls.await(ctx)
	if err != nil && !l2.IsPermanent(err) {
		err = s.polls.await(ctx) // a slow first connection, or a failover just then
	}
	if s.Tracking {
		s.store.Attend(s.track)
	}
	if l2.IsPermanent(err) || errors.Is(err, l2.ErrReplica) {
		return err
	}
	if err != nil {
		return nil
	}

	if s.store.Sharded() { // a primary that fails over unreported takes the epoch with it
		for !s.store.Surveyed() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		_ = s.polls.await(ctx) // else a later one reports them
	}
	select {
	case <-s.listener.confirmed:
	case <-ctx.Done():
	}
	if s.Tracking {
		select {
		case err := <-s.tracked:
			if l2.IsPermanent(err) {
				return err
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// View returns what is known of the current epoch.
func (s *Stream) View() *View { return s.view.Load() }

// Applied returns the number up to which every message has reached the Sink.
func (s *Stream) Applied() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applied
}

// ExpectLag tells the fleet that this process loads from a lagging replica, and
// so needs to hear of an invalidation before it stores what it loaded after it.
func (s *Stream) ExpectLag() { s.lagging.Store(true) }

// CatchUp makes one attempt to apply every message published before the call.
func (s *Stream) CatchUp(ctx context.Context) error { return s.polls.await(ctx) }

// A Link is the state of a process's connection to the stream.
type Link uint8

const (
	// Unknown means that Redis has neither answered in time nor been found down.
	Unknown Link = iota
	// Trusted means that every invalidation older than MaxLag has been applied.
	Trusted
	// Offline means that the stream's Redis is down.
	Offline
)

// Trusts reports whether the link is Trusted for a read that starts at now. Ask
// before looking an entry up: a poll in between could drop it and restore trust.
func (s *Stream) Trusts(now clock.Instant) bool { return int64(now) < s.trustedUntil.Load() }

// LinkAt returns the link for a read that starts at now, without waiting.
func (s *Stream) LinkAt(now clock.Instant) Link {
	switch {
	case s.Trusts(now):
		return Trusted
	case int64(now) < s.offlineUntil.Load() || s.View().Epoch == 0:
		return Offline
	}
	return Unknown
}

// AwaitLink is LinkAt, but gives the poll one timeout to settle an Unknown link.
func (s *Stream) AwaitLink(ctx context.Context, now clock.Instant) Link {
	link := s.LinkAt(now)
	if link != Unknown {
		return link
	}
	ctx, cancel := context.WithTimeout(ctx, s.store.Timeout)
	defer cancel()
	for link == Unknown && ctx.Err() == nil && !s.loops.Stopped() {
		s.polls.awaitAny(ctx)
		link = s.LinkAt(now)
	}
	return link
}

// Sync waits until every invalidation completed anywhere has been applied here,
// and every one deferred here has been delivered.
func (s *Stream) Sync(ctx context.Context) error {
	if err := s.polls.awaitSuccess(ctx); err != nil {
		return err
	}
	if s.Deferred() == 0 {
		return nil
	}
	return s.deliveries.awaitSuccess(ctx)
}

// Close tries once more to deliver what was deferred, and leaves the stream.
func (s *Stream) Close() (err error) {
	s.loops.Stop(s.store.Patience())
	if s.Deferred() > 0 {
		ctx := context.Background()
		if err = s.poll(ctx); err == nil { // Redis may be back, unnoticed
			err = s.deliver(ctx)
		}
	}
	s.senders.Stop(s.store.Patience())
	s.trustedUntil.Store(0)
	return err
}
