package main

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/examples/shop/service"
	"github.com/tiercache/tiercache/tiered"
)

// naive is cache-aside as it is usually written: a local map, then Redis, then
// the database, and a DEL after each write. A failure of Redis fails no request.
type naive struct {
	site
	local                        sync.Map // of id to localCopy
	localHits, redisHits, misses atomic.Uint64
}

type localCopy struct {
	product service.Product
	expires time.Time
}

func newNaive(s site) (cache, error) { return &naive{site: s}, nil }

func (n *naive) Product(ctx context.Context, id int64) (service.Product, error) {
	if v, ok := n.local.Load(id); ok {
		if c := v.(localCopy); time.Now().Before(c.expires) {
			n.localHits.Add(1)
			return c.product, nil
		}
	}

	var product service.Product
	data, err := n.rdb.Get(ctx, n.key(id)).Bytes()
	if err == nil && json.Unmarshal(data, &product) == nil {
		n.redisHits.Add(1)
	} else {
		n.misses.Add(1)
		if product, err = n.db.Product(ctx, id); err != nil {
			return product, err
		}
		if data, err := json.Marshal(product); err == nil {
			n.rdb.Set(ctx, n.key(id), data, n.ttl)
		}
	}
	// Half of the TTL, which is what tiercache keeps a local copy for.
	n.local.Store(id, localCopy{product, time.Now().Add(n.ttl / 2)})
	return product, nil
}

func (n *naive) SetPrice(ctx context.Context, id, cents int64) error {
	if err := n.db.SetPrice(ctx, id, cents); err != nil {
		return err
	}
	n.rdb.Del(ctx, n.key(id))
	n.local.Delete(id)
	return nil
}

func (n *naive) key(id int64) string { return n.prefix + ":product:" + strconv.FormatInt(id, 10) }

func (n *naive) Stats() tiered.Stats {
	return tiered.Stats{LocalHits: n.localHits.Load(), RedisHits: n.redisHits.Load(), Misses: n.misses.Load()}
}

func (n *naive) connected(ctx context.Context) bool { return n.rdb.Ping(ctx).Err() == nil }

func (n *naive) Close() error { return nil }
