package tiered

import (
	"bytes"
	"context"
	"reflect"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
)

const (
	// auditRest keeps the hottest keys from taking every check.
	auditRest = 10 * time.Second
	maxAudits = 1000 // begun within auditRest
)

// An auditor paces the comparisons of cached values with the origin.
type auditor[K comparable] struct {
	limiter *rate.Limiter
	loads   slots // so that a stalled origin cannot leave the callers no turn

	mu      sync.Mutex
	recent  map[K]bool
	cleared clock.Instant
}

func newAuditor[K comparable](perSecond float64) *auditor[K] {
	if perSecond == 0 {
		return nil
	}
	return &auditor[K]{limiter: rate.NewLimiter(rate.Limit(perSecond), 1), loads: make(slots, 1), recent: make(map[K]bool)}
}

func (a *auditor[K]) admit(key K, detached func(K) K) bool {
	if !a.mu.TryLock() { // a hit never waits
		return false
	}
	defer a.mu.Unlock()
	if now := clock.Now(); now-a.cleared > auditRest || len(a.recent) == maxAudits {
		clear(a.recent)
		a.cleared = now
	}
	if a.recent[key] || len(a.loads) > 0 || !a.limiter.Allow() {
		return false
	}
	a.recent[detached(key)] = true
	return true
}

// audit compares a key's cached value with the origin's, in the background. A
// correct write makes them differ too, but only until its invalidation arrives,
// so a difference counts only if that very record is still there afterwards.
func (c *Cache[K, V]) audit(ctx context.Context, sampled K) {
	if !c.auditor.admit(sampled, c.detached) {
		return
	}
	// The loader may need the caller's values, as for any load.
	group, key, values := c.client.tasks, c.detached(sampled), detachInto(ctx, nil)
	group.Go(func() {
		cached, name, differs := c.compare(values, key, nil)
		if cached != nil {
			c.counters.audited.Add(1)
		}
		if !differs || !group.Sleep(c.stream.MaxLag+c.cfg.ReplicaLag) {
			return
		}
		if _, _, differs = c.compare(values, key, cached); differs {
			c.counters.mismatches.Add(1)
			c.client.log.Error("tiercache: a cached value differs from the origin's; is an invalidation missing?",
				"cache", c.cfg.Name, "key", name[c.prefixSize:], "age", (clock.Now() - cached.born).Round(time.Millisecond))
		}
	})
}

// compare loads key without storing it. It returns the item that was cached
// throughout, provided that it has the record of earlier, if that is not nil.
func (c *Cache[K, V]) compare(ctx context.Context, key K, earlier *item[V]) (cached *item[V], name string, differs bool) {
	select {
	case c.auditor.loads <- struct{}{}:
		defer func() { <-c.auditor.loads }()
	case <-c.client.tasks.Context().Done():
		return nil, "", false
	}
	wants := []want[K, V]{{key: key}}
	r, w := c.begin(ctx, wants), &wants[0]
	current := func() *item[V] {
		it, _ := c.peek(ctx, key, true)
		if it == nil || earlier != nil && it.checksum != earlier.checksum || !c.stream.Trusts(clock.Now()) {
			return nil
		}
		return it
	}
	if earlier = current(); earlier == nil || w.err != nil || len(c.gate.slots) == cap(c.gate.slots) {
		return nil, "", false
	}

	load := c.loaderFor(1)
	load.dry = true
	if r.loadAlone(w, load); w.err != nil {
		return nil, "", false
	}
	if c.same(earlier, &w.answer.Value) {
		return earlier, w.name, false
	}
	if !c.catchUp(ctx) {
		return nil, "", false
	}
	cached = current()
	return cached, w.name, cached != nil
}

// same needs both tests: maps encode in any order, and NaN equals nothing.
func (c *Cache[K, V]) same(a, b *item[V]) bool {
	if a.missing || b.missing {
		return a.missing == b.missing
	}
	x, y := c.values.Copy(&a.value), c.values.Copy(&b.value)
	if reflect.DeepEqual(x, y) {
		return true
	}
	first, firstErr := c.values.Encode(nil, &x)
	second, secondErr := c.values.Encode(nil, &y)
	return firstErr != nil || secondErr != nil || bytes.Equal(first, second)
}
