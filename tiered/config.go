package tiered

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
)

// Forever is a TTL that never runs out.
const Forever time.Duration = math.MaxInt64

// Config configures a [Cache]. Only Name and TTL are required.
type Config[K comparable, V any] struct {
	// Name identifies the cache across the fleet. It has no ':'.
	Name string

	// TTL bounds the life of a value, counted from the loader's return. Jitter
	// shortens it by up to 10%, so that values loaded together expire apart.
	TTL time.Duration

	// Load reads one value from the origin, or returns ErrNotFound. Its context
	// has the first caller's values, but not that caller's cancellation. It must
	// not use a transaction found there: what it reads is cached for everyone.
	Load func(context.Context, K) (V, error)

	// LoadMany reads several values; a key left out is not found. Either loader
	// alone serves every read. With neither, use [Cache.GetOrLoad].
	LoadMany func(context.Context, []K) (map[K]V, error)

	// NotFoundErr is the origin's own error for a missing key, such as
	// sql.ErrNoRows. Callers can then match either it or ErrNotFound.
	NotFoundErr error

	// TTLFor gives one value a life shorter than TTL. With zero or less, the value is
	// returned but not stored.
	TTLFor func(K, V) time.Duration

	// RefreshAfter is the age from which a read returns the value at once and
	// has one process reload it. The default is 3/4 of the value's life; equal
	// to TTL, it turns refreshing off.
	RefreshAfter time.Duration

	// LocalTTL is how long this process uses a value without asking Redis. The
	// default is half of TTL, and at most a minute.
	LocalTTL time.Duration

	// NotFoundTTL is how long a missing key is remembered. The default is TTL,
	// and at most 30 s.
	NotFoundTTL time.Duration

	// StaleIfError is how long past its life a value may stand in for an origin
	// that fails. An invalidated value never does. See [WithReport].
	StaleIfError time.Duration

	// Fallback makes an answer, which is never cached, when the origin fails
	// and no stale value stands in. It declines by returning an error.
	Fallback func(key K, cause error) (V, error)

	// Strict sends reads to the origin during an outage of Redis, rather than
	// to a memory that hears of no invalidations. Use it for permissions or stock.
	Strict bool

	// LocalBytes bounds the heap that this process spends on the cache's
	// entries. The default is 64 MiB.
	LocalBytes int64

	// MaxLoads bounds the loader calls running at once in this process. The
	// default is 32.
	MaxLoads int

	// MaxQueue bounds the loads waiting for their turn; one more fails with
	// ErrOverloaded. The default is 10,000.
	MaxQueue int

	// LoadTimeout bounds one loader call, and its wait for a turn. The default is 30 s.
	LoadTimeout time.Duration

	// LoadRate, if set, bounds the loader calls per second in this process.
	LoadRate float64

	// Breaker, if set, stops calling an origin that is failing or slow.
	Breaker *Breaker

	// Key gives the text of a key. It is needed unless K is a string, an integer
	// or has a text form, as a UUID does. See [JoinKey].
	Key func(K) string

	// Codec stores values in Redis. The default is [codec.Msgpack].
	Codec codec.Codec[V]

	// Version, when changed, makes what was stored before a miss. A change in
	// the shape of V does so by itself.
	Version string

	// ShareValues skips the copy of slices, maps and pointers on each read.
	// Callers must then never change what they get.
	ShareValues bool

	// Tags gives the tags of a value, by which [Tag] invalidates it. For a key
	// that is not found, it gets the zero V, or a pointer to a zero value.
	Tags func(K, V) []string

	// Validate refuses a malformed key before Redis or the origin is asked.
	Validate func(K) error

	// Keys yields every key that the origin has. It turns on a Bloom filter, so
	// that nearly all reads of other keys end in this process. Every insert must
	// then be followed by an invalidation of its key.
	Keys func(context.Context) iter.Seq2[K, error]

	// KeysInterval is how often one process rebuilds that filter. The default is an hour.
	KeysInterval time.Duration

	// Store writes values to the origin, for [Cache.Write].
	Store func(context.Context, map[K]V) error

	// WriteBehind, if set, makes Write queue its value for Store.
	WriteBehind *WriteBehind

	// ReplicaLag is how far behind the loaders' database may be. What is loaded
	// within that time after an invalidation does not outlive it.
	ReplicaLag time.Duration

	// KeepFresh yields keys to keep loaded even while nobody reads them. It is
	// ranged over again and again, so what it yields may change.
	KeepFresh iter.Seq[K]

	// PreloadProgress is told, after each batch, how many keys a [Cache.Preload] has done.
	PreloadProgress func(done int)

	// MergeLoads merges concurrent single misses and refreshes into calls of
	// LoadMany, with no delay for a lone caller. Merged callers share the first
	// one's context values, and one key's error is all of theirs.
	MergeLoads bool

	// AuditRate, if set, is how many cached values a second this process compares
	// with the origin, chosen from among the hits. One that is still wrong after
	// MaxLag is counted, and logged with its key.
	AuditRate float64
}

