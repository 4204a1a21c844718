// Package keyfilter keeps, in every process, a Bloom filter of the keys that a
// cache's origin has.
//
// One process scans the origin and leaves the filter in Redis, with the number
// of the last invalidation that it covers. Every process notes the keys that it
// hears invalidated, and uses a filter only if its notes reach back to that
// number. So no key that was written is missing from a filter in use.
package keyfilter

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

const (
	// MaxKeys bounds a scan, which takes 8 bytes a key, and its filter, which takes 2.5.
	MaxKeys = 50_000_000
	// falsePositives is the rate of a filter at its capacity.
	falsePositives = 0.002

	pageKeys = 4096
	maxPages = 256 // a million invalidations can pass during a scan
)

// Config configures a Filter.
type Config struct {
	Cache string
	// Scan calls add with the Redis key of every row.
	Scan func(ctx context.Context, add func(key string) error) error
	// Interval is the age at which a filter is rebuilt.
	Interval time.Duration
	// Lag is how long after its invalidation Scan may still miss a row.
	Lag time.Duration
}

// A Filter is one process's filter for one cache. It is safe for concurrent use.
type Filter struct {
	Config
	store  *l2.Store
	stream *invalidate.Stream

	outdated atomic.Bool

	mu     sync.RWMutex
	bits   *bloom.BloomFilter // nil while none is usable
	header header             // of bits

	// The notes have every key invalidated after number notedFrom of epoch.
	epoch, notedFrom uint64
	notes            []page
}

type page struct {
	hashes []uint64
	last   uint64 // no key in it was invalidated after this number
}

// New returns a Filter that lets everything through until Run has got one.
func New(store *l2.Store, stream *invalidate.Stream, cfg Config) *Filter {
	return &Filter{Config: cfg, store: store, stream: stream}
}

func hashed(hash uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), hash) }

// Lacks reports whether the origin did not have key when the stream stood at
// epoch and seq, and no invalidation of that key has been heard since.
func (f *Filter) Lacks(key string) (epoch, seq uint64, lacks bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.header.Epoch, f.header.ScanSeq, f.bits != nil && !f.bits.Test(hashed(xxhash.Sum64String(key)))
}

// Outdated asks for a rebuild, because a tag has voided some of the filter's answers.
func (f *Filter) Outdated() { f.outdated.Store(true) }

// Ready reports whether there is a filter in use.
func (f *Filter) Ready() bool {
	h, ok := f.current()
	return ok && f.valid(h)
}

func (f *Filter) current() (header, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.header, f.bits != nil
}

func (f *Filter) valid(h header) bool {
	return f.stream.Admits(f.Cache, &l2.Record{Epoch: h.Epoch, Seq: h.ScanSeq})
}

// Add notes a key that was invalidated, and so may exist now.
func (f *Filter) Add(key string) {
	hash := xxhash.Sum64String(key)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bits != nil {
		f.addLocked(hash)
	}
	if len(f.notes) == 0 || len(f.notes[len(f.notes)-1].hashes) == pageKeys {
		if len(f.notes) == maxPages {
			f.forgetOldestLocked()
		}
		f.notes = append(f.notes, page{})
	}
	p := &f.notes[len(f.notes)-1]
	p.hashes, p.last = append(p.hashes, hash), f.stream.View().Seq()
}

func (f *Filter) addLocked(hash uint64) {
	if !f.bits.TestOrAdd(hashed(hash)) {
		f.header.Keys++
	}
}

func (f *Filter) forgetOldestLocked() {
	f.notedFrom = max(f.notedFrom, f.notes[0].last)
	f.notes = slices.Delete(f.notes, 0, 1)
}

// Reset gives up the filter and the notes, after invalidations were missed.
func (f *Filter) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := f.stream.View()
	f.bits, f.notes, f.epoch, f.notedFrom = nil, nil, view.Epoch, view.Seq()
}

// covers reports whether the notes can bring a filter up to date.
func (f *Filter) covers(h header) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.coversLocked(h)
}

func (f *Filter) coversLocked(h header) bool { return h.Epoch == f.epoch && h.Position >= f.notedFrom }

// adopt puts a filter to use, if the notes still cover it.
func (f *Filter) adopt(h header, bits *bloom.BloomFilter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.coversLocked(h) {
		return
	}
	for len(f.notes) > 0 && f.notes[0].last < h.Position {
		f.forgetOldestLocked()
	}
	f.bits, f.header = bits, h
	f.outdated.Store(false)
	for _, p := range f.notes {
		for _, hash := range p.hashes {
			f.addLocked(hash)
		}
	}
}
