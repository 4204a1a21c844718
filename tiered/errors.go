package tiered

import (
	"errors"

	"github.com/tiercache/tiercache/internal/writequeue"
	"github.com/tiercache/tiercache/invalidate"
)

var (
	// ErrNotFound is what a loader returns, and a read reports, for a key that
	// the origin does not have. It is cached for [Config.NotFoundTTL].
	ErrNotFound = errors.New("tiercache: not found")

	// ErrDeferred reports an invalidation that Redis has not acknowledged. It
	// has taken effect in this process, and is delivered as soon as possible.
	// There is no need to repeat it.
	ErrDeferred = errors.New("tiercache: invalidation deferred")

	// ErrOverloaded reports a load refused because [Config.MaxQueue] others are
	// waiting for the origin.
	ErrOverloaded = errors.New("tiercache: too many loads are waiting")

	// ErrCircuitOpen reports a load refused by [Config.Breaker].
	ErrCircuitOpen = errors.New("tiercache: the circuit breaker is open")

	// ErrQueueFull reports a Write refused because of [WriteBehind.MaxWrites].
	ErrQueueFull = writequeue.ErrFull

	// ErrRejected is what [Config.Store] wraps to say that a batch holds a write
	// that can never succeed. [WriteBehind] then sets it aside without retrying.
	ErrRejected = writequeue.ErrRejected

	// ErrClosed reports a call made, or cut short, after [Client.Close].
	ErrClosed = invalidate.ErrClosed
)
