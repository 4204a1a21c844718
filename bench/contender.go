package main

import (
	"context"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

const (
	subjectName = "tiercache"

	// No value expires during a turn, but every hit has an expiry to check.
	ttl = time.Hour
)

// A cache is one node of a contender.
type cache[K comparable, V any] interface {
	// Get reads key through to the origin. Taking dst saves the contenders that
	// decode from allocating a V each time.
	Get(ctx context.Context, key K, dst *V) error
	Close()
}

// A batcher is a cache with the batches trait.
type batcher[K comparable, V any] interface {
	GetMany(ctx context.Context, keys []K) (map[K]V, error)
}

// An invalidator is a cache with the coherent trait.
type invalidator[K comparable] interface {
	Invalidate(ctx context.Context, key K) error
}

// A reporter is a cache that counts its own hits whether asked to or not.
type reporter interface {
	Stats() tiered.Stats
}

// settings are what a contender needs to reach Redis, and to suit the workload.
type settings struct {
	addrs      []string // several if Redis is a Cluster
	local      bool     // whether to keep a local tier
	entries    int      // room in that tier, for those that count entries
	bytes      int      // and for those that count bytes; 0 for their default
	concurrent bool     // whether there are calls to pipeline
}

func (s settings) cluster() bool { return len(s.addrs) > 1 }

// setup is what a contender needs to open a node.
type setup[K comparable, V any] struct {
	settings
	keys    keyType[K]
	load    func(ctx context.Context, key K) (V, error)
	store   func(ctx context.Context, values map[K]V) error
	isolate func(*V)
}

type traits struct {
	redis    bool // keeps values in Redis; the others are only the mark for a local hit
	coherent bool // its local tier hears of other nodes' invalidations
	batches  bool // reads many keys in one round trip
}

var (
	allTraits = traits{redis: true, coherent: true, batches: true}
	redisOnly = traits{redis: true}
	inProcess = traits{}
)

type opener[K comparable, V any] = func(setup[K, V]) (cache[K, V], error)

type contender[K comparable, V any] struct {
	name string
	traits
	open opener[K, V]
}

// readers are the contenders in a workload of plain reads.
func readers[K comparable, V any]() []contender[K, V] {
	return []contender[K, V]{
		{subjectName, allTraits, openTiercache[K, V]},
		{"go-redis/cache", redisOnly, byText[K](openGoRedisCache[V])},
		{"rueidis", allTraits, byText[K](openRueidis[V])},
		{"rueidis-1conn", allTraits, byText[K](openRueidisOneConn[V])},
		{"go-redis", allTraits, byText[K](openGoRedis[V])},
		{"otter", inProcess, openOtter[K, V]},
		{"sturdyc", inProcess, byText[K](openSturdyc[V])},
		{"ristretto", inProcess, byText[K](openRistretto[V])},
	}
}
