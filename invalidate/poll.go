package invalidate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

// A Gap tells which entries may have missed an invalidation.
type Gap struct {
	// Entries confirmed in this span are spared, as are later ones that were
	// loaded without Redis. The zero Gap spares none.
	from, to clock.Instant
	partial  bool
}

// Covers reports whether the gap concerns an entry last confirmed at the given
// instant, by Redis or, if offline, by the origin alone.
func (g Gap) Covers(confirmed clock.Instant, offline bool) bool {
	return !g.partial || confirmed < g.from || confirmed >= g.to && !offline
}

// A report is the reply to a poll.
type report struct {
	now        l2.Time
	epoch, seq uint64
	born       l2.Time  // when the server whose restart began the epoch started
	complete   bool     // log reaches back to what was applied, or to the epoch's start
	log        []string // the bodies of the messages that end with seq
	marks      []string // all of them, in a new epoch or if the log is not complete
	lapsed     []string // intents for this process to carry out
}

func (s *Stream) pollAndPause(ctx context.Context) (time.Duration, error) {
	err := s.poll(ctx)
	if _, down := s.store.ShardFor(s.store.MetaKey); down != nil {
		return s.store.Interval, err
	}
	return l2.RetryPause, err
}

// poll catches up with the stream and renews the trust in it.
func (s *Stream) poll(ctx context.Context) error {
	s.polling.Lock()
	defer s.polling.Unlock()

	sent := clock.Now()
	home, err := s.store.FindHome(ctx)
	if err != nil {
		s.noteOffline(sent)
		return err
	}
	// The report of a primary not seen before counts only once the stream has
	// been told of it, since it may have forgotten writes.
	var r report
	for newcomers, first := s.newcomers(s.View().Epoch), true; first || len(newcomers) > 0; first = false {
		sent = clock.Now()
		if r, err = s.ask(ctx, home, newcomers); err != nil {
			if home.Down() != nil {
				s.noteOffline(sent)
			}
			return err
		}
		s.enrol(newcomers, r.epoch)
		newcomers = s.newcomers(r.epoch)
	}

	s.store.Clock.Observe(r.now, sent, clock.Now())
	forgetful, broken := s.catchUp(r)
	if forgetful || s.promoted {
		s.promoted = false
		s.postpone(s.journal.targets())
	}
	s.carryOut(r.lapsed)
	s.trustedUntil.Store(int64(sent + s.MaxLag))
	s.offlineUntil.Store(0)

	s.listener.review(home, r, broken, s.MaxLag/2)
	s.journal.age(s.store)
	return nil
}

// noteOffline holds only until a later poll is due to confirm it. A process
// frozen in an outage must not go on serving from memory when it resumes.
func (s *Stream) noteOffline(sent clock.Instant) {
	s.offlineUntil.Store(int64(sent + s.store.Interval + s.store.Patience()))
}

func (s *Stream) newcomers(epoch uint64) (ids []*l2.Identity) {
	for _, shard := range s.store.Shards() {
		if id := shard.Identity(); id != nil && (epoch == 0 || s.enrolled[id.History] != epoch) {
			ids = append(ids, id)
		}
	}
	// A promoted primary is known for one only after its predecessor.
	slices.SortFunc(ids, func(a, b *l2.Identity) int { return cmp.Compare(len(a.Previous), len(b.Previous)) })
	return ids
}

func (s *Stream) enrol(ids []*l2.Identity, epoch uint64) {
	for _, id := range ids {
		// Another process may have reported the promotion long before this one
		// stopped writing to the old primary, so the new term is not enough.
		if _, seen := s.enrolled[id.History]; !seen && id.WasReplica {
			s.promoted = true
		}
		s.enrolled[id.History] = epoch
	}
}

func (s *Stream) ask(ctx context.Context, home *l2.Shard, newcomers []*l2.Identity) (report, error) {
	s.mu.Lock()
	args := []any{spareEpoch(), s.View().Epoch, s.applied, s.lagging.Load()}
	s.mu.Unlock()
	for _, id := range newcomers {
		age := (clock.Now() - id.Started).Microseconds()
		args = append(args, id.History, id.Previous, id.Process, id.Node, id.WasReplica, id.LoadedData, age)
	}
	call := pollScript.Call([]string{s.store.MetaKey}, args...)
	if err := home.Probe(ctx, call); err != nil {
		return report{}, err
	}
	return parseReport(call.Val())
}

func parseReport(reply any) (report, error) {
	fields, _ := reply.([]any)
	if len(fields) != 8 {
		return report{}, fmt.Errorf("unexpected reply to the poll: %T of %d", reply, len(fields))
	}
	number := func(i int) int64 {
		n, _ := fields[i].(int64)
		return n
	}
	texts := func(i int) []string {
		items, _ := fields[i].([]any)
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i], _ = item.(string)
		}
		return texts
	}
	return report{
		now: l2.Time(number(0)), epoch: uint64(number(1)), seq: uint64(number(2)), born: l2.Time(number(3)),
		complete: number(4) == 1, log: texts(5), marks: texts(6), lapsed: texts(7),
	}, nil
}

// catchUp applies a report. It tells whether Redis may have forgotten writes,
// and whether the stream was broken in that or any other way.
func (s *Stream) catchUp(r report) (forgetful, broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	view := s.View()
	joining, newEpoch := view.Epoch == 0, r.epoch != view.Epoch
	forgetful = newEpoch || term(r.seq) > term(s.applied)
	logStart := r.seq - uint64(len(r.log))
	if newEpoch {
		view, s.applied = newView(r.epoch), logStart
	}
	view.note(r.seq)
	view.restore(r.marks)
	s.view.Store(view)

	switch {
	case !r.complete:
		s.applied = max(s.applied, r.seq)
		s.sink.DoubtAll(Gap{})
	case newEpoch:
		// What the old epoch's last moments invalidated is being resent, so only
		// what a restarted server itself confirmed is in doubt. Sparing the rest
		// keeps the origin from a burst when Redis comes back empty.
		s.sink.DoubtAll(Gap{from: clock.Now() - journalSpan, to: s.store.Clock.Local(r.born), partial: true})
	}
	for i, body := range r.log {
		s.applyLocked(parseBody(r.epoch, logStart+1+uint64(i), body))
	}

	broken = !joining && (newEpoch || !r.complete)
	if broken {
		s.store.Logger.Warn("tiercache: invalidations may have been missed; checking local entries against Redis",
			"new_epoch", newEpoch, "failover", forgetful && !newEpoch)
	}
	return forgetful, broken
}

// applyLocked applies a message of the current epoch, if it is the next one.
func (s *Stream) applyLocked(m Message) {
	if m.Seq != s.applied+1 {
		return
	}
	// Marks first: a read whose stamp follows the drop must see them.
	s.View().note(m.Seq, m.Targets...)
	for _, t := range m.Targets {
		if m.Sender == s.sender {
			s.sink.Echo(t)
		} else {
			s.sink.Drop(t)
		}
	}
	if m.Opaque {
		s.sink.DoubtAll(Gap{})
	}
	s.applied = m.Seq
	// The log that a new process replays was not late.
	if s.Heard != nil && m.Sender != s.sender && !m.Opaque && s.trustedUntil.Load() != 0 {
		s.Heard(max(clock.Now()-s.store.Clock.Local(m.Sent), 0))
	}
}

func (s *Stream) drop(targets []Target) {
	for _, t := range targets {
		s.sink.Drop(t)
	}
}
