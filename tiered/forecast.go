package tiered

import (
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// coldStreak is how many single keys in a row must be loaded for Redis to count as cold.
	coldStreak = 32
	// youngCall is the age up to which joining a call is as good as asking Redis. An
	// older one may be queued for the origin, while another process has filled its key.
	youngCall = 2 * time.Millisecond
)

// A forecast guesses which keys Redis lacks. A read of one goes straight to its
// claim, which spares a round trip. The claim finds a value too, but costs more.
type forecast struct {
	streak  atomic.Int32
	deleted [256]atomic.Uint64 // the hashed names of keys that were in use until lately
}

func (f *forecast) place(name string) (place *atomic.Uint64, hash uint64) {
	hash = xxhash.Sum64String(name)
	return &f.deleted[hash%uint64(len(f.deleted))], hash
}

func (f *forecast) lacks(name string) bool {
	place, hash := f.place(name)
	return f.streak.Load() >= coldStreak || place.Load() == hash
}

func (f *forecast) noteDeleted(name string) {
	place, hash := f.place(name)
	place.Store(hash)
}

func (f *forecast) noteStored(name string) {
	if place, hash := f.place(name); place.Load() == hash {
		place.Store(0)
	}
}

func (f *forecast) noteHit() {
	if f.streak.Load() != 0 {
		f.streak.Store(0)
	}
}

func (f *forecast) noteMiss() {
	if f.streak.Load() < coldStreak {
		f.streak.Add(1)
	}
}

// claimsFirst reports whether the read is to leave the asking of Redis to its claim.
func (r *read[K, V]) claimsFirst(wants []want[K, V], load loader[K, V]) bool {
	return len(wants) == 1 && wants[0].open() && wants[0].spare == nil && load.exists() &&
		r.cfg.StaleIfError == 0 && !r.cfg.MergeLoads && r.forecast.lacks(wants[0].name) &&
		!r.calls.delays(wants[0].name, r.start-youngCall)
}
