package l2

import (
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
)

// A Time is a reading of Redis's clock, in microseconds since 1970. It is the
// only clock that the fleet shares.
type Time int64

// A Clock converts between Redis's clock and this process's monotonic one. Both
// conversions err on the early side, by at most a round trip, so that an expiry
// passed from one process to another is never late.
type Clock struct {
	// Redis's clock is ahead of the local one by between least and most.
	least, most atomic.Int64
}

// Observe records that Redis read its clock as t between sent and received.
func (c *Clock) Observe(t Time, sent, received clock.Instant) {
	c.least.Store(int64(t) - received.Microseconds() - 1)
	c.most.Store(int64(t) - sent.Microseconds() + 1)
}

// Shared converts a local instant to Redis's clock.
func (c *Clock) Shared(at clock.Instant) Time { return Time(at.Microseconds() + c.least.Load()) }

// Local converts a time on Redis's clock to a local instant.
func (c *Clock) Local(t Time) clock.Instant {
	const limit = int64(clock.Never / time.Microsecond)
	return time.Duration(min(max(int64(t)-c.most.Load(), -limit), limit)) * time.Microsecond
}
