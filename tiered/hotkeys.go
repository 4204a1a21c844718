package tiered

import (
	"cmp"
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/tiercache/tiercache/internal/clock"
)

const (
	// One read in so many is sampled; more under an audit, which needs keys to check.
	sampleEvery, auditSampleEvery = 128, 16

	trackedKeys = 512
	hotKeys     = 20
	hotHalfLife = 30 * time.Second
)

// A HotKey is a key that is read often in this process.
type HotKey struct {
	// Key is its text.
	Key string
	// PerSecond estimates its reads, over about the last minute.
	PerSecond float64
}

// HotKeys returns the most read keys, up to 20, the hottest first. They are found
// by sampling one read in 128, in bounded memory.
func (c *Cache[K, V]) HotKeys() []HotKey {
	s := &c.samples
	s.mu.Lock()
	now := clock.Now()
	s.ageLocked(now)
	counts, span := make(map[K]uint64), max(now-s.since, time.Second)
	for key, n := range s.counts {
		counts[key] = *n
	}
	s.mu.Unlock()

	var hot []HotKey
	for key, n := range counts {
		if name, err := c.nameOf(key); err == nil {
			hot = append(hot, HotKey{name[c.prefixSize:], float64(n*(math.MaxUint64/c.counters.sampleLimit)) / span.Seconds()})
		}
	}
	slices.SortFunc(hot, func(a, b HotKey) int { return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(a.Key, b.Key)) })
	return hot[:min(len(hot), hotKeys)]
}

// countHit counts a hit in memory, and reports whether to sample it: the count
// doubles as the dice. Were it generic, the compiler would not inline it.
func (n *counters) countHit() bool { return n.sampled(n.localHits.Add(1)) }

// sampled picks evenly among consecutive numbers, but in no rhythm that traffic could share.
func (n *counters) sampled(dice uint64) bool { return dice*0x9e3779b97f4a7c15 <= n.sampleLimit }

func (c *Cache[K, V]) sample(ctx context.Context, key K) {
	c.samples.add(key, c.detached)
	if c.auditor != nil {
		c.audit(ctx, key)
	}
}

// detached returns a key to keep. The caller's string may be a slice of something
// large, or of a buffer that is reused.
func (c *Cache[K, V]) detached(key K) K {
	if reflect.TypeFor[K]().Kind() == reflect.String {
		text := (*string)(unsafe.Pointer(&key))
		*text = strings.Clone(*text)
	}
	return key
}

// samples counts the most frequent keys by the method of Misra and Gries.
type samples[K comparable] struct {
	mu     sync.Mutex
	counts map[K]*uint64 // assigning to a map would replace its key by the caller's
	since  clock.Instant // the counts are as if made from then on
}

func (s *samples[K]) add(key K, detached func(K) K) {
	if !s.mu.TryLock() { // a hit never waits
		return
	}
	defer s.mu.Unlock()
	s.ageLocked(clock.Now())
	switch n := s.counts[key]; {
	case n != nil:
		*n++
	case len(s.counts) < trackedKeys:
		s.counts[detached(key)] = new(uint64(1))
	default:
		s.shrinkLocked(func(n uint64) uint64 { return n - 1 })
	}
}

func (s *samples[K]) ageLocked(now clock.Instant) {
	if span := now - s.since; len(s.counts) == 0 && span > hotHalfLife {
		s.since = now
	} else if span > 2*hotHalfLife {
		s.shrinkLocked(func(n uint64) uint64 { return n >> (span/hotHalfLife - 1) })
		s.since = now - hotHalfLife
	}
}

func (s *samples[K]) shrinkLocked(shrink func(uint64) uint64) {
	for key, n := range s.counts {
		if *n = shrink(*n); *n == 0 {
			delete(s.counts, key)
		}
	}
}
