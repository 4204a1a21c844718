package invalidate

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
	"github.com/tiercache/tiercache/l2"
)

// A listener is the state of the subscription, which makes invalidations take
// one network hop rather than one poll.
type listener struct {
	redial    chan struct{} // a poll succeeded, so subscribing is worth a try
	confirmed chan struct{}

	mu        sync.Mutex
	shard     *l2.Shard
	hangUp    context.CancelFunc
	heard     uint64 // the last number that the subscription brought
	owed      uint64 // a number that a poll brought first
	owedSince clock.Instant
}

func (s *Stream) listen() {
	for {
		select {
		case <-s.listener.redial:
		case <-s.loops.Context().Done():
			return
		}
		if home, err := s.store.ShardFor(s.store.MetaKey); err == nil {
			s.subscribe(home)
		}
	}
}

// subscribe applies messages until the connection fails or is hung up.
func (s *Stream) subscribe(home *l2.Shard) {
	ctx, hangUp := context.WithCancel(s.loops.Context())
	defer hangUp()
	s.listener.reset(home, hangUp)

	sub := home.Client().Subscribe(ctx, s.store.StreamChannel, s.store.WakeChannel)
	_ = receive(ctx, sub, func(event any) { // the poll reports what matters
		switch event := event.(type) {
		case *redis.Subscription:
			if event.Channel == s.store.WakeChannel {
				tasks.Signal(s.listener.confirmed)
			}
		case *redis.Message:
			if event.Channel == s.store.WakeChannel {
				s.sink.Wake(l2.ParseWake(event.Payload))
			} else if m, ok := ParseMessage(event.Payload); ok {
				s.hear(m)
			}
		}
	})
}

// receive passes events to handle until sub fails or ctx ends, then closes sub.
func receive(ctx context.Context, sub *redis.PubSub, handle func(event any)) error {
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { sub.Close() })() // Receive ignores its context
	for {
		event, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		handle(event)
	}
}

func (s *Stream) hear(m Message) {
	s.listener.mu.Lock()
	s.listener.heard = m.Seq
	s.listener.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Epoch != s.View().Epoch || m.Seq > s.applied+1 {
		s.polls.request() // it fetches this message too
		return
	}
	s.applyLocked(m)
}

func (l *listener) reset(shard *l2.Shard, hangUp context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shard, l.hangUp, l.heard, l.owed = shard, hangUp, 0, 0
}

// review replaces a subscription that a poll shows to be silent or misplaced.
// A ping could not tell: a deposed primary answers pings.
func (l *listener) review(home *l2.Shard, r report, broken bool, patience time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	silent := l.heard < l.owed && clock.Now()-l.owedSince > patience
	if l.hangUp != nil && (silent || broken || l.shard != home) {
		l.hangUp()
	}
	if l.hangUp != nil && l.heard >= l.owed && len(r.log) > 0 {
		l.owed, l.owedSince = r.seq, clock.Now()
	}
	tasks.Signal(l.redial)
}
