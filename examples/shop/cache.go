package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/examples/shop/service"
	"github.com/tiercache/tiercache/tiered"
)

// maxLag is how soon tiercache promises that every replica knows of a write.
const maxLag = time.Second

// A cache is what one replica serves its products from.
type cache interface {
	service.Catalog
	Stats() tiered.Stats
	Close() error

	// connected reports whether Redis answers, and nothing waits to be sent to it.
	connected(context.Context) bool
}

// A site is what a replica has to build its cache from.
type site struct {
	db     service.Catalog
	rdb    *redis.Client
	prefix string
	ttl    time.Duration
	log    *slog.Logger
}

// A design is one way to cache.
type design func(site) (cache, error)

// coherent is the service on tiercache, with the client that it runs on.
type coherent struct {
	*service.Products
	client *tiered.Client
}

func newCoherent(s site) (cache, error) {
	client, err := tiered.NewClient(s.rdb, tiered.ClientConfig{
		Prefix: s.prefix,
		MaxLag: maxLag,
		Logger: s.log,
		// The shoppers, the replicas and miniredis share one process, so a
		// burst can delay an answer for longer than a healthy Redis would.
		RedisTimeout: 3 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	products, err := service.NewProducts(client, s.db, s.ttl)
	if err != nil {
		client.Close()
		return nil, err
	}
	return coherent{products, client}, nil
}

func (c coherent) connected(context.Context) bool {
	stats := c.client.Stats()
	return stats.Trusted && stats.Outage == nil && stats.Deferred == 0
}

func (c coherent) Close() error { return c.client.Close() }
