package invalidate

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/l2"
)

// maxIntentBytes bounds the record of one intent. A larger one names whole caches.
const maxIntentBytes = 256 << 10

// An intentChange records an intent or, with no body, removes it.
type intentChange struct{ id, body string }

// Intend records in Redis that the targets are about to change, and renews the
// record until finish is called. If this process dies first, the record lapses
// and whoever polls next invalidates the targets.
//
// Intend does not fail: without Redis, the record is made when Redis returns.
// Call finish after Invalidate, saying whether that was acknowledged.
func (s *Stream) Intend(ctx context.Context, targets []Target) (finish func(delivered bool)) {
	if len(targets) == 0 {
		return func(bool) {}
	}
	record := intentChange{rand.Text(), string(encodeBody(s.sender, 0, s.fitIntent(targets)))}
	if ticket, ok := s.changeIntent(record); ok {
		_, _ = ticket.Wait(ctx) // a renewal makes up for a failure
	}

	var (
		mu       sync.Mutex // a renewal queued after the removal would bring the record back
		renewal  *time.Timer
		finished bool
	)
	mu.Lock()
	defer mu.Unlock()
	renewal = time.AfterFunc(l2.RenewInterval, func() {
		mu.Lock()
		defer mu.Unlock()
		if !finished && !s.senders.Stopped() {
			s.changeIntent(record)
			renewal.Reset(l2.RenewInterval)
		}
	})
	return func(delivered bool) {
		mu.Lock()
		defer mu.Unlock()
		finished = true
		renewal.Stop()
		if delivered { // otherwise the record covers us until the deferred delivery
			s.changeIntent(intentChange{id: record.id})
		}
	}
}

func (s *Stream) fitIntent(targets []Target) []Target {
	size := 0
	for _, t := range targets {
		size += len(t.Name)
	}
	if size <= maxIntentBytes {
		return targets
	}
	var b backlog
	b.add(s.store, targets)
	for b.bytes > maxIntentBytes {
		b.collapseLargest()
	}
	return b.appendTo(nil)
}

func (s *Stream) changeIntent(change intentChange) (batch.Ticket[intentChange, struct{}], bool) {
	ticket, err := s.intents.Add(change, len(change.body))
	if err == nil {
		ticket.Send()
	}
	return ticket, err == nil
}

func (s *Stream) sendIntents(ctx context.Context, changes []intentChange) ([]struct{}, error) {
	args := []any{spareEpoch(), l2.LeaseLife.Microseconds()}
	for _, c := range changes {
		args = append(args, c.id, c.body)
	}
	call := intentScript.Call([]string{s.store.MetaKey}, args...)
	return make([]struct{}, len(changes)), s.store.Call(ctx, s.store.MetaKey, call)
}

// carryOut invalidates the targets of lapsed intents, given as IDs and bodies in turn.
func (s *Stream) carryOut(lapsed []string) {
	var understood []string
	for i := 0; i+1 < len(lapsed); i += 2 {
		m := parseBody(0, 0, lapsed[i+1])
		s.postpone(m.Targets)
		if !m.Opaque { // else it stays, for a process of the release that wrote it
			understood = append(understood, lapsed[i])
		}
	}
	if len(understood) == 0 {
		return
	}
	s.store.Logger.Warn("tiercache: invalidating for updates that did not finish", "updates", len(understood))
	s.loops.Go(func() {
		if s.deliveries.await(s.loops.Context()) == nil { // if not, they lapse again
			for _, id := range understood {
				s.changeIntent(intentChange{id: id})
			}
		}
	})
}
