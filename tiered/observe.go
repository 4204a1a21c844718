package tiered

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Handle is a [Cache] of any type, for code that only watches it.
type Handle interface {
	Name() string
	Stats() Stats
	HotKeys() []HotKey
	InspectText(ctx context.Context, key string) (Inspection, error)
}

// Caches returns the client's caches, by name.
func (c *Client) Caches() []Handle {
	var all []Handle
	for _, cache := range c.caches.byName.All() {
		all = append(all, cache)
	}
	slices.SortFunc(all, func(a, b Handle) int { return cmp.Compare(a.Name(), b.Name()) })
	return all
}

// Name returns [Config.Name].
func (c *Cache[K, V]) Name() string { return c.cfg.Name }

// An Operation is work that [Hooks] can time. A hit is none: it is only counted.
type Operation struct {
	Kind OperationKind
	// Cache is empty for an invalidation, which may concern several.
	Cache string
	// Keys is how many keys, tags and caches it concerns.
	Keys int
}

// An OperationKind is a sort of Operation.
type OperationKind string

// The kinds of Operation.
const (
	OpRedisRead  OperationKind = "redis_read" // a read's wait for Redis
	OpLoad       OperationKind = "load"       // a call of a loader, for a caller
	OpRefresh    OperationKind = "refresh"    // one in the background
	OpInvalidate OperationKind = "invalidate"
)

// Hooks tell of what [Stats] cannot count. They must be quick, and safe for
// concurrent use. Either may be nil.
type Hooks struct {
	// Start is called as an operation starts, and its result, if not nil, as it ends. A loader
	// gets the context that Start returns.
	Start func(context.Context, Operation) (_ context.Context, end func(error))
	// Heard is told how long each message of another process took to be applied
	// here. The figure is too high by up to a round trip.
	Heard func(lag time.Duration)
}

// Observe adds hooks for the rest of the client's life.
func (c *Client) Observe(h Hooks) {
	c.hooks.mu.Lock()
	defer c.hooks.mu.Unlock()
	all := append(slices.Clone(c.hooks.all()), h)
	c.hooks.list.Store(&all)
}

type hooks struct {
	mu   sync.Mutex // one Observe at a time
	list atomic.Pointer[[]Hooks]
	lag  atomic.Int64 // the last
}

func (h *hooks) all() []Hooks {
	if list := h.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (h *hooks) start(ctx context.Context, op Operation) (context.Context, func(error)) {
	end := func(error) {}
	for _, hook := range h.all() {
		if hook.Start != nil {
			var inner func(error)
			if ctx, inner = hook.Start(ctx, op); inner == nil {
				continue
			}
			outer := end
			end = func(err error) {
				inner(err)
				outer(err)
			}
		}
	}
	return ctx, end
}

func (h *hooks) heard(lag time.Duration) {
	h.lag.Store(int64(lag))
	for _, hook := range h.all() {
		if hook.Heard != nil {
			hook.Heard(lag)
		}
	}
}
