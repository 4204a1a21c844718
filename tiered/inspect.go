package tiered

import (
	"context"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

// An Inspection explains one key. It holds no value.
type Inspection struct {
	RedisKey     string
	Local, Redis Copy
	// Same reports that the two tiers hold the result of one load.
	Same bool
	// Leased reports that some process is loading or replacing the key, and
	// Loading that this one is, or is waiting for that.
	Leased, Loading bool
	// Deferred reports an invalidation by this process that has not reached Redis.
	Deferred bool
	// Filtered reports that the Bloom filter lacks the key, so that reads say it is not found.
	Filtered bool
}

// A Copy is what one tier holds for a key.
type Copy struct {
	State State
	// Age counts from the loader's return. The other two are negative once past,
	// and Forever if they never come.
	Age, RefreshIn, ExpiresIn time.Duration
	Bytes                     int
}

// A State tells whether a read can use a Copy.
type State string

// The states of a Copy. A read can use only the first two as they are.
const (
	StateValue       State = "value"
	StateNotFound    State = "not found"
	StateAbsent      State = "absent"
	StateExpired     State = "expired"
	StateInvalidated State = "invalidated" // by a tag, a Clear or a new epoch
	StateUnconfirmed State = "unconfirmed" // in memory, but Redis must vouch for it first
	StateOtherShape  State = "other shape" // of another type, codec or Version
	StateForeign     State = "foreign"     // another program's data, or damaged
	StateUnknown     State = "unknown"     // Redis did not answer
)

// Inspect explains what each tier holds for key, and changes neither. If Redis
// does not answer, it returns the error with all else that it knows.
func (c *Cache[K, V]) Inspect(ctx context.Context, key K) (Inspection, error) {
	name, err := c.nameOf(key)
	if err != nil {
		return Inspection{}, c.errorf("%w", err)
	}
	return c.InspectText(ctx, name[c.prefixSize:])
}

// InspectText is Inspect for the text of a key.
func (c *Cache[K, V]) InspectText(ctx context.Context, key string) (Inspection, error) {
	if c.client.tasks.Stopped() {
		return Inspection{}, ErrClosed
	}
	if len(key) > MaxKeySize {
		return Inspection{}, c.errorf("%w", keyTooLong(key))
	}
	name := c.store.KeyPrefix(c.cfg.Name) + key
	reply := c.store.Do(ctx, l2.Get(name, int(c.storedSize.Load())))
	env := l2.Parse(name, reply.Stored)
	local, checksum := c.inspectMemory(name)
	in := Inspection{
		RedisKey: name,
		Local:    local,
		Redis:    c.inspectRecord(&env, len(reply.Stored)),
		Same:     checksum != 0 && checksum == env.Record.Checksum,
		Leased:   c.store.Live(env.Lease),
		Loading:  c.calls.has(name),
		Deferred: c.stream.Undelivered(c.cfg.Name, name),
	}
	if c.filter != nil && c.filter.Ready() {
		_, _, in.Filtered = c.filter.Lacks(name)
	}
	if reply.Err != nil {
		in.Redis.State = StateUnknown
		return in, c.errorf("inspecting: %w", reply.Err)
	}
	return in, nil
}

func (c *Cache[K, V]) inspectMemory(name string) (_ Copy, checksum uint64) {
	e, cleared := c.local.Inspect(name)
	if e == nil {
		return Copy{State: StateAbsent}, 0
	}
	it, now := &e.Value, clock.Now()
	local := newCopy(it.missing, it.born, it.refreshAt, it.expires, int(e.Cost()))
	switch {
	case cleared || c.client.tags.since(it.tags, e.Stamp()):
		local.State = StateInvalidated
	case now < it.expires && (e.Suspect() || now >= it.localUntil || c.stream.LinkAt(now) == invalidate.Unknown):
		local.State = StateUnconfirmed
	}
	return local, it.checksum
}

func (c *Cache[K, V]) inspectRecord(env *l2.Envelope, size int) Copy {
	r := &env.Record
	if r.Kind == l2.None && (size == 0 || env.Lease.Token != 0) {
		return Copy{State: StateAbsent}
	} else if r.Kind == l2.None {
		return Copy{State: StateForeign, Bytes: size}
	}
	born := c.store.Clock.Local(r.Born)
	stored := newCopy(r.Kind == l2.NotFound, born, born+r.RefreshAfter, born+min(r.Life, c.maxLife(r.Kind)), size)
	if !c.stream.Admits(c.cfg.Name, r) {
		stored.State = StateInvalidated
	} else if r.Shape != c.shape {
		stored.State = StateOtherShape
	}
	return stored
}

func newCopy(missing bool, born, refreshAt, expires clock.Instant, size int) Copy {
	now := clock.Now()
	until := func(t clock.Instant) time.Duration {
		if t-born >= clock.Never {
			return Forever
		}
		return t - now
	}
	c := Copy{State: StateValue, Age: now - born, RefreshIn: until(refreshAt), ExpiresIn: until(expires), Bytes: size}
	if now >= expires {
		c.State = StateExpired
	} else if missing {
		c.State = StateNotFound
	}
	return c
}
