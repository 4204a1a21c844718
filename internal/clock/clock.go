// Package clock reads the monotonic clock. The library never reads a host's
// wall clock, so a wrong one cannot harm it.
package clock

import "time"

// An Instant is a moment, as the time since this process started.
type Instant = time.Duration

// Never is later than any real Instant, and far from overflowing.
const Never Instant = 100 * 365 * 24 * time.Hour

var start = time.Now()

// Now returns the current Instant.
func Now() Instant { return time.Since(start) }
