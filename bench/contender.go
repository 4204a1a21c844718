package main

import (
	"context"
	"time"
)

const (
	subjectName = "tiercache"

	// No value expires during a turn, but every hit has an expiry to check.
	ttl = time.Hour
	// localEntries is room to spare for every workload that is meant to hit.
	localEntries = 100_000
)

// A cache is one node of a contender.
type cache[V any] interface {
	// Get reads key through to the origin. Taking dst saves the contenders that
	// decode from allocating a V each time.
	Get(ctx context.Context, key string, dst *V) error
	Close()
}

// A batcher is a cache with the batches trait.
type batcher[V any] interface {
	GetMany(ctx context.Context, keys []string) (map[string]V, error)
}

// An invalidator is a cache with the coherent trait.
type invalidator interface {
	Invalidate(ctx context.Context, key string) error
}

// A hitCounter is a cache that counts its local hits whether asked to or not.
type hitCounter interface {
	LocalHits() uint64
}

// setup is what a contender needs to open a node, and to tune it for the workload.
type setup[V any] struct {
	addr       string
	local      bool // whether to keep a local tier
	concurrent bool // whether there are calls to pipeline
	load       func(ctx context.Context, key string) (V, error)
	isolate    func(*V)
}

type traits struct {
	redis    bool // keeps values in Redis; the others are only the mark for a local hit
	coherent bool // its local tier hears of other nodes' invalidations
	batches  bool // reads many keys in one round trip
}

type contender[V any] struct {
	name string
	traits
	open func(setup[V]) (cache[V], error)
}

func contenders[V any]() []contender[V] {
	all := traits{redis: true, coherent: true, batches: true}
	return []contender[V]{
		{subjectName, all, openTiercache[V]},
		{"go-redis/cache", traits{redis: true}, openGoRedisCache[V]},
		{"rueidis", all, openRueidis[V]},
		{"rueidis-1conn", all, openRueidisOneConn[V]},
		{"go-redis", all, openGoRedis[V]},
		{"otter", traits{}, openOtter[V]},
		{"sturdyc", traits{}, openSturdyc[V]},
		{"ristretto", traits{}, openRistretto[V]},
	}
}
