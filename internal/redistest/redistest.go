// Package redistest runs real Redis servers for tests and benchmarks, alone,
// under Sentinel or as a cluster, and breaks them on request.
//
// The program is redis-server on PATH, or the one that TIERCACHE_REDIS_SERVER
// names. A test that needs it is skipped when it is missing, or fails if
// TIERCACHE_REQUIRE_SERVERS is 1.
//
// Everything listens on loopback only and is stopped at cleanup. Failures are
// reported through [TB.Fatalf], so the usual rule applies: a method that can
// fail belongs on the test's own goroutine.
package redistest

import (
	"context"
	"time"
)

// TB is the part of [testing.TB] that this package needs, so that a command
// can supply its own. Fatalf and Skipf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	TempDir() string
}

const (
	loopback = "127.0.0.1"

	// patience is long because it only ever delays a failure.
	patience     = 30 * time.Second
	pollInterval = 10 * time.Millisecond
)

// await retries try until it succeeds, and fails the test with its last error
// if it never does.
func await(tb TB, what string, try func(context.Context) error) {
	tb.Helper()
	deadline := time.Now().Add(patience)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("redistest: waited %v for %s: %v", patience, what, err)
		}
		time.Sleep(pollInterval)
	}
}

func must(tb TB, what string, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("redistest: %s: %v", what, err)
	}
}
