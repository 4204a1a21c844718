package invalidate

import (
	"cmp"
	"context"
	"slices"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

const (
	messageTargets = 512
	messageBytes   = 64 << 10
	// sendTargets keeps one large call from filling the lanes.
	sendTargets = 16 * messageTargets
)

// Invalidate removes the targets from Redis, from this process and, through the
// stream, from every other. After an error, they are removed from this process
// and deferred: they will be delivered later.
func (s *Stream) Invalidate(ctx context.Context, targets []Target) error {
	// Before sending: a failover noticed while the reply is on its way must resend these.
	s.journal.add(s.store, targets)
	failed, err := s.send(ctx, targets, true)
	s.deferred.add(s.store, failed)
	// Only now: until Redis has acknowledged or is being bypassed, a read could
	// fetch the old value again.
	s.drop(targets)
	if err != nil {
		s.deliveries.request()
	}
	return err
}

// send deletes and announces the targets, and returns those it could not. On a
// first attempt it announces a key even if its own shard is away.
func (s *Stream) send(ctx context.Context, targets []Target, first bool) (failed []Target, err error) {
	for some := range slices.Chunk(targets, sendTargets) {
		if ctx.Err() != nil {
			failed, err = append(failed, some...), cmp.Or(err, ctx.Err())
			continue
		}
		errs := make([]error, len(some))
		if s.store.Sharded() {
			s.deleteKeys(ctx, some, errs)
		}
		s.announce(ctx, some, errs, first)
		if s.store.Sharded() && s.fleetLagging.Load() {
			// Between the two, a process that had heard nothing yet may have
			// stored what a lagging replica told it, for a whole TTL.
			s.deleteKeys(ctx, some, errs)
		}
		for i, cause := range errs {
			if cause != nil {
				failed, err = append(failed, some[i]), cmp.Or(err, cause)
			}
		}
	}
	return failed, err
}

// deleteKeys does on a Cluster what the publishing script cannot do across slots.
func (s *Stream) deleteKeys(ctx context.Context, targets []Target, errs []error) {
	ops := make([]l2.Op, 0, len(targets))
	for _, t := range targets {
		if t.Kind == Key {
			ops = append(ops, l2.Delete(t.Name))
		}
	}
	s.store.Run(ctx, ops)
	for i, t := range targets {
		if t.Kind == Key {
			errs[i], ops = cmp.Or(errs[i], ops[0].Err), ops[1:]
		}
	}
}

func (s *Stream) announce(ctx context.Context, targets []Target, errs []error, evenFailed bool) {
	type queued struct {
		index  int
		ticket batch.Ticket[Target, struct{}]
	}
	all := make([]queued, 0, len(targets))
	_, down := s.store.ShardFor(s.store.MetaKey)
	for i, t := range targets {
		if down != nil || errs[i] != nil && !evenFailed {
			errs[i] = cmp.Or(errs[i], down)
		} else if ticket, err := s.publisher.Add(t, len(t.Name)); err != nil {
			errs[i] = err
		} else {
			all = append(all, queued{i, ticket})
		}
	}
	for _, q := range all {
		_, err := q.ticket.Wait(ctx)
		errs[q.index] = cmp.Or(errs[q.index], err)
	}
}

// publish sends one message for a batch of targets.
func (s *Stream) publish(ctx context.Context, targets []Target) ([]struct{}, error) {
	home, err := s.store.ShardFor(s.store.MetaKey)
	if err != nil {
		return nil, err
	}
	keys := []string{s.store.MetaKey}
	args := []any{spareEpoch(), s.store.StreamChannel, encodeBody(s.sender, s.store.Clock.Shared(clock.Now()), targets)}
	marks := false
	for _, t := range targets {
		if !t.IsKey() {
			args, marks = appendMarks(args, t), true
		} else if t.Kind == Key && !s.store.Sharded() {
			keys = append(keys, t.Name)
		}
	}
	call := publishScript.Call(keys, args...)
	home.Exec(ctx, call)
	reply, err := call.Uint64Slice()
	if err != nil {
		return nil, err
	}
	s.fleetLagging.Store(reply[2] > 0)
	if !s.noteOwn(reply[0], reply[1], targets) && marks {
		// The marks are in an epoch that this process has yet to join.
		err = s.polls.await(ctx)
	}
	return make([]struct{}, len(targets)), err
}

// noteOwn sets the marks of our own message without waiting for its echo.
func (s *Stream) noteOwn(epoch, seq uint64, targets []Target) (sameEpoch bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := s.View()
	if view.Epoch == epoch {
		view.note(seq, targets...)
	}
	return view.Epoch == epoch
}
