package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/tiercache/tiercache/examples/shop/service"
	"github.com/tiercache/tiercache/tiered"
)

const (
	replicas = 3
	oldPrice = 1000 // what every product costs at first
	newPrice = 1200
)

// A setup describes a fleet.
type setup struct {
	products int // with ids from 1
	ttl      time.Duration
	latency  time.Duration // added to each query
	log      *slog.Logger  // nil for silence
}

// A fleet is the shop's replicas, with a database and a key prefix of their own.
type fleet struct {
	setup
	db     *origin
	cable  cable
	caches []cache
	urls   []string
	client *http.Client

	// abort ends the fleet's context on a failure of the rig itself. Every wait
	// then returns at once, so that a script need not check each of its steps.
	abort context.CancelCauseFunc
}

// withFleet starts a cold fleet, runs script on it and stops it. If it returns
// an error, whatever the script has counted is void.
func withFleet(ctx context.Context, s *sandbox, d design, cfg setup, script func(context.Context, *fleet)) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	err := (&fleet{setup: cfg, abort: abort}).run(ctx, s, d, script)
	return cmp.Or(context.Cause(ctx), err)
}

func (f *fleet) run(ctx context.Context, s *sandbox, d design, script func(context.Context, *fleet)) error {
	name := rand.Text()[:8]
	db, err := service.OpenDB(ctx, filepath.Join(s.dir, name+".db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.Seed(ctx, f.products, oldPrice, 0); err != nil {
		return err
	}
	f.db = &origin{Catalog: db, latency: f.latency}

	log := cmp.Or(f.log, slog.New(slog.DiscardHandler))
	for range replicas {
		rdb := f.cable.connect(s.options())
		defer rdb.Close()
		c, err := d(site{db: f.db, rdb: rdb, prefix: s.prefix + "-" + name, ttl: f.ttl, log: log})
		if err != nil {
			return err
		}
		defer c.Close()
		url, stop, err := listen(service.CatalogRoutes(c))
		if err != nil {
			return err
		}
		defer stop()
		f.caches, f.urls = append(f.caches, c), append(f.urls, url)
	}

	f.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	defer f.client.CloseIdleConnections()
	f.awaitRedis(ctx)
	script(ctx, f)
	return nil
}

// listen runs a handler on a free loopback port.
func listen(h http.Handler) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: h}
	go server.Serve(listener) //nolint:errcheck // if it fails, so do the requests
	return "http://" + listener.Addr().String(), func() { server.Close() }, nil
}

// awaitRedis returns once every replica is in touch with Redis.
func (f *fleet) awaitRedis(ctx context.Context) {
	for _, c := range f.caches {
		until(ctx, func() bool { return c.connected(ctx) })
	}
}

// tiers counts reads by where they were answered.
type tiers struct{ local, redis, database int }

func (t tiers) total() int { return t.local + t.redis + t.database }

func (t *tiers) add(s tiered.Stats) {
	t.local += int(s.LocalHits)
	t.redis += int(s.RedisHits)
	t.database += int(s.Misses)
}

// tiers sums the reads of all the replicas, including those still under way.
func (f *fleet) tiers() (t tiers) {
	for _, c := range f.caches {
		t.add(c.Stats())
	}
	return t
}
