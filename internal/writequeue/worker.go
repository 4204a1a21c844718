package writequeue

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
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
	maxReason       = 1000
)

var errLockLost = errors.New("another process has taken over the queue")

// A merged is the writes to one key in a window. Only the last is stored.
type merged struct {
	Write
	ids    []string
	stored bool
}

func (m *merged) lastID() string { return m.ids[len(m.ids)-1] }

type worker struct {
	*Queue
	complaints rate.Sometimes
	backoff    time.Duration

	suspects    map[string]*suspect // by the ID of the write
	lastSuccess clock.Instant
	foreign     struct { // the oldest write that it cannot read
		id    string
		since clock.Instant
	}
}

// Run stores queued writes, whenever no other process is doing so, until the group stops.
func (q *Queue) Run() {
	w := &worker{Queue: q, complaints: rate.Sometimes{Interval: time.Minute}, suspects: make(map[string]*suspect)}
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
	window, more := w.take(ctx)
	if len(window) == 0 {
		w.idle(ctx)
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
	case foreign:
		w.release(ctx)
		w.group.Sleep(w.Delay)
	case finished == 0:
		w.group.Sleep(min(w.Delay, firstBackoff))
	case !more:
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

// take locks the queue and returns its oldest writes, or none if it cannot.
func (w *worker) take(ctx context.Context) (window []*merged, more bool) {
	reply, err := w.run(ctx, "take", w.token, lockLife.Microseconds(), windowWrites, callBytes)
	if err != nil {
		return nil, false
	}
	w.length.Store(number(reply[0]))
	w.setAside.Store(number(reply[1]))

	byKey := make(map[string]*merged)
	for entry := reply[2:]; len(entry) >= 3; entry = entry[3:] {
		m := byKey[entry[1]]
		if m == nil {
			m = &merged{Write: Write{Key: entry[1]}}
			byKey[m.Key], window = m, append(window, m)
		}
		m.ids, m.Data = append(m.ids, entry[0]), entry[2]
	}
	return window, int64(len(reply)-2)/3 < number(reply[0])
}

// sortOut returns the writes that this process can store, and whether there are
// others. Those that nobody has come for in a long time, it sets aside.
func (w *worker) sortOut(window []*merged) (own []*merged, foreign bool) {
	for _, m := range window {
		if w.Readable(m.Data) {
			own = append(own, m)
			continue
		}
		if !foreign && w.foreign.id != m.ids[0] {
			w.foreign.id, w.foreign.since = m.ids[0], clock.Now()
		}
		if foreign = true; clock.Now()-w.foreign.since > foreignPatience {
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
	var stored, setAside []string
	args := []any{w.token}
	for _, m := range window {
		switch {
		case m.stored:
			stored = append(stored, m.Key)
		case m.Reason != "":
			setAside = append(setAside, m.Key)
		default:
			continue
		}
		args = append(args, m.Key, m.lastID(), m.Reason[:min(len(m.Reason), maxReason)], strings.Join(m.ids, " "))
	}
	if len(args) == 1 {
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
