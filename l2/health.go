package l2

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/clock"
)

// strikesToDown is how many probes must fail in a row for an outage.
const strikesToDown = 2

// ErrDown reports a request that was not sent, because Redis is known not to answer.
var ErrDown = errors.New("redis is down")

var errUnanswered = errors.New("redis did not answer the last poll")

// health is what the probes know about a Shard. Only they declare it down.
type health struct {
	down     atomic.Pointer[error]
	identity atomic.Pointer[Identity]
	answered atomic.Bool // a batch came back since the last probe
	refused  atomic.Bool // a command was, so the permissions are to be checked again
	wary     atomic.Bool // one probe has timed out, and the next is to tell
	probed   atomic.Bool

	mu      sync.Mutex // one probe at a time
	strikes int
}

// Down returns ErrDown, with its cause, during an outage of the shard.
func (sh *Shard) Down() error {
	if err := sh.health.down.Load(); err != nil {
		return *err
	}
	return nil
}

// Outage returns why Redis, or any one of its shards, is down, or nil.
func (s *Store) Outage() error {
	_, err := s.ShardFor(s.MetaKey)
	for _, shard := range s.Shards() {
		err = cmp.Or(err, shard.Down())
	}
	return err
}

// Identity returns the server that last answered a probe. It is nil before
// that, and for a server that has none, such as miniredis.
func (sh *Shard) Identity() *Identity { return sh.health.identity.Load() }

// Probe checks that the shard is a primary, and that it runs the calls, in a
// round trip apart from the batches. The outcome decides whether it is down.
func (sh *Shard) Probe(ctx context.Context, calls ...*Call) error {
	h := &sh.health
	h.mu.Lock()
	defer h.mu.Unlock()

	h.answered.Store(false)
	sent, stalled := clock.Now(), watchForStall(sh.store.Timeout/2)
	err := sh.probe(ctx, calls)
	ourFault := stalled()
	if errors.Is(err, context.DeadlineExceeded) && sh.Identity() == nil {
		err = cmp.Or(sh.permanentDialError(ctx), err)
	}
	silent := !IsReply(err) && !IsPermanent(err) && !errors.Is(err, ErrReplica)
	h.probed.Store(true)

	switch {
	case err == nil:
		h.strikes = 0
		if h.down.Swap(nil) != nil {
			sh.store.Logger.Info("tiercache: Redis is back", "addr", sh.client.Options().Addr)
		}
	case ctx.Err() != nil, silent && ourFault:
	case silent && h.answered.Load(): // only the probe's own connection is slow
		h.strikes = 0
	default:
		sh.strike(err)
	}
	h.wary.Store(h.strikes > 0 && silent && !ourFault && clock.Now()-sent >= sh.store.Timeout)
	return err
}

func (sh *Shard) probe(ctx context.Context, calls []*Call) error {
	info := Command("info", "replication")
	sh.ExecTimed(ctx, append([]*Call{info}, calls...)...)
	if err := sh.identify(ctx, info); err != nil {
		return err
	}
	for _, call := range calls {
		if err := call.Err(); err != nil {
			return err
		}
	}
	return nil
}

// permanentDialError finds what go-redis's retries hide behind a timeout, such as
// a wrong password for the sentinels.
func (sh *Shard) permanentDialError(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sh.store.Timeout/2)
	defer cancel()
	opt := sh.client.Options()
	conn, err := opt.Dialer(ctx, opt.Network, opt.Addr)
	switch {
	case err == nil:
		conn.Close()
	case errors.Is(err, redis.Nil):
		return fmt.Errorf("%w: the sentinels do not know the MasterName", ErrUnfit)
	case IsPermanent(err):
		return err
	}
	return nil
}

// ExecTimed is Exec, for callers outside the batches, bounded by the Timeout.
func (sh *Shard) ExecTimed(ctx context.Context, calls ...*Call) {
	ctx, cancel := context.WithTimeout(ctx, sh.store.Timeout)
	defer cancel()
	sh.Exec(ctx, calls...)
}

func (sh *Shard) strike(cause error) {
	sh.store.askForReroute()
	if sh.health.strikes++; sh.health.strikes < strikesToDown {
		return
	}
	sh.store.declareDown(&sh.health.down, sh.client.Options().Addr, cause)
}

func (s *Store) declareDown(down *atomic.Pointer[error], addr string, cause error) {
	err := fmt.Errorf("%w: %w", ErrDown, cause)
	switch previous := down.Swap(&err); {
	case IsPermanent(cause) && (previous == nil || !IsPermanent(*previous)):
		s.Logger.Error("tiercache: Redis cannot be used until its setup or the client's is fixed", "addr", addr, "error", cause)
	case previous == nil:
		s.Logger.Warn("tiercache: Redis is down", "addr", addr, "error", cause)
	}
}

// watch probes a shard of a Cluster, unless the stream's poll is doing so.
func (sh *Shard) watch() {
	for pause := time.Duration(0); sh.group.Sleep(pause); {
		pause = sh.store.Interval
		if sh.store.home.Load() != sh && sh.Probe(sh.group.Context()) != nil && sh.Down() == nil {
			pause = RetryPause
		}
	}
}

// RetryPause separates a first failed probe from the one that confirms it.
const RetryPause = 10 * time.Millisecond

// watchForStall starts timing this process. The function it returns stops, and
// reports whether the process was frozen or starved for longer than limit: a
// timeout then says nothing about Redis.
func watchForStall(limit time.Duration) (stalled func() bool) {
	var (
		mu      sync.Mutex
		timer   *time.Timer
		last    = clock.Now()
		longest time.Duration
		stopped bool
	)
	beat := func(stop bool) bool {
		mu.Lock()
		defer mu.Unlock()
		now := clock.Now()
		longest, last = max(longest, now-last), now
		if stopped = stopped || stop; stopped {
			timer.Stop()
		} else {
			timer.Reset(limit / 4)
		}
		return longest > limit
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(limit/4, func() { beat(false) })
	return func() bool { return beat(true) }
}

// IsReply reports whether err is Redis's own answer, not a failure to get one.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// IsPermanent reports whether err needs a person: waiting will not end it.
func IsPermanent(err error) bool {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if badCertificate || notTLS || errors.Is(err, ErrUnfit) {
		return true
	}
	for _, passing := range []string{
		"LOADING", "BUSY", "OOM", "MISCONF", "READONLY", "NOREPLICAS", "MASTERDOWN",
		"CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "max number of clients",
	} {
		if redis.HasErrorPrefix(err, passing) {
			return false
		}
	}
	return IsReply(err) && !errors.Is(err, redis.Nil)
}