const (
	minLife     = time.Millisecond // the resolution of Redis's expiry
	maxNameSize = 200
	maxLoads    = 1 << 20
)

func (cfg Config[K, V]) withDefaults() (Config[K, V], error) {
	if cfg.Name == "" {
		return cfg, errors.New("setting Name is required")
	}
	if cfg.TTL == 0 {
		return cfg, errors.New("setting TTL is required; use tiered.Forever for no expiry")
	}
	if err := checkRange("TTL", cfg.TTL, minLife, Forever); err != nil {
		return cfg, err
	}
	cfg.LocalTTL = cmp.Or(cfg.LocalTTL, min(cfg.TTL/2, time.Minute))
	cfg.NotFoundTTL = cmp.Or(cfg.NotFoundTTL, min(cfg.TTL, 30*time.Second))
	cfg.LocalBytes = cmp.Or(cfg.LocalBytes, 64<<20)
	cfg.MaxLoads = cmp.Or(cfg.MaxLoads, 32)
	cfg.MaxQueue = cmp.Or(cfg.MaxQueue, 10_000)
	cfg.LoadTimeout = cmp.Or(cfg.LoadTimeout, 30*time.Second)

	errs := []error{
		checkText("Name", cfg.Name),
		checkWithinTTL("RefreshAfter", cfg.RefreshAfter, cfg.TTL),
		checkWithinTTL("LocalTTL", cfg.LocalTTL, cfg.TTL),
		checkWithinTTL("NotFoundTTL", cfg.NotFoundTTL, cfg.TTL),
		checkRange("StaleIfError", cfg.StaleIfError, 0, Forever),
		checkRange("LocalBytes", cfg.LocalBytes, 1, 1<<40),
		checkRange("MaxLoads", cfg.MaxLoads, 1, maxLoads),
		checkRange("MaxQueue", cfg.MaxQueue, 1, math.MaxInt),
		checkRange("LoadTimeout", cfg.LoadTimeout, time.Millisecond, Forever),
		checkRange("ReplicaLag", cfg.ReplicaLag, 0, time.Hour),
		checkRange("AuditRate", cfg.AuditRate, 0, 1000),
		checkRange("LoadRate", cfg.LoadRate, 0, math.MaxInt32),
	}
	for problem, found := range map[string]bool{
		"Name must not contain ':'":                      strings.Contains(cfg.Name, ":"),
		"StaleIfError has no effect when TTL is Forever": cfg.StaleIfError > 0 && cfg.TTL == Forever && cfg.TTLFor == nil,
		"WriteBehind needs Store":                        cfg.WriteBehind != nil && cfg.Store == nil,
		"MergeLoads needs LoadMany":                      cfg.MergeLoads && cfg.LoadMany == nil,
		"KeepFresh needs Load or LoadMany":               cfg.KeepFresh != nil && cfg.Load == nil && cfg.LoadMany == nil,
		"AuditRate needs Load or LoadMany":               cfg.AuditRate != 0 && cfg.Load == nil && cfg.LoadMany == nil,
		"KeysInterval needs Keys":                        cfg.KeysInterval != 0 && cfg.Keys == nil,
	} {
		if found {
			errs = append(errs, errors.New("setting "+problem))
		}
	}
	cfg.KeysInterval = cmp.Or(cfg.KeysInterval, time.Hour)
	errs = append(errs, checkRange("KeysInterval", cfg.KeysInterval, time.Second, 365*24*time.Hour))
	if cfg.WriteBehind != nil {
		behind, err := cfg.WriteBehind.withDefaults()
		cfg.WriteBehind, errs = &behind, append(errs, err)
	}
	if cfg.Breaker != nil {
		breaker, err := cfg.Breaker.withDefaults()
		cfg.Breaker, errs = &breaker, append(errs, err)
	}

	// Sums of these must not overflow.
	for _, d := range []*time.Duration{&cfg.TTL, &cfg.RefreshAfter, &cfg.LocalTTL, &cfg.NotFoundTTL, &cfg.StaleIfError, &cfg.LoadTimeout} {
		*d = min(*d, clock.Never)
	}
	return cfg, errors.Join(errs...)
}

func checkRange[T cmp.Ordered](setting string, value, least, most T) error {
	switch {
	case value >= least && value <= most:
		return nil
	case value > most:
		return fmt.Errorf("setting %s is %v, and must be at most %v", setting, value, most)
	}
	return fmt.Errorf("setting %s is %v, and must be at least %v", setting, value, least)
}

func checkWithinTTL(setting string, value, ttl time.Duration) error {
	if value > ttl {
		return fmt.Errorf("setting %s is %v, and must not exceed TTL, which is %v", setting, value, ttl)
	}
	return checkRange(setting, value, 0, ttl)
}

// checkText keeps what ends up in logs and metric labels printable.
func checkText(setting, value string) error {
	if len(value) > maxNameSize || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("setting %s must be printable text of at most %d bytes", setting, maxNameSize)
	}
	return nil
}
