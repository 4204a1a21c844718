package tiered

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/tiercache/tiercache/internal/clock"
)

// Breaker configures a circuit breaker. While it is open, loads fail at once
// with ErrCircuitOpen. The zero value has the defaults.
type Breaker struct {
	// FailureRatio is the share of the last 10 s of loads that must fail for it
	// to open. Until three different keys have failed in that time, each counts
	// once however often it is read, so one bad key cannot open it. The default is 0.5.
	FailureRatio float64
	// MinLoads is how many loads there must be in that time. The default is 10.
	MinLoads int
	// SlowLoad is the duration from which a load counts as failed. The default is 2 s.
	SlowLoad time.Duration
	// Cooldown is how long it stays open before a trial load. The default is 5 s.
	Cooldown time.Duration
}

const (
	breakerWindow = 10 * time.Second
	maxFailedKeys = 1024
)

func (b Breaker) withDefaults() (Breaker, error) {
	b.FailureRatio = cmp.Or(b.FailureRatio, 0.5)
	b.MinLoads = cmp.Or(b.MinLoads, 10)
	b.SlowLoad = cmp.Or(b.SlowLoad, 2*time.Second)
	b.Cooldown = cmp.Or(b.Cooldown, 5*time.Second)
	return b, errors.Join(
		checkRange("Breaker.FailureRatio", b.FailureRatio, 0, 1),
		checkRange("Breaker.MinLoads", b.MinLoads, 2, maxLoads),
		checkRange("Breaker.SlowLoad", b.SlowLoad, time.Millisecond, clock.Never),
		checkRange("Breaker.Cooldown", b.Cooldown, time.Millisecond, clock.Never),
	)
}

var (
	errSlow     = errors.New("slow load")
	errRepeated = errors.New("a key failed again")
)

// A nil *breaker allows everything.
type breaker struct {
	circuit  *gobreaker.TwoStepCircuitBreaker[struct{}]
	slowLoad time.Duration

	mu     sync.Mutex
	failed map[string]clock.Instant // when each key was last in a load that failed
	firsts [3]clock.Instant         // until when the last failures of new keys count, oldest first
}

func newBreaker(cfg Breaker, cache string, log *slog.Logger) *breaker {
	return &breaker{
		slowLoad: cfg.SlowLoad,
		failed:   make(map[string]clock.Instant),
		circuit: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Interval:     breakerWindow,
			BucketPeriod: breakerWindow / 10,
			Timeout:      cfg.Cooldown,
			IsExcluded:   func(err error) bool { return errors.Is(err, errRepeated) },
			ReadyToTrip: func(n gobreaker.Counts) bool {
				loads := int(n.TotalSuccesses + n.TotalFailures)
				return n.TotalFailures > 1 && loads >= cfg.MinLoads && float64(n.TotalFailures) >= cfg.FailureRatio*float64(loads)
			},
			OnStateChange: func(_ string, _, to gobreaker.State) {
				log.Warn("tiercache: the circuit breaker changed state", "cache", cache, "state", to.String())
			},
		}),
	}
}

func (b *breaker) open() bool { return b != nil && b.circuit.State() == gobreaker.StateOpen }

// allow admits a load of the named keys, whose outcome must then be reported.
func (b *breaker) allow(names []string) (report func(error), err error) {
	if b == nil {
		return func(error) {}, nil
	}
	done, err := b.circuit.Allow()
	if err != nil {
		return nil, ErrCircuitOpen
	}
	count := func(err error) {
		if err != nil && !b.counts(names) {
			err = errRepeated
		}
		done(err)
	}
	// A load counts as slow when it becomes so, not when it ends at last.
	slow := time.AfterFunc(b.slowLoad, func() { count(errSlow) })
	return func(err error) {
		if slow.Stop() {
			count(err)
		}
	}, nil
}

// counts reports whether a failed load says more than that some key is bad.
func (b *breaker) counts(names []string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := clock.Now()
	repeated := slices.ContainsFunc(names, func(name string) bool {
		at, ok := b.failed[name]
		return ok && now-at < breakerWindow
	})
	if repeated {
		return now < b.firsts[0]
	}
	if len(b.failed) >= maxFailedKeys {
		clear(b.failed)
	}
	for _, name := range names {
		b.failed[name] = now
	}
	b.firsts = [3]clock.Instant{b.firsts[1], b.firsts[2], now + breakerWindow}
	return true
}
