package writequeue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

const (
	// lockLife is how soon another process takes over from a dead worker. The
	// worker cancels its Store a second earlier, if it cannot renew.
	lockLife   = 3 * time.Second
	lockUsable = 2 * time.Second
	lockRenew  = 500 * time.Millisecond

	windowWrites = 4096 // read at once, and merged by key
	idleTick     = time.Second
	checkTick    = 30 * time.Second

	firstBackoff, lastBackoff = 100 * time.Millisecond, 5 * time.Second

	// foreignPatience is how long writes that this release cannot read are left
	// for a process of the release that queued them.
	foreignPatience = 15 * time.Second
	maxRemembered   = 100_000
	maxReason       = 1000
)

var errLockLost = errors.New("another process has taken over the queue")

// A merged is the last write to a key that has entries in a window of the queue.
type merged struct {
	Write
	entries string // their IDs
	stored  bool
}

type worker struct {
	*Queue
	complaints rate.Sometimes
	backoff    time.Duration
	cursor     string // the next window starts after this ID, so that what is stuck blocks nothing

	suspects    map[string]*suspect // by key
	lastSuccess clock.Instant
	unreadable  map[string]clock.Instant // since when the write with this ID has been first in a window
}

// Run stores queued writes, whenever no other process is doing so, until the group stops.
func (q *Queue) Run() {
	w := &worker{Queue: q, complaints: rate.Sometimes{Interval: time.Minute}, suspects: map[string]*suspect{}, unreadable: map[string]clock.Instant{}}
	ctx := q.group.Context()
	defer w.release(context.WithoutCancel(ctx))
	for checked := clock.Now(); ctx.Err() == nil; {
		if clock.Now()-checked > checkTick {
			checked = clock.Now()
			_ = q.check(ctx) // Add reports the outcome
		}
		w.step(ctx)
	}
}

func (w *worker) release(ctx context.Context) {
	_, _ = w.run(ctx, "release", w.token) // or it lapses
}

// step deals with one window of the queue, and waits until there may be another.
func (w *worker) step(ctx context.Context) {
	locked := clock.Now()
	fromHead := w.cursor == ""
	window := w.take(ctx)
	more := w.cursor != ""
	if len(window) == 0 {
		if fromHead && !more {
			w.idle(ctx)
		}
		return
	}
	own, foreign := w.sortOut(window)

	held, unlock := w.hold(ctx, locked)
	failed := w.storeAll(held, own)
	unlock()
	finished := w.finish(context.WithoutCancel(ctx), window)

	switch {
	case failed && finished == 0:
		w.backoff = min(max(2*w.backoff, firstBackoff), lastBackoff)
		w.group.Sleep(w.backoff)
		return
	case more:
	case foreign:
		w.release(ctx)
		w.group.Sleep(w.Delay)
	case finished == 0:
		w.group.Sleep(min(w.Delay, firstBackoff))
	default:
		w.gather(ctx)
	}
	w.backoff = 0
}

func (w *worker) idle(ctx context.Context) {
	select {
	case <-w.written:
		w.gather(ctx)
	case <-w.flushing:
	case <-time.After(idleTick):
	case <-ctx.Done():
	}
}

func (w *worker) gather(ctx context.Context) {
	select {
	case <-time.After(w.Delay):
	case <-w.flushing:
	case <-ctx.Done():
	}
}

// take locks the queue and returns the next window of it, or none if it cannot.
func (w *worker) take(ctx context.Context) (window []*merged) {
	reply, err := w.run(ctx, "take", w.token, lockLife.Microseconds(), w.cursor, windowWrites, callBytes, w.Linger.Milliseconds())
	if w.cursor = ""; err != nil {
		if ctx.Err() == nil && !errors.Is(err, l2.ErrDown) {
			w.complaints.Do(func() { w.store.Logger.Warn("tiercache: cannot read the write queue", "cache", w.Cache, "error", err) })
		}
		return nil
	}
	w.length.Store(number(reply[0]))
	w.setAside.Store(number(reply[1]))
	if reply[0] == "0" || len(w.suspects)+len(w.unreadable) > maxRemembered {
		clear(w.suspects)
		clear(w.unreadable)
	}
	w.cursor = reply[2]
	for key := range slices.Chunk(reply[3:], 4) {
		window = append(window, &merged{Write: Write{Key: key[0], ID: key[1], Data: key[2]}, entries: key[3]})
	}
	return window
}

// sortOut returns the writes that this process can store, and whether there are
// others. Those that nobody has come for in a long time, it sets aside.
func (w *worker) sortOut(window []*merged) (own []*merged, foreign bool) {
	var since clock.Instant
	for _, m := range window {
		if w.Readable(m.Data) {
			own = append(own, m)
			continue
		}
		if !foreign {
			foreign, since = true, cmp.Or(w.unreadable[m.ID], clock.Now())
			w.unreadable[m.ID] = since
		}
		if clock.Now()-since > foreignPatience {
			m.Reason = "queued by a release with another type of key or value"
		}
	}
	return own, foreign
}

// hold renews the lock taken at locked. Its context ends before the lock can lapse.
func (w *worker) hold(ctx context.Context, locked clock.Instant) (held context.Context, unlock func()) {
	held, lose := context.WithCancelCause(ctx)
	expiry := time.AfterFunc(locked+lockUsable-clock.Now(), func() { lose(errLockLost) })
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer expiry.Stop()
		for ticks := time.Tick(lockRenew); ; {
			select {
			case <-ticks:
			case <-held.Done():
				return
			}
			sent := clock.Now()
			if reply, err := w.run(held, "hold", w.token, lockLife.Microseconds()); len(reply) > 0 {
				lose(errLockLost)
			} else if err == nil {
				expiry.Reset(sent + lockUsable - clock.Now())
			}
		}
	}()
	return held, func() {
		lose(nil)
		<-stopped
	}
}

// finish takes what was stored or set aside off the queue, and returns how many keys that was.
func (w *worker) finish(ctx context.Context, window []*merged) int {
	var stored, setAside []Write
	args := []any{w.token, w.Linger.Milliseconds()}
	for _, m := range window {
		switch {
		case m.stored:
			stored = append(stored, m.Write)
		case m.Reason != "":
			setAside = append(setAside, m.Write)
		default:
			continue
		}
		delete(w.suspects, m.Key)
		args = append(args, m.Key, m.ID, m.Reason[:min(len(m.Reason), maxReason)], m.entries)
	}
	if len(stored)+len(setAside) == 0 {
		return 0
	}
	if err := w.Finish(stored, setAside, func() error {
		reply, err := w.run(ctx, "finish", args...)
		if len(reply) > 0 {
			return errLockLost
		}
		return err
	}); err != nil {
		return 0 // they are stored again
	}
	if len(setAside) > 0 {
		w.store.Logger.Error("tiercache: writes were set aside; see FailedWrites", "cache", w.Cache, "writes", len(setAside))
	}
	return len(stored) + len(setAside)
}
