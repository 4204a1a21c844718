package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
	"github.com/tiercache/tiercache/tiered"
)

const (
	defaultRedis = "redis://localhost:6379"

	// As in an application with the default settings.
	maxLag       = time.Second
	pollInterval = maxLag / 5
)

// quiet is the logger of the commands that end at the first error, and print it.
var quiet = slog.New(slog.DiscardHandler)

// An app is what the commands share: the global flags, and where output goes.
type app struct {
	redisURL, prefix string
	tls              tlsFiles
	timeout          time.Duration
	json             bool

	stdout, stderr io.Writer
	running        bool // cobra has accepted the command line
}

// settle completes the flags from the environment, and checks them.
func (a *app) settle() error {
	a.redisURL = cmp.Or(a.redisURL, os.Getenv(envRedis), defaultRedis)
	a.prefix = cmp.Or(a.prefix, os.Getenv(envPrefix), "tc")
	if strings.ContainsFunc(a.prefix, unicode.IsControl) {
		return usagef("the prefix %q has a control character", a.prefix)
	}
	if a.timeout < 10*time.Millisecond || a.timeout > time.Hour {
		return usagef("--timeout is %v, and must be from 10ms to 1h", a.timeout)
	}
	return nil
}

// redisTimeout is for one answer. The library gives a connection four of them.
func (a *app) redisTimeout() time.Duration { return a.timeout / 4 }

// newClient succeeds even while Redis is down.
func (a *app) newClient(rdb redis.UniversalClient, log *slog.Logger) (*tiered.Client, error) {
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Prefix: a.prefix, RedisTimeout: a.redisTimeout(), Logger: log})
	return client, unavailable(err)
}

// A member takes part in the stream as an application does, but has no caches.
type member struct {
	store  *l2.Store
	stream *invalidate.Stream
}

// join returns a member that has caught up with the stream, and from then on
// tells sink of it.
func (a *app) join(ctx context.Context, rdb redis.UniversalClient, sink invalidate.Sink) (*member, error) {
	store, err := l2.New(rdb, l2.Options{Prefix: a.prefix, Timeout: a.redisTimeout(), Interval: pollInterval, Logger: quiet})
	if err != nil {
		return nil, err
	}
	m := &member{store, invalidate.New(store, sink, invalidate.Options{MaxLag: maxLag})}
	if err = m.stream.Start(); err == nil {
		err = m.stream.CatchUp(ctx)
	}
	if err != nil {
		m.close()
		return nil, unavailable(fmt.Errorf("connecting to Redis: %w", err))
	}
	return m, nil
}

func (m *member) close() {
	m.stream.Close()
	m.store.Close()
}

// deaf is the Sink of a member that keeps nothing.
type deaf struct{}

func (deaf) Drop(invalidate.Target)  {}
func (deaf) Echo(invalidate.Target)  {}
func (deaf) Doubt(string)            {}
func (deaf) DoubtAll(invalidate.Gap) {}
func (deaf) Wake(string, bool)       {}

// unavailable marks an error from Redis, and puts the library's advice to
// programmers in the terms of the command line.
func unavailable(err error) error {
	if err != nil && (strings.Contains(err.Error(), "NewClusterClient") || redis.HasErrorPrefix(err, "MOVED")) {
		err = fmt.Errorf("%w: the server is part of a Cluster; add ?cluster=true to its URL", l2.ErrUnfit)
	}
	return withCode(exitUnavailable, err)
}
